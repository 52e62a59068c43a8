//! Prefetching for windows that take a vector of channels from several pixels in turn. The processor cannot follow that
//! order, and such kernels have too little arithmetic to hide the wait.

use mxrs_core::KernelCall;
use mxrs_core::prefetch::prefetch;
use smallvec::SmallVec;

use crate::nest::{Loop, Offsets};
use crate::region::Region;
use crate::work::CACHED_ELEMENTS;

/// How many positions ahead.
pub const POSITIONS_AHEAD: isize = 12;

/// Whether the call's operands are too large for the caches.
pub fn pays(call: &KernelCall<'_>) -> bool {
    let sizes = call.inputs.iter().chain(call.outputs).map(|layout| layout.shape.elements());
    sizes.fold(0, usize::saturating_add) > 2 * CACHED_ELEMENTS
}

/// From a position to what a later one uses first. The default fetches nothing.
#[derive(Default)]
pub struct Ahead {
    /// To each tap that no earlier window has.
    taps: SmallVec<[isize; 4]>,
    output: Option<isize>,
}

impl Ahead {
    /// For consecutive positions of a region. It takes the rows of windows to be as far apart as their columns.
    /// It fetches nothing unless the call [`pays`].
    pub fn of(region: &Region, positions: &[Offsets], pays: bool) -> Self {
        const MOST_NEW_TAPS: usize = 2;
        let (true, [first, second, ..]) = (pays, positions) else { return Self::default() };
        let [step, output_step] = [0, 1].map(|side| second[side] - first[side]);
        let stride = step.checked_div(region.taps[2].strides[0]).unwrap_or(1).unsigned_abs();
        let last = |Loop { count, strides }: Loop, wanted: usize| {
            (count.saturating_sub(wanted)..count).map(move |tap| tap as isize * strides[0])
        };
        let ([z, y, x], new) = (region.taps, stride.clamp(1, MOST_NEW_TAPS));
        let lines = last(z, 1).flat_map(|z| last(y, new).map(move |y| z + y));
        let taps = lines.flat_map(|line| last(x, new).map(move |x| line + x + POSITIONS_AHEAD * step));
        Self { taps: taps.collect(), output: Some(POSITIONS_AHEAD * output_step) }
    }

    /// Takes the address of a channel in the first pixel of each image.
    #[inline(always)]
    pub fn fetch<T>(&self, input: *const T, output: *const T, positions: &[Offsets]) {
        let Some(later) = self.output else { return };
        for &[_, start] in positions {
            prefetch(output.wrapping_offset(start + later));
        }
        for &tap in &self.taps {
            for &[start, _] in positions {
                prefetch(input.wrapping_offset(start + tap));
            }
        }
    }
}
