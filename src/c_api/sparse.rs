//! Sparse arrays.

#![expect(unused_variables, reason = "unbuilt functions name their arguments for the headers")]

use std::ffi::c_int;

use super::types::{CBool, NDArrayHandle};
use crate::abi::not_built;

/// Makes a row-sparse (1) or CSR (2) array. `aux_*` describe its index arrays.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayCreateSparseEx(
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
    not_built("MXNDArrayCreateSparseEx")
}

/// `MXNDArrayCreateSparseEx` with 64-bit lengths.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayCreateSparseEx64(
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
    not_built("MXNDArrayCreateSparseEx64")
}

/// Fails unless a sparse array's indices are consistent.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArraySyncCheckFormat(handle: NDArrayHandle, full_check: CBool) -> c_int {
    not_built("MXNDArraySyncCheckFormat")
}

/// The dtype of index array `i`.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayGetAuxType(handle: NDArrayHandle, i: u32, out_type: *mut c_int) -> c_int {
    not_built("MXNDArrayGetAuxType")
}

/// A copy of index array `i`.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayGetAuxNDArray(handle: NDArrayHandle, i: u32, out: *mut NDArrayHandle) -> c_int {
    not_built("MXNDArrayGetAuxNDArray")
}

/// A copy of the stored values.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayGetDataNDArray(handle: NDArrayHandle, out: *mut NDArrayHandle) -> c_int {
    not_built("MXNDArrayGetDataNDArray")
}
