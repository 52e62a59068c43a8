//! Combines many vectors of partial results so that rounding errors grow with the logarithm of their number.

use mxrs_core::prefetch::Span;

use crate::isa::Isa;
use crate::routines::{Routine, Source};

/// How many vectors a level takes before it is passed up to the next.
const FAN_IN: usize = 16;
const MOST_LEVELS: usize = 6;

/// An associative operation on vectors of one arithmetic type.
#[derive(Clone, Copy)]
pub struct Combiner {
    pub isa: Isa,
    pub routine: Routine,
    pub size: usize,
}

impl Combiner {
    /// # Safety
    /// Both must hold `len` elements, and must not overlap.
    #[inline]
    unsafe fn merge(self, target: *mut u8, other: Source, len: usize) {
        // SAFETY: passed on; a routine's source may be its target.
        unsafe {
            (self.routine.run)(self.isa, target, &[Source::run(target), other, other], len, Span::default())
        }
    }

    /// Combines the rows of a dense tile in pairs, until the first holds the result.
    ///
    /// # Safety
    /// `tile` must hold `rows * columns` elements, and be writable.
    pub unsafe fn fold_rows(self, tile: *mut u8, mut rows: usize, columns: usize) {
        while rows > 1 {
            let kept = rows.div_ceil(2);
            // SAFETY: the rows from `kept` on are no more than those before them.
            unsafe {
                self.merge(tile, Source::run(tile.add(kept * columns * self.size)), (rows - kept) * columns)
            };
            rows = kept;
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Level {
    /// Vectors may differ in length, since tiles at the edge have fewer rows.
    len: usize,
    vectors: usize,
}

pub struct Cascade {
    combiner: Combiner,
    memory: *mut u8,
    level_bytes: usize,
    depth: usize,
    levels: [Level; MOST_LEVELS],
}

impl Cascade {
    /// The number of levels that suits so many vectors.
    pub fn depth_for(vectors: usize) -> usize {
        ((vectors / 2).max(1).ilog(FAN_IN) as usize + 1).min(MOST_LEVELS)
    }

    /// # Safety
    /// `memory` must have `depth * level_bytes` aligned bytes, for this cascade alone while it lives.
    #[inline]
    pub unsafe fn new(combiner: Combiner, memory: *mut u8, level_bytes: usize, depth: usize) -> Self {
        Self { combiner, memory, level_bytes, depth, levels: Default::default() }
    }

    /// # Safety
    /// `vector` must hold `len` elements, which fit in a level.
    #[inline]
    pub unsafe fn push(&mut self, vector: Source, len: usize) {
        // SAFETY: passed on.
        unsafe { self.add(0, vector, len) };
        for level in 0..self.depth - 1 {
            if self.levels[level].vectors < FAN_IN {
                break;
            }
            self.pass_up(level);
        }
    }

    /// All that was pushed, combined, and its length. It lasts until the next push, which starts anew.
    #[inline]
    pub fn finish(&mut self) -> (*mut u8, usize) {
        let top = self.depth - 1;
        (0..top).for_each(|level| self.pass_up(level));
        (self.start(top), std::mem::take(&mut self.levels[top]).len)
    }

    fn start(&self, level: usize) -> *mut u8 {
        self.memory.wrapping_add(level * self.level_bytes)
    }

    fn pass_up(&mut self, level: usize) {
        let len = std::mem::take(&mut self.levels[level]).len;
        // SAFETY: the level holds this many elements, and all levels have one size.
        unsafe { self.add(level + 1, Source::run(self.start(level)), len) };
    }

    /// # Safety
    /// As for [`Self::push`].
    #[inline]
    unsafe fn add(&mut self, level: usize, vector: Source, len: usize) {
        let (start, size) = (self.start(level), self.combiner.size);
        let level = &mut self.levels[level];
        let common = level.len.min(len);
        // SAFETY: the level has room for `len` elements, and its first `common` are initialised.
        unsafe {
            if common > 0 {
                self.combiner.merge(start, vector, common);
            }
            if len > common {
                start
                    .add(common * size)
                    .copy_from_nonoverlapping(vector.start.add(common * size), (len - common) * size);
            }
        }
        *level = Level { len: level.len.max(len), vectors: level.vectors + 1 };
    }
}
