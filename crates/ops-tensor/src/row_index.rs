//! Reading and writing by one index for each row, or for each column.

use mxrs_core::prelude::*;

/// One element from each line along the last axis of `a`. An index outside that axis is clipped.
#[derive(Params)]
struct BatchTake {}

impl Operator for BatchTake {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.same_dtype([In(0), Out(0)])?;
        facts.default_dtype(In(1), DType::I32)?;
        facts.same_shape([In(1), Out(0)])?;
        let (Some(source), Some(indices)) = (facts.known_shape(In(0)), facts.known_shape(In(1))) else {
            return Ok(());
        };
        let lines = source.split_last().map(|(_, leading)| leading.iter().product());
        ensure!(
            lines == Some(indices.elements()),
            "indices has shape {indices}, but needs one index for each row of {source}"
        );
        Ok(())
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [source, indices] = call.take();
        let rows = source.as_matrix(source.rank() - 1);
        let index = indices.cast(DType::I64).clamp(0.0, rows.dim(1) as f64 - 1.0);
        Ok(values![rows.gather(1, index.along(0, 2)).reshape(indices.shape())])
    }
}

/// The output is like `matrix`, and each of `vectors` has an element for each row.
fn infer_by_rows(facts: &mut Facts<'_>, matrix: Slot, vectors: &[Slot]) -> Result<()> {
    facts.same_dtype([matrix, Out(0)])?;
    facts.set_rank(matrix, 2)?;
    facts.same_shape([matrix, Out(0)])?;
    vectors.iter().try_for_each(|&vector| {
        facts.set_rank(vector, 1)?;
        facts.same_dim((matrix, 0), (vector, 0))
    })
}

/// The matrix `lhs`, with `mhs[i]` stored in row `i` at column `rhs[i]`.
#[derive(Params)]
struct FillElement {}

impl Operator for FillElement {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.same_dtype([In(0), In(1)])?;
        infer_by_rows(facts, In(0), &[In(1), In(2)])
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [matrix, elements, columns] = call.take();
        Ok(values![matrix.scatter(1, columns.cast(DType::I64).expand(1), elements.expand(1), false)])
    }
}

/// A matrix like `rhs` that holds one in row `i` at column `lhs[i]`, and zero elsewhere.
#[derive(Params)]
struct OneHotEncode {}

impl Operator for OneHotEncode {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        infer_by_rows(facts, In(1), &[In(0)])
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let TensorType { dtype, shape } = call.output();
        Ok(values![call.inputs[0].cast(DType::I64).expand(1).equal(call.positions(shape, 1)).cast(*dtype)])
    }
}

/// `old_tensor`, with `new_tensor[i]` in place of row `index_vector[i]`.
#[derive(Params)]
struct IndexCopy {}

impl Operator for IndexCopy {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.same_dtype([In(0), In(2), Out(0)])?;
        facts.same_shape([In(0), Out(0)])?;
        facts.set_rank(In(1), 1)?;
        let Some(rank) = facts.same_rank([In(0), In(2)])? else { return Ok(()) };
        ensure!(rank > 0, "old_tensor must have at least one axis");
        facts.same_dim((In(1), 0), (In(2), 0))?;
        (1..rank).try_for_each(|axis| facts.same_dim((In(0), axis), (In(2), axis)))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [old, index, new] = call.take();
        Ok(values![old.scatter(0, index.cast(DType::I64).along(0, old.rank()), new, false)])
    }
}

/// Projects the last axis to `out_dim` elements: element `i`, times `s[i]`, is added at position `h[i]`.
#[derive(Params)]
struct CountSketch {
    /// The length of the result's last axis.
    out_dim: usize,
    /// Has no effect.
    #[param(name = "processing_batch_size", default = 32)]
    _processing_batch_size: usize,
}

impl Operator for CountSketch {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        let Some(mut dims) = facts.dims(In(0)) else { return Ok(()) };
        let last = resolve_axis(-1, dims.len())?;
        [In(1), In(2)].into_iter().try_for_each(|row| facts.set_shape(row, [Some(1), dims[last]]))?;
        dims[last] = Some(self.out_dim);
        facts.set_shape(Out(0), dims)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let ([x, positions, signs], output) = (call.take(), call.output());
        let last = x.rank() - 1;
        let terms = x.as_matrix(last).widen() * signs.widen().stop_gradient();
        let zeros = call.full(0, output).as_matrix(last).widen();
        let sums = zeros.scatter(1, positions.cast(DType::I64), terms, true);
        Ok(values![sums.cast(output.dtype).reshape(output.shape.clone())])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        OpDef::of::<BatchTake>("batch_take", &["a", "indices"]),
        OpDef::of::<FillElement>("fill_element_0index", &["lhs", "mhs", "rhs"]),
        OpDef::of::<OneHotEncode>("_onehot_encode", &["lhs", "rhs"]),
        OpDef::of::<IndexCopy>("_contrib_index_copy", &["old_tensor", "index_vector", "new_tensor"]),
        OpDef::of::<CountSketch>("_contrib_count_sketch", &["data", "h", "s"]),
    ]
}
