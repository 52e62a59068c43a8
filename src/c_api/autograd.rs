//! Automatic differentiation.

use std::ffi::c_int;
use std::ptr::null_mut;

use mxrs_core::Result;
use mxrs_runtime::autograd::{self, BackwardOptions, GradReq};
use mxrs_runtime::settings;

use super::ndarray::{ARRAYS, ask, derive, return_arrays, return_storage_types};
use super::symbol::SYMBOLS;
use super::types::{CBool, NDArrayHandle, SymbolHandle};
use crate::abi::{guard, optional_slice, output, slice};

/// Chooses whether this thread's operations go on the tape.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXAutogradSetIsRecording(recording: c_int, previous: *mut c_int) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let previous = unsafe { output(previous, "previous")? };
        previous.set(settings::set_recording(recording != 0).into());
        Ok(())
    })
}

/// Chooses whether operators such as `Dropout` and `BatchNorm` behave as in training, on this thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXAutogradSetIsTraining(training: c_int, previous: *mut c_int) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let previous = unsafe { output(previous, "previous")? };
        previous.set(settings::set_training(training != 0).into());
        Ok(())
    })
}

/// Whether this thread is recording.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXAutogradIsRecording(out: *mut CBool) -> c_int {
    // SAFETY: by the pointer contract.
    guard(|| unsafe { output(out, "out") }.map(|out| out.set(settings::is_recording().into())))
}

/// Whether this thread is training.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXAutogradIsTraining(out: *mut CBool) -> c_int {
    // SAFETY: by the pointer contract.
    guard(|| unsafe { output(out, "out") }.map(|out| out.set(settings::is_training().into())))
}

/// Makes arrays variables of the tape. Each request says what a backward pass does with the gradient array
/// beside it: nothing (0), overwrite it (1) or add to it (3).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXAutogradMarkVariables(
    count: u32,
    variables: *mut NDArrayHandle,
    requests: *mut u32,
    gradients: *mut NDArrayHandle,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (variables, requests, gradients) = unsafe {
            (
                slice(variables, count, "variables")?,
                slice(requests, count, "requests")?,
                slice(gradients, count, "gradients")?,
            )
        };
        let (variables, gradients) = (ARRAYS.get_all(variables)?, ARRAYS.get_all(gradients)?);
        for ((variable, gradient), &request) in variables.iter().zip(&gradients).zip(requests) {
            autograd::mark_variable(variable, gradient, GradReq::from_code(request)?)?;
        }
        Ok(())
    })
}

/// Differentiates `heads`, each weighted by its head gradient, or by ones where that or the whole list is
/// null.
///
/// Without `variables`, the results go to the gradient arrays of all marked variables. With them, `gradients`
/// receives a new array for each. The tape is cleared unless `retain_graph`, and this pass is itself recorded
/// if `create_graph`. Each operator is differentiated in the mode in which it ran, whatever `is_train` says.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXAutogradBackwardEx(
    num_heads: u32,
    heads: *mut NDArrayHandle,
    head_gradients: *mut NDArrayHandle,
    num_variables: u32,
    variables: *mut NDArrayHandle,
    retain_graph: c_int,
    create_graph: c_int,
    is_train: c_int,
    gradients: *mut *mut NDArrayHandle,
    storage_types: *mut *mut c_int,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (heads, head_gradients, variables) = unsafe {
            (
                slice(heads, num_heads, "heads")?,
                optional_slice(head_gradients, num_heads, "head_gradients")?,
                slice(variables, num_variables, "variables")?,
            )
        };
        let weighted = heads.iter().enumerate().map(|(i, &head)| {
            let weight = head_gradients.map(|weights| weights[i]).filter(|weight| !weight.is_null());
            Ok((ARRAYS.get(head)?, weight.map(|weight| ARRAYS.get(weight)).transpose()?))
        });
        let heads = weighted.collect::<Result<Vec<_>>>()?;
        let options = BackwardOptions {
            retain_graph: retain_graph != 0,
            create_graph: create_graph != 0,
            training: is_train != 0,
        };
        if variables.is_empty() {
            return autograd::backward(&heads, options);
        }
        // SAFETY: by the pointer contract.
        let (gradients, storage_types) =
            unsafe { (output(gradients, "gradients")?, output(storage_types, "storage_types")?) };
        let results = autograd::gradients(&heads, &ARRAYS.get_all(variables)?, options)?;
        storage_types.set(return_storage_types(&results));
        gradients.set(return_arrays(results));
        Ok(())
    })
}

/// `MXAutogradBackwardEx` for all marked variables.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXAutogradBackward(
    num_heads: u32,
    heads: *mut NDArrayHandle,
    head_gradients: *mut NDArrayHandle,
    retain_graph: c_int,
) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe {
        MXAutogradBackwardEx(
            num_heads,
            heads,
            head_gradients,
            0,
            null_mut(),
            retain_graph,
            0,
            1,
            null_mut(),
            null_mut(),
        )
    }
}

/// `MXAutogradBackward` with head gradients of ones, clearing the tape.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXAutogradComputeGradient(num_heads: u32, heads: *mut NDArrayHandle) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { MXAutogradBackward(num_heads, heads, null_mut(), 0) }
}

/// The recorded history of an array, as a symbol.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXAutogradGetSymbol(array: NDArrayHandle, out: *mut SymbolHandle) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { ask(array, out, |array| Ok(SYMBOLS.insert(autograd::graph_of(array)?.to_symbol()))) }
}

/// A marked variable's gradient array, or null for any other array.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArrayGetGrad(array: NDArrayHandle, out: *mut NDArrayHandle) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe {
        ask(array, out, |array| {
            Ok(autograd::gradient_of(array).map_or(null_mut(), |found| ARRAYS.insert(found)))
        })
    }
}

/// Another handle to the same memory, off the tape.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArrayDetach(array: NDArrayHandle, out: *mut NDArrayHandle) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { derive(array, out, |array| Ok(array.detach())) }
}

/// Whether a backward pass has reached a marked variable since this flag was cleared.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArrayGetGradState(array: NDArrayHandle, out: *mut c_int) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { ask(array, out, |array| Ok(autograd::is_fresh(array).into())) }
}

/// Sets or clears the flag of `MXNDArrayGetGradState`.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArraySetGradState(array: NDArrayHandle, fresh: c_int) -> c_int {
    guard(|| autograd::set_fresh(&*ARRAYS.get(array)?, fresh != 0))
}
