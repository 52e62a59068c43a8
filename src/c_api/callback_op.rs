//! Operators written as callbacks.

#![expect(unused_variables, reason = "unbuilt functions name their arguments for the headers")]

use std::ffi::{c_char, c_int};

use mxrs_core::ensure;

use super::types::{CustomOpPropCreator, MXCallbackList, NDArrayHandle};
use crate::abi::{guard, not_built, text};

/// Names a kind of operator that `Custom` can run.
///
/// Limit: `Custom` is not built, so the registration is checked and has no effect.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXCustomOpRegister(op_type: *const c_char, creator: CustomOpPropCreator) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let op_type = unsafe { text(op_type, "op_type")? };
        ensure!(creator.is_some(), "the creator of the custom operator '{op_type}' is null");
        Ok(())
    })
}

/// Records a step on the tape whose gradient comes from a callback.
#[unsafe(no_mangle)]
pub extern "C" fn MXCustomFunctionRecord(
    num_inputs: c_int,
    inputs: *mut NDArrayHandle,
    num_outputs: c_int,
    outputs: *mut NDArrayHandle,
    callbacks: *mut MXCallbackList,
) -> c_int {
    not_built("MXCustomFunctionRecord")
}
