//! The convolution itself, which with turned filters is also its adjoint.
//!
//! A task transforms the patches of a few tiles, and then for each of its panels multiplies at every point
//! and transforms back, so that nothing but the weights passes through memory.

use std::ops::Range;

use mxrs_core::{Compiled, Executable, KernelCall, Launch, Result};
use smallvec::SmallVec;

use super::Problem;
use super::filters::{Filters, STAGED_LEVELS};
use super::tiling::{Images, Patches, Planes, Tiling};
use super::transform::Transform;
use crate::lanes::{Float, Lanes};
use crate::matmul::epilogue::{EpilogueOperands, Finish};
use crate::matmul::grid::{Extent, Grid, Task};
use crate::matmul::lookahead::{Area, Lookahead};
use crate::matmul::tile::{self, Multiplication};
use crate::matmul::weights::{Weights, WeightsOperand};
use crate::nest::{Loop, Nest, Offsets};
use crate::operand::{Operand, Shared};
use crate::team;
use crate::work::{Blocks, Scratch, estimate, threads_for};

/// The points of all a task's tiles. With fewer the weights cannot arrive in time, and more leave the cache.
const PATCH_POINTS: usize = 36 * 36;
/// The levels of a panel that a task transforms for itself at once.
const OWN_LEVELS: usize = 2 * STAGED_LEVELS;

pub fn compile<L: Lanes, const TILE: usize>(
    lanes: L,
    problem: &Problem,
    weights: Weights,
    epilogue: EpilogueOperands,
    call: &KernelCall<'_>,
) -> Compiled {
    let filters =
        Filters::<L, TILE> { lanes, weights, turned: problem.is_adjoint, columns: weights.panels::<L>() };
    let (weights, packer) = WeightsOperand::new(&call.inputs[1], &filters, call.steady_weights);
    let driver = Driver {
        filters,
        tiling: Tiling::new(problem.batch, &problem.output),
        images: [problem.input, problem.output],
        zeros: vec![L::Item::ZERO; problem.input.channels],
        input: Operand::new(&call.inputs[0]),
        weights,
        output: Operand::new(&call.outputs[0]),
        epilogue,
    };
    Compiled { executable: Box::new(driver), packer }
}

struct Driver<L: Lanes, const TILE: usize> {
    filters: Filters<L, TILE>,
    tiling: Tiling<TILE>,
    /// The input and the output.
    images: [Images; 2],
    zeros: Vec<L::Item>,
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
    patches: Planes,
    /// The blocks in which tasks transform the filters themselves, if they do.
    own_filters: Option<(Blocks, Planes)>,
    /// Where a seat's scratch has the products, the filters and their stage. The patches come first.
    starts: [usize; 3],
}

impl<L: Lanes, const TILE: usize> Executable for Driver<L, TILE> {
    fn run(&self, launch: &Launch<'_>) -> Result<()> {
        let Filters { weights: Weights { depth, columns, .. }, columns: panels, .. } = self.filters;
        let (points, tiles) = (Tiling::<TILE>::POINTS, self.tiling.tiles());
        let threads = threads_for(estimate([points, tiles, depth, columns / L::LEN]));
        let extent = Extent { matrices: 1, rows: tiles, panels: panels.count };
        let most_tiles = PATCH_POINTS / points;
        // Tasks that share tiles each transform them, so one task for each thread is enough.
        let grid = Grid::new(extent, most_tiles, threads, 1, tiles < columns);

        let is_shared = self.weights.is_packed || tiles > most_tiles;
        let (weights, _packed_now) = match is_shared {
            // SAFETY: the operand was made with these filters.
            true => unsafe { self.weights.packed(launch, &self.filters) }?,
            false => (self.weights.locate(launch)?, None),
        };
        let levels = Blocks::new(depth, OWN_LEVELS, STAGED_LEVELS);
        let own_filters = (!is_shared).then(|| (levels, Planes::new(levels.size, panels.size)));
        let patches = Planes::new(grid.most_rows(), depth.next_multiple_of(L::LEN));
        let products = points * patches.stride;
        let filters = products + grid.most_rows() * points * panels.size;
        let stage = filters + own_filters.map_or(0, |(_, planes)| points * planes.stride);
        let scratch = Scratch::new(threads, stage + self.filters.stage_len())?;
        let pass = Pass {
            input: self.input.locate(&launch.inputs[0])?,
            weights,
            output: self.output.locate(&launch.outputs[0])?,
            finish: self.epilogue.locate(launch.inputs)?,
            patches,
            own_filters,
            starts: [products, filters, stage],
        };
        team::for_each_on(threads, grid.tasks(), &|seat, task| {
            // SAFETY: the operands were located, tasks write apart, and the scratch is this seat's.
            unsafe { self.run_task(&pass, &grid.task(task), scratch.area(seat)) };
        });
        Ok(())
    }
}

