//! Filters, transformed into panels.

use std::ops::Range;

use mxrs_core::Result;

use super::tiling::{Planes, Tiling, store_row};
use super::transform::Transform;
use crate::lanes::Lanes;
use crate::matmul::weights::{Packing, Weights};
use crate::operand::Shared;
use crate::team;
use crate::work::{Blocks, Scratch, threads_for};

/// Levels of depth that are packed at once, before they are transformed.
pub const STAGED_LEVELS: usize = 16;

/// Weights arranged as `[panel][point][level][column]`.
#[derive(Clone)]
pub struct Filters<L, const TILE: usize> {
    pub lanes: L,
    pub weights: Weights,
    /// Whether each filter is turned by half a circle, as the adjoint needs it.
    pub turned: bool,
    pub columns: Blocks,
}

impl<L: Lanes, const TILE: usize> Filters<L, TILE> {
    /// Those of a whole panel.
    pub fn planes(&self) -> Planes {
        Planes::new(self.weights.depth, self.columns.size)
    }

    pub fn panel_len(&self) -> usize {
        Tiling::<TILE>::POINTS * self.planes().stride
    }

    pub fn stage_len(&self) -> usize {
        9 * STAGED_LEVELS * self.columns.size
    }

    /// Writes some levels of a panel to the start of each of the planes at `target`.
    ///
    /// # Safety
    /// `origin` must be the weights, and the planes and `stage_len` items of `stage` must be writable.
    #[inline(never)]
    pub unsafe fn transform(
        &self,
        origin: *const L::Item,
        [levels, columns]: [Range<usize>; 2],
        planes: Planes,
        target: *mut L::Item,
        stage: *mut L::Item,
    ) {
        let (lanes, width) = (self.lanes, self.columns.size);
        for first in levels.clone().step_by(STAGED_LEVELS) {
            let staged = first..levels.end.min(first + STAGED_LEVELS);
            // SAFETY: the caller's promise.
            unsafe { self.weights.pack(lanes, origin, [staged.clone(), columns.clone()], width, stage) };
            let tap_len = (staged.len() * width) as isize;
            let (first_tap, tap_stride) = if self.turned { (8 * tap_len, -tap_len) } else { (0, tap_len) };
            let target = target.wrapping_add((first - levels.start) * width);
            lanes.vectorize(
                #[inline(always)]
                || {
                    for line in (0..staged.len() * width).step_by(width) {
                        for at in (line..line + columns.len()).step_by(L::LEN) {
                            Transform::Filter.apply::<L, TILE>(
                                lanes,
                                #[inline(always)]
                                // SAFETY: all nine taps were staged above.
                                |tap| unsafe {
                                    lanes.load(stage.offset(first_tap + tap as isize * tap_stride).add(at))
                                },
                                #[inline(always)]
                                // SAFETY: the planes have these levels and columns.
                                |row, vectors| unsafe {
                                    store_row(lanes, target.add(at), planes.stride, row, vectors)
                                },
                            );
                        }
                    }
                },
            );
        }
    }
}

impl<L: Lanes, const TILE: usize> Packing for Filters<L, TILE> {
    type Item = L::Item;

    fn packed_len(&self) -> usize {
        self.columns.count * self.panel_len()
    }

    fn format(&self) -> Vec<usize> {
        self.weights.format("winograd", &[TILE, self.columns.size, self.turned.into()])
    }

    unsafe fn pack_all(&self, weights: Shared<L::Item>, packed: Shared<L::Item>) -> Result<()> {
        let levels = Blocks::new(self.weights.depth, 2 * STAGED_LEVELS, STAGED_LEVELS);
        let threads = threads_for(self.packed_len() / L::LEN * 8);
        let stages = Scratch::new(threads, self.stage_len())?;
        team::for_each_on(threads, self.columns.count * levels.count, &|seat, task| {
            let (panel, levels) = (task / levels.count, levels.get(task % levels.count));
            let target =
                packed.get().wrapping_add(panel * self.panel_len() + levels.start * self.columns.size);
            // SAFETY: each task has its own levels of a panel, and its seat's stage.
            unsafe {
                self.transform(
                    weights.get(),
                    [levels, self.columns.get(panel)],
                    self.planes(),
                    target,
                    stages.area(seat),
                )
            };
        });
        Ok(())
    }
}
