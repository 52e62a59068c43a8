//! Functions that predate operators.

#![expect(unused_variables, reason = "unbuilt functions name their arguments for the headers")]

use std::ffi::{c_char, c_int};

use super::types::{FunctionHandle, NDArrayHandle};
use crate::abi::{guard, not_built, output};

/// Lists the functions. There are none: each of MXNet's is also an operator.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXListFunctions(count: *mut u32, functions: *mut *mut FunctionHandle) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (count, functions) = unsafe { (output(count, "count")?, output(functions, "functions")?) };
        count.set(0);
        functions.set(std::ptr::null_mut());
        Ok(())
    })
}

/// Finds a function by name.
#[unsafe(no_mangle)]
pub extern "C" fn MXGetFunction(name: *const c_char, out: *mut FunctionHandle) -> c_int {
    not_built("MXGetFunction")
}

/// A function's name and documentation.
#[unsafe(no_mangle)]
pub extern "C" fn MXFuncGetInfo(
    fun: FunctionHandle,
    name: *mut *const c_char,
    description: *mut *const c_char,
    num_args: *mut u32,
    arg_names: *mut *mut *const c_char,
    arg_type_infos: *mut *mut *const c_char,
    arg_descriptions: *mut *mut *const c_char,
    return_type: *mut *const c_char,
) -> c_int {
    not_built("MXFuncGetInfo")
}

/// How many arrays a function reads and writes, and how many scalars it takes.
#[unsafe(no_mangle)]
pub extern "C" fn MXFuncDescribe(
    fun: FunctionHandle,
    num_use_vars: *mut u32,
    num_scalars: *mut u32,
    num_mutate_vars: *mut u32,
    type_mask: *mut c_int,
) -> c_int {
    not_built("MXFuncDescribe")
}

/// Calls a function.
#[unsafe(no_mangle)]
pub extern "C" fn MXFuncInvoke(
    fun: FunctionHandle,
    use_vars: *mut NDArrayHandle,
    scalar_args: *mut f32,
    mutate_vars: *mut NDArrayHandle,
) -> c_int {
    not_built("MXFuncInvoke")
}

/// Calls a function with keyword parameters.
#[unsafe(no_mangle)]
pub extern "C" fn MXFuncInvokeEx(
    fun: FunctionHandle,
    use_vars: *mut NDArrayHandle,
    scalar_args: *mut f32,
    mutate_vars: *mut NDArrayHandle,
    num_params: c_int,
    param_keys: *mut *mut c_char,
    param_vals: *mut *mut c_char,
) -> c_int {
    not_built("MXFuncInvokeEx")
}
