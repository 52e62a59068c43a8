//! Routines that take one element at a time.

use mxrs_core::{BinaryOp, DType, UnaryOp};

use super::{Routine, Source};

/// The cost of a call into the maths library.
const CALL: usize = 48;

/// The routine that applies a cheap closure's body to elements of one type.
macro_rules! each {
    ($type:ty, |$($argument:ident),+| $body:expr) => {
        Routine {
            run: |isa, target, sources, len, _| {
                isa.vectorize(
                    // SAFETY: `apply` asks what `Routine::run` does.
                    #[inline(always)]
                    || unsafe { apply::<$type, _, 16>(target, sources, len, |[$($argument),+]| $body) },
                )
            },
            cost: 2,
        }
    };
}

/// The same for a body that the compiler cannot vectorise.
macro_rules! call {
    ($type:ty, |$($argument:ident),+| $body:expr) => {
        Routine {
            // SAFETY: `apply` asks what `Routine::run` does.
            run: |_, target, sources, len, _| unsafe {
                apply::<$type, _, 1>(target, sources, len, |[$($argument),+]| $body)
            },
            cost: CALL,
        }
    };
    ($type:ty, $function:path) => {
        call!($type, |x| $function(x))
    };
}

/// Reads `GROUP` elements before it writes any, so the compiler can vectorise them although a source may be the
/// target.
///
/// # Safety
/// As for [`Routine::run`].
#[inline(always)]
unsafe fn apply<T: Copy, const N: usize, const GROUP: usize>(
    target: *mut u8,
    sources: &[Source; 3],
    len: usize,
    function: impl Fn([T; N]) -> T,
) {
    let (target, grouped) = (target.cast::<T>(), if GROUP > 1 { len - len % GROUP } else { 0 });
    // SAFETY: a run has `len` elements, and a splat has one, which is read at index zero.
    unsafe {
        let splats: [[T; GROUP]; N] = match len {
            0 => return,
            _ => std::array::from_fn(|k| [sources[k].start.cast::<T>().read(); GROUP]),
        };
        let sources: [(*const T, usize); N] = std::array::from_fn(|k| {
            if sources[k].splat { (splats[k].as_ptr(), 0) } else { (sources[k].start.cast(), 1) }
        });
        for index in (0..grouped).step_by(GROUP) {
            let groups = sources.map(|(start, step)| start.add(index * step).cast::<[T; GROUP]>().read());
            let results: [T; GROUP] = std::array::from_fn(|lane| function(groups.map(|group| group[lane])));
            target.add(index).cast::<[T; GROUP]>().write(results);
        }
        for index in grouped..len {
            target.add(index).write(function(sources.map(|(start, step)| start.add(index * step).read())));
        }
    }
}

pub fn unary_f64(op: UnaryOp) -> Routine {
    match op {
        UnaryOp::Neg => each!(f64, |x| -x),
        UnaryOp::Abs => each!(f64, |x| x.abs()),
        UnaryOp::Sign => each!(f64, |x| f64::from(x > 0.0) - f64::from(x < 0.0)),
        UnaryOp::Relu => each!(f64, |x| if x <= 0.0 { 0.0 } else { x }),
        UnaryOp::Floor => each!(f64, |x| x.floor()),
        UnaryOp::Ceil => each!(f64, |x| x.ceil()),
        UnaryOp::Trunc => each!(f64, |x| x.trunc()),
        UnaryOp::Round => each!(f64, |x| x.round()),
        UnaryOp::RoundEven => each!(f64, |x| x.round_ties_even()),
        UnaryOp::Sqrt => each!(f64, |x| x.sqrt()).costing(8),
        UnaryOp::Cbrt => call!(f64, f64::cbrt),
        UnaryOp::Exp => call!(f64, f64::exp),
        UnaryOp::Expm1 => call!(f64, f64::exp_m1),
        UnaryOp::Log => call!(f64, f64::ln),
        UnaryOp::Log2 => call!(f64, f64::log2),
        UnaryOp::Log10 => call!(f64, f64::log10),
        UnaryOp::Log1p => call!(f64, f64::ln_1p),
        UnaryOp::Sigmoid => call!(f64, |x| 1.0 / (1.0 + (-x).exp())),
        UnaryOp::Sin => call!(f64, f64::sin),
        UnaryOp::Cos => call!(f64, f64::cos),
        UnaryOp::Tan => call!(f64, f64::tan),
        UnaryOp::Asin => call!(f64, f64::asin),
        UnaryOp::Acos => call!(f64, f64::acos),
        UnaryOp::Atan => call!(f64, f64::atan),
        UnaryOp::Sinh => call!(f64, f64::sinh),
        UnaryOp::Cosh => call!(f64, f64::cosh),
        UnaryOp::Tanh => call!(f64, f64::tanh),
        // The standard library's inverse hyperbolic functions lose accuracy at the ends of their domains.
        UnaryOp::Asinh => call!(f64, libm::asinh),
        UnaryOp::Acosh => call!(f64, |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) }),
        UnaryOp::Atanh => call!(f64, libm::atanh),
        UnaryOp::Erf => call!(f64, libm::erf),
        UnaryOp::ErfInv => call!(f64, super::special::erf_inv),
        UnaryOp::Gamma => call!(f64, super::special::gamma),
        UnaryOp::LogGamma => call!(f64, libm::lgamma),
    }
}

