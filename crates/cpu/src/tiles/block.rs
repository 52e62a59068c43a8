//! Moves a rectangle of elements between any two stride patterns, bit for bit.

use super::grid::Extent;
use super::interleave::interleave;
use super::words::{self, Stores};
use crate::isa::Isa;
use crate::work::CACHED_ELEMENTS;

/// The distances in bytes from an element to the one in the next row, and to the one in the next column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Steps {
    pub row: isize,
    pub column: isize,
}

impl Steps {
    pub fn dense(columns: usize, size: usize) -> Self {
        Self { row: (columns * size) as isize, column: size as isize }
    }
}

/// Where the elements of a rectangle lie.
#[derive(Clone, Copy, Debug)]
pub struct Plane {
    pub start: *mut u8,
    pub steps: Steps,
}

impl Plane {
    pub fn dense(start: *mut u8, columns: usize, size: usize) -> Self {
        Self { start, steps: Steps::dense(columns, size) }
    }

    #[inline(always)]
    pub fn at<T>(self, row: usize, column: usize) -> *mut T {
        self.start.wrapping_offset(row as isize * self.steps.row + column as isize * self.steps.column).cast()
    }

    pub fn transposed(self) -> Self {
        Self { start: self.start, steps: Steps { row: self.steps.column, column: self.steps.row } }
    }
}

/// Copies elements of one size.
#[derive(Clone, Copy)]
pub struct Mover {
    isa: Isa,
    size: usize,
    stores: Stores,
}

impl Mover {
    /// With its inputs, an output this large overflows the caches before anything reads it.
    const STREAMED_BYTES: usize = 16 << 20;

    pub fn new(isa: Isa, size: usize) -> Self {
        Self { isa, size, stores: Stores::Plain }
    }

    /// For filling an output of so many elements. A huge one may be written past the caches, which saves reading
    /// each line before overwriting it; the task must then end with [`Self::finish`].
    pub fn for_output(isa: Isa, size: usize, elements: usize) -> Self {
        let stores = match elements {
            ..=CACHED_ELEMENTS => Stores::Plain,
            _ if size == words::SIZE && elements * size >= Self::STREAMED_BYTES => {
                Stores::for_huge_output(isa)
            }
            _ => Stores::Prefetched,
        };
        Self { isa, size, stores }
    }

    /// Whether contiguous rows are written past the caches.
    pub fn streams(self) -> bool {
        self.stores == Stores::Streamed
    }

    /// Makes what this thread has streamed visible to others.
    #[inline]
    pub fn finish(self) {
        if self.stores.may_stream() {
            words::fence();
        }
    }

    /// # Safety
    /// Both planes must hold `extent` aligned elements of this size, and must not overlap.
    pub unsafe fn copy(self, from: Plane, to: Plane, extent: Extent) {
        let (from, to, extent) = self.with_long_rows(from, to, extent);
        // SAFETY: these are the caller's elements, in another order.
        unsafe {
            match self.size {
                1 if interleave::<u8>(self.isa, from, to, extent) => {}
                1 => copy_as::<u8>(from, to, extent),
                2 => copy_as::<u16>(from, to, extent),
                4 if interleave::<u32>(self.isa, from, to, extent) => {}
                4 if words::suit(from, to, extent) => words::copy(self.isa, from, to, extent, self.stores),
                4 => copy_as::<u32>(from, to, extent),
                _ => copy_as::<u64>(from, to, extent),
            }
        }
    }

    /// # Safety
    /// As for [`Self::copy`], with one contiguous row.
    #[inline]
    pub unsafe fn copy_run(self, from: *mut u8, to: *mut u8, len: usize) {
        let [from, to] = [from, to].map(|start| Plane::dense(start, len, self.size));
        // SAFETY: passed on.
        unsafe { self.copy(from, to, Extent { rows: 1, columns: len }) }
    }

    /// The same copy, with rows that are contiguous in the target and as long as can be.
    #[inline(always)]
    fn with_long_rows(self, from: Plane, to: Plane, extent: Extent) -> (Plane, Plane, Extent) {
        let Extent { rows, columns } = extent;
        let joins = |plane: Plane| plane.steps.row == plane.steps.column * columns as isize;
        if rows > 1 && (columns == 1 || to.steps.row == self.size as isize) {
            (from.transposed(), to.transposed(), Extent { rows: columns, columns: rows })
        } else if joins(from) && joins(to) {
            (from, to, Extent { rows: 1, columns: rows * columns })
        } else {
            (from, to, extent)
        }
    }
}

/// # Safety
/// As for [`Mover::copy`].
unsafe fn copy_as<T: Copy>(from: Plane, to: Plane, Extent { rows, columns }: Extent) {
    let size = size_of::<T>() as isize;
    for row in 0..rows {
        let (source, target) = (from.at::<T>(row, 0), to.at::<T>(row, 0));
        // SAFETY: every position is inside the extent.
        unsafe {
            if to.steps.column == size && from.steps.column == size {
                target.copy_from_nonoverlapping(source, columns);
            } else if to.steps.column == size && from.steps.column == 0 {
                let value = source.read();
                (0..columns).for_each(|column| target.add(column).write(value));
            } else {
                (0..columns)
                    .for_each(|column| to.at::<T>(row, column).write(from.at::<T>(row, column).read()));
            }
        }
    }
}
