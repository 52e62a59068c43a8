//! The driver of matrix products and direct convolutions.
//!
//! A matrix product is a convolution with one tap. Both multiply rows, which are read in place, by panels of
//! weights, a block of which stays in the second-level cache while the rows pass.

use std::ops::Range;

use mxrs_core::{Compiled, Executable, KernelCall, Launch, PerAxis, Result};

use super::epilogue::{EpilogueOperands, Finish};
use super::grid::{Extent, Grid, Task};
use super::tile::{Lookahead, Multiplication, TILE_ROWS};
use super::weights::{Packing, Weights, WeightsOperand};
use crate::lanes::Lanes;
use crate::nest::{Loop, Nest};
use crate::operand::{Operand, Shared};
use crate::region::{MOST_POSITIONS, Regions, Runs};
use crate::team;
use crate::work::{Blocks, Scratch, estimate, threads_for};

/// The most lines in a block of a panel.
const BLOCK_LINES: usize = 768;
/// With so few rows the weights are not worth copying.
const FEW_ROWS: usize = 2 * TILE_ROWS;
/// Large weights that are read in place are crossed in bands of this many lines, each a stream that the
/// processor prefetches.
const BAND_LINES: usize = 16;
/// Weights that span no more than this stay in the cache wherever they lie.
const COMPACT_BYTES: usize = 256 << 10;
/// The rows of a task, when there are many. Their inputs and outputs should stay in the cache.
const BLOCK_ROWS: usize = 96;

/// An axis along which there are separate products: of a batch, or of the groups of a convolution.
#[derive(Clone, Copy, Debug)]
pub struct BatchAxis {
    pub count: usize,
    pub strides: Origin,
}

/// Where one product starts, in each operand and among the epilogue's channels.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin {
    pub input: isize,
    pub weights: isize,
    pub output: isize,
    pub channel: usize,
}

impl Origin {
    pub fn of(mut matrix: usize, batch: &[BatchAxis]) -> Self {
        let mut origin = Self::default();
        for BatchAxis { count, strides } in batch.iter().rev() {
            let index = matrix % count;
            matrix /= count;
            origin.input += index as isize * strides.input;
            origin.weights += index as isize * strides.weights;
            origin.output += index as isize * strides.output;
            origin.channel += index * strides.channel;
        }
        origin
    }
}

/// Every offset that this describes must be inside the operands of the call that it is compiled for.
pub struct Product {
    pub batch: PerAxis<BatchAxis>,
    pub rows: Regions,
    /// From one level of the weights' depth to the next, in the input.
    pub input_stride: isize,
    pub weights: Weights,
    pub epilogue: EpilogueOperands,
}

impl Product {
    pub fn compile<L: Lanes>(self, lanes: L, call: &KernelCall<'_>) -> Compiled {
        let Self { batch, rows, input_stride, weights, epilogue } = self;
        let source = Source::choose::<L>(&weights, rows.positions(), call.steady_weights);
        let most_levels = match source {
            Source::InPlace if !is_compact::<L>(&weights) => BAND_LINES,
            _ => BLOCK_LINES / weights.taps.max(1),
        };
        let unit = if most_levels.min(weights.depth) >= L::LEN { L::LEN } else { 1 };
        let levels = Blocks::new(weights.depth, most_levels, unit);
        let panels = Panels { lanes, batch, weights, levels, columns: weights.panels::<L>() };
        let (weights_operand, packer) = WeightsOperand::new(&call.inputs[1], &panels, call.steady_weights);
        let driver = Driver {
            operations: estimate([
                panels.matrices(),
                rows.taps().max(rows.positions()).saturating_add(TILE_ROWS * weights.taps),
                weights.depth.max(1),
                weights.columns.div_ceil(L::LEN),
            ]),
            panels,
            source,
            rows,
            input_stride,
            input: Operand::new(&call.inputs[0]),
            weights: weights_operand,
            output: Operand::new(&call.outputs[0]),
            epilogue,
        };
        Compiled { executable: Box::new(driver), packer }
    }
}

/// Where the micro-kernel finds its panels.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    /// All are packed beforehand.
    Packed,
    /// Each task packs a block just before it uses it, so that the copy never leaves the cache.
    PackedByTask,
    /// In the weights themselves, but for a last panel that ends inside a vector.
    InPlace,
}

