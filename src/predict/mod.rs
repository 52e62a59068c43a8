//! The predictor.

#![expect(unused_variables, reason = "unbuilt functions name their arguments for the headers")]

use std::ffi::{c_char, c_int, c_void};

use crate::abi::not_built;
use crate::c_api::types::{CBool, NDArrayHandle};

pub type PredictorHandle = *mut c_void;
/// A list of named arrays.
pub type NDListHandle = *mut c_void;
pub type PredMonitorCallback =
    Option<unsafe extern "C" fn(name: *const c_char, array: NDArrayHandle, state: *mut c_void)>;

/// Makes a predictor from a symbol's JSON, the bytes of a `.params` file, and the inputs' shapes.
#[unsafe(no_mangle)]
pub extern "C" fn MXPredCreate(
    symbol_json_str: *const c_char,
    param_bytes: *const c_void,
    param_size: c_int,
    dev_type: c_int,
    dev_id: c_int,
    num_input_nodes: u32,
    input_keys: *mut *const c_char,
    input_shape_indptr: *const u32,
    input_shape_data: *const u32,
    out: *mut PredictorHandle,
) -> c_int {
    not_built("MXPredCreate")
}

/// `MXPredCreate`, with dtypes for some arguments.
#[unsafe(no_mangle)]
pub extern "C" fn MXPredCreateEx(
    symbol_json_str: *const c_char,
    param_bytes: *const c_void,
    param_size: c_int,
    dev_type: c_int,
    dev_id: c_int,
    num_input_nodes: u32,
    input_keys: *mut *const c_char,
    input_shape_indptr: *const u32,
    input_shape_data: *const u32,
    num_provided_arg_dtypes: u32,
    provided_arg_dtype_names: *mut *const c_char,
    provided_arg_dtypes: *const c_int,
    out: *mut PredictorHandle,
) -> c_int {
    not_built("MXPredCreateEx")
}

/// `MXPredCreate`, with chosen internal nodes as the outputs.
#[unsafe(no_mangle)]
pub extern "C" fn MXPredCreatePartialOut(
    symbol_json_str: *const c_char,
    param_bytes: *const c_void,
    param_size: c_int,
    dev_type: c_int,
    dev_id: c_int,
    num_input_nodes: u32,
    input_keys: *mut *const c_char,
    input_shape_indptr: *const u32,
    input_shape_data: *const u32,
    num_output_nodes: u32,
    output_keys: *mut *const c_char,
    out: *mut PredictorHandle,
) -> c_int {
    not_built("MXPredCreatePartialOut")
}

/// Makes `num_threads` predictors that share their parameters.
#[unsafe(no_mangle)]
pub extern "C" fn MXPredCreateMultiThread(
    symbol_json_str: *const c_char,
    param_bytes: *const c_void,
    param_size: c_int,
    dev_type: c_int,
    dev_id: c_int,
    num_input_nodes: u32,
    input_keys: *mut *const c_char,
    input_shape_indptr: *const u32,
    input_shape_data: *const u32,
    num_threads: c_int,
    out: *mut PredictorHandle,
) -> c_int {
    not_built("MXPredCreateMultiThread")
}

/// Makes a predictor for other input shapes, over the same parameters.
#[unsafe(no_mangle)]
pub extern "C" fn MXPredReshape(
    num_input_nodes: u32,
    input_keys: *mut *const c_char,
    input_shape_indptr: *const u32,
    input_shape_data: *const u32,
    handle: PredictorHandle,
    out: *mut PredictorHandle,
) -> c_int {
    not_built("MXPredReshape")
}

/// The shape of an output.
#[unsafe(no_mangle)]
pub extern "C" fn MXPredGetOutputShape(
    handle: PredictorHandle,
    index: u32,
    shape_data: *mut *mut u32,
    shape_ndim: *mut u32,
) -> c_int {
    not_built("MXPredGetOutputShape")
}

/// The dtype of an output.
#[unsafe(no_mangle)]
pub extern "C" fn MXPredGetOutputType(
    handle: PredictorHandle,
    out_index: u32,
    out_dtype: *mut c_int,
) -> c_int {
    not_built("MXPredGetOutputType")
}

/// Copies `size` elements into an input.
#[unsafe(no_mangle)]
pub extern "C" fn MXPredSetInput(
    handle: PredictorHandle,
    key: *const c_char,
    data: *const f32,
    size: u32,
) -> c_int {
    not_built("MXPredSetInput")
}

/// Computes the outputs.
#[unsafe(no_mangle)]
pub extern "C" fn MXPredForward(handle: PredictorHandle) -> c_int {
    not_built("MXPredForward")
}

/// Runs one step of the forward pass, and says how many remain.
#[unsafe(no_mangle)]
pub extern "C" fn MXPredPartialForward(handle: PredictorHandle, step: c_int, step_left: *mut c_int) -> c_int {
    not_built("MXPredPartialForward")
}

/// Copies `size` elements out of an output.
#[unsafe(no_mangle)]
pub extern "C" fn MXPredGetOutput(handle: PredictorHandle, index: u32, data: *mut f32, size: u32) -> c_int {
    not_built("MXPredGetOutput")
}

/// Frees a predictor.
#[unsafe(no_mangle)]
pub extern "C" fn MXPredFree(handle: PredictorHandle) -> c_int {
    not_built("MXPredFree")
}

/// Shows every operator's outputs to a callback, and its inputs too if `monitor_all`.
#[unsafe(no_mangle)]
pub extern "C" fn MXPredSetMonitorCallback(
    handle: PredictorHandle,
    callback: PredMonitorCallback,
    callback_handle: *mut c_void,
    monitor_all: CBool,
) -> c_int {
    not_built("MXPredSetMonitorCallback")
}

/// Reads a list of float32 arrays from the bytes of a `.params` file.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDListCreate(
    nd_file_bytes: *const c_char,
    nd_file_size: c_int,
    out: *mut NDListHandle,
    out_length: *mut u32,
) -> c_int {
    not_built("MXNDListCreate")
}

/// The name, elements and shape of one array in a list.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDListGet(
    handle: NDListHandle,
    index: u32,
    out_key: *mut *const c_char,
    out_data: *mut *const f32,
    out_shape: *mut *const u32,
    out_ndim: *mut u32,
) -> c_int {
    not_built("MXNDListGet")
}

/// Frees a list.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDListFree(handle: NDListHandle) -> c_int {
    not_built("MXNDListFree")
}
