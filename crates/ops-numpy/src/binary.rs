//! Functions of two operands: arrays that broadcast and may differ in dtype, or an array and a number.

use bytemuck::Pod;
use mxrs_core::prelude::*;

use crate::dtypes::{boolean, common_dtype, fractional, integral, promoted, real};
use crate::formula::{DTypeRule, Formula, Trace, Traced, common_shape};

const ELEMENTS_PER_TASK: usize = 1 << 13;

type Function = for<'b> fn(Value<'b>, Value<'b>) -> Value<'b>;

/// Which dtypes a function takes and gives.
#[derive(Clone, Copy)]
enum Kind {
    Arithmetic,
    Fractional,
    Integral,
    Comparison,
}

impl Kind {
    fn rule(self) -> DTypeRule {
        match self {
            Self::Arithmetic => promoted,
            Self::Fractional => fractional,
            Self::Integral => integral,
            Self::Comparison => boolean,
        }
    }
}

struct WithArray(Kind, Function);

impl Formula for WithArray {
    fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
        self.0.rule()(facts)
    }

    fn relate(&self, facts: &mut Facts<'_>) -> Result<()> {
        let (Some(a), Some(b)) = (facts.dims(In(0)), facts.dims(In(1))) else { return Ok(()) };
        let from_end = |dims: &Dims, back: usize| dims.iter().rev().nth(back).copied().unwrap_or(Some(1));
        let dims =
            (0..a.len().max(b.len())).rev().map(|back| match (from_end(&a, back), from_end(&b, back)) {
                (Some(1), dim) | (dim, Some(1)) => dim,
                (a, b) => a.or(b),
            });
        facts.set_shape(Out(0), dims.collect::<Dims>())
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        common_shape(trace.inputs.iter().map(|x| x.shape()))?;
        let is_mixed = trace.inputs[0].dtype() != trace.inputs[1].dtype();
        let dtype = match self.0 {
            Kind::Comparison if is_mixed => DType::F64,
            Kind::Comparison => common_dtype(trace.inputs),
            _ => trace.dtype,
        };
        let [a, b] = trace.take().map(|x| x.cast(dtype));
        Ok(values![self.1(a, b)])
    }
}

#[derive(Params)]
struct ScalarParams {
    /// The number.
    #[param(default = 1)]
    scalar: Scalar,
    /// When false, arithmetic on an integer array gives a float64 result.
    #[param(default = true)]
    is_int: bool,
}

struct WithScalar {
    params: ScalarParams,
    kind: Kind,
    function: Function,
    is_reversed: bool,
}

impl Formula for WithScalar {
    fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
        match (self.kind, facts.dtype(In(0))) {
            (Kind::Arithmetic, Some(dtype)) if !dtype.is_float() && !self.params.is_int => {
                facts.set_dtype(Out(0), DType::F64)
            }
            (Kind::Arithmetic, Some(DType::Bool)) => facts.set_dtype(Out(0), DType::I64),
            (kind, _) => kind.rule()(facts),
        }
    }

    fn relate(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.same_shape(facts.all())
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let [x] = trace.take();
        let dtype = match self.kind {
            // The number may have a fraction, or lie outside the integers' range.
            Kind::Comparison if !x.dtype().is_float() => DType::F64,
            Kind::Comparison => x.dtype(),
            _ => trace.dtype,
        };
        let (x, number) = (x.cast(dtype), trace.scalar(self.params.scalar, dtype.arithmetic()).cast(dtype));
        Ok(values![if self.is_reversed { (self.function)(number, x) } else { (self.function)(x, number) }])
    }
}

/// A function that no primitive expresses. `T` must match `dtype`.
fn on_host<'b, T: Pod + Send + Sync>(
    operands: [Value<'b>; 2],
    dtype: DType,
    function: impl Fn(T, T) -> T + Send + Sync + 'static,
) -> Value<'b> {
    let shape = operands[0].shape().broadcast(&operands[1].shape()).expect("the operands broadcast");
    let inputs = operands.map(|x| x.cast(dtype).broadcast_to(&shape));
    inputs[0].builder().host(&inputs, &[TensorType::new(dtype, shape)], move |host| {
        let [a, b] = [0, 1].map(|input| host.input::<T>(input).chunks(ELEMENTS_PER_TASK));
        let tasks = host.output::<T>(0).chunks_mut(ELEMENTS_PER_TASK).zip(a.zip(b));
        host.for_each(tasks, |(results, (a, b))| {
            results.iter_mut().zip(a.iter().zip(b)).for_each(|(result, (&a, &b))| *result = function(a, b));
            Ok(())
        })
    })[0]
}

fn on_integers<'b>(
    a: Value<'b>,
    b: Value<'b>,
    function: impl Fn(i64, i64) -> i64 + Send + Sync + 'static,
) -> Value<'b> {
    on_host([a, b], DType::I64, function)
}

fn least_common_multiple(a: i64, b: i64) -> i64 {
    let (mut divisor, mut rest) = (a.unsigned_abs(), b.unsigned_abs());
    while rest != 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    a.unsigned_abs().checked_div(divisor).unwrap_or(0).wrapping_mul(b.unsigned_abs()) as i64
}

