//! The engine.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int, c_void};
use std::sync::Mutex;

use mxrs_core::{Result, lock};
use mxrs_engine::{Uses, Var};

use super::ndarray::ARRAYS;
use super::types::{
    CBool, ContextHandle, EngineAsyncFunc, EngineFnPropertyHandle, EngineFuncParamDeleter, EngineSyncFunc,
    EngineVarHandle, NDArrayHandle,
};
use crate::abi::pushed::{Function, Pushed};
use crate::abi::{guard, slice};

/// The variable that each address stands for, while it has work or an error.
static VARIABLES: Mutex<Variables> = Mutex::new(Variables { known: BTreeMap::new(), sweep_at: 0 });

struct Variables {
    known: BTreeMap<usize, Var>,
    sweep_at: usize,
}

impl Variables {
    fn get(&mut self, &address: &usize) -> Var {
        if self.known.len() >= self.sweep_at {
            self.known.retain(|_, var| !var.is_spent());
            self.sweep_at = 2 * self.known.len() + 64;
        }
        self.known.entry(address).or_insert_with(|| Var::of(format!("the variable {address:#x}"))).clone()
    }
}

unsafe fn push_on_variables(
    pushed: Pushed,
    read: (EngineVarHandle, c_int),
    written: (EngineVarHandle, c_int),
) -> Result<()> {
    // SAFETY: by the pointer contract. Each list holds addresses.
    let lists = unsafe {
        [
            slice(read.0.cast(), read.1, "const_vars_handle")?,
            slice(written.0.cast(), written.1, "mutable_vars_handle")?,
        ]
    };
    let [read, written] =
        lists.map(|list| Vec::from_iter(list.iter().map(|address| lock(&VARIABLES).get(address))));
    let uses = Uses::new().named(pushed.name()).reading(&read).writing(&written);
    mxrs_engine::push_async(uses, pushed.start(Vec::new()));
    Ok(())
}

unsafe fn push_on_arrays(
    pushed: Pushed,
    read: (*mut NDArrayHandle, c_int),
    written: (*mut NDArrayHandle, c_int),
) -> Result<()> {
    // SAFETY: by the pointer contract.
    let (read, written) = unsafe {
        (slice(read.0, read.1, "const_nds_handle")?, slice(written.0, written.1, "mutable_nds_handle")?)
    };
    let (read, written) = (ARRAYS.get_all(read)?, ARRAYS.get_all(written)?);
    mxrs_runtime::push_foreign(&pushed.name(), &read, &written, pushed.start([&read[..], &written].concat()))
}

/// Schedules a function that reports its own completion, ordered by engine variables. Any address serves as a
/// variable, and is never followed.
///
/// `ctx_handle` points to two ints: a device type and an id. The function gets a run context that starts with
/// them, and `on_complete`, which points to three words: `void (*done)(void *, void *, const void *error)` and
/// its first two arguments. It must copy them, and call `done` once, from any thread. An `error` other than null
/// fails what it writes. The function is skipped if a variable carries an error. `deleter` is always called.
/// `prop_handle`, `priority` and `wait` have no effect.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "the header takes their names from here")]
pub unsafe extern "C" fn MXEnginePushAsync(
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
    // SAFETY: by the pointer contract.
    guard(|| unsafe {
        let pushed = Pushed::new(Function::Async(async_func), func_param, deleter, ctx_handle, opr_name)?;
        push_on_variables(
            pushed,
            (const_vars_handle, num_const_vars),
            (mutable_vars_handle, num_mutable_vars),
        )
    })
}

/// Schedules a function that is complete when it returns, ordered by engine variables.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "the header takes their names from here")]
pub unsafe extern "C" fn MXEnginePushSync(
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
    // SAFETY: by the pointer contract.
    guard(|| unsafe {
        let pushed = Pushed::new(Function::Sync(sync_func), func_param, deleter, ctx_handle, opr_name)?;
        push_on_variables(
            pushed,
            (const_vars_handle, num_const_vars),
            (mutable_vars_handle, num_mutable_vars),
        )
    })
}

/// `MXEnginePushAsync`, ordered by the arrays that it reads and writes.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "the header takes their names from here")]
pub unsafe extern "C" fn MXEnginePushAsyncND(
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
    // SAFETY: by the pointer contract.
    guard(|| unsafe {
        let pushed = Pushed::new(Function::Async(async_func), func_param, deleter, ctx_handle, opr_name)?;
        push_on_arrays(pushed, (const_nds_handle, num_const_nds), (mutable_nds_handle, num_mutable_nds))
    })
}

/// `MXEnginePushSync`, ordered by the arrays that it reads and writes.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "the header takes their names from here")]
pub unsafe extern "C" fn MXEnginePushSyncND(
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
    // SAFETY: by the pointer contract.
    guard(|| unsafe {
        let pushed = Pushed::new(Function::Sync(sync_func), func_param, deleter, ctx_handle, opr_name)?;
        push_on_arrays(pushed, (const_nds_handle, num_const_nds), (mutable_nds_handle, num_mutable_nds))
    })
}
