use mxrs_core::{BinaryOp, DType, ErrorKind, Kernel, Number};

use crate::arrays::{Array, for_each_position};
use crate::interpreter::binary;
use crate::problems::Dice;
use crate::{backend_for, launch};

#[test]
fn generated_gathers_and_scatters_match_a_loop() {
    for case in 0..1500 {
        let dice = &mut Dice::new(case);
        let (shape, dtype) = (dice.shape(), dice.dtype());
        if shape.rank() == 0 {
            continue;
        }
        let (axis, length) = (dice.below(shape.rank()), dice.pick(&[1, 2, 9]));
        let table_shape = shape.with(axis, length);
        let index = dice.input(DType::I64, &shape, |dice| Number::Int(dice.below(length) as i64));
        let (gathers, accumulate) = (dice.one_in(3), dice.one_in(2));
        let (data_shape, output_shape) =
            if gathers { (&table_shape, &shape) } else { (&shape, &table_shape) };
        let data = dice.input(dtype, data_shape, Dice::number);
        let output = [Array::new(dice.layout(dtype, output_shape))];
        for_each_position(output_shape, |position| output[0].set(position, dice.number()));

        let expected = output[0].snapshot();
        for_each_position(&shape, |position| {
            let mut indexed = position.to_vec();
            indexed[axis] = index.get(position).to_i64() as usize;
            match (gathers, accumulate) {
                (true, _) => expected.set(position, data.get(&indexed)),
                (false, false) => expected.set(&indexed, data.get(position)),
                (false, true) => {
                    expected.set(&indexed, binary(BinaryOp::Add, expected.get(&indexed), data.get(position)))
                }
            }
        });
        let kernel = if gathers { Kernel::Gather { axis } } else { Kernel::Scatter { axis, accumulate } };
        let inputs = [data, index];
        launch(&backend_for(case), &kernel, &inputs, &output, &[]).unwrap();
        output[0].assert_matches(&expected, &(case, &kernel, &inputs[0].layout, &inputs[1].layout));
    }
}

#[test]
fn an_index_outside_the_axis_is_an_index_error() {
    for (length, bad) in [(3, 3), (3, -1), (3, i64::MIN), (0, 0)] {
        let (table, other) = (Array::dense(DType::F32, [length]), Array::dense(DType::F32, [2]));
        let index = Array::of(DType::I64, &[0, bad]);
        let scatter = Kernel::Scatter { axis: 0, accumulate: true };
        for (kernel, data, output) in
            [(Kernel::Gather { axis: 0 }, &table, &other), (scatter, &other, &table)]
        {
            let inputs = [data.clone(), index.clone()];
            let error =
                launch(&backend_for(0), &kernel, &inputs, std::slice::from_ref(output), &[]).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Index);
            assert!(error.message().starts_with(&format!("index {bad} ")), "{error}");
        }
    }
}

#[test]
fn scattering_nothing_leaves_the_output_alone() {
    let inputs = [Array::dense(DType::F32, [0]), Array::dense(DType::I64, [0])];
    let output = [Array::of(DType::F32, &[1.0_f32, 2.0])];
    launch(&backend_for(0), &Kernel::Scatter { axis: 0, accumulate: false }, &inputs, &output, &[]).unwrap();
    assert_eq!(output[0].items::<f32>(), [1.0, 2.0]);
}
