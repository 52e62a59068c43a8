//! The pieces in which a gradient with respect to the filters crosses its images.

use std::ops::Range;

use crate::nest::{Loop, Nest, Offsets};
use crate::window::{Axis, Geometry, Stretch, combinations};
use crate::work::Blocks;

/// The pixels of a chunk, whose `dy` is one block of a panel.
pub const CHUNK_PIXELS: usize = 256;

/// The pixels of `dy`, in boxes that are contiguous in memory.
pub struct Chunks {
    pub geometry: Geometry,
    /// Along the batch and the spatial axes.
    blocks: [Blocks; 4],
    stretches: [Vec<Stretch>; 3],
}

/// Some taps and some pixels of a chunk, where every tap of every pixel is inside `x`.
pub struct Piece {
    /// Of the first pixel: where its first tap is in `x`, and where it is in the chunk.
    pub start: Offsets,
    /// Through `x` and the chunk.
    pub pixels: Nest,
    pub first_tap: usize,
    /// Through `x` and the numbers of the taps.
    pub taps: [Loop; 3],
}

impl Chunks {
    pub fn new(geometry: &Geometry, cut: fn(&Axis) -> Vec<Stretch>) -> Self {
        let [z, y, x] = geometry.axes.map(|axis| axis.y_len);
        let mut room = CHUNK_PIXELS;
        let mut blocks = [x, y, z, geometry.batch].map(|len| {
            let blocks = Blocks::new(len, room, 1);
            room /= len.max(1);
            blocks
        });
        blocks.reverse();
        Self { geometry: *geometry, blocks, stretches: geometry.axes.each_ref().map(cut) }
    }

    pub fn count(&self) -> usize {
        self.blocks.iter().map(|blocks| blocks.count).product()
    }

    pub fn pixels(&self) -> usize {
        self.blocks.iter().map(|blocks| blocks.len).product()
    }

    fn bounds(&self, mut chunk: usize) -> [Range<usize>; 4] {
        let mut bounds = [const { 0..0 }; 4];
        for (bound, blocks) in bounds.iter_mut().zip(&self.blocks).rev() {
            *bound = blocks.get(chunk % blocks.count);
            chunk /= blocks.count;
        }
        bounds
    }

    /// The numbers of a chunk's pixels among all.
    pub fn span(&self, chunk: usize) -> Range<usize> {
        let bounds = self.bounds(chunk);
        let first =
            bounds.iter().zip(&self.blocks).fold(0, |first, (bound, all)| first * all.len + bound.start);
        first..first + bounds.iter().map(Range::len).product::<usize>()
    }

    /// With the chunk's pixels `pixel_stride` apart.
    pub fn pieces(&self, chunk: usize, pixel_stride: usize) -> impl Iterator<Item = Piece> {
        let (bounds, first_pixel) = (self.bounds(chunk), self.span(chunk).start);
        let geometry = Geometry { batch: bounds[0].len(), y_channels: pixel_stride, ..self.geometry };
        let (x_strides, y_strides) = (geometry.x_strides(), geometry.y_strides());
        let image = bounds[0].start as isize;
        let shift = [image * x_strides[0], image * y_strides[0] - (first_pixel * pixel_stride) as isize];
        combinations(&self.stretches).filter_map(move |[z, y, x]| {
            let along = [clip(z, &bounds[1])?, clip(y, &bounds[2])?, clip(x, &bounds[3])?];
            let region = geometry.region(along, x_strides, y_strides);
            let start = [region.start[0] + shift[0], region.start[1] + shift[1]];
            Some(Piece { start, pixels: region.positions, first_tap: region.first_tap, taps: region.taps })
        })
    }
}

/// The part of a forward stretch whose outputs are within bounds, if it reads anything.
fn clip(mut stretch: Stretch, bounds: &Range<usize>) -> Option<Stretch> {
    let outputs = &mut stretch.outputs;
    let kept = outputs.first.max(bounds.start)..(outputs.first + outputs.count).min(bounds.end);
    if kept.is_empty() || stretch.taps.count == 0 {
        return None;
    }
    stretch.input += (kept.start - outputs.first) * stretch.input_per_output as usize;
    (outputs.first, outputs.count) = (kept.start, kept.len());
    Some(stretch)
}
