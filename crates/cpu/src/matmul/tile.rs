//! The micro-kernel behind every dense product: some rows times one panel, a tile of registers at a time.
//!
//! Rows are read in place, an element at a time, so they may be the rows of a matrix with any strides, the
//! pixels of an image, or the taps of a filter. The panel is read a vector at a time.

use super::epilogue::{Finish, add_row, load_row, store_row};
use super::lookahead::Lookahead;
use crate::lanes::{Lanes, Part};
use crate::nest::{Nest, Offsets, opaque};

pub const TILE_ROWS: usize = 6;

/// For each row `[i, o]` and each column `c`: `output[o + c] = Σ input[i + a] * panel[b + c]`, over the steps
/// `[a, b]` of `depth`.
pub struct Multiplication<'a, T> {
    pub rows: &'a [Offsets],
    /// At most `TILE_VECTORS` vectors. The panel is read in whole vectors.
    pub columns: usize,
    pub depth: Nest,
    pub input: *const T,
    pub panel: *const T,
    pub output: *mut T,
    /// Whether to add what the output holds, before finishing.
    pub accumulate: bool,
    pub finish: Finish<T>,
}

/// About how many steps the micro-kernel takes for so many rows.
pub fn steps(rows: usize, depth: usize) -> usize {
    rows.div_ceil(TILE_ROWS) * depth
}

impl<T> Multiplication<'_, T> {
    /// # Safety
    /// Every address in the formula must be valid, and no other thread may use those of the output.
    #[inline]
    pub unsafe fn run<L: Lanes<Item = T>>(&self, lanes: L, lookahead: &mut Lookahead) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.columns.div_ceil(L::LEN) {
                1 => all_tiles::<L, 1>(lanes, self, lookahead),
                2 => all_tiles::<L, 2>(lanes, self, lookahead),
                3 if const { L::TILE_VECTORS >= 3 } => all_tiles::<L, 3>(lanes, self, lookahead),
                4 if const { L::TILE_VECTORS >= 4 } => all_tiles::<L, 4>(lanes, self, lookahead),
                _ => unreachable!("a panel of {} columns", self.columns),
            }
        }
    }
}

#[inline(never)]
unsafe fn all_tiles<L: Lanes, const VECTORS: usize>(
    lanes: L,
    job: &Multiplication<'_, L::Item>,
    lookahead: &mut Lookahead,
) {
    lanes.vectorize(
        #[inline(always)]
        || {
            let last = lanes.part(job.columns - (VECTORS - 1) * L::LEN);
            let mut rows = job.rows;
            while !rows.is_empty() {
                // A tile of one or two rows waits for its panel, so the last two share their rows evenly.
                let count = if rows.len() < 2 * TILE_ROWS { rows.len() } else { TILE_ROWS };
                let count = if count > TILE_ROWS { count.div_ceil(2) } else { count };
                // SAFETY: as for `Multiplication::run`.
                unsafe {
                    match count {
                        1 => tile::<L, 1, VECTORS>(lanes, job, rows, last, lookahead),
                        2 => tile::<L, 2, VECTORS>(lanes, job, rows, last, lookahead),
                        3 => tile::<L, 3, VECTORS>(lanes, job, rows, last, lookahead),
                        4 => tile::<L, 4, VECTORS>(lanes, job, rows, last, lookahead),
                        5 => tile::<L, 5, VECTORS>(lanes, job, rows, last, lookahead),
                        _ => tile::<L, TILE_ROWS, VECTORS>(lanes, job, rows, last, lookahead),
                    }
                }
                rows = &rows[count..];
            }
        },
    );
}

/// Computes the first `ROWS` of `rows`.
#[inline(always)]
unsafe fn tile<L: Lanes, const ROWS: usize, const VECTORS: usize>(
    lanes: L,
    job: &Multiplication<'_, L::Item>,
    rows: &[Offsets],
    last: Part<L>,
    lookahead: &mut Lookahead,
) {
    let (mut inputs, mut outputs) = ([job.input; ROWS], [0; ROWS]);
    for (row, &[input, output]) in rows[..ROWS].iter().enumerate() {
        (inputs[row], outputs[row]) = (job.input.wrapping_offset(input), output);
    }

    let mut sums = [[lanes.zero(); VECTORS]; ROWS];
    let (panel, mut cursor) = (job.panel, lookahead.resume());
    job.depth.for_each_line(
        #[inline(always)]
        |start, line| {
            let pairs = if ROWS == TILE_ROWS { line.count / 2 } else { 0 };
            let mut offsets = start;
            // SAFETY: as for `Multiplication::run`.
            unsafe {
                for _ in 0..pairs {
                    // This branches, and so comes first: between the loads and their use it would exhaust the
                    // registers.
                    lookahead.steps::<2>(&mut cursor);
                    for _ in 0..2 {
                        step(lanes, &mut sums, &inputs, panel, offsets);
                        let [in_input, in_panel] = line.at(offsets, 1);
                        offsets = [opaque(in_input), opaque(in_panel)];
                    }
                }
                for index in 0..line.count - 2 * pairs {
                    lookahead.steps::<1>(&mut cursor);
                    step(lanes, &mut sums, &inputs, panel, line.at(offsets, index));
                }
            }
        },
    );
    lookahead.pause(cursor);

    // SAFETY: as for `Multiplication::run`.
    unsafe {
        if job.accumulate {
            for (row, &output) in sums.iter_mut().zip(&outputs) {
                add_row(lanes, row, load_row(lanes, job.output.offset(output), last));
            }
        }
        job.finish.apply(lanes, &mut sums, outputs, 0, last);
        for (row, &output) in sums.iter().zip(&outputs) {
            store_row(lanes, job.output.offset(output), last, row);
        }
    }
}

/// Adds the products of one item of each row with one line of the panel.
#[inline(always)]
unsafe fn step<L: Lanes, const ROWS: usize, const VECTORS: usize>(
    lanes: L,
    sums: &mut [[L::Vector; VECTORS]; ROWS],
    inputs: &[*const L::Item; ROWS],
    panel: *const L::Item,
    [in_input, in_panel]: Offsets,
) {
    // SAFETY: as for `Multiplication::run`.
    let weights = unsafe { load_row::<L, VECTORS>(lanes, panel.offset(in_panel), Part::WHOLE) };
    for (row, input) in sums.iter_mut().zip(inputs) {
        // SAFETY: as above.
        let item = lanes.splat(unsafe { *input.offset(in_input) });
        for (sum, weight) in row.iter_mut().zip(&weights) {
            *sum = lanes.mul_add(item, *weight, *sum);
        }
    }
}