impl<L: Lanes, const TILE: usize> Driver<L, TILE> {
    unsafe fn run_task(&self, pass: &Pass<L::Item>, task: &Task, scratch: *mut L::Item) {
        let Filters { lanes, weights: Weights { depth, .. }, columns: panels, .. } = self.filters;
        let (points, width) = (Tiling::<TILE>::POINTS, panels.size);
        let [products, own_filters, stage] = pass.starts.map(|start| scratch.wrapping_add(start));
        let patches = Patches {
            images: &self.images[0],
            source: pass.input.get(),
            channels: depth,
            zeros: &self.zeros,
            tiles: task.rows.clone(),
            planes: pass.patches,
            target: scratch,
        };
        // SAFETY: the input was located, and the planes have a line for each tile.
        unsafe { patches.transform_input(lanes, &self.tiling) };

        let row =
            |tile: usize| [tile * pass.patches.width, tile * points * width].map(|offset| offset as isize);
        let rows: SmallVec<[Offsets; 128]> = (0..task.rows.len()).map(row).collect();
        for panel in task.panels.clone() {
            let columns = panels.get(panel);
            let multiply = |levels: Range<usize>, filters: *const L::Item, planes: Planes, next: Area| {
                let mut lookahead = Lookahead::new([next], points * tile::steps(rows.len(), levels.len()));
                let depth = Nest::new([Loop::new(levels.len(), [1, width as isize])]);
                for point in 0..points {
                    let multiplication = Multiplication {
                        rows: &rows,
                        columns: columns.len().next_multiple_of(L::LEN),
                        depth,
                        input: scratch.wrapping_add(point * pass.patches.stride + levels.start),
                        panel: filters.wrapping_add(point * planes.stride),
                        output: products.wrapping_add(point * width),
                        accumulate: levels.start > 0,
                        finish: Finish::NOTHING,
                    };
                    // SAFETY: the patches and these levels of the filters are transformed, and the products
                    // fit.
                    unsafe { multiplication.run(lanes, &mut lookahead) };
                }
            };
            if let Some((blocks, planes)) = pass.own_filters {
                for (block, levels) in blocks.iter().enumerate() {
                    let next = match block + 1 < blocks.count {
                        true => [blocks.get(block + 1), columns.clone()],
                        false => [blocks.get(0), panels.get((panel + 1) % panels.count)],
                    };
                    let part = [levels.clone(), columns.clone()];
                    // SAFETY: the weights are as they were given, and the scratch has room for a block.
                    unsafe { self.filters.transform(pass.weights.get(), part, planes, own_filters, stage) };
                    multiply(
                        levels,
                        own_filters,
                        planes,
                        self.filters.weights.area(pass.weights.get(), next),
                    );
                }
            } else {
                let (planes, len) = (self.filters.planes(), self.filters.panel_len());
                let filters = pass.weights.get().wrapping_add(panel * len);
                multiply(0..depth, filters, planes, Area::new(filters.wrapping_add(planes.stride), len));
            }
            // SAFETY: the products are complete, and these tiles and columns are this task's.
            unsafe { self.write(pass, products, task.rows.clone(), columns) };
        }
    }

    /// Transforms `[tile][point][column]` into the output.
    #[inline(never)]
    unsafe fn write(
        &self,
        pass: &Pass<L::Item>,
        products: *const L::Item,
        tiles: Range<usize>,
        columns: Range<usize>,
    ) {
        let (lanes, width, images, finish) =
            (self.filters.lanes, self.filters.columns.size, self.images[1], pass.finish);
        let output = pass.output.get();
        lanes.vectorize(
            #[inline(always)]
            || {
                for (line, tile) in tiles.enumerate() {
                    let (image, [top, left]) = self.tiling.corner(tile);
                    // Pixels beyond the edge are finished like the last one inside, and then dropped.
                    let inside = TILE.min((images.lens[1] - left as usize).div_ceil(images.spacings[1]));
                    let across: [usize; TILE] = std::array::from_fn(|pixel| {
                        pixel.min(inside - 1) * images.spacings[1] * images.channels
                    });
                    for channel in columns.clone().step_by(L::LEN) {
                        let products = products
                            .wrapping_add(line * Tiling::<TILE>::POINTS * width + channel - columns.start);
                        let part = lanes.part(columns.end - channel);
                        Transform::Output.apply::<L, TILE>(
                            lanes,
                            #[inline(always)]
                            // SAFETY: the products have every point.
                            |point| unsafe { lanes.load(products.add(point * width)) },
                            #[inline(always)]
                            |row, vectors| {
                                let row = top + (row * images.spacings[0]) as isize;
                                let Some(start) = images.offset(image, [row, left]) else {
                                    return;
                                };
                                let (mut sums, mut offsets) = ([[lanes.zero()]; TILE], [0; TILE]);
                                for pixel in 0..TILE {
                                    (sums[pixel], offsets[pixel]) =
                                        ([vectors[pixel]], (start + across[pixel]) as isize);
                                }
                                // SAFETY: every offset is a pixel of the output. The last store to each
                                // counts.
                                unsafe {
                                    finish.apply(lanes, &mut sums, offsets, channel, part);
                                    for ([sum], offset) in sums.iter().zip(&offsets).rev() {
                                        lanes.store_part(output.offset(*offset).add(channel), part, *sum);
                                    }
                                }
                            },
                        );
                    }
                }
            },
        );
    }
}
