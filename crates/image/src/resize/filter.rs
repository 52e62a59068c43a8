//! A separable filter: along each source row first, then down the columns.

use mxrs_core::Result;
use num_traits::Zero;
use rten_simd::{Isa, SimdOp};

use super::taps::Taps;
use crate::buffer::zeros;
use crate::{Sample, View};

/// So many channels are weighed at once. Rows have room beyond their ends for the surplus.
const LANES: usize = 4;

pub(super) struct Filter<'a, T> {
    pub source: View<'a, T>,
    pub across: Taps,
    pub down: Taps,
    /// Whether `down` interpolates linearly.
    pub blends: bool,
    pub result: &'a mut [T],
}

impl<T: Sample> SimdOp for Filter<'_, T> {
    type Output = Result<()>;

    /// Plain loops, which the compiler vectorises for the instruction set.
    #[inline(always)]
    fn eval<I: Isa>(self, _isa: I) -> Result<()> {
        let Self { source, mut across, down, blends, result } = self;
        let channels = source.channels();
        let (first, last) = (across.sources[0], across.sources[across.sources.len() - 1]);
        let read = first * channels..(last + 1) * channels;
        across.sources.iter_mut().for_each(|source| *source = (*source - first) * channels);

        let length = across.sources.len() / across.count * channels;
        let stride = length + LANES;
        let mut widened = zeros::<T::Sum>(read.len() + LANES)?;
        let mut sums = zeros::<T::Sum>(length)?;
        // The latest source rows, resized across. Row `y` is in slot `y % down.count`.
        let mut ring = zeros::<T::Sum>(stride.saturating_mul(down.count))?;
        let mut next_unread = 0;

        let taps = down.sources.chunks_exact(down.count).zip(down.weights.chunks_exact(down.count));
        for (row, (sources, weights)) in result.chunks_exact_mut(length).zip(taps) {
            for y in next_unread.max(sources[0])..=sources[down.count - 1] {
                for (wide, sample) in widened.iter_mut().zip(&source.row(y)[read.clone()]) {
                    *wide = sample.widen();
                }
                let slot = &mut ring[y % down.count * stride..][..stride];
                match (across.count, channels) {
                    (2, 3) => resize_row::<T>(&widened, &across, 2, 3, slot),
                    (3, 3) => resize_row::<T>(&widened, &across, 3, 3, slot),
                    (4, 3) => resize_row::<T>(&widened, &across, 4, 3, slot),
                    (count, _) => resize_row::<T>(&widened, &across, count, channels, slot),
                }
                next_unread = y + 1;
            }
            let resized = |tap: usize| &ring[sources[tap] % down.count * stride..][..length];
            if blends {
                let weights = [weights[0], weights[1]];
                for ((sample, &upper), &lower) in row.iter_mut().zip(resized(0)).zip(resized(1)) {
                    *sample = T::blend([upper, lower], weights);
                }
                continue;
            }
            sums.fill(T::Sum::zero());
            for (tap, &weight) in weights.iter().enumerate() {
                for (sum, &sample) in sums.iter_mut().zip(resized(tap)) {
                    *sum = *sum + sample * T::weight(weight);
                }
            }
            for (sample, &sum) in row.iter_mut().zip(&sums) {
                *sample = T::narrow(sum);
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn resize_row<T: Sample>(row: &[T::Sum], taps: &Taps, count: usize, channels: usize, result: &mut [T::Sum]) {
    // No place lies beyond these. Saying so spares the loop its bounds checks.
    let last_start = |length: usize| length.checked_sub(LANES).expect("rows have room");
    let (last_read, last_written) = (last_start(row.len()), last_start(result.len()));
    let pixels = taps.sources.chunks_exact(count).zip(taps.weights.chunks_exact(count));
    for (x, (sources, weights)) in pixels.enumerate() {
        for channel in (0..channels).step_by(LANES) {
            let mut sums = [T::Sum::zero(); LANES];
            for (&source, &weight) in sources.iter().zip(weights) {
                let samples = &row[(source + channel).min(last_read)..][..LANES];
                for lane in 0..LANES {
                    sums[lane] = sums[lane] + samples[lane] * T::weight(weight);
                }
            }
            result[(x * channels + channel).min(last_written)..][..LANES].copy_from_slice(&sums);
        }
    }
}
