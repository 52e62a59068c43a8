use mxrs_core::{Backend, BinaryOp, DType, Expr, Kernel, Number, ReduceOp, Shape, Term};

use crate::arrays::{Array, for_each_position};
use crate::interpreter::{binary, cast, evaluate};
use crate::problems::{Dice, SCALARS};
use crate::{backend_for, backends, launch};

fn naive(op: ReduceOp, values: &[Number]) -> Number {
    let fold = |op| values.iter().copied().reduce(|x, y| binary(op, x, y));
    let less = |x: usize, y: usize| binary(BinaryOp::Less, values[x], values[y]).to_i64() == 1;
    let search = |beats: &dyn Fn(usize, usize) -> bool| {
        let best = (0..values.len()).fold(0, |best, next| if beats(next, best) { next } else { best });
        Number::Int(values.iter().position(|value| value.to_f64().is_nan()).unwrap_or(best) as i64)
    };
    match op {
        ReduceOp::Sum => fold(BinaryOp::Add).unwrap_or(Number::Int(0)),
        ReduceOp::Prod => fold(BinaryOp::Mul).unwrap_or(Number::Int(1)),
        ReduceOp::Max => fold(BinaryOp::Max).unwrap(),
        ReduceOp::Min => fold(BinaryOp::Min).unwrap(),
        ReduceOp::ArgMax => search(&|next, best| less(best, next)),
        ReduceOp::ArgMin => search(&less),
    }
}

/// Appends terms that bring a float down to so few bits that no order of summing or multiplying rounds.
fn make_exact(expr: &mut Expr, op: ReduceOp) {
    let (last, dtype) = (expr.terms.len() - 1, expr.terms[expr.terms.len() - 1].1);
    if !dtype.is_float() || !matches!(op, ReduceOp::Sum | ReduceOp::Prod) {
        return;
    }
    let small = expr.push(Term::Cast(last), DType::I8);
    if op == ReduceOp::Sum {
        expr.push(Term::Cast(small), dtype);
    } else {
        let signs = [1, -1].map(|sign| expr.push(Term::Constant(Number::Int(sign)), dtype));
        expr.push(Term::Select(small, signs[0], signs[1]), dtype);
    }
}

#[test]
fn generated_reductions_match_the_interpreter() {
    use ReduceOp::*;
    for case in 0..3000 {
        let dice = &mut Dice::new(case);
        let (mut shape, op) = (dice.shape(), dice.pick(&[Sum, Sum, Sum, Prod, Max, Min, ArgMax, ArgMin]));
        let searches = matches!(op, ArgMax | ArgMin);
        let axis = dice.below(shape.rank().max(1));
        if matches!(op, Sum | Prod) && shape.rank() > 0 && dice.one_in(30) {
            shape[axis] = 0;
        }
        let is_reduced = (0..shape.rank()).map(|each| each == axis || !searches && dice.one_in(2));
        let is_reduced: Vec<bool> = is_reduced.collect();
        let part = |reduced| -> Shape {
            shape
                .iter()
                .zip(&is_reduced)
                .map(|(&length, &is)| if is == reduced { length } else { 1 })
                .collect()
        };
        let dtypes: Vec<DType> = (0..dice.pick(&[0, 1, 1, 2, 3])).map(|_| dice.dtype()).collect();
        let inputs: Vec<Array> =
            dtypes.iter().map(|&dtype| dice.input(dtype, &shape, Dice::number)).collect();
        let steps = dice.pick(&[0, 0, 1, 4]);
        let mut expr = dice.expr(&inputs, shape.rank(), steps);
        make_exact(&mut expr, op);
        let result = expr.terms.len() - 1;
        expr.results.push(result);

        let dtype = if searches { DType::I64 } else { expr.terms[result].1 };
        let output = [Array::new(dice.layout(dtype, &part(false)))];
        let (expected, reduced) = (output[0].snapshot(), part(true));
        for_each_position(&part(false), |kept| {
            let mut values = Vec::new();
            for_each_position(&reduced, |inner| {
                let position: Vec<usize> = kept.iter().zip(inner).map(|(x, y)| x + y).collect();
                values.push(evaluate(&expr, &inputs, &SCALARS, &position)[result]);
            });
            expected.set(kept, cast(naive(op, &values), dtype));
        });
        let kernel = Kernel::Reduce { op, expr, shape };
        launch(&backend_for(case), &kernel, &inputs, &output, &SCALARS).unwrap();
        let layouts: Vec<_> = inputs.iter().map(|input| &input.layout).collect();
        output[0].assert_matches(&expected, &(case, &kernel, &layouts));
    }
}

