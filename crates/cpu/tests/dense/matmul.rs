use mxrs_core::{
    Backend, DType, Epilogue, ErrorKind, Kernel, KernelCall, Layout, Number, Shape, Span, TensorType,
};
use mxrs_cpu::Cpu;

use crate::harness::{Dice, Tensor, check, indices};

fn row_major(dtype: DType, shape: &[usize]) -> Layout {
    Layout::row_major(&TensorType::new(dtype, shape))
}

/// A view of this shape: perhaps transposed, and along some axes broadcast, reversed or with gaps.
fn view(dice: &mut Dice, dtype: DType, shape: &[usize]) -> Layout {
    let rank = shape.len();
    let steps: Vec<isize> = (0..rank)
        .map(
            |axis| {
                if dice.one_in(if axis + 2 < rank { 2 } else { 6 }) { dice.pick(&[0, 0, -1, 2]) } else { 1 }
            },
        )
        .collect();
    let whole: Shape =
        shape.iter().zip(&steps).map(|(&length, &step)| length * step.max(1) as usize).collect();
    let mut order: Vec<usize> = (0..rank).collect();
    if dice.one_in(2) {
        order.swap(rank - 2, rank - 1);
    }
    let span = |(&length, &step): (&usize, &isize)| Span {
        start: if step < 0 { length.max(1) - 1 } else { 0 },
        length,
        step,
    };
    let spans: Vec<Span> = shape.iter().zip(&steps).map(span).collect();
    Layout::dense(&TensorType::new(dtype, whole), order.into_iter()).sliced(&spans)
}

fn product(a: &Tensor, b: &Tensor) -> Tensor {
    let rank = a.layout.shape.rank();
    let mut c =
        Tensor::zeros(row_major(a.layout.dtype, &a.layout.shape.with(rank - 1, b.layout.shape[rank - 1])));
    for index in indices(&c.layout.shape) {
        let (mut in_a, mut in_b) = (index.clone(), index.clone());
        let terms = (0..a.layout.shape[rank - 1]).map(|level| {
            (in_a[rank - 1], in_b[rank - 2]) = (level, level);
            a.get(&in_a) * b.get(&in_b)
        });
        *c.at(&index) = terms.sum();
    }
    c
}

fn check_product(dice: &mut Dice, a: Layout, b: Layout) {
    let mut inputs = vec![dice.tensor(a), dice.tensor(b)];
    let mut expected = product(&inputs[0], &inputs[1]);
    let epilogue = dice.epilogue(expected.layout.shape.rank() - 1, &mut inputs, &mut expected);
    check(&Kernel::MatMul(epilogue), &inputs, &expected, 0.0);
}

#[test]
fn batches_of_views_multiply() {
    let dice = &mut Dice::new(1);
    for _ in 0..400 {
        let batch: Vec<usize> = (0..dice.pick(&[0, 0, 1, 2, 4])).map(|_| dice.between(1, 3)).collect();
        let [m, k, n] = [1, 0, 1].map(|least| {
            let most = dice.pick(&[3, 20, if batch.len() < 2 { 150 } else { 70 }]);
            dice.between(least, most)
        });
        let dtype = dice.dtype();
        let [a, b] = [[m, k], [k, n]].map(|matrix| view(dice, dtype, &[&batch[..], &matrix].concat()));
        check_product(dice, a, b);
    }
}

#[test]
fn long_batches_of_tiny_views_multiply() {
    let dice = &mut Dice::new(13);
    for _ in 0..150 {
        let batch = dice.pick(&[&[17][..], &[5, 9], &[3, 2, 100]]);
        let [m, k, n] = [dice.between(1, 3), dice.between(0, 6), dice.pick(&[1, 2, 3, 4, 9, 16, 21])];
        let dtype = dice.dtype();
        let [a, b] = [[m, k], [k, n]].map(|matrix| view(dice, dtype, &[batch, &matrix].concat()));
        check_product(dice, a, b);
    }
}

#[test]
fn products_of_many_blocks_multiply_in_each_order_of_axes() {
    let dice = &mut Dice::new(2);
    let sizes = [
        [1, 9000, 1],
        [2, 700, 333],
        [333, 700, 2],
        [7, 600, 272],
        [30, 1700, 70],
        [301, 801, 33],
        [600, 20, 300],
    ];
    for [m, k, n] in sizes {
        for orders in [[[0, 1], [0, 1]], [[0, 1], [1, 0]], [[1, 0], [0, 1]], [[1, 0], [1, 0]]] {
            let dense = |shape: [usize; 2], order: [usize; 2]| {
                Layout::dense(&TensorType::new(DType::F32, shape), order.into_iter())
            };
            check_product(dice, dense([m, k], orders[0]), dense([k, n], orders[1]));
        }
    }
}

#[test]
fn a_clamp_passes_nan_on_and_bounds_infinity() {
    let column = |memory: Vec<f64>| Tensor { layout: row_major(DType::F32, &[memory.len(), 1]), memory };
    let inputs = [column(vec![f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 2.0]), column(vec![1.0])];
    let epilogue = Epilogue { clamp: Some((Number::Int(0), Number::Int(6))), ..Epilogue::default() };
    check(&Kernel::MatMul(epilogue), &inputs, &column(vec![f64::NAN, 6.0, 0.0, 2.0]), 0.0);
}

fn compile(a: Layout, b: Layout, c: Layout) -> mxrs_core::Result<mxrs_core::Compiled> {
    let kernel = Kernel::MatMul(Epilogue::default());
    Cpu::new().compile(&KernelCall { kernel: &kernel, inputs: &[a, b], outputs: &[c], steady_weights: true })
}

#[test]
fn packed_weights_are_shared_by_every_number_of_rows_but_not_with_their_transpose() {
    let matrix = |rows, columns| row_major(DType::F32, &[rows, columns]);
    let format =
        |m, weights| compile(matrix(m, 900), weights, matrix(m, 900)).unwrap().packer.unwrap().format;
    assert_eq!(format(1, matrix(900, 900)), format(1000, matrix(900, 900)));
    assert_ne!(format(1, matrix(900, 900)), format(1, matrix(900, 900).permuted(&[1, 0])));
}

#[test]
fn factors_that_do_not_fit_are_refused() {
    let [a, b, c] = [[2, 3], [4, 5], [2, 5]].map(|shape| row_major(DType::F32, &shape));
    assert_eq!(compile(a, b, c).err().unwrap().kind(), ErrorKind::Internal);
}
