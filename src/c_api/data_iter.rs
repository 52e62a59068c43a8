//! Data iterators.

#![expect(unused_variables, reason = "unbuilt functions name their arguments for the headers")]

use std::ffi::{CStr, c_char, c_int};
use std::ptr::null_mut;

use super::types::{DataIterCreator, DataIterHandle, NDArrayHandle};
use crate::abi::returns::{self, Kind};
use crate::abi::{HandleKind, guard, not_built, output};

/// The frontend needs all of these names in order to import.
const ITERATORS: [&CStr; 9] = [
    c"CSVIter",
    c"ImageDetRecordIter",
    c"ImageRecordInt8Iter",
    c"ImageRecordIter",
    c"ImageRecordIter_v1",
    c"ImageRecordUInt8Iter",
    c"ImageRecordUInt8Iter_v1",
    c"LibSVMIter",
    c"MNISTIter",
];

/// Lists the kinds of iterator.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXListDataIters(count: *mut u32, creators: *mut *mut DataIterCreator) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (count, creators) = unsafe { (output(count, "count")?, output(creators, "creators")?) };
        let handles = (0..ITERATORS.len()).map(|index| HandleKind::DataIterCreator.permanent(index));
        creators.set(returns::list(Kind::IteratorKinds, handles));
        count.set(ITERATORS.len() as u32);
        Ok(())
    })
}

/// The name, documentation and parameters of a kind of iterator.
///
/// Limit: no iterator is built, so none has parameters.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXDataIterGetIterInfo(
    creator: DataIterCreator,
    name: *mut *const c_char,
    description: *mut *const c_char,
    num_args: *mut u32,
    arg_names: *mut *mut *const c_char,
    arg_types: *mut *mut *const c_char,
    arg_descriptions: *mut *mut *const c_char,
) -> c_int {
    guard(|| {
        let iterator = HandleKind::DataIterCreator.find(&ITERATORS, creator)?;
        // SAFETY: by the pointer contract.
        unsafe {
            output(name, "name")?.set(iterator.as_ptr());
            output(description, "description")?.set(c"Not built yet.".as_ptr());
            output(num_args, "num_args")?.set(0);
            output(arg_names, "arg_names")?.set(null_mut());
            output(arg_types, "arg_types")?.set(null_mut());
            output(arg_descriptions, "arg_descriptions")?.set(null_mut());
        }
        Ok(())
    })
}

/// Makes an iterator from keyword parameters.
#[unsafe(no_mangle)]
pub extern "C" fn MXDataIterCreateIter(
    handle: DataIterCreator,
    num_param: u32,
    keys: *mut *const c_char,
    vals: *mut *const c_char,
    out: *mut DataIterHandle,
) -> c_int {
    not_built("MXDataIterCreateIter")
}

/// Frees an iterator.
#[unsafe(no_mangle)]
pub extern "C" fn MXDataIterFree(handle: DataIterHandle) -> c_int {
    not_built("MXDataIterFree")
}

/// Moves to the next batch. `out` becomes 0 at the end of the epoch.
#[unsafe(no_mangle)]
pub extern "C" fn MXDataIterNext(handle: DataIterHandle, out: *mut c_int) -> c_int {
    not_built("MXDataIterNext")
}

/// Starts another epoch.
#[unsafe(no_mangle)]
pub extern "C" fn MXDataIterBeforeFirst(handle: DataIterHandle) -> c_int {
    not_built("MXDataIterBeforeFirst")
}

/// The data of the current batch.
#[unsafe(no_mangle)]
pub extern "C" fn MXDataIterGetData(handle: DataIterHandle, out: *mut NDArrayHandle) -> c_int {
    not_built("MXDataIterGetData")
}

/// The indices of the examples in the current batch.
#[unsafe(no_mangle)]
pub extern "C" fn MXDataIterGetIndex(
    handle: DataIterHandle,
    out_index: *mut *mut u64,
    out_size: *mut u64,
) -> c_int {
    not_built("MXDataIterGetIndex")
}

/// How many examples at the end of the current batch are padding.
#[unsafe(no_mangle)]
pub extern "C" fn MXDataIterGetPadNum(handle: DataIterHandle, pad: *mut c_int) -> c_int {
    not_built("MXDataIterGetPadNum")
}

/// The labels of the current batch.
#[unsafe(no_mangle)]
pub extern "C" fn MXDataIterGetLabel(handle: DataIterHandle, out: *mut NDArrayHandle) -> c_int {
    not_built("MXDataIterGetLabel")
}
