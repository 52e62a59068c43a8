//! The C library's environment.

use std::ffi::{CStr, c_char, c_int};

/// Sets a variable, or removes it if `value` is null. Returns 0, or else sets `errno`.
///
/// # Safety
/// `value` is null or a C string, and no other thread is using the environment.
pub unsafe fn set(name: &CStr, value: *const c_char) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        if value.is_null() { libc::unsetenv(name.as_ptr()) } else { libc::setenv(name.as_ptr(), value, 1) }
    }
}
