//! Symbols, under NNVM's names.

use std::ffi::{c_char, c_int};

use mxrs_core::{Result, bail};
use mxrs_graph::{Inputs, Symbol};

use super::types::{OpHandle, nn_uint};
use crate::abi::{guard, output, pairs};
use crate::c_api::symbol::*;
use crate::c_api::symbol_attrs::{Listing, get_attr, list_attrs};
use crate::c_api::symbol_listing::*;
use crate::c_api::types::SymbolHandle;

fn chosen_inputs(option: c_int) -> Result<Inputs> {
    match option {
        0 => Ok(Inputs::All),
        1 => Ok(Inputs::Arguments),
        2 => Ok(Inputs::Auxiliary),
        _ => bail!("`option` is {option}, but must be 0 (all inputs), 1 (arguments) or 2 (auxiliary states)"),
    }
}

/// `MXSymbolCreateAtomicSymbol`, taking keys such as `lr_mult` as they are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn NNSymbolCreateAtomicSymbol(
    op: OpHandle,
    num_params: nn_uint,
    keys: *mut *const c_char,
    values: *mut *const c_char,
    out: *mut SymbolHandle,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (params, out) = unsafe { (pairs(keys, values, num_params)?, output(out, "out")?) };
        out.set(new_atomic(op, params.iter().map(|&(key, value)| (key.into(), value.into())).collect())?);
        Ok(())
    })
}

/// Orders a symbol's node after the nodes of `earlier`, although it reads nothing from them.
#[unsafe(no_mangle)]
pub extern "C" fn NNAddControlDeps(symbol: SymbolHandle, earlier: SymbolHandle) -> c_int {
    guard(|| SYMBOLS.get(symbol)?.add_control_deps(&SYMBOLS.get(earlier)?))
}

/// `MXSymbolGetAttr`, taking keys such as `lr_mult` as they are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn NNSymbolGetAttr(
    symbol: SymbolHandle,
    key: *const c_char,
    out: *mut *const c_char,
    found: *mut c_int,
) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { get_attr(symbol, key, out, found, Symbol::attr) }
}

/// Sets attributes of a symbol's node, and so of every graph that has the node.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn NNSymbolSetAttrs(
    symbol: SymbolHandle,
    count: nn_uint,
    keys: *mut *const c_char,
    values: *mut *const c_char,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let changes = unsafe { pairs(keys, values, count)? };
        SYMBOLS.get(symbol)?.set_attrs(&changes)
    })
}

/// Lists `count` pairs of strings, a key and then its value: those of the symbol's own node if `shallow`, and
/// otherwise those of every node, with `node$` before each key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn NNSymbolListAttrs(
    symbol: SymbolHandle,
    shallow: c_int,
    count: *mut nn_uint,
    out: *mut *mut *const c_char,
) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { list_attrs(symbol, count, out, Listing { whole_graph: shallow == 0, short_keys: false }) }
}

/// A symbol for each variable: all of them (0), the arguments (1) or the auxiliary states (2).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn NNSymbolListInputVariables(
    symbol: SymbolHandle,
    option: c_int,
    count: *mut nn_uint,
    variables: *mut *mut SymbolHandle,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (count, variables) = unsafe { (output(count, "count")?, output(variables, "variables")?) };
        let inputs = SYMBOLS.get(symbol)?.inputs(chosen_inputs(option)?);
        count.set(inputs.len() as nn_uint);
        variables.set(return_symbols(inputs));
        Ok(())
    })
}

/// The names of the variables that `NNSymbolListInputVariables` gives.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn NNSymbolListInputNames(
    symbol: SymbolHandle,
    option: c_int,
    count: *mut nn_uint,
    names: *mut *mut *const c_char,
) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { list_names(symbol, count, names, |symbol| Ok(symbol.input_names(chosen_inputs(option)?))) }
}

/// The same as `MXSymbolCreateVariable`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn NNSymbolCreateVariable(name: *const c_char, out: *mut SymbolHandle) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { MXSymbolCreateVariable(name, out) }
}

/// The same as `MXSymbolCreateGroup`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn NNSymbolCreateGroup(
    count: nn_uint,
    symbols: *mut SymbolHandle,
    out: *mut SymbolHandle,
) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { MXSymbolCreateGroup(count, symbols, out) }
}

/// The same as `MXSymbolCompose`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn NNSymbolCompose(
    symbol: SymbolHandle,
    name: *const c_char,
    num_args: nn_uint,
    keys: *mut *const c_char,
    args: *mut SymbolHandle,
) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { MXSymbolCompose(symbol, name, num_args, keys, args) }
}

/// The same as `MXSymbolFree`.
#[unsafe(no_mangle)]
pub extern "C" fn NNSymbolFree(symbol: SymbolHandle) -> c_int {
    MXSymbolFree(symbol)
}

/// The same as `MXSymbolCopy`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn NNSymbolCopy(symbol: SymbolHandle, out: *mut SymbolHandle) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { MXSymbolCopy(symbol, out) }
}

/// The same as `MXSymbolPrint`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn NNSymbolPrint(symbol: SymbolHandle, out: *mut *const c_char) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { MXSymbolPrint(symbol, out) }
}

/// The same as `MXSymbolListOutputs`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn NNSymbolListOutputNames(
    symbol: SymbolHandle,
    count: *mut nn_uint,
    names: *mut *mut *const c_char,
) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { MXSymbolListOutputs(symbol, count, names) }
}

/// The same as `MXSymbolGetNumOutputs`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn NNSymbolGetNumOutputs(symbol: SymbolHandle, count: *mut nn_uint) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { MXSymbolGetNumOutputs(symbol, count) }
}

/// The same as `MXSymbolGetInternals`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn NNSymbolGetInternals(symbol: SymbolHandle, out: *mut SymbolHandle) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { MXSymbolGetInternals(symbol, out) }
}

/// The same as `MXSymbolGetChildren`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn NNSymbolGetChildren(symbol: SymbolHandle, out: *mut SymbolHandle) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { MXSymbolGetChildren(symbol, out) }
}

/// The same as `MXSymbolGetOutput`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn NNSymbolGetOutput(
    symbol: SymbolHandle,
    index: nn_uint,
    out: *mut SymbolHandle,
) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { MXSymbolGetOutput(symbol, index, out) }
}
