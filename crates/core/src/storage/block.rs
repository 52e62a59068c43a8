//! Memory from the system: small blocks from the heap, large ones mapped on huge pages.

use std::alloc::{self, Layout};
use std::ptr::NonNull;

const ALIGNMENT: usize = 64;
pub(super) const HUGE_PAGE: usize = 2 << 20;
/// From this size on a block is mapped, so that freeing it returns its pages to the system at once.
const SMALLEST_MAPPED: usize = 256 << 10;

/// Initialised memory, freed on drop.
pub(super) struct Block {
    start: NonNull<u8>,
    size: usize,
    is_mapped: bool,
}

// SAFETY: a block is plain memory with one owner.
unsafe impl Send for Block {}

impl Block {
    /// A mapped block's size must be a whole number of pages.
    pub(super) fn new(size: usize) -> Option<Self> {
        if size < SMALLEST_MAPPED {
            return Self::on_heap(size);
        }
        Some(Self { start: map(size)?, size, is_mapped: true })
    }

    /// Memory checkers know the exact bounds of such a block.
    pub(super) fn on_heap(size: usize) -> Option<Self> {
        // SAFETY: the layout is not empty.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(heap_layout(size)?) })?;
        Some(Self { start, size, is_mapped: false })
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
            if self.is_mapped {
                libc::munmap(self.start.as_ptr().cast(), self.size);
            } else if let Some(layout) = heap_layout(self.size) {
                alloc::dealloc(self.start.as_ptr(), layout);
            }
        }
    }
}

fn heap_layout(size: usize) -> Option<Layout> {
    Layout::from_size_align(size.max(1), ALIGNMENT).ok()
}

/// Has the heap return its free pages, which glibc does not do for those between blocks in use.
pub(super) fn trim_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}

fn map(size: usize) -> Option<NonNull<u8>> {
    // Huge pages need an aligned range, so map one more and trim both ends.
    let slack = if size >= HUGE_PAGE { HUGE_PAGE } else { 0 };
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: an anonymous mapping at an address of the kernel's choice disturbs nothing.
    let mapped = unsafe { libc::mmap(std::ptr::null_mut(), size.checked_add(slack)?, access, kind, -1, 0) };
    if mapped == libc::MAP_FAILED {
        return None;
    }
    if slack == 0 {
        return NonNull::new(mapped.cast());
    }
    let lead = (mapped as usize).next_multiple_of(HUGE_PAGE) - mapped as usize;
    // SAFETY: all three ranges are whole pages of the mapping made above.
    unsafe {
        let start = mapped.byte_add(lead);
        if lead > 0 {
            libc::munmap(mapped, lead);
        }
        libc::munmap(start.byte_add(size), slack - lead);
        #[cfg(target_os = "linux")]
        libc::madvise(start, size, libc::MADV_HUGEPAGE);
        NonNull::new(start.cast())
    }
}
