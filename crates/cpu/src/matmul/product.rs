//! The driver of matrix products and direct convolutions.
//!
//! A matrix product is a convolution with one tap. Both multiply rows, which are read in place, by panels of
//! weights, a block of which stays in the second-level cache while the rows pass.

use std::ops::Range;

use mxrs_core::{Compiled, Executable, KernelCall, Launch, PerAxis, Result};

use super::batch::{BatchAxis, Origin};
use super::epilogue::{EpilogueOperands, Finish};
use super::grid::{Extent, Grid, Task};
use super::lookahead::{Area, Lookahead};
use super::panels::Panels;
use super::tile::{self, Multiplication, TILE_ROWS};
use super::transpose::Transposition;
use super::weights::{Packing, Weights, WeightsOperand};
use crate::lanes::Lanes;
use crate::nest::{Loop, Nest};
use crate::operand::{Operand, Shared};
use crate::region::{MOST_POSITIONS, Regions, Runs, Side};
use crate::team;
use crate::work::{Blocks, Scratch, estimate, threads_for};
use mxrs_core::prefetch::CACHE_LINE;

/// The most lines in a block of a panel that was packed beforehand, and in one that a task packs. The second
/// is smaller because its source must wait in the cache too, often in few of the sets.
const PACKED_LINES: usize = 768;
const OWN_LINES: usize = 144;
/// The rows of a task, when there are many: enough for the next block of weights to arrive meanwhile.
const BLOCK_ROWS: usize = 16 * TILE_ROWS;
/// What a task reads and writes, when the weights stay in the cache.
const STREAMED_BYTES: usize = 64 << 10;
/// With so few rows the weights are not worth copying.
const FEW_ROWS: usize = 2 * TILE_ROWS;
/// Large weights that are read in place are crossed in bands of this many lines, each a stream that the
/// processor prefetches.
const BAND_LINES: usize = 16;
/// Weights of more bytes are never copied whole for a single launch.
const LARGEST_COPY: usize = 32 << 20;
/// What spans no more than this stays in the cache, wherever it lies.
const COMPACT_BYTES: usize = 256 << 10;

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
        let matrices = batch.iter().map(|axis| axis.count).product();
        let source = Source::choose::<L>(&weights, matrices, rows.positions(), call.steady_weights);
        let most_lines = match source {
            Source::InPlace if !is_compact::<L>(weights.depth, weights.depth_stride) => BAND_LINES,
            Source::PackedByTask => OWN_LINES,
            _ => PACKED_LINES,
        };
        let most_levels = most_lines / weights.taps.max(1);
        let unit = if most_levels.min(weights.depth) >= L::LEN { L::LEN } else { 1 };
        let levels = Blocks::new(weights.depth, most_levels, unit);
        let panels = Panels { lanes, batch, weights, levels, columns: weights.panels::<L>() };
        let (weights_operand, packer) = WeightsOperand::new(&call.inputs[1], &panels, call.steady_weights);

        let is_transposed = rows.as_line().is_some_and(|[row_stride, _]| row_stride == 1);
        let is_dense = input_stride == 1
            && rows.as_line() == Some([weights.depth, weights.columns].map(|len| len as isize));
        let driver = Driver {
            operations: estimate([
                matrices,
                rows.taps().max(rows.positions()).saturating_add(TILE_ROWS * weights.taps),
                weights.depth.max(1),
                weights.columns.div_ceil(L::LEN),
            ]),
            copies_input: is_transposed && weights.taps == 1 && !is_compact::<L>(levels.size, input_stride),
            streams_rows: is_dense
                && rows.positions() > MOST_POSITIONS
                && source != Source::PackedByTask
                && panels.packed_len() <= COMPACT_BYTES / size_of::<L::Item>(),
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
    fn choose<L: Lanes>(weights: &Weights, matrices: usize, rows: usize, steady: bool) -> Self {
        let is_aligned = weights.depth_stride.unsigned_abs().is_multiple_of(L::LEN);
        let suits = rows <= FEW_ROWS || is_aligned && is_compact::<L>(weights.depth, weights.depth_stride);
        let bytes = estimate([matrices, weights.depth, weights.columns, weights.taps, size_of::<L::Item>()]);
        if steady {
            Self::Packed
        } else if weights.taps == 1 && weights.column_stride == 1 && suits {
            Self::InPlace
        } else if rows <= MOST_POSITIONS || bytes > LARGEST_COPY {
            Self::PackedByTask
        } else {
            Self::Packed
        }
    }
}

