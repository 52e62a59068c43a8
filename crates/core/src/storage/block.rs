//! Memory from the system: small blocks from the heap, large ones mapped on huge pages.

use std::alloc::{self, Layout};
use std::ptr::NonNull;

pub(super) use mxrs_platform::HUGE_PAGE;
pub(super) use mxrs_platform::memory::trim_heap;
use mxrs_platform::memory::{map, unmap};

const ALIGNMENT: usize = 64;
/// From this size on a block is mapped, so that freeing it returns its pages to the system at once.
const SMALLEST_MAPPED: usize = 256 << 10;

/// Initialised memory, freed on drop.
pub(super) struct Block {
    start: NonNull<u8>,
    size: usize,
    origin: Origin,
    /// Whether it still holds the zeros that it came with.
    pub(super) is_new: bool,
}

enum Origin {
    Mapping,
    Heap,
    /// A larger allocation on the heap, which starts so many bytes earlier.
    Padded(usize),
}

// SAFETY: a block is plain memory with one owner.
unsafe impl Send for Block {}

impl Block {
    /// A mapped block's size must be a whole number of pages.
    pub(super) fn new(size: usize) -> Option<Self> {
        if size < SMALLEST_MAPPED {
            return Self::on_heap(size);
        }
        Some(Self { start: map(size)?, size, origin: Origin::Mapping, is_new: true })
    }

    /// Memory checkers know the exact bounds of such a block.
    pub(super) fn on_heap(size: usize) -> Option<Self> {
        // SAFETY: the layout is not empty.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(heap_layout(size)?) })?;
        Some(Self { start, size, origin: Origin::Heap, is_new: true })
    }

    /// Aligned by hand, because the allocator's per-thread cache serves only ordinary alignments.
    pub(super) fn small(size: usize) -> Option<Self> {
        // SAFETY: the layout is not empty, and has room for the block after any padding.
        unsafe {
            let allocation = NonNull::new(alloc::alloc(padded_layout(size)?))?;
            let padding = allocation.addr().get().wrapping_neg() % ALIGNMENT;
            let start = allocation.add(padding);
            start.write_bytes(0, size);
            Some(Self { start, size, origin: Origin::Padded(padding), is_new: true })
        }
    }

    pub(super) fn start(&self) -> NonNull<u8> {
        self.start
    }

    pub(super) fn size(&self) -> usize {
        self.size
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: exactly this range was obtained, in this way.
        unsafe {
            match (&self.origin, heap_layout(self.size), padded_layout(self.size)) {
                (Origin::Mapping, ..) => unmap(self.start, self.size),
                (Origin::Heap, Some(layout), _) => alloc::dealloc(self.start.as_ptr(), layout),
                (Origin::Padded(padding), _, Some(layout)) => {
                    alloc::dealloc(self.start.as_ptr().sub(*padding), layout)
                }
                _ => unreachable!("the block was allocated with this layout"),
            }
        }
    }
}

fn heap_layout(size: usize) -> Option<Layout> {
    Layout::from_size_align(size.max(1), ALIGNMENT).ok()
}

fn padded_layout(size: usize) -> Option<Layout> {
    Layout::array::<u8>(size.checked_add(ALIGNMENT)?).ok()
}
