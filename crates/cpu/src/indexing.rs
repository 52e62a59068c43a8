//! [`Kernel::Gather`](mxrs_core::Kernel::Gather) and [`Kernel::Scatter`](mxrs_core::Kernel::Scatter).
//!
//! Both walk the shape of the index. The *table*, which is the source of a gather or the output of a scatter,
//! joins the walk with stride zero along the indexed axis, and the index supplies the missing offset.

use std::ops::Range;
use std::sync::Mutex;

use mxrs_core::prefetch::prefetch_run;
use mxrs_core::{DType, Error, Executable, KernelCall, Launch, Layout, Result, lock};

use crate::isa::Isa;
use crate::routines::{Element, with_element};
use crate::team;
use crate::tiles::{
    Axes, Cursor, Extent, Grid, Mover, Operands, Origins, Plane, TASK_COST, share, share_out,
};

/// The operands: the first input, the index, and the output.
const DATA: usize = 0;
const INDEX: usize = 1;
const OUTPUT: usize = 2;

const TILE: usize = 16 << 10;
/// The processor cannot guess which row of the table comes next, so the start of a later one is prefetched.
const ROWS_AHEAD: usize = 4;
const BYTES_AHEAD: usize = 1024;
/// The cost of an element, which is seldom in the cache.
const COST: usize = 4;
/// From this length on, rows are worth sharing out by their index, although every thread reads every index.
const LONG_ROW: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Gather,
    Scatter,
    ScatterAdd,
}

pub fn compile(isa: Isa, mode: Mode, axis: usize, call: &KernelCall<'_>) -> Result<Box<dyn Executable>> {
    let ([data, index], [output]) = (call.inputs, call.outputs) else {
        return Err(Error::internal("indexing takes two inputs and one output"));
    };
    let (table, walked) = if mode == Mode::Gather { (data, output) } else { (output, data) };
    let shapes_agree = axis < table.shape.rank().min(index.shape.rank())
        && table.shape.with(axis, index.shape[axis]) == index.shape;
    if !shapes_agree || index.dtype != DType::I64 || table.dtype != walked.dtype {
        return Err(Error::internal(format!("{index:?} cannot index axis {axis} of {table:?}")));
    }
    let mut pinned = Layout { shape: index.shape.clone(), ..table.clone() };
    pinned.strides[axis] = 0;

    let operands = Operands::new(call);
    let (layouts, leader) = match mode {
        Mode::Gather => ([&pinned, index, output], OUTPUT),
        // Updates may be one broadcast number, which says nothing about a good order.
        _ if data.strides.contains(&0) => ([data, index, &pinned], OUTPUT),
        _ => ([data, index, &pinned], DATA),
    };
    let mut grid = Axes::new(&index.shape, &operands.strides(&index.shape, layouts)?, leader).in_rows(TILE);
    let tiles_per_group = if mode == Mode::Gather { 1 } else { grid.group_by(OUTPUT).max(1) };
    let transfer = match (mode, table.dtype.size()) {
        (Mode::ScatterAdd, _) => with_element!(table.dtype, |T| transfer::<Accumulate<T>>),
        (_, 1) => transfer::<Overwrite<u8>>,
        (_, 2) => transfer::<Overwrite<u16>>,
        (_, 4) => transfer::<Overwrite<u32>>,
        _ => transfer::<Overwrite<u64>>,
    };
    let step = table.strides[axis].wrapping_mul(table.dtype.size() as isize);
    let mover = Mover::for_output(isa, table.dtype.size(), grid.elements);
    let is_source = mode == Mode::Gather;
    let streamer = (is_source && mover.streams() && grid.tile.columns >= LONG_ROW).then_some(mover);
    let table = Table { is_source, length: table.shape[axis], step, streamer };
    Ok(Box::new(Indexing { operands, grid, tiles_per_group, table, transfer }))
}

struct Table {
    is_source: bool,
    length: usize,
    /// The bytes from one index to the next.
    step: isize,
    /// Copies the rows of a gather whose output is too large for the caches.
    streamer: Option<Mover>,
}

