//! Products with a CSR matrix, and lookups in a table, whose gradient is one.

use std::sync::Arc;

use mxrs_core::StorageType::{self, Csr, Dense, RowSparse};
use mxrs_core::{Groups, Op, Pattern, Result, Shape, ensure, zeroed_indices};
use mxrs_runtime::call as invoke;
use mxrs_runtime::sparse::{Rule, Sparse, SparseCall, kernels, warn_of_fallback};

use crate::{Array, Rules, for_each_of, param};

/// The rows of a dense or row-sparse array, and where those that `wanted` names are among them.
fn rows_of(table: &Array, wanted: &[usize]) -> Result<(Array, Option<Vec<usize>>)> {
    if table.storage_type() != RowSparse {
        return Ok((table.as_dense()?, None));
    }
    let table = table.sparse()?;
    let positions = (table.count() != table.capacity()).then(|| table.positions_of(wanted));
    Ok((table.values, positions))
}

/// The product of a CSR matrix, given as a pattern and its values, with a dense or row-sparse array.
fn multiply(pattern: Arc<Pattern>, values: &Array, rhs: &Array) -> Result<Array> {
    let shape = rhs.describe()?.0.shape.with(0, pattern.indptr.len() - 1);
    let (rows, positions) = rows_of(rhs, &pattern.indices)?;
    let pattern = positions.map_or_else(
        || pattern.clone(),
        |indices| Pattern { indptr: pattern.indptr.clone(), indices }.into(),
    );
    kernels::combine(&[rows], pattern, Some(values), shape)
}

/// The transpose of `lhs` times `rhs`, with a row for each column of `lhs` that stores anything.
fn multiply_transposed(lhs: &Sparse, rhs: &Array) -> Result<Sparse> {
    let Groups { keys, members } = Groups::of(&lhs.pattern.indices, lhs.shape[1]);
    let rows: Vec<usize> = lhs.pattern.coordinates().map(|(row, _)| row).collect();
    let indices = members.indices.iter().map(|&entry| rows[entry]).collect();
    let weights = kernels::select(&lhs.values, members.indices, [lhs.count()].into())?;
    let values = multiply(Pattern { indptr: members.indptr, indices }.into(), &weights, rhs)?;
    Sparse::at_places(RowSparse, rhs.describe()?.0.shape.with(0, lhs.shape[1]), keys, values)
}

fn product(lhs: &Sparse, is_transposed: bool, rhs: &Array) -> Result<Array> {
    match is_transposed {
        true => multiply_transposed(lhs, rhs)?.into_array(),
        false => multiply(lhs.pattern.clone(), &lhs.values, rhs),
    }
}

fn transposed(array: &Array) -> Result<Array> {
    invoke("transpose", &[array.as_dense()?], &[])
}

/// The transpose of a row-sparse matrix, as a CSR one.
fn columns_of(rows: &Sparse) -> Result<Array> {
    let (count, mut indptr) = (rows.count(), zeroed_indices(rows.shape[1] + 1)?);
    indptr.iter_mut().enumerate().for_each(|(row, start)| *start = row * count);
    let values = transposed(&rows.values)?.reshape([count * rows.shape[1]].into())?;
    let mut indices = zeroed_indices(count * rows.shape[1])?;
    indices.chunks_mut(count.max(1)).for_each(|row| row.copy_from_slice(&rows.pattern.indices));
    let (shape, pattern) = ([rows.shape[1], rows.shape[0]].into(), Pattern { indptr, indices }.into());
    Sparse { storage: Csr, shape, pattern, values }.into_array()
}

fn is_matrix(array: &Array) -> bool {
    array.tensor_type().is_some_and(|ty| ty.shape.rank() == 2)
}

fn transposes(op: &Op) -> (bool, bool) {
    (param(op, "transpose_a"), param(op, "transpose_b"))
}

#[derive(Clone, Copy)]
struct Dot;

impl Rule for Dot {
    fn storage(
        &self,
        op: &Op,
        inputs: &[StorageType],
        out: Option<StorageType>,
    ) -> Result<Option<StorageType>> {
        let asked: Option<StorageType> = param(op, "forward_stype");
        let natural = match (inputs, transposes(op)) {
            ([Dense, Dense], _) => return Ok(asked.filter(|kind| kind.is_sparse())),
            ([Csr, Dense | RowSparse], (true, false)) => RowSparse,
            ([Dense, Csr], (false, _)) => Csr,
            _ => Dense,
        };
        Ok(asked.or(out).or(Some(natural)))
    }

