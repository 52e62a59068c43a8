//! Cuts an iteration space into two-dimensional tiles, and steps from one to the next.

use mxrs_core::{PerAxis, Shape};
use smallvec::SmallVec;

use super::block::{Plane, Steps};
use super::operands::{Origins, PerOperand};
use crate::work::CACHED_ELEMENTS;

/// A row this long repays the cost of starting each instruction.
const LONG_ROW: usize = 192;
/// A tile this small does not, so that walking memory out of order is the lesser evil.
const TINY_TILE: usize = 48;
/// How many elements ahead large operands are prefetched.
pub const LOOKAHEAD: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub rows: usize,
    pub columns: usize,
}

impl Extent {
    pub const ONE: Self = Self { rows: 1, columns: 1 };

    pub fn elements(self) -> usize {
        self.rows * self.columns
    }
}

struct Axis {
    length: usize,
    /// In bytes, for each operand.
    strides: SmallVec<[isize; 4]>,
}

impl Axis {
    /// Whether one step along `outer` continues this axis, for the operand.
    fn runs_into(&self, outer: &Self, operand: usize) -> bool {
        self.strides[operand].checked_mul(self.length as isize) == Some(outer.strides[operand])
    }
}

/// The fewest axes that describe an iteration space, innermost first. Columns lie along the first and rows
/// along the second; both always exist.
pub struct Axes {
    list: Vec<Axis>,
    ignored: Option<usize>,
}

impl Axes {
    /// Nests the axes as they lie in the memory of operand `leader`, and merges those that can be.
    pub fn new(shape: &Shape, strides: &[PerAxis<isize>], leader: usize) -> Self {
        let mut order: PerAxis<usize> = (0..shape.rank()).rev().filter(|&axis| shape[axis] != 1).collect();
        // The subtraction wraps, which puts the axes along which the leader is broadcast outermost.
        order.sort_by_key(|&axis| strides[leader][axis].unsigned_abs().wrapping_sub(1));
        let mut axes: Vec<Axis> = Vec::with_capacity(order.len().max(2));
        for axis in order {
            let outer = Axis { length: shape[axis], strides: strides.iter().map(|own| own[axis]).collect() };
            match axes.last_mut() {
                Some(inner) if (0..strides.len()).all(|operand| inner.runs_into(&outer, operand)) => {
                    inner.length *= outer.length;
                }
                _ => axes.push(outer),
            }
        }
        while axes.len() < 2 {
            axes.push(Axis { length: 1, strides: SmallVec::from_elem(0, strides.len()) });
        }
        Self { list: axes, ignored: None }
    }

    /// Leaves out of the choice of tiles an operand that is touched too seldom to matter.
    pub fn ignoring(self, operand: usize) -> Self {
        Self { ignored: Some(operand), ..self }
    }

    fn operands(&self) -> impl Iterator<Item = usize> {
        (0..self.list[0].strides.len()).filter(|&operand| Some(operand) != self.ignored)
    }

    /// Tiles of at most `capacity` elements, shaped to suit the operands. If one of them is transposed, a
    /// tile is `transposed_columns` wide and its columns follow that operand's memory.
    pub fn tiled(mut self, capacity: usize, transposed_columns: usize) -> Grid {
        let length = self.list[0].length;
        let (columns, many_rows) = if let Some(axis) = self.transposed_axis() {
            self.list[1..=axis].rotate_right(1);
            (transposed_columns.max(capacity / self.list[1].length.max(1) / 16 * 16), true)
        } else {
            if length * self.list[1].length < TINY_TILE {
                let longest = (1..self.list.len()).max_by_key(|&axis| self.list[axis].length).unwrap_or(1);
                self.list[1..=longest].rotate_right(1);
            }
            (capacity, length < LONG_ROW || self.rows_join_freely())
        };
        let columns = columns.min(length).max(1);
        let rows = if many_rows { capacity / columns } else { 1 };
        self.in_tiles_of(Extent { rows, columns })
    }

    /// Tiles of at most `capacity` elements that hold as many whole rows as fit.
    pub fn in_rows(self, capacity: usize) -> Grid {
        let columns = self.list[0].length.clamp(1, capacity);
        self.in_tiles_of(Extent { rows: capacity / columns, columns })
    }

    /// An axis along which some operand's elements lie closer together than they do in a row.
    fn transposed_axis(&self) -> Option<usize> {
        self.operands().find_map(|operand| {
            let distance = |axis: &usize| self.list[*axis].strides[operand].unsigned_abs();
            let closest = (1..self.list.len()).filter(|axis| distance(axis) != 0).min_by_key(distance)?;
            (distance(&closest) < distance(&0)).then_some(closest)
        })
    }

    /// Whether every operand's rows follow one another, or are all the same.
    fn rows_join_freely(&self) -> bool {
        let (columns, rows) = (&self.list[0], &self.list[1]);
        self.operands().all(|operand| rows.strides[operand] == 0 || columns.runs_into(rows, operand))
    }

    fn in_tiles_of(self, most: Extent) -> Grid {
        let tile = Extent { rows: most.rows.min(self.list[1].length).max(1), columns: most.columns };
        let steps = self.list[0].strides.iter().zip(&self.list[1].strides);
        let steps = steps.map(|(&column, &row)| Steps { row, column }).collect();
        let elements = self.list.iter().map(|axis| axis.length).product();
        let loops = self.list.into_iter().enumerate().map(|(index, axis)| {
            let (side, span) = match index {
                0 => (Some(Side::Columns), tile.columns),
                1 => (Some(Side::Rows), tile.rows),
                _ => (None, 1),
            };
            Loop { count: axis.length.div_ceil(span), span, side, axis }
        });
        Grid { tile, steps, elements, loops: loops.filter(|each| each.count != 1).collect() }
    }
}

