//! Batches of matrices: their inference, and their diagonals and triangles.

use mxrs_core::prelude::*;

/// Gives the tensors one float dtype and one batch. Each comes with the number of its axes that follow the
/// batch. The result is the number of batch axes, once that is known.
pub(crate) fn same_batch(facts: &mut Facts<'_>, tensors: &[(Slot, usize)]) -> Result<Option<usize>> {
    facts.same_dtype(tensors.iter().map(|&(slot, _)| slot))?;
    facts.require_float(In(0))?;
    let ranked = tensors.iter().find_map(|&(slot, own)| Some((slot, own, facts.rank(slot)?)));
    let Some((first, own, rank)) = ranked else { return Ok(None) };
    ensure!(
        rank >= own,
        "{} has shape {}, but needs at least {own} axes",
        facts.name(first),
        facts.shape(first)
    );
    let batch = rank - own;
    for &(slot, own) in tensors {
        facts.set_rank(slot, batch + own)?;
        (0..batch).try_for_each(|axis| facts.same_dim((first, axis), (slot, axis)))?;
    }
    Ok(Some(batch))
}

/// Makes the matrices square, and gives their order.
pub(crate) fn square(facts: &mut Facts<'_>, slot: Slot, batch: usize) -> Result<Dim> {
    facts.same_dim((slot, batch), (slot, batch + 1)).map_err(|_| {
        Error::new(format!(
            "{} has shape {}, but must hold square matrices",
            facts.name(slot),
            facts.shape(slot)
        ))
    })?;
    Ok(facts.dim(slot, batch))
}

/// For an output with one number per matrix. Outside NumPy's shapes, a lone number has one axis.
pub(crate) fn one_per_matrix(facts: &mut Facts<'_>, slot: Slot, batch: usize, scalars: bool) -> Result<()> {
    if batch == 0 && !scalars {
        return facts.set_shape(slot, [Some(1)]);
    }
    same_batch(facts, &[(In(0), 2), (slot, 0)]).map(drop)
}

/// `shape`, with its last `replaced` axes replaced by `tail`.
pub fn with_tail(shape: &Shape, replaced: usize, tail: &[usize]) -> Shape {
    shape[..shape.rank() - replaced].iter().chain(tail).copied().collect()
}

/// The row and the column of each element of a square matrix. They have its dtype, so that masks made from
/// them need no conversion for each matrix of a batch.
pub(crate) fn coordinates(matrices: Value<'_>) -> [Value<'_>; 2] {
    let counting = matrices.builder().positions(&[matrices.rows()].into(), 0).cast(matrices.dtype());
    [0, 1].map(|axis| counting.along(axis, 2))
}

/// Where a diagonal lies in a flattened square matrix.
fn diagonal_span(order: usize, offset: i64) -> Span {
    let distance = offset.unsigned_abs() as usize;
    let start = if offset < 0 { distance * order } else { distance };
    Span { start, length: order - distance, step: order as isize + 1 }
}

/// Operations on the last axes of a tensor.
pub trait Matrices: Sized {
    fn rows(self) -> usize;

    fn columns(self) -> usize;

    fn transpose_if(self, wanted: bool) -> Self;

    /// Costs nothing for the usual factor of one.
    fn scaled(self, factor: f64) -> Self;

    /// Joins the rows of each matrix.
    fn unrolled(self) -> Self;

    /// Undoes [`Self::unrolled`].
    fn rolled(self, rows: usize, columns: usize) -> Self;

    /// A positive offset is above the main diagonal.
    fn diagonal(self, offset: i64) -> Self;

    /// The square matrices that hold these vectors on one diagonal.
    fn on_diagonal(self, offset: i64) -> Self;

    /// One triangle and the diagonal, with zeros elsewhere.
    fn triangle(self, lower: bool) -> Self;

    /// The symmetric matrices that have this lower triangle.
    fn mirrored(self) -> Self;
}

impl Matrices for Value<'_> {
    fn rows(self) -> usize {
        self.dim(self.rank() - 2)
    }

    fn columns(self) -> usize {
        self.dim(self.rank() - 1)
    }

    fn transpose_if(self, wanted: bool) -> Self {
        if wanted { self.transpose() } else { self }
    }

    fn scaled(self, factor: f64) -> Self {
        if factor == 1.0 { self } else { self * factor }
    }

    fn unrolled(self) -> Self {
        self.reshape(with_tail(&self.shape(), 2, &[self.rows() * self.columns()]))
    }

    fn rolled(self, rows: usize, columns: usize) -> Self {
        self.reshape(with_tail(&self.shape(), 1, &[rows, columns]))
    }

    fn diagonal(self, offset: i64) -> Self {
        self.unrolled().slice_axis(self.rank() - 2, diagonal_span(self.rows(), offset))
    }

    fn on_diagonal(self, offset: i64) -> Self {
        let order = self.columns() + offset.unsigned_abs() as usize;
        let shape = with_tail(&self.shape(), 1, &[order * order]);
        let zeros = self.builder().full(0, &TensorType::new(self.dtype(), shape));
        zeros
            .overwrite(&zeros.window(self.rank() - 1, diagonal_span(order, offset)), self)
            .rolled(order, order)
    }

    fn triangle(self, lower: bool) -> Self {
        let [row, column] = coordinates(self);
        if lower { column.less_equal(row) } else { row.less_equal(column) }.select(self, 0.0)
    }

    fn mirrored(self) -> Self {
        let [row, column] = coordinates(self);
        column.less_equal(row).select(self, self.transpose())
    }
}
