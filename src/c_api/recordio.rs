//! RecordIO files.

#![expect(unused_variables, reason = "unbuilt functions name their arguments for the headers")]

use std::ffi::{c_char, c_int};

use super::types::RecordIOHandle;
use crate::abi::not_built;

/// Opens a file for writing records.
#[unsafe(no_mangle)]
pub extern "C" fn MXRecordIOWriterCreate(uri: *const c_char, out: *mut RecordIOHandle) -> c_int {
    not_built("MXRecordIOWriterCreate")
}

/// Closes a writer.
#[unsafe(no_mangle)]
pub extern "C" fn MXRecordIOWriterFree(handle: RecordIOHandle) -> c_int {
    not_built("MXRecordIOWriterFree")
}

/// Appends a record.
#[unsafe(no_mangle)]
pub extern "C" fn MXRecordIOWriterWriteRecord(
    handle: RecordIOHandle,
    buf: *const c_char,
    size: usize,
) -> c_int {
    not_built("MXRecordIOWriterWriteRecord")
}

/// The offset at which the next record will start.
#[unsafe(no_mangle)]
pub extern "C" fn MXRecordIOWriterTell(handle: RecordIOHandle, pos: *mut usize) -> c_int {
    not_built("MXRecordIOWriterTell")
}

/// Opens a file for reading records.
#[unsafe(no_mangle)]
pub extern "C" fn MXRecordIOReaderCreate(uri: *const c_char, out: *mut RecordIOHandle) -> c_int {
    not_built("MXRecordIOReaderCreate")
}

/// Closes a reader.
#[unsafe(no_mangle)]
pub extern "C" fn MXRecordIOReaderFree(handle: RecordIOHandle) -> c_int {
    not_built("MXRecordIOReaderFree")
}

/// The next record, or null at the end of the file.
#[unsafe(no_mangle)]
pub extern "C" fn MXRecordIOReaderReadRecord(
    handle: RecordIOHandle,
    buf: *mut *const c_char,
    size: *mut usize,
) -> c_int {
    not_built("MXRecordIOReaderReadRecord")
}

/// Moves to the record that starts at an offset.
#[unsafe(no_mangle)]
pub extern "C" fn MXRecordIOReaderSeek(handle: RecordIOHandle, pos: usize) -> c_int {
    not_built("MXRecordIOReaderSeek")
}

/// The offset of the next record.
#[unsafe(no_mangle)]
pub extern "C" fn MXRecordIOReaderTell(handle: RecordIOHandle, pos: *mut usize) -> c_int {
    not_built("MXRecordIOReaderTell")
}
