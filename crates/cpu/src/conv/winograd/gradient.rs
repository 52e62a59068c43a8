//! The gradient with respect to the filters: at each point, a product whose depth is the tiles.

use smallvec::SmallVec;

use super::Problem;
use super::tiling::{Images, Patches, Planes, Tiling, store_row};
use super::transform::Transform;
use crate::conv::gradient::{Cuts, Method, Portion};
use crate::lanes::{Float, Lanes};
use crate::matmul::epilogue::Finish;
use crate::matmul::lookahead::{Area, Lookahead};
use crate::matmul::tile::{self, Multiplication};
use crate::nest::{Loop, Nest, Offsets};
use crate::work::{Blocks, estimate};

/// With these, all of a task's planes fit in about a megabyte.
const CHUNK_TILES: usize = 32;
const PART_CHANNELS: usize = 64;

pub struct Gradient<L: Lanes, const TILE: usize> {
    tiling: Tiling<TILE>,
    /// `x` and `dy`.
    images: [Images; 2],
    chunks: Blocks,
    /// Of `x`, of `dy`, and of their products.
    planes: [Planes; 3],
    zeros: Vec<L::Item>,
    cuts: Cuts,
}

impl<L: Lanes, const TILE: usize> Gradient<L, TILE> {
    pub fn new(problem: &Problem) -> Self {
        let (tiling, points) = (Tiling::new(problem.batch, &problem.output), Tiling::<TILE>::POINTS);
        let chunks = Blocks::new(tiling.tiles(), CHUNK_TILES, 1);
        let channels = Blocks::new(problem.input.channels, PART_CHANNELS, L::LEN);
        let columns = Blocks::new(problem.output.channels, L::TILE_VECTORS * L::LEN, L::LEN);
        let shapes =
            [[chunks.size, channels.size], [chunks.size, columns.size], [channels.size, columns.size]];
        let planes = shapes.map(|[lines, width]| Planes::new(lines, width));
        let cuts = Cuts {
            groups: 1,
            channels,
            columns,
            taps: 9,
            chunks: chunks.count,
            operations: estimate([points, chunks.len, channels.len, columns.len / L::LEN]),
            scratch_len: planes.iter().map(|planes| points * planes.stride).sum(),
        };
        let zeros = vec![L::Item::ZERO; channels.size.max(columns.size)];
        Self { tiling, images: [problem.input, problem.output], chunks, planes, zeros, cuts }
    }
}

impl<L: Lanes, const TILE: usize> Method<L> for Gradient<L, TILE> {
    fn cuts(&self) -> &Cuts {
        &self.cuts
    }

    unsafe fn sum(&self, lanes: L, portion: &Portion<L::Item>, sums: *mut L::Item, scratch: *mut L::Item) {
        let ([of_x, of_dy, of_products], points) = (self.planes, Tiling::<TILE>::POINTS);
        let (x, dy) = (scratch, scratch.wrapping_add(points * of_x.stride));
        let (products, width) = (dy.wrapping_add(points * of_dy.stride), of_products.width);
        let rows: SmallVec<[Offsets; 64]> =
            (0..portion.channels as isize).map(|row| [row, row * width as isize]).collect();
        for chunk in portion.chunks.clone() {
            let tiles = self.chunks.get(chunk);
            let patches = |operand: usize, source, channels, target| Patches {
                images: &self.images[operand],
                source,
                channels,
                zeros: &self.zeros,
                tiles: tiles.clone(),
                planes: self.planes[operand],
                target,
            };
            // SAFETY: the portion is inside the images, and the planes have a line for each tile of a chunk.
            unsafe {
                patches(0, portion.x, portion.channels, x).transform_input(lanes, &self.tiling);
                patches(1, portion.dy, portion.columns, dy).transform_gradient(lanes, &self.tiling);
            }
            let next = match chunk + 1 < portion.chunks.end {
                true => [(0, portion.x, portion.channels), (1, portion.dy, portion.columns)].map(
                    |(operand, first, channels)| {
                        self.tiling.area(&self.images[operand], first, channels, self.chunks.get(chunk + 1))
                    },
                ),
                false => [portion.destination, Area::default()],
            };
            let mut lookahead = Lookahead::new(next, points * tile::steps(rows.len(), tiles.len()));
            for point in 0..points {
                let multiplication = Multiplication {
                    rows: &rows,
                    columns: portion.columns.next_multiple_of(L::LEN),
                    depth: Nest::new([Loop::new(tiles.len(), [of_x.width as isize, of_dy.width as isize])]),
                    input: x.wrapping_add(point * of_x.stride),
                    panel: dy.wrapping_add(point * of_dy.stride),
                    output: products.wrapping_add(point * of_products.stride),
                    accumulate: chunk > portion.chunks.start,
                    finish: Finish::NOTHING,
                };
                // SAFETY: both factors were transformed above, and the products have a line for each channel.
                unsafe { multiplication.run(lanes, &mut lookahead) };
            }
        }
        lanes.vectorize(
            #[inline(always)]
            || {
                for channel in 0..portion.channels {
                    for column in (0..portion.columns).step_by(L::LEN) {
                        let (products, sums) = (
                            products.wrapping_add(channel * width + column),
                            sums.wrapping_add(9 * channel * width + column),
                        );
                        Transform::FilterAdjoint.apply::<L, TILE>(
                            lanes,
                            #[inline(always)]
                            // SAFETY: the products have every point.
                            |point| unsafe { lanes.load(products.add(point * of_products.stride)) },
                            #[inline(always)]
                            // SAFETY: the sums have nine lines for each channel.
                            |row, vectors| unsafe { store_row(lanes, sums, width, row, vectors) },
                        );
                    }
                }
            },
        );
    }
}
