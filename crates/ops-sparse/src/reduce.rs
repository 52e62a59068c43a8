//! Sums, means, norms and counts of the stored values.

use std::sync::Arc;

use mxrs_core::StorageType::{self, Csr, Dense, RowSparse};
use mxrs_core::prelude::*;
use mxrs_core::{Groups, Op, Pattern, zeroed_indices};
use mxrs_runtime::sparse::{Rule, Sparse, SparseCall, kernels};
use mxrs_runtime::{NDArray, call as invoke};

use crate::{Array, Rules, for_each_of, param};

fn reduces(op: &Op, axis: usize, rank: usize) -> Result<bool> {
    let named = resolve_axes(&param::<Option<Vec<i64>>>(op, "axis").unwrap_or_default(), rank)?;
    Ok(named.is_empty() || named.contains(&axis) != (op.name() != "norm" && param(op, "exclude")))
}

/// The sum of `terms`, which stand for a CSR matrix's values, in each of its rows or columns.
fn line_sums(matrix: &Sparse, terms: Array, axis: usize, shape: Shape) -> Result<Array> {
    if axis == 1 {
        let entries =
            Pattern { indptr: matrix.pattern.indptr.clone(), indices: (0..matrix.count()).collect() };
        return kernels::combine(&[terms], Arc::new(entries), None, shape);
    }
    let Groups { keys, members } = Groups::of(&matrix.pattern.indices, matrix.shape[1]);
    kernels::spread(&kernels::combine(&[terms], members.into(), None, [keys.len()].into())?, keys, shape)
}

fn apply(name: &str, input: Array, attrs: &[(&str, &str)]) -> Result<Array> {
    invoke(name, &[input], attrs)
}

#[derive(Clone, Copy)]
struct Reduce;

impl Reduce {
    /// Reduces the stored values, as the zeros would change nothing but a mean's divisor.
    fn of_values(call: &SparseCall<'_>, input: &Sparse, axes: &[usize]) -> Result<Array> {
        let (name, dtype) = (call.op.name(), call.ty.dtype);
        let is_euclidean = name == "norm" && param::<i64>(call.op, "ord") == 2;
        let wide = if name == "norm" { DType::F64 } else { dtype.arithmetic() };
        let values = kernels::converted(&input.values, wide)?;
        let terms = match name {
            "sum" | "mean" => values,
            "norm" if !is_euclidean => apply("abs", values, &[])?,
            _ => apply("square", values, &[])?,
        };
        let sums = match (input.storage, axes) {
            (Csr, &[axis]) => line_sums(input, terms, axis, call.ty.shape.clone())?,
            (Csr, _) => apply("sum", terms, &[])?,
            _ => apply("sum", terms, &[("axis", &format!("{axes:?}")), ("keepdims", "1")])?,
        };
        let count: usize = axes.iter().map(|&axis| input.shape[axis]).product();
        let results = match name {
            "mean" => apply("_div_scalar", sums, &[("scalar", &count.to_string())])?,
            _ if is_euclidean => apply("sqrt", sums, &[])?,
            _ => sums,
        };
        kernels::converted(&results, dtype)
    }
}

impl Rule for Reduce {
    fn storage(
        &self,
        op: &Op,
        inputs: &[StorageType],
        _out: Option<StorageType>,
    ) -> Result<Option<StorageType>> {
        let keeps_rows = || param::<Option<Vec<i64>>>(op, "axis") == Some(vec![1]) && param(op, "keepdims");
        let stays_sparse = op.name() == "_square_sum" && inputs == [RowSparse] && keeps_rows();
        Ok(inputs[0].is_sparse().then_some(if stays_sparse { RowSparse } else { Dense }))
    }

    fn run(&self, call: &SparseCall<'_>) -> Result<Array> {
        let (input, shape) = (call.inputs[0].sparse()?, call.ty.shape.clone());
        let mut axes = Vec::new();
        for axis in 0..input.shape.rank() {
            axes.extend(reduces(call.op, axis, input.shape.rank())?.then_some(axis));
        }
        if axes.is_empty() {
            return call.dense(&call.dense_inputs()?);
        }
        let results = Self::of_values(call, &input, &axes)?;
        if input.storage == Csr || axes[0] == 0 {
            return results.reshape(shape);
        }
        Sparse { values: results.reshape(shape.with(0, input.count()))?, shape, ..input }.into_array()
    }

    fn gradient_storage(&self, op: &Op, inputs: &[StorageType], _input: usize) -> StorageType {
        if op.name() == "_square_sum" && inputs == [RowSparse] { RowSparse } else { Dense }
    }

    fn gradient(&self, call: &SparseCall<'_>, seed: &Array, input: usize) -> Result<Option<Array>> {
        if self.gradient_storage(call.op, &[call.inputs[input].storage_type()], input) == Dense {
            return Ok(None);
        }
        let mut rows = call.inputs[0].sparse()?;
        let merges_rows = reduces(call.op, 0, rows.shape.rank())?;
        // A lazy optimiser must not see the rows that the result's gradient lacks.
        if !merges_rows && seed.storage_type() == RowSparse {
            rows = rows.restricted_to(seed.sparse()?.shared_places(&rows))?;
        }
        let seed = match merges_rows {
            true => seed.as_dense()?,
            false => Sparse { shape: call.ty.shape.clone(), ..rows.clone() }.sample(seed)?,
        };
        let gradient = call.dense_gradient(std::slice::from_ref(&rows.values), &seed, 0)?;
        rows.with_values(gradient).into_array().map(Some)
    }
}

/// How many values a csr matrix stores, zeros among them; or how many of a dense one's are not zero.
#[derive(Params)]
struct CountStored {
    /// 1 counts in each row, 0 in each column, and None in the whole matrix.
    axis: Option<i64>,
}

impl Operator for CountStored {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.set_rank(In(0), 2)?;
        facts.set_dtype(Out(0), DType::I64)?;
        let axis = self.axis.map(|axis| resolve_axis(axis, 2)).transpose()?;
        facts.set_shape(Out(0), [axis.map_or(Some(1), |axis| facts.dim(In(0), 1 - axis))])
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let axes = self.axis.map_or(Ok(vec![0, 1]), |axis| resolve_axis(axis, 2).map(|axis| vec![axis]))?;
        let counts = call.inputs[0].not_equal(0.0).cast(DType::I64).sum(&axes);
        Ok(values![counts.reshape(call.output().shape.clone())])
    }
}

#[derive(Clone, Copy)]
struct Count;

impl Rule for Count {
    fn storage(
        &self,
        _op: &Op,
        inputs: &[StorageType],
        _out: Option<StorageType>,
    ) -> Result<Option<StorageType>> {
        Ok((inputs == [Csr]).then_some(Dense))
    }

    fn run(&self, call: &SparseCall<'_>) -> Result<Array> {
        let (matrix, mut counts) = (call.inputs[0].sparse()?, zeroed_indices(call.ty.shape[0])?);
        let axis = param::<Option<i64>>(call.op, "axis").map(|axis| resolve_axis(axis, 2)).transpose()?;
        for (row, column) in matrix.pattern.coordinates() {
            counts[axis.map_or(0, |axis| [column, row][axis])] += 1;
        }
        NDArray::from_indices(&counts, call.context)
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![OpDef::of::<CountStored>("_contrib_getnnz", &["data"])]
}

pub(crate) fn rules() -> Rules {
    [for_each_of("sum mean norm _square_sum", Reduce), for_each_of("_contrib_getnnz", Count)]
        .into_iter()
        .flatten()
        .collect()
}
