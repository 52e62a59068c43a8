//! The types of `nnvm/c_api.h`.

use std::ffi::{c_uint, c_void};

#[expect(non_camel_case_types, reason = "C programs use this name")]
pub type nn_uint = c_uint;
/// An operator: the same as an `AtomicSymbolCreator`. It is never freed.
pub type OpHandle = *mut c_void;
/// A symbol's outputs, with attributes that passes read and write.
pub type GraphHandle = *mut c_void;