fn arctan2<'b>(y: Value<'b>, x: Value<'b>) -> Value<'b> {
    let [y, x] = [y, x].map(|operand| real(operand, DType::F32));
    let angle = match y.dtype() {
        DType::F32 => on_host([y, x], DType::F32, f32::atan2),
        _ => on_host([y, x], DType::F64, f64::atan2),
    };
    angle.with_gradient(&[y, x], &[], |back| {
        let [y, x] = back.inputs();
        let scaled = back.gradient / (x.square() + y.square());
        values![(scaled * x).sum_to(&y.shape()), (-scaled * y).sum_to(&x.shape())]
    })
}

fn copysign<'b>(a: Value<'b>, b: Value<'b>) -> Value<'b> {
    // A reciprocal tells the two zeros apart.
    let is_negative = |x: Value<'b>| {
        let x = real(x, DType::F32);
        x.minimum(1.0 / x).less(0.0).cast(DType::Bool)
    };
    is_negative(a).equal(is_negative(b)).select(a, -a)
}

fn ldexp<'b>(a: Value<'b>, b: Value<'b>) -> Value<'b> {
    let [a, b] = [a, b].map(|operand| real(operand, DType::F32));
    a * b.filled(2.0).pow(b)
}

/// As in MXNet, no gradient passes through a remainder of integers.
fn modulo<'b>(a: Value<'b>, b: Value<'b>) -> Value<'b> {
    let remainder = a.binary(BinaryOp::Mod, b);
    if a.dtype().is_float() { remainder } else { remainder.stop_gradient() }
}

/// The names of the forms for two arrays, for a number on the right, and for one on the left, as far as
/// they exist and have no classic twin.
#[rustfmt::skip]
const FUNCTIONS: [(&[&str], &str, Kind, Function); 20] = [
    (&["_npi_add"], "a + b.", Kind::Arithmetic, |a, b| a + b),
    (&["_npi_subtract"], "a - b.", Kind::Arithmetic, |a, b| a - b),
    (&["_npi_multiply"], "a * b.", Kind::Arithmetic, |a, b| a * b),
    (&["_npi_mod"], "a modulo b, with b's sign.", Kind::Arithmetic, modulo),
    (&["_npi_power"], "a to the power b.", Kind::Arithmetic, |a, b| a.pow(b)),
    (&["_npi_hypot"], "sqrt(a * a + b * b).", Kind::Fractional, |a, b| a.binary(BinaryOp::Hypot, b)),
    (&["_npi_true_divide", "_npi_true_divide_scalar", "_npi_rtrue_divide_scalar"],
        "a / b; integers give float32.", Kind::Fractional, |a, b| a / b),
    (&["_npi_arctan2", "_npi_arctan2_scalar", "_npi_rarctan2_scalar"],
        "The angle of the point whose y is a and whose x is b.", Kind::Fractional, arctan2),
    (&["_npi_copysign", "_npi_copysign_scalar", "_npi_rcopysign_scalar"],
        "a, with b's sign.", Kind::Arithmetic, copysign),
    (&["_npi_ldexp", "_npi_ldexp_scalar", "_npi_rldexp_scalar"], "a times 2 to the power b.", Kind::Arithmetic, ldexp),
    (&["_npi_lcm", "_npi_lcm_scalar"], "The least common multiple.", Kind::Integral,
        |a, b| on_integers(a, b, least_common_multiple)),
    (&["_npi_bitwise_and", "_npi_bitwise_and_scalar"], "a & b.", Kind::Integral,
        |a, b| if a.dtype() == DType::Bool { a.minimum(b).stop_gradient() } else { on_integers(a, b, |a, b| a & b) }),
    (&["_npi_bitwise_or", "_npi_bitwise_or_scalar"], "a | b.", Kind::Integral,
        |a, b| if a.dtype() == DType::Bool { a.maximum(b).stop_gradient() } else { on_integers(a, b, |a, b| a | b) }),
    (&["_npi_bitwise_xor", "_npi_bitwise_xor_scalar"], "a ^ b.", Kind::Integral,
        |a, b| if a.dtype() == DType::Bool { a.not_equal(b) } else { on_integers(a, b, |a, b| a ^ b) }),
    (&["_npi_equal", "_npi_equal_scalar"], "a == b.", Kind::Comparison, |a, b| a.equal(b)),
    (&["_npi_not_equal", "_npi_not_equal_scalar"], "a != b.", Kind::Comparison, |a, b| a.not_equal(b)),
    (&["_npi_greater", "_npi_greater_scalar"], "a > b.", Kind::Comparison, |a, b| a.greater(b)),
    (&["_npi_greater_equal", "_npi_greater_equal_scalar"], "a >= b.", Kind::Comparison, |a, b| a.greater_equal(b)),
    (&["_npi_less", "_npi_less_scalar"], "a < b.", Kind::Comparison, |a, b| a.less(b)),
    (&["_npi_less_equal", "_npi_less_equal_scalar"], "a <= b.", Kind::Comparison, |a, b| a.less_equal(b)),
];

pub(crate) fn rows() -> Vec<OpDef> {
    let mut rows = Vec::new();
    for (names, doc, kind, function) in FUNCTIONS {
        let inputs =
            if matches!(names[0], "_npi_arctan2" | "_npi_hypot") { &["x1", "x2"] } else { &["lhs", "rhs"] };
        rows.push(OpDef::family(names[0], inputs, doc, move |()| Traced(WithArray(kind, function))));
        for (&name, is_reversed) in names[1..].iter().zip([false, true]) {
            let make = move |params| Traced(WithScalar { params, kind, function, is_reversed });
            rows.push(OpDef::family(name, &["data"], doc, make));
        }
    }
    rows
}
