//! RMSProp, FTRL and FTML.

use mxrs_core::prelude::*;

use crate::step::{Regularisation, Rule, Step, clipped, single};

#[derive(Params)]
struct RmsPropTail {
    /// Keeps the division safe.
    #[param(default = 1e-8)]
    epsilon: Scalar,
    #[param(flatten)]
    rest: Regularisation,
    /// Limits the new weight to this magnitude, unless negative.
    #[param(default = -1)]
    clip_weights: f64,
}

/// A step of RMSProp. With g the rescaled gradient plus `wd * weight`, clipped, `n` is a moving average of
/// its square, and the result is `weight - lr * g / sqrt(n + epsilon)`.
#[derive(Params)]
struct RmsProp {
    /// The learning rate.
    lr: Scalar,
    /// The share of `n` that each step keeps.
    #[param(default = 0.95)]
    gamma1: Scalar,
    #[param(flatten)]
    tail: RmsPropTail,
}

impl Rule for RmsProp {
    const STATES: &'static [&'static str] = &["n"];

    fn step<'b>(&self, step: &Step<'b, '_>) -> Value<'b> {
        let [rate, kept, epsilon] = step.scalars([self.lr, self.gamma1, self.tail.epsilon]);
        let g = self.tail.rest.decayed_gradient(step);
        let scaled = g / (step.average(0, kept, g.square()) + epsilon).sqrt();
        clipped(step.weight - rate * scaled, self.tail.clip_weights)
    }
}

/// A step of centred RMSProp with momentum. `n` and `g` are moving averages of the gradient's square and of
/// the gradient; `delta = gamma2 * delta - lr * grad / sqrt(n - g * g + epsilon)` is added to the weight.
#[derive(Params)]
struct CentredRmsProp {
    /// The learning rate.
    lr: Scalar,
    /// The share of `n` and `g` that each step keeps.
    #[param(default = 0.95)]
    gamma1: Scalar,
    /// The share of `delta` that each step keeps.
    #[param(default = 0.9)]
    gamma2: Scalar,
    #[param(flatten)]
    tail: RmsPropTail,
}

impl Rule for CentredRmsProp {
    const STATES: &'static [&'static str] = &["n", "g", "delta"];

    fn step<'b>(&self, step: &Step<'b, '_>) -> Value<'b> {
        let [rate, kept, momentum, epsilon] =
            step.scalars([self.lr, self.gamma1, self.gamma2, self.tail.epsilon]);
        let g = self.tail.rest.decayed_gradient(step);
        let variance = step.average(0, kept, g.square()) - step.average(1, kept, g).square();
        let delta = step.store(2, momentum * step.state(2) - rate * g / (variance + epsilon).sqrt());
        clipped(step.weight + delta, self.tail.clip_weights)
    }
}

/// A step of FTRL-Proximal, whose L1 term makes weights exactly zero. `n` sums the squared gradients, and
/// `z` the gradients less their proximal corrections.
#[derive(Params)]
struct Ftrl {
    /// The learning rate.
    lr: Scalar,
    /// The strength of the L1 term.
    #[param(default = 0.01)]
    lamda1: Scalar,
    /// Smooths each weight's own learning rate.
    #[param(default = 1)]
    beta: Scalar,
    #[param(flatten)]
    rest: Regularisation,
}

impl Rule for Ftrl {
    const STATES: &'static [&'static str] = &["z", "n"];

    fn step<'b>(&self, step: &Step<'b, '_>) -> Value<'b> {
        let [rate, l1, beta, l2] = step.scalars([self.lr, self.lamda1, self.beta, self.rest.wd]);
        let (g, old_sum) = (self.rest.scaling.gradient(step), step.state(1));
        let root = step.store(1, old_sum + g.square()).sqrt();
        let z = step.store(0, step.state(0) + (g - (root - old_sum.sqrt()) * step.weight / rate));
        (z.clamp(-l1, l1) - z) / ((beta + root) / rate + l2)
    }
}

/// A step of Follow the Moving Leader. `v` is a moving average of the squared gradient, `d` the last
/// denominator and `z` the numerator; the result is `-z / d`.
#[derive(Params)]
struct Ftml {
    /// The learning rate.
    lr: Scalar,
    /// The share of `z` that each step keeps.
    #[param(default = 0.6)]
    beta1: Scalar,
    /// The share of `v` that each step keeps.
    #[param(default = 0.999)]
    beta2: Scalar,
    /// Keeps the division safe.
    #[param(default = 1e-8)]
    epsilon: Scalar,
    /// The number of this step, from one.
    t: Scalar,
    /// The weight decay.
    #[param(default = 0)]
    wd: Scalar,
    /// Multiplies the gradient first.
    #[param(default = 1)]
    rescale_grad: Scalar,
    /// Limits the gradient plus the decay to this magnitude, unless negative.
    #[param(default = -1)]
    clip_grad: f64,
}

impl Rule for Ftml {
    const STATES: &'static [&'static str] = &["d", "v", "z"];

    fn step<'b>(&self, step: &Step<'b, '_>) -> Value<'b> {
        let scalars = [self.lr, self.beta1, self.beta2, self.epsilon, self.t, self.wd, self.rescale_grad];
        let [rate, beta1, beta2, epsilon, t, decay, scale] = step.scalars(scalars);
        let g = clipped(scale * step.gradient + decay * step.weight, self.clip_grad);
        let spread = (step.average(1, beta2, g.square()) / (1.0 - beta2.pow(t))).sqrt();
        let d = step.store(0, (1.0 - beta1.pow(t)) / rate * (spread + epsilon));
        let z = beta1 * step.state(2) + (1.0 - beta1) * g - (d - beta1 * step.state(0)) * step.weight;
        -step.store(2, z) / d
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        single::<RmsProp>("rmsprop_update", &["weight", "grad", "n"]),
        single::<CentredRmsProp>("rmspropalex_update", &["weight", "grad", "n", "g", "delta"]),
        single::<Ftrl>("ftrl_update", &["weight", "grad", "z", "n"]),
        single::<Ftml>("ftml_update", &["weight", "grad", "d", "v", "z"]),
    ]
}
