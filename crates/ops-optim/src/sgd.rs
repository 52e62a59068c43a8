//! Stochastic gradient descent and its relatives.

use mxrs_core::prelude::*;

use crate::step::{Lazy, Regularisation, Rule, Scaling, Step, several, single};

#[derive(Params)]
struct Momentum {
    /// The share of the previous step that is carried over.
    #[param(default = 0)]
    momentum: Scalar,
}

/// `Momentum`, or `()` for none.
trait MaybeMomentum: Params + Send + Sync + 'static {
    const STATES: &'static [&'static str];

    fn descend<'b>(
        &self,
        step: &Step<'b, '_>,
        rate: Value<'b>,
        decay: Value<'b>,
        scaling: &Scaling,
    ) -> Value<'b>;
}

impl MaybeMomentum for () {
    const STATES: &'static [&'static str] = &[];

    fn descend<'b>(
        &self,
        step: &Step<'b, '_>,
        rate: Value<'b>,
        decay: Value<'b>,
        scaling: &Scaling,
    ) -> Value<'b> {
        (1.0 - rate * decay) * step.weight - rate * scaling.gradient(step)
    }
}

impl MaybeMomentum for Momentum {
    const STATES: &'static [&'static str] = &["mom"];

    fn descend<'b>(
        &self,
        step: &Step<'b, '_>,
        rate: Value<'b>,
        decay: Value<'b>,
        scaling: &Scaling,
    ) -> Value<'b> {
        let carried = step.scalars([self.momentum])[0] * step.state(0);
        step.weight + step.store(0, carried - rate * decay * step.weight - rate * scaling.gradient(step))
    }
}

/// A step of stochastic gradient descent. With g the rescaled and clipped gradient,
/// `mom = momentum * mom - lr * (g + wd * weight)`, and the result is `weight + mom`.
/// The mp forms take the step on `weight32`, a float32 copy of the weight.
#[derive(Params)]
struct Sgd<M: MaybeMomentum> {
    /// The learning rate.
    lr: Scalar,
    #[param(flatten)]
    momentum: M,
    #[param(flatten)]
    rest: Regularisation,
    #[param(flatten)]
    _lazy: Lazy,
}

impl<M: MaybeMomentum> Rule for Sgd<M> {
    const STATES: &'static [&'static str] = M::STATES;

    fn step<'b>(&self, step: &Step<'b, '_>) -> Value<'b> {
        let [rate, decay] = step.scalars([self.lr, self.rest.wd]);
        self.momentum.descend(step, rate, decay, &self.rest.scaling)
    }
}

/// Steps of stochastic gradient descent on several weights, whose arrays come one weight after another.
/// Two more arrays end the list: the learning rate and the weight decay of each weight.
#[derive(Params)]
struct PreloadedSgd<M: MaybeMomentum> {
    #[param(flatten)]
    momentum: M,
    #[param(flatten)]
    scaling: Scaling,
    /// How many weights there are.
    #[param(default = 1)]
    num_weights: usize,
}

impl<M: MaybeMomentum> Rule for PreloadedSgd<M> {
    const STATES: &'static [&'static str] = M::STATES;

    fn weights(&self) -> Option<(usize, Vec<(&'static str, usize)>)> {
        Some((self.num_weights, Vec::new()))
    }

    fn shared(&self) -> (&'static [&'static str], usize) {
        (&["lrs", "wds"], self.num_weights)
    }

    fn step<'b>(&self, step: &Step<'b, '_>) -> Value<'b> {
        self.momentum.descend(step, step.shared(0, step.index), step.shared(1, step.index), &self.scaling)
    }
}

/// Steps of stochastic gradient descent on several weights, whose arrays come one weight after another.
#[derive(Params)]
struct MultiSgd<M: MaybeMomentum> {
    /// The learning rate of each weight.
    lrs: Vec<Scalar>,
    /// The weight decay of each weight.
    wds: Vec<Scalar>,
    #[param(flatten)]
    rest: PreloadedSgd<M>,
}

