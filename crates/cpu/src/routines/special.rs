//! The special functions that `libm` lacks, or is slow at.

use std::f64::consts::{FRAC_2_SQRT_PI, PI};

use super::widened::polynomial;

/// B₂, B₄, … for the asymptotic series.
const BERNOULLI: [f64; 7] =
    [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0];
/// From here on the series has converged.
const ASYMPTOTIC: f64 = 20.0;

/// The derivative of this order of the digamma function; infinite at its poles.
pub fn polygamma(order: u8, x: f64) -> f64 {
    let n = i32::from(order);
    if x <= 0.0 {
        return if x.fract() == 0.0 { f64::INFINITY } else { reflected(order, x) };
    }
    if order == 0 {
        return digamma(x);
    }
    let factorial = |k: i32| (2..=k).map(f64::from).product::<f64>();
    let steps = (ASYMPTOTIC - x).ceil().max(0.0);
    let (near, x) = ((0..steps as i32).map(|k| (x + f64::from(k)).powi(-n - 1)).sum::<f64>(), x + steps);
    let series = (1..)
        .zip(BERNOULLI)
        .map(|(k, b)| b * factorial(2 * k + n - 1) / factorial(2 * k) * x.powi(-2 * k - n));
    let leading = factorial(n - 1) * x.powi(-n);
    let magnitude = leading + factorial(n) * (0.5 * x.powi(-n - 1) + near) + series.sum::<f64>();
    if n % 2 == 0 { -magnitude } else { magnitude }
}

/// For a positive number. Every gradient of `gammaln` needs it, so it avoids the general series' powers.
fn digamma(mut x: f64) -> f64 {
    // The sum of the reciprocals passed on the way up, as one fraction.
    let (mut numerator, mut denominator) = (0.0, 1.0);
    while x < 10.0 {
        (numerator, denominator, x) = (numerator * x + denominator, denominator * x, x + 1.0);
    }
    let (inverse, coefficients): (f64, [f64; 7]) =
        (1.0 / x, std::array::from_fn(|k| BERNOULLI[k] / (2 * k + 2) as f64));
    let series =
        coefficients.iter().rev().fold(0.0, |sum, coefficient| (sum + coefficient) * inverse * inverse);
    x.ln() - 0.5 * inverse - series - numerator / denominator
}

/// By the derivatives of `ψ(1 - x) - ψ(x) = π cot(πx)`, each a polynomial in the cotangent.
fn reflected(order: u8, x: f64) -> f64 {
    let mut polynomial = vec![0.0, PI];
    for _ in 0..order {
        let term = |power: usize| polynomial.get(power).map_or(0.0, |c| -PI * c * power as f64);
        polynomial =
            (0..=polynomial.len()).map(|power| term(power + 1) + term(power.saturating_sub(1))).collect();
    }
    let cotangent = 1.0 / (PI * x.fract()).tan();
    let mirrored = polygamma(order, 1.0 - x) * if order.is_multiple_of(2) { 1.0 } else { -1.0 };
    mirrored - polynomial.iter().rev().fold(0.0, |sum, c| sum * cotangent + c)
}

/// Steps to the argument from within a half of one, unless that is far.
pub fn gamma(x: f64) -> f64 {
    // A Chebyshev fit of `(1 / Γ(1 + t) - 1) / t`, for `|t|` up to a half.
    #[rustfmt::skip]
    const FIT: [f64; 15] = [
        0.5772156649015329, -0.6558780715202536, -0.0420026350340953, 0.16653861138224896, -0.04219773455553454,
        -0.009621971526040088, 0.007218943246239921, -0.0011651676268270008, -0.00021524166605274466,
        0.00012805062395872252, -2.0134933638703093e-5, -1.2522789061953959e-6, 1.1334404156830634e-6,
        -2.0089029426546426e-7, 5.012871942505546e-9,
    ];
    if !(f64::EPSILON..12.0).contains(&x) {
        return libm::tgamma(x);
    }
    let whole = (x + 0.5) as i32;
    let t = x - f64::from(whole);
    let reciprocal = 1.0 + t * polynomial(t, FIT);
    match whole {
        0 => 1.0 / (x * reciprocal),
        _ => (1..whole).map(|step| x - f64::from(step)).product::<f64>() / reciprocal,
    }
}

