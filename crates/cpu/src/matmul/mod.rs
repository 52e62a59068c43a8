//! Matrix products, and the parts of them that convolutions use too.

pub mod batch;
mod dots;
pub mod epilogue;
pub mod grid;
pub mod lookahead;
mod panels;
pub mod product;
pub mod tile;
mod tiny;
pub mod transpose;
pub mod weights;

use mxrs_core::{Compiled, Epilogue, Error, KernelCall, Layout, PerAxis, Result};

use self::batch::{BatchAxis, Origin};
use self::dots::{Dots, Lines};
use self::epilogue::EpilogueOperands;
use self::product::Product;
use self::tiny::Tiny;
use self::weights::Weights;
use crate::isa::Isa;
use crate::lanes::{ForLanes, Lanes};
use crate::nest::{Loop, Nest};
use crate::region::Region;

pub fn compile(isa: Isa, epilogue: &Epilogue, call: &KernelCall<'_>) -> Result<Compiled> {
    match (call.inputs, call.outputs) {
        ([a, b, ..], [c]) if is_product(a, b, c) && [a.dtype, b.dtype] == [c.dtype; 2] => {
            MatMul { epilogue, call }.compile_for(isa, c.dtype)
        }
        (inputs, outputs) => Err(Error::internal(format!("{outputs:?} is not a product of {inputs:?}"))),
    }
}

pub fn is_product(a: &Layout, b: &Layout, c: &Layout) -> bool {
    let ([a_batch @ .., m, k], [b_batch @ .., depth, n], [batch @ .., rows, columns]) =
        (&a.shape[..], &b.shape[..], &c.shape[..])
    else {
        return false;
    };
    (a_batch, b_batch, m, k, n) == (batch, batch, rows, depth, columns)
        && (c.is_row_major() && !c.shape.contains(&0))
}

struct MatMul<'a> {
    epilogue: &'a Epilogue,
    call: &'a KernelCall<'a>,
}

impl ForLanes for MatMul<'_> {
    fn compile<L: Lanes>(self, lanes: L) -> Result<Compiled> {
        let Self { epilogue, call } = self;
        let (a, b, c) = (&call.inputs[0], &call.inputs[1], &call.outputs[0]);
        let (row_axis, column_axis) = (c.shape.rank() - 2, c.shape.rank() - 1);
        let (m, depth, n) = (c.shape[row_axis], b.shape[row_axis], c.shape[column_axis]);
        let stride = |layout: &Layout, axis: usize| {
            if layout.shape[axis] > 1 { layout.strides[axis] } else { 1 }
        };
        let epilogue = EpilogueOperands::new(epilogue, call, n)?;
        let mut batch: PerAxis<BatchAxis> = (0..row_axis)
            .filter(|&axis| c.shape[axis] > 1)
            .map(|axis| {
                let [input, weights, output] = [a, b, c].map(|layout| layout.strides[axis]);
                BatchAxis { count: c.shape[axis], strides: Origin { input, weights, output, channel: 0 } }
            })
            .collect();

        // Matrices that share their weights are just more rows.
        let mut rows = [Loop::ONCE, Loop::ONCE, Loop::ONCE, Loop::new(m, [stride(a, row_axis), n as isize])];
        let unfolded = batch.clone();
        for slot in rows[..3].iter_mut().rev() {
            if let Some(shared) = batch.iter().rposition(|axis| axis.strides.weights == 0) {
                let BatchAxis { count, strides } = batch.remove(shared);
                *slot = Loop::new(count, [strides.input, strides.output]);
            }
        }
        let positions = Nest::new(rows);

        let (depth_stride, column_stride) = (stride(b, row_axis), stride(b, column_axis));
        let weights = Weights { depth, columns: n, taps: 1, depth_stride, column_stride };
        if tiny::suits::<L>(batch.iter().map(|axis| axis.count).product(), positions.steps(), &weights) {
            let input_strides = [stride(a, row_axis), stride(a, column_axis)];
            return Ok(
                Tiny { batch: unfolded, rows: m, input_strides, weights, epilogue }.compile(lanes, call)
            );
        }
        let is_contiguous = stride(a, column_axis) == 1 && stride(b, row_axis) == 1 && depth >= 4 * L::LEN;
        let has_few_rows = positions.steps() <= dots::MOST_LINES && !call.steady_weights;
        if is_contiguous && (has_few_rows || n <= dots::MOST_LINES) {
            let rows = Lines { count: m, stride: stride(a, row_axis) };
            let columns = Lines { count: n, stride: stride(b, column_axis) };
            return Ok(Dots { batch: unfolded, rows, columns, depth, epilogue }.compile(lanes, call));
        }
        let rows =
            [Region { start: [0, 0], positions, first_tap: 0, taps: [Loop::ONCE; 3] }].into_iter().collect();
        Ok(Product { batch, rows, input_stride: stride(a, column_axis), weights, epilogue }
            .compile(lanes, call))
    }
}
