//! The gradient with respect to the filters, summed pixel by pixel.

use std::ops::Range;

use smallvec::SmallVec;

use super::gradient::{Cuts, Method, Portion};
use crate::lanes::Lanes;
use crate::matmul::epilogue::Finish;
use crate::matmul::lookahead::{Area, Lookahead};
use crate::matmul::tile::{self, Multiplication, TILE_ROWS};
use crate::matmul::weights::Weights;
use crate::nest::{Loop, Nest, Offsets};
use crate::window::{Axis, Geometry, Stretch, combinations};
use crate::work::{Blocks, estimate};

/// The pixels of a chunk, whose `dy` is one block of a panel.
const CHUNK_PIXELS: usize = 256;
/// The most lines of sums in a part.
const PART_LINES: usize = 576;
/// Lines that are listed at once.
const LISTED_LINES: usize = 42 * TILE_ROWS;

/// The pixels of `dy`, in boxes that are contiguous in memory.
struct Chunks {
    geometry: Geometry,
    /// Along the batch and the spatial axes.
    blocks: [Blocks; 4],
    stretches: [Vec<Stretch>; 3],
}

/// Some taps and some pixels of a chunk, where every tap of every pixel is inside `x`.
struct Piece {
    /// Of the first pixel: where its first tap is in `x`, and where it is in the chunk.
    start: Offsets,
    /// Through `x` and the chunk.
    pixels: Nest,
    first_tap: usize,
    /// Through `x` and the numbers of the taps.
    taps: [Loop; 3],
}

