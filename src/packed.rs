//! Packed functions.

#![expect(unused_variables, reason = "unbuilt functions name their arguments for the headers")]

use std::ffi::{c_char, c_int, c_void};
use std::sync::LazyLock;

use crate::abi::returns::TextList;
use crate::abi::{guard, not_built, output, text};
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

/// The frontend defines a Python function for each, and without them would raise `AttributeError`.
static NAMES: LazyLock<TextList> = LazyLock::new(|| TextList::new(FUNCTIONS));
const FUNCTIONS: [&str; 5] = ["_ADT", "_Integer", "_nop", "_npi.tensordot", "_npi.zeros"];

/// Lists the names of the functions. The list is permanent.
///
/// Limit: none of them can be called, since `MXNetFuncCall` is not built.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNetFuncListGlobalNames(
    count: *mut c_int,
    names: *mut *mut *const c_char,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (count, names) = unsafe { (output(count, "count")?, output(names, "names")?) };
        count.set(NAMES.count() as c_int);
        names.set(NAMES.as_ptr());
        Ok(())
    })
}

/// Frees a function. Those from `MXNetFuncGetGlobal` are permanent, so it does nothing.
#[unsafe(no_mangle)]
pub extern "C" fn MXNetFuncFree(func: MXNetFunctionHandle) -> c_int {
    guard(|| Ok(()))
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

/// Finds a function by name, or gives null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNetFuncGetGlobal(name: *const c_char, out: *mut MXNetFunctionHandle) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (name, out) = unsafe { (text(name, "name")?, output(out, "out")?) };
        let position = FUNCTIONS.iter().position(|&function| function == name);
        out.set(
            position.map_or(std::ptr::null_mut(), |position| NAMES.as_ptr().wrapping_add(position).cast()),
        );
        Ok(())
    })
}

/// Frees an object that a function returned.
#[unsafe(no_mangle)]
pub extern "C" fn MXNetObjectFree(obj: MXNetObjectHandle) -> c_int {
    not_built("MXNetObjectFree")
}
