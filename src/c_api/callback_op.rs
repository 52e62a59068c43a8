//! Operators written as callbacks.

use std::ffi::{c_char, c_int};

use super::ndarray::ARRAYS;
use super::types::{CustomFunctionCallbacks, CustomOpPropCreator, MXCallbackList, NDArrayHandle};
use crate::abi::foreign::Callbacks;
use crate::abi::{guard, slice, text};
use crate::custom;

/// Names a kind of operator that `Custom` can run. A name that is registered again gets the new creator.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXCustomOpRegister(op_type: *const c_char, creator: CustomOpPropCreator) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let op_type = unsafe { text(op_type, "op_type")? };
        custom::register(op_type, creator)
    })
}

/// Records a step on the tape whose gradient comes from a callback.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXCustomFunctionRecord(
    num_inputs: c_int,
    inputs: *mut NDArrayHandle,
    num_outputs: c_int,
    outputs: *mut NDArrayHandle,
    callbacks: *mut MXCallbackList,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract; the list holds the `CustomFunctionCallbacks`.
        let (inputs, outputs, callbacks) = unsafe {
            let list = slice(callbacks, 1, "callbacks")?;
            let callbacks =
                Callbacks::copy(&list[0], CustomFunctionCallbacks::kCustomFunctionDelete as usize)?;
            (slice(inputs, num_inputs, "inputs")?, slice(outputs, num_outputs, "outputs")?, callbacks)
        };
        custom::record_function(&ARRAYS.get_all(inputs)?, &ARRAYS.get_all(outputs)?, callbacks)
    })
}
