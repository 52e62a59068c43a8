//! Diagonals and triangles.

use mxrs_core::prelude::*;
use mxrs_ops_linalg::matrix::Matrices;

use crate::formula::{Formula, Trace, Traced, addressable, plain, row};
use crate::reduce::without_axes;

/// A diagonal of two axes, along a new last axis. A positive offset is above the main one.
pub(crate) fn diagonal(x: Value<'_>, [first, second]: [usize; 2], offset: i64) -> Value<'_> {
    let others = (0..x.rank()).filter(|&axis| axis != first && axis != second);
    let matrices = x.permute(&others.chain([first, second]).collect::<PerAxis<_>>());
    let (rows, columns, distance) = (matrices.rows(), matrices.columns(), offset.unsigned_abs() as usize);
    let (row, column) = if offset < 0 { (distance, 0) } else { (0, distance) };
    let span = match rows.saturating_sub(row).min(columns.saturating_sub(column)) {
        0 => (0..0).into(),
        length => Span { start: row * columns + column, length, step: columns as isize + 1 },
    };
    matrices.unrolled().slice_axis(x.rank() - 2, span)
}

fn from_diagonal(vector: Value<'_>, offset: i64) -> Result<Value<'_>> {
    addressable([vector.dim(0).saturating_add(offset.unsigned_abs() as usize); 2])?;
    Ok(vector.on_diagonal(offset))
}

#[derive(Params)]
struct Offset {
    /// The diagonal: 0 is the main one, and positive ones lie above it.
    #[param(default = 0)]
    k: i64,
}

type AtOffset = for<'b> fn(Value<'b>, i64) -> Result<Value<'b>>;

struct WithOffset(Offset, AtOffset);

impl Formula for WithOffset {
    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        Ok(values![self.1(trace.inputs[0], self.0.k)?])
    }
}

fn diag(x: Value<'_>, offset: i64) -> Result<Value<'_>> {
    match x.rank() {
        1 => from_diagonal(x, offset),
        2 => Ok(diagonal(x, [0, 1], offset)),
        _ => bail!("the input has shape {}, but must be a vector or a matrix", x.shape()),
    }
}

fn lower_triangle(x: Value<'_>, offset: i64) -> Result<Value<'_>> {
    let matrix = match x.shape()[..] {
        [] => bail!("the input must have at least one axis"),
        [length] => addressable([length; 2])?,
        [.., rows, columns] => [rows, columns].into(),
    };
    let [row, column] = [0, 1].map(|axis| x.builder().positions(&matrix, axis));
    Ok((column - row).less_equal(x.builder().constant(offset, DType::I64)).select(x, 0.0))
}

/// The diagonals of two axes, along a new last axis.
#[derive(Params)]
struct Diagonal {
    /// The diagonal: 0 is the main one, and positive ones lie above it.
    #[param(default = 0)]
    offset: i64,
    /// The axis of the rows.
    #[param(default = 0)]
    axis1: i64,
    /// The axis of the columns.
    #[param(default = 1)]
    axis2: i64,
}

impl Formula for Diagonal {
    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let [x] = trace.take();
        let axes = resolve_axes(&[self.axis1, self.axis2], x.rank())?;
        Ok(values![diagonal(x, [axes[0], axes[1]], self.offset)])
    }
}

/// The sums of the diagonals of two axes.
#[derive(Params)]
struct DiagonalSum {
    #[param(flatten)]
    diagonal: Diagonal,
}

impl Formula for DiagonalSum {
    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let diagonals = self.diagonal.apply(trace)?[0];
        let last = [diagonals.rank() - 1];
        Ok(values![without_axes(diagonals.sum(&last), &last, false)])
    }
}

fn diagonal_positions<'b>(trace: &Trace<'b, '_>) -> Result<Value<'b>> {
    let shape = trace.inputs[0].shape();
    let is_cube = shape.rank() >= 2 && shape.iter().all(|&length| length == shape[0]);
    ensure!(is_cube, "the input has shape {shape}, but must have two or more axes of one length");
    Ok(trace.positions(&[shape.rank(), shape[0]].into(), 1))
}

pub(crate) fn rows() -> Vec<OpDef> {
    let at_offset = |name, doc, apply: AtOffset| {
        OpDef::family(name, &["data"], doc, move |offset| Traced(WithOffset(offset, apply)))
    };
    vec![
        at_offset("_np_diag", "A matrix's diagonal, or the matrix that has a vector on one.", diag),
        at_offset("_np_diagflat", "The matrix that has the flattened input on a diagonal.", |x, offset| {
            from_diagonal(x.flatten(), offset)
        }),
        at_offset("_npi_tril", "Puts zeros above a diagonal of the last two axes.", lower_triangle),
        row::<Diagonal>("_np_diagonal", &["data"]),
        row::<DiagonalSum>("_np_trace", &["data"]),
        plain(
            "_npi_diag_indices_from",
            &["data"],
            "For each axis, the positions of the main diagonal's elements.",
            |facts| facts.set_dtype(Out(0), DType::I64),
            diagonal_positions,
        ),
    ]
}
