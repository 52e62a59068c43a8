//! Errors, under NNVM's names.

use std::ffi::c_char;

use crate::abi::{c_string, last_error, set_last_error};

/// The same as `MXGetLastError`.
#[unsafe(no_mangle)]
pub extern "C" fn NNGetLastError() -> *const c_char {
    last_error()
}

/// Replaces this thread's last error. Null empties it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn NNAPISetLastError(message: *const c_char) {
    // SAFETY: by the pointer contract.
    set_last_error(unsafe { c_string(message, "message") }.unwrap_or_default().to_owned());
}
