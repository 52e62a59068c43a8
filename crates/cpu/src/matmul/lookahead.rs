//! Memory that is needed next, fetched a little at each step of the micro-kernel, which hides the wait.

use mxrs_core::prefetch::{CACHE_LINE, prefetch};

/// Equally spaced runs of memory. They are only ever prefetched, so they need not exist.
#[derive(Clone, Copy, Default)]
pub struct Area {
    start: usize,
    run_bytes: usize,
    stride: isize,
    runs: usize,
}

impl Area {
    pub fn new<T>(start: *const T, len: usize) -> Self {
        Self::strided(start, len, 0, 1)
    }

    pub fn strided<T>(start: *const T, run_len: usize, stride: isize, runs: usize) -> Self {
        let (run_len, runs) = if stride == run_len as isize { (run_len * runs, 1) } else { (run_len, runs) };
        let misalignment = start.addr() % CACHE_LINE;
        Self {
            start: start.addr() - misalignment,
            run_bytes: run_len * size_of::<T>() + misalignment,
            stride: stride.wrapping_mul(size_of::<T>() as isize),
            runs,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Lookahead {
    areas: [Area; 3],
    cursor: Cursor,
}

/// The part of a [`Lookahead`] that the micro-kernel keeps in registers.
#[derive(Clone, Copy)]
pub struct Cursor {
    next: usize,
    end: usize,
    bytes_per_step: usize,
}

impl Cursor {
    /// Stays on a line that is in the cache.
    fn idle() -> Self {
        static RESTING_PLACE: u8 = 0;
        Self { next: (&raw const RESTING_PLACE).addr(), end: usize::MAX, bytes_per_step: 0 }
    }
}

impl Lookahead {
    pub fn idle() -> Self {
        Self { areas: Default::default(), cursor: Cursor::idle() }
    }

    /// Fetches the areas in order, spread over so many steps, or as much of them as there is time for.
    pub fn new<const N: usize>(wanted: [Area; N], steps: usize) -> Self {
        let mut lookahead = Self::idle();
        lookahead.areas[..N].copy_from_slice(&wanted);
        let bytes: usize = wanted.iter().map(|area| area.run_bytes * area.runs).sum();
        lookahead.cursor = lookahead.next_run(bytes.div_ceil(steps.max(1)).min(CACHE_LINE));
        lookahead
    }

    #[inline(always)]
    fn next_run(&mut self, bytes_per_step: usize) -> Cursor {
        let Some(area) = self.areas.iter_mut().find(|area| area.runs > 0) else {
            return Cursor::idle();
        };
        let next = area.start;
        (area.start, area.runs) = (next.wrapping_add_signed(area.stride), area.runs - 1);
        Cursor { next, end: next.wrapping_add(area.run_bytes), bytes_per_step }
    }

    #[inline(always)]
    pub fn resume(&self) -> Cursor {
        self.cursor
    }

    #[inline(always)]
    pub fn steps<const N: usize>(&mut self, cursor: &mut Cursor) {
        let next = std::ptr::without_provenance::<u8>(cursor.next);
        prefetch(next);
        // Asking again for a line that is on its way costs time.
        if N > 1 && N * cursor.bytes_per_step > CACHE_LINE {
            prefetch(next.wrapping_add(cursor.bytes_per_step));
        }
        cursor.next = cursor.next.wrapping_add(N * cursor.bytes_per_step);
        if cursor.next >= cursor.end {
            rarely();
            *cursor = self.next_run(cursor.bytes_per_step);
        }
    }

    #[inline(always)]
    pub fn pause(&mut self, cursor: Cursor) {
        self.cursor = cursor;
    }
}

#[cold]
#[inline]
fn rarely() {}
