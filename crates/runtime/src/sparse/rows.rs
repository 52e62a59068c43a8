//! Applying a dense operator to some rows of large arrays, in place. The rows are fetched, computed and put
//! back a cache-sized block at a time, so one plan serves any number of rows, and any optimiser can be lazy.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use mxrs_core::{Buffer, Launch, Op, Result, ScalarValues, Storage, StorageType, TensorType, ensure, lock};
use mxrs_engine::{Fault, Turn, Uses};
use mxrs_graph::Plan;

use super::Sparse;
use super::gpu::Rows;
use super::host::{TASK_BYTES, for_each};
use super::kernels::{MISSING, gather, scatter, select};
use crate::NDArray;
use crate::invoke::{dense_function, invoke_dense};
use crate::launch::error_of;
use crate::tensor::Region;

/// The rows of one input that take part.
struct Table {
    region: Region,
    /// Ascending.
    positions: Vec<usize>,
    row_bytes: usize,
}

impl Table {
    /// Where some of the rows lie, if they follow one another.
    fn consecutive(&self, rows: &Range<usize>) -> Option<Buffer<'_>> {
        let (positions, whole) = (&self.positions[rows.clone()], self.region.buffer());
        let follow = (positions[0]..MISSING).take(positions.len()).eq(positions.iter().copied());
        follow.then(|| Buffer { start: whole.start + positions[0] * self.row_bytes, ..whole })
    }
}

struct Update {
    plan: Arc<Plan>,
    scalars: ScalarValues,
    tables: Vec<Table>,
    block_rows: usize,
    device_id: i32,
}

/// The dense values of an array, and where `rows` are in them. A row-sparse array that `is_written` and lacks
/// some gains them; and with them all that `model` stores, so that it need not grow at every step.
fn locate(
    array: &Arc<NDArray>,
    rows: &Sparse,
    model: &NDArray,
    is_written: bool,
) -> Result<(Arc<NDArray>, Vec<usize>)> {
    let wanted = &rows.pattern.indices;
    if array.storage_type() != StorageType::RowSparse {
        return Ok((array.clone(), wanted.clone()));
    }
    let mut contents = array.sparse()?;
    let mut positions = contents.positions_of(wanted);
    if !is_written {
        return Ok((contents.values, positions));
    }
    if positions.contains(&MISSING) {
        let stored: Vec<Sparse> =
            [contents.clone(), rows.clone()].into_iter().chain(model.sparse()).collect();
        contents = contents.restricted_to(Sparse::union(&stored))?;
        positions = contents.positions_of(wanted);
    }
    if !Arc::ptr_eq(&contents.values, &array.parts()?.values) {
        array.assign(contents.clone())?;
    }
    Ok((contents.values, positions))
}

/// Runs an operator, which must treat each row alone, on the rows that `rows` stores. Its result replaces those
/// rows of the first input. The inputs are dense or row-sparse.
pub fn update_rows(op: &Op, inputs: &[Arc<NDArray>], rows: &Sparse) -> Result<()> {
    let (first, context) = inputs[0].describe()?;
    if rows.count() == 0 || first.bytes() == 0 {
        return Ok(());
    }
    let is_written = |index: usize| index == 0 || op.ports().mutated.contains(&index);
    let locate = |(index, input)| locate(input, rows, &inputs[0], is_written(index));
    let located = inputs.iter().enumerate().map(locate).collect::<Result<Vec<_>>>()?;
    if inputs.iter().any(|input| input.context().is_some_and(|context| context.gpu_id().is_some())) {
        return update_all_at_once(op, located, is_written);
    }
    let block_rows =
        (TASK_BYTES / (first.bytes() / first.shape[0])).clamp(1, rows.count().next_power_of_two());
    let (mut tables, mut blocks) = (Vec::new(), Vec::new());
    for (input, (values, positions)) in inputs.iter().zip(located) {
        let (ty, _) = input.describe()?;
        tables.push(Table {
            region: values.tensor()?.region.clone(),
            positions,
            row_bytes: ty.bytes() / ty.shape[0],
        });
        blocks.push(NDArray::empty(TensorType::new(ty.dtype, ty.shape.with(0, block_rows)), context)?);
    }
    let (function, scalars) = dense_function(op, &blocks)?;
    let update = Update { plan: function.plan()?, scalars, tables, block_rows, device_id: context.id };
    let written =
        [0].iter().chain(update.plan.updated_inputs()).map(|&input| update.tables[input].region.var());
    let uses = Uses::new()
        .named(op.name())
        .writing(written)
        .reading(update.tables.iter().map(|table| table.region.var()));
    mxrs_engine::try_push(uses, move |turn| match turn {
        Turn::Run => update.run().map_err(|error| Arc::new(error) as Fault),
        Turn::Skip => Ok(()),
    })
    .map_err(error_of)
}

