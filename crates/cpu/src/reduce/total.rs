//! Sums, products, maxima and minima.
//!
//! Reduced columns are folded tile by tile, the tiles of a group pass through a [`Cascade`], and reduced rows
//! are folded last. When groups are too few to occupy the team, each is cut into parts. The cuts depend on
//! the shape alone, so the number of threads never changes a result.

use std::ops::Range;

use mxrs_core::prefetch::{Span, Upcoming};
use mxrs_core::{BinaryOp, Error, Executable, Launch, Number, Result, Storage};

use super::Walk;
use super::cascade::{Cascade, Combiner};
use crate::operand::Shared;
use crate::routines::{self, Fold, Routine, Source};
use crate::tiles::{
    Cursor, Extent, FETCHED_PER_COST, Mover, Origins, Plane, TASK_COST, share, share_out, with_scratch,
};

/// Groups are cut until there are this many pieces of work.
const ENOUGH_PARTS: usize = 64;
/// A part has this many elements for each of its partial result, or it would spend too much of its time on that.
const LEAST_SHRINKAGE: usize = 32;

pub fn compile(walk: Walk, op: BinaryOp) -> Result<Box<dyn Executable>> {
    let (arithmetic, size) = (walk.arithmetic, walk.arithmetic.size());
    let fold =
        routines::fold(op, arithmetic).ok_or_else(|| Error::internal(format!("{op:?} does not reduce")))?;
    let vector = walk.grid.tile.rows * walk.kept(walk.grid.tile).columns;
    let least_tiles = (LEAST_SHRINKAGE * vector).div_ceil(walk.grid.tile.elements());
    let worthwhile = (walk.cost() / walk.groups / TASK_COST).min(walk.tiles_per_group / least_tiles);
    let parts = ENOUGH_PARTS.div_ceil(walk.groups).min(worthwhile).max(1);
    Ok(Box::new(Total {
        combiner: Combiner { isa: walk.isa, routine: routines::binary(op, arithmetic).0, size },
        fold,
        narrow: (walk.output_dtype != arithmetic).then(|| routines::convert(arithmetic, walk.output_dtype)),
        parts,
        depth: Cascade::depth_for(walk.tiles_per_group.div_ceil(parts)),
        vector_bytes: (vector * size.max(walk.output_dtype.size())).next_multiple_of(64),
        walk,
    }))
}

struct Total {
    walk: Walk,
    combiner: Combiner,
    fold: Fold,
    narrow: Option<Routine>,
    /// Of each group.
    parts: usize,
    depth: usize,
    /// Room for a tile whose reduced columns have been folded.
    vector_bytes: usize,
}

impl Executable for Total {
    fn run(&self, launch: &Launch<'_>) -> Result<()> {
        let Self { walk, parts, .. } = self;
        let mut origins = Origins::new();
        walk.operands.locate(launch, &mut origins)?;
        let scalars = launch.scalars;
        if *parts == 1 {
            share_out(walk.groups, walk.cost(), &|groups| {
                self.reduce(&origins, scalars, groups, None, &mut Upcoming::default())
            });
            return Ok(());
        }
        let memory = Storage::allocate(walk.groups * self.group_bytes())?;
        let partials = Shared::new(memory.as_ptr());
        share_out(walk.groups * parts, walk.cost(), &|range| {
            self.reduce(&origins, scalars, range, Some(partials), &mut Upcoming::default())
        });
        self.join_parts(&origins, partials);
        Ok(())
    }

    fn run_block(&self, launch: &Launch<'_>, upcoming: &mut Upcoming) -> Result<()> {
        if self.parts > 1 {
            return self.run(launch);
        }
        let mut origins = Origins::new();
        self.walk.operands.locate(launch, &mut origins)?;
        self.reduce(&origins, launch.scalars, 0..self.walk.groups, None, upcoming);
        Ok(())
    }
}

impl Total {
    /// Room for the partial results of one group.
    fn group_bytes(&self) -> usize {
        self.parts * self.walk.kept(self.walk.grid.tile).elements() * self.combiner.size
    }

