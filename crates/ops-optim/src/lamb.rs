//! LAMB: Adam's direction, with each weight's step scaled to that weight's norm.

use mxrs_core::prelude::*;

use crate::adam::{Betas, MOMENTS};
use crate::step::{Rule, Scaling, Step, clipped, several, single};

#[derive(Params)]
struct Moments {
    #[param(flatten)]
    betas: Betas,
    /// Keeps the division safe.
    #[param(default = 1e-6)]
    epsilon: Scalar,
}

impl Moments {
    /// With a step number, the averages are corrected for having started at zero.
    fn direction<'b>(
        &self,
        step: &Step<'b, '_>,
        g: Value<'b>,
        decay: Scalar,
        t: Option<Scalar>,
    ) -> Value<'b> {
        let [beta1, beta2, epsilon, decay] =
            step.scalars([self.betas.beta1, self.betas.beta2, self.epsilon, decay]);
        let average = |index, kept: Value<'b>, sample| {
            let average = step.average(index, kept, sample);
            t.map_or(average, |t| average / (1.0 - kept.pow(step.scalars([t])[0])))
        };
        average(0, beta1, g) / (average(1, beta2, g.square()).sqrt() + epsilon) + decay * step.weight
    }
}

#[derive(Params)]
struct Bounds {
    /// The least that the weight's norm counts as, unless negative.
    #[param(default = -1)]
    lower_bound: f64,
    /// The most that the weight's norm counts as, unless negative.
    #[param(default = -1)]
    upper_bound: f64,
}

impl Bounds {
    /// The ratio of the two norms, or one if either is zero.
    fn trust<'b>(&self, weight_norm: Value<'b>, direction_norm: Value<'b>) -> Value<'b> {
        let upper = if self.upper_bound >= 0.0 { self.upper_bound } else { f64::INFINITY };
        let weight_norm = weight_norm.clamp(self.lower_bound, upper);
        (weight_norm.not_equal(0.0) * direction_norm.not_equal(0.0)).select(weight_norm / direction_norm, 1.0)
    }
}

/// The first half of a LAMB step. It updates `mean` and `var` as Adam does, and gives the direction
/// `mean / (sqrt(var) + epsilon) + wd * weight`.
#[derive(Params)]
struct FirstPhase {
    #[param(flatten)]
    moments: Moments,
    /// The number of this step, from one.
    t: Scalar,
    /// Correct the averages for having started at zero.
    #[param(default = true)]
    bias_correction: bool,
    /// The weight decay.
    wd: Scalar,
    #[param(flatten)]
    scaling: Scaling,
}

impl Rule for FirstPhase {
    const STATES: &'static [&'static str] = MOMENTS;
    const GIVES_DIRECTION: bool = true;

    fn step<'b>(&self, step: &Step<'b, '_>) -> Value<'b> {
        self.moments.direction(
            step,
            self.scaling.gradient(step),
            self.wd,
            self.bias_correction.then_some(self.t),
        )
    }
}

/// The second half of a LAMB step: `weight - lr * r1 / r2 * g`, where `r1` is the weight's norm and `r2`
/// that of the direction `g`. The mp form takes the step on `weight32`, a float32 copy of the weight.
#[derive(Params)]
struct SecondPhase {
    /// The learning rate.
    lr: Scalar,
    #[param(flatten)]
    bounds: Bounds,
}

impl Operator for SecondPhase {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.mutated = (4..ports.inputs.len()).collect();
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        let master = facts.inputs().nth(4);
        facts.require_float(In(0))?;
        facts.same_shape([In(0), In(1), Out(0)].into_iter().chain(master))?;
        [In(2), In(3)].into_iter().try_for_each(|norm| facts.set_shape(norm, [Some(1)]))?;
        if master.is_none() {
            return facts.one_dtype();
        }
        facts.same_dtype([In(0), Out(0)])?;
        facts.inputs().skip(1).try_for_each(|slot| facts.set_dtype(slot, DType::F32))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let ([weight, direction, r1, r2], master) = (call.take().map(Value::widen), call.inputs.get(4));
        let rate = call.scalar(self.lr, direction.dtype()) * self.bounds.trust(r1, r2).reshape([]);
        let new = *master.unwrap_or(&weight) - rate * direction;
        master.inspect(|master| master.update(|_| new));
        Ok(values![new.cast(call.output().dtype)])
    }
}

/// Whole LAMB steps on several weights, whose arrays come one weight after another.
#[derive(Params)]
struct MultiLamb {
    /// The learning rate of each weight.
    learning_rates: Vec<Scalar>,
    #[param(flatten)]
    moments: Moments,
    /// The weight decay of each weight.
    wds: Vec<Scalar>,
    /// Multiplies the gradients first.
    #[param(default = 1)]
    rescale_grad: Scalar,
    #[param(flatten)]
    bounds: Bounds,
    /// Limits the rescaled gradients to this magnitude, unless negative.
    #[param(default = -1)]
    clip_gradient: f64,
    /// Correct the averages for having started at zero.
    #[param(default = true)]
    bias_correction: bool,
    /// For each weight, the number of this step, from one.
    step_count: Vec<Scalar>,
    /// How many weights there are.
    #[param(default = 1)]
    num_tensors: usize,
}

impl Rule for MultiLamb {
    const STATES: &'static [&'static str] = MOMENTS;

    fn weights(&self) -> Option<(usize, Vec<(&'static str, usize)>)> {
        let lists =
            [("learning_rates", &self.learning_rates), ("wds", &self.wds), ("step_count", &self.step_count)];
        Some((self.num_tensors, lists.map(|(name, list)| (name, list.len())).into()))
    }

    fn step<'b>(&self, step: &Step<'b, '_>) -> Value<'b> {
        let [rate, scale] = step.scalars([self.learning_rates[step.index], self.rescale_grad]);
        let (g, t) = (clipped(scale * step.gradient, self.clip_gradient), self.step_count[step.index]);
        let direction =
            self.moments.direction(step, g, self.wds[step.index], self.bias_correction.then_some(t));
        let norm = |x: Value<'b>| x.square().sum(&Vec::from_iter(0..x.rank())).sqrt();
        step.weight - rate * self.bounds.trust(norm(step.weight), norm(direction)) * direction
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        single::<FirstPhase>("lamb_update_phase1", &["weight", "grad", "mean", "var"]),
        single::<FirstPhase>("mp_lamb_update_phase1", &["weight", "grad", "mean", "var", "weight32"]),
        OpDef::of::<SecondPhase>("lamb_update_phase2", &["weight", "g", "r1", "r2"]),
        OpDef::of::<SecondPhase>("mp_lamb_update_phase2", &["weight", "g", "r1", "r2", "weight32"]),
        several::<MultiLamb>("_multi_lamb_update", false),
        several::<MultiLamb>("_multi_mp_lamb_update", true),
    ]
}
