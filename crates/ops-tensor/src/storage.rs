//! Storage types. Only dense arrays exist.

use mxrs_core::prelude::*;

#[derive(Choice, PartialEq)]
pub(crate) enum StorageType {
    Csr,
    Default,
    #[param(name = "row_sparse")]
    RowSparse,
}

impl StorageType {
    pub(crate) fn require_dense(&self) -> Result<()> {
        if *self == Self::Default { Ok(()) } else { Err(Error::not_implemented("sparse arrays")) }
    }
}

/// Copies an array into a storage type. Sparse arrays are not built, so it must be 'default'.
#[derive(Params)]
struct CastStorage {
    /// The result's storage type.
    stype: StorageType,
}

impl Operator for CastStorage {
    fn configure(&self, _ports: &mut Ports) -> Result<()> {
        self.stype.require_dense()
    }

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