impl Chunks {
    fn new(geometry: &Geometry, cut: fn(&Axis) -> Vec<Stretch>) -> Self {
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

    fn count(&self) -> usize {
        self.blocks.iter().map(|blocks| blocks.count).product()
    }

    fn pixels(&self) -> usize {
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
    fn span(&self, chunk: usize) -> Range<usize> {
        let bounds = self.bounds(chunk);
        let first =
            bounds.iter().zip(&self.blocks).fold(0, |first, (bound, all)| first * all.len + bound.start);
        first..first + bounds.iter().map(Range::len).product::<usize>()
    }

    /// With the chunk's pixels `pixel_stride` apart.
    fn pieces(&self, chunk: usize, pixel_stride: usize) -> impl Iterator<Item = Piece> {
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

/// Taps and channels of `x` are the rows of a product, `dy` is its panel, and the pixels are its depth.
pub struct Dense {
    chunks: Chunks,
    cuts: Cuts,
}

impl Dense {
    pub fn new<L: Lanes>(geometry: &Geometry, groups: usize) -> Self {
        let (channels, columns, taps) =
            (geometry.x_channels / groups, geometry.y_channels / groups, geometry.taps());
        // The rows of a tile must share their pixels. Few channels fill a tile only with several taps.
        let chunks = Chunks::new(
            geometry,
            if channels < 4 * TILE_ROWS { Axis::forward } else { Axis::forward_by_tap },
        );
        let most_channels = (PART_LINES / taps).max(TILE_ROWS);
        let columns = Blocks::new(columns, L::TILE_VECTORS * L::LEN, L::LEN);
        let cuts = Cuts {
            groups,
            channels: Blocks::new(channels, most_channels, if most_channels >= L::LEN { L::LEN } else { 1 }),
            columns,
            taps,
            chunks: chunks.count(),
            operations: estimate([groups, channels, taps, columns.len.div_ceil(L::LEN), chunks.pixels() + 8]),
            scratch_len: CHUNK_PIXELS * columns.size,
        };
        Self { chunks, cuts }
    }

    /// The part of `x` that lies, in proportion, where a chunk does in `dy`.
    fn x_area<T>(&self, portion: &Portion<T>, chunk: usize) -> Area {
        let Geometry { x_channels, axes, .. } = self.chunks.geometry;
        let ratio: f64 = axes.iter().map(|axis| axis.x_len as f64 / axis.y_len as f64).product();
        let span = self.chunks.span(chunk);
        let [first, pixels] = [span.start, span.len()].map(|pixels| (pixels as f64 * ratio) as usize);
        Area::strided(
            portion.x.wrapping_add(first * x_channels),
            portion.channels,
            x_channels as isize,
            pixels,
        )
    }
}

impl<L: Lanes> Method<L> for Dense {
    fn cuts(&self) -> &Cuts {
        &self.cuts
    }

    unsafe fn sum(&self, lanes: L, portion: &Portion<L::Item>, sums: *mut L::Item, scratch: *mut L::Item) {
        let (taps, width, y_channels) =
            (self.cuts.taps, self.cuts.columns.size, self.chunks.geometry.y_channels);
        let (depth, columns) = (self.chunks.pixels(), portion.columns);
        let dy = Weights { depth, columns, taps: 1, depth_stride: y_channels as isize, column_stride: 1 };
        let mut rows = SmallVec::<[Offsets; 256]>::new();
        // SAFETY: the sums hold the largest part.
        unsafe { sums.write_bytes(0, portion.channels * taps * width) };
        for chunk in portion.chunks.clone() {
            let span = self.chunks.span(chunk);
            let next = match chunk + 1 < portion.chunks.end {
                true => [
                    dy.area(portion.dy, [self.chunks.span(chunk + 1), 0..columns]),
                    self.x_area(portion, chunk + 1),
                ],
                false => [portion.destination, Area::default()],
            };
            // Taps at an edge have fewer pixels, so aim to finish early.
            let mut lookahead =
                Lookahead::new(next, tile::steps(portion.channels * taps, span.len()) * 3 / 4);
            let panel = if [columns, y_channels] == [width; 2] {
                portion.dy.wrapping_add(span.start * width)
            } else {
                // SAFETY: the pixels are in `dy`, and the scratch holds a chunk.
                unsafe { dy.pack(lanes, portion.dy, [span, 0..columns], width, scratch) };
                scratch
            };
            for piece in self.chunks.pieces(chunk, width) {
                let [z, y, x] = piece
                    .taps
                    .map(|Loop { count, strides: [x, tap] }| Loop::new(count, [x, tap * width as isize]));
                let lines = Nest::new([z, y, x, Loop::new(portion.channels, [1, (taps * width) as isize])]);
                for listed in Blocks::new(lines.steps(), LISTED_LINES, TILE_ROWS).iter() {
                    rows.clear();
                    lines.list([piece.start[0], (piece.first_tap * width) as isize], listed, &mut rows);
                    let multiplication = Multiplication {
                        rows: &rows,
                        columns,
                        depth: piece.pixels,
                        input: portion.x,
                        panel: panel.wrapping_offset(piece.start[1]),
                        output: sums,
                        accumulate: true,
                        finish: Finish::NOTHING,
                    };
                    // SAFETY: a piece reaches only what exists, and the panel has whole vectors.
                    unsafe { multiplication.run(lanes, &mut lookahead) };
                }
            }
        }
    }
}

/// Each channel of `dy` meets only the same channel of `x`, so all are columns of one group.
pub struct Depthwise {
    chunks: Chunks,
    cuts: Cuts,
}

impl Depthwise {
    /// Of channels in a part, whose sums are independent and so overlap in time.
    const VECTORS: usize = 4;

    pub fn new<L: Lanes>(geometry: &Geometry) -> Self {
        let (chunks, channels, taps) =
            (Chunks::new(geometry, Axis::forward_by_tap), geometry.x_channels, geometry.taps());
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
        // SAFETY: the sums hold the largest part.
        unsafe { sums.write_bytes(0, self.cuts.taps * width) };
        for chunk in portion.chunks.clone() {
            let dy = portion.dy.wrapping_add(self.chunks.span(chunk).start * channels);
            for piece in self.chunks.pieces(chunk, channels) {
                let x = portion.x.wrapping_add(portion.first_column).wrapping_offset(piece.start[0]);
                let (dy, sums) =
                    (dy.wrapping_offset(piece.start[1]), sums.wrapping_add(piece.first_tap * width));
                // SAFETY: the piece is one tap, whose pixels exist and whose line of sums has whole vectors.
                unsafe { add_products(lanes, [x, dy], &piece.pixels, portion.columns, sums) };
            }
        }
    }
}

/// For each of up to [`Depthwise::VECTORS`] vectors of channels, adds the products of two images to `sums`.
unsafe fn add_products<L: Lanes>(
    lanes: L,
    [x, dy]: [*const L::Item; 2],
    pixels: &Nest,
    channels: usize,
    sums: *mut L::Item,
) {
    lanes.vectorize(
        #[inline(always)]
        // SAFETY: the caller's promise.
        || unsafe {
            let mut totals = [lanes.zero(); Depthwise::VECTORS];
            pixels.for_each(
                #[inline(always)]
                |[in_x, in_dy]| {
                    for (index, total) in totals.iter_mut().enumerate() {
                        let channel = index * L::LEN;
                        if channel < channels {
                            let part = lanes.part(channels - channel);
                            let x = lanes.load_part(x.offset(in_x).add(channel), part);
                            *total = lanes.mul_add(
                                x,
                                lanes.load_part(dy.offset(in_dy).add(channel), part),
                                *total,
                            );
                        }
                    }
                },
            );
            for (channel, total) in (0..channels).step_by(L::LEN).zip(&totals) {
                lanes.store(sums.add(channel), lanes.add(lanes.load(sums.add(channel)), *total));
            }
        },
    );
}
