//! How a batch of products is cut into tasks.

use std::ops::Range;

use super::tile::TILE_ROWS;
use crate::work::even_piece;

/// What there is to cut.
#[derive(Clone, Copy)]
pub struct Extent {
    pub matrices: usize,
    pub rows: usize,
    pub panels: usize,
}

pub struct Task {
    pub matrix: usize,
    pub rows: Range<usize>,
    pub panels: Range<usize>,
}

pub struct Grid {
    extent: Extent,
    pub row_blocks: usize,
    panel_groups: usize,
    /// Whether neighbouring tasks, which tend to run on one thread, share panels rather than rows.
    share_panels: bool,
}

impl Grid {
    /// Cuts the rows into blocks of about `most_rows`, then the panels, and then the rows further, until
    /// there are `tasks_per_thread`, or at least the same number for each thread.
    pub fn new(
        extent: Extent,
        most_rows: usize,
        threads: usize,
        tasks_per_thread: usize,
        share_panels: bool,
    ) -> Self {
        let row_blocks = extent.rows.div_ceil(most_rows);
        let mut grid = Self { extent, row_blocks, panel_groups: 1, share_panels };
        if threads > 1 {
            let is_even = |grid: &Self| grid.tasks().is_multiple_of(threads) || grid.tasks() >= 8 * threads;
            let wanted = (tasks_per_thread * threads).div_ceil(grid.tasks());
            let is_fair =
                |groups: &usize| extent.panels.is_multiple_of(*groups) || extent.panels >= 4 * groups;
            grid.panel_groups = (wanted..extent.panels).find(is_fair).unwrap_or(extent.panels);
            while !is_even(&grid) && grid.row_blocks < extent.rows / (2 * TILE_ROWS) {
                grid.row_blocks += 1;
            }
        }
        grid
    }

    pub fn tasks(&self) -> usize {
        self.extent.matrices * self.row_blocks * self.panel_groups
    }

    /// No task has more rows.
    pub fn most_rows(&self) -> usize {
        (self.extent.rows.div_ceil(TILE_ROWS).div_ceil(self.row_blocks) * TILE_ROWS).min(self.extent.rows)
    }

    pub fn task(&self, index: usize) -> Task {
        let per_matrix = self.row_blocks * self.panel_groups;
        let (matrix, index) = (index / per_matrix, index % per_matrix);
        let (block, group) = match self.share_panels {
            true => (index % self.row_blocks, index / self.row_blocks),
            false => (index / self.panel_groups, index % self.panel_groups),
        };
        let tiles = even_piece(self.extent.rows.div_ceil(TILE_ROWS), self.row_blocks, block);
        let rows = tiles.start * TILE_ROWS..self.extent.rows.min(tiles.end * TILE_ROWS);
        Task { matrix, rows, panels: even_piece(self.extent.panels, self.panel_groups, group) }
    }
}
