//! CachedOp.
//!
//! One runs a whole graph, and is called like one operator.

use std::ffi::{c_char, c_int};
use std::ptr::null_mut;
use std::sync::Arc;

use mxrs_engine::gate;
use mxrs_runtime::{CachedOp, Monitor};

use super::executor_bind::graph_of;
use super::invoke::compute;
use super::ndarray::ARRAYS;
use super::types::{CBool, CachedOpHandle, CachedOpMonitorCallback, NDArrayHandle, SymbolHandle};
use crate::abi::returns::c_text;
use crate::abi::{HandleKind, Table, guard, output, pairs};

static CACHED_OPS: Table<Arc<CachedOp>> = Table::new(HandleKind::CachedOp);

/// Makes a CachedOp from a symbol as it is now. The flag `param_indices` lists the inputs that seldom change.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXCreateCachedOpEx(
    symbol: SymbolHandle,
    num_flags: c_int,
    keys: *mut *const c_char,
    values: *mut *const c_char,
    out: *mut CachedOpHandle,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (flags, out) = unsafe { (pairs(keys, values, num_flags)?, output(out, "out")?) };
        out.set(CACHED_OPS.insert(Arc::new(CachedOp::new(graph_of(symbol)?, &flags)?)));
        Ok(())
    })
}

/// `MXCreateCachedOpEx` without flags.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXCreateCachedOp(symbol: SymbolHandle, out: *mut CachedOpHandle) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { MXCreateCachedOpEx(symbol, 0, null_mut(), null_mut(), out) }
}

/// `MXCreateCachedOpEx`. Threads may share any CachedOp, whatever `thread_safe` says.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "the header takes the name from here")]
pub unsafe extern "C" fn MXCreateCachedOpEX(
    symbol: SymbolHandle,
    num_flags: c_int,
    keys: *mut *const c_char,
    values: *mut *const c_char,
    out: *mut CachedOpHandle,
    thread_safe: CBool,
) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { MXCreateCachedOpEx(symbol, num_flags, keys, values, out) }
}

/// Frees a CachedOp.
#[unsafe(no_mangle)]
pub extern "C" fn MXFreeCachedOp(op: CachedOpHandle) -> c_int {
    guard(|| CACHED_OPS.free(op))
}

/// Runs a CachedOp on an array for each variable, auxiliary states included, in the order of
/// `NNSymbolListInputNames`. The outputs are as for `MXImperativeInvoke`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXInvokeCachedOp(
    op: CachedOpHandle,
    num_inputs: c_int,
    inputs: *mut NDArrayHandle,
    num_outputs: *mut c_int,
    outputs: *mut *mut NDArrayHandle,
) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { MXInvokeCachedOpEx(op, num_inputs, inputs, num_outputs, outputs, null_mut()) }
}

/// `MXInvokeCachedOp`, which also lists the storage types of the outputs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXInvokeCachedOpEx(
    op: CachedOpHandle,
    num_inputs: c_int,
    inputs: *mut NDArrayHandle,
    num_outputs: *mut c_int,
    outputs: *mut *mut NDArrayHandle,
    storage_types: *mut *const c_int,
) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe {
        compute((num_inputs, inputs), (num_outputs, outputs), storage_types, |inputs, given| {
            CACHED_OPS.get(op)?.invoke(inputs, given)
        })
    }
}

/// Shows every operator's outputs to a callback, and its inputs too if `monitor_all`. The callback frees the
/// array. While it is set nothing is fused; null removes it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXCachedOpRegisterOpHook(
    op: CachedOpHandle,
    callback: CachedOpMonitorCallback,
    monitor_all: CBool,
) -> c_int {
    guard(|| {
        let show = |callback: unsafe extern "C" fn(_, _, _)| {
            move |name: &str, op_name: Option<&str>, array| {
                let Some(op_name) = op_name else { return };
                let (name, op_name, handle) = (c_text(name), c_text(op_name), ARRAYS.insert(array));
                // SAFETY: the caller keeps the callback valid for as long as it runs this CachedOp.
                gate::outside(|| unsafe { callback(name.as_ptr(), op_name.as_ptr(), handle) });
            }
        };
        CACHED_OPS
            .get(op)?
            .set_monitor(callback.map(|callback| Monitor::new(show(callback), monitor_all != 0)));
        Ok(())
    })
}
