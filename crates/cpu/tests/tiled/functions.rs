//! The error of each inexact function, over the whole range of `f32`.

use mxrs_core::BinaryOp::{Add, Min, Mul, Sub};
use mxrs_core::UnaryOp::*;
use mxrs_core::{BinaryOp, DType, Expr, Kernel, Term};

use crate::arrays::Array;
use crate::interpreter::real_function;
use crate::{backends, launch};

const ALMOST_ROUNDED: f64 = 0.6;

fn samples() -> Vec<f32> {
    let edges = [0.0, 1.0, f32::INFINITY, f32::MAX, f32::MIN_POSITIVE, 88.72284, 87.33655, 103.97208];
    let edges = edges.into_iter().flat_map(|x: f32| [x.next_down(), x, x.next_up()]).flat_map(|x| [x, -x]);
    let everywhere = (0..=u32::MAX).step_by(40_009).map(f32::from_bits);
    // The nearest numbers to the zeros of sine and cosine.
    let quarter_turns = (1..5000).map(|count| (f64::from(count) * std::f64::consts::FRAC_PI_2) as f32);
    let near_whole = (-50..40).flat_map(|x| (-40..=40).map(move |k| x as f32 * (1.0 + k as f32 * 6e-8)));
    edges
        .chain(everywhere)
        .chain(quarter_turns)
        .chain(near_whole)
        .chain((-50_000..50_000).map(|step| step as f32 / 9973.0))
        .collect()
}

/// In units of the last place; infinite for a wrong NaN, infinity or sign.
fn error(actual: f32, exact: f64) -> f64 {
    let rounded = exact as f32;
    if actual.to_bits() == rounded.to_bits() || actual.is_nan() && exact.is_nan() {
        0.0
    } else if !actual.is_finite() || !rounded.is_finite() || actual.signum() != rounded.signum() {
        f64::INFINITY
    } else {
        let unit = rounded.abs().max(f32::MIN_POSITIVE) - rounded.abs().max(f32::MIN_POSITIVE).next_down();
        (f64::from(actual) - exact).abs() / f64::from(unit)
    }
}

fn assert_within(bound: f64, term: Term, inputs: &[Array], exact: impl Fn(usize) -> f64) {
    let mut expr = Expr::default();
    (0..inputs.len()).for_each(|index| _ = expr.push(Term::Input(index), DType::F32));
    let result = expr.push(term, DType::F32);
    expr.results.push(result);
    let (kernel, output) = (Kernel::Map(expr), [inputs[0].snapshot()]);
    for cpu in backends() {
        launch(&cpu, &kernel, inputs, &output, &[]).unwrap();
        let errors = output[0].items().iter().enumerate().map(|(at, &y)| (error(y, exact(at)), at));
        let (worst, at) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        let x = inputs[0].items::<f32>()[at];
        assert!(worst <= bound, "{term:?} on {} is {worst} units out at {x:e}", cpu.isa_name());
    }
}

#[test]
fn unary_functions_stay_within_their_bounds() {
    let samples = samples();
    let input = [Array::of(DType::F32, &samples)];
    let vectorised = [
        (Exp, 1.5),
        (Expm1, 2.0),
        (Log, 1.5),
        (Log1p, 2.0),
        (Sigmoid, 3.0),
        (Tanh, 3.0),
        (Erf, 1.5),
        (Sin, 2.5),
        (Cos, 2.5),
    ];
    let others = [Cbrt, Log2, Log10, Tan, Asin, Acos, Atan, Sinh, Cosh, Asinh, Acosh, Atanh, ErfInv, Gamma];
    for (op, bound) in vectorised.into_iter().chain(others.map(|op| (op, ALMOST_ROUNDED))) {
        assert_within(bound, Term::Unary(op, 0), &input, |at| real_function(op, samples[at].into()));
    }
}

/// Each term after the two inputs takes the one before it.
fn assert_fusing_keeps_the_bits(terms: &[Term]) {
    let xs = samples();
    let ys: Vec<f32> = [0.5, -3.0, 0.0, f32::NAN, 1.25].into_iter().cycle().take(xs.len()).collect();
    let (inputs, last) = ([&xs, &ys].map(|items| Array::of(DType::F32, items)), terms.len() + 1);
    for cpu in backends() {
        // An argument that is also a result is not fused.
        let [fused, apart] = [&[last][..], &[last, last - 1]].map(|results| {
            let mut expr = Expr { results: results.into(), ..Expr::default() };
            for &term in [Term::Input(0), Term::Input(1)].iter().chain(terms) {
                expr.push(term, DType::F32);
            }
            let outputs: Vec<_> = results.iter().map(|_| inputs[0].snapshot()).collect();
            launch(&cpu, &Kernel::Map(expr), &inputs, &outputs, &[]).unwrap();
            outputs[0].items::<f32>().to_vec()
        });
        let is_same = |(a, b): (&f32, &f32)| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
        assert!(fused.iter().zip(&apart).all(is_same), "{terms:?} on {}", cpu.isa_name());
    }
}

#[test]
fn a_function_fused_with_its_argument_gives_the_same_bits() {
    for (first, second) in [(Sub, Exp), (Min, Expm1), (Mul, Erf), (Add, Sigmoid), (Add, Tanh)] {
        assert_fusing_keeps_the_bits(&[Term::Binary(first, 0, 1), Term::Unary(second, 2)]);
    }
    assert_fusing_keeps_the_bits(
        &[(Abs, 0), (Neg, 2), (Exp, 3), (Log1p, 4)].map(|(op, x)| Term::Unary(op, x)),
    );
}

fn assert_powers_and_hypotenuses(xs: &[f32], ys: &[f32]) {
    let inputs = [xs, ys].map(|items| Array::of(DType::F32, items));
    for (op, exact) in [(BinaryOp::Pow, libm::pow as fn(f64, f64) -> f64), (BinaryOp::Hypot, libm::hypot)] {
        assert_within(ALMOST_ROUNDED, Term::Binary(op, 0, 1), &inputs, |at| {
            exact(xs[at].into(), ys[at].into())
        });
    }
}

#[test]
fn binary_functions_stay_within_their_bound() {
    let samples = samples();
    let few: Vec<f32> =
        [2.0, 0.5, -1.0, 3.0, 0.0, -2.7, 1.000_001].into_iter().cycle().take(samples.len()).collect();
    assert_powers_and_hypotenuses(&samples, &few);
    assert_powers_and_hypotenuses(&few, &samples);
}

#[test]
fn binary_functions_treat_special_numbers_as_c_does() {
    let sizes = [0.0, 1e-45, 0.5, 1.0, 1.5, 2.0, 3.0, 16_777_215.0, 4e15, 1e30, f32::INFINITY, f32::NAN];
    let numbers = sizes.map(|size| [size, -size]).concat();
    let (bases, exponents): (Vec<_>, Vec<_>) =
        numbers.iter().flat_map(|&base| numbers.iter().map(move |&exponent| (base, exponent))).unzip();
    assert_powers_and_hypotenuses(&bases, &exponents);
}