impl Source {
    fn choose<L: Lanes>(weights: &Weights, rows: usize, steady: bool) -> Self {
        let is_aligned = weights.depth_stride.unsigned_abs().is_multiple_of(L::LEN);
        let suits = rows <= FEW_ROWS || is_aligned && is_compact::<L>(weights);
        if steady {
            Self::Packed
        } else if weights.taps == 1 && weights.column_stride == 1 && suits {
            Self::InPlace
        } else if rows <= MOST_POSITIONS {
            Self::PackedByTask
        } else {
            Self::Packed
        }
    }
}

fn is_compact<L: Lanes>(weights: &Weights) -> bool {
    estimate([weights.depth, weights.depth_stride.unsigned_abs(), size_of::<L::Item>()]) <= COMPACT_BYTES
}

/// Weights arranged as `[matrix][panel][block][tap][level][column]`.
#[derive(Clone)]
struct Panels<L> {
    lanes: L,
    batch: PerAxis<BatchAxis>,
    weights: Weights,
    levels: Blocks,
    columns: Blocks,
}

impl<L: Lanes> Panels<L> {
    fn matrices(&self) -> usize {
        self.batch.iter().map(|axis| axis.count).product()
    }

    /// The items of one level of a panel.
    fn level_len(&self) -> usize {
        self.weights.taps * self.columns.size
    }

    fn block_start(&self, matrix: usize, panel: usize, block: usize) -> usize {
        let panel = matrix * self.columns.count + panel;
        (panel * self.weights.depth + block * self.levels.size) * self.level_len()
    }
}

impl<L: Lanes> Packing for Panels<L> {
    type Item = L::Item;

    fn packed_len(&self) -> usize {
        estimate([self.matrices(), self.columns.count, self.weights.depth, self.level_len()])
    }

    fn format(&self) -> Vec<usize> {
        let batch = self.batch.iter().flat_map(|axis| [axis.count, axis.strides.weights as usize]);
        self.weights.format([0, self.columns.size, self.levels.size]).into_iter().chain(batch).collect()
    }

    unsafe fn pack_all(&self, weights: Shared<L::Item>, packed: Shared<L::Item>) -> Result<()> {
        let (panels, blocks) = (self.columns.count, self.levels.count);
        let threads = threads_for(self.packed_len() / L::LEN * 8);
        team::for_each_on(threads, self.matrices() * blocks * panels, &|_, task| {
            let (matrix, block, panel) = (task / panels / blocks, task / panels % blocks, task % panels);
            let origin = weights.get().wrapping_offset(Origin::of(matrix, &self.batch).weights);
            let target = packed.get().wrapping_add(self.block_start(matrix, panel, block));
            let part = [self.levels.get(block), self.columns.get(panel)];
            // SAFETY: each task has its own block, and the blocks add up to `packed_len`.
            unsafe { self.weights.pack(self.lanes, origin, part, self.columns.size, target) };
        });
        Ok(())
    }
}

struct Driver<L> {
    panels: Panels<L>,
    source: Source,
    rows: Regions,
    input_stride: isize,
    operations: usize,
    input: Operand,
    weights: WeightsOperand,
    output: Operand,
    epilogue: EpilogueOperands,
}

struct Addresses<T> {
    input: Shared<T>,
    weights: Shared<T>,
    output: Shared<T>,
    finish: Finish<T>,
}

