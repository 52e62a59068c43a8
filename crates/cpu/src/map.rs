//! [`Kernel::Map`](mxrs_core::Kernel::Map): elementwise arithmetic, casts, fills, copies and transposes.

use std::ops::Range;

use mxrs_core::prefetch::Upcoming;
use mxrs_core::{Error, Executable, Expr, KernelCall, Launch, Number, Result, Term};

use crate::isa::Isa;
use crate::tiles::{Axes, Destination, Grid, Mover, Operands, Origins, Program, share_out, with_scratch};

/// The width of a tile in which some operand is transposed: two cache lines of `f32`.
pub const TRANSPOSED_COLUMNS: usize = 32;
/// A copy has no registers to keep in the cache, so its tiles can be large.
const COPY_TILE: usize = 16 << 10;

pub fn compile(isa: Isa, expr: &Expr, call: &KernelCall<'_>) -> Result<Box<dyn Executable>> {
    let Some(first) = call.outputs.first().filter(|_| call.outputs.len() == expr.results.len()) else {
        return Err(Error::internal("a map needs one output for each result"));
    };
    let operands = Operands::of_expr(call, expr);
    let strides = operands.strides(&first.shape, call.inputs.iter().chain(call.outputs))?;
    let axes = Axes::new(&first.shape, &strides, operands.output(0));

    if let [result] = expr.results[..]
        && let (Term::Input(input), _) = expr.terms[result]
        && call.inputs[input].dtype == first.dtype
    {
        let grid = axes.tiled(COPY_TILE, TRANSPOSED_COLUMNS);
        let mover = Mover::for_output(isa, first.dtype.size(), grid.elements);
        let steps_alike = call.inputs[input].strides_like(first);
        return Ok(Box::new(Transfer { operands, grid, input, mover, steps_alike }));
    }

    let grid = axes.tiled(Program::tile_capacity(expr), TRANSPOSED_COLUMNS);
    let outputs = call.outputs.iter().enumerate().map(|(index, output)| {
        let (operand, size) = (operands.output(index), output.dtype.size());
        let mover = Mover::for_output(isa, size, grid.elements);
        let dense_operand = (grid.is_dense(operand, size) && !mover.streams()).then_some(operand);
        (mover, Destination::Store { dtype: output.dtype, dense_operand })
    });
    let (movers, destinations): (_, Vec<_>) = outputs.unzip();
    let program = Program::new(isa, expr, call.inputs, &operands, &grid, &destinations);
    Ok(Box::new(Map { operands, grid, program, movers }))
}

struct Map {
    operands: Operands,
    grid: Grid,
    program: Program,
    /// One for each output.
    movers: Vec<Mover>,
}

impl Executable for Map {
    fn run(&self, launch: &Launch<'_>) -> Result<()> {
        let mut origins = Origins::new();
        self.operands.locate(launch, &mut origins)?;
        let (scalars, cost) = (launch.scalars, self.grid.elements.saturating_mul(self.program.cost));
        share_out(self.grid.tiles(), cost, &|tiles| {
            self.evaluate(&origins, scalars, tiles, &mut Upcoming::default())
        });
        Ok(())
    }

    fn run_block(&self, launch: &Launch<'_>, upcoming: &mut Upcoming) -> Result<()> {
        let mut origins = Origins::new();
        self.operands.locate(launch, &mut origins)?;
        self.evaluate(&origins, launch.scalars, 0..self.grid.tiles(), upcoming);
        Ok(())
    }
}

impl Map {
    fn evaluate(&self, origins: &Origins, scalars: &[Number], tiles: Range<usize>, upcoming: &mut Upcoming) {
        let mut cursor = self.grid.cursor(origins, tiles.start);
        with_scratch(self.program.scratch_bytes, |scratch| {
            for _ in tiles {
                // SAFETY: the operands are located, and each task has its own tiles and scratch memory.
                unsafe { self.program.evaluate(scratch, &cursor, scalars, upcoming) };
                for (index, mover) in self.movers.iter().enumerate() {
                    let from = self.program.result(index, scratch, &cursor);
                    let to = cursor.plane(self.operands.output(index));
                    if from.start != to.start {
                        // SAFETY: as above; a result that is not in place is in a register or another output.
                        unsafe { mover.copy(from, to, cursor.extent) };
                    }
                }
                cursor.advance();
            }
        });
        self.movers.iter().for_each(|mover| mover.finish());
    }
}

/// A map whose one result is an input: it moves bits, with no register in between.
struct Transfer {
    operands: Operands,
    grid: Grid,
    input: usize,
    mover: Mover,
    steps_alike: bool,
}

impl Executable for Transfer {
    fn run(&self, launch: &Launch<'_>) -> Result<()> {
        let mut origins = Origins::new();
        self.operands.locate(launch, &mut origins)?;
        let output = self.operands.output(0);
        if self.steps_alike && origins[self.input].get() == origins[output].get() {
            return Ok(());
        }
        share_out(self.grid.tiles(), self.grid.elements.saturating_mul(2), &|tiles| {
            let mut cursor = self.grid.cursor(&origins, tiles.start);
            for _ in tiles {
                // SAFETY: the operands are located and are distinct; each task has its own tiles.
                unsafe { self.mover.copy(cursor.plane(self.input), cursor.plane(output), cursor.extent) };
                cursor.advance();
            }
            self.mover.finish();
        });
        Ok(())
    }
}
