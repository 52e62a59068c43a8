//! Optimisers with a row-sparse gradient. A lazy step changes only the gradient's rows.

use mxrs_core::StorageType::{self, Csr, RowSparse};
use mxrs_core::{Op, Result, zeroed_indices};
use mxrs_runtime::sparse::{Rule, SparseCall, update_rows};

use crate::{Array, Rules, for_each_of, param};

#[derive(Clone, Copy)]
struct Step {
    has_lazy_switch: bool,
}

impl Rule for Step {
    fn storage(
        &self,
        op: &Op,
        inputs: &[StorageType],
        _out: Option<StorageType>,
    ) -> Result<Option<StorageType>> {
        let has_kernel = inputs[1] == RowSparse && !inputs.contains(&Csr);
        // MXNet takes a full step of FTRL on dense weights, which differs from a lazy one.
        Ok((has_kernel && (op.name() != "ftrl_update" || inputs.iter().all(|&kind| kind == RowSparse)))
            .then_some(inputs[0]))
    }

    fn run(&self, call: &SparseCall<'_>) -> Result<Array> {
        let mut inputs = call.inputs.to_vec();
        if !call.overwrites(0) {
            inputs[0] = inputs[0].copy_in(call.storage, call.ty.dtype)?;
        }
        let states_match = inputs[2..].iter().all(|state| state.storage_type() == call.storage);
        let mut gradient = inputs[1].sparse()?;
        if self.has_lazy_switch && !(states_match && param(call.op, "lazy_update")) {
            let mut all_rows = zeroed_indices(gradient.capacity())?;
            all_rows.iter_mut().enumerate().for_each(|(row, index)| *index = row);
            gradient = gradient.restricted_to(all_rows)?;
        }
        update_rows(call.op, &inputs, &gradient)?;
        Ok(inputs.swap_remove(0))
    }
}

pub(crate) fn rules() -> Rules {
    let families = [
        for_each_of("sgd_update sgd_mom_update adam_update", Step { has_lazy_switch: true }),
        for_each_of(
            "ftrl_update _sparse_adagrad_update _contrib_group_adagrad_update",
            Step { has_lazy_switch: false },
        ),
    ];
    families.into_iter().flatten().collect()
}
