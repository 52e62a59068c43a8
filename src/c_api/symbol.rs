//! Building symbols.

use std::ffi::{c_char, c_int};
use std::sync::Arc;

use mxrs_core::{Result, bail};
use mxrs_graph::{Arguments, Symbol, stored_attr_key};

use super::registry::operator;
use super::types::{AtomicSymbolCreator, SymbolHandle};
use crate::abi::{HandleKind, Table, guard, optional_text, optional_texts, output, pairs, slice, text};

pub static SYMBOLS: Table<Symbol> = Table::new(HandleKind::Symbol);

/// The whole body of a function that makes one symbol from another.
///
/// # Safety
/// `out` keeps the pointer contract.
pub unsafe fn derive(
    symbol: SymbolHandle,
    out: *mut SymbolHandle,
    make: impl FnOnce(Symbol) -> Result<Symbol>,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let out = unsafe { output(out, "out")? };
        out.set(SYMBOLS.insert(make(SYMBOLS.get(symbol)?)?));
        Ok(())
    })
}

pub fn new_atomic(creator: AtomicSymbolCreator, attrs: Vec<(String, String)>) -> Result<SymbolHandle> {
    let op = operator(creator)?.instantiate(attrs)?;
    Ok(SYMBOLS.insert(Symbol::atomic(Arc::new(op))))
}

/// Makes a symbol of one operator with these parameters. `MXSymbolCompose` gives it a name and inputs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolCreateAtomicSymbol(
    creator: AtomicSymbolCreator,
    num_params: u32,
    keys: *mut *const c_char,
    values: *mut *const c_char,
    out: *mut SymbolHandle,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (params, out) = unsafe { (pairs(keys, values, num_params)?, output(out, "out")?) };
        let attrs = params.iter().map(|&(key, value)| Ok((stored_attr_key(key)?, value.to_owned())));
        out.set(new_atomic(creator, attrs.collect::<Result<_>>()?)?);
        Ok(())
    })
}

/// Makes a variable: an input of a graph.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolCreateVariable(name: *const c_char, out: *mut SymbolHandle) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (name, out) = unsafe { (text(name, "name")?, output(out, "out")?) };
        out.set(SYMBOLS.insert(Symbol::variable(name)));
        Ok(())
    })
}

/// Makes a symbol with the outputs of all of these.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolCreateGroup(
    count: u32,
    symbols: *mut SymbolHandle,
    out: *mut SymbolHandle,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (symbols, out) = unsafe { (slice(symbols, count, "symbols")?, output(out, "out")?) };
        out.set(SYMBOLS.insert(Symbol::group(&SYMBOLS.get_all(symbols)?)));
        Ok(())
    })
}

/// Gives an atomic symbol its inputs, by position if `keys` is null, and makes variables for the rest. In a
/// symbol that has its inputs, replaces the variables that `keys` names. `name` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolCompose(
    symbol: SymbolHandle,
    name: *const c_char,
    num_args: u32,
    keys: *mut *const c_char,
    args: *mut SymbolHandle,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (name, keys, args) = unsafe {
            (
                optional_text(name, "name")?,
                optional_texts(keys, num_args, "keys")?,
                slice(args, num_args, "args")?,
            )
        };
        let (mut composed, args) = (SYMBOLS.get(symbol)?, SYMBOLS.get_all(args)?);
        match keys {
            Some(keys) => {
                composed.compose(name, Arguments::Keyword(&keys.into_iter().zip(args).collect::<Vec<_>>()))?
            }
            None => composed.compose(name, Arguments::Positional(&args))?,
        }
        SYMBOLS.replace(symbol, composed)
    })
}

/// Frees a symbol. Its nodes live on in the symbols that were built from it.
#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolFree(symbol: SymbolHandle) -> c_int {
    guard(|| SYMBOLS.free(symbol))
}

/// A copy of the whole graph, which shares no node with it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolCopy(symbol: SymbolHandle, out: *mut SymbolHandle) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { derive(symbol, out, |symbol| Ok(symbol.deep_copy())) }
}

/// Another handle to the same nodes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXShallowCopySymbol(symbol: SymbolHandle, out: *mut SymbolHandle) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { derive(symbol, out, Ok) }
}

/// A symbol for one output.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolGetOutput(
    symbol: SymbolHandle,
    index: u32,
    out: *mut SymbolHandle,
) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { derive(symbol, out, |symbol| symbol.output(index as usize)) }
}

/// A group of the outputs of every node in the graph.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolGetInternals(symbol: SymbolHandle, out: *mut SymbolHandle) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { derive(symbol, out, |symbol| Ok(symbol.internals())) }
}

/// A group of the direct inputs of the nodes that give a symbol's outputs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolGetChildren(symbol: SymbolHandle, out: *mut SymbolHandle) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { derive(symbol, out, |symbol| Ok(symbol.children())) }
}

/// A new atomic symbol with the operator and attributes of a symbol's node.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXGenAtomicSymbolFromSymbol(symbol: SymbolHandle, out: *mut SymbolHandle) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { derive(symbol, out, |symbol| symbol.to_atomic()) }
}

/// Detaches the body of a control-flow operator from the graph around it, and lists what fed it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolCutSubgraph(
    symbol: SymbolHandle,
    inputs: *mut *mut SymbolHandle,
    count: *mut c_int,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (inputs, count) = unsafe { (output(inputs, "inputs")?, output(count, "count")?) };
        let cut = SYMBOLS.get(symbol)?.cut_subgraph();
        count.set(cut.len() as c_int);
        inputs.set(super::symbol_listing::return_symbols(cut));
        Ok(())
    })
}

/// Always fails, as it does in MXNet. An executor or the autograd tape gives gradients.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "the header takes their names from here")]
pub extern "C" fn MXSymbolGrad(
    symbol: SymbolHandle,
    count: u32,
    names: *mut *const c_char,
    out: *mut SymbolHandle,
) -> c_int {
    guard(|| {
        bail!("MXSymbolGrad is not implemented, as in MXNet: bind the symbol with gradient arrays instead")
    })
}
