//! The packed weights of a matrix product or a direct convolution.

use mxrs_core::{PerAxis, Result};

use super::batch::{BatchAxis, Origin};
use super::weights::{Packing, Weights};
use crate::lanes::Lanes;
use crate::operand::Shared;
use crate::team;
use crate::work::{Blocks, estimate, threads_for};

/// Weights arranged as `[matrix][panel][block][tap][level][column]`.
#[derive(Clone)]
pub struct Panels<L> {
    pub lanes: L,
    pub batch: PerAxis<BatchAxis>,
    pub weights: Weights,
    pub levels: Blocks,
    pub columns: Blocks,
}

impl<L: Lanes> Panels<L> {
    pub fn matrices(&self) -> usize {
        self.batch.iter().map(|axis| axis.count).product()
    }

    /// The items of one level of a panel.
    pub fn level_len(&self) -> usize {
        self.weights.taps * self.columns.size
    }

    pub fn block_start(&self, matrix: usize, panel: usize, block: usize) -> usize {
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
        self.weights
            .format("panels", &[self.columns.size, self.levels.size])
            .into_iter()
            .chain(batch)
            .collect()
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
