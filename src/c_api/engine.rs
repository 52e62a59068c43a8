//! The engine.

#![expect(unused_variables, reason = "unbuilt functions name their arguments for the headers")]

use std::ffi::{c_char, c_int, c_void};

use super::types::{
    CBool, ContextHandle, EngineAsyncFunc, EngineFnPropertyHandle, EngineFuncParamDeleter, EngineSyncFunc,
    EngineVarHandle, NDArrayHandle,
};
use crate::abi::not_built;

/// Schedules a function that reports its own completion, ordered by engine variables.
#[unsafe(no_mangle)]
pub extern "C" fn MXEnginePushAsync(
    async_func: EngineAsyncFunc,
    func_param: *mut c_void,
    deleter: EngineFuncParamDeleter,
    ctx_handle: ContextHandle,
    const_vars_handle: EngineVarHandle,
    num_const_vars: c_int,
    mutable_vars_handle: EngineVarHandle,
    num_mutable_vars: c_int,
    prop_handle: EngineFnPropertyHandle,
    priority: c_int,
    opr_name: *const c_char,
    wait: CBool,
) -> c_int {
    not_built("MXEnginePushAsync")
}

/// Schedules a function that is complete when it returns, ordered by engine variables.
#[unsafe(no_mangle)]
pub extern "C" fn MXEnginePushSync(
    sync_func: EngineSyncFunc,
    func_param: *mut c_void,
    deleter: EngineFuncParamDeleter,
    ctx_handle: ContextHandle,
    const_vars_handle: EngineVarHandle,
    num_const_vars: c_int,
    mutable_vars_handle: EngineVarHandle,
    num_mutable_vars: c_int,
    prop_handle: EngineFnPropertyHandle,
    priority: c_int,
    opr_name: *const c_char,
) -> c_int {
    not_built("MXEnginePushSync")
}

/// `MXEnginePushAsync`, ordered by the arrays that it reads and writes.
#[unsafe(no_mangle)]
pub extern "C" fn MXEnginePushAsyncND(
    async_func: EngineAsyncFunc,
    func_param: *mut c_void,
    deleter: EngineFuncParamDeleter,
    ctx_handle: ContextHandle,
    const_nds_handle: *mut NDArrayHandle,
    num_const_nds: c_int,
    mutable_nds_handle: *mut NDArrayHandle,
    num_mutable_nds: c_int,
    prop_handle: EngineFnPropertyHandle,
    priority: c_int,
    opr_name: *const c_char,
    wait: CBool,
) -> c_int {
    not_built("MXEnginePushAsyncND")
}

/// `MXEnginePushSync`, ordered by the arrays that it reads and writes.
#[unsafe(no_mangle)]
pub extern "C" fn MXEnginePushSyncND(
    sync_func: EngineSyncFunc,
    func_param: *mut c_void,
    deleter: EngineFuncParamDeleter,
    ctx_handle: ContextHandle,
    const_nds_handle: *mut NDArrayHandle,
    num_const_nds: c_int,
    mutable_nds_handle: *mut NDArrayHandle,
    num_mutable_nds: c_int,
    prop_handle: EngineFnPropertyHandle,
    priority: c_int,
    opr_name: *const c_char,
) -> c_int {
    not_built("MXEnginePushSyncND")
}