pub fn binary_f64(op: BinaryOp) -> Routine {
    match op {
        BinaryOp::Add => each!(f64, |x, y| x + y),
        BinaryOp::Sub => each!(f64, |x, y| x - y),
        BinaryOp::Mul => each!(f64, |x, y| x * y),
        BinaryOp::Div => each!(f64, |x, y| x / y),
        BinaryOp::Mod => call!(f64, |x, y| float_modulo(x, y)),
        BinaryOp::Pow => call!(f64, |x, y| x.powf(y)),
        BinaryOp::Max => each!(f64, |x, y| larger(x, y)),
        BinaryOp::Min => each!(f64, |x, y| smaller(x, y)),
        BinaryOp::Hypot => call!(f64, |x, y| x.hypot(y)),
        BinaryOp::Polygamma => {
            call!(f64, |x, order| super::special::polygamma(order as u8, x)).costing(4 * CALL)
        }
        BinaryOp::Equal => each!(f64, |x, y| f64::from(x == y)),
        BinaryOp::NotEqual => each!(f64, |x, y| f64::from(x != y)),
        BinaryOp::Less => each!(f64, |x, y| f64::from(x < y)),
        BinaryOp::LessEqual => each!(f64, |x, y| f64::from(x <= y)),
    }
}

pub fn unary_i64(op: UnaryOp) -> Option<Routine> {
    Some(match op {
        UnaryOp::Neg => each!(i64, |x| x.wrapping_neg()),
        UnaryOp::Abs => each!(i64, |x| x.wrapping_abs()),
        UnaryOp::Sign => each!(i64, |x| x.signum()),
        UnaryOp::Relu => each!(i64, |x| x.max(0)),
        UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Trunc | UnaryOp::Round | UnaryOp::RoundEven => {
            each!(i64, |x| x)
        }
        _ => return None,
    })
}

pub fn binary_i64(op: BinaryOp) -> Option<Routine> {
    Some(match op {
        BinaryOp::Add => each!(i64, |x, y| x.wrapping_add(y)),
        BinaryOp::Sub => each!(i64, |x, y| x.wrapping_sub(y)),
        BinaryOp::Mul => each!(i64, |x, y| x.wrapping_mul(y)),
        BinaryOp::Div => call!(i64, |x, y| if y == 0 { 0 } else { x.wrapping_div(y) }),
        BinaryOp::Mod => call!(i64, |x, y| integer_modulo(x, y)),
        BinaryOp::Pow => call!(i64, |x, y| integer_power(x, y)),
        BinaryOp::Max => each!(i64, |x, y| x.max(y)),
        BinaryOp::Min => each!(i64, |x, y| x.min(y)),
        BinaryOp::Hypot | BinaryOp::Polygamma => return None,
        BinaryOp::Equal => each!(i64, |x, y| i64::from(x == y)),
        BinaryOp::NotEqual => each!(i64, |x, y| i64::from(x != y)),
        BinaryOp::Less => each!(i64, |x, y| i64::from(x < y)),
        BinaryOp::LessEqual => each!(i64, |x, y| i64::from(x <= y)),
    })
}

/// The commonest operations on narrow integers, which wrap as they would through `i64`.
pub fn binary_narrow(op: BinaryOp, dtype: DType) -> Option<Routine> {
    macro_rules! wrapping {
        ($type:ty) => {
            match op {
                BinaryOp::Add => Some(each!($type, |x, y| x.wrapping_add(y))),
                BinaryOp::Sub => Some(each!($type, |x, y| x.wrapping_sub(y))),
                BinaryOp::Mul => Some(each!($type, |x, y| x.wrapping_mul(y))),
                _ => None,
            }
        };
    }
    match dtype {
        DType::I32 => wrapping!(i32),
        DType::U8 => wrapping!(u8),
        DType::I8 => wrapping!(i8),
        _ => None,
    }
}

pub fn select(arithmetic: DType) -> Routine {
    if arithmetic == DType::F64 {
        each!(f64, |condition, x, y| if condition != 0.0 { x } else { y })
    } else {
        each!(i64, |condition, x, y| if condition != 0 { x } else { y })
    }
}

/// Passes NaN on, from either side.
#[inline(always)]
pub fn larger<T: Copy + PartialOrd>(x: T, y: T) -> T {
    if x > y || is_nan(x) { x } else { y }
}

/// Passes NaN on, from either side.
#[inline(always)]
pub fn smaller<T: Copy + PartialOrd>(x: T, y: T) -> T {
    if x < y || is_nan(x) { x } else { y }
}

#[inline(always)]
fn is_nan<T: PartialOrd>(x: T) -> bool {
    x.partial_cmp(&x).is_none()
}

fn float_modulo(x: f64, y: f64) -> f64 {
    if y == 0.0 {
        return 0.0;
    }
    match x % y {
        0.0 => 0.0_f64.copysign(y),
        rest if (rest < 0.0) != (y < 0.0) => rest + y,
        rest => rest,
    }
}

fn integer_modulo(x: i64, y: i64) -> i64 {
    let rest = x.checked_rem(y).unwrap_or(0);
    if rest != 0 && (rest < 0) != (y < 0) { rest + y } else { rest }
}

/// Zero to a negative power is a division by zero, and so gives zero.
fn integer_power(mut base: i64, exponent: i64) -> i64 {
    if exponent < 0 && base.unsigned_abs() != 1 {
        return 0;
    }
    let (mut power, mut bits) = (1_i64, exponent.unsigned_abs());
    while bits != 0 {
        if bits & 1 == 1 {
            power = power.wrapping_mul(base);
        }
        base = base.wrapping_mul(base);
        bits >>= 1;
    }
    power
}
