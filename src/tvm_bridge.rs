//! The bridge to TVM.
//!
//! MXNet exports this function, but no header declares it.

use std::ffi::{c_int, c_void};

use crate::abi::not_built;

/// Lets TVM wrap its functions as engine operations.
#[unsafe(no_mangle)]
pub extern "C" fn MXTVMBridge(_register: *mut c_void) -> c_int {
    not_built("MXTVMBridge")
}
