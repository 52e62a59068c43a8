//! Packed functions.

mod functions;

use std::ffi::{c_char, c_int, c_void};
use std::sync::LazyLock;

use mxrs_core::{Result, bail};

use self::functions::{Argument, FUNCTIONS, Object};
use crate::abi::returns::TextList;
use crate::abi::{HandleKind, Table, guard, output, slice, text};
use crate::c_api::ndarray::ARRAYS;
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
static NAMES: LazyLock<TextList> = LazyLock::new(|| TextList::new(FUNCTIONS.map(|(name, _)| name)));
static OBJECTS: Table<Object> = Table::new(HandleKind::Object);

const INTEGER: c_int = 0;
const FLOAT: c_int = 2;
const NULL: c_int = MXNetTypeCode::kNull as c_int;
const OBJECT: c_int = MXNetTypeCode::kObjectHandle as c_int;
const TEXT: c_int = MXNetTypeCode::kStr as c_int;
const ARRAY: c_int = MXNetTypeCode::kNDArrayHandle as c_int;

/// # Safety
/// The value holds what its code says, and text keeps the pointer contract.
unsafe fn unpack(value: &MXNetValue, code: c_int) -> Result<Argument<'_>> {
    // SAFETY: by this function's contract.
    Ok(unsafe {
        match code {
            INTEGER => Argument::Object(Object::Integer(value.v_int64)),
            OBJECT => Argument::Object(OBJECTS.get(value.v_handle)?),
            ARRAY => Argument::Array(ARRAYS.get(value.v_handle)?),
            TEXT => Argument::Text(text(value.v_str, "an argument")?),
            NULL => Argument::None,
            FLOAT => Argument::Float,
            _ => bail!("no function takes an argument whose type code is {code}"),
        }
    })
}

/// Lists the names of the functions. The list is permanent.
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
    let _ = func;
    guard(|| Ok(()))
}

/// Calls a function. Each value has a code from `MXNetTypeCode`. An array or object that it returns belongs
/// to the caller.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNetFuncCall(
    func: MXNetFunctionHandle,
    arg_values: *mut MXNetValue,
    type_codes: *mut c_int,
    num_args: c_int,
    ret_val: *mut MXNetValue,
    ret_type_code: *mut c_int,
) -> c_int {
    guard(|| {
        let (name, function) = HandleKind::Function.find(&FUNCTIONS, func)?;
        // SAFETY: by the pointer contract.
        let (values, codes, result, result_code) = unsafe {
            (
                slice(arg_values, num_args, "arg_values")?,
                slice(type_codes, num_args, "type_codes")?,
                output(ret_val, "ret_val")?,
                output(ret_type_code, "ret_type_code")?,
            )
        };
        // SAFETY: the caller says what each value holds.
        let arguments = values.iter().zip(codes).map(|(value, &code)| unsafe { unpack(value, code) });
        let returned = arguments.collect::<Result<Vec<_>>>().and_then(|arguments| function(&arguments));
        let (v_handle, code) = match returned.map_err(|error| error.within(name))? {
            Argument::Array(array) => (ARRAYS.insert(array), ARRAY),
            Argument::Object(object) => (OBJECTS.insert(object), OBJECT),
            _ => (std::ptr::null_mut(), NULL),
        };
        result.set(MXNetValue { v_handle });
        result_code.set(code);
        Ok(())
    })
}

/// Finds a function by name, or gives null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNetFuncGetGlobal(name: *const c_char, out: *mut MXNetFunctionHandle) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (name, out) = unsafe { (text(name, "name")?, output(out, "out")?) };
        let position = FUNCTIONS.iter().position(|&(function, _)| function == name);
        out.set(position.map_or(std::ptr::null_mut(), |position| HandleKind::Function.permanent(position)));
        Ok(())
    })
}

/// Frees an object that a function returned.
#[unsafe(no_mangle)]
pub extern "C" fn MXNetObjectFree(obj: MXNetObjectHandle) -> c_int {
    guard(|| OBJECTS.free(obj))
}
