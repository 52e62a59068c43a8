//! Optimiser steps. Each gives the new weight, and updates its state inputs in place.

use mxrs_core::prelude::*;

#[derive(Params)]
struct GradientScaling {
    /// Multiplies the gradient first.
    #[param(default = 1)]
    rescale_grad: Scalar,
    /// Then limits it to this magnitude, unless negative.
    #[param(default = -1)]
    clip_gradient: f64,
}

impl GradientScaling {
    fn rescaled<'b>(&self, call: &Call<'b, '_>, gradient: Value<'b>) -> Value<'b> {
        call.scalar(self.rescale_grad, gradient.dtype()) * gradient
    }

    fn clipped<'b>(&self, gradient: Value<'b>) -> Value<'b> {
        if self.clip_gradient >= 0.0 {
            gradient.clamp(-self.clip_gradient, self.clip_gradient)
        } else {
            gradient
        }
    }
}

/// The parameters that end every single-weight step's list.
#[derive(Params)]
struct Regularisation {
    /// The weight decay.
    #[param(default = 0)]
    wd: Scalar,
    #[param(flatten)]
    scaling: GradientScaling,
    /// With a row-sparse gradient, update only its rows.
    #[param(name = "lazy_update", default = true)]
    _lazy_update: bool,
}

#[derive(Params)]
struct Momentum {
    /// The share of the previous step that is carried over.
    #[param(default = 0)]
    momentum: Scalar,
}

/// `Momentum`, or `()` for none.
trait MaybeMomentum: Params {
    fn get(self) -> Option<Scalar>;
}

impl MaybeMomentum for () {
    fn get(self) -> Option<Scalar> {
        None
    }
}

impl MaybeMomentum for Momentum {
    fn get(self) -> Option<Scalar> {
        Some(self.momentum)
    }
}

#[derive(Params)]
struct SingleSgd<M: MaybeMomentum> {
    /// The learning rate.
    lr: Scalar,
    #[param(flatten)]
    momentum: M,
    #[param(flatten)]
    rest: Regularisation,
}

#[derive(Params)]
struct MultiSgd<M: MaybeMomentum> {
    /// The learning rate of each weight.
    lrs: Vec<Scalar>,
    /// The weight decay of each weight.
    wds: Vec<Scalar>,
    #[param(flatten)]
    momentum: M,
    #[param(flatten)]
    scaling: GradientScaling,
    /// How many weights there are.
    #[param(default = 1)]
    num_weights: usize,
}

/// For each weight the inputs are the weight, its gradient, its momentum if any, and its master copy if any.
struct Sgd {
    rates: Vec<Scalar>,
    decays: Vec<Scalar>,
    momentum: Option<Scalar>,
    scaling: GradientScaling,
    /// Whether the step is taken on a float32 copy of a weight of lower precision.
    has_master: bool,
    /// Present when the inputs are a list.
    weights: Option<usize>,
}

impl Sgd {
    fn roles(&self) -> Vec<&'static str> {
        let states = [self.momentum.map(|_| "mom_"), self.has_master.then_some("weight32_")];
        ["weight_", "grad_"].into_iter().chain(states.into_iter().flatten()).collect()
    }
}

impl Operator for Sgd {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        let roles = self.roles();
        if let Some(weights) = self.weights {
            let (rates, decays) = (self.rates.len(), self.decays.len());
            ensure!(
                rates == weights && decays == weights,
                "num_weights is {weights}, but lrs has {rates} entries and wds {decays}"
            );
            if weights != 1 {
                ports.set_outputs(Ports::numbered("output", weights)?);
            }
            ports.inputs = (0..weights)
                .flat_map(|i| roles.iter().map(move |role| format!("{role}{i}").into()))
                .collect();
        }
        ports.mutated = (0..ports.inputs.len()).filter(|input| input % roles.len() >= 2).collect();
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        let roles = self.roles().len();
        (0..self.rates.len()).try_for_each(|weight| {
            let (first, states) = (weight * roles, (weight * roles + 2..(weight + 1) * roles).map(In));
            let own = [In(first), In(first + 1), Out(weight)];
            facts.require_float(In(first))?;
            facts.same_shape(own.into_iter().chain(states.clone()))?;
            facts.same_dtype(own)?;
            let state_dtype = if self.has_master { Some(DType::F32) } else { facts.dtype(In(first)) };
            state_dtype
                .map_or(Ok(()), |dtype| states.clone().try_for_each(|state| facts.set_dtype(state, dtype)))
        })
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let step = |(inputs, (&rate, &decay)): (&[Value<'b>], (&Scalar, &Scalar))| {
            let weight = if self.has_master { inputs[inputs.len() - 1] } else { inputs[0] };
            let [rate, decay] = [rate, decay].map(|scalar| call.scalar(scalar, weight.dtype()));
            let gradient = self.scaling.clipped(self.scaling.rescaled(call, inputs[1].cast(weight.dtype())));
            let new = match self.momentum {
                None => (1.0 - rate * decay) * weight - rate * gradient,
                Some(momentum) => {
                    let velocity = call.scalar(momentum, weight.dtype()) * inputs[2]
                        - rate * decay * weight
                        - rate * gradient;
                    inputs[2].update(|_| velocity);
                    weight + velocity
                }
            };
            if self.has_master {
                weight.update(|_| new);
            }
            new.cast(inputs[0].dtype())
        };
        Ok(call
            .inputs
            .chunks(self.roles().len())
            .zip(self.rates.iter().zip(&self.decays))
            .map(step)
            .collect())
    }
}

