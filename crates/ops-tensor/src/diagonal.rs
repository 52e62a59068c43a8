//! Diagonals.

use mxrs_core::prelude::*;

/// From a vector, the square matrix that has it on a diagonal. From any other array, the diagonals of two of
/// its axes, along a new last axis.
#[derive(Params)]
struct Diag {
    /// The diagonal: 0 is the main one, and positive ones lie above it.
    #[param(default = 0)]
    k: i64,
    /// The axis of the rows. A vector ignores it.
    #[param(default = 0)]
    axis1: i64,
    /// The axis of the columns. A vector ignores it.
    #[param(default = 1)]
    axis2: i64,
}

impl Diag {
    /// The row and column where the diagonal starts.
    fn corner(&self) -> (usize, usize) {
        let distance = self.k.unsigned_abs() as usize;
        if self.k < 0 { (distance, 0) } else { (0, distance) }
    }

    /// The diagonal's positions in a flattened matrix.
    fn span(&self, columns: usize, length: usize) -> Span {
        let (row, column) = self.corner();
        Span { start: row * columns + column, length, step: columns as isize + 1 }
    }

    /// The other axes, then those of the rows and the columns.
    fn matrices_last(&self, rank: usize) -> Result<PerAxis<usize>> {
        let matrix = resolve_axes(&[self.axis1, self.axis2], rank)?;
        Ok((0..rank).filter(|axis| !matrix.contains(axis)).chain(matrix.iter().copied()).collect())
    }
}

impl Operator for Diag {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        let Some(dims) = facts.dims(In(0)) else { return Ok(()) };
        let (row, column) = self.corner();
        if let [length] = dims[..] {
            return facts.set_shape(Out(0), [length.map(|length| length.saturating_add(row + column)); 2]);
        }
        let mut result: Dims = self.matrices_last(dims.len())?.iter().map(|&axis| dims[axis]).collect();
        let (columns, rows) = (result.pop().flatten(), result.pop().flatten());
        let length = rows.zip(columns).map(|(m, n)| m.saturating_sub(row).min(n.saturating_sub(column)));
        let exists = length != Some(0) || facts.numpy_shape();
        ensure!(exists, "k is {}, but shape {} has no such diagonal", self.k, facts.shape(In(0)));
        result.push(length);
        facts.set_shape(Out(0), result)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let ([x], output) = (call.take(), call.output());
        let (rank, shape) = (x.rank(), &output.shape);
        let result = if rank == 1 {
            call.full(0, output).flatten().overwrite(&[self.span(shape[1], x.dim(0))], x)
        } else {
            let matrices = x.permute(&self.matrices_last(rank)?);
            matrices.as_matrix(rank - 2).slice_axis(1, self.span(matrices.dim(rank - 1), shape[rank - 2]))
        };
        Ok(values![result.reshape(shape.clone())])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![OpDef::of::<Diag>("diag", &["data"])]
}
