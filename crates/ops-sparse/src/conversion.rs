//! Operators that copy or clear an array, or that only read a sparse one into a dense result.

use mxrs_core::StorageType::{self, Csr, Dense, RowSparse};
use mxrs_core::{Op, Result, ensure};
use mxrs_runtime::NDArray;
use mxrs_runtime::sparse::{Rule, SparseCall, warn_of_fallback};

use crate::{Array, Rules, for_each_of, param};

#[derive(Clone, Copy)]
struct Copying;

impl Rule for Copying {
    fn storage(
        &self,
        op: &Op,
        inputs: &[StorageType],
        out: Option<StorageType>,
    ) -> Result<Option<StorageType>> {
        let storage = if op.name() == "cast_storage" { param(op, "stype") } else { out.unwrap_or(inputs[0]) };
        Ok((storage.is_sparse() || inputs[0].is_sparse()).then_some(storage))
    }

    fn run(&self, call: &SparseCall<'_>) -> Result<Array> {
        match call.out {
            Some(out) if out.storage_type() == call.storage => {
                out.copy_from(&call.inputs[0]).map(|()| out.clone())
            }
            _ => call.inputs[0].copy_in(call.storage, call.ty.dtype),
        }
    }

    fn gradient(&self, call: &SparseCall<'_>, seed: &Array, _input: usize) -> Result<Option<Array>> {
        let dtype = call.inputs[0].describe()?.0.dtype;
        if dtype == call.ty.dtype {
            Ok(Some(seed.clone()))
        } else {
            seed.copy_in(seed.storage_type(), dtype).map(Some)
        }
    }
}

#[derive(Clone, Copy)]
struct Clearing;

impl Rule for Clearing {
    fn storage(
        &self,
        op: &Op,
        inputs: &[StorageType],
        out: Option<StorageType>,
    ) -> Result<Option<StorageType>> {
        let gives_zeros = op.name() != "_set_value" || param::<f64>(op, "src") == 0.0;
        let storage = out.or(inputs.first().copied()).unwrap_or(Dense);
        Ok((gives_zeros && inputs.iter().chain([&storage]).any(|kind| kind.is_sparse())).then_some(storage))
    }

    fn run(&self, call: &SparseCall<'_>) -> Result<Array> {
        NDArray::zeros_in(call.storage, call.ty, call.context)
    }

    fn gradient(&self, call: &SparseCall<'_>, _seed: &Array, _input: usize) -> Result<Option<Array>> {
        self.run(call).map(Some)
    }
}

/// The dense form of these inputs is no larger than the result, or than the operator reads anyway.
#[derive(Clone, Copy)]
struct Reading(fn(&[StorageType]) -> bool);

impl Rule for Reading {
    fn storage(
        &self,
        _op: &Op,
        inputs: &[StorageType],
        _out: Option<StorageType>,
    ) -> Result<Option<StorageType>> {
        Ok((inputs.iter().any(|kind| kind.is_sparse()) && self.0(inputs)).then_some(Dense))
    }

    fn run(&self, call: &SparseCall<'_>) -> Result<Array> {
        call.dense(&call.dense_inputs()?)
    }
}

/// BatchNorm has no kernel. It has a rule because MXNet refuses one use, and scripts test for that.
#[derive(Clone, Copy)]
struct Normalizing;

impl Rule for Normalizing {
    fn storage(
        &self,
        op: &Op,
        inputs: &[StorageType],
        _out: Option<StorageType>,
    ) -> Result<Option<StorageType>> {
        let is_dense = inputs.iter().all(|kind| !kind.is_sparse());
        ensure!(is_dense || !param::<bool>(op, "fix_gamma"), "fix_gamma=True needs dense inputs");
        Ok(None)
    }

    fn run(&self, call: &SparseCall<'_>) -> Result<Array> {
        warn_of_fallback(call.op, call.inputs);
        call.dense(&call.dense_inputs()?)
    }
}

pub(crate) fn rules() -> Rules {
    let families = [
        for_each_of("cast_storage _copy _copyto", Copying),
        for_each_of("_zeros _zeros_without_dtype zeros_like _set_value", Clearing),
        for_each_of("where", Reading(|inputs| inputs == [Csr, Dense, Dense])),
        for_each_of(
            "LinearRegressionOutput LogisticRegressionOutput MAERegressionOutput",
            Reading(|inputs| inputs == [Dense, Csr]),
        ),
        for_each_of(
            "broadcast_add broadcast_sub",
            Reading(|inputs| inputs == [Csr, Dense] || inputs == [Dense, Csr]),
        ),
        for_each_of("FullyConnected", Reading(|inputs| inputs[..2] == [Dense, RowSparse])),
        for_each_of("BatchNorm", Normalizing),
    ];
    families.into_iter().flatten().collect()
}