pub fn erf_inv(y: f64) -> f64 {
    // A Chebyshev fit of `erf⁻¹(y) / y`, in `-ln(1 - y²) - 2` from -2 to 2.
    #[rustfmt::skip]
    const FIT: [f64; 20] = [
        1.3772152115148184, 0.24976806887075081, -0.00196814354178163, -0.0016921483697710808, 0.0002159377892815121,
        7.581550375003956e-6, -4.874470706487834e-6, 3.169428872991185e-7, 6.906216086186515e-8,
        -1.2896049260982421e-8, -2.5633931543698625e-10, 2.9392177323945675e-10, -2.1229189695701383e-11,
        -4.332123538100541e-12, 8.436788873381044e-13, 1.7461371271730578e-14, -1.9359944914663573e-14,
        1.2405463427124664e-15, 2.588754081980848e-16, -3.507373860372127e-17,
    ];
    if y.abs() < 0.99 { y * polynomial(-((1.0 - y) * (1.0 + y)).ln() - 2.0, FIT) } else { erf_inv_of_tail(y) }
}

/// An approximation, refined by Halley's method: that for `f32`, or beyond its range Winitzki's.
fn erf_inv_of_tail(y: f64) -> f64 {
    let size = y.abs();
    if size >= 1.0 || y.is_nan() {
        return if size == 1.0 { y * f64::INFINITY } else { f64::NAN };
    }
    let (mut x, steps) = if size <= 1.0_f32.next_down().into() {
        (super::widened::erf_inv(size), 1)
    } else {
        const A: f64 = 0.147;
        let log = (-size * size).ln_1p();
        let middle = 2.0 / (PI * A) + log / 2.0;
        (((middle * middle - log / A).sqrt() - middle).sqrt(), 3)
    };
    for _ in 0..steps {
        let excess = (1.0 - size) - libm::erfc(x);
        let step = excess / (FRAC_2_SQRT_PI * (-x * x).exp());
        x -= step / (1.0 + x * step);
    }
    x.copysign(y)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_polygamma_is_the_slope_of_the_one_before() {
        for (order, x) in (0..4).flat_map(|order| [-7.3, -0.4, 0.2, 1.0, 19.5, 300.0].map(|x| (order, x))) {
            let before = |x| if order == 0 { libm::lgamma(x) } else { polygamma(order - 1, x) };
            let slope = (before(x + 1e-5) - before(x - 1e-5)) / 2e-5;
            assert!((polygamma(order, x) / slope - 1.0).abs() < 1e-6, "order {order} at {x}");
        }
        assert!((polygamma(1, 1.0) - PI * PI / 6.0).abs() < 1e-15);
    }

    #[test]
    fn gamma_agrees_with_libm_and_is_exact_for_whole_numbers() {
        let halves = (1..26).map(|k| f64::from(k) / 2.0).flat_map(|x| [x.next_down(), x, x.next_up()]);
        for x in (1..13_000).map(|k| f64::from(k) / 997.0).chain(halves).chain([1e-300, 1e-15, -2.5]) {
            assert!((gamma(x) / libm::tgamma(x) - 1.0).abs() < 2e-15, "{x}");
        }
        for n in 1..20 {
            assert_eq!(gamma(n.into()), (1..n).map(f64::from).product::<f64>());
        }
        assert_eq!([gamma(0.0), gamma(-0.0)], [f64::INFINITY, f64::NEG_INFINITY]);
        assert!(gamma(f64::NAN).is_nan());
    }

    #[test]
    fn erf_inv_undoes_erf() {
        let edges = [1e-200, 1e-9, 0.99_f64.next_down(), 0.99, 1.0 - 1e-7, 1.0 - 5e-8, 1.0 - 1e-15];
        for y in (-1000..1000).map(|k| (f64::from(k) + 0.5) / 1000.0).chain(edges) {
            assert!((libm::erf(erf_inv(y)) / y - 1.0).abs() < 1e-15, "{y}");
        }
        assert_eq!([erf_inv(0.0), erf_inv(-1.0)], [0.0, f64::NEG_INFINITY]);
        assert!(erf_inv(1.5).is_nan());
    }
}