impl<M: MaybeMomentum> Rule for MultiSgd<M> {
    const STATES: &'static [&'static str] = M::STATES;

    fn weights(&self) -> Option<(usize, Vec<(&'static str, usize)>)> {
        Some((self.rest.num_weights, vec![("lrs", self.lrs.len()), ("wds", self.wds.len())]))
    }

    fn step<'b>(&self, step: &Step<'b, '_>) -> Value<'b> {
        let [rate, decay] = step.scalars([self.lrs[step.index], self.wds[step.index]]);
        self.rest.momentum.descend(step, rate, decay, &self.rest.scaling)
    }
}

/// A step with Nesterov's momentum. With g the rescaled and clipped gradient plus `wd * weight`,
/// `mom = momentum * mom - lr * g`, and the result is `weight + momentum * mom - lr * g`.
#[derive(Params)]
struct Nesterov {
    /// The learning rate.
    lr: Scalar,
    #[param(flatten)]
    momentum: Momentum,
    #[param(flatten)]
    rest: Regularisation,
}

impl Rule for Nesterov {
    const STATES: &'static [&'static str] = &["mom"];

    fn step<'b>(&self, step: &Step<'b, '_>) -> Value<'b> {
        let [rate, momentum, decay] = step.scalars([self.lr, self.momentum.momentum, self.rest.wd]);
        let descent = rate * (self.rest.scaling.gradient(step) + decay * step.weight);
        step.weight + (momentum * step.store(0, momentum * step.state(0) - descent) - descent)
    }
}

/// A step against the gradient's sign: `(1 - lr * wd) * weight - lr * sign(grad)`.
#[derive(Params)]
struct SignSgd {
    /// The learning rate.
    lr: Scalar,
    #[param(flatten)]
    rest: Regularisation,
}

impl Rule for SignSgd {
    const STATES: &'static [&'static str] = &[];

    fn step<'b>(&self, step: &Step<'b, '_>) -> Value<'b> {
        let [rate, decay] = step.scalars([self.lr, self.rest.wd]);
        (1.0 - rate * decay) * step.weight - rate * step.gradient.unary(UnaryOp::Sign)
    }
}

/// A step along the sign of `mom`, a moving average of the negated gradient and weight decay.
#[derive(Params)]
struct Signum {
    /// The learning rate.
    lr: Scalar,
    #[param(flatten)]
    momentum: Momentum,
    #[param(flatten)]
    rest: Regularisation,
    /// A weight decay that bypasses the average.
    #[param(default = 0)]
    wd_lh: Scalar,
}

impl Rule for Signum {
    const STATES: &'static [&'static str] = &["mom"];

    fn step<'b>(&self, step: &Step<'b, '_>) -> Value<'b> {
        let [rate, momentum, decay, direct_decay] =
            step.scalars([self.lr, self.momentum.momentum, self.rest.wd, self.wd_lh]);
        let average = step.average(0, momentum, -(self.rest.scaling.gradient(step) + decay * step.weight));
        (1.0 - rate * direct_decay) * step.weight + rate * average.unary(UnaryOp::Sign)
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        single::<Sgd<()>>("sgd_update", &["weight", "grad"]),
        single::<Sgd<Momentum>>("sgd_mom_update", &["weight", "grad", "mom"]),
        single::<Sgd<()>>("mp_sgd_update", &["weight", "grad", "weight32"]),
        single::<Sgd<Momentum>>("mp_sgd_mom_update", &["weight", "grad", "mom", "weight32"]),
        several::<MultiSgd<()>>("multi_sgd_update", false),
        several::<MultiSgd<Momentum>>("multi_sgd_mom_update", false),
        several::<MultiSgd<()>>("multi_mp_sgd_update", true),
        several::<MultiSgd<Momentum>>("multi_mp_sgd_mom_update", true),
        several::<PreloadedSgd<()>>("preloaded_multi_sgd_update", false),
        several::<PreloadedSgd<Momentum>>("preloaded_multi_sgd_mom_update", false),
        several::<PreloadedSgd<()>>("preloaded_multi_mp_sgd_update", true),
        several::<PreloadedSgd<Momentum>>("preloaded_multi_mp_sgd_mom_update", true),
        single::<Nesterov>("nag_mom_update", &["weight", "grad", "mom"]),
        single::<Nesterov>("mp_nag_mom_update", &["weight", "grad", "mom", "weight32"]),
        single::<SignSgd>("signsgd_update", &["weight", "grad"]),
        single::<Signum>("signum_update", &["weight", "grad", "mom"]),
    ]
}
