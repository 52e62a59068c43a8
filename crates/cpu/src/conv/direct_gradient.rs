//! The gradient with respect to the filters, summed pixel by pixel.

use smallvec::SmallVec;

use super::chunks::{CHUNK_PIXELS, Chunks};
use super::gradient::{Cuts, Method, Portion};
use crate::lanes::Lanes;
use crate::matmul::epilogue::Finish;
use crate::matmul::lookahead::{Area, Lookahead};
use crate::matmul::tile::{self, Multiplication, TILE_ROWS};
use crate::matmul::weights::Weights;
use crate::nest::{Loop, Nest, Offsets};
use crate::window::{Axis, Geometry};
use crate::work::{Blocks, estimate};

/// The most lines of sums in a part.
const PART_LINES: usize = 576;
/// Lines that are listed at once.
const LISTED_LINES: usize = 42 * TILE_ROWS;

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
