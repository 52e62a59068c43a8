//! Images cut into square tiles, and the transform of their patches.

use std::ops::Range;

use super::transform::{MOST_SIDE, Transform};
use crate::lanes::Lanes;
use crate::matmul::lookahead::Area;

/// Channels-last images with two axes.
#[derive(Clone, Copy)]
pub struct Images {
    pub lens: [usize; 2],
    pub channels: usize,
    /// From each pixel of a tile to the next. Those of a dilated convolution's tiles lie among each other.
    pub spacings: [usize; 2],
    /// How far above and left of its tile a patch starts.
    pub margins: [isize; 2],
}

impl Images {
    /// How many tiles of this side cover each axis.
    pub fn tile_counts(&self, side: usize) -> [usize; 2] {
        [0, 1].map(|axis| {
            let (len, spacing) = (self.lens[axis], self.spacings[axis]);
            len / (side * spacing) * spacing + spacing.min(len % (side * spacing))
        })
    }

    /// Where a pixel lies, if it exists.
    #[inline(always)]
    pub fn offset(&self, image: usize, [row, column]: [isize; 2]) -> Option<usize> {
        let ([height, width], row, column) = (self.lens, row as usize, column as usize);
        (row < height && column < width).then(|| ((image * height + row) * width + column) * self.channels)
    }
}

/// The tiles of an output, numbered in row-major order through the whole batch.
#[derive(Clone, Copy)]
pub struct Tiling<const TILE: usize> {
    batch: usize,
    counts: [usize; 2],
    spacings: [usize; 2],
}

impl<const TILE: usize> Tiling<TILE> {
    /// The elements of a transformed patch.
    pub const POINTS: usize = (TILE + 2) * (TILE + 2);

    pub fn new(batch: usize, output: &Images) -> Self {
        Self { batch, counts: output.tile_counts(TILE), spacings: output.spacings }
    }

    pub fn tiles(&self) -> usize {
        self.batch * self.counts[0] * self.counts[1]
    }

    /// Some channels of as many pixels as these tiles have, about where a walk through the tiles meets new
    /// ones.
    pub fn area<T>(&self, images: &Images, first: *const T, channels: usize, tiles: Range<usize>) -> Area {
        let [height, width] = images.lens;
        let pixel =
            |tile: usize| (tile + self.counts[1] / 2) * height * width / (self.counts[0] * self.counts[1]);
        let (start, end) = (pixel(tiles.start), pixel(tiles.end));
        Area::strided(
            first.wrapping_add(start * images.channels),
            channels,
            images.channels as isize,
            end - start,
        )
    }

    /// A tile's image, and its first row and column.
    #[inline(always)]
    pub fn corner(&self, tile: usize) -> (usize, [isize; 2]) {
        let (line, column) = (tile / self.counts[1], tile % self.counts[1]);
        let start =
            |index: usize, spacing: usize| (index / spacing * spacing * TILE + index % spacing) as isize;
        (
            line / self.counts[0],
            [start(line % self.counts[0], self.spacings[0]), start(column, self.spacings[1])],
        )
    }
}

/// Transformed values, as `[point][line][width]`.
#[derive(Clone, Copy)]
pub struct Planes {
    pub width: usize,
    /// From one point to the next.
    pub stride: usize,
}

impl Planes {
    /// Planes are a cache line longer than they need be, so that they do not compete for the same cache sets.
    pub fn new(lines: usize, width: usize) -> Self {
        Self { width, stride: lines * width + 16 }
    }
}

/// Some channels of some tiles' patches, on their way to planes with a line for each tile.
pub struct Patches<'a, T> {
    pub images: &'a Images,
    /// The first of the channels, in the first pixel.
    pub source: *const T,
    /// The planes get zeros up to the end of the last vector.
    pub channels: usize,
    /// At least `channels` of them, which stand in for the pixels outside an image.
    pub zeros: &'a [T],
    pub tiles: Range<usize>,
    pub planes: Planes,
    pub target: *mut T,
}

impl<T> Patches<'_, T> {
    /// # Safety
    /// The source must be such images, and the planes must be writable.
    #[inline(never)]
    pub unsafe fn transform_input<L: Lanes<Item = T>, const TILE: usize>(
        &self,
        lanes: L,
        tiling: &Tiling<TILE>,
    ) {
        lanes.vectorize(
            #[inline(always)]
            // SAFETY: the caller's promise.
            || unsafe { self.transform(lanes, tiling, Transform::Input) },
        );
    }

    /// # Safety
    /// As for [`Self::transform_input`].
    #[inline(never)]
    pub unsafe fn transform_gradient<L: Lanes<Item = T>, const TILE: usize>(
        &self,
        lanes: L,
        tiling: &Tiling<TILE>,
    ) {
        lanes.vectorize(
            #[inline(always)]
            // SAFETY: the caller's promise.
            || unsafe { self.transform(lanes, tiling, Transform::OutputAdjoint) },
        );
    }

    #[inline(always)]
    unsafe fn transform<L: Lanes<Item = T>, const TILE: usize>(
        &self,
        lanes: L,
        tiling: &Tiling<TILE>,
        transform: Transform,
    ) {
        let ([side, _], Planes { width, stride }) = (transform.sides(TILE), self.planes);
        let ([top, left], spacings) =
            (self.images.margins, self.images.spacings.map(|spacing| spacing as isize));
        for (line, tile) in self.tiles.clone().enumerate() {
            let (image, [row, column]) = tiling.corner(tile);
            let mut pixels = [self.zeros.as_ptr(); MOST_SIDE * MOST_SIDE];
            for (down, pixels) in (0..).zip(pixels.chunks_exact_mut(side).take(side)) {
                for (across, pixel) in (0..).zip(pixels) {
                    if let Some(offset) = self
                        .images
                        .offset(image, [row - top + down * spacings[0], column - left + across * spacings[1]])
                    {
                        *pixel = self.source.wrapping_add(offset);
                    }
                }
            }
            for channel in (0..self.channels).step_by(L::LEN) {
                let target = self.target.wrapping_add(line * width + channel);
                let part = lanes.part(self.channels - channel);
                transform.apply::<L, TILE>(
                    lanes,
                    #[inline(always)]
                    // SAFETY: a pixel is inside the images, or is the zeros.
                    |index| unsafe { lanes.load_part(pixels[index].add(channel), part) },
                    #[inline(always)]
                    // SAFETY: the planes have this line and these channels.
                    |row, vectors| unsafe { store_row(lanes, target, stride, row, vectors) },
                );
            }
        }
    }
}

/// Stores one row of a square whose elements, in row-major order, are `stride` apart.
///
/// # Safety
/// Those vectors must be writable.
#[inline(always)]
pub unsafe fn store_row<L: Lanes>(
    lanes: L,
    square: *mut L::Item,
    stride: usize,
    row: usize,
    vectors: &[L::Vector],
) {
    for (column, vector) in vectors.iter().enumerate() {
        // SAFETY: the caller's promise.
        unsafe { lanes.store(square.add((row * vectors.len() + column) * stride), *vector) };
    }
}
