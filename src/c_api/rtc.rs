//! CUDA kernels compiled at run time.

#![expect(unused_variables, reason = "unbuilt functions name their arguments for the headers")]

use std::ffi::{c_char, c_int, c_void};

use super::types::{CudaKernelHandle, CudaModuleHandle, NDArrayHandle, RtcHandle};
use crate::abi::not_built;

/// Superseded by `MXRtcCudaModuleCreate`.
#[unsafe(no_mangle)]
pub extern "C" fn MXRtcCreate(
    name: *mut c_char,
    num_input: u32,
    num_output: u32,
    input_names: *mut *mut c_char,
    output_names: *mut *mut c_char,
    inputs: *mut NDArrayHandle,
    outputs: *mut NDArrayHandle,
    kernel: *mut c_char,
    out: *mut RtcHandle,
) -> c_int {
    not_built("MXRtcCreate")
}

/// Superseded by `MXRtcCudaKernelCall`.
#[unsafe(no_mangle)]
pub extern "C" fn MXRtcPush(
    handle: RtcHandle,
    num_input: u32,
    num_output: u32,
    inputs: *mut NDArrayHandle,
    outputs: *mut NDArrayHandle,
    grid_dim_x: u32,
    grid_dim_y: u32,
    grid_dim_z: u32,
    block_dim_x: u32,
    block_dim_y: u32,
    block_dim_z: u32,
) -> c_int {
    not_built("MXRtcPush")
}

/// Superseded by `MXRtcCudaModuleFree`.
#[unsafe(no_mangle)]
pub extern "C" fn MXRtcFree(handle: RtcHandle) -> c_int {
    not_built("MXRtcFree")
}

/// Compiles CUDA source.
#[unsafe(no_mangle)]
pub extern "C" fn MXRtcCudaModuleCreate(
    source: *const c_char,
    num_options: c_int,
    options: *mut *const c_char,
    num_exports: c_int,
    exports: *mut *const c_char,
    out: *mut CudaModuleHandle,
) -> c_int {
    not_built("MXRtcCudaModuleCreate")
}

/// Frees a module.
#[unsafe(no_mangle)]
pub extern "C" fn MXRtcCudaModuleFree(handle: CudaModuleHandle) -> c_int {
    not_built("MXRtcCudaModuleFree")
}

/// Finds a kernel in a module, and declares its arguments.
#[unsafe(no_mangle)]
pub extern "C" fn MXRtcCudaKernelCreate(
    handle: CudaModuleHandle,
    name: *const c_char,
    num_args: c_int,
    is_ndarray: *mut c_int,
    is_const: *mut c_int,
    arg_types: *mut c_int,
    out: *mut CudaKernelHandle,
) -> c_int {
    not_built("MXRtcCudaKernelCreate")
}

/// Frees a kernel.
#[unsafe(no_mangle)]
pub extern "C" fn MXRtcCudaKernelFree(handle: CudaKernelHandle) -> c_int {
    not_built("MXRtcCudaKernelFree")
}

/// Launches a kernel.
#[unsafe(no_mangle)]
pub extern "C" fn MXRtcCudaKernelCall(
    handle: CudaKernelHandle,
    dev_id: c_int,
    args: *mut *mut c_void,
    grid_dim_x: u32,
    grid_dim_y: u32,
    grid_dim_z: u32,
    block_dim_x: u32,
    block_dim_y: u32,
    block_dim_z: u32,
    shared_mem: u32,
) -> c_int {
    not_built("MXRtcCudaKernelCall")
}
