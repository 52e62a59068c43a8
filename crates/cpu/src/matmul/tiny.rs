//! Batches of products so small that the micro-kernel would spend longer on starting each than on its arithmetic.

use std::ops::Range;

use mxrs_core::{Compiled, Executable, KernelCall, Launch, PerAxis, Result};

use super::batch::{BatchAxis, Origin};
use super::epilogue::{EpilogueOperands, Finish};
use super::weights::Weights;
use crate::lanes::{Float, Lanes, MOST_LANES};
use crate::operand::{Operand, Shared};
use crate::team;
use crate::work::{Blocks, estimate, threads_for};

const FEWEST_MATRICES: usize = 16;
/// Of one product.
const MOST_OPERATIONS: usize = 192;
/// Each sum is one chain, which the processor overlaps with the next only while it is short.
const MOST_DEPTH: usize = 32;
const MATRICES_PER_TASK: usize = 256;

/// Every offset that this describes must be inside the operands of the call that it is compiled for.
pub struct Tiny {
    pub batch: PerAxis<BatchAxis>,
    pub rows: usize,
    /// From row to row, and from level to level.
    pub input_strides: [isize; 2],
    pub weights: Weights,
    pub epilogue: EpilogueOperands,
}

/// Columns that are not adjacent take an operation each.
fn operations<L: Lanes>(rows: usize, weights: &Weights) -> usize {
    let across = if weights.column_stride == 1 { weights.columns.div_ceil(L::LEN) } else { weights.columns };
    estimate([rows, weights.depth.max(1), across])
}

pub fn suits<L: Lanes>(matrices: usize, rows: usize, weights: &Weights) -> bool {
    matrices >= FEWEST_MATRICES
        && weights.depth <= MOST_DEPTH
        && operations::<L>(rows, weights) <= MOST_OPERATIONS
}

impl Tiny {
    pub fn compile<L: Lanes>(self, lanes: L, call: &KernelCall<'_>) -> Compiled {
        let operands = [&call.inputs[0], &call.inputs[1], &call.outputs[0]].map(Operand::new);
        Compiled { executable: Box::new(Driver { lanes, tiny: self, operands }), packer: None }
    }
}

struct Driver<L> {
    lanes: L,
    tiny: Tiny,
    operands: [Operand; 3],
}

impl<L: Lanes> Executable for Driver<L> {
    fn run(&self, launch: &Launch<'_>) -> Result<()> {
        let Tiny { batch, rows, weights, epilogue, .. } = &self.tiny;
        let [input, factor, output] = &self.operands;
        let starts = [
            input.locate(&launch.inputs[0])?,
            factor.locate(&launch.inputs[1])?,
            output.locate(&launch.outputs[0])?,
        ];
        let finish = epilogue.locate(launch.inputs)?;
        let blocks = Blocks::new(batch.iter().map(|axis| axis.count).product(), MATRICES_PER_TASK, 1);
        let threads = threads_for(estimate([blocks.len, operations::<L>(*rows, weights) + 32]));
        team::for_each_on(threads, blocks.count, &|_, task| {
            self.lanes.vectorize(
                #[inline(always)]
                // SAFETY: the operands were located, and each task has its own matrices.
                || unsafe { self.multiply(starts, &finish, blocks.get(task)) },
            );
        });
        Ok(())
    }
}

impl<L: Lanes> Driver<L> {
    #[inline(always)]
    unsafe fn multiply(
        &self,
        starts: [Shared<L::Item>; 3],
        finish: &Finish<L::Item>,
        matrices: Range<usize>,
    ) {
        let (lanes, [input, factor, output]) = (self.lanes, starts.map(|start| start.get()));
        let Tiny { ref batch, rows, input_strides: [row_stride, _], weights, .. } = self.tiny;
        for matrix in matrices {
            let origin = Origin::of(matrix, batch);
            for row in 0..rows {
                let line = input.wrapping_offset(origin.input + row as isize * row_stride);
                let offset = origin.output + (row * weights.columns) as isize;
                for column in (0..weights.columns).step_by(L::LEN) {
                    let first =
                        factor.wrapping_offset(origin.weights + column as isize * weights.column_stride);
                    let count = L::LEN.min(weights.columns - column);
                    // SAFETY: these are a row and some columns of one product, and the output is row-major.
                    unsafe {
                        let (mut sums, part) = ([[self.sums(line, first, count)]], lanes.part(count));
                        finish.apply(lanes, &mut sums, [offset], column, part);
                        lanes.store_part(output.offset(offset).add(column), part, sums[0][0]);
                    }
                }
            }
        }
    }

    /// The products of a row with `count` columns from `first` on, which must all exist.
    #[inline(always)]
    unsafe fn sums(&self, row: *const L::Item, first: *const L::Item, count: usize) -> L::Vector {
        let (lanes, Weights { depth, depth_stride, column_stride, .. }) = (self.lanes, self.tiny.weights);
        let level_stride = self.tiny.input_strides[1];
        // SAFETY: the caller's promise.
        unsafe {
            if column_stride == 1 {
                let (mut sums, part) = (lanes.zero(), lanes.part(count));
                for level in 0..depth as isize {
                    let line = lanes.load_part(first.offset(level * depth_stride), part);
                    sums = lanes.mul_add(lanes.splat(*row.offset(level * level_stride)), line, sums);
                }
                return sums;
            }
            let mut sums = [L::Item::ZERO; MOST_LANES];
            for level in 0..depth as isize {
                let (item, line) = (*row.offset(level * level_stride), first.offset(level * depth_stride));
                for (column, sum) in (0..).zip(&mut sums[..count]) {
                    *sum = *sum + item * *line.offset(column * column_stride);
                }
            }
            lanes.load(sums.as_ptr())
        }
    }
}