/// Moves the elements of a tile whose indices are in the range, or stops at an index outside the table.
///
/// # Safety
/// The cursor must be over located operands, and no other thread may touch the elements written.
type Transfer = unsafe fn(&Table, &Cursor<'_>, &Range<usize>) -> Result<(), i64>;

struct Indexing {
    operands: Operands,
    grid: Grid,
    /// The consecutive tiles that may write the same elements, and so must be done in order.
    tiles_per_group: usize,
    table: Table,
    transfer: Transfer,
}

impl Executable for Indexing {
    fn run(&self, launch: &Launch<'_>) -> Result<()> {
        let mut origins = Origins::new();
        self.operands.locate(launch, &mut origins)?;
        let (tiles, length) = (self.grid.tiles(), self.table.length);
        let (groups, cost) = (tiles / self.tiles_per_group, self.grid.elements.saturating_mul(COST));

        // The first bad index in the order of the walk, so that the message does not depend on timing.
        let failure = Mutex::new(None);
        let walk = |tiles: Range<usize>, owned: Range<usize>| {
            let mut cursor = self.grid.cursor(&origins, tiles.start);
            for tile in tiles {
                // SAFETY: the operands are located, and tasks differ in their groups or in their indices.
                if let Err(index) = unsafe { (self.transfer)(&self.table, &cursor, &owned) } {
                    let mut first = lock(&failure);
                    *first = Some(first.unwrap_or((tile, index)).min((tile, index)));
                    break;
                }
                cursor.advance();
            }
            self.table.streamer.inspect(|streamer| streamer.finish());
        };
        let owners = team::threads().min(cost / TASK_COST);
        let has_long_rows = self.grid.steps(INDEX).column == 0 && self.grid.tile.columns >= LONG_ROW;
        if !self.table.is_source && has_long_rows && groups < owners {
            team::for_each(owners, &|owner| walk(0..tiles, share(length, owners, owner)));
        } else {
            let per_group = self.tiles_per_group;
            share_out(groups, cost, &|groups| {
                walk(groups.start * per_group..groups.end * per_group, 0..length)
            });
        }
        let first = *lock(&failure);
        first.map_or(Ok(()), |(_, index)| Err(Error::out_of_bounds(index, length)))
    }
}

/// What happens to the elements that are written.
trait Update {
    type Item: Copy;

    /// # Safety
    /// Both must be runs of `len` elements that do not overlap.
    unsafe fn run(source: *const Self::Item, target: *mut Self::Item, len: usize);
}

struct Overwrite<T>(T);
struct Accumulate<T>(T);

impl<T: Copy> Update for Overwrite<T> {
    type Item = T;

    #[inline(always)]
    unsafe fn run(source: *const T, target: *mut T, len: usize) {
        // SAFETY: passed on.
        unsafe { target.copy_from_nonoverlapping(source, len) }
    }
}

impl<T: Element> Update for Accumulate<T> {
    type Item = T;

    #[inline(always)]
    unsafe fn run(source: *const T, target: *mut T, len: usize) {
        for index in 0..len {
            // SAFETY: passed on.
            unsafe { *target.add(index) = (*target.add(index)).plus(*source.add(index)) }
        }
    }
}

/// # Safety
/// As for [`Transfer`].
unsafe fn transfer<U: Update>(table: &Table, cursor: &Cursor<'_>, owned: &Range<usize>) -> Result<(), i64> {
    let [source, indices, target] = [DATA, INDEX, OUTPUT].map(|operand| cursor.plane(operand));
    let (source_step, target_step) = if table.is_source { (table.step, 0) } else { (0, table.step) };
    let is_contiguous = |plane: Plane| plane.steps.column == size_of::<U::Item>() as isize;
    let moves_rows = indices.steps.column == 0 && is_contiguous(source) && is_contiguous(target);
    let move_run = |row: usize, column: usize, len: usize| {
        // SAFETY: the position is inside the tile.
        let index = unsafe { indices.at::<i64>(row, column).read() };
        if usize::try_from(index).is_ok_and(|index| owned.contains(&index)) {
            let from = source.at::<U::Item>(row, column).wrapping_byte_offset(index as isize * source_step);
            let to = target.at::<U::Item>(row, column).wrapping_byte_offset(index as isize * target_step);
            // SAFETY: the index is inside the table, and the run is inside the tile.
            unsafe {
                match table.streamer {
                    Some(streamer) if len > 1 => streamer.copy_run(from.cast(), to.cast(), len),
                    _ => U::run(from, to, len),
                }
            }
        } else if index as u64 >= table.length as u64 {
            return Err(index);
        }
        Ok(())
    };
    let Extent { rows, columns } = cursor.extent;
    if table.is_source && is_contiguous(target) && indices.steps.column == size_of::<i64>() as isize {
        // SAFETY: passed on; the rows of the index and of the output are contiguous.
        return (0..rows).try_for_each(|row| unsafe {
            let indices = std::slice::from_raw_parts(indices.at(row, 0), columns);
            gather_row::<U::Item>(table, source.at(row, 0), source.steps.column, indices, target.at(row, 0))
        });
    }
    if !moves_rows {
        return (0..rows).try_for_each(|row| (0..columns).try_for_each(|column| move_run(row, column, 1)));
    }
    let table_rows = if table.is_source { source } else { target };
    (0..rows).try_for_each(|row| {
        let later = (row + ROWS_AHEAD).min(rows - 1);
        // SAFETY: the row is inside the tile.
        let index = unsafe { indices.at::<i64>(later, 0).read() };
        if owned.contains(&(index as usize)) {
            let start = table_rows.at::<u8>(later, 0).wrapping_offset(index as isize * table.step);
            prefetch_run(start, (columns * size_of::<U::Item>()).min(BYTES_AHEAD));
        }
        move_run(row, 0, columns)
    })
}

/// # Safety
/// The target must have an element for each index, and the source a table for each, `column_step` bytes apart.
#[inline(never)]
unsafe fn gather_row<T: Copy>(
    table: &Table,
    mut source: *const T,
    column_step: isize,
    indices: &[i64],
    target: *mut T,
) -> Result<(), i64> {
    let Table { length, step, .. } = *table;
    if column_step == 0 && step == size_of::<T>() as isize {
        // SAFETY: one contiguous table serves the whole row.
        let items = unsafe { std::slice::from_raw_parts(source, length) };
        for (column, &index) in indices.iter().enumerate() {
            // SAFETY: the target has this column.
            unsafe { target.add(column).write(*items.get(index as usize).ok_or(index)?) };
        }
        return Ok(());
    }
    for (column, &index) in indices.iter().enumerate() {
        if index as u64 >= length as u64 {
            return Err(index);
        }
        // SAFETY: the index is inside the table.
        unsafe { target.add(column).write(source.byte_offset(index as isize * step).read()) };
        source = source.wrapping_byte_offset(column_step);
    }
    Ok(())
}
