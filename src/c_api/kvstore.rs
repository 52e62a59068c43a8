//! Key-value stores.

#![expect(unused_variables, reason = "unbuilt functions name their arguments for the headers")]

use std::ffi::{c_char, c_int, c_void};

use super::types::{
    CBool, KVStoreHandle, MXKVStoreServerController, MXKVStoreStrUpdater, MXKVStoreUpdater, NDArrayHandle,
};
use crate::abi::{guard, not_built, output};

fn has_role(role: &str) -> bool {
    std::env::var_os("DMLC_ROLE").unwrap_or_else(|| "worker".into()) == role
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
pub extern "C" fn MXInitPSEnv(num_vars: u32, keys: *mut *const c_char, vals: *mut *const c_char) -> c_int {
    not_built("MXInitPSEnv")
}

/// Makes a store of a kind such as `local`, `device` or `dist_sync`.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStoreCreate(kind: *const c_char, out: *mut KVStoreHandle) -> c_int {
    not_built("MXKVStoreCreate")
}

/// Chooses how pushed gradients are compressed.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStoreSetGradientCompression(
    handle: KVStoreHandle,
    num_params: u32,
    keys: *mut *const c_char,
    vals: *mut *const c_char,
) -> c_int {
    not_built("MXKVStoreSetGradientCompression")
}

/// Frees a store.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStoreFree(handle: KVStoreHandle) -> c_int {
    not_built("MXKVStoreFree")
}

/// Gives keys their first values.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStoreInit(
    handle: KVStoreHandle,
    num: u32,
    keys: *const c_int,
    vals: *mut NDArrayHandle,
) -> c_int {
    not_built("MXKVStoreInit")
}

/// `MXKVStoreInit` with string keys.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStoreInitEx(
    handle: KVStoreHandle,
    num: u32,
    keys: *mut *const c_char,
    vals: *mut NDArrayHandle,
) -> c_int {
    not_built("MXKVStoreInitEx")
}

/// Sums the values given for each key, and updates the store with the sum.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStorePush(
    handle: KVStoreHandle,
    num: u32,
    keys: *const c_int,
    vals: *mut NDArrayHandle,
    priority: c_int,
) -> c_int {
    not_built("MXKVStorePush")
}

/// `MXKVStorePush` with string keys.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStorePushEx(
    handle: KVStoreHandle,
    num: u32,
    keys: *mut *const c_char,
    vals: *mut NDArrayHandle,
    priority: c_int,
) -> c_int {
    not_built("MXKVStorePushEx")
}

/// Copies stored values into arrays, skipping sparse ones if `ignore_sparse`.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStorePullWithSparse(
    handle: KVStoreHandle,
    num: u32,
    keys: *const c_int,
    vals: *mut NDArrayHandle,
    priority: c_int,
    ignore_sparse: CBool,
) -> c_int {
    not_built("MXKVStorePullWithSparse")
}

/// `MXKVStorePullWithSparse` with string keys.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStorePullWithSparseEx(
    handle: KVStoreHandle,
    num: u32,
    keys: *mut *const c_char,
    vals: *mut NDArrayHandle,
    priority: c_int,
    ignore_sparse: CBool,
) -> c_int {
    not_built("MXKVStorePullWithSparseEx")
}

/// Copies stored values into dense arrays.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStorePull(
    handle: KVStoreHandle,
    num: u32,
    keys: *const c_int,
    vals: *mut NDArrayHandle,
    priority: c_int,
) -> c_int {
    not_built("MXKVStorePull")
}

/// `MXKVStorePull` with string keys.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStorePullEx(
    handle: KVStoreHandle,
    num: u32,
    keys: *mut *const c_char,
    vals: *mut NDArrayHandle,
    priority: c_int,
) -> c_int {
    not_built("MXKVStorePullEx")
}

/// Copies chosen rows of stored values into row-sparse arrays.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStorePullRowSparse(
    handle: KVStoreHandle,
    num: u32,
    keys: *const c_int,
    vals: *mut NDArrayHandle,
    row_ids: *const NDArrayHandle,
    priority: c_int,
) -> c_int {
    not_built("MXKVStorePullRowSparse")
}

