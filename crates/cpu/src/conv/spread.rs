//! The adjoint of a convolution with too few channels to fill its vectors.
//!
//! The pixels of one row of a window are adjacent in `x`, so together they make the columns of a product. Each
//! position of `dy` along a line gives one such row, and these are added where they overlap.

use std::ops::Range;

use mxrs_core::{Compiled, Executable, KernelCall, Launch, Result};
use smallvec::SmallVec;

use crate::lanes::{Float, Lanes};
use crate::matmul::epilogue::Finish;
use crate::matmul::lookahead::Lookahead;
use crate::matmul::tile::{Multiplication, TILE_ROWS};
use crate::matmul::weights::{Packing, Weights, WeightsOperand};
use crate::nest::{Loop, Nest, Offsets};
use crate::operand::{Operand, Shared};
use crate::region::{Regions, Runs, Side};
use crate::team;
use crate::window::{Axis, Geometry};
use crate::work::{Blocks, Scratch, estimate, threads_for};

/// The positions that are multiplied before they are added up.
const CHUNK: usize = 16 * TILE_ROWS;
/// Positions this far apart are added one after another, since a load waits for a store that it partly overlaps.
const APART: usize = 8;
/// A line belongs to one thread.
const FEWEST_LINES: usize = 8;
/// A deeper panel would leave the second-level cache.
const MOST_DEPTH: usize = 2048;
/// Adding up a vector, in steps of the product.
const ADDING_COST: usize = 8;

/// Whether this is clearly less work than a product with a column for each channel.
pub fn pays<L: Lanes>(geometry: &Geometry) -> bool {
    let Geometry { batch, x_channels, y_channels, axes: [z, y, x] } = *geometry;
    let depth = estimate([y_channels, z.size, y.size]);
    let suits = (x.dilation == 1 && x.stride.max(x.padding) <= x.size && x.y_len > 0)
        && (depth <= MOST_DEPTH && estimate([batch, z.x_len, y.x_len]) >= FEWEST_LINES);
    let steps = depth.div_ceil(estimate([z.stride, y.stride]));
    suits
        && estimate([5, (x_channels * x.size).div_ceil(L::LEN), steps + ADDING_COST])
            < estimate([4, x_channels.div_ceil(L::LEN) * x.size, steps])
}

/// For one group, and a geometry for which it [`pays`].
pub fn compile<L: Lanes>(lanes: L, geometry: &Geometry, weights: Weights, call: &KernelCall<'_>) -> Compiled {
    let [z, y, x] = geometry.axes;
    let columns = Blocks::new(weights.columns * x.size, L::TILE_VECTORS * L::LEN, L::LEN);
    let packing = ByRow { lanes, weights, row_taps: x.size, columns };
    let (weights, packer) = WeightsOperand::new(&call.inputs[1], &packing, call.steady_weights);
    let along = Axis { x_len: x.y_len, y_len: x.y_len, ..Axis::POINT };
    let spread = Spread {
        packing,
        regions: Geometry { x_channels: 1, axes: [z, y, along], ..*geometry }.adjoint(),
        line: x,
        input: Operand::new(&call.inputs[0]),
        weights,
        output: Operand::new(&call.outputs[0]),
    };
    Compiled { executable: Box::new(spread), packer }
}

/// Weights arranged as `[panel][row of the window][filter][column]`, where columns are taps of channels.
#[derive(Clone)]
struct ByRow<L> {
    lanes: L,
    weights: Weights,
    row_taps: usize,
    columns: Blocks,
}

impl<L> ByRow<L> {
    fn row_len(&self) -> usize {
        self.weights.depth * self.columns.size
    }

    fn panel_len(&self) -> usize {
        self.weights.taps / self.row_taps * self.row_len()
    }
}

impl<L: Lanes> Packing for ByRow<L> {
    type Item = L::Item;

    fn packed_len(&self) -> usize {
        self.columns.count * self.panel_len()
    }

    fn format(&self) -> Vec<usize> {
        self.weights.format("by row", &[self.row_taps, self.columns.size])
    }

    unsafe fn pack_all(&self, weights: Shared<L::Item>, packed: Shared<L::Item>) -> Result<()> {
        let Weights { depth: filters, columns: channels, taps, .. } = self.weights;
        let mut target = packed.get();
        for columns in self.columns.iter() {
            let offsets: Vec<usize> =
                columns.map(|column| column % channels * taps + column / channels).collect();
            for row in (0..taps).step_by(self.row_taps) {
                for filter in 0..filters {
                    let source = weights.get().wrapping_add(filter * channels * taps + row);
                    for column in 0..self.columns.size {
                        // SAFETY: each offset is a tap of this row of this filter, and `packed_len` items are written.
                        unsafe {
                            target.write(
                                offsets.get(column).map_or(L::Item::ZERO, |&offset| *source.add(offset)),
                            );
                            target = target.add(1);
                        }
                    }
                }
            }
        }
        Ok(())
    }
}

