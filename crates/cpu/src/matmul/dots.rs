//! Products with very few rows or columns, whose factors are both contiguous along the depth: each result is
//! a dot product of vectors, and nothing is packed.

use mxrs_core::{Compiled, Executable, KernelCall, Launch, PerAxis, Result};

use super::batch::{BatchAxis, Origin};
use super::epilogue::{EpilogueOperands, Finish};
use crate::lanes::{Float, Lanes, Part};
use crate::operand::Operand;
use crate::team;
use crate::work::{Blocks, estimate, threads_for};

/// The most lines that the smaller factor may have.
pub const MOST_LINES: usize = 3;
/// Lines of the larger factor that are summed at once.
const GROUP: usize = 4;
/// Long sums are added up in blocks, so that their error grows slowly.
const BLOCK_DEPTH: usize = 4096;

/// The rows of the input, or the columns of the weights.
#[derive(Clone, Copy)]
pub struct Lines {
    pub count: usize,
    pub stride: isize,
}

/// Every offset that this describes must be inside the operands of the call that it is compiled for.
pub struct Dots {
    pub batch: PerAxis<BatchAxis>,
    pub rows: Lines,
    pub columns: Lines,
    pub depth: usize,
    pub epilogue: EpilogueOperands,
}

impl Dots {
    pub fn compile<L: Lanes>(self, lanes: L, call: &KernelCall<'_>) -> Compiled {
        let operands = [&call.inputs[0], &call.inputs[1], &call.outputs[0]].map(Operand::new);
        Compiled { executable: Box::new(Driver { lanes, dots: self, operands }), packer: None }
    }
}

struct Driver<L> {
    lanes: L,
    dots: Dots,
    operands: [Operand; 3],
}

impl<L: Lanes> Executable for Driver<L> {
    fn run(&self, launch: &Launch<'_>) -> Result<()> {
        let Dots { ref batch, rows, columns, depth, ref epilogue } = self.dots;
        let input = self.operands[0].locate::<L::Item>(&launch.inputs[0])?;
        let weights = self.operands[1].locate::<L::Item>(&launch.inputs[1])?;
        let output = self.operands[2].locate::<L::Item>(&launch.outputs[0])?;
        let finish = epilogue.locate(launch.inputs)?;

        let has_few_rows = rows.count <= columns.count;
        let (few, many) = if has_few_rows { (rows, columns) } else { (columns, rows) };
        let matrices = batch.iter().map(|axis| axis.count).product();
        let threads = threads_for(estimate([matrices, many.count, few.count + 3, depth / L::LEN + 4]));
        let blocks = Blocks::new(many.count, many.count.div_ceil(threads).min(256), GROUP);
        team::for_each_on(threads, matrices * blocks.count, &|_, task| {
            let (origin, block) = (Origin::of(task / blocks.count, batch), blocks.get(task % blocks.count));
            let (input, weights) =
                (input.get().wrapping_offset(origin.input), weights.get().wrapping_offset(origin.weights));
            let (few_start, many_start) = if has_few_rows { (input, weights) } else { (weights, input) };
            for first in block.clone().step_by(GROUP) {
                let line = |member: usize| (first + member).min(block.end - 1) as isize;
                let group = std::array::from_fn(|member| {
                    many_start.wrapping_offset(line(member) * many.stride).cast_const()
                });
                for other in 0..few.count {
                    // SAFETY: these are lines of the factors, which were located.
                    let sums = unsafe {
                        dot(self.lanes, few_start.wrapping_offset(other as isize * few.stride), group, depth)
                    };
                    for (line, sum) in (first..block.end).zip(sums) {
                        let (row, column) = if has_few_rows { (other, line) } else { (line, other) };
                        let offset = origin.output + (row * columns.count) as isize;
                        // SAFETY: the output is row-major, and this element of it is this task's.
                        unsafe { write(self.lanes, sum, &finish, output.get(), offset, column) };
                    }
                }
            }
        });
        Ok(())
    }
}

#[inline(never)]
unsafe fn dot<L: Lanes>(
    lanes: L,
    line: *const L::Item,
    group: [*const L::Item; GROUP],
    depth: usize,
) -> [L::Item; GROUP] {
    lanes.vectorize(
        #[inline(always)]
        || {
            let mut totals = [L::Item::ZERO; GROUP];
            for start in (0..depth).step_by(BLOCK_DEPTH) {
                let (mut level, end) = (start, depth.min(start + BLOCK_DEPTH));
                let mut sums = [lanes.zero(); GROUP];
                while level < end {
                    let part: Part<L> = lanes.part(end - level);
                    // SAFETY: every line is `depth` long.
                    unsafe {
                        let vector = lanes.load_part(line.add(level), part);
                        for (sum, other) in sums.iter_mut().zip(&group) {
                            *sum = lanes.mul_add(vector, lanes.load_part(other.add(level), part), *sum);
                        }
                    }
                    level += L::LEN;
                }
                for (total, sum) in totals.iter_mut().zip(&sums) {
                    *total = *total + lanes.sum(*sum);
                }
            }
            totals
        },
    )
}

/// Finishes and stores one element of the row that starts at `offset`.
unsafe fn write<L: Lanes>(
    lanes: L,
    sum: L::Item,
    finish: &Finish<L::Item>,
    output: *mut L::Item,
    offset: isize,
    column: usize,
) {
    lanes.vectorize(
        #[inline(always)]
        || {
            let (mut sums, one) = ([[lanes.splat(sum)]], lanes.part(1));
            // SAFETY: the caller names an element of the output.
            unsafe {
                finish.apply(lanes, &mut sums, [offset], column, one);
                lanes.store_part(output.offset(offset).add(column), one, sums[0][0]);
            }
        },
    );
}
