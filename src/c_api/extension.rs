//! Extension libraries.

#![expect(unused_variables, reason = "unbuilt functions name their arguments for the headers")]

use std::ffi::{c_char, c_int, c_uint};

use crate::abi::not_built;

/// Loads a library of operators, partitioners and passes.
#[unsafe(no_mangle)]
pub extern "C" fn MXLoadLib(path: *const c_char, verbose: c_uint) -> c_int {
    not_built("MXLoadLib")
}