const SGD_DOC: &str = "A step of stochastic gradient descent: with g the rescaled and clipped gradient,\n\
    mom = momentum * mom - lr * (g + wd * weight), and the result is weight + mom.\n\
    The mp forms take the step on weight32, a float32 copy of the weight. The multi forms take the arrays of\n\
    several weights, one weight after another.";

fn single_sgd<M: MaybeMomentum>(name: &'static str, inputs: &'static [&'static str]) -> OpDef {
    OpDef::family(name, inputs, SGD_DOC, |SingleSgd::<M> { lr, momentum, rest }| Sgd {
        rates: vec![lr],
        decays: vec![rest.wd],
        momentum: momentum.get(),
        scaling: rest.scaling,
        has_master: inputs.contains(&"weight32"),
        weights: None,
    })
}

fn multi_sgd<M: MaybeMomentum>(name: &'static str, has_master: bool) -> OpDef {
    let make = move |MultiSgd::<M> { lrs, wds, momentum, scaling, num_weights }| Sgd {
        rates: lrs,
        decays: wds,
        momentum: momentum.get(),
        scaling,
        has_master,
        weights: Some(num_weights),
    };
    OpDef::family(name, &["data"], SGD_DOC, make).variadic(None)
}

/// A step of Adam: with g the rescaled gradient plus `wd * weight`, clipped, `mean` and `var` are moving
/// averages of g and of its square, and the result is `weight - lr * mean / (sqrt(var) + epsilon)`.
#[derive(Params)]
struct Adam {
    /// The learning rate, with any bias correction already applied.
    lr: Scalar,
    /// The share of `mean` that each step keeps.
    #[param(default = 0.9)]
    beta1: Scalar,
    /// The share of `var` that each step keeps.
    #[param(default = 0.999)]
    beta2: Scalar,
    /// Keeps the division safe.
    #[param(default = 1e-8)]
    epsilon: Scalar,
    #[param(flatten)]
    rest: Regularisation,
}

impl Operator for Adam {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.mutated = vec![2, 3];
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.require_float(In(0))?;
        facts.all_alike()
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let ([weight, gradient, mean, var], Regularisation { wd, scaling, .. }) = (call.take(), &self.rest);
        let scalars = [self.lr, self.beta1, self.beta2, self.epsilon, *wd];
        let [rate, beta1, beta2, epsilon, decay] = scalars.map(|scalar| call.scalar(scalar, weight.dtype()));
        let g = scaling.clipped(scaling.rescaled(call, gradient) + decay * weight);
        let (new_mean, new_var) =
            (beta1 * mean + (1.0 - beta1) * g, beta2 * var + (1.0 - beta2) * g.square());
        mean.update(|_| new_mean);
        var.update(|_| new_var);
        Ok(values![weight - rate * new_mean / (new_var.sqrt() + epsilon)])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        single_sgd::<()>("sgd_update", &["weight", "grad"]),
        single_sgd::<Momentum>("sgd_mom_update", &["weight", "grad", "mom"]),
        single_sgd::<()>("mp_sgd_update", &["weight", "grad", "weight32"]),
        single_sgd::<Momentum>("mp_sgd_mom_update", &["weight", "grad", "mom", "weight32"]),
        multi_sgd::<()>("multi_sgd_update", false),
        multi_sgd::<Momentum>("multi_sgd_mom_update", false),
        multi_sgd::<()>("multi_mp_sgd_update", true),
        multi_sgd::<Momentum>("multi_mp_sgd_mom_update", true),
        OpDef::of::<Adam>("adam_update", &["weight", "grad", "mean", "var"]),
    ]
}
