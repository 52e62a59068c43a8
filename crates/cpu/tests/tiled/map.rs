use mxrs_core::{BinaryOp, DType, ErrorKind, Expr, Kernel, Layout, Number, Span, TensorType, Term};

use crate::arrays::{Array, for_each_position};
use crate::interpreter::evaluate;
use crate::problems::{Dice, SCALARS};
use crate::{backend_for, backends, launch};

fn assert_map_is_right(case: u32, expr: Expr, inputs: &[Array], outputs: &[Array]) {
    let expected: Vec<Array> = outputs.iter().map(Array::snapshot).collect();
    for_each_position(&outputs[0].layout.shape, |position| {
        let values = evaluate(&expr, inputs, &SCALARS, position);
        expected.iter().zip(&expr.results).for_each(|(output, &result)| output.set(position, values[result]));
    });
    let kernel = Kernel::Map(expr);
    launch(&backend_for(case), &kernel, inputs, outputs, &SCALARS).unwrap();
    let layouts: Vec<_> = inputs.iter().map(|input| &input.layout).collect();
    for (output, expected) in outputs.iter().zip(&expected) {
        output.assert_matches(expected, &(case, &kernel, &layouts));
    }
}

#[test]
fn generated_maps_match_the_interpreter() {
    for case in 0..3000 {
        let dice = &mut Dice::new(case);
        let shape = dice.shape();
        let dtypes: Vec<DType> = (0..dice.below(5)).map(|_| dice.dtype()).collect();
        let inputs: Vec<Array> =
            dtypes.iter().map(|&dtype| dice.input(dtype, &shape, Dice::number)).collect();
        let steps = dice.pick(&[0, 1, 2, 4, 8, 16]);
        let mut expr = dice.expr(&inputs, shape.rank(), steps);
        expr.results.push(expr.terms.len() - 1);
        for _ in 0..dice.pick(&[0, 0, 1, 3]) {
            expr.results.push(dice.below(expr.terms.len()));
        }
        let mut writable: Vec<&Array> =
            inputs.iter().filter(|input| !input.layout.strides.contains(&0)).collect();
        let outputs = expr.results.iter().map(|&result| {
            let dtype = expr.terms[result].1;
            match writable.iter().position(|input| input.layout.dtype == dtype) {
                Some(index) if dice.one_in(2) => writable.remove(index).clone(),
                _ => Array::new(dice.layout(dtype, &shape)),
            }
        });
        let outputs: Vec<Array> = outputs.collect();
        assert_map_is_right(case, expr, &inputs, &outputs);
    }
}

#[test]
fn hundreds_of_terms_may_be_live_at_once() {
    let input = Dice::new(0).input(DType::F64, &[1500].into(), Dice::number);
    let mut expr = Expr { results: Default::default(), ..Expr::copy(DType::F64) };
    let position = expr.push(Term::Position(0), DType::I64);
    let position = expr.push(Term::Cast(position), DType::F64);
    let terms = (0..300).scan(0, |term, _| {
        *term = expr.push(Term::Binary(BinaryOp::Add, *term, position), DType::F64);
        Some(*term)
    });
    let terms: Vec<_> = terms.collect();
    let total = terms.into_iter().reduce(|x, y| expr.push(Term::Binary(BinaryOp::Sub, x, y), DType::F64));
    expr.results.extend(total);
    assert_map_is_right(0, expr, &[input], &[Array::dense(DType::F64, [1500])]);
}

#[test]
fn choices_by_sign_match_the_interpreter() {
    let signs = [f32::NAN, f32::NEG_INFINITY, -1e-45, -0.0, 0.0, 1e-45, 3.0].repeat(11);
    let inputs = [Array::of(DType::F32, &signs)];
    let comparisons = [BinaryOp::Less, BinaryOp::LessEqual, BinaryOp::Equal];
    for (case, comparison) in (0..36).zip(comparisons.into_iter().cycle()) {
        let mut expr = Expr::copy(DType::F32);
        let [zero, other] = [0, 7].map(|value| expr.push(Term::Constant(Number::Int(value)), DType::F32));
        let (left, right) = if case < 18 { (0, zero) } else { (zero, 0) };
        let condition = expr.push(Term::Binary(comparison, left, right), DType::F32);
        expr.results[0] = expr.push(Term::Select(condition, 0, other), DType::F32);
        assert_map_is_right(case / 3, expr, &inputs, &[Array::dense(DType::F32, [signs.len()])]);
    }
}

