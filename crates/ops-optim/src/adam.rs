//! Adam and AdamW.

use mxrs_core::prelude::*;

use crate::step::{Lazy, Regularisation, Rule, Step, clipped, several, single};

pub(crate) const MOMENTS: &[&str] = &["mean", "var"];

#[derive(Params)]
pub(crate) struct Betas {
    /// The share of `mean` that each step keeps.
    #[param(default = 0.9)]
    pub beta1: Scalar,
    /// The share of `var` that each step keeps.
    #[param(default = 0.999)]
    pub beta2: Scalar,
}

#[derive(Params)]
struct Moments {
    #[param(flatten)]
    betas: Betas,
    /// Keeps the division safe.
    #[param(default = 1e-8)]
    epsilon: Scalar,
}

/// A step of Adam. With g the rescaled gradient plus `wd * weight`, clipped, `mean` and `var` are moving
/// averages of g and of its square, and the result is `weight - lr * mean / (sqrt(var) + epsilon)`.
#[derive(Params)]
struct Adam {
    /// The learning rate, with any bias correction already applied.
    lr: Scalar,
    #[param(flatten)]
    moments: Moments,
    #[param(flatten)]
    rest: Regularisation,
    #[param(flatten)]
    _lazy: Lazy,
}

impl Rule for Adam {
    const STATES: &'static [&'static str] = MOMENTS;

    fn step<'b>(&self, step: &Step<'b, '_>) -> Value<'b> {
        let Moments { betas, epsilon } = &self.moments;
        let [rate, beta1, beta2, epsilon] = step.scalars([self.lr, betas.beta1, betas.beta2, *epsilon]);
        let g = self.rest.decayed_gradient(step);
        let (mean, var) = (step.average(0, beta1, g), step.average(1, beta2, g.square()));
        step.weight - rate * mean / (var.sqrt() + epsilon)
    }
}

impl Moments {
    /// The first shared array scales the gradient. If it is zero or not finite, as after an overflow in mixed
    /// precision, nothing changes.
    fn decoupled_step<'b>(&self, step: &Step<'b, '_>, rates: [Scalar; 3], clip: f64) -> Value<'b> {
        let [beta1, beta2, epsilon] = step.scalars([self.betas.beta1, self.betas.beta2, self.epsilon]);
        let ([rate, decay, eta], scale) = (step.scalars(rates), step.shared(0, 0));
        let (is_valid, g) =
            (scale.not_equal(0.0) * scale.abs().less(f64::INFINITY), clipped(scale * step.gradient, clip));
        let average = |index, kept: Value<'b>, sample: Value<'b>| {
            let old = step.state(index);
            step.store(index, is_valid.select(kept * old + (1.0 - kept) * sample, old))
        };
        let (mean, var) = (average(0, beta1, g), average(1, beta2, g.square()));
        is_valid.select(
            step.weight - eta * (rate * mean / (var.sqrt() + epsilon) + decay * step.weight),
            step.weight,
        )
    }
}

/// A step of Adam with decoupled weight decay: `weight - eta * (lr * mean / (sqrt(var) + epsilon) + wd *
/// weight)`. If the array `rescale_grad` holds zero, an infinity or NaN, nothing changes.
#[derive(Params)]
struct AdamW {
    /// The learning rate.
    lr: Scalar,
    #[param(flatten)]
    moments: Moments,
    /// The weight decay.
    #[param(default = 0)]
    wd: Scalar,
    /// The schedule's multiplier of the whole step.
    eta: Scalar,
    /// Limits the rescaled gradient to this magnitude, unless negative.
    #[param(default = -1)]
    clip_gradient: f64,
}

impl Rule for AdamW {
    const STATES: &'static [&'static str] = MOMENTS;

    fn step<'b>(&self, step: &Step<'b, '_>) -> Value<'b> {
        self.moments.decoupled_step(step, [self.lr, self.wd, self.eta], self.clip_gradient)
    }
}

/// Steps of AdamW on several weights, whose arrays come one weight after another. `rescale_grad` ends the list.
#[derive(Params)]
struct MultiAdamW {
    /// The learning rate of each weight.
    lrs: Vec<Scalar>,
    #[param(flatten)]
    moments: Moments,
    /// The weight decay of each weight.
    wds: Vec<Scalar>,
    /// The schedule's multiplier for each weight.
    etas: Vec<Scalar>,
    /// Limits the rescaled gradient to this magnitude, unless negative.
    #[param(default = -1)]
    clip_gradient: f64,
    /// How many weights there are.
    #[param(default = 1)]
    num_weights: usize,
}

impl Rule for MultiAdamW {
    const STATES: &'static [&'static str] = MOMENTS;

    fn weights(&self) -> Option<(usize, Vec<(&'static str, usize)>)> {
        Some((
            self.num_weights,
            vec![("lrs", self.lrs.len()), ("wds", self.wds.len()), ("etas", self.etas.len())],
        ))
    }

    fn shared(&self) -> (&'static [&'static str], usize) {
        (&["rescale_grad"], 1)
    }

    fn step<'b>(&self, step: &Step<'b, '_>) -> Value<'b> {
        let rates = [&self.lrs, &self.wds, &self.etas].map(|list| list[step.index]);
        self.moments.decoupled_step(step, rates, self.clip_gradient)
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        single::<Adam>("adam_update", &["weight", "grad", "mean", "var"]),
        single::<AdamW>("_adamw_update", &["weight", "grad", "mean", "var", "rescale_grad"]),
        single::<AdamW>("_mp_adamw_update", &["weight", "grad", "mean", "var", "weight32", "rescale_grad"]),
        several::<MultiAdamW>("_multi_adamw_update", false),
        several::<MultiAdamW>("_multi_mp_adamw_update", true),
    ]
}
