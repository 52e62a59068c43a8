//! Sparse arrays.

use std::ffi::c_int;

use mxrs_core::{Context, DType, Pattern, StorageType, TensorType, ensure};
use mxrs_runtime::NDArray;

use super::ndarray::{ARRAYS, ask, derive};
use super::types::{CBool, NDArrayHandle};
use crate::abi::shapes::{Width, decode};
use crate::abi::{Count, guard, output, slice};

/// The whole body of a function that makes a sparse array.
///
/// # Safety
/// The pointers keep the pointer contract.
unsafe fn create(
    storage_type: c_int,
    (shape, ndim): (*const impl Width, impl Count),
    (dev_type, dev_id): (c_int, c_int),
    dtype: c_int,
    (num_aux, aux_type): (u32, *mut c_int),
    out: *mut NDArrayHandle,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (shape, index_types, out) = unsafe {
            (slice(shape, ndim, "shape")?, slice(aux_type, num_aux, "aux_type")?, output(out, "out")?)
        };
        let (storage, context) =
            (StorageType::from_code(storage_type)?, Context::from_codes(dev_type, dev_id)?);
        let TensorType { dtype, shape } = TensorType::checked(DType::from_code(dtype)?, decode(shape)?)?;
        ensure!(storage.is_sparse(), "the storage type must be row_sparse (1) or csr (2)");
        ensure!(index_types.iter().all(|&code| code == DType::I64.code()), "index arrays must be int64");
        storage.check_shape(&shape)?;
        let values = NDArray::empty(TensorType::new(dtype, storage.stored_shape(&shape, 0)), context)?;
        out.set(ARRAYS.insert(NDArray::from_parts(storage, shape, Pattern::default(), values)?));
        Ok(())
    })
}

/// Makes a row-sparse (1) or CSR (2) array of zeros. Its index arrays are int64. They and the values get their
/// lengths when they are filled, by an operator or by `MXNDArraySyncCopyFromNDArray`.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "the header takes the names from here")]
pub unsafe extern "C" fn MXNDArrayCreateSparseEx(
    storage_type: c_int,
    shape: *const u32,
    ndim: u32,
    dev_type: c_int,
    dev_id: c_int,
    delay_alloc: c_int,
    dtype: c_int,
    num_aux: u32,
    aux_type: *mut c_int,
    aux_ndims: *mut u32,
    aux_shape: *const u32,
    out: *mut NDArrayHandle,
) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { create(storage_type, (shape, ndim), (dev_type, dev_id), dtype, (num_aux, aux_type), out) }
}

/// `MXNDArrayCreateSparseEx` with 64-bit lengths.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "the header takes the names from here")]
pub unsafe extern "C" fn MXNDArrayCreateSparseEx64(
    storage_type: c_int,
    shape: *const i64,
    ndim: c_int,
    dev_type: c_int,
    dev_id: c_int,
    delay_alloc: c_int,
    dtype: c_int,
    num_aux: u32,
    aux_type: *mut c_int,
    aux_ndims: *mut c_int,
    aux_shape: *const i64,
    out: *mut NDArrayHandle,
) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { create(storage_type, (shape, ndim), (dev_type, dev_id), dtype, (num_aux, aux_type), out) }
}

/// Fails unless the lengths of a sparse array's parts agree. With `full_check`, its indices must also be in
/// range and ascend. A dense array passes.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArraySyncCheckFormat(handle: NDArrayHandle, full_check: CBool) -> c_int {
    guard(|| ARRAYS.get(handle)?.check_format(full_check != 0))
}

/// The dtype of index array `i`. A row-sparse array has its rows; a CSR array has `indptr`, then its columns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArrayGetAuxType(handle: NDArrayHandle, i: u32, out_type: *mut c_int) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { ask(handle, out_type, |array| array.check_index_array(i as usize).map(|()| DType::I64.code())) }
}

/// A copy of index array `i`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArrayGetAuxNDArray(
    handle: NDArrayHandle,
    i: u32,
    out: *mut NDArrayHandle,
) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { derive(handle, out, |array| array.copy_of_indices(i as usize)) }
}

/// A copy of the stored values.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArrayGetDataNDArray(handle: NDArrayHandle, out: *mut NDArrayHandle) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe {
        derive(handle, out, |array| match array.storage_type() {
            StorageType::Dense => array.copy_in(StorageType::Dense, array.describe()?.0.dtype),
            _ => array.copy_of_values(),
        })
    }
}