impl<L: Lanes> Executable for Driver<L> {
    fn run(&self, launch: &Launch<'_>) -> Result<()> {
        let Panels { weights: matrix, levels, columns, .. } = &self.panels;
        let (weights, _packed_now) = match self.source {
            // SAFETY: the operand was made with these panels.
            Source::Packed => unsafe { self.weights.packed(launch, &self.panels) }?,
            _ => (self.weights.locate(launch)?, None),
        };
        let addresses = Addresses {
            input: self.input.locate(&launch.inputs[0])?,
            weights,
            output: self.output.locate(&launch.outputs[0])?,
            finish: self.epilogue.locate(launch.inputs)?,
        };

        let (threads, rows) = (threads_for(self.operations), self.rows.positions());
        let extent = Extent { matrices: self.panels.matrices(), rows, panels: columns.count };
        let most_rows = if rows <= MOST_POSITIONS { MOST_POSITIONS } else { BLOCK_ROWS };
        let tasks_per_thread = if rows <= FEW_ROWS { 1 } else { 4 };
        let grid =
            Grid::new(extent, most_rows, threads, tasks_per_thread, rows < matrix.columns * matrix.taps);
        let packs = !self.is_ready(&columns.get(columns.count - 1));
        let scratch = Scratch::new(if packs { threads } else { 0 }, levels.size * self.panels.level_len())?;
        team::for_each_on(threads, grid.tasks(), &|seat, index| {
            let following = grid.task((index + 1) % grid.tasks());
            // SAFETY: the operands were located, tasks write apart, and the seat's scratch holds a block.
            unsafe { self.run_task(&addresses, &grid.task(index), &following, scratch.area(seat)) };
        });
        Ok(())
    }
}

impl<L: Lanes> Driver<L> {
    /// Whether a task can use the panel with these columns without packing it.
    fn is_ready(&self, columns: &Range<usize>) -> bool {
        self.source == Source::Packed
            || self.source == Source::InPlace && columns.len().is_multiple_of(L::LEN)
    }

    /// `following` is the task that this thread will probably run next.
    unsafe fn run_task(&self, at: &Addresses<L::Item>, task: &Task, following: &Task, scratch: *mut L::Item) {
        let Panels { lanes, ref batch, weights, levels: all_levels, columns: all_columns } = self.panels;
        let (origin, width) = (Origin::of(task.matrix, batch), all_columns.size);
        let packed = |matrix, panel, block| {
            at.weights.get().wrapping_add(self.panels.block_start(matrix, panel, block))
        };
        let unpacked = at.weights.get().wrapping_offset(origin.weights);
        let mut runs = Runs::default();
        runs.select(&self.rows, task.rows.clone());

        for (block, levels) in all_levels.iter().enumerate() {
            let is_last = block + 1 == all_levels.count;
            let input =
                at.input.get().wrapping_offset(origin.input + levels.start as isize * self.input_stride);
            for index in task.panels.clone() {
                let columns = all_columns.get(index);
                let (panel, line_stride) = if self.source == Source::Packed {
                    (packed(task.matrix, index, block), width as isize)
                } else if self.is_ready(&columns) {
                    let start = levels.start as isize * weights.depth_stride + columns.start as isize;
                    (unpacked.wrapping_offset(start), weights.depth_stride)
                } else {
                    // SAFETY: the weights are unpacked, and the scratch holds a block.
                    unsafe {
                        weights.pack(lanes, unpacked, [levels.clone(), columns.clone()], width, scratch)
                    };
                    (scratch, width as isize)
                };
                let mut lookahead = Lookahead::idle(panel);
                if self.source == Source::Packed {
                    let next = match (index + 1 < task.panels.end, is_last) {
                        (true, _) => packed(task.matrix, index + 1, block),
                        (false, false) => packed(task.matrix, task.panels.start, block + 1),
                        (false, true) => packed(following.matrix, following.panels.start, 0),
                    };
                    lookahead = Lookahead::panel(next, width, task.rows.len());
                }

                let (output, tap_len) = (origin.output + columns.start as isize, levels.len() * width);
                let finish = if is_last { at.finish } else { Finish::NOTHING };
                for (region, rows) in runs.iter() {
                    let [z, y, x] = region.taps.map(|Loop { count, strides: [input, tap] }| {
                        Loop::new(count, [input, tap * tap_len as isize])
                    });
                    let multiplication = Multiplication {
                        rows,
                        columns: columns.len(),
                        depth: Nest::new([
                            z,
                            y,
                            x,
                            Loop::new(levels.len(), [self.input_stride, line_stride]),
                        ]),
                        input,
                        panel: panel.wrapping_add(region.first_tap * tap_len),
                        output: at.output.get().wrapping_offset(output),
                        accumulate: block > 0,
                        finish: finish.at(origin.channel + columns.start, output),
                    };
                    // SAFETY: regions reach only what exists, and the panel has whole vectors.
                    unsafe { multiplication.run(lanes, &mut lookahead) };
                }
            }
        }
    }
}
