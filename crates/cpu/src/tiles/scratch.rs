//! Working memory for one task.

use std::mem::MaybeUninit;

const ON_STACK: usize = 48 << 10;

#[repr(align(64))]
struct Line {
    _bytes: [u8; 64],
}

/// Lends `work` uninitialised memory, aligned to a cache line. Only unusually long programs need the heap.
#[inline]
pub fn with_scratch<R>(bytes: usize, work: impl FnOnce(*mut u8) -> R) -> R {
    let mut stack = MaybeUninit::<[Line; ON_STACK / size_of::<Line>()]>::uninit();
    let mut heap = Vec::<Line>::new();
    if bytes > ON_STACK {
        heap.reserve_exact(bytes.div_ceil(size_of::<Line>()));
    }
    work(if bytes > ON_STACK { heap.as_mut_ptr().cast() } else { stack.as_mut_ptr().cast() })
}
