//! The driver of the gradient with respect to the filters.
//!
//! A task sums one part of the gradient over some of the pixels, as `[channel][tap][column]`, where channels
//! are those of `x` and columns those of `dy`, and transposes it into place. When there are too few parts for
//! the threads, the pixels are split too, and the partial gradients are added up in order.

use std::ops::Range;

use mxrs_core::{Compiled, Executable, KernelCall, Launch, Result};

use crate::lanes::Lanes;
use crate::matmul::lookahead::Area;
use crate::matmul::transpose::Transposition;
use crate::operand::Operand;
use crate::team;
use crate::work::{Blocks, Scratch, even_piece, threads_for};

/// How a gradient is cut up.
#[derive(Clone, Copy)]
pub struct Cuts {
    pub groups: usize,
    /// Of one group.
    pub channels: Blocks,
    /// Of one group. The size is a whole number of vectors, and is the length of a line of sums.
    pub columns: Blocks,
    pub taps: usize,
    /// Of the pixels; at least one.
    pub chunks: usize,
    pub operations: usize,
    /// What [`Method::sum`] needs, in items.
    pub scratch_len: usize,
}

/// What one task sums. The images start at its first channel and its first column.
pub struct Portion<T> {
    pub x: *const T,
    pub dy: *const T,
    pub channels: usize,
    pub first_column: usize,
    pub columns: usize,
    pub chunks: Range<usize>,
    /// Where the sums will go, to be fetched meanwhile.
    pub destination: Area,
}

pub trait Method<L: Lanes>: Send + Sync + 'static {
    fn cuts(&self) -> &Cuts;

    /// Writes the portion's `[channel][tap][column]` to `sums`.
    ///
    /// # Safety
    /// The portion must be one of the cuts, in the images that this was made for. `sums` must hold the
    /// largest part, and `scratch` must be as long as the cuts ask.
    unsafe fn sum(&self, lanes: L, portion: &Portion<L::Item>, sums: *mut L::Item, scratch: *mut L::Item);
}

pub fn compile<L: Lanes>(lanes: L, method: impl Method<L>, call: &KernelCall<'_>) -> Compiled {
    let operands = [&call.inputs[0], &call.inputs[1], &call.outputs[0]].map(Operand::new);
    Compiled { executable: Box::new(Gradient { lanes, method: Box::new(method), operands }), packer: None }
}

struct Gradient<L> {
    lanes: L,
    method: Box<dyn Method<L>>,
    operands: [Operand; 3],
}

impl<L: Lanes> Executable for Gradient<L> {
    fn run(&self, launch: &Launch<'_>) -> Result<()> {
        let x = self.operands[0].locate::<L::Item>(&launch.inputs[0])?;
        let dy = self.operands[1].locate::<L::Item>(&launch.inputs[1])?;
        let dw = self.operands[2].locate::<L::Item>(&launch.outputs[0])?;
        let Cuts { groups, channels, columns, taps, chunks, operations, scratch_len } = *self.method.cuts();

        let threads = threads_for(operations);
        let parts = groups * columns.count * channels.count;
        let is_even =
            |splits: &usize| (parts * splits).is_multiple_of(threads) || parts * splits >= 6 * threads;
        let splits = (1..chunks).find(is_even).unwrap_or(chunks);
        let (filter_len, sums_len) = (channels.len * taps, channels.size * taps * columns.size);
        let len = groups * columns.len * filter_len;
        let partials = Scratch::<L::Item>::new(splits - 1, len)?;
        let scratch = Scratch::<L::Item>::new(threads, sums_len.saturating_add(scratch_len))?;

        team::for_each_on(threads, splits * parts, &|seat, task| {
            let (split, part) = (task / parts, task % parts);
            let (panel, block) = (part / channels.count, channels.get(part % channels.count));
            let (group, panel) = (panel / columns.count, columns.get(panel % columns.count));
            let first_filter = group * columns.len + panel.start;
            let gradient = split.checked_sub(1).map_or(dw.get(), |index| partials.area(index));
            let target = gradient.wrapping_add(first_filter * filter_len + block.start * taps);
            let portion = Portion {
                x: x.get().wrapping_add(group * channels.len + block.start),
                dy: dy.get().wrapping_add(first_filter),
                channels: block.len(),
                first_column: panel.start,
                columns: panel.len(),
                chunks: even_piece(chunks, splits, split),
                destination: Area::strided(target, block.len() * taps, filter_len as isize, panel.len()),
            };
            let sums = scratch.area(seat);
            let transposition = Transposition {
                source: sums,
                row_stride: columns.size as isize,
                rows: block.len() * taps,
                columns: panel.len(),
                target,
                period: 1,
                strides: [filter_len, 0],
                pad: false,
            };
            // SAFETY: the operands were located, the scratch is this seat's, and tasks write apart.
            unsafe {
                self.method.sum(self.lanes, &portion, sums, sums.add(sums_len));
                transposition.run(self.lanes);
            }
        });

        if splits > 1 {
            let pieces = threads_for(len * splits / 4).min(threads);
            team::for_each_on(pieces, pieces, &|_, piece| {
                let piece = even_piece(len, pieces, piece);
                for index in 0..splits - 1 {
                    // SAFETY: every gradient is `len` long and complete, and this piece is this task's.
                    piece.clone().for_each(|at| unsafe {
                        *dw.get().add(at) = *dw.get().add(at) + *partials.area(index).add(at)
                    });
                }
            });
        }
        Ok(())
    }
}
