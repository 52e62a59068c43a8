//! Changes of storage type.

use std::sync::Arc;

use mxrs_core::{DType, Result, Shape, StorageType, bail, ensure};

use super::{Sparse, kernels};
use crate::NDArray;
use crate::builtin::Builtin;

/// Whether any element is not zero. A negative zero is zero, and NaN is not.
fn holds_value(bytes: &[u8], dtype: DType) -> bool {
    use super::host::elements;
    match dtype {
        DType::F32 => elements::<f32>(bytes).iter().any(|&x| x != 0.0),
        DType::F64 => elements::<f64>(bytes).iter().any(|&x| x != 0.0),
        DType::F16 | DType::BF16 => elements::<u16>(bytes).iter().any(|&bits| bits << 1 != 0),
        _ => bytes.iter().any(|&byte| byte != 0),
    }
}

impl Sparse {
    /// Waits for the dense array, and stores the places where it is not zero.
    pub fn from_dense(dense: &Arc<NDArray>, storage: StorageType) -> Result<Self> {
        let (ty, _) = dense.describe()?;
        storage.check_shape(&ty.shape)?;
        let width = storage.stored_shape(&ty.shape, 1).elements() * ty.dtype.size();
        let places: Vec<usize> = dense.read(|bytes| {
            let places = bytes.chunks_exact(width.max(1)).enumerate();
            places.filter(|(_, bytes)| holds_value(bytes, ty.dtype)).map(|(place, _)| place).collect()
        })?;
        let values = kernels::select(dense, places.clone(), storage.stored_shape(&ty.shape, places.len()))?;
        Self::at_places(storage, ty.shape.clone(), places, values)
    }

    pub fn to_dense(&self) -> Result<Arc<NDArray>> {
        kernels::spread(&self.values, self.places().into(), self.shape.clone())
    }
}

impl NDArray {
    /// The contents as a dense array for reading, off the tape. It shares this one's memory if it can.
    pub fn as_dense(&self) -> Result<Arc<Self>> {
        if !self.storage_type().is_sparse() {
            return Ok(self.detach());
        }
        match self.sparse()? {
            full if full.storage == StorageType::RowSparse && full.count() == full.capacity() => {
                Ok(full.values.detach())
            }
            contents => contents.to_dense(),
        }
    }

    /// Waits for some row numbers, in any shape and dtype, and gives them in order with none repeated.
    pub fn read_rows(self: &Arc<Self>, shape: &Shape) -> Result<Vec<usize>> {
        let mut rows = self.read_indices()?;
        if let Some(&row) = rows.iter().find(|&row| shape.first().is_none_or(|length| row >= length)) {
            bail!("row {} is out of range for an array of shape {shape}", row as i64);
        }
        rows.sort_unstable();
        rows.dedup();
        Ok(rows)
    }

    /// A row-sparse copy of the rows that [`Self::read_rows`] gave. As in MXNet, a row-sparse array that stores
    /// nothing gives one that stores nothing.
    pub fn retain(&self, rows: Vec<usize>) -> Result<Sparse> {
        if self.storage_type() == StorageType::RowSparse {
            let contents = self.sparse()?;
            return contents.restricted_to(if contents.count() == 0 { Vec::new() } else { rows });
        }
        let shape = &self.describe()?.0.shape;
        StorageType::RowSparse.check_shape(shape)?;
        let values = kernels::select(&self.as_dense()?, rows.clone(), shape.with(0, rows.len()))?;
        Sparse::at_places(StorageType::RowSparse, shape.clone(), rows, values)
    }

    /// The contents in a sparse format, with values of their own.
    fn to_sparse(&self, storage: StorageType, dtype: DType) -> Result<Sparse> {
        if self.storage_type() != storage {
            return Sparse::from_dense(&kernels::converted(&self.as_dense()?, dtype)?, storage);
        }
        let contents = self.sparse()?;
        let values = Builtin::Convert(dtype).apply(std::slice::from_ref(&contents.values), None, false)?;
        Ok(contents.with_values(values))
    }

    /// A copy in some storage type and dtype, off the tape.
    pub fn copy_in(&self, storage: StorageType, dtype: DType) -> Result<Arc<Self>> {
        match (storage.is_sparse(), self.storage_type().is_sparse()) {
            (true, _) => self.to_sparse(storage, dtype)?.into_array(),
            (false, true) => kernels::converted(&self.sparse()?.to_dense()?, dtype),
            (false, false) => Builtin::Convert(dtype).apply(&[self.detach()], None, false),
        }
    }

    /// [`Self::copy_from`], when either array is sparse.
    pub(crate) fn copy_across(self: &Arc<Self>, other: &Arc<Self>) -> Result<()> {
        let (source, _) = other.describe()?;
        let Some(ty) = self.tensor_type() else {
            return self.define_as(&*other.copy_in(other.storage_type(), source.dtype)?);
        };
        ensure!(ty.shape == source.shape, "cannot copy an array of {source} into one of {ty}");
        match self.storage_type() {
            StorageType::Dense => self.copy_from(&other.as_dense()?),
            storage => self.assign(other.to_sparse(storage, ty.dtype)?),
        }
    }
}
