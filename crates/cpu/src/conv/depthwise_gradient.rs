//! The gradient with respect to the filters of a depthwise convolution.

use mxrs_core::prefetch::prefetch_run;
use smallvec::SmallVec;

use super::chunks::Chunks;
use super::gradient::{Cuts, Method, Portion};
use crate::ahead::POSITIONS_AHEAD;
use crate::lanes::{Lanes, Part};
use crate::matmul::epilogue::{add_row, load_row, store_row};
use crate::nest::{Nest, Offsets};
use crate::window::{Axis, Geometry};
use crate::work::{Blocks, estimate};

/// Each channel of `dy` meets only the same channel of `x`, so all are columns of one group.
pub struct Depthwise {
    chunks: Chunks,
    cuts: Cuts,
}

impl Depthwise {
    /// Of channels in a part.
    const VECTORS: usize = 4;
    /// Taps that share each load of `dy`.
    const TAPS: usize = 3;

    pub fn new<L: Lanes>(geometry: &Geometry) -> Self {
        let (chunks, channels, taps) =
            (Chunks::new(geometry, Axis::forward), geometry.x_channels, geometry.taps());
        let cuts = Cuts {
            groups: 1,
            channels: Blocks::new(1, 1, 1),
            columns: Blocks::new(channels, Self::VECTORS * L::LEN, L::LEN),
            taps,
            chunks: chunks.count(),
            operations: estimate([4, taps, channels.div_ceil(L::LEN), chunks.pixels()]),
            scratch_len: 0,
        };
        Self { chunks, cuts }
    }
}

impl<L: Lanes> Method<L> for Depthwise {
    fn cuts(&self) -> &Cuts {
        &self.cuts
    }

    unsafe fn sum(&self, lanes: L, portion: &Portion<L::Item>, sums: *mut L::Item, _: *mut L::Item) {
        let (width, channels) = (self.cuts.columns.size, self.cuts.columns.len);
        let ahead = POSITIONS_AHEAD * channels as isize;
        // SAFETY: the sums hold the largest part.
        unsafe { sums.write_bytes(0, self.cuts.taps * width) };
        for chunk in portion.chunks.clone() {
            let dy = portion.dy.wrapping_add(self.chunks.span(chunk).start * channels);
            for piece in self.chunks.pieces(chunk, channels) {
                let (nest, mut taps) = (Nest::new(piece.taps), SmallVec::<[Offsets; 64]>::new());
                nest.list([piece.start[0], piece.first_tap as isize], 0..nest.steps(), &mut taps);
                let x = portion.x.wrapping_add(portion.first_column);
                for taps in taps.chunks(Self::TAPS) {
                    let dy = dy.wrapping_offset(piece.start[1]);
                    let products = Products { x, dy, pixels: &piece.pixels, taps, sums, width, ahead };
                    // SAFETY: these taps of the piece's pixels exist, and their lines of sums have whole vectors.
                    unsafe { products.add_all(lanes, portion.columns) };
                }
            }
        }
    }
}

/// The products of two images, channel by channel, at a few taps.
struct Products<'a, T> {
    x: *const T,
    dy: *const T,
    pixels: &'a Nest,
    /// Each one's offset in `x`, and its line of `sums`.
    taps: &'a [Offsets],
    sums: *mut T,
    width: usize,
    /// How far from a pixel to prefetch.
    ahead: isize,
}

impl<T> Products<'_, T> {
    /// # Safety
    /// Both images must have these channels at every pixel and tap, and the sums whole vectors of them.
    unsafe fn add_all<L: Lanes<Item = T>>(&self, lanes: L, channels: usize) {
        lanes.vectorize(
            #[inline(always)]
            // SAFETY: the caller's promise; the vectors cover the channels exactly.
            || unsafe {
                if channels == Depthwise::VECTORS * L::LEN {
                    return self.add::<L, { Depthwise::VECTORS }>(lanes, 0, Part::WHOLE);
                }
                for channel in (0..channels).step_by(L::LEN) {
                    self.add::<L, 1>(lanes, channel, lanes.part(channels - channel));
                }
            },
        );
    }

    /// With too few taps it computes the last one several times.
    #[inline(always)]
    unsafe fn add<L: Lanes<Item = T>, const N: usize>(&self, lanes: L, channel: usize, last: Part<L>) {
        let xs: [*const T; Depthwise::TAPS] = std::array::from_fn(|tap| {
            self.x.wrapping_add(channel).wrapping_offset(self.taps[tap.min(self.taps.len() - 1)][0])
        });
        let (dy, mut totals) = (self.dy.wrapping_add(channel), [[lanes.zero(); N]; Depthwise::TAPS]);
        // SAFETY: as for `add_all`.
        unsafe {
            self.pixels.for_each(
                #[inline(always)]
                |[in_x, in_dy]| {
                    for start in [xs[0].wrapping_offset(in_x), dy.wrapping_offset(in_dy)] {
                        prefetch_run(start.wrapping_offset(self.ahead).cast(), N * size_of::<L::Vector>());
                    }
                    let gradients = load_row::<L, N>(lanes, dy.offset(in_dy), last);
                    for (totals, x) in totals.iter_mut().zip(xs) {
                        let items = load_row::<L, N>(lanes, x.offset(in_x), last);
                        for (index, total) in totals.iter_mut().enumerate() {
                            *total = lanes.mul_add(items[index], gradients[index], *total);
                        }
                    }
                },
            );
            for (totals, &[_, line]) in totals.iter_mut().zip(self.taps) {
                let sums = self.sums.add(line as usize * self.width + channel);
                add_row(lanes, totals, load_row(lanes, sums, Part::WHOLE));
                store_row(lanes, sums, Part::WHOLE, totals);
            }
        }
    }
}