#[test]
fn copies_and_transposes_keep_every_bit() {
    fn check<T: bytemuck::Pod + PartialEq>(
        dtype: DType,
        [rows, columns]: [usize; 2],
        item: impl Fn(usize) -> T,
    ) {
        let items: Vec<T> = (0..rows * columns).map(item).collect();
        let matrix = Layout::row_major(&TensorType::new(dtype, [rows, columns]));
        let input = Array::of(dtype, &items).viewed(matrix.permuted(&[1, 0]));
        let transposed: Vec<T> = (0..items.len()).map(|at| items[at % rows * columns + at / rows]).collect();
        let mut twice = Expr::copy(dtype);
        twice.results.push(0);
        for cpu in backends() {
            for expr in [Expr::copy(dtype), twice.clone()] {
                let outputs: Vec<_> =
                    expr.results.iter().map(|_| Array::dense(dtype, [columns, rows])).collect();
                launch(&cpu, &Kernel::Map(expr), std::slice::from_ref(&input), &outputs, &[]).unwrap();
                let is_right = outputs.iter().all(|output| output.items::<T>() == transposed);
                assert!(is_right, "{dtype} of {rows} by {columns}");
            }
        }
    }
    let narrow = [2, 3, 4, 5, 21].into_iter().flat_map(|few| [[few, 9001], [9001, few], [few, few]]);
    for size in narrow.chain([[37, 21]]) {
        check(DType::U8, size, |index| (index % 251) as u8);
        // Signalling NaNs.
        check(DType::F16, size, |index| 0x7c01 + index as u16 % 0x1ff);
        check(DType::F32, size, |index| 0x7f80_0001 + index as u32);
        check(DType::F64, size, |index| 0x7ff0_0000_0000_0001 + index as u64);
    }
}

#[test]
fn outputs_too_large_for_the_cache_are_right() {
    let (rows, columns) = (2064, 4112);
    let items: Vec<f32> = (0..rows * columns).map(|index| index as f32).collect();
    let input = Array::of(DType::F32, &items);
    let matrix = Layout::row_major(&TensorType::new(DType::F32, [rows, columns]));
    let mut double = Expr::copy(DType::F32);
    double.results[0] = double.push(Term::Binary(BinaryOp::Add, 0, 0), DType::F32);
    for cpu in backends() {
        let output = [Array::dense(DType::F32, [columns, rows])];
        launch(
            &cpu,
            &Kernel::Map(Expr::copy(DType::F32)),
            &[input.viewed(matrix.permuted(&[1, 0]))],
            &output,
            &[],
        )
        .unwrap();
        assert!(
            output[0]
                .items::<f32>()
                .iter()
                .enumerate()
                .all(|(at, &x)| x == items[at % rows * columns + at / rows])
        );
        for offset in [0, 1] {
            let output = [Array::new(Layout { offset, ..input.layout.clone() })];
            launch(&cpu, &Kernel::Map(double.clone()), std::slice::from_ref(&input), &output, &[]).unwrap();
            assert!(output[0].items::<f32>()[offset..].iter().zip(&items).all(|(&y, x)| y == x + x));
            let copy = Kernel::Map(Expr::copy(DType::F32));
            launch(&cpu, &copy, std::slice::from_ref(&input), &output, &[]).unwrap();
            assert!(output[0].items::<f32>()[offset..] == items[..]);
        }
    }
}

#[test]
fn a_launch_that_does_not_fit_its_kernel_is_an_error() {
    let (cpu, array) = (backend_for(0), Array::dense(DType::F32, [4]));
    let mut fill = Expr::default();
    fill.results = [fill.push(Term::Scalar(0), DType::F32)].into_iter().collect();
    let fill = Kernel::Map(fill);
    let too_long = array.viewed(array.layout.sliced(&[Span { start: 0, length: 400, step: 1 }]));
    let failures = [
        launch(&cpu, &fill, &[], &[too_long], &[Number::Int(1)]),
        launch(&cpu, &fill, &[], std::slice::from_ref(&array), &[]),
        launch(&cpu, &Kernel::Map(Expr::copy(DType::F32)), &[Array::dense(DType::F32, [3])], &[array], &[]),
    ];
    assert_eq!(failures.map(|failure| failure.unwrap_err().kind()), [ErrorKind::Internal; 3]);
}

#[test]
fn a_check_copies_its_flags_or_fails_with_its_message() {
    let check = |flags: &[u8]| {
        let output = [Array::dense(DType::Bool, [flags.len()])];
        let outcome = launch(
            &backend_for(0),
            &Kernel::Check(mxrs_core::ErrorKind::Mxnet, "no"),
            &[Array::of(DType::Bool, flags)],
            &output,
            &[],
        );
        outcome.map(|()| output[0].items::<u8>().to_vec()).map_err(|error| error.message().to_owned())
    };
    assert_eq!(check(&[1, 1, 1]), Ok(vec![1, 1, 1]));
    assert_eq!(check(&[1, 1, 0]), Err("no".to_owned()));
}

#[test]
#[ignore = "needs 2 GB of memory"]
fn a_map_may_have_more_elements_than_31_bits_count() {
    let len = (1 << 31) + 1000;
    let mut expr = Expr::default();
    let position = expr.push(Term::Position(0), DType::I64);
    let shift = expr.push(Term::Constant(Number::Int(1 << 24)), DType::I64);
    let high = expr.push(Term::Binary(BinaryOp::Div, position, shift), DType::I64);
    let byte = expr.push(Term::Cast(high), DType::U8);
    expr.results.push(byte);
    let output = [Array::dense(DType::U8, [len])];
    launch(&backends().next().unwrap(), &Kernel::Map(expr), &[], &output, &[]).unwrap();
    let mut runs = output[0].items::<u8>().chunks(1 << 24).zip(0..);
    assert!(runs.all(|(run, byte)| run[0] == byte && run[run.len() - 1] == byte));
}
