//! NNVM graphs.

#![expect(unused_variables, reason = "unbuilt functions name their arguments for the headers")]

use std::ffi::{c_char, c_int};

use super::types::{GraphHandle, nn_uint};
use crate::abi::not_built;
use crate::c_api::types::SymbolHandle;

/// Makes a graph from a symbol's outputs.
#[unsafe(no_mangle)]
pub extern "C" fn NNGraphCreate(symbol: SymbolHandle, graph: *mut GraphHandle) -> c_int {
    not_built("NNGraphCreate")
}

/// Frees a graph.
#[unsafe(no_mangle)]
pub extern "C" fn NNGraphFree(handle: GraphHandle) -> c_int {
    not_built("NNGraphFree")
}

/// A symbol for a graph's outputs.
#[unsafe(no_mangle)]
pub extern "C" fn NNGraphGetSymbol(graph: GraphHandle, symbol: *mut SymbolHandle) -> c_int {
    not_built("NNGraphGetSymbol")
}

/// Sets an attribute from JSON of the form `[type, value]`.
#[unsafe(no_mangle)]
pub extern "C" fn NNGraphSetJSONAttr(
    handle: GraphHandle,
    key: *const c_char,
    json_value: *const c_char,
) -> c_int {
    not_built("NNGraphSetJSONAttr")
}

/// An attribute as JSON, if the graph has it.
#[unsafe(no_mangle)]
pub extern "C" fn NNGraphGetJSONAttr(
    handle: GraphHandle,
    key: *const c_char,
    json_out: *mut *const c_char,
    success: *mut c_int,
) -> c_int {
    not_built("NNGraphGetJSONAttr")
}

/// Sets an attribute to a symbol's outputs.
#[unsafe(no_mangle)]
pub extern "C" fn NNGraphSetNodeEntryListAttr_(
    handle: GraphHandle,
    key: *const c_char,
    list: SymbolHandle,
) -> c_int {
    not_built("NNGraphSetNodeEntryListAttr_")
}

/// Applies the named passes in order, giving a new graph.
#[unsafe(no_mangle)]
pub extern "C" fn NNGraphApplyPasses(
    src: GraphHandle,
    num_pass: nn_uint,
    pass_names: *mut *const c_char,
    dst: *mut GraphHandle,
) -> c_int {
    not_built("NNGraphApplyPasses")
}
