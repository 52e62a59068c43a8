//! Cutting a kernel's work into pieces, and the scratch memory for them.

use std::marker::PhantomData;
use std::ops::Range;

use mxrs_core::{Result, Storage};

use crate::team;

/// Up to this size, an input and an output tend to be in the second-level caches.
pub const CACHED_ELEMENTS: usize = 256 << 10;

/// How many threads are worth waking for this many vector operations.
pub fn threads_for(operations: usize) -> usize {
    /// About three microseconds, several times what it costs to hand a task over.
    const LEAST_PER_THREAD: usize = 1 << 14;
    (operations / LEAST_PER_THREAD).clamp(1, team::threads())
}

/// A product that only guides a choice, and so may saturate.
pub fn estimate<const N: usize>(factors: [usize; N]) -> usize {
    factors.into_iter().fold(1, usize::saturating_mul)
}

/// Piece `index` of `0..len`, cut into `pieces` that differ by one at most.
#[inline]
pub fn even_piece(len: usize, pieces: usize, index: usize) -> Range<usize> {
    let (size, longer) = (len / pieces, len % pieces);
    index * size + index.min(longer)..(index + 1) * size + (index + 1).min(longer)
}

/// `0..len` cut into blocks of one size, but for the last. There is always a block, if only an empty one.
#[derive(Clone, Copy, Debug)]
pub struct Blocks {
    pub len: usize,
    pub size: usize,
    pub count: usize,
}

impl Blocks {
    /// As few blocks of about `most` as will do, as even as a size that is a multiple of `unit` allows.
    pub fn new(len: usize, most: usize, unit: usize) -> Self {
        let fewest = len.div_ceil(most.max(1)).max(1);
        let size = len.div_ceil(fewest).max(1).next_multiple_of(unit);
        Self { len, size, count: len.div_ceil(size).max(1) }
    }

    #[inline]
    pub fn get(&self, index: usize) -> Range<usize> {
        index * self.size..self.len.min((index + 1) * self.size)
    }

    pub fn iter(self) -> impl Iterator<Item = Range<usize>> {
        (0..self.count).map(move |index| self.get(index))
    }
}

/// Equal areas of memory with arbitrary contents, each aligned to a cache line.
pub struct Scratch<T> {
    storage: Option<Storage>,
    area_bytes: usize,
    items: PhantomData<T>,
}

impl<T> Scratch<T> {
    pub fn new(areas: usize, items_each: usize) -> Result<Self> {
        let area_bytes = items_each.saturating_mul(size_of::<T>()).div_ceil(64).saturating_mul(64);
        let bytes = area_bytes.saturating_mul(areas);
        let storage = (bytes > 0).then(|| Storage::allocate(bytes)).transpose()?;
        Ok(Self { storage, area_bytes, items: PhantomData })
    }

    pub fn area(&self, index: usize) -> *mut T {
        let start = |storage: &Storage| storage.as_ptr().wrapping_add(index * self.area_bytes).cast();
        self.storage.as_ref().map_or(std::ptr::dangling_mut(), start)
    }
}