fn is_compact<L: Lanes>(lines: usize, stride: isize) -> bool {
    estimate([lines, stride.unsigned_abs(), size_of::<L::Item>()]) <= COMPACT_BYTES
}

struct Driver<L> {
    panels: Panels<L>,
    source: Source,
    rows: Regions,
    input_stride: isize,
    /// Whether tasks transpose their rows into scratch memory, because each level lies on another page.
    copies_input: bool,
    /// Whether the weights stay in the cache, so that it is the input and the output that need prefetching.
    streams_rows: bool,
    operations: usize,
    input: Operand,
    weights: WeightsOperand,
    output: Operand,
    epilogue: EpilogueOperands,
}

/// What the tasks of one launch share.
struct Pass<T> {
    input: Shared<T>,
    weights: Shared<T>,
    output: Shared<T>,
    finish: Finish<T>,
    /// Where a seat's scratch has the copy of the input. A block of weights comes first.
    copy_start: usize,
}

/// One block of one panel.
#[derive(Clone, Copy)]
struct Block {
    matrix: usize,
    panel: usize,
    levels: usize,
}

impl<L: Lanes> Executable for Driver<L> {
    fn run(&self, launch: &Launch<'_>) -> Result<()> {
        let Panels { levels, columns, .. } = &self.panels;
        let (weights, _packed_now) = match self.source {
            // SAFETY: the operand was made with these panels.
            Source::Packed => unsafe { self.weights.packed(launch, &self.panels) }?,
            _ => (self.weights.locate(launch)?, None),
        };
        let packs = !self.is_ready(&columns.get(columns.count - 1));
        let pass = Pass {
            input: self.input.locate(&launch.inputs[0])?,
            weights,
            output: self.output.locate(&launch.outputs[0])?,
            finish: self.epilogue.locate(launch.inputs)?,
            copy_start: if packs { levels.size * self.panels.level_len() } else { 0 },
        };
        let threads = threads_for(self.operations);
        let grid = self.grid(threads);
        let copy_len = if self.copies_input { grid.most_rows() * self.copy_stride() } else { 0 };
        let scratch = Scratch::new(threads, pass.copy_start + copy_len)?;
        team::for_each_on(threads, grid.tasks(), &|seat, index| {
            let following = (index + 1 < grid.tasks()).then(|| grid.task(index + 1));
            // SAFETY: the operands were located, tasks write apart, and the scratch is this seat's.
            unsafe { self.run_task(&pass, &grid.task(index), following.as_ref(), scratch.area(seat)) };
        });
        Ok(())
    }
}

impl<L: Lanes> Driver<L> {
    fn grid(&self, threads: usize) -> Grid {
        let (Weights { depth, columns, taps, .. }, rows) = (self.panels.weights, self.rows.positions());
        let most_rows = if rows <= MOST_POSITIONS {
            MOST_POSITIONS
        } else if self.source == Source::PackedByTask {
            MOST_POSITIONS / TILE_ROWS * TILE_ROWS
        } else if self.streams_rows {
            (STREAMED_BYTES / size_of::<L::Item>() / (depth + columns)).clamp(4 * TILE_ROWS, 40 * TILE_ROWS)
        } else {
            BLOCK_ROWS
        };
        let extent = Extent { matrices: self.panels.matrices(), rows, panels: self.panels.columns.count };
        Grid::new(extent, most_rows, threads, if rows <= FEW_ROWS { 1 } else { 4 }, rows < columns * taps)
    }