/// For GPUs, where a launch costs more than a trip through memory.
fn update_all_at_once(
    op: &Op,
    located: Vec<(Arc<NDArray>, Vec<usize>)>,
    is_written: impl Fn(usize) -> bool,
) -> Result<()> {
    let select = |(values, positions): &(Arc<NDArray>, Vec<usize>)| {
        select(values, positions.clone(), values.describe()?.0.shape.with(0, positions.len()))
    };
    let mut blocks = located.iter().map(select).collect::<Result<Vec<_>>>()?;
    blocks[0] = invoke_dense(op, &blocks, None)?.remove(0);
    for (_, ((values, positions), block)) in
        located.into_iter().zip(blocks).enumerate().filter(|(index, _)| is_written(*index))
    {
        let context = values.describe()?.1;
        ensure!(context.gpu_id().is_some(), "cannot update an array on {context} from a GPU's");
        Rows::Place(positions).run(&[block], &values)?;
    }
    Ok(())
}

impl Update {
    fn run(&self) -> Result<()> {
        const BLOCKS_PER_TASK: usize = 4;
        let (count, outcome) = (self.tables[0].positions.len(), Mutex::new(Ok(())));
        let task_rows = self.block_rows * BLOCKS_PER_TASK;
        for_each(count.div_ceil(task_rows), |task| {
            if let Err(error) = self.run_rows(task * task_rows, count.min((task + 1) * task_rows)) {
                *lock(&outcome) = Err(error);
            }
        });
        lock(&outcome).clone()
    }

    fn run_rows(&self, start: usize, end: usize) -> Result<()> {
        let allocate = |table: &Table| Storage::allocate(self.block_rows * table.row_bytes);
        let mut blocks = self.tables.iter().map(allocate).collect::<Result<Vec<_>>>()?;
        let result = allocate(&self.tables[0])?;
        for rows in (start..end).step_by(self.block_rows).map(|first| first..end.min(first + self.block_rows))
        {
            let mut inputs = Vec::with_capacity(blocks.len());
            for (index, (table, block)) in self.tables.iter().zip(&mut blocks).enumerate() {
                let may_stay = rows.len() == self.block_rows && !self.plan.updated_inputs().contains(&index);
                inputs.push(may_stay.then(|| table.consecutive(&rows)).flatten().unwrap_or_else(|| {
                    let (used, spare) = block.bytes_mut().split_at_mut(rows.len() * table.row_bytes);
                    gather(table.region.contents(), &table.positions[rows.start..], used, table.row_bytes);
                    spare.fill(0);
                    Buffer { storage: block, start: 0 }
                }));
            }
            let outputs = &[Buffer { storage: &result, start: 0 }];
            self.plan.run(&Launch {
                inputs: &inputs,
                outputs,
                scalars: &self.scalars,
                device_id: self.device_id,
            })?;

            let states =
                self.plan.updated_inputs().iter().map(|&input| (&self.tables[input], &blocks[input]));
            for (Table { region, positions, row_bytes }, block) in states.chain([(&self.tables[0], &result)])
            {
                let (positions, first, last) =
                    (&positions[rows.clone()], positions[rows.start], positions[rows.end - 1]);
                region.edit(first * row_bytes..(last + 1) * row_bytes, |output| {
                    scatter(block.bytes(), positions, output, first, *row_bytes);
                });
            }
        }
        Ok(())
    }
}
