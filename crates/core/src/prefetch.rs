//! Hints that start a read from memory early.

#![allow(unsafe_code)]

use smallvec::SmallVec;

pub const CACHE_LINE: usize = 64;

/// Bytes that are only ever prefetched, so they need not exist.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: usize,
    pub bytes: usize,
}

/// What a thread will use after its present work. Kernels take a little of it for each pass that they make, so
/// that memory and arithmetic are busy at the same time.
#[derive(Default)]
pub struct Upcoming {
    /// The last is fetched first.
    spans: SmallVec<[Span; 4]>,
}

impl Upcoming {
    /// Puts a span before the others, unless it is among them.
    pub fn add(&mut self, span: Span) {
        if !self.spans.contains(&span) {
            self.spans.push(span);
        }
    }

    /// The next bytes, but no more than `most`.
    #[inline]
    pub fn take(&mut self, most: usize) -> Span {
        let Some(first) = self.spans.last_mut() else { return Span::default() };
        let taken = Span { start: first.start, bytes: first.bytes.min(most) };
        (first.start, first.bytes) = (first.start.wrapping_add(taken.bytes), first.bytes - taken.bytes);
        if first.bytes == 0 {
            self.spans.pop();
        }
        taken
    }
}

/// Prefetches a span evenly over the turns of a loop.
pub struct Pacer {
    start: *const u8,
    fetched: usize,
    due: usize,
    bytes_per_turn: usize,
}

impl Pacer {
    /// For a loop over `len` elements that takes `turn` of them at a time.
    #[inline(always)]
    pub fn new(span: Span, len: usize, turn: usize) -> Self {
        // Most loops have nothing to fetch, and are too short to hide a division.
        let bytes_per_turn = if span.bytes == 0 { 0 } else { span.bytes.div_ceil((len / turn).max(1)) };
        Self { start: std::ptr::without_provenance(span.start), fetched: 0, due: 0, bytes_per_turn }
    }

    #[inline(always)]
    pub fn turn(&mut self) {
        self.due += self.bytes_per_turn;
        while self.fetched < self.due {
            prefetch(self.start.wrapping_add(self.fetched));
            self.fetched += CACHE_LINE;
        }
    }
}

/// Asks for the lines of a run of bytes. Any address will do.
#[inline(always)]
pub fn prefetch_run(start: *const u8, bytes: usize) {
    (0..bytes).step_by(CACHE_LINE).for_each(|offset| prefetch(start.wrapping_add(offset)));
}

/// Asks for a line to be brought into the second-level cache. Any address will do.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 processor has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults, and changes nothing that a program can see.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn upcoming_spans_are_handed_out_once_and_in_pieces() {
        let span = |start, bytes| Span { start, bytes };
        let mut upcoming = Upcoming::default();
        upcoming.add(span(1000, 10));
        upcoming.add(span(0, 100));
        upcoming.add(span(1000, 10));
        let taken = [(); 4].map(|()| upcoming.take(64));
        assert_eq!(taken, [span(0, 64), span(64, 36), span(1000, 10), Span::default()]);
    }
}