    /// Whether a task can use the panel with these columns without packing it.
    fn is_ready(&self, columns: &Range<usize>) -> bool {
        self.source == Source::Packed
            || self.source == Source::InPlace && columns.len().is_multiple_of(L::LEN)
    }

    /// From row to row in a copy of the input; a line longer than a block, to spread over the cache's sets.
    fn copy_stride(&self) -> usize {
        self.panels.levels.size.next_multiple_of(L::LEN) + CACHE_LINE / size_of::<L::Item>()
    }

    /// `following` is the task that this thread will probably run next.
    unsafe fn run_task(
        &self,
        pass: &Pass<L::Item>,
        task: &Task,
        following: Option<&Task>,
        scratch: *mut L::Item,
    ) {
        let Panels { lanes, ref batch, levels: all_levels, columns: all_columns, .. } = self.panels;
        let (origin, width) = (Origin::of(task.matrix, batch), all_columns.size);
        let mut runs = Runs::default();
        runs.select(&self.rows, task.rows.clone());
        if self.copies_input {
            runs.restride(Side::Input, self.copy_stride());
        }
        let mut lookahead = match following {
            Some(following) if self.streams_rows => self.look_at_rows(pass, following),
            _ => Lookahead::idle(),
        };

        for (level_block, levels) in all_levels.iter().enumerate() {
            let is_last = level_block + 1 == all_levels.count;
            // SAFETY: the scratch has room for a copy of these rows.
            let (input, input_stride) = unsafe { self.input_block(pass, task, &origin, &levels, scratch) };
            for panel_number in task.panels.clone() {
                let block = Block { matrix: task.matrix, panel: panel_number, levels: level_block };
                // SAFETY: the scratch has room for a block.
                let (panel, line_stride) = unsafe { self.weights_block(pass, block, &origin, scratch) };
                if !self.streams_rows {
                    let next = match (panel_number + 1 < task.panels.end, is_last) {
                        (true, _) => Some(Block { panel: panel_number + 1, ..block }),
                        (false, false) => {
                            Some(Block { panel: task.panels.start, levels: level_block + 1, ..block })
                        }
                        (false, true) => following.map(|task| Block {
                            matrix: task.matrix,
                            panel: task.panels.start,
                            levels: 0,
                        }),
                    };
                    lookahead = self.look_at_block(pass, task, block, next);
                }

                let columns = all_columns.get(panel_number);
                let (output, tap_len) = (origin.output + columns.start as isize, levels.len() * width);
                let finish = if is_last { pass.finish } else { Finish::NOTHING };
                for (region, rows) in runs.iter() {
                    let [z, y, x] = region.taps.map(|Loop { count, strides: [input, tap] }| {
                        Loop::new(count, [input, tap * tap_len as isize])
                    });
                    let multiplication = Multiplication {
                        rows,
                        columns: columns.len(),
                        depth: Nest::new([z, y, x, Loop::new(levels.len(), [input_stride, line_stride])]),
                        input,
                        panel: panel.wrapping_add(region.first_tap * tap_len),
                        output: pass.output.get().wrapping_offset(output),
                        accumulate: level_block > 0,
                        finish: finish.at(origin.channel + columns.start, output),
                    };
                    // SAFETY: regions reach only what exists, and the panel has whole vectors.
                    unsafe { multiplication.run(lanes, &mut lookahead) };
                }
            }
        }
    }

    /// Where a task reads these levels of its rows, and the stride between levels.
    unsafe fn input_block(
        &self,
        pass: &Pass<L::Item>,
        task: &Task,
        origin: &Origin,
        levels: &Range<usize>,
        scratch: *mut L::Item,
    ) -> (*const L::Item, isize) {
        let input =
            pass.input.get().wrapping_offset(origin.input + levels.start as isize * self.input_stride);
        if !self.copies_input {
            return (input, self.input_stride);
        }
        let transposition = Transposition {
            source: input.wrapping_add(task.rows.start),
            row_stride: self.input_stride,
            rows: levels.len(),
            columns: task.rows.len(),
            target: scratch.wrapping_add(pass.copy_start),
            period: 1,
            strides: [self.copy_stride(), 0],
            pad: true,
        };
        // SAFETY: the rows are adjacent in the input, and the scratch has room for them.
        unsafe { transposition.run(self.panels.lanes) };
        (transposition.target, 1)
    }

