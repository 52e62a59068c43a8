//! Hooks for test suites.

#![expect(unused_variables, reason = "unbuilt functions name their arguments for the headers")]

use std::ffi::{c_char, c_int};

use mxrs_core::ensure;

use crate::abi::{c_string, guard, not_built, output};
use crate::c_api::types::SymbolHandle;

/// The value of an environment variable as the library sees it, or null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXGetEnv(name: *const c_char, value: *mut *const c_char) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (name, value) = unsafe { (c_string(name, "name")?, output(value, "value")?) };
        // SAFETY: `name` is a string. As with `getenv` itself, the caller keeps `setenv` away meanwhile.
        value.set(unsafe { libc::getenv(name.as_ptr()) });
        Ok(())
    })
}

/// Sets an environment variable, or removes it if `value` is null. No other thread may be using the
/// environment.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSetEnv(name: *const c_char, value: *const c_char) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let name = unsafe { c_string(name, "name")? };
        // SAFETY: both are strings, and the caller keeps other threads out of the environment.
        let status = unsafe { mxrs_platform::environment::set(name, value) };
        ensure!(status == 0, "cannot set the variable {name:?}: {}", std::io::Error::last_os_error());
        Ok(())
    })
}

/// Partitions a graph around the named operators.
#[unsafe(no_mangle)]
pub extern "C" fn MXBuildSubgraphByOpNames(
    symbol: SymbolHandle,
    prop_name: *const c_char,
    num_ops: u32,
    op_names: *mut *const c_char,
    out: *mut SymbolHandle,
) -> c_int {
    not_built("MXBuildSubgraphByOpNames")
}

/// Chooses the operators that a back end's partitioner selects.
#[unsafe(no_mangle)]
pub extern "C" fn MXSetSubgraphPropertyOpNames(
    prop_name: *const c_char,
    num_ops: u32,
    op_names: *mut *const c_char,
) -> c_int {
    not_built("MXSetSubgraphPropertyOpNames")
}

/// `MXSetSubgraphPropertyOpNames`, for `MXOptimizeForBackend`.
#[unsafe(no_mangle)]
pub extern "C" fn MXSetSubgraphPropertyOpNamesV2(
    prop_name: *const c_char,
    num_ops: u32,
    op_names: *mut *const c_char,
) -> c_int {
    not_built("MXSetSubgraphPropertyOpNamesV2")
}

/// Undoes `MXSetSubgraphPropertyOpNames`.
#[unsafe(no_mangle)]
pub extern "C" fn MXRemoveSubgraphPropertyOpNames(prop_name: *const c_char) -> c_int {
    not_built("MXRemoveSubgraphPropertyOpNames")
}

/// Undoes `MXSetSubgraphPropertyOpNamesV2`.
#[unsafe(no_mangle)]
pub extern "C" fn MXRemoveSubgraphPropertyOpNamesV2(prop_name: *const c_char) -> c_int {
    not_built("MXRemoveSubgraphPropertyOpNamesV2")
}
