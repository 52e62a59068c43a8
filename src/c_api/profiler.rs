//! The profiler.

#![expect(unused_variables, reason = "unbuilt functions name their arguments for the headers")]

use std::ffi::{c_char, c_int};

use super::types::{KVStoreHandle, ProfileHandle};
use crate::abi::not_built;

/// Configures the profiler of this process, or of the servers behind `kvstore`.
#[unsafe(no_mangle)]
pub extern "C" fn MXSetProcessProfilerConfig(
    num_params: c_int,
    keys: *const *const c_char,
    vals: *const *const c_char,
    kvstore: KVStoreHandle,
) -> c_int {
    not_built("MXSetProcessProfilerConfig")
}

/// Configures the profiler of this process.
#[unsafe(no_mangle)]
pub extern "C" fn MXSetProfilerConfig(
    num_params: c_int,
    keys: *const *const c_char,
    vals: *const *const c_char,
) -> c_int {
    not_built("MXSetProfilerConfig")
}

/// Starts (1) or stops (0) profiling in this process (0) or on the servers (1).
#[unsafe(no_mangle)]
pub extern "C" fn MXSetProcessProfilerState(
    state: c_int,
    profile_process: c_int,
    kvstore: KVStoreHandle,
) -> c_int {
    not_built("MXSetProcessProfilerState")
}

/// Starts (1) or stops (0) profiling.
#[unsafe(no_mangle)]
pub extern "C" fn MXSetProfilerState(state: c_int) -> c_int {
    not_built("MXSetProfilerState")
}

/// Writes the trace of this process (0) or of the servers (1).
#[unsafe(no_mangle)]
pub extern "C" fn MXDumpProcessProfile(
    finished: c_int,
    profile_process: c_int,
    kvstore: KVStoreHandle,
) -> c_int {
    not_built("MXDumpProcessProfile")
}

/// Writes the trace, and closes it if `finished`.
#[unsafe(no_mangle)]
pub extern "C" fn MXDumpProfile(finished: c_int) -> c_int {
    not_built("MXDumpProfile")
}

/// Summarises the profile as a table.
#[unsafe(no_mangle)]
pub extern "C" fn MXAggregateProfileStatsPrint(out_str: *mut *const c_char, reset: c_int) -> c_int {
    not_built("MXAggregateProfileStatsPrint")
}

/// Summarises the profile as a table (0) or as JSON (1), in a chosen order.
#[unsafe(no_mangle)]
pub extern "C" fn MXAggregateProfileStatsPrintEx(
    out_str: *mut *const c_char,
    reset: c_int,
    format: c_int,
    sort_by: c_int,
    ascending: c_int,
) -> c_int {
    not_built("MXAggregateProfileStatsPrintEx")
}

/// Suspends or resumes profiling in this process (0) or on the servers (1).
#[unsafe(no_mangle)]
pub extern "C" fn MXProcessProfilePause(
    paused: c_int,
    profile_process: c_int,
    kvstore: KVStoreHandle,
) -> c_int {
    not_built("MXProcessProfilePause")
}

/// Suspends or resumes profiling.
#[unsafe(no_mangle)]
pub extern "C" fn MXProfilePause(paused: c_int) -> c_int {
    not_built("MXProfilePause")
}

/// Makes a domain, which groups tasks, frames, counters and markers.
#[unsafe(no_mangle)]
pub extern "C" fn MXProfileCreateDomain(domain: *const c_char, out: *mut ProfileHandle) -> c_int {
    not_built("MXProfileCreateDomain")
}

/// Makes a task: a span that starts and stops on one thread.
#[unsafe(no_mangle)]
pub extern "C" fn MXProfileCreateTask(
    domain: ProfileHandle,
    task_name: *const c_char,
    out: *mut ProfileHandle,
) -> c_int {
    not_built("MXProfileCreateTask")
}

/// Makes a frame: a span that may cross threads.
#[unsafe(no_mangle)]
pub extern "C" fn MXProfileCreateFrame(
    domain: ProfileHandle,
    frame_name: *const c_char,
    out: *mut ProfileHandle,
) -> c_int {
    not_built("MXProfileCreateFrame")
}

/// Makes an event: a span outside any domain.
#[unsafe(no_mangle)]
pub extern "C" fn MXProfileCreateEvent(event_name: *const c_char, out: *mut ProfileHandle) -> c_int {
    not_built("MXProfileCreateEvent")
}

/// Makes a counter, whose changes appear in the trace.
#[unsafe(no_mangle)]
pub extern "C" fn MXProfileCreateCounter(
    domain: ProfileHandle,
    counter_name: *const c_char,
    out: *mut ProfileHandle,
) -> c_int {
    not_built("MXProfileCreateCounter")
}

/// Frees a domain, span or counter.
#[unsafe(no_mangle)]
pub extern "C" fn MXProfileDestroyHandle(object: ProfileHandle) -> c_int {
    not_built("MXProfileDestroyHandle")
}

/// Opens a task, frame or event.
#[unsafe(no_mangle)]
pub extern "C" fn MXProfileDurationStart(duration_handle: ProfileHandle) -> c_int {
    not_built("MXProfileDurationStart")
}

/// Closes a task, frame or event.
#[unsafe(no_mangle)]
pub extern "C" fn MXProfileDurationStop(duration_handle: ProfileHandle) -> c_int {
    not_built("MXProfileDurationStop")
}

/// Gives a counter a new value.
#[unsafe(no_mangle)]
pub extern "C" fn MXProfileSetCounter(counter_handle: ProfileHandle, value: u64) -> c_int {
    not_built("MXProfileSetCounter")
}

/// Adds to a counter.
#[unsafe(no_mangle)]
pub extern "C" fn MXProfileAdjustCounter(counter_handle: ProfileHandle, value: i64) -> c_int {
    not_built("MXProfileAdjustCounter")
}

/// Marks this instant in the trace.
#[unsafe(no_mangle)]
pub extern "C" fn MXProfileSetMarker(
    domain: ProfileHandle,
    instant_marker_name: *const c_char,
    scope: *const c_char,
) -> c_int {
    not_built("MXProfileSetMarker")
}
