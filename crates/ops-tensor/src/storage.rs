//! `cast_storage`, as far as shapes and values go. Its sparse kernels are in `ops-sparse`.

use mxrs_core::StorageType;
use mxrs_core::prelude::*;

/// Copies an array into a storage type. A sparse one keeps only the rows, or elements, that are not zero.
#[derive(Params)]
struct CastStorage {
    /// The result's storage type.
    #[param(name = "stype")]
    _stype: StorageType,
}

impl Operator for CastStorage {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.all_alike()
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        Ok(call.inputs.into())
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![OpDef::of::<CastStorage>("cast_storage", &["data"])]
}