    fn run(&self, call: &SparseCall<'_>) -> Result<Array> {
        let ((transpose_a, transpose_b), [lhs, rhs]) =
            (transposes(call.op), [&call.inputs[0], &call.inputs[1]]);
        match (lhs.storage_type(), rhs.storage_type()) {
            (Csr, Dense | RowSparse) if !transpose_b => product(&lhs.sparse()?, transpose_a, rhs),
            (Csr, Dense) if is_matrix(rhs) => product(&lhs.sparse()?, transpose_a, &transposed(rhs)?),
            (Dense, Csr) if is_matrix(lhs) => {
                let lhs = if transpose_a { lhs.clone() } else { transposed(lhs)? };
                let result = product(&rhs.sparse()?, !transpose_b, &lhs)?;
                if call.storage == Csr && !transpose_b {
                    columns_of(&result.sparse()?)
                } else {
                    transposed(&result)
                }
            }
            _ => {
                warn_of_fallback(call.op, call.inputs);
                call.dense(&call.dense_inputs()?)
            }
        }
    }

    fn gradient_storage(&self, op: &Op, inputs: &[StorageType], input: usize) -> StorageType {
        let is_weight = input == 1 && matches!(inputs, [Csr, Dense | RowSparse]);
        if is_weight && transposes(op) == (false, false) { RowSparse } else { Dense }
    }

    fn gradient(&self, call: &SparseCall<'_>, seed: &Array, input: usize) -> Result<Option<Array>> {
        let ((transpose_a, transpose_b), other) = (transposes(call.op), &call.inputs[1 - input]);
        if other.storage_type() != Csr || (!is_matrix(&call.inputs[input]) && (input == 0 || transpose_b)) {
            return Ok(None);
        }
        let (gradient, is_transposed) = match input {
            1 => (product(&other.sparse()?, !transpose_a, seed)?, transpose_b),
            _ => (product(&other.sparse()?, transpose_b, &transposed(seed)?)?, !transpose_a),
        };
        if is_transposed { transposed(&gradient).map(Some) } else { Ok(Some(gradient)) }
    }
}

#[derive(Clone, Copy)]
struct Embedding;

impl Embedding {
    /// As in MXNet, an index outside a dense table is clipped, and one outside a sparse table is an error.
    fn rows(call: &SparseCall<'_>) -> Result<Vec<usize>> {
        let (mut rows, count) = (call.inputs[0].read_indices()?, call.inputs[1].describe()?.0.shape[0]);
        for row in rows.iter_mut().filter(|row| **row >= count) {
            let (given, is_dense) = (*row as i64, call.inputs[1].storage_type() == Dense);
            ensure!(is_dense, "index {given} is out of range for a table of {count} rows");
            *row = if given < 0 { 0 } else { count - 1 };
        }
        Ok(rows)
    }
}

impl Rule for Embedding {
    fn storage(
        &self,
        _op: &Op,
        inputs: &[StorageType],
        _out: Option<StorageType>,
    ) -> Result<Option<StorageType>> {
        Ok((inputs[1] == RowSparse).then_some(Dense))
    }

    fn run(&self, call: &SparseCall<'_>) -> Result<Array> {
        if call.inputs[1].storage_type() != RowSparse {
            return call.dense(&call.dense_inputs()?);
        }
        let table = call.inputs[1].sparse()?;
        kernels::select(&table.values, table.positions_of(&Self::rows(call)?), call.ty.shape.clone())
    }

    fn gradient_storage(&self, op: &Op, _inputs: &[StorageType], input: usize) -> StorageType {
        let is_sparse = input == 1 && (op.name() != "Embedding" || param(op, "sparse_grad"));
        if is_sparse { RowSparse } else { Dense }
    }

    fn gradient(&self, call: &SparseCall<'_>, seed: &Array, input: usize) -> Result<Option<Array>> {
        let (ty, context) = call.inputs[input].describe()?;
        if input == 0 {
            return mxrs_runtime::NDArray::zeros(ty, context).map(Some);
        }
        let Groups { keys, members } = Groups::of(&Self::rows(call)?, ty.shape[0]);
        let sums = kernels::combine(
            &[seed.as_dense()?],
            members.into(),
            None,
            Shape::from([keys.len(), ty.shape[1]]),
        )?;
        let gradient = Sparse::at_places(RowSparse, ty.shape.clone(), keys, sums)?;
        let is_sparse = self.gradient_storage(call.op, &[], input).is_sparse();
        if is_sparse { gradient.into_array().map(Some) } else { gradient.to_dense().map(Some) }
    }
}

pub(crate) fn rules() -> Rules {
    [for_each_of("dot", Dot), for_each_of("Embedding _contrib_SparseEmbedding", Embedding)]
        .into_iter()
        .flatten()
        .collect()
}
