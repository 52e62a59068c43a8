//! Vectorised transcendental functions, within a few units in the last place over the whole range.
//!
//! The polynomials that are not Taylor series are weighted minimax fits on the intervals given.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_PI, LOG2_E};

use rten_simd::Isa;

use super::vector::Vector;

/// `ln 2` in two parts. The first is so short that its product with an exponent is exact.
const LN_2_HIGH: f32 = 355.0 / 512.0;
const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;

/// `(n, p)` such that `e^x = 2^n (1 + p)`.
#[inline(always)]
fn split_exp<I: Isa, const N: usize>(x: Vector<I, N>) -> (Vector<I, N>, Vector<I, N>) {
    // `(e^r - 1 - r) / r²` for `|r| ≤ ln 2 / 2`.
    const TAIL: [f32; 6] = [0.5, 0.16666667, 0.041666355, 0.008333274, 0.001394105, 0.00019913614];
    let n = x.rounded_product(LOG2_E);
    let r = n.mul_add(-LN_2_LOW, n.mul_add(-LN_2_HIGH, x));
    (n, (r * r).mul_add(r.polynomial(TAIL), r))
}

#[inline(always)]
pub fn exp<I: Isa, const N: usize>(x: Vector<I, N>) -> Vector<I, N> {
    // Underflow is slow on some processors, and masked logits would cause it everywhere.
    let vanishes = x.lt(-104.0);
    let (n, p) = split_exp(vanishes.select(0.0, x.at_most(89.0)));
    vanishes.select(0.0, (p + 1.0).scaled(n))
}

#[inline(always)]
pub fn expm1<I: Isa, const N: usize>(x: Vector<I, N>) -> Vector<I, N> {
    let (n, p) = split_exp(x.at_least(-20.0).at_most(89.0));
    // Halved, because 2^128 is out of range.
    let half_power = (n - 1.0).power_of_two();
    let near_zero = x.eq(0.0).select(x, p);
    n.eq(0.0).select(near_zero, p.mul_add(half_power, half_power - 0.5) * 2.0)
}

#[inline(always)]
pub fn sigmoid<I: Isa, const N: usize>(x: Vector<I, N>) -> Vector<I, N> {
    let small = exp(-x.abs());
    x.lt(0.0).select(small, 1.0) / (small + 1.0)
}

#[inline(always)]
pub fn tanh<I: Isa, const N: usize>(x: Vector<I, N>) -> Vector<I, N> {
    let (n, p) = split_exp(x.abs().at_most(10.0) * 2.0);
    let power = n.power_of_two();
    let expm1 = p.mul_add(power, power - 1.0);
    (expm1 / (expm1 + 2.0)).with_sign_of(x)
}

/// `ln(2^exponent (1 + f))`, for `1 + f` from `1 / √2` to `√2`.
#[inline(always)]
fn log_of_parts<I: Isa, const N: usize>(f: Vector<I, N>, exponent: Vector<I, N>) -> Vector<I, N> {
    // `ln(1 + f) = 2 atanh(s)`, and `2s = f - sf` keeps the leading term exact.
    let s = f / (f + 2.0);
    let square = s * s;
    let series = square.mul_add(square.polynomial([2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0]), -f);
    exponent.mul_add(LN_2_HIGH, s.mul_add(series, exponent * LN_2_LOW) + f)
}

/// The logarithm of any `argument`, given what it is for a positive and finite one.
#[inline(always)]
fn log_of_any<I: Isa, const N: usize>(argument: Vector<I, N>, finite: Vector<I, N>) -> Vector<I, N> {
    let not_positive = argument.eq(0.0).select(f32::NEG_INFINITY, f32::NAN);
    argument.gt(0.0).select(argument.eq(f32::INFINITY).select(argument, finite), not_positive)
}

#[inline(always)]
pub fn log<I: Isa, const N: usize>(x: Vector<I, N>) -> Vector<I, N> {
    let subnormal = x.lt(f32::MIN_POSITIVE);
    let (mantissa, exponent) = (x * subnormal.select(16_777_216.0, 1.0)).mantissa_and_exponent(FRAC_1_SQRT_2);
    log_of_any(x, log_of_parts(mantissa - 1.0, exponent - subnormal.select(24.0, 0.0)))
}