/// `MXKVStorePullRowSparse` with string keys.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStorePullRowSparseEx(
    handle: KVStoreHandle,
    num: u32,
    keys: *mut *const c_char,
    vals: *mut NDArrayHandle,
    row_ids: *const NDArrayHandle,
    priority: c_int,
) -> c_int {
    not_built("MXKVStorePullRowSparseEx")
}

/// Initialises keys, then pulls them into `outs`.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStoreBroadcast(
    handle: KVStoreHandle,
    vnum: u32,
    vkeys: *const c_int,
    onum: u32,
    okeys: *const c_int,
    vals: *mut NDArrayHandle,
    outs: *mut NDArrayHandle,
    priority: c_int,
) -> c_int {
    not_built("MXKVStoreBroadcast")
}

/// `MXKVStoreBroadcast` with string keys.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStoreBroadcastEx(
    handle: KVStoreHandle,
    vnum: u32,
    vkeys: *mut *const c_char,
    onum: u32,
    okeys: *mut *const c_char,
    vals: *mut NDArrayHandle,
    outs: *mut NDArrayHandle,
    priority: c_int,
) -> c_int {
    not_built("MXKVStoreBroadcastEx")
}

/// Pushes `vals`, then pulls into `outs`.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStorePushPull(
    handle: KVStoreHandle,
    vnum: u32,
    vkeys: *const c_int,
    onum: u32,
    okeys: *const c_int,
    vals: *mut NDArrayHandle,
    outs: *mut NDArrayHandle,
    priority: c_int,
) -> c_int {
    not_built("MXKVStorePushPull")
}

/// `MXKVStorePushPull` with string keys.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStorePushPullEx(
    handle: KVStoreHandle,
    vnum: u32,
    vkeys: *mut *const c_char,
    onum: u32,
    okeys: *mut *const c_char,
    vals: *mut NDArrayHandle,
    outs: *mut NDArrayHandle,
    priority: c_int,
) -> c_int {
    not_built("MXKVStorePushPullEx")
}

/// Sets the function that merges pushed values into stored ones.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStoreSetUpdater(
    handle: KVStoreHandle,
    updater: MXKVStoreUpdater,
    updater_handle: *mut c_void,
) -> c_int {
    not_built("MXKVStoreSetUpdater")
}

/// `MXKVStoreSetUpdater`, with a second function for string keys.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStoreSetUpdaterEx(
    handle: KVStoreHandle,
    updater: MXKVStoreUpdater,
    str_updater: MXKVStoreStrUpdater,
    updater_handle: *mut c_void,
) -> c_int {
    not_built("MXKVStoreSetUpdaterEx")
}

/// The kind that a store was created with.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStoreGetType(handle: KVStoreHandle, kind: *mut *const c_char) -> c_int {
    not_built("MXKVStoreGetType")
}

/// This worker's number.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStoreGetRank(handle: KVStoreHandle, out: *mut c_int) -> c_int {
    not_built("MXKVStoreGetRank")
}

/// How many workers there are.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStoreGetGroupSize(handle: KVStoreHandle, out: *mut c_int) -> c_int {
    not_built("MXKVStoreGetGroupSize")
}

/// Waits until every worker has called it.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStoreBarrier(handle: KVStoreHandle) -> c_int {
    not_built("MXKVStoreBarrier")
}

/// Chooses whether workers wait for each other when the store is freed.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStoreSetBarrierBeforeExit(handle: KVStoreHandle, barrier_before_exit: c_int) -> c_int {
    not_built("MXKVStoreSetBarrierBeforeExit")
}

/// Serves workers until they finish, passing their commands to `controller`.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStoreRunServer(
    handle: KVStoreHandle,
    controller: MXKVStoreServerController,
    controller_handle: *mut c_void,
) -> c_int {
    not_built("MXKVStoreRunServer")
}

/// Sends a command to every server. The three m's are part of the ABI.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStoreSendCommmandToServers(
    handle: KVStoreHandle,
    cmd_id: c_int,
    cmd_body: *const c_char,
) -> c_int {
    not_built("MXKVStoreSendCommmandToServers")
}

/// How many nodes of a group have been silent for `timeout_sec` seconds.
#[unsafe(no_mangle)]
pub extern "C" fn MXKVStoreGetNumDeadNode(
    handle: KVStoreHandle,
    node_id: c_int,
    number: *mut c_int,
    timeout_sec: c_int,
) -> c_int {
    not_built("MXKVStoreGetNumDeadNode")
}
