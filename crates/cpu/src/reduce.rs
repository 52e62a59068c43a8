//! [`Kernel::Reduce`](mxrs_core::Kernel::Reduce).
//!
//! The output is one more operand of the walk, with stride zero along the reduced axes. The tiles that share
//! its address make a *group*, and are visited one after another.

mod cascade;
mod search;
mod total;

use mxrs_core::{
    BinaryOp, DType, Error, Executable, Expr, KernelCall, Launch, Number, ReduceOp, Result, Shape, Term,
};

use crate::isa::Isa;
use crate::map::{self, TRANSPOSED_COLUMNS};
use crate::tiles::{Axes, Destination, Extent, Grid, Operands, Program};

/// Rows that are folded where they lie need no registers, so their tiles can be large.
const FOLDED_TILE: usize = 16 << 10;

pub fn compile(
    isa: Isa,
    op: ReduceOp,
    expr: &Expr,
    shape: &Shape,
    call: &KernelCall<'_>,
) -> Result<Box<dyn Executable>> {
    let ([output], [_]) = (call.outputs, &expr.results[..]) else {
        return Err(Error::internal("a reduction has one result and one output"));
    };
    if output.shape.broadcast(shape).as_ref() != Some(shape) || output.shape.rank() != shape.rank() {
        return Err(Error::internal(format!("{shape} does not reduce to {}", output.shape)));
    }
    if shape.contains(&0) {
        return fill_with_identity(isa, op, output.dtype, call);
    }
    let walk = Walk::new(isa, op, expr, shape, call)?;
    match op {
        ReduceOp::Sum => total::compile(walk, BinaryOp::Add),
        ReduceOp::Prod => total::compile(walk, BinaryOp::Mul),
        ReduceOp::Max => total::compile(walk, BinaryOp::Max),
        ReduceOp::Min => total::compile(walk, BinaryOp::Min),
        ReduceOp::ArgMax => search::compile::<true>(walk),
        ReduceOp::ArgMin => search::compile::<false>(walk),
    }
}

fn fill_with_identity(
    isa: Isa,
    op: ReduceOp,
    dtype: DType,
    call: &KernelCall<'_>,
) -> Result<Box<dyn Executable>> {
    let identity = match op {
        ReduceOp::Sum => 0,
        ReduceOp::Prod => 1,
        _ => return Err(Error::internal(format!("{op:?} of an empty axis"))),
    };
    let mut fill = Expr::default();
    let constant = fill.push(Term::Constant(Number::Int(identity)), dtype);
    fill.results.push(constant);
    Ok(Box::new(IgnoringInputs(map::compile(isa, &fill, &KernelCall { inputs: &[], ..*call })?)))
}

struct IgnoringInputs(Box<dyn Executable>);

impl Executable for IgnoringInputs {
    fn run(&self, launch: &Launch<'_>) -> Result<()> {
        self.0.run(&Launch { inputs: &[], ..*launch })
    }
}

/// Produces the tiles to be reduced, group by group, as dense tiles of an arithmetic type.
struct Walk {
    isa: Isa,
    operands: Operands,
    grid: Grid,
    program: Program,
    arithmetic: DType,
    output_dtype: DType,
    /// The output's number as an operand.
    output: usize,
    groups: usize,
    tiles_per_group: usize,
    keeps_rows: bool,
    keeps_columns: bool,
}

impl Walk {
    fn new(isa: Isa, op: ReduceOp, expr: &Expr, shape: &Shape, call: &KernelCall<'_>) -> Result<Self> {
        let operands = Operands::of_expr(call, expr);
        let (output, stretched) = (operands.output(0), call.outputs[0].broadcast(shape));
        let strides = operands.strides(shape, call.inputs.iter().chain([&stretched]))?;
        // The input with the most distinct elements decides the order, since it is most of the traffic.
        let distinct = |&input: &usize| -> usize {
            shape
                .iter()
                .zip(&strides[input])
                .map(|(&length, &stride)| if stride == 0 { 1 } else { length })
                .product()
        };
        let leader = (0..call.inputs.len()).rev().max_by_key(distinct).unwrap_or(output);
        let tiled = |capacity| {
            Axes::new(shape, &strides, leader).ignoring(output).tiled(capacity, TRANSPOSED_COLUMNS)
        };
        let in_place = match expr.terms[expr.results[0]] {
            (Term::Input(input), DType::F32) if !matches!(op, ReduceOp::ArgMax | ReduceOp::ArgMin) => {
                let is_folded = |grid: &Grid| grid.steps(output).column == 0;
                Some(tiled(FOLDED_TILE))
                    .filter(|grid| is_folded(grid) && grid.is_dense(input, size_of::<f32>()))
            }
            _ => None,
        };
        let mut grid = in_place.unwrap_or_else(|| tiled(Program::tile_capacity(expr)));
        let tiles_per_group = grid.group_by(output);

        let arithmetic = expr.terms[expr.results[0]].1.arithmetic();
        let program =
            Program::new(isa, expr, call.inputs, &operands, &grid, &[Destination::Tile(arithmetic)]);
        let (steps, groups) = (grid.steps(output), grid.tiles() / tiles_per_group);
        Ok(Self {
            isa,
            operands,
            grid,
            program,
            arithmetic,
            output_dtype: stretched.dtype,
            output,
            groups,
            tiles_per_group,
            keeps_rows: steps.row != 0,
            keeps_columns: steps.column != 0,
        })
    }

    /// The part of the output that a tile belongs to.
    fn kept(&self, tile: Extent) -> Extent {
        let rows = if self.keeps_rows { tile.rows } else { 1 };
        Extent { rows, columns: if self.keeps_columns { tile.columns } else { 1 } }
    }

    fn cost(&self) -> usize {
        self.grid.elements.saturating_mul(self.program.cost)
    }
}
