//! What an expression means, one position at a time.

use half::{bf16, f16};
use mxrs_core::{BinaryOp, DType, Expr, Number, Term, UnaryOp};

use crate::arrays::Array;

/// The value of every term.
pub fn evaluate(expr: &Expr, inputs: &[Array], scalars: &[Number], position: &[usize]) -> Vec<Number> {
    let mut values: Vec<Number> = Vec::with_capacity(expr.terms.len());
    for &(term, dtype) in &expr.terms {
        let value = match term {
            Term::Input(index) => inputs[index].get(position),
            Term::Constant(number) => number,
            Term::Scalar(index) => scalars[index],
            Term::Position(axis) => Number::Int(position[axis] as i64),
            Term::Unary(op, x) => unary(op, values[x]),
            Term::Binary(op, x, y) => binary(op, values[x], values[y]),
            Term::Select(condition, x, y) => values[if values[condition].to_f64() != 0.0 { x } else { y }],
            Term::Cast(x) => cast(cast(values[x], expr.terms[x].1), dtype),
        };
        values.push(cast(value, if dtype.is_float() { dtype.arithmetic() } else { dtype }));
    }
    values
}

pub fn cast(value: Number, dtype: DType) -> Number {
    let single = match value {
        Number::Int(integer) => integer as f32,
        Number::Float(float) => float as f32,
    };
    match dtype {
        DType::F64 => Number::Float(value.to_f64()),
        DType::F32 => Number::Float(single.into()),
        DType::F16 => Number::Float(f16::from_f32(single).into()),
        DType::BF16 => Number::Float(bf16::from_f32(single).into()),
        DType::I64 => Number::Int(value.to_i64()),
        DType::I32 => Number::Int((value.to_i64() as i32).into()),
        DType::I8 => Number::Int((value.to_i64() as i8).into()),
        DType::U8 => Number::Int((value.to_i64() as u8).into()),
        DType::Bool => Number::Int((value.to_f64() != 0.0).into()),
    }
}

pub fn unary(op: UnaryOp, x: Number) -> Number {
    use UnaryOp::*;
    match (op, x) {
        (Neg, Number::Int(x)) => Number::Int(x.wrapping_neg()),
        (Abs, Number::Int(x)) => Number::Int(x.wrapping_abs()),
        (Relu, Number::Int(x)) => Number::Int(x.max(0)),
        (Floor | Ceil | Trunc | Round | RoundEven, Number::Int(_)) => x,
        (_, Number::Int(x)) => Number::Int(real_function(op, x as f64) as i64),
        (_, Number::Float(x)) => Number::Float(real_function(op, x)),
    }
}

pub fn real_function(op: UnaryOp, x: f64) -> f64 {
    use UnaryOp::*;
    match op {
        Neg => -x,
        Abs => x.abs(),
        Sign if x == 0.0 || x.is_nan() => 0.0,
        Sign => x.signum(),
        Relu if x <= 0.0 => 0.0,
        Relu => x,
        Floor => libm::floor(x),
        Ceil => libm::ceil(x),
        Trunc => libm::trunc(x),
        Round => libm::round(x),
        RoundEven => libm::rint(x),
        Sqrt => libm::sqrt(x),
        Cbrt => libm::cbrt(x),
        Exp => libm::exp(x),
        Expm1 => libm::expm1(x),
        Log => libm::log(x),
        Log2 => libm::log2(x),
        Log10 => libm::log10(x),
        Log1p => libm::log1p(x),
        Sigmoid => 1.0 / (1.0 + libm::exp(-x)),
        Sin => libm::sin(x),
        Cos => libm::cos(x),
        Tan => libm::tan(x),
        Asin => libm::asin(x),
        Acos => libm::acos(x),
        Atan => libm::atan(x),
        Sinh => libm::sinh(x),
        Cosh => libm::cosh(x),
        Tanh => libm::tanh(x),
        Asinh => libm::asinh(x),
        Acosh if x < 1.0 => f64::NAN,
        Acosh => libm::acosh(x),
        Atanh => libm::atanh(x),
        Erf => libm::erf(x),
        Gamma => libm::tgamma(x),
        LogGamma => libm::lgamma(x),
        ErfInv => erf_inv(x),
    }
}

/// By bisection, over the bits so that tiny results keep their precision.
fn erf_inv(y: f64) -> f64 {
    if y.is_nan() || y.abs() >= 1.0 {
        return if y.abs() == 1.0 { y * f64::INFINITY } else { f64::NAN };
    }
    let (mut low, mut high) = (0, 6.0_f64.to_bits());
    while high - low > 1 << 16 {
        let middle = low.midpoint(high);
        *(if libm::erf(f64::from_bits(middle)) < y.abs() { &mut low } else { &mut high }) = middle;
    }
    f64::from_bits(low).copysign(y)
}

pub fn binary(op: BinaryOp, x: Number, y: Number) -> Number {
    match (x, y) {
        (Number::Int(x), Number::Int(y)) => Number::Int(on_integers(op, x.into(), y.into()) as i64),
        _ => Number::Float(on_floats(op, x.to_f64(), y.to_f64())),
    }
}

fn on_integers(op: BinaryOp, x: i128, y: i128) -> i128 {
    use BinaryOp::*;
    match op {
        Add => x + y,
        Sub => x - y,
        Mul => x * y,
        Div | Mod if y == 0 => 0,
        Div => x / y,
        Mod => (x % y + y) % y,
        Pow if y < 0 => {
            if x.abs() == 1 {
                x.pow((y & 1) as u32)
            } else {
                0
            }
        }
        Pow => x
            .wrapping_pow(1 << 31)
            .wrapping_pow(2)
            .wrapping_pow((y >> 32) as u32)
            .wrapping_mul(x.wrapping_pow(y as u32)),
        Max => x.max(y),
        Min => x.min(y),
        Hypot => ((x as f64).hypot(y as f64) as i64).into(),
        Polygamma => unreachable!("polygamma has no independent reference here, and its own tests"),
        Equal => (x == y).into(),
        NotEqual => (x != y).into(),
        Less => (x < y).into(),
        LessEqual => (x <= y).into(),
    }
}

fn on_floats(op: BinaryOp, x: f64, y: f64) -> f64 {
    use BinaryOp::*;
    match op {
        Add => x + y,
        Sub => x - y,
        Mul => x * y,
        Div => x / y,
        Mod if y == 0.0 => 0.0,
        Mod if x % y == 0.0 => 0.0 * y.signum(),
        Mod => {
            if x.signum() == y.signum() {
                x % y
            } else {
                x % y + y
            }
        }
        Pow => x.powf(y),
        Max | Min if x.is_nan() || y.is_nan() => f64::NAN,
        Max => {
            if x > y {
                x
            } else {
                y
            }
        }
        Min => {
            if x < y {
                x
            } else {
                y
            }
        }
        Hypot => x.hypot(y),
        Polygamma => unreachable!("polygamma has no independent reference here, and its own tests"),
        Equal => (x == y).into(),
        NotEqual => (x != y).into(),
        Less => (x < y).into(),
        LessEqual => (x <= y).into(),
    }
}
