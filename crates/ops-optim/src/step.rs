//! What all optimisers share: the order of their arrays, master copies, and scaling the gradient.
//!
//! For each weight the inputs are the weight, its gradient, the optimiser's states, and in the `mp` forms
//! `weight32`, a float32 copy on which the step is taken. After those come arrays that all weights share.

use std::ops::Range;

use mxrs_core::prelude::*;

pub(crate) trait Rule: Params + Send + Sync + 'static {
    /// The names of the states of each weight.
    const STATES: &'static [&'static str];
    /// Whether the result is only a direction, which a second operator applies to the weight.
    const GIVES_DIRECTION: bool = false;

    /// For the forms that take several weights: how many, and the length of each list of parameters.
    fn weights(&self) -> Option<(usize, Vec<(&'static str, usize)>)> {
        None
    }

    /// The names of the float32 arrays that follow all weights, and their one length.
    fn shared(&self) -> (&'static [&'static str], usize) {
        (&[], 1)
    }

    /// Updates the states, and gives the new weight.
    fn step<'b>(&self, step: &Step<'b, '_>) -> Value<'b>;
}

/// One weight's arrays, in the dtype in which the step is taken.
pub(crate) struct Step<'b, 'a> {
    call: &'a Call<'b, 'a>,
    pub index: usize,
    pub weight: Value<'b>,
    pub gradient: Value<'b>,
    states: &'a [Value<'b>],
    shared: &'a [Value<'b>],
}

impl<'b> Step<'b, '_> {
    pub(crate) fn scalars<const N: usize>(&self, scalars: [Scalar; N]) -> [Value<'b>; N] {
        scalars.map(|scalar| self.call.scalar(scalar, self.weight.dtype()))
    }

    pub(crate) fn state(&self, index: usize) -> Value<'b> {
        self.states[index].widen()
    }

    /// Stores a state's new value, and gives it back.
    pub(crate) fn store(&self, index: usize, new: Value<'b>) -> Value<'b> {
        self.states[index].update(|old| new.cast(old.dtype()));
        new
    }

    /// Moves a state towards `sample`, keeping a share of it.
    pub(crate) fn average(&self, index: usize, kept: Value<'b>, sample: Value<'b>) -> Value<'b> {
        self.store(index, kept * self.state(index) + (1.0 - kept) * sample)
    }

    /// One element of a shared array.
    pub(crate) fn shared(&self, array: usize, element: usize) -> Value<'b> {
        self.shared[array].slice_axis(0, element..element + 1).reshape([]).cast(self.weight.dtype())
    }
}

/// Limits the magnitude, unless `limit` is negative.
pub(crate) fn clipped(x: Value<'_>, limit: f64) -> Value<'_> {
    if limit >= 0.0 { x.clamp(-limit, limit) } else { x }
}

#[derive(Params)]
pub(crate) struct Scaling {
    /// Multiplies the gradient first.
    #[param(default = 1)]
    rescale_grad: Scalar,
    /// Then limits it to this magnitude, unless negative.
    #[param(default = -1)]
    clip_gradient: f64,
}

impl Scaling {
    pub(crate) fn gradient<'b>(&self, step: &Step<'b, '_>) -> Value<'b> {
        self.apply(step.call, step.gradient)
    }

    pub(crate) fn apply<'b>(&self, call: &Call<'b, '_>, gradient: Value<'b>) -> Value<'b> {
        clipped(call.scalar(self.rescale_grad, gradient.dtype()) * gradient, self.clip_gradient)
    }
}

#[derive(Params)]
pub(crate) struct Regularisation {
    /// The weight decay.
    #[param(default = 0)]
    pub wd: Scalar,
    #[param(flatten)]
    pub scaling: Scaling,
}

impl Regularisation {
    /// The rescaled gradient plus the decay, and only then clipped.
    pub(crate) fn decayed_gradient<'b>(&self, step: &Step<'b, '_>) -> Value<'b> {
        let [scale, decay] = step.scalars([self.scaling.rescale_grad, self.wd]);
        clipped(scale * step.gradient + decay * step.weight, self.scaling.clip_gradient)
    }
}

#[derive(Params)]
pub(crate) struct Lazy {
    /// With a row-sparse gradient, update only its rows.
    #[param(name = "lazy_update", default = true)]
    _lazy_update: bool,
}

struct Stepping<R> {
    rule: R,
    has_master: bool,
}

impl<R: Rule> Stepping<R> {
    fn count(&self) -> usize {
        self.rule.weights().map_or(1, |(count, _)| count)
    }

    fn inputs_of(&self, weight: usize) -> Range<usize> {
        let width = 2 + R::STATES.len() + usize::from(self.has_master);
        weight * width..(weight + 1) * width
    }
}

impl<R: Rule> Operator for Stepping<R> {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        if let Some((count, lists)) = self.rule.weights() {
            for (name, length) in lists {
                ensure!(length == count, "there are {count} weights, but {name} has {length} entries");
            }
            if count != 1 {
                ports.set_outputs(Ports::numbered("output", count)?);
            }
            let roles = [&["weight", "grad"], R::STATES, &["weight32"][..self.has_master.into()]].concat();
            let own = (0..count).flat_map(|i| roles.iter().map(move |role| format!("{role}_{i}").into()));
            ports.inputs = own.chain(self.rule.shared().0.iter().map(|&name| name.into())).collect();
        }
        ports.mutated = (0..self.count()).flat_map(|weight| self.inputs_of(weight).skip(2)).collect();
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        for weight in 0..self.count() {
            let inputs = self.inputs_of(weight).map(In);
            facts.require_float(In(self.inputs_of(weight).start))?;
            facts.same_shape(inputs.clone().chain([Out(weight)]))?;
            if !self.has_master {
                facts.same_dtype(inputs.chain([Out(weight)]))?;
                continue;
            }
            let (like_weight, like_master) =
                if R::GIVES_DIRECTION { (None, Some(Out(weight))) } else { (Some(Out(weight)), None) };
            facts.same_dtype(inputs.clone().take(2).chain(like_weight))?;
            inputs.skip(2).chain(like_master).try_for_each(|slot| facts.set_dtype(slot, DType::F32))?;
        }
        facts.inputs().skip(self.inputs_of(self.count()).start).try_for_each(|slot| {
            facts.default_dtype(slot, DType::F32)?;
            facts.set_shape(slot, [Some(self.rule.shared().1)])
        })
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let shared = &call.inputs[self.inputs_of(self.count()).start..];
        let step = |index| {
            let inputs = &call.inputs[self.inputs_of(index)];
            let master = inputs.get(2 + R::STATES.len());
            let weight = master.unwrap_or(&inputs[0]).widen();
            let gradient = inputs[1].cast(weight.dtype());
            let new = self.rule.step(&Step { call, index, weight, gradient, states: &inputs[2..], shared });
            master.filter(|_| !R::GIVES_DIRECTION).inspect(|master| master.update(|_| new));
            new.cast(call.outputs[index].dtype)
        };
        Ok((0..self.count()).map(step).collect())
    }
}

/// The row of a step on one weight.
pub(crate) fn single<R: Rule>(name: &'static str, inputs: &'static [&'static str]) -> OpDef {
    OpDef::family(name, inputs, R::DOC, |rule: R| Stepping { rule, has_master: inputs.contains(&"weight32") })
}

/// The row of a step on several weights.
pub(crate) fn several<R: Rule>(name: &'static str, has_master: bool) -> OpDef {
    OpDef::family(name, &["data"], R::DOC, move |rule: R| Stepping { rule, has_master }).variadic(None)
}
