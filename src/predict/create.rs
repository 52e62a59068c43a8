//! Making and freeing predictors.

use std::ffi::{c_char, c_int, c_void};

use mxrs_core::{DType, Result, ensure};
use rustc_hash::FxHashMap;

use super::request::{Request, Shapes};
use super::{PREDICTORS, register};
use crate::abi::{guard, output, slice, slice_mut, texts};

pub type PredictorHandle = *mut c_void;

/// Makes a predictor from a symbol's JSON, the bytes of a `.params` file, and the shapes of its float32 inputs.
/// The lengths of input `i` are `input_shape_data` from `input_shape_indptr[i]` up to `input_shape_indptr[i + 1]`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXPredCreate(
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
    // SAFETY: passed on.
    unsafe {
        MXPredCreatePartialOut(
            symbol_json_str,
            param_bytes,
            param_size,
            dev_type,
            dev_id,
            num_input_nodes,
            input_keys,
            input_shape_indptr,
            input_shape_data,
            0,
            std::ptr::null_mut(),
            out,
        )
    }
}

/// `MXPredCreate`, with dtypes for some inputs. A saved parameter keeps its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXPredCreateEx(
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
    let request = Request {
        symbol_json: symbol_json_str,
        params: (param_bytes, param_size),
        device: (dev_type, dev_id),
        shapes: Shapes {
            count: num_input_nodes,
            keys: input_keys,
            bounds: input_shape_indptr,
            lengths: input_shape_data,
        },
    };
    // SAFETY: by the pointer contract.
    guard(|| unsafe {
        let names = texts(provided_arg_dtype_names, num_provided_arg_dtypes, "provided_arg_dtype_names")?;
        let codes = slice(provided_arg_dtypes, num_provided_arg_dtypes, "provided_arg_dtypes")?;
        let dtypes = names.into_iter().zip(codes).map(|(name, &code)| Ok((name, DType::from_code(code)?)));
        output(out, "out")?.set(register(request.predictor(&dtypes.collect::<Result<_>>()?, &[])?));
        Ok(())
    })
}

/// `MXPredCreate`, with chosen internal nodes as the outputs: by a node's name, or by that of one of its outputs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXPredCreatePartialOut(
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
    let request = Request {
        symbol_json: symbol_json_str,
        params: (param_bytes, param_size),
        device: (dev_type, dev_id),
        shapes: Shapes {
            count: num_input_nodes,
            keys: input_keys,
            bounds: input_shape_indptr,
            lengths: input_shape_data,
        },
    };
    // SAFETY: by the pointer contract.
    guard(|| unsafe {
        let outputs = texts(output_keys, num_output_nodes, "output_keys")?;
        output(out, "out")?.set(register(request.predictor(&FxHashMap::default(), &outputs)?));
        Ok(())
    })
}

/// Fills `out` with `num_threads` predictors that share their parameters and can run at the same time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXPredCreateMultiThread(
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
    let request = Request {
        symbol_json: symbol_json_str,
        params: (param_bytes, param_size),
        device: (dev_type, dev_id),
        shapes: Shapes {
            count: num_input_nodes,
            keys: input_keys,
            bounds: input_shape_indptr,
            lengths: input_shape_data,
        },
    };
    guard(|| {
        ensure!(num_threads > 0, "num_threads is {num_threads}, but must be positive");
        // SAFETY: by the pointer contract.
        let (out, shapes, first) = unsafe {
            (
                slice_mut(out, num_threads, "out")?,
                request.shapes.read()?,
                request.predictor(&FxHashMap::default(), &[])?,
            )
        };
        let others = (1..num_threads).map(|_| first.reshaped(&shapes)).collect::<Result<Vec<_>>>()?;
        out.iter_mut()
            .zip([first].into_iter().chain(others))
            .for_each(|(out, predictor)| *out = register(predictor));
        Ok(())
    })
}

/// Makes a predictor for other input shapes, over the same parameters. The old one stays as it is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXPredReshape(
    num_input_nodes: u32,
    input_keys: *mut *const c_char,
    input_shape_indptr: *const u32,
    input_shape_data: *const u32,
    handle: PredictorHandle,
    out: *mut PredictorHandle,
) -> c_int {
    let shapes = Shapes {
        count: num_input_nodes,
        keys: input_keys,
        bounds: input_shape_indptr,
        lengths: input_shape_data,
    };
    guard(|| {
        // SAFETY: by the pointer contract.
        let (shapes, out) = unsafe { (shapes.read()?, output(out, "out")?) };
        out.set(register(PREDICTORS.get(handle)?.predictor.reshaped(&shapes)?));
        Ok(())
    })
}

/// Frees a predictor.
#[unsafe(no_mangle)]
pub extern "C" fn MXPredFree(handle: PredictorHandle) -> c_int {
    guard(|| PREDICTORS.free(handle))
}
