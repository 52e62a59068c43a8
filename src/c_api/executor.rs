//! Executors.

use std::ffi::{c_char, c_int, c_void};
use std::sync::Arc;

use mxrs_engine::gate;
use mxrs_runtime::{Executor, Monitor};

use super::ndarray::{ARRAYS, return_arrays};
use super::symbol::SYMBOLS;
use super::types::{CBool, ExecutorHandle, ExecutorMonitorCallback, NDArrayHandle, SymbolHandle};
use crate::abi::foreign::State;
use crate::abi::{HandleKind, Table, guard, output, returns, slice};

pub static EXECUTORS: Table<Arc<Executor>> = Table::new(HandleKind::Executor);

/// Frees an executor.
#[unsafe(no_mangle)]
pub extern "C" fn MXExecutorFree(handle: ExecutorHandle) -> c_int {
    guard(|| EXECUTORS.free(handle))
}

/// Describes an executor's graph, and the memory of its outputs. Working memory is taken for each pass.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXExecutorPrint(handle: ExecutorHandle, out_str: *mut *const c_char) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let out = unsafe { output(out_str, "out_str")? };
        let executor = EXECUTORS.get(handle)?;
        let held = executor.held_bytes();
        // The frontend's Module reads the number in the last line but one.
        let totals = format!("Total {} MB allocated\nTotal 0 TempSpace resource requested\n", held >> 20);
        out.set(returns::text(executor.graph().to_symbol().to_string() + &totals));
        Ok(())
    })
}

/// Computes the outputs from the bound arguments.
#[unsafe(no_mangle)]
pub extern "C" fn MXExecutorForward(handle: ExecutorHandle, is_train: c_int) -> c_int {
    guard(|| EXECUTORS.get(handle)?.forward(is_train != 0))
}

/// Computes the gradients, in training mode.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXExecutorBackward(
    handle: ExecutorHandle,
    len: u32,
    head_grads: *mut NDArrayHandle,
) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { MXExecutorBackwardEx(handle, len, head_grads, 1) }
}

/// Computes the gradients of the last forward pass. An output without a head gradient gets ones. Custom
/// operators are told `is_train`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXExecutorBackwardEx(
    handle: ExecutorHandle,
    len: u32,
    head_grads: *mut NDArrayHandle,
    is_train: c_int,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let head_grads = unsafe { slice(head_grads, len, "head_grads")? };
        EXECUTORS.get(handle)?.backward(&ARRAYS.get_all(head_grads)?, is_train != 0)
    })
}

/// The arrays that every forward pass overwrites. If a shape depends on the data, each pass makes new ones.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXExecutorOutputs(
    handle: ExecutorHandle,
    out_size: *mut u32,
    out: *mut *mut NDArrayHandle,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (count, out) = unsafe { (output(out_size, "out_size")?, output(out, "out")?) };
        let outputs = EXECUTORS.get(handle)?.outputs();
        count.set(outputs.len() as u32);
        out.set(return_arrays(outputs));
        Ok(())
    })
}

/// The graph that an executor runs. Fusion works below the operators, so it is the graph that was bound.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXExecutorGetOptimizedSymbol(
    handle: ExecutorHandle,
    out: *mut SymbolHandle,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let out = unsafe { output(out, "out")? };
        out.set(SYMBOLS.insert(EXECUTORS.get(handle)?.graph().to_symbol()));
        Ok(())
    })
}

/// Shows every operator's outputs to a callback during forward passes. The callback frees the array. While it
/// is set nothing is fused; null removes it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXExecutorSetMonitorCallback(
    handle: ExecutorHandle,
    callback: ExecutorMonitorCallback,
    callback_handle: *mut c_void,
) -> c_int {
    // SAFETY: passed on.
    unsafe { MXExecutorSetMonitorCallbackEX(handle, callback, callback_handle, 0) }
}

/// `MXExecutorSetMonitorCallback`, which shows the inputs too if `monitor_all`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXExecutorSetMonitorCallbackEX(
    handle: ExecutorHandle,
    callback: ExecutorMonitorCallback,
    callback_handle: *mut c_void,
    monitor_all: CBool,
) -> c_int {
    // SAFETY: the caller keeps the callback valid for as long as it runs this executor.
    let monitor = unsafe { monitor(callback, callback_handle, monitor_all) };
    guard(|| EXECUTORS.get(handle).map(|executor| executor.set_monitor(monitor)))
}

/// # Safety
/// The callback must stay valid for as long as the monitor is used.
pub unsafe fn monitor(
    callback: ExecutorMonitorCallback,
    state: *mut c_void,
    shows_inputs: CBool,
) -> Option<Monitor> {
    let state = State::new(state);
    let show = |callback: unsafe extern "C" fn(_, _, _)| {
        move |name: &str, _op_name: Option<&str>, array| {
            let (name, array) = (returns::c_text(name), ARRAYS.insert(array));
            // SAFETY: the maker of this monitor vouched for the callback.
            gate::outside(|| unsafe { callback(name.as_ptr(), array, state.get()) });
        }
    };
    callback.map(|callback| Monitor::new(show(callback), shows_inputs != 0))
}
