//! Arrays in shared memory.

use std::cell::Cell;
use std::ffi::c_int;

use mxrs_core::{DType, TensorType, bail};
use mxrs_runtime::{Export, NDArray};

use super::ndarray::ARRAYS;
use super::types::NDArrayHandle;
use crate::abi::shapes::{Width, decode};
use crate::abi::{Count, guard, output, slice};

thread_local! {
    static LAST_EXPORT: Cell<Option<Export>> = const { Cell::new(None) };
}

/// The process id, and a file descriptor by which another process can map an array. Send it a duplicate: the
/// descriptor is the library's, and lasts until the array is freed or this thread calls this function again.
/// An array that is not in `cpu_shared` memory is copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArrayGetSharedMemHandle(
    handle: NDArrayHandle,
    shared_pid: *mut c_int,
    shared_id: *mut c_int,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (pid, id) = unsafe { (output(shared_pid, "shared_pid")?, output(shared_id, "shared_id")?) };
        let export = ARRAYS.get(handle)?.export()?;
        pid.set(std::process::id() as c_int);
        id.set(export.descriptor());
        LAST_EXPORT.set(Some(export));
        Ok(())
    })
}

/// The whole body of a function that maps an array.
///
/// # Safety
/// The pointers keep the pointer contract, and the caller gives up the descriptor.
unsafe fn import(
    descriptor: c_int,
    (shape, ndim): (*const impl Width, impl Count),
    dtype: c_int,
    out: *mut NDArrayHandle,
) -> c_int {
    guard(|| {
        // SAFETY: the caller gives it up.
        let Some(file) = (unsafe { mxrs_platform::shared::adopt(descriptor) }) else {
            bail!("{descriptor} is not a file descriptor of shared memory")
        };
        // SAFETY: by the pointer contract.
        let (shape, out) = unsafe { (slice(shape, ndim, "shape")?, output(out, "out")?) };
        let tensor = TensorType::checked(DType::from_code(dtype)?, decode(shape)?)?;
        out.set(ARRAYS.insert(NDArray::import(file, tensor)?));
        Ok(())
    })
}

/// Maps an array that another process shared. The library closes the descriptor `shared_id`, even if the call
/// fails, unless it is not one of shared memory.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "the descriptor alone finds the memory")]
pub unsafe extern "C" fn MXNDArrayCreateFromSharedMem(
    shared_pid: c_int,
    shared_id: c_int,
    shape: *const u32,
    ndim: u32,
    dtype: c_int,
    out: *mut NDArrayHandle,
) -> c_int {
    // SAFETY: passed on.
    unsafe { import(shared_id, (shape, ndim), dtype, out) }
}

/// `MXNDArrayCreateFromSharedMem` with signed lengths.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "the descriptor alone finds the memory")]
pub unsafe extern "C" fn MXNDArrayCreateFromSharedMemEx(
    shared_pid: c_int,
    shared_id: c_int,
    shape: *const c_int,
    ndim: c_int,
    dtype: c_int,
    out: *mut NDArrayHandle,
) -> c_int {
    // SAFETY: passed on.
    unsafe { import(shared_id, (shape, ndim), dtype, out) }
}