#[derive(Clone, Copy)]
enum Side {
    Rows,
    Columns,
}

/// Takes `count` steps along an axis, `span` positions at a time.
struct Loop {
    axis: Axis,
    count: usize,
    span: usize,
    side: Option<Side>,
}

/// A set of a grid's loops, one bit each. Every loop takes two steps or more, so the last bit is spare.
pub type Loops = u64;
/// Stands for the start of a walk, when nothing has been computed yet.
pub const START: Loops = 1 << (Loops::BITS - 1);

pub struct Grid {
    /// Tiles at the far edges may be smaller.
    pub tile: Extent,
    pub elements: usize,
    steps: Vec<Steps>,
    /// Innermost first.
    loops: Vec<Loop>,
}

impl Grid {
    pub fn tiles(&self) -> usize {
        self.loops.iter().map(|each| each.count).product()
    }

    pub fn steps(&self, operand: usize) -> Steps {
        self.steps[operand]
    }

    /// Whether each tile of an operand, with elements of this size, is one row-major run.
    pub fn is_dense(&self, operand: usize, size: usize) -> bool {
        let (steps, dense) = (self.steps[operand], Steps::dense(self.tile.columns, size));
        steps.column == dense.column
            && (self.tile.rows == 1 || steps.row == dense.row && self.has_whole_rows())
    }

    /// Whether every tile has all the columns.
    pub fn has_whole_rows(&self) -> bool {
        !self.loops.iter().any(|each| matches!(each.side, Some(Side::Columns)))
    }

    /// The bytes from an element of the operand to one that the walk reaches a little later, or zero if the
    /// operand is likely to be in the cache. Instructions read in bursts, which the processor's own
    /// prefetcher follows poorly.
    pub fn lookahead(&self, operand: usize) -> isize {
        let is_large = self.elements.saturating_mul(self.streams().max(2)) > 2 * CACHED_ELEMENTS;
        let Some(each) = self.loops.first().filter(|_| is_large) else { return 0 };
        let (step, column) =
            (each.axis.strides[operand].wrapping_mul(each.span as isize), self.steps[operand].column);
        match self.tile.elements() {
            len if len > LOOKAHEAD && step == column.wrapping_mul(len as isize) => {
                column * LOOKAHEAD as isize
            }
            len => step.wrapping_mul(LOOKAHEAD.div_ceil(len) as isize),
        }
    }

    /// How many operands have other elements for each tile.
    fn streams(&self) -> usize {
        let is_stream = |&operand: &usize| self.loops.iter().all(|each| each.axis.strides[operand] != 0);
        (0..self.steps.len()).filter(is_stream).count()
    }

    pub fn loops_moving(&self, operand: usize) -> Loops {
        let moving = self.loops.iter().enumerate().filter(|(_, each)| each.axis.strides[operand] != 0);
        moving.fold(0, |set, (level, _)| set | 1 << level)
    }

    /// Reorders the walk so that tiles that share one address of `operand` are consecutive, and says how many
    /// tiles make such a group.
    pub fn group_by(&mut self, operand: usize) -> usize {
        let moves = |each: &Loop| each.axis.strides[operand] != 0;
        self.loops.sort_by_key(moves);
        self.loops.iter().filter(|each| !moves(each)).map(|each| each.count).product()
    }

    /// Starts a walk at the tile with this number, which must exist.
    #[inline(always)]
    pub fn cursor(&self, origins: &Origins, mut tile: usize) -> Cursor<'_> {
        let (addresses, counters) = (SmallVec::new(), SmallVec::new());
        let mut cursor = Cursor { grid: self, addresses, counters, extent: self.tile, moved: Loops::MAX };
        for origin in origins {
            cursor.addresses.push(origin.get());
        }
        for (level, each) in self.loops.iter().enumerate() {
            cursor.counters.push(0);
            if tile != 0 {
                cursor.set_counter(level, tile % each.count);
                tile /= each.count;
            }
        }
        cursor
    }
}

/// One tile of a walk.
pub struct Cursor<'a> {
    grid: &'a Grid,
    addresses: PerOperand<*mut u8>,
    counters: SmallVec<[usize; 8]>,
    pub extent: Extent,
    /// The loops that have moved since the tile before.
    pub moved: Loops,
}

impl Cursor<'_> {
    /// The address of the tile's first element in each operand.
    #[inline]
    pub fn addresses(&self) -> &[*mut u8] {
        &self.addresses
    }

    #[inline]
    pub fn plane(&self, operand: usize) -> Plane {
        Plane { start: self.addresses[operand], steps: self.grid.steps[operand] }
    }

    /// Goes to the next tile, or from the last to the first.
    #[inline]
    pub fn advance(&mut self) {
        self.moved = 0;
        for (level, each) in self.grid.loops.iter().enumerate() {
            self.moved |= 1 << level;
            let next = self.counters[level] + 1;
            if next < each.count {
                return self.set_counter(level, next);
            }
            self.set_counter(level, 0);
        }
    }

    fn set_counter(&mut self, level: usize, counter: usize) {
        let Loop { axis, span, side, .. } = &self.grid.loops[level];
        let before = std::mem::replace(&mut self.counters[level], counter);
        let distance = (counter as isize - before as isize) * *span as isize;
        for (address, stride) in self.addresses.iter_mut().zip(&axis.strides) {
            *address = address.wrapping_offset(stride * distance);
        }
        let length = (axis.length - counter * span).min(*span);
        match side {
            Some(Side::Rows) => self.extent.rows = length,
            Some(Side::Columns) => self.extent.columns = length,
            None => {}
        }
    }
}
