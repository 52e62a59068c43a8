//! Heads that compare each prediction with a label of its own.

use mxrs_core::prelude::*;

#[derive(Params)]
struct RegressionParams {
    /// Multiplies the gradient, which is also divided by the number of outputs of a sample.
    #[param(default = 1)]
    grad_scale: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum Loss {
    Squared,
    Absolute,
    Logistic,
}

struct Regression(RegressionParams, Loss);

impl Operator for Regression {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        facts.require_float(In(0))?;
        facts.same_shape([In(0), Out(0)])?;
        let Some(data) = facts.known_shape(In(0)) else { return Ok(()) };
        if facts.rank(In(1)).is_none() {
            let labels = if let [batch, 1] = data[..] { [batch].into() } else { data.clone() };
            facts.set_shape(In(1), &labels)?;
        }
        if data.rank() > 0 && facts.rank(In(1)) > Some(0) {
            facts.same_dim((In(0), 0), (In(1), 0))?;
        }
        facts.same_size(In(0), In(1))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let ([x, labels], loss) = (call.take().map(Value::widen), self.1);
        let scale = self.0.grad_scale / x.shape().iter().skip(1).product::<usize>() as f64;
        let prediction = if loss == Loss::Logistic { x.unary(UnaryOp::Sigmoid) } else { x };
        let y = prediction.with_gradient(&[x], &[labels], move |back| {
            let errors = back.result - back.saved[0].reshape(back.result.shape());
            values![match loss {
                Loss::Absolute => errors.greater(0.0).select(errors.filled(scale), -scale),
                Loss::Squared | Loss::Logistic => errors * scale,
            }]
        });
        Ok(values![y.cast(call.output().dtype)])
    }
}

fn row(name: &'static str, doc: &'static str, loss: Loss) -> OpDef {
    OpDef::family(name, &["data", "label"], doc, move |params| Regression(params, loss))
}

pub(super) fn rows() -> Vec<OpDef> {
    vec![
        row(
            "LinearRegressionOutput",
            "The data, whose gradient is that of half its squared distance from `label`.",
            Loss::Squared,
        ),
        row(
            "MAERegressionOutput",
            "The data, whose gradient is that of its absolute distance from `label`.",
            Loss::Absolute,
        ),
        row(
            "LogisticRegressionOutput",
            "The sigmoid of the data, whose gradient is that of the cross-entropy with `label`.",
            Loss::Logistic,
        ),
    ]
}