struct Spread<L> {
    packing: ByRow<L>,
    /// A position for each line of `x` and each window along it. Its output offset is its number.
    regions: Regions,
    line: Axis,
    input: Operand,
    weights: WeightsOperand,
    output: Operand,
}

impl<L: Lanes> Executable for Spread<L> {
    fn run(&self, launch: &Launch<'_>) -> Result<()> {
        // SAFETY: the operand was made with this packing.
        let (weights, _packed_now) = unsafe { self.weights.packed(launch, &self.packing) }?;
        let operands =
            [self.input.locate(&launch.inputs[0])?, weights, self.output.locate(&launch.outputs[0])?];
        let ByRow { weights: Weights { depth, .. }, columns, .. } = self.packing;
        let threads = threads_for(estimate([self.regions.taps(), depth, columns.len.div_ceil(L::LEN)]));
        let tasks = Blocks::new(self.regions.positions(), CHUNK, self.line.y_len);
        let scratch = Scratch::new(threads, CHUNK * columns.size)?;
        team::for_each_on(threads, tasks.count, &|seat, task| {
            let positions = tasks.get(task);
            for start in positions.clone().step_by(CHUNK) {
                // SAFETY: the operands were located, a task has whole lines, and the scratch is this seat's.
                unsafe {
                    self.run_chunk(operands, start..positions.end.min(start + CHUNK), scratch.area(seat))
                };
            }
        });
        Ok(())
    }
}

impl<L: Lanes> Spread<L> {
    /// The earlier positions of its first line must be done.
    unsafe fn run_chunk(
        &self,
        [dy, weights, dx]: [Shared<L::Item>; 3],
        positions: Range<usize>,
        scratch: *mut L::Item,
    ) {
        let ByRow { lanes, weights: Weights { depth: filters, columns: channels, .. }, columns, .. } =
            self.packing;
        let Axis { x_len, y_len, stride, padding, .. } = self.line;
        let (mut runs, line_len) = (Runs::default(), x_len * channels);
        runs.select(&self.regions, positions);
        // Each position's line, and where in that its window starts.
        let mut windows = SmallVec::<[(*mut L::Item, isize); CHUNK]>::new();
        for &[_, number] in runs.iter().flat_map(|(_, run)| run) {
            let (line, window) =
                (dx.get().wrapping_add(number as usize / y_len * line_len), number as usize % y_len);
            if window == 0 {
                // SAFETY: the line is this task's.
                unsafe { line.write_bytes(0, line_len) };
            }
            windows.push((line, ((window * stride) as isize - padding as isize) * channels as isize));
        }
        runs.restride(Side::Output, columns.size);

        for (panel, columns) in columns.iter().enumerate() {
            for (region, rows) in runs.iter() {
                let row_len = self.packing.row_len();
                let [z, y, _] = region.taps.map(|Loop { count, strides: [input, row] }| {
                    Loop::new(count, [input, row * row_len as isize])
                });
                let each_filter: Offsets = [1, self.packing.columns.size as isize];
                let multiplication = Multiplication {
                    rows,
                    columns: columns.len().next_multiple_of(L::LEN),
                    depth: Nest::new([z, y, Loop::new(filters, each_filter)]),
                    input: dy.get(),
                    panel: weights
                        .get()
                        .wrapping_add(panel * self.packing.panel_len() + region.first_tap * row_len),
                    output: scratch,
                    accumulate: false,
                    finish: Finish::NOTHING,
                };
                // SAFETY: regions reach only what exists, and the panel and the scratch have whole vectors.
                unsafe { multiplication.run(lanes, &mut Lookahead::idle()) };
            }
            // SAFETY: the scratch holds these columns of each window, whose lines are this task's.
            unsafe { self.add_up(scratch, &windows, columns, line_len) };
        }
    }

    unsafe fn add_up(
        &self,
        products: *const L::Item,
        windows: &[(*mut L::Item, isize)],
        columns: Range<usize>,
        line_len: usize,
    ) {
        let (lanes, width) = (self.packing.lanes, self.packing.columns.size);
        lanes.vectorize(
            #[inline(always)]
            || {
                for phase in 0..APART {
                    for index in (phase..windows.len()).step_by(APART) {
                        let (line, start) = windows[index];
                        let first = start + columns.start as isize;
                        let end = (first + columns.len() as isize).min(line_len as isize);
                        for at in (first.max(0)..end).step_by(L::LEN) {
                            let part = lanes.part((end - at) as usize);
                            // SAFETY: the part is inside both the line and the window's columns.
                            unsafe {
                                let term =
                                    lanes.load_part(products.add(index * width).offset(at - first), part);
                                let sum = lanes.add(lanes.load_part(line.offset(at), part), term);
                                lanes.store_part(line.offset(at), part, sum);
                            }
                        }
                    }
                }
            },
        );
    }
}
