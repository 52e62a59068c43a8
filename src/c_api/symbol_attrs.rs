//! The attributes of symbols.

use std::ffi::{c_char, c_int};

use mxrs_graph::{Symbol, short_attr_key, stored_attr_key};

use super::symbol::SYMBOLS;
use super::types::SymbolHandle;
use crate::abi::{guard, output, returns, text};

/// The whole body of a function that looks up an attribute.
///
/// # Safety
/// The pointers keep the pointer contract.
pub unsafe fn get_attr(
    symbol: SymbolHandle,
    key: *const c_char,
    out: *mut *const c_char,
    found: *mut c_int,
    look_up: fn(&Symbol, &str) -> Option<String>,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (key, out, found) = unsafe { (text(key, "key")?, output(out, "out")?, output(found, "found")?) };
        let value = look_up(&SYMBOLS.get(symbol)?, key);
        found.set(value.is_some().into());
        out.set(value.map_or(std::ptr::null(), returns::text));
        Ok(())
    })
}

#[derive(Clone, Copy)]
pub struct Listing {
    /// Every node, with `name$` before its keys; otherwise only the node of the first output.
    pub whole_graph: bool,
    /// Lists `__lr_mult__` and its like a second time, as `lr_mult`.
    pub short_keys: bool,
}

/// The whole body of a function that lists attributes.
///
/// # Safety
/// `count` and `out` keep the pointer contract.
pub unsafe fn list_attrs(
    symbol: SymbolHandle,
    count: *mut u32,
    out: *mut *mut *const c_char,
    listing: Listing,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (count, out) = unsafe { (output(count, "count")?, output(out, "out")?) };
        let symbol = SYMBOLS.get(symbol)?;
        let nodes =
            if listing.whole_graph { symbol.all_attrs() } else { vec![(String::new(), symbol.attrs())] };
        let separator = if listing.whole_graph { "$" } else { "" };
        let mut pairs = Vec::new();
        for (node, attrs) in nodes {
            for (key, value) in attrs {
                let short = short_attr_key(&key).filter(|_| listing.short_keys);
                for key in [key.as_str()].into_iter().chain(short) {
                    pairs.push([format!("{node}{separator}{key}"), value.clone()]);
                }
            }
        }
        count.set(pairs.len() as u32);
        out.set(returns::texts(pairs.into_flattened()));
        Ok(())
    })
}

/// A symbol's name. A group has none, and then `found` becomes 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolGetName(
    symbol: SymbolHandle,
    out: *mut *const c_char,
    found: *mut c_int,
) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { get_attr(symbol, c"name".as_ptr(), out, found, Symbol::attr) }
}

/// An attribute of a symbol's node. If there is none, `found` becomes 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolGetAttr(
    symbol: SymbolHandle,
    key: *const c_char,
    out: *mut *const c_char,
    found: *mut c_int,
) -> c_int {
    let either_way =
        |symbol: &Symbol, key: &str| symbol.attr(key).or_else(|| symbol.attr(&stored_attr_key(key).ok()?));
    // SAFETY: by the pointer contract.
    unsafe { get_attr(symbol, key, out, found, either_way) }
}

/// Sets an attribute of a symbol's node, and so of every graph that has the node.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolSetAttr(
    symbol: SymbolHandle,
    key: *const c_char,
    value: *const c_char,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (key, value) = unsafe { (text(key, "key")?, text(value, "value")?) };
        SYMBOLS.get(symbol)?.set_attrs(&[(&stored_attr_key(key)?, value)])
    })
}

/// The attributes of every node: `count` pairs of strings, `node$key` and then the value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolListAttr(
    symbol: SymbolHandle,
    count: *mut u32,
    out: *mut *mut *const c_char,
) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { list_attrs(symbol, count, out, Listing { whole_graph: true, short_keys: true }) }
}

/// The attributes of a symbol's own node: `count` pairs of strings, the key and then the value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolListAttrShallow(
    symbol: SymbolHandle,
    count: *mut u32,
    out: *mut *mut *const c_char,
) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { list_attrs(symbol, count, out, Listing { whole_graph: false, short_keys: true }) }
}