#[inline(always)]
pub fn log1p<I: Isa, const N: usize>(x: Vector<I, N>) -> Vector<I, N> {
    let sum = x + 1.0;
    let (mantissa, exponent) = sum.mantissa_and_exponent(FRAC_1_SQRT_2);
    // What rounding took from the sum returns to its mantissa.
    let f = (x - (sum - 1.0)).mul_add((-exponent.at_most(126.0)).power_of_two(), mantissa - 1.0);
    sum.eq(1.0).select(x, log_of_any(sum, log_of_parts(f, exponent)))
}

/// `log1p(exp(-|x|))`, to the last bit. The argument of the logarithm is at most one, which leaves it two cases.
#[inline(always)]
pub fn softplus_excess<I: Isa, const N: usize>(x: Vector<I, N>) -> Vector<I, N> {
    let small = exp(-x.abs());
    let sum = small + 1.0;
    let is_halved = sum.ge(2.0 * FRAC_1_SQRT_2);
    let f = is_halved.select(small.mul_add(0.5, -0.5), small);
    sum.eq(1.0).select(small, log_of_parts(f, is_halved.select(1.0, 0.0)))
}

#[inline(always)]
pub fn erf<I: Isa, const N: usize>(x: Vector<I, N>) -> Vector<I, N> {
    // `erf(x) / x - 1`, in `x²` up to 1.
    const NEAR: [f32; 7] =
        [0.12837917, -0.37612626, 0.112836, -0.026854444, 0.005189535, -0.0008020841, 7.889119e-5];
    // The fourth root of `1 - erf(x)`, in `x - 1` up to 3.
    #[rustfmt::skip]
    const FAR: [f32; 9] = [
        0.6297695, -0.4154854, 0.0043242304, 0.050809838, -0.0037283094, -0.0054928246, 0.0013286326, 2.1640637e-5,
        -2.4982877e-5,
    ];
    let size = x.abs().at_most(4.0);
    let near = size.mul_add((size * size).polynomial(NEAR), size);
    let fourth_root = (size - 1.0).polynomial(FAR);
    let root = fourth_root * fourth_root;
    size.lt(1.0).select(near, (-root).mul_add(root, 1.0)).with_sign_of(x)
}

/// `sin(x + quarters * π / 2)`. The few arguments too large for a short reduction go to `exactly`.
#[inline(always)]
fn shifted_sin<I: Isa, const N: usize>(
    x: Vector<I, N>,
    quarters: f32,
    exactly: fn(f32) -> f32,
) -> Vector<I, N> {
    // `π / 2` in parts. The first three have 12 bits, so their products with a count below 4,096 are exact.
    const QUARTER_TURN: [f32; 4] = [1.5708008, -4.4535846e-6, -8.706138e-10, 6.223372e-14];
    const LARGEST: f32 = 6400.0;
    let n = x.rounded_product(FRAC_2_PI);
    let mut r = x;
    for part in QUARTER_TURN {
        r = n.mul_add(-part, r);
    }
    let square = r * r;
    let sine =
        (r * square).mul_add(square.polynomial([-1.0 / 6.0, 1.0 / 120.0, -1.0 / 5040.0, 1.0 / 362_880.0]), r);
    let cosine = square.polynomial([1.0, -0.5, 1.0 / 24.0, -1.0 / 720.0, 1.0 / 40_320.0, -1.0 / 3_628_800.0]);
    // The quadrant, counted from -1 to 2.
    let quadrant = (n + (quarters - 0.5)).rounded_product(0.25).mul_add(-4.0, n + quarters);
    let near = quadrant.abs().eq(1.0).select(cosine * quadrant, sine * (-quadrant + 1.0));
    let is_large = x.abs().gt(LARGEST);
    if is_large.any() { is_large.select(x.each(exactly), near) } else { near }
}

#[inline(always)]
pub fn sin<I: Isa, const N: usize>(x: Vector<I, N>) -> Vector<I, N> {
    x.eq(0.0).select(x, shifted_sin(x, 0.0, f32::sin))
}

#[inline(always)]
pub fn cos<I: Isa, const N: usize>(x: Vector<I, N>) -> Vector<I, N> {
    shifted_sin(x, 1.0, f32::cos)
}
