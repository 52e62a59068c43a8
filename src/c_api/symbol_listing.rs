//! Listing what is in a symbol.

use std::ffi::{c_char, c_int};

use mxrs_core::Result;
use mxrs_graph::{Inputs, Symbol};

use super::symbol::SYMBOLS;
use super::types::SymbolHandle;
use crate::abi::returns::{self, Kind};
use crate::abi::{guard, output};

/// The whole body of a function that lists names.
///
/// # Safety
/// `count` and `names` keep the pointer contract.
pub unsafe fn list_names(
    symbol: SymbolHandle,
    count: *mut u32,
    names: *mut *mut *const c_char,
    list: impl FnOnce(Symbol) -> Result<Vec<String>>,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (count, names) = unsafe { (output(count, "count")?, output(names, "names")?) };
        let listed = list(SYMBOLS.get(symbol)?)?;
        count.set(listed.len() as u32);
        names.set(returns::texts(listed));
        Ok(())
    })
}

pub fn return_symbols(symbols: Vec<Symbol>) -> *mut SymbolHandle {
    returns::list(Kind::Symbols, symbols.into_iter().map(|symbol| SYMBOLS.insert(symbol)))
}

/// The names of the variables that no operator writes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolListArguments(
    symbol: SymbolHandle,
    count: *mut u32,
    names: *mut *mut *const c_char,
) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { list_names(symbol, count, names, |symbol| Ok(symbol.input_names(Inputs::Arguments))) }
}

/// The names of the variables that some operator writes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolListAuxiliaryStates(
    symbol: SymbolHandle,
    count: *mut u32,
    names: *mut *mut *const c_char,
) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { list_names(symbol, count, names, |symbol| Ok(symbol.input_names(Inputs::Auxiliary))) }
}

/// The names of the outputs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolListOutputs(
    symbol: SymbolHandle,
    count: *mut u32,
    names: *mut *mut *const c_char,
) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { list_names(symbol, count, names, |symbol| Ok(symbol.output_names())) }
}

/// How many outputs a symbol has.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolGetNumOutputs(symbol: SymbolHandle, count: *mut u32) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let count = unsafe { output(count, "count")? };
        count.set(SYMBOLS.get(symbol)?.output_count() as u32);
        Ok(())
    })
}

/// A symbol for each time that an operator reads a variable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolGetInputSymbols(
    symbol: SymbolHandle,
    inputs: *mut *mut SymbolHandle,
    count: *mut c_int,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (inputs, count) = unsafe { (output(inputs, "inputs")?, output(count, "count")?) };
        let uses = SYMBOLS.get(symbol)?.variable_uses();
        count.set(uses.len() as c_int);
        inputs.set(return_symbols(uses));
        Ok(())
    })
}

/// Describes the graph for people.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolPrint(symbol: SymbolHandle, out: *mut *const c_char) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let out = unsafe { output(out, "out")? };
        out.set(returns::text(SYMBOLS.get(symbol)?.to_string()));
        Ok(())
    })
}
