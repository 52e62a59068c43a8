//! Transposition in squares of registers, between filters as users keep them and panels.

use crate::lanes::{Lanes, MOST_LANES, Part};

/// Turns each column of a matrix with contiguous rows into a contiguous line.
pub struct Transposition<T> {
    pub source: *const T,
    pub row_stride: isize,
    pub rows: usize,
    pub columns: usize,
    pub target: *mut T,
    /// Column `i * period + j` goes to `i * strides[0] + j * strides[1]`.
    pub period: usize,
    pub strides: [usize; 2],
    /// Whether to fill each line up to a whole number of vectors, with zeros.
    pub pad: bool,
}

impl<T> Transposition<T> {
    /// # Safety
    /// The matrix must be readable, and the lines writable.
    #[inline(never)]
    pub unsafe fn run<L: Lanes<Item = T>>(&self, lanes: L) {
        lanes.vectorize(
            #[inline(always)]
            || {
                for row in (0..self.rows).step_by(L::LEN) {
                    let rows = L::LEN.min(self.rows - row);
                    let stored = if self.pad { Part::WHOLE } else { lanes.part(rows) };
                    let source = self.source.wrapping_offset(row as isize * self.row_stride);
                    let mut lines = Lines { group: self.target.wrapping_add(row), member: 0 };
                    for column in (0..self.columns).step_by(L::LEN) {
                        let size = [rows, L::LEN.min(self.columns - column)];
                        // SAFETY: the square is inside the matrix. Naming the usual size removes every test.
                        unsafe {
                            if size == [L::LEN; 2] {
                                self.square(lanes, source.add(column), [L::LEN; 2], &mut lines, Part::WHOLE);
                            } else {
                                self.square(lanes, source.add(column), size, &mut lines, stored);
                            }
                        }
                    }
                }
            },
        );
    }

    #[inline(always)]
    unsafe fn square<L: Lanes<Item = T>>(
        &self,
        lanes: L,
        source: *const T,
        [rows, columns]: [usize; 2],
        lines: &mut Lines<T>,
        stored: Part<L>,
    ) {
        let (row_stride, period, strides) = (self.row_stride, self.period, self.strides);
        let loaded = lanes.part(columns);
        let mut square = [lanes.zero(); MOST_LANES];
        for (row, vector) in square[..L::LEN].iter_mut().enumerate() {
            if row < rows {
                // SAFETY: as for `run`.
                *vector = unsafe { lanes.load_part(source.offset(row as isize * row_stride), loaded) };
            }
        }
        // Each perfect shuffle rotates the bits of (row, column) by one.
        for _ in 0..L::LEN.ilog2() {
            let before = square;
            for pair in 0..L::LEN / 2 {
                [square[2 * pair], square[2 * pair + 1]] = lanes.zip(before[pair], before[pair + L::LEN / 2]);
            }
        }
        for (column, vector) in square[..L::LEN].iter().enumerate() {
            if column < columns {
                // SAFETY: as for `run`.
                unsafe { lanes.store_part(lines.group.add(lines.member * strides[1]), stored, *vector) };
                lines.member += 1;
                if lines.member == period {
                    *lines = Lines { group: lines.group.wrapping_add(strides[0]), member: 0 };
                }
            }
        }
    }
}

/// Where the next column goes.
struct Lines<T> {
    group: *mut T,
    member: usize,
}
