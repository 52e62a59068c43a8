//! Packed functions.

#![expect(unused_variables, reason = "unbuilt functions name their arguments for the headers")]

use std::ffi::{c_char, c_int, c_void};

use crate::abi::{guard, not_built, output};
use crate::dlpack::DLDataType;

/// What an `MXNetValue` holds. Codes 0 to 2 are those of `DLDataTypeCode`.
#[repr(C)]
#[expect(dead_code, non_camel_case_types, clippy::enum_variant_names, reason = "C programs use these names")]
pub enum MXNetTypeCode {
    kHandle = 3,
    kNull = 4,
    kMXNetType = 5,
    kMXNetContext = 6,
    kArrayHandle = 7,
    kObjectHandle = 8,
    kModuleHandle = 9,
    kFuncHandle = 10,
    kStr = 11,
    kBytes = 12,
    kNDArrayContainer = 13,
    kNDArrayHandle = 14,
    kExtBegin = 15,
    kNNVMFirst = 16,
    kNNVMLast = 20,
    kExtReserveEnd = 64,
    kExtEnd = 128,
    kCustomBegin = 129,
}

/// An argument or a result.
#[repr(C)]
pub union MXNetValue {
    pub v_int64: i64,
    pub v_float64: f64,
    pub v_handle: *mut c_void,
    pub v_str: *const c_char,
    pub v_type: DLDataType,
}

/// What `v_handle` points to under `kBytes`.
#[repr(C)]
#[expect(dead_code, reason = "C programs use it")]
pub struct MXNetByteArray {
    pub data: *const c_char,
    pub size: usize,
}

pub type MXNetFunctionHandle = *mut c_void;
pub type MXNetObjectHandle = *mut c_void;

/// Lists the names of the functions.
///
/// Limit: no packed function is built, so the list is empty.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNetFuncListGlobalNames(
    count: *mut c_int,
    names: *mut *mut *const c_char,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (count, names) = unsafe { (output(count, "count")?, output(names, "names")?) };
        count.set(0);
        names.set(std::ptr::null_mut());
        Ok(())
    })
}

/// Frees a function.
#[unsafe(no_mangle)]
pub extern "C" fn MXNetFuncFree(func: MXNetFunctionHandle) -> c_int {
    not_built("MXNetFuncFree")
}

/// Calls a function. Each value has a code from `MXNetTypeCode`.
#[unsafe(no_mangle)]
pub extern "C" fn MXNetFuncCall(
    func: MXNetFunctionHandle,
    arg_values: *mut MXNetValue,
    type_codes: *mut c_int,
    num_args: c_int,
    ret_val: *mut MXNetValue,
    ret_type_code: *mut c_int,
) -> c_int {
    not_built("MXNetFuncCall")
}

/// Finds a function by name.
#[unsafe(no_mangle)]
pub extern "C" fn MXNetFuncGetGlobal(name: *const c_char, out: *mut MXNetFunctionHandle) -> c_int {
    not_built("MXNetFuncGetGlobal")
}

/// Frees an object that a function returned.
#[unsafe(no_mangle)]
pub extern "C" fn MXNetObjectFree(obj: MXNetObjectHandle) -> c_int {
    not_built("MXNetObjectFree")
}
