//! Saving and loading symbols.

use std::ffi::{c_char, c_int};

use mxrs_engine::gate;
use mxrs_graph::Symbol;
use mxrs_runtime::settings::is_numpy_shape;

use super::symbol::SYMBOLS;
use super::types::SymbolHandle;
use crate::abi::{file_name, guard, output, returns, text};
use crate::library::registry;

/// Reads a symbol from JSON that any version of MXNet wrote.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolCreateFromJSON(json: *const c_char, out: *mut SymbolHandle) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (json, out) = unsafe { (text(json, "json")?, output(out, "out")?) };
        out.set(SYMBOLS.insert(Symbol::from_json(json, registry(), is_numpy_shape())?));
        Ok(())
    })
}

/// Reads a symbol from a JSON file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolCreateFromFile(path: *const c_char, out: *mut SymbolHandle) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (path, out) = unsafe { (file_name(path, "path")?, output(out, "out")?) };
        let json = gate::outside(|| mxrs_io::read_text(path));
        let symbol = json.and_then(|json| Symbol::from_json(&json, registry(), is_numpy_shape()));
        out.set(SYMBOLS.insert(symbol.map_err(|error| error.within(format!("loading {}", path.display())))?));
        Ok(())
    })
}

/// A symbol as JSON.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolSaveToJSON(symbol: SymbolHandle, out: *mut *const c_char) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let out = unsafe { output(out, "out")? };
        out.set(returns::text(SYMBOLS.get(symbol)?.to_json(is_numpy_shape())));
        Ok(())
    })
}

/// Writes a symbol to a JSON file. If that fails, a file that was there stays as it was.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolSaveToFile(symbol: SymbolHandle, path: *const c_char) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let path = unsafe { file_name(path, "path")? };
        let json = SYMBOLS.get(symbol)?.to_json(is_numpy_shape());
        gate::outside(|| mxrs_io::write_text(path, &json))
            .map_err(|error| error.within(format!("saving {}", path.display())))
    })
}
