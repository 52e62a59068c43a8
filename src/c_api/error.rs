//! Errors.

use std::ffi::c_char;

use crate::abi::last_error;

/// Why this thread's latest failed call failed, as `Type: message`. It lasts until the next one fails.
#[unsafe(no_mangle)]
pub extern "C" fn MXGetLastError() -> *const c_char {
    last_error()
}
