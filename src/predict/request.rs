//! The arguments from which a predictor is made.

use std::ffi::{c_char, c_int, c_void};
use std::sync::Arc;

use mxrs_core::{Context, DType, Error, PartialShape, Result, ensure};
use mxrs_graph::Symbol;
use mxrs_io::params::{self, Semantics};
use mxrs_runtime::settings::is_numpy_shape;
use mxrs_runtime::{NDArray, Predictor};
use rustc_hash::FxHashMap;

use crate::abi::shapes::widen;
use crate::abi::{slice, text, texts};
use crate::c_api::ndarray_file::from_loaded;
use crate::library::registry;

pub(super) struct Shapes {
    pub count: u32,
    pub keys: *mut *const c_char,
    pub bounds: *const u32,
    pub lengths: *const u32,
}

pub(super) struct Request {
    pub symbol_json: *const c_char,
    pub params: (*const c_void, c_int),
    pub device: (c_int, c_int),
    pub shapes: Shapes,
}

impl Shapes {
    /// # Safety
    /// The pointers keep the pointer contract.
    pub unsafe fn read<'a>(&self) -> Result<FxHashMap<&'a str, PartialShape>> {
        let bound_count = if self.count == 0 { 0 } else { u64::from(self.count) + 1 };
        // SAFETY: by the pointer contract.
        let (names, bounds) = unsafe {
            (
                texts(self.keys, self.count, "input_keys")?,
                slice(self.bounds, bound_count, "input_shape_indptr")?,
            )
        };
        ensure!(bounds.is_sorted(), "input_shape_indptr is {bounds:?}, but must not decrease");
        // SAFETY: by the pointer contract.
        let lengths =
            unsafe { slice(self.lengths, bounds.last().copied().unwrap_or(0), "input_shape_data")? };
        let shape = |bounds: &[u32]| {
            PartialShape::from_user(
                &widen(&lengths[bounds[0] as usize..bounds[1] as usize]),
                is_numpy_shape(),
            )
        };
        names.into_iter().zip(bounds.windows(2)).map(|(name, bounds)| Ok((name, shape(bounds)?))).collect()
    }
}

/// Each array with its name, which is empty if the file has none.
pub(super) fn read_arrays(file: &[u8]) -> Result<Vec<(String, Arc<NDArray>)>> {
    // This API has no switch for NumPy's shapes, so it takes files saved under either.
    let list = params::read_list(file, file.len() as u64, Semantics::NumpyEverywhere)
        .map_err(|error| error.within("loading arrays from a buffer"))?;
    let names = list.names.into_iter().chain(std::iter::repeat(String::new()));
    names.zip(list.arrays).map(|(name, loaded)| Ok((name, from_loaded(loaded)?))).collect()
}

fn with_outputs(symbol: Symbol, wanted: &[&str]) -> Result<Symbol> {
    if wanted.is_empty() {
        return Ok(symbol);
    }
    let internals = symbol.internals();
    let names = internals.output_names();
    let find = |key: &&str| {
        let position = |wanted: &str| names.iter().position(|name| name == wanted);
        let found = position(&format!("{key}_output")).or_else(|| position(key));
        internals
            .output(found.ok_or_else(|| Error::new(format!("the symbol has no node or output '{key}'")))?)
    };
    Ok(Symbol::group(&wanted.iter().map(find).collect::<Result<Vec<_>>>()?))
}

impl Request {
    /// # Safety
    /// The pointers keep the pointer contract.
    pub unsafe fn predictor(&self, dtypes: &FxHashMap<&str, DType>, outputs: &[&str]) -> Result<Predictor> {
        // SAFETY: by the pointer contract.
        let (json, file, shapes) = unsafe {
            (
                text(self.symbol_json, "symbol_json_str")?,
                slice(self.params.0.cast::<u8>(), self.params.1, "param_bytes")?,
                self.shapes.read()?,
            )
        };
        let context = Context::from_codes(self.device.0, self.device.1)?;
        let symbol = with_outputs(Symbol::from_json(json, registry(), is_numpy_shape())?, outputs)?;
        let arrays = read_arrays(file)?;
        ensure!(arrays.iter().all(|(name, _)| !name.is_empty()), "the saved parameters have no names");
        let saved = arrays.iter().map(|(name, array)| {
            (name.strip_prefix("arg:").or(name.strip_prefix("aux:")).unwrap_or(name), array.clone())
        });
        Predictor::new(Arc::new(symbol.graph()), &saved.collect(), &shapes, dtypes, context)
    }
}
