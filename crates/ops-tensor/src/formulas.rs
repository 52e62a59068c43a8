//! Functions of each element that have parameters, or a gradient other than their derivative.

use mxrs_core::prelude::*;

/// The part of an elementwise operator that differs.
trait Formula: Params + Send + Sync + 'static {
    fn apply<'b>(&self, call: &Call<'b, '_>, x: Value<'b>) -> Result<Value<'b>>;
}

struct Applying<F>(F);

impl<F: Formula> Operator for Applying<F> {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.all_alike()
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [x] = call.take();
        Ok(values![self.0.apply(call, x)?.cast(x.dtype())])
    }
}

/// `x` in a dtype that can hold fractions.
pub(crate) fn as_real(x: Value<'_>) -> Value<'_> {
    if x.dtype().is_float() { x.widen() } else { x.cast(DType::F64) }
}

/// max(0, min(1, alpha * x + beta)).
#[derive(Params)]
struct HardSigmoid {
    /// The slope.
    #[param(default = 0.2)]
    alpha: Scalar,
    /// The value at zero.
    #[param(default = 0.5)]
    beta: Scalar,
}

impl Formula for HardSigmoid {
    fn apply<'b>(&self, call: &Call<'b, '_>, x: Value<'b>) -> Result<Value<'b>> {
        let x = as_real(x);
        let [alpha, beta] = [self.alpha, self.beta].map(|p| call.scalar(p, DType::F32).cast(x.dtype()));
        let line = alpha * x + beta;
        // Unlike `clamp`, this passes no gradient on the bounds.
        Ok(line
            .less_equal(0.0)
            .select(line.filled(0.0), line.greater_equal(1.0).select(line.filled(1.0), line)))
    }
}

/// a * x * x + b * x + c.
#[derive(Params)]
struct Quadratic {
    /// The coefficient of the square.
    #[param(default = 0)]
    a: Scalar,
    /// The coefficient of x.
    #[param(default = 0)]
    b: Scalar,
    /// The constant term.
    #[param(default = 0)]
    c: Scalar,
}

impl Formula for Quadratic {
    fn apply<'b>(&self, call: &Call<'b, '_>, x: Value<'b>) -> Result<Value<'b>> {
        let x = as_real(x);
        let [a, b, c] = [self.a, self.b, self.c].map(|p| call.scalar(p, DType::F32).cast(x.dtype()));
        Ok(x * (a * x + b) + c)
    }
}

/// Divides by the square root of the last axis's length, as attention does.
#[derive(Params)]
struct DivSqrtDim {}

impl Formula for DivSqrtDim {
    fn apply<'b>(&self, _call: &Call<'b, '_>, x: Value<'b>) -> Result<Value<'b>> {
        Ok(as_real(x) / (x.dim(resolve_axis(-1, x.rank())?) as f64).sqrt())
    }
}

/// The input, with its gradient multiplied by a number. A negative one reverses the gradient.
#[derive(Params)]
struct GradientMultiplier {
    /// The number.
    #[param(default = 1)]
    scalar: Scalar,
    /// Has no effect.
    #[param(name = "is_int", default = true)]
    _is_int: bool,
}

impl Formula for GradientMultiplier {
    fn apply<'b>(&self, call: &Call<'b, '_>, x: Value<'b>) -> Result<Value<'b>> {
        let factor = call.scalar(self.scalar, x.dtype());
        Ok(x.with_gradient(&[x], &[factor], |back| values![back.gradient * back.saved[0]]))
    }
}

/// `lhs`, with the shape of `rhs` for inference.
#[derive(Params)]
struct IdentityLike {}

impl Operator for IdentityLike {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.all_alike()
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        Ok(values![call.inputs[0]])
    }
}

fn applying<F: Formula>(name: &'static str) -> OpDef {
    OpDef::family(name, &["data"], F::DOC, Applying::<F>)
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        applying::<HardSigmoid>("hard_sigmoid"),
        applying::<Quadratic>("_contrib_quadratic"),
        applying::<DivSqrtDim>("_contrib_div_sqrt_dim"),
        applying::<GradientMultiplier>("_contrib_gradientmultiplier"),
        OpDef::of::<IdentityLike>("_identity_with_attr_like_rhs", &["lhs", "rhs"]),
    ]
}
