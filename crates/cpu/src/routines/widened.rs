//! The rarer functions of `f32`, computed in `f64`. Its spare bits let plain formulas round almost correctly, and
//! none of them branches, so the compiler vectorises them.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, LN_2, LOG2_E, LOG10_E, PI, SQRT_2, TAU};

use mxrs_core::prefetch::Span;
use mxrs_core::{BinaryOp, UnaryOp};

use super::{Routine, Source, simd};
use crate::isa::Isa;

const MANTISSA_BITS: u32 = f64::MANTISSA_DIGITS - 1;
/// Adding this leaves no bits for a fraction, so a small number is rounded and lands in the low bits.
const ROUNDER: f64 = 1.5 * (1_u64 << MANTISSA_BITS) as f64;
/// Below this a function that starts as `x + cx³` rounds to `x`.
const LINEAR: f64 = 1e-4;

macro_rules! widened {
    ($cost:expr, |$($argument:ident),+| $body:expr) => {
        Routine {
            // SAFETY: `apply` asks what `Routine::run` does.
            run: |isa, target, sources, len, _| unsafe {
                apply(isa, target, sources, len, #[inline(always)] |[$($argument),+]| $body)
            },
            cost: $cost,
        }
    };
}

pub fn unary(op: UnaryOp) -> Option<Routine> {
    Some(match op {
        UnaryOp::Cbrt => widened!(24, |x| exp(ln(x.abs()) * (1.0 / 3.0)).copysign(x)),
        UnaryOp::Log2 => widened!(12, |x| ln(x) * LOG2_E),
        UnaryOp::Log10 => widened!(12, |x| ln(x) * LOG10_E),
        UnaryOp::Asin => widened!(20, |x| angle(x.abs(), (1.0 - x * x).sqrt()).copysign(x)),
        UnaryOp::Acos => widened!(20, |x| acos(x)),
        UnaryOp::Atan => widened!(16, |x| angle(x.abs(), 1.0).copysign(x)),
        UnaryOp::Sinh => widened!(12, |x| odd(x, sinh(x.abs()))),
        UnaryOp::Cosh => widened!(12, |x| cosh(x)),
        UnaryOp::Asinh => widened!(20, |x| odd(x, ln(x.abs() + (x * x + 1.0).sqrt()))),
        UnaryOp::Acosh => widened!(20, |x| choose(x < 1.0, f64::NAN, ln(x + (x * x - 1.0).sqrt()))),
        UnaryOp::Atanh => widened!(16, |x| odd(x, 0.5 * ln((1.0 + x.abs()) / (1.0 - x.abs())))),
        UnaryOp::ErfInv => widened!(28, |x| erf_inv(x)),
        UnaryOp::Gamma => widened!(40, |x| gamma(x)),
        _ => return None,
    })
}

pub fn binary(op: BinaryOp) -> Option<Routine> {
    Some(match op {
        BinaryOp::Pow => Routine { run: raise, cost: 24 },
        BinaryOp::Hypot => {
            widened!(8, |x, y| choose(
                x.is_infinite() | y.is_infinite(),
                f64::INFINITY,
                (x * x + y * y).sqrt()
            ))
        }
        _ => return None,
    })
}

/// # Safety
/// As for [`Routine::run`].
unsafe fn raise(isa: Isa, target: *mut u8, sources: &[Source; 3], len: usize, ahead: Span) {
    let ([base, exponent, _], general) = (*sources, widened!(0, |x, y| pow(x, y)));
    // SAFETY: passed on; a splat has one element.
    unsafe {
        match simd::binary(BinaryOp::Mul) {
            Some(multiply) if exponent.splat && exponent.start.cast::<f32>().read() == 2.0 => {
                (multiply.run)(isa, target, &[base; 3], len, ahead)
            }
            _ => (general.run)(isa, target, sources, len, ahead),
        }
    }
}

/// Copies a group of arguments aside, so that the compiler knows that the target is not among them.
///
/// # Safety
/// As for [`Routine::run`].
#[inline(always)]
unsafe fn apply<const N: usize>(
    isa: Isa,
    target: *mut u8,
    sources: &[Source; 3],
    len: usize,
    function: impl Fn([f64; N]) -> f64,
) {
    const GROUP: usize = 128;
    let mut groups = [[0.0_f32; GROUP]; N];
    for start in (0..len).step_by(GROUP) {
        let count = GROUP.min(len - start);
        // SAFETY: a run has `len` elements, and a splat has one.
        unsafe {
            for (group, source) in groups.iter_mut().zip(sources) {
                let first = source.start.cast::<f32>();
                match source.splat {
                    false => group.as_mut_ptr().copy_from_nonoverlapping(first.add(start), count),
                    true if start == 0 => group[..count].fill(first.read()),
                    true => {}
                }
            }
            let (target, groups, function) = (target.cast::<f32>().add(start), &groups, &function);
            isa.vectorize(
                #[inline(always)]
                move || {
                    for lane in 0..count.min(GROUP) {
                        let arguments = groups.each_ref().map(|group| f64::from(group[lane]));
                        target.add(lane).write(function(arguments) as f32);
                    }
                },
            );
        }
    }
}

/// Both choices are computed first, which leaves nothing to branch over.
#[inline(always)]
fn choose(condition: bool, chosen: f64, otherwise: f64) -> f64 {
    std::hint::select_unpredictable(condition, chosen, otherwise)
}

/// With the constant coefficient first. The even and the odd terms make two chains, which overlap.
#[inline(always)]
pub fn polynomial<const TERMS: usize>(x: f64, coefficients: [f64; TERMS]) -> f64 {
    let (square, mut chains) = (x * x, [0.0; 2]);
    for power in (0..TERMS).rev() {
        let higher = if power + 2 < TERMS { chains[power % 2] * square } else { -0.0 };
        chains[power % 2] = higher + coefficients[power];
    }
    chains[1] * x + chains[0]
}

/// The coefficients `sign^k / n` of a series, or `sign^k / n!`, for `n = first + k * step`.
const fn series<const TERMS: usize>(sign: f64, first: usize, step: usize, factorial: bool) -> [f64; TERMS] {
    let (mut coefficients, mut k, mut numerator) = ([0.0; TERMS], 0, 1.0);
    while k < TERMS {
        let (mut factor, mut denominator) = (first + k * step, 1.0);
        while factor > 1 {
            denominator *= factor as f64;
            factor = if factorial { factor - 1 } else { 0 };
        }
        (coefficients[k], numerator, k) = (numerator / denominator, numerator * sign, k + 1);
    }
    coefficients
}

/// Saturates far outside the range of `f32`.
#[inline(always)]
fn exp(x: f64) -> f64 {
    let x = x.clamp(-700.0, 700.0);
    let biased = x * LOG2_E + (ROUNDER + 1023.0);
    let rest = x - (biased - (ROUNDER + 1023.0)) * LN_2;
    polynomial(rest, const { series::<10>(1.0, 0, 1, true) })
        * f64::from_bits(biased.to_bits() << MANTISSA_BITS)
}

/// Not for subnormal numbers, which no `f32` is once widened.
#[inline(always)]
fn ln(x: f64) -> f64 {
    let (one, least) = (1.0_f64.to_bits(), (SQRT_2 / 2.0).to_bits());
    let biased = x.to_bits().wrapping_add(one - least) >> MANTISSA_BITS;
    let mantissa = f64::from_bits(x.to_bits().wrapping_add(one).wrapping_sub(biased << MANTISSA_BITS));
    let exponent = f64::from_bits(ROUNDER.to_bits() | biased) - (ROUNDER + 1023.0);
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    let finite = exponent * LN_2 + (s + s) * polynomial(s * s, const { series::<7>(1.0, 1, 2, false) });
    choose(x > 0.0, choose(x == f64::INFINITY, x, finite), choose(x == 0.0, f64::NEG_INFINITY, f64::NAN))
}

/// An odd function that starts as `x`, given its value at `|x|`.
#[inline(always)]
fn odd(x: f64, size: f64) -> f64 {
    choose(x.abs() < LINEAR, x, size.copysign(x))
}

#[inline(always)]
fn sinh(x: f64) -> f64 {
    let power = exp(x);
    0.5 * power - 0.5 / power
}

#[inline(always)]
fn cosh(x: f64) -> f64 {
    let power = exp(x);
    0.5 * power + 0.5 / power
}

/// Of a point in the first quadrant, measured from the nearest multiple of `π / 4`.
#[inline(always)]
fn angle(y: f64, x: f64) -> f64 {
    let (is_flat, is_steep) = (y < (SQRT_2 - 1.0) * x, y > (SQRT_2 + 1.0) * x);
    let base = choose(is_flat, 0.0, choose(is_steep, FRAC_PI_2, FRAC_PI_4));
    let slope =
        choose(is_flat, y, choose(is_steep, -x, y - x)) / choose(is_flat, x, choose(is_steep, y, y + x));
    base + slope * polynomial(slope * slope, const { series::<11>(-1.0, 1, 2, false) })
}

#[inline(always)]
fn acos(x: f64) -> f64 {
    let acute = angle((1.0 - x * x).sqrt(), x.abs());
    choose(x < 0.0, PI - acute, acute)
}

/// The nearest whole number, and whether it is odd. From 2^50 on every `f32` is even, and comes back as that.
#[inline(always)]
fn nearest(x: f64) -> (f64, bool) {
    let is_huge = x.abs() >= (1_u64 << 50) as f64;
    let biased = choose(is_huge, 0.0, x) + ROUNDER;
    (choose(is_huge, x, biased - ROUNDER), biased.to_bits() & 1 == 1)
}

#[inline(always)]
fn pow(x: f64, y: f64) -> f64 {
    let size = choose(x.abs() == 1.0, 1.0, exp(y * ln(x.abs())));
    let (whole, is_odd) = nearest(y);
    let of_fraction = choose((x < 0.0) & (x > f64::NEG_INFINITY), f64::NAN, size);
    let power = choose(whole == y, choose(is_odd, size.copysign(x), size), of_fraction);
    // A square is exact, so it rounds as the product does even when it lies halfway.
    choose(y == 0.0, 1.0, choose(y == 2.0, x * x, power))
}

/// Within 4 parts in a billion where `1 - |x|` is at least 2^-24.
#[inline(always)]
pub fn erf_inv(x: f64) -> f64 {
    // A least-squares fit of `erf⁻¹(x) / x`, in `√(4 - ln(1 - x²)) - 3`.
    #[rustfmt::skip]
    const FIT: [f64; 17] = [
        2.07981276646, 1.2822149357, -0.0478273413643, -0.0589588699284, 0.0752009010662, -0.0335069674942,
        -0.0106823299359, 0.0222730055184, -0.00835973667695, -0.00547644570468, 0.00642293052169,
        -0.00072118182665, -0.00200337932885, 0.000943422280715, 0.00016998431, -0.000217803714154,
        4.32285743595e-5,
    ];
    x * choose(x.abs() == 1.0, f64::INFINITY, polynomial((4.0 - ln(1.0 - x * x)).sqrt() - 3.0, FIT))
}

/// Stirling's series, six steps further on. A negative argument is reflected.
#[inline(always)]
fn gamma(x: f64) -> f64 {
    let start = choose(x < 0.0, 1.0 - x, x);
    let start = choose(start > 100.0, 100.0, start);
    let steps = start * (start + 1.0) * (start + 2.0) * ((start + 3.0) * (start + 4.0) * (start + 5.0));
    let (z, inverse) = (start + 6.0, 1.0 / (start + 6.0));
    let tail =
        inverse * polynomial(inverse * inverse, [1.0 / 12.0, -1.0 / 360.0, 1.0 / 1260.0, -1.0 / 1680.0]);
    let further = TAU.sqrt() * exp((z - 0.5) * ln(z) - z + tail);

    let (whole, is_odd) = nearest(x);
    let turn = PI * choose(is_odd, whole - x, x - whole);
    let sine = turn * polynomial(turn * turn, const { series::<8>(-1.0, 1, 2, true) });
    let divisor = choose(whole == x, f64::NAN, sine * further);
    choose(x < 0.0, PI * steps, further) / choose(x < 0.0, divisor, steps)
}
