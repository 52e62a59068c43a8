//! AdaGrad, by element and by row.

use mxrs_core::prelude::*;

use crate::step::{Regularisation, Rule, Scaling, Step, single};

/// A step of AdaGrad. With g the rescaled and clipped gradient, `history` sums its square, and the result is
/// `weight - lr * (g / sqrt(history + epsilon) + wd * weight)`. A row_sparse gradient changes only its rows.
#[derive(Params)]
struct AdaGrad {
    /// The learning rate.
    lr: Scalar,
    /// Keeps the division safe.
    #[param(default = 1e-7)]
    epsilon: Scalar,
    #[param(flatten)]
    rest: Regularisation,
}

impl Rule for AdaGrad {
    const STATES: &'static [&'static str] = &["history"];

    fn step<'b>(&self, step: &Step<'b, '_>) -> Value<'b> {
        let ([rate, epsilon, decay], g) =
            (step.scalars([self.lr, self.epsilon, self.rest.wd]), self.rest.scaling.gradient(step));
        let history = step.store(0, step.state(0) + g.square());
        step.weight - rate * (g / (history + epsilon).sqrt() + decay * step.weight)
    }
}

/// A step of AdaGrad with one rate for each row: `history`, which has an element for each, sums the mean square
/// of the row's rescaled and clipped gradient g. The result is `weight - lr * g / sqrt(history + epsilon)`.
#[derive(Params)]
struct GroupAdaGrad {
    /// The learning rate.
    lr: Scalar,
    #[param(flatten)]
    scaling: Scaling,
    /// Keeps the division safe.
    #[param(default = 1e-5)]
    epsilon: Scalar,
}

impl Operator for GroupAdaGrad {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.mutated = vec![2];
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        facts.require_float(In(0))?;
        facts.same_shape([In(0), In(1), Out(0)])?;
        let Some((weight, history)) = facts.known_shape(In(0)).zip(facts.known_shape(In(2))) else {
            return Ok(());
        };
        let fits = weight.first() == Some(&history.elements()) && history.first() == weight.first();
        ensure!(fits, "history has shape {history}, but needs one element for each row of {weight}");
        Ok(())
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [weight, gradient, history] = call.take();
        let wide = weight.dtype().arithmetic();
        let [rate, epsilon] = [self.lr, self.epsilon].map(|scalar| call.scalar(scalar, wide));
        let g = self.scaling.apply(call, gradient.widen()).as_matrix(1);
        let sums = history.widen().as_matrix(1) + g.square().mean(&[1]);
        history.update(|old| sums.cast(old.dtype()).reshape(old.shape()));
        let change = (rate * g / (sums + epsilon).sqrt()).reshape(weight.shape());
        Ok(values![(weight.widen() - change).cast(weight.dtype())])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    const INPUTS: &[&str] = &["weight", "grad", "history"];
    vec![
        single::<AdaGrad>("_sparse_adagrad_update", INPUTS),
        OpDef::of::<GroupAdaGrad>("_contrib_group_adagrad_update", INPUTS),
    ]
}
