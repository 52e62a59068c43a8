//! Functions of each element.

use std::f64::consts::PI;

use mxrs_core::prelude::*;

type Formula = for<'b> fn(Value<'b>) -> Value<'b>;

struct Unary(Formula);

impl Operator for Unary {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.all_alike()
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        Ok(values![self.0(call.inputs[0])])
    }
}

fn unary(name: &'static str, doc: &'static str, formula: Formula) -> OpDef {
    OpDef::family(name, &["data"], doc, move |()| Unary(formula))
}

/// A formula with fractions in it works on integers in `F64`.
fn real<'b>(x: Value<'b>, formula: Formula) -> Value<'b> {
    if x.dtype().is_float() { formula(x) } else { formula(x.cast(DType::F64)).cast(x.dtype()) }
}

fn nearest_ties_down(x: Value<'_>) -> Value<'_> {
    let (below, above) = (x.unary(UnaryOp::Floor), x.unary(UnaryOp::Ceil));
    (x - below).less_equal(above - x).select(below, above)
}

fn straight_through(x: Value<'_>, op: UnaryOp) -> Value<'_> {
    x.unary(op).with_gradient(&[x], &[], |back| values![back.gradient])
}

/// Limits each element to a range. The gradient passes where the element is inside it, or on a bound.
#[derive(Params)]
struct Clip {
    /// The lower bound.
    a_min: Scalar,
    /// The upper bound.
    a_max: Scalar,
}

impl Operator for Clip {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.all_alike()
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        // The bounds may lie outside a small integer type.
        let [x] = call.take();
        let dtype = x.dtype().arithmetic();
        Ok(values![
            x.cast(dtype)
                .clamp(call.scalar(self.a_min, dtype), call.scalar(self.a_max, dtype))
                .cast(x.dtype())
        ])
    }
}

/// The input, as a loss: its gradient is one, whatever follows.
#[derive(Params)]
struct MakeLoss {}

impl Operator for MakeLoss {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.set_outputs(["loss"]);
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.all_alike()
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [x] = call.take();
        Ok(values![x.with_gradient(&[x], &[], |back| values![back.gradient.filled(1.0)])])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    use UnaryOp::*;
    vec![
        OpDef::of::<Clip>("clip", &["data"]),
        OpDef::of::<MakeLoss>("make_loss", &["data"]),
        unary("_copy", "A copy of the input.", |x| x),
        unary("BlockGrad", "The input, with a gradient of zero.", |x| x.stop_gradient()),
        unary("zeros_like", "Zeros, with the input's shape and dtype.", |x| x.filled(0.0)),
        unary("ones_like", "Ones, with the input's shape and dtype.", |x| x.filled(1.0)),
        unary("negative", "-x.", |x| -x),
        unary("abs", "The absolute value.", |x| x.abs()),
        unary("sign", "-1, 0 or 1, by the sign.", |x| x.unary(Sign)),
        unary("logical_not", "One where the element is zero, and zero elsewhere.", |x| x.equal(0.0)),
        unary("relu", "max(x, 0).", |x| x.relu()),
        unary("sigmoid", "1 / (1 + exp(-x)).", |x| x.unary(Sigmoid)),
        unary("softsign", "x / (1 + abs(x)).", |x| x / (1.0 + x.abs())),
        unary("floor", "Rounds down.", |x| x.unary(Floor)),
        unary("ceil", "Rounds up.", |x| x.unary(Ceil)),
        unary("trunc", "Rounds towards zero.", |x| x.unary(Trunc)),
        unary("fix", "Rounds towards zero.", |x| x.unary(Trunc)),
        unary("round", "Rounds to the nearest integer; halves go away from zero.", |x| x.unary(Round)),
        unary("rint", "Rounds to the nearest integer; halves go down.", nearest_ties_down),
        unary("_contrib_round_ste", "Rounds, but passes the gradient on unchanged.", |x| {
            straight_through(x, Round)
        }),
        unary("_contrib_sign_ste", "The sign, but passes the gradient on unchanged.", |x| {
            straight_through(x, Sign)
        }),
        unary("square", "x * x.", |x| x.square()),
        unary("reciprocal", "1 / x.", |x| 1.0 / x),
        unary("sqrt", "The square root.", |x| x.sqrt()),
        unary("rsqrt", "1 / sqrt(x).", |x| real(x, |x| 1.0 / x.sqrt())),
        unary("cbrt", "The cube root.", |x| x.unary(Cbrt)),
        unary("rcbrt", "1 / cbrt(x).", |x| real(x, |x| 1.0 / x.unary(Cbrt))),
        unary("exp", "e to the power x.", |x| x.exp()),
        unary("expm1", "exp(x) - 1, accurate near zero.", |x| x.unary(Expm1)),
        unary("log", "The natural logarithm.", |x| x.log()),
        unary("log2", "The logarithm to base 2.", |x| x.unary(Log2)),
        unary("log10", "The logarithm to base 10.", |x| x.unary(Log10)),
        unary("log1p", "log(1 + x), accurate near zero.", |x| x.unary(Log1p)),
        unary("erf", "The Gauss error function.", |x| x.unary(Erf)),
        unary("erfinv", "The inverse of the Gauss error function.", |x| x.unary(ErfInv)),
        unary("gamma", "The gamma function, which extends the factorial.", |x| x.unary(Gamma)),
        unary("gammaln", "log(abs(gamma(x))).", |x| x.unary(LogGamma)),
        unary("sin", "The sine of an angle in radians.", |x| x.unary(Sin)),
        unary("cos", "The cosine of an angle in radians.", |x| x.unary(Cos)),
        unary("tan", "The tangent of an angle in radians.", |x| x.unary(Tan)),
        unary("arcsin", "The inverse sine, in radians.", |x| x.unary(Asin)),
        unary("arccos", "The inverse cosine, in radians.", |x| x.unary(Acos)),
        unary("arctan", "The inverse tangent, in radians.", |x| x.unary(Atan)),
        unary("sinh", "The hyperbolic sine.", |x| x.unary(Sinh)),
        unary("cosh", "The hyperbolic cosine.", |x| x.unary(Cosh)),
        unary("tanh", "The hyperbolic tangent.", |x| x.unary(Tanh)),
        unary("arcsinh", "The inverse hyperbolic sine.", |x| x.unary(Asinh)),
        unary("arccosh", "The inverse hyperbolic cosine.", |x| x.unary(Acosh)),
        unary("arctanh", "The inverse hyperbolic tangent.", |x| x.unary(Atanh)),
        unary("degrees", "Converts radians to degrees.", |x| real(x, |x| x * (180.0 / PI))),
        unary("radians", "Converts degrees to radians.", |x| real(x, |x| x * (PI / 180.0))),
    ]
}
