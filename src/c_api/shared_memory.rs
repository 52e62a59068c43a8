//! Arrays in shared memory.

#![expect(unused_variables, reason = "unbuilt functions name their arguments for the headers")]

use std::ffi::c_int;

use super::types::NDArrayHandle;
use crate::abi::not_built;

/// The process id and file descriptor by which another process can map an array.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayGetSharedMemHandle(
    handle: NDArrayHandle,
    shared_pid: *mut c_int,
    shared_id: *mut c_int,
) -> c_int {
    not_built("MXNDArrayGetSharedMemHandle")
}

/// Maps an array that another process shared.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayCreateFromSharedMem(
    shared_pid: c_int,
    shared_id: c_int,
    shape: *const u32,
    ndim: u32,
    dtype: c_int,
    out: *mut NDArrayHandle,
) -> c_int {
    not_built("MXNDArrayCreateFromSharedMem")
}

/// `MXNDArrayCreateFromSharedMem` with signed lengths.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayCreateFromSharedMemEx(
    shared_pid: c_int,
    shared_id: c_int,
    shape: *const c_int,
    ndim: c_int,
    dtype: c_int,
    out: *mut NDArrayHandle,
) -> c_int {
    not_built("MXNDArrayCreateFromSharedMemEx")
}
