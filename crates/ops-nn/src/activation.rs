//! Activation functions.

use mxrs_core::prelude::*;

#[derive(Choice)]
enum ActivationType {
    Relu,
    Sigmoid,
    SoftRelu,
    SoftSign,
    Tanh,
}

/// Applies an activation function to each element.
#[derive(Params)]
struct Activation {
    /// The function; softrelu is log(1 + exp(x)), and softsign is x / (1 + abs(x)).
    act_type: ActivationType,
}

impl Operator for Activation {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.all_alike()
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [x] = call.take();
        Ok(values![match self.act_type {
            ActivationType::Relu => x.relu(),
            ActivationType::Sigmoid => x.unary(UnaryOp::Sigmoid),
            ActivationType::SoftRelu => softplus(x),
            ActivationType::SoftSign => x / (1.0 + x.abs()),
            ActivationType::Tanh => x.unary(UnaryOp::Tanh),
        }])
    }
}

/// In a form that cannot overflow, whose own derivative would be wrong at zero.
fn softplus(x: Value<'_>) -> Value<'_> {
    let y = x.relu() + (-x.abs()).exp().unary(UnaryOp::Log1p);
    y.with_gradient(&[x], &[], |back| values![back.gradient * back.inputs[0].unary(UnaryOp::Sigmoid)])
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![OpDef::of::<Activation>("Activation", &["data"])]
}