fn sum(cpu: &mxrs_cpu::Cpu, input: Array, shape: &[usize]) -> Vec<f32> {
    let output = [Array::dense(DType::F32, shape)];
    let kernel =
        Kernel::Reduce { op: ReduceOp::Sum, expr: Expr::copy(DType::F32), shape: input.layout.shape.clone() };
    launch(cpu, &kernel, &[input], &output, &[]).unwrap();
    output[0].items().to_vec()
}

fn repeated(value: f32, shape: [usize; 2]) -> Array {
    let one = Array::of(DType::F32, &[value]);
    one.viewed(one.layout.reshaped(&[1, 1].into()).unwrap().broadcast(&shape.into()))
}

#[test]
fn long_sums_stay_accurate() {
    for cpu in backends() {
        assert_eq!(sum(&cpu, repeated(1.0, [1 << 25, 1]), &[1, 1]), [(1 << 25) as f32]);
        for (shape, kept) in [([1 << 22, 3], [1, 3]), ([3, 1 << 22], [3, 1]), ([1 << 15, 1024], [1, 1024])] {
            let exact = f64::from(0.1_f32) * (shape[0] * shape[1] / kept[0] / kept[1]) as f64;
            for total in sum(&cpu, repeated(0.1, shape), &kept) {
                assert!(
                    (f64::from(total) / exact - 1.0).abs() < 1e-6,
                    "{total} is not {exact} for {shape:?}"
                );
            }
        }
    }
}

#[test]
fn long_rows_in_memory_stay_accurate_and_pass_nan_on() {
    const COLUMNS: usize = 40_003;
    let mut items = vec![0.1_f32; 3 * COLUMNS];
    (items[COLUMNS + 17_000], items[2 * COLUMNS + 1100]) = (f32::NAN, 7.0);
    let (all, shape) = (Array::of(DType::F32, &items), Shape::from([3, COLUMNS]));
    let (input, output) =
        ([all.viewed(all.layout.reshaped(&shape).unwrap())], [Array::dense(DType::F32, [3, 1])]);
    let cases = [(ReduceOp::Sum, [4000.3, 4007.2]), (ReduceOp::Max, [0.1, 7.0]), (ReduceOp::Min, [0.1, 0.1])];
    for (cpu, (op, [first, last])) in
        cases.into_iter().flat_map(|case| backends().map(move |cpu| (cpu, case)))
    {
        let kernel = Kernel::Reduce { op, expr: Expr::copy(DType::F32), shape: shape.clone() };
        launch(&cpu, &kernel, &input, &output, &[]).unwrap();
        let found = output[0].items::<f32>();
        let is_near = |found: f32, exact: f64| (f64::from(found) / exact - 1.0).abs() < 1e-6;
        assert!(
            is_near(found[0], first) && found[1].is_nan() && is_near(found[2], last),
            "{op:?}: {found:?}"
        );
    }
}

#[test]
fn a_sum_may_have_more_elements_than_32_bits_count() {
    assert_eq!(sum(&backend_for(0), repeated(1.0, [5, 1 << 30]), &[1, 1]), [5.0 * (1 << 30) as f32]);
}

#[test]
fn the_number_of_threads_does_not_change_a_sum() {
    let items: Vec<f32> = (0..600_000).map(|index| (index as f32).sin()).collect();
    let (cpu, input) = (backend_for(0), Array::of(DType::F32, &items));
    let sums = [1, 2, 7].map(|threads| {
        cpu.set_threads(threads);
        sum(&cpu, input.clone(), &[1])[0]
    });
    assert_eq!(sums, [sums[0]; 3]);
}
