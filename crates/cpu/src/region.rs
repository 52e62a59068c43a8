//! The positions of an output, grouped so that all in a group read their input in the same pattern.
//!
//! Near the edge of an image, and between the strides of an adjoint, a window has fewer taps. Treating each
//! such group as a dense problem of its own needs no padded copy, no test per tap, and no product with zero.

use std::ops::Range;

use smallvec::SmallVec;

use crate::nest::{Loop, Nest, Offsets};
use crate::team;
use crate::work::{estimate, even_piece, threads_for};

/// The most positions that one task takes.
pub const MOST_POSITIONS: usize = 256;

#[derive(Clone, Debug)]
pub struct Region {
    /// Of the first position: where its first tap is in the input, and where it is in the output.
    pub start: Offsets,
    /// Through the input and the output.
    pub positions: Nest,
    /// The first tap's number in the whole window, in row-major order.
    pub first_tap: usize,
    /// Through the input and the numbers of the taps.
    pub taps: [Loop; 3],
}

/// Regions whose positions are numbered one after another.
#[derive(Debug, Default)]
pub struct Regions {
    /// Each with the number that follows its last position.
    list: Vec<(usize, Region)>,
}

impl FromIterator<Region> for Regions {
    fn from_iter<I: IntoIterator<Item = Region>>(regions: I) -> Self {
        let mut end = 0;
        let numbered = regions.into_iter().map(|region| {
            end += region.positions.steps();
            (end, region)
        });
        Self { list: numbered.collect() }
    }
}

impl Regions {
    pub fn positions(&self) -> usize {
        self.list.last().map_or(0, |(end, _)| *end)
    }

    /// From each position to the next, if they all lie on one line from the origin, and have one tap.
    pub fn as_line(&self) -> Option<Offsets> {
        let [(_, region)] = &self.list[..] else {
            return None;
        };
        let is_plain = region.start == [0, 0] && region.taps.iter().all(|taps| taps.count == 1);
        region.positions.as_line().filter(|_| is_plain)
    }

    /// The taps of all positions together.
    pub fn taps(&self) -> usize {
        let taps = |Region { positions, taps: [z, y, x], .. }: &Region| {
            estimate([positions.steps(), z.count, y.count, x.count])
        };
        self.list.iter().map(|(_, region)| taps(region)).fold(0, usize::saturating_add)
    }

    /// Calls `work` in parallel on runs that together hold every position once, given how many vector
    /// operations one tap costs.
    pub fn for_each_run(&self, tap_cost: usize, work: &(dyn Fn(&Region, &[Offsets]) + Sync)) {
        let positions = self.positions();
        let threads = threads_for(estimate([self.taps().max(positions), tap_cost]));
        let wanted = if threads == 1 { 1 } else { 4 * threads };
        let tasks = positions.div_ceil(MOST_POSITIONS).max(wanted).min(positions);
        team::for_each_on(threads, tasks, &|_, task| {
            let mut runs = Runs::default();
            runs.select(self, even_piece(positions, tasks, task));
            runs.iter().for_each(|(region, offsets)| work(region, offsets));
        });
    }
}

/// Which of a position's two offsets is meant.
#[derive(Clone, Copy)]
pub enum Side {
    Input,
    Output,
}

/// Some consecutive positions, with their offsets spelled out.
#[derive(Default)]
pub struct Runs<'a> {
    offsets: SmallVec<[Offsets; MOST_POSITIONS]>,
    runs: SmallVec<[(&'a Region, Range<usize>); 16]>,
}

impl<'a> Runs<'a> {
    pub fn select(&mut self, regions: &'a Regions, positions: Range<usize>) {
        self.offsets.clear();
        self.runs.clear();
        let skipped = regions.list.partition_point(|(end, _)| *end <= positions.start);
        for (end, region) in &regions.list[skipped..] {
            let start = end - region.positions.steps();
            if start >= positions.end {
                break;
            }
            let listed = self.offsets.len();
            let steps = positions.start.saturating_sub(start)..positions.end.min(*end) - start;
            region.positions.list(region.start, steps, &mut self.offsets);
            self.runs.push((region, listed..self.offsets.len()));
        }
    }

    /// For an operand that is in scratch memory instead, where the positions lie `stride` apart from its start.
    pub fn restride(&mut self, side: Side, stride: usize) {
        for (index, offsets) in self.offsets.iter_mut().enumerate() {
            offsets[side as usize] = (index * stride) as isize;
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'a Region, &[Offsets])> {
        self.runs.iter().map(|(region, run)| (*region, &self.offsets[run.clone()]))
    }
}
