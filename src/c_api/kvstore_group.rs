//! The group of processes that share a store.
//!
//! A local store's group is this process alone.

use std::ffi::{c_char, c_int, c_void};

use super::kvstore::STORES;
use super::types::{KVStoreHandle, MXKVStoreServerController};
use crate::abi::{guard, not_built, output};

fn has_role(role: &str) -> bool {
    std::env::var_os("DMLC_ROLE").unwrap_or_else(|| "worker".into()) == role
}

/// The whole body of a function that has the same answer for every local store.
///
/// # Safety
/// `out` keeps the pointer contract.
unsafe fn answer(store: KVStoreHandle, out: *mut c_int, value: c_int) -> c_int {
    // SAFETY: by the pointer contract.
    guard(|| STORES.get(store).and_then(|_| unsafe { output(out, "out") }).map(|out| out.set(value)))
}

/// Whether this process is a worker, which it is unless `DMLC_ROLE` says otherwise.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXKVStoreIsWorkerNode(out: *mut c_int) -> c_int {
    // SAFETY: by the pointer contract.
    guard(|| unsafe { output(out, "out") }.map(|out| out.set(has_role("worker").into())))
}

/// Whether `DMLC_ROLE` makes this process a server.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXKVStoreIsServerNode(out: *mut c_int) -> c_int {
    // SAFETY: by the pointer contract.
    guard(|| unsafe { output(out, "out") }.map(|out| out.set(has_role("server").into())))
}

/// Whether `DMLC_ROLE` makes this process the scheduler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXKVStoreIsSchedulerNode(out: *mut c_int) -> c_int {
    // SAFETY: by the pointer contract.
    guard(|| unsafe { output(out, "out") }.map(|out| out.set(has_role("scheduler").into())))
}

/// Overrides the `DMLC_*` settings by which distributed processes find each other.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "the header takes the name from here")]
pub extern "C" fn MXInitPSEnv(num_vars: u32, keys: *mut *const c_char, vals: *mut *const c_char) -> c_int {
    not_built("MXInitPSEnv")
}

/// This worker's number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXKVStoreGetRank(handle: KVStoreHandle, out: *mut c_int) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { answer(handle, out, 0) }
}

/// How many workers there are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXKVStoreGetGroupSize(handle: KVStoreHandle, out: *mut c_int) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { answer(handle, out, 1) }
}

/// Waits until every worker has called it.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStoreBarrier(handle: KVStoreHandle) -> c_int {
    guard(|| STORES.get(handle).map(drop))
}

/// Chooses whether workers wait for each other when the store is freed.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "the header takes the name from here")]
pub extern "C" fn MXKVStoreSetBarrierBeforeExit(handle: KVStoreHandle, barrier_before_exit: c_int) -> c_int {
    guard(|| STORES.get(handle).map(drop))
}

/// Serves workers until they finish, passing their commands to `controller`.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "the header takes the name from here")]
pub extern "C" fn MXKVStoreRunServer(
    handle: KVStoreHandle,
    controller: MXKVStoreServerController,
    controller_handle: *mut c_void,
) -> c_int {
    not_built("MXKVStoreRunServer")
}

/// Sends a command to every server. The three m's are part of the ABI.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "the header takes the name from here")]
pub extern "C" fn MXKVStoreSendCommmandToServers(
    handle: KVStoreHandle,
    cmd_id: c_int,
    cmd_body: *const c_char,
) -> c_int {
    guard(|| STORES.get(handle).map(drop))
}

/// How many nodes of a group have been silent for `timeout_sec` seconds.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "the header takes the name from here")]
pub unsafe extern "C" fn MXKVStoreGetNumDeadNode(
    handle: KVStoreHandle,
    node_id: c_int,
    number: *mut c_int,
    timeout_sec: c_int,
) -> c_int {
    // SAFETY: by the pointer contract.
    unsafe { answer(handle, number, 0) }
}
