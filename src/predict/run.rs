//! Running a predictor.

use std::ffi::{c_char, c_int, c_void};

use mxrs_core::{Error, ensure, lock};

use super::create::PredictorHandle;
use super::{PREDICTORS, narrowed};
use crate::abi::{guard, output, slice, slice_mut, text};
use crate::c_api::executor::monitor;
use crate::c_api::ndarray::bytes_of;
use crate::c_api::types::{CBool, NDArrayHandle};

pub type PredMonitorCallback =
    Option<unsafe extern "C" fn(name: *const c_char, array: NDArrayHandle, state: *mut c_void)>;

/// The shape of an output, valid while the predictor lives. One that depends on the data is known after a
/// forward pass, and valid until the next.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXPredGetOutputShape(
    handle: PredictorHandle,
    index: u32,
    shape_data: *mut *mut u32,
    shape_ndim: *mut u32,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (lengths, rank) =
            unsafe { (output(shape_data, "shape_data")?, output(shape_ndim, "shape_ndim")?) };
        let entry = PREDICTORS.get(handle)?;
        let shape = entry.predictor.output_fact(index as usize)?.shape.known();
        let shape = narrowed(&shape.ok_or_else(|| unknown("shape", index))?)?;
        let returned = &mut lock(&entry.returned_shapes)[index as usize];
        if *returned != shape {
            *returned = shape;
        }
        rank.set(returned.len() as u32);
        lengths.set(returned.as_mut_ptr());
        Ok(())
    })
}

fn unknown(what: &str, index: u32) -> Error {
    Error::new(format!("the {what} of output {index} is not known until a forward pass has run"))
}

/// The dtype of an output.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXPredGetOutputType(
    handle: PredictorHandle,
    out_index: u32,
    out_dtype: *mut c_int,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let out = unsafe { output(out_dtype, "out_dtype")? };
        let dtype = PREDICTORS.get(handle)?.predictor.output_fact(out_index as usize)?.dtype;
        out.set(dtype.ok_or_else(|| unknown("dtype", out_index))?.code());
        Ok(())
    })
}

/// Copies `size` elements, of the input's own dtype, into an input. Setting a parameter changes it for all the
/// predictors that share it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXPredSetInput(
    handle: PredictorHandle,
    key: *const c_char,
    data: *const f32,
    size: u32,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let key = unsafe { text(key, "key")? };
        PREDICTORS.get(handle)?.predictor.set(key, |array| {
            // SAFETY: by the pointer contract, `data` has `size` elements of the array's dtype.
            array.write(unsafe { slice(data.cast::<u8>(), bytes_of(array, size as usize)?, "data")? })
        })
    })
}

/// Computes the outputs.
#[unsafe(no_mangle)]
pub extern "C" fn MXPredForward(handle: PredictorHandle) -> c_int {
    guard(|| PREDICTORS.get(handle)?.predictor.forward())
}

/// Runs one step of the forward pass, and says how many remain. The pass is fused, so step 0 is all of it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXPredPartialForward(
    handle: PredictorHandle,
    step: c_int,
    step_left: *mut c_int,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let left = unsafe { output(step_left, "step_left")? };
        ensure!(step >= 0, "the step is {step}, but must not be negative");
        let entry = PREDICTORS.get(handle)?;
        if step == 0 {
            entry.predictor.forward()?;
        }
        left.set(0);
        Ok(())
    })
}

/// Copies all `size` elements, of the output's own dtype, out of an output.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXPredGetOutput(
    handle: PredictorHandle,
    index: u32,
    data: *mut f32,
    size: u32,
) -> c_int {
    guard(|| {
        let array = PREDICTORS.get(handle)?.predictor.output(index as usize)?;
        // SAFETY: by the pointer contract, `data` has `size` elements of the array's dtype.
        let data = unsafe { slice_mut(data.cast::<u8>(), bytes_of(&array, size as usize)?, "data")? };
        array.read(|contents| data.copy_from_slice(contents))
    })
}

/// Shows every operator's outputs to a callback, and its inputs too if `monitor_all`. The callback frees the
/// array. While it is set nothing is fused; null removes it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXPredSetMonitorCallback(
    handle: PredictorHandle,
    callback: PredMonitorCallback,
    callback_handle: *mut c_void,
    monitor_all: CBool,
) -> c_int {
    // SAFETY: the caller keeps the callback valid for as long as it runs this predictor.
    let monitor = unsafe { monitor(callback, callback_handle, monitor_all) };
    guard(|| PREDICTORS.get(handle).map(|entry| entry.predictor.set_monitor(monitor)))
}
