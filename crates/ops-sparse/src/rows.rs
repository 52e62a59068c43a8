//! Choosing and joining the rows of sparse arrays.

use std::ops::Range;

use mxrs_core::StorageType::{self, Csr, RowSparse};
use mxrs_core::prelude::*;
use mxrs_core::{Op, Pattern};
use mxrs_runtime::sparse::{Rule, Sparse, SparseCall, kernels};
use mxrs_runtime::{NDArray, call as invoke};

use crate::{Array, Rules, contents, for_each_of, param};

/// A CSR matrix of some rows, in any order, and of a range of columns.
fn window(matrix: &Sparse, rows: impl Iterator<Item = usize>, columns: Range<usize>) -> Result<Array> {
    let (mut pattern, mut entries) = (Pattern { indptr: vec![0], indices: Vec::new() }, Vec::new());
    for row in rows.map(|row| matrix.pattern.row(row)) {
        let stored = &matrix.pattern.indices[row.clone()];
        let [start, end] =
            [columns.start, columns.end].map(|bound| stored.partition_point(|&column| column < bound));
        pattern.indices.extend(stored[start..end].iter().map(|column| column - columns.start));
        entries.extend(row.start + start..row.start + end);
        pattern.indptr.push(entries.len());
    }
    let values = kernels::select(&matrix.values, entries, [pattern.indices.len()].into())?;
    let shape = [pattern.indptr.len() - 1, columns.len()].into();
    Sparse { storage: Csr, shape, pattern: pattern.into(), values }.into_array()
}

#[derive(Clone, Copy)]
struct Slice;

impl Rule for Slice {
    fn storage(
        &self,
        op: &Op,
        inputs: &[StorageType],
        _out: Option<StorageType>,
    ) -> Result<Option<StorageType>> {
        let is_contiguous =
            || param::<Vec<Option<i64>>>(op, "step").iter().all(|step| step.unwrap_or(1) == 1);
        Ok((inputs == [Csr] && is_contiguous()).then_some(Csr))
    }

    fn run(&self, call: &SparseCall<'_>) -> Result<Array> {
        let (matrix, begin) = (call.inputs[0].sparse()?, param::<Vec<Option<i64>>>(call.op, "begin"));
        let [rows, columns] = [0, 1].map(|axis| {
            let (length, first) =
                (matrix.shape[axis] as i64, begin.get(axis).copied().flatten().unwrap_or(0));
            let first = (if first < 0 { first + length } else { first }).clamp(0, length) as usize;
            first..first + call.ty.shape[axis]
        });
        window(&matrix, rows, columns)
    }
}

#[derive(Clone, Copy)]
struct Take;

impl Rule for Take {
    fn storage(
        &self,
        op: &Op,
        inputs: &[StorageType],
        _out: Option<StorageType>,
    ) -> Result<Option<StorageType>> {
        Ok((inputs[0] == Csr && param::<i64>(op, "axis") == 0 && param::<String>(op, "mode") != "raise")
            .then_some(Csr))
    }

    fn run(&self, call: &SparseCall<'_>) -> Result<Array> {
        let (matrix, rows) = (call.inputs[0].sparse()?, call.inputs[1].read_indices()?);
        let (length, wraps) = (matrix.shape[0] as isize, param::<String>(call.op, "mode") == "wrap");
        ensure!(length > 0 || rows.is_empty(), "the matrix has no rows to take");
        let resolve = |row: isize| if wraps { row.rem_euclid(length) } else { row.clamp(0, length - 1) };
        window(&matrix, rows.into_iter().map(|row| resolve(row as isize) as usize), 0..matrix.shape[1])
    }
}

#[derive(Clone, Copy)]
struct Concat;

impl Rule for Concat {
    fn storage(
        &self,
        op: &Op,
        inputs: &[StorageType],
        _out: Option<StorageType>,
    ) -> Result<Option<StorageType>> {
        Ok((inputs.iter().all(|&kind| kind == Csr) && param::<i64>(op, "dim") == 0).then_some(Csr))
    }

    fn run(&self, call: &SparseCall<'_>) -> Result<Array> {
        let (mut pattern, mut values) = (Pattern { indptr: vec![0], indices: Vec::new() }, Vec::new());
        for part in contents(call.inputs)? {
            pattern.indptr.extend(part.pattern.indptr[1..].iter().map(|end| pattern.indices.len() + end));
            pattern.indices.extend(&part.pattern.indices);
            values.push(part.values);
        }
        let values = invoke("Concat", &values, &[("dim", "0")])?;
        Sparse { storage: Csr, shape: call.ty.shape.clone(), pattern: pattern.into(), values }.into_array()
    }
}

/// The rows of `data` that `indices` names, with zeros for the others. A row_sparse result stores just those.
#[derive(Params)]
struct Retain {}

impl Operator for Retain {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        ensure!(facts.rank(In(0)) != Some(0), "data needs at least one axis");
        facts.same_dtype([In(0), Out(0)])?;
        facts.same_shape([In(0), Out(0)])
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [data, indices] = call.take();
        let (none, rows) =
            (call.full(0, &TensorType::new(DType::I64, [data.dim(0)])), indices.cast(DType::I64).flatten());
        let is_kept = none.scatter(0, rows, rows.filled(1.0), false);
        Ok(values![is_kept.along(0, data.rank()).select(data, 0.0)])
    }
}

#[derive(Clone, Copy)]
struct Retaining;

impl Rule for Retaining {
    fn storage(
        &self,
        _op: &Op,
        inputs: &[StorageType],
        _out: Option<StorageType>,
    ) -> Result<Option<StorageType>> {
        Ok((inputs[0] == RowSparse).then_some(RowSparse))
    }

    fn run(&self, call: &SparseCall<'_>) -> Result<Array> {
        call.inputs[0].retain(call.inputs[1].read_rows(&call.ty.shape)?)?.into_array()
    }

    fn gradient_storage(&self, _op: &Op, inputs: &[StorageType], input: usize) -> StorageType {
        if input == 0 && inputs[0] == RowSparse { RowSparse } else { StorageType::Dense }
    }

    fn gradient(&self, call: &SparseCall<'_>, seed: &Array, input: usize) -> Result<Option<Array>> {
        let (ty, context) = call.inputs[input].describe()?;
        let rows = || seed.retain(call.inputs[1].read_rows(&ty.shape)?)?.into_array();
        if input == 0 { rows().map(Some) } else { NDArray::zeros(ty, context).map(Some) }
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![OpDef::of::<Retain>("_sparse_retain", &["data", "indices"])]
}

pub(crate) fn rules() -> Rules {
    let families = [
        for_each_of("slice", Slice),
        for_each_of("take", Take),
        for_each_of("Concat", Concat),
        for_each_of("_sparse_retain", Retaining),
    ];
    families.into_iter().flatten().collect()
}