    /// Where a task reads a block, and the stride between its lines.
    unsafe fn weights_block(
        &self,
        pass: &Pass<L::Item>,
        block: Block,
        origin: &Origin,
        scratch: *mut L::Item,
    ) -> (*const L::Item, isize) {
        let Panels { lanes, weights, levels, columns, .. } = self.panels;
        if self.source == Source::Packed {
            let start = self.panels.block_start(block.matrix, block.panel, block.levels);
            return (pass.weights.get().wrapping_add(start), columns.size as isize);
        }
        let (matrix, width) = (pass.weights.get().wrapping_offset(origin.weights), columns.size);
        let (levels, columns) = (levels.get(block.levels), columns.get(block.panel));
        if self.is_ready(&columns) {
            let start = levels.start as isize * weights.depth_stride + columns.start as isize;
            return (matrix.wrapping_offset(start), weights.depth_stride);
        }
        // SAFETY: the weights are as they were given, and the scratch has room for a block.
        unsafe { weights.pack(lanes, matrix, [levels, columns], width, scratch) };
        (scratch, width as isize)
    }

    /// Fetches the weights and the output of the next block, while `block` is in use.
    fn look_at_block(
        &self,
        pass: &Pass<L::Item>,
        task: &Task,
        block: Block,
        next: Option<Block>,
    ) -> Lookahead {
        let Panels { ref batch, weights, levels, columns, .. } = self.panels;
        let Some(next) = next else {
            return Lookahead::idle();
        };
        let origin = Origin::of(next.matrix, batch);
        let (next_levels, next_columns) = (levels.get(next.levels), columns.get(next.panel));
        let mut areas = [Area::default(); 3];
        areas[0] = match self.source {
            Source::Packed => {
                let start = self.panels.block_start(next.matrix, next.panel, next.levels);
                Area::new(pass.weights.get().wrapping_add(start), next_levels.len() * self.panels.level_len())
            }
            Source::InPlace if task.rows.len() <= FEW_ROWS => return Lookahead::idle(),
            _ => weights.area(
                pass.weights.get().wrapping_offset(origin.weights),
                [next_levels, next_columns.clone()],
            ),
        };
        if let Some([_, stride]) = self.rows.as_line() {
            let offset = origin.output + task.rows.start as isize * stride + next_columns.start as isize;
            let area = |first: *const L::Item| {
                Area::strided(first.wrapping_offset(offset), next_columns.len(), stride, task.rows.len())
            };
            if next.levels == 0 {
                areas[1] = area(pass.output.get());
            }
            if next.levels + 1 == levels.count {
                areas[2] = pass.finish.residual().map(area).unwrap_or_default();
            }
        }
        // Positions at an edge have fewer taps, so aim to finish a little early.
        let steps = tile::steps(task.rows.len(), levels.get(block.levels).len() * weights.taps);
        Lookahead::new(areas, steps * 7 / 8)
    }

    /// Fetches all that the following task reads and writes, in the time that a task takes.
    fn look_at_rows(&self, pass: &Pass<L::Item>, following: &Task) -> Lookahead {
        let (Weights { depth, columns, .. }, rows) = (self.panels.weights, &following.rows);
        let origin = Origin::of(following.matrix, &self.panels.batch);
        let area = |first: *const L::Item, origin: isize, len: usize| {
            Area::new(first.wrapping_offset(origin).wrapping_add(rows.start * len), rows.len() * len)
        };
        let areas = [
            area(pass.input.get(), origin.input, depth),
            area(pass.output.get(), origin.output, columns),
            pass.finish.residual().map(|residual| area(residual, origin.output, columns)).unwrap_or_default(),
        ];
        Lookahead::new(areas, following.panels.len() * tile::steps(rows.len(), depth))
    }
}