    fn tiles_of(&self, group: usize, part: usize) -> Range<usize> {
        let (first, count) = (group * self.walk.tiles_per_group, self.walk.tiles_per_group);
        let within = if self.parts == 1 { 0..count } else { share(count, self.parts, part) };
        first + within.start..first + within.end
    }

    /// Reduces consecutive parts: into `partials`, or into the output if each is a whole group.
    fn reduce(
        &self,
        origins: &Origins,
        scalars: &[Number],
        parts: Range<usize>,
        partials: Option<Shared<u8>>,
        upcoming: &mut Upcoming,
    ) {
        let Self { walk, combiner, vector_bytes, depth, .. } = self;
        let (mut group, mut part) = (parts.start / self.parts, parts.start % self.parts);
        let mut cursor = walk.grid.cursor(origins, self.tiles_of(group, part).start);
        // SAFETY: the operands are located. The scratch memory is the program's, then a spare vector, then
        // the cascade's. Each group has its own outputs, and each part its own row of `partials`.
        with_scratch(walk.program.scratch_bytes + (1 + depth) * vector_bytes, |scratch| unsafe {
            let spare = scratch.add(walk.program.scratch_bytes);
            let mut cascade = Cascade::new(*combiner, spare.add(*vector_bytes), *vector_bytes, *depth);
            for _ in parts {
                let (output, kept) = (cursor.plane(walk.output), walk.kept(cursor.extent));
                for _ in self.tiles_of(group, part) {
                    walk.program.evaluate(scratch, &cursor, scalars, upcoming);
                    let tile = walk.program.tile(0, scratch, &cursor);
                    self.accumulate(&mut cascade, tile, spare, &cursor, upcoming);
                    cursor.advance();
                }
                let (result, len) = cascade.finish();
                if len > kept.elements() {
                    combiner.fold_rows(result, len / kept.columns, kept.columns);
                }
                if let Some(partials) = partials {
                    let bytes = kept.elements() * combiner.size;
                    let row = partials.get().add(group * self.group_bytes() + part * bytes);
                    row.copy_from_nonoverlapping(result, bytes);
                } else {
                    self.store(result, spare, output, kept);
                }
                (group, part) = if part + 1 == self.parts { (group + 1, 0) } else { (group, part + 1) };
            }
        });
    }

    /// # Safety
    /// `tile` must be the cursor's evaluated tile, and `spare` have room for a vector.
    #[inline]
    unsafe fn accumulate(
        &self,
        cascade: &mut Cascade,
        tile: Source,
        spare: *mut u8,
        cursor: &Cursor<'_>,
        upcoming: &mut Upcoming,
    ) {
        // SAFETY: passed on.
        unsafe {
            if self.walk.keeps_columns {
                cascade.push(tile, cursor.extent.elements());
            } else {
                let ahead = upcoming.take(cursor.extent.elements() * FETCHED_PER_COST);
                (self.fold)(self.walk.isa, spare, tile, cursor.extent, ahead);
                cascade.push(Source::run(spare), cursor.extent.rows);
            }
        }
    }

    fn join_parts(&self, origins: &Origins, partials: Shared<u8>) {
        with_scratch(self.vector_bytes, |spare| {
            for group in 0..self.walk.groups {
                let cursor = self.walk.grid.cursor(origins, group * self.walk.tiles_per_group);
                let kept = self.walk.kept(cursor.extent);
                // SAFETY: each part of the group has written its row, and the team has finished.
                unsafe {
                    let rows = partials.get().add(group * self.group_bytes());
                    self.combiner.fold_rows(rows, self.parts, kept.elements());
                    self.store(rows, spare, cursor.plane(self.walk.output), kept);
                }
            }
        });
    }

    /// # Safety
    /// `result` and `output` must hold `kept` elements, and `spare` have room for a vector.
    #[inline]
    unsafe fn store(&self, mut result: *mut u8, spare: *mut u8, output: Plane, kept: Extent) {
        let (isa, size) = (self.walk.isa, self.walk.output_dtype.size());
        // SAFETY: passed on.
        unsafe {
            if let Some(narrow) = self.narrow {
                (narrow.run)(isa, spare, &[Source::run(result); 3], kept.elements(), Span::default());
                result = spare;
            }
            Mover::new(isa, size).copy(Plane::dense(result, kept.columns, size), output, kept);
        }
    }
}
