//! Arithmetic on two operands: arrays of one shape, arrays that broadcast, or an array and a number.

use mxrs_core::prelude::*;

type Formula = for<'b> fn(Value<'b>, Value<'b>) -> Value<'b>;

struct SameShape(Formula);

impl Operator for SameShape {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.all_alike()
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        Ok(values![self.0(call.inputs[0], call.inputs[1])])
    }
}

struct Broadcasting(Formula);

impl Operator for Broadcasting {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        let (Some(lhs), Some(rhs)) = (facts.dims(In(0)), facts.dims(In(1))) else { return Ok(()) };
        let from_end =
            |dims: &Dims, back: usize| dims.len().checked_sub(back + 1).map_or(Some(1), |axis| dims[axis]);
        let dims = (0..lhs.len().max(rhs.len())).rev().map(|back| {
            match (from_end(&lhs, back), from_end(&rhs, back)) {
                (Some(1), dim) | (dim, Some(1)) => Ok(dim),
                (Some(a), Some(b)) if a != b => {
                    bail!(
                        "operands could not be broadcast together: {} and {}",
                        facts.shape(In(0)),
                        facts.shape(In(1))
                    )
                }
                (a, b) => Ok(a.or(b)),
            }
        });
        facts.set_shape(Out(0), dims.collect::<Result<Dims>>()?)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        Ok(values![self.0(call.inputs[0], call.inputs[1])])
    }
}

#[derive(Params)]
struct ScalarParams {
    /// The number.
    #[param(default = 1)]
    scalar: Scalar,
    /// When false, an integer array gives a float64 result.
    #[param(default = true)]
    is_int: bool,
}

struct WithScalar {
    params: ScalarParams,
    formula: Formula,
}

impl Operator for WithScalar {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.same_shape(facts.all())?;
        match facts.dtype(In(0)) {
            Some(dtype) if !dtype.is_float() && !self.params.is_int => facts.set_dtype(Out(0), DType::F64),
            Some(DType::Bool) => facts.set_dtype(Out(0), DType::I64),
            _ => facts.one_dtype(),
        }
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let dtype = call.output().dtype;
        Ok(values![(self.formula)(call.inputs[0].cast(dtype), call.scalar(self.params.scalar, dtype))])
    }
}

/// The sum of any number of arrays of one shape.
#[derive(Params)]
struct AddN {
    /// How many arrays there are.
    num_args: usize,
}

impl Operator for AddN {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.inputs = Ports::numbered("arg", self.num_args)?;
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.all_alike()
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        Ok(call.inputs.iter().copied().reduce(|sum, term| sum + term).into_iter().collect())
    }
}

/// Integers pass gradients on, as in MXNet, but not through a remainder.
fn modulo<'b>(a: Value<'b>, b: Value<'b>) -> Value<'b> {
    let remainder = a.binary(BinaryOp::Mod, b);
    if a.dtype().is_float() { remainder } else { remainder.stop_gradient() }
}

fn truth(x: Value<'_>) -> Value<'_> {
    x.not_equal(0.0)
}

/// The names of the same-shape, broadcasting and scalar forms; the help text; and the formula.
#[rustfmt::skip]
const ARITHMETIC: [([&str; 3], &str, Formula); 18] = [
    (["elemwise_add", "broadcast_add", "_plus_scalar"], "a + b.", |a, b| a + b),
    (["elemwise_sub", "broadcast_sub", "_minus_scalar"], "a - b.", |a, b| a - b),
    (["elemwise_mul", "broadcast_mul", "_mul_scalar"], "a * b.", |a, b| a * b),
    (["elemwise_div", "broadcast_div", "_div_scalar"], "a / b; integers round towards zero.", |a, b| a / b),
    (["_mod", "broadcast_mod", "_mod_scalar"], "a modulo b, with b's sign.", modulo),
    (["_power", "broadcast_power", "_power_scalar"], "a to the power b.", |a, b| a.pow(b)),
    (["_maximum", "broadcast_maximum", "_maximum_scalar"], "The larger of a and b.", |a, b| a.maximum(b)),
    (["_minimum", "broadcast_minimum", "_minimum_scalar"], "The smaller of a and b.", |a, b| a.minimum(b)),
    (["_hypot", "broadcast_hypot", "_hypot_scalar"], "sqrt(a * a + b * b).", |a, b| a.binary(BinaryOp::Hypot, b)),
    (["_equal", "broadcast_equal", "_equal_scalar"], "One where a == b, else zero.", |a, b| a.equal(b)),
    (["_not_equal", "broadcast_not_equal", "_not_equal_scalar"], "One where a != b, else zero.", |a, b| a.not_equal(b)),
    (["_greater", "broadcast_greater", "_greater_scalar"], "One where a > b, else zero.", |a, b| a.greater(b)),
    (["_greater_equal", "broadcast_greater_equal", "_greater_equal_scalar"], "One where a >= b, else zero.",
        |a, b| a.greater_equal(b)),
    (["_lesser", "broadcast_lesser", "_lesser_scalar"], "One where a < b, else zero.", |a, b| a.less(b)),
    (["_lesser_equal", "broadcast_lesser_equal", "_lesser_equal_scalar"], "One where a <= b, else zero.",
        |a, b| a.less_equal(b)),
    (["_logical_and", "broadcast_logical_and", "_logical_and_scalar"], "One where neither is zero, else zero.",
        |a, b| truth(a) * truth(b)),
    (["_logical_or", "broadcast_logical_or", "_logical_or_scalar"], "Zero where both are zero, else one.",
        |a, b| truth(a).maximum(truth(b))),
    (["_logical_xor", "broadcast_logical_xor", "_logical_xor_scalar"], "One where exactly one is zero, else zero.",
        |a, b| truth(a).not_equal(truth(b))),
];

pub(crate) fn rows() -> Vec<OpDef> {
    let same_shape =
        |name, doc, formula| OpDef::family(name, &["lhs", "rhs"], doc, move |()| SameShape(formula));
    let with_scalar = |name, doc, formula| {
        OpDef::family(name, &["data"], doc, move |params| WithScalar { params, formula })
    };
    let mut rows = vec![
        OpDef::of::<AddN>("add_n", &["args"]).variadic(Some("num_args")),
        same_shape("_grad_add", "a + b.", |a, b| a + b),
        same_shape(
            "_scatter_elemwise_div",
            "a / b; if a is sparse, only where it stores a value.",
            |a, b| a / b,
        ),
        with_scalar(
            "_scatter_plus_scalar",
            "data + scalar; if data is sparse, only where it stores a value.",
            |a, b| a + b,
        ),
        with_scalar(
            "_scatter_minus_scalar",
            "data - scalar; if data is sparse, only where it stores a value.",
            |a, b| a - b,
        ),
        with_scalar("_contrib_backward_gradientmultiplier", "data * scalar.", |a, b| a * b),
        with_scalar("_rminus_scalar", "scalar - data.", |a, b| b - a),
        with_scalar("_rdiv_scalar", "scalar / data.", |a, b| b / a),
        with_scalar("_rmod_scalar", "scalar modulo data.", |a, b| modulo(b, a)),
        with_scalar("_rpower_scalar", "scalar to the power data.", |a, b| b.pow(a)),
    ];
    for ([plain, broadcasting, scalar], doc, formula) in ARITHMETIC {
        rows.push(same_shape(plain, doc, formula));
        rows.push(OpDef::family(broadcasting, &["lhs", "rhs"], doc, move |()| Broadcasting(formula)));
        rows.push(with_scalar(scalar, doc, formula));
    }
    rows
}
