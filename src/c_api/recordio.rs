//! RecordIO files.

use std::ffi::{c_char, c_int};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mxrs_core::{Error, Result, ensure, lock};
use mxrs_engine::gate;
use mxrs_io::recordio::{FileCursor, Reader, Writer};

use super::types::RecordIOHandle;
use crate::abi::returns::{self, Kind};
use crate::abi::{HandleKind, Table, file_name, guard, output, slice};

static WRITERS: Table<Arc<OpenFile<Writer>>> = Table::new(HandleKind::RecordWriter);
static READERS: Table<Arc<OpenFile<Reading>>> = Table::new(HandleKind::RecordReader);

/// How long a thread sleeps while another one is using the same handle.
const PAUSE: Duration = Duration::from_micros(50);

struct Reading {
    reader: Reader<FileCursor>,
    /// What the caller was last given a pointer to.
    record: Arc<Vec<u8>>,
}

/// The file may be a pipe, which blocks. So a call borrows it, and works outside the gate without a lock.
struct OpenFile<T> {
    path: PathBuf,
    /// The file, or else the process in which it was borrowed.
    slot: Mutex<Result<T, u32>>,
}

impl<T> OpenFile<T> {
    fn open(path: &Path, open: impl FnOnce(&Path) -> Result<T>) -> Result<Arc<Self>> {
        let file = gate::outside(|| open(path)).map_err(|error| error.within(path.display()))?;
        Ok(Arc::new(Self { path: path.to_owned(), slot: Mutex::new(Ok(file)) }))
    }

    fn with<R>(&self, work: impl FnOnce(&mut T) -> Result<R>) -> Result<R> {
        let (name, process) = (self.path.display(), std::process::id());
        let mut file = loop {
            let mut slot = lock(&self.slot);
            if let Err(borrower) = *slot {
                ensure!(borrower == process, "{name} was in use when this process was forked; open it again");
            } else if let Ok(file) = std::mem::replace(&mut *slot, Err(process)) {
                break file;
            }
            drop(slot);
            gate::outside(|| std::thread::sleep(PAUSE));
        };
        let result =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| gate::outside(|| work(&mut file))));
        *lock(&self.slot) = Ok(file);
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(|error| error.within(name))
    }
}

/// Opens a file for writing records, and empties it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXRecordIOWriterCreate(path: *const c_char, writer: *mut RecordIOHandle) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (path, writer) = unsafe { (file_name(path, "path")?, output(writer, "writer")?) };
        writer.set(WRITERS.insert(OpenFile::open(path, Writer::create)?));
        Ok(())
    })
}

/// Closes a writer.
#[unsafe(no_mangle)]
pub extern "C" fn MXRecordIOWriterFree(writer: RecordIOHandle) -> c_int {
    guard(|| WRITERS.free(writer))
}

/// Appends a record of less than 512 MiB. If that fails, the file ends with the record before it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXRecordIOWriterWriteRecord(
    writer: RecordIOHandle,
    record: *const c_char,
    size: usize,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let record = unsafe { slice(record.cast::<u8>(), size, "record")? };
        WRITERS.get(writer)?.with(|writer| writer.write(record))
    })
}

/// The offset at which the next record will start.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXRecordIOWriterTell(writer: RecordIOHandle, offset: *mut usize) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let offset = unsafe { output(offset, "offset")? };
        offset.set(WRITERS.get(writer)?.with(|writer| Ok(writer.position()))? as usize);
        Ok(())
    })
}

/// Opens a file for reading records.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXRecordIOReaderCreate(path: *const c_char, reader: *mut RecordIOHandle) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (path, reader) = unsafe { (file_name(path, "path")?, output(reader, "reader")?) };
        reader.set(READERS.insert(OpenFile::open(path, |path| {
            let file = FileCursor::open(path).map_err(|error| Error::new(error.to_string()))?;
            Ok(Reading { reader: Reader::new(file), record: Arc::default() })
        })?));
        Ok(())
    })
}

/// Closes a reader.
#[unsafe(no_mangle)]
pub extern "C" fn MXRecordIOReaderFree(reader: RecordIOHandle) -> c_int {
    guard(|| READERS.free(reader))
}

/// The next record, or null at the end of the file. It is followed by a NUL, and stays valid until the next
/// read from this reader.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXRecordIOReaderReadRecord(
    reader: RecordIOHandle,
    record: *mut *const c_char,
    size: *mut usize,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (record, size) = unsafe { (output(record, "record")?, output(size, "size")?) };
        let found = READERS.get(reader)?.with(|reading| {
            Ok(reading.reader.read()?.map(|mut bytes| {
                bytes.push(0);
                reading.record = Arc::new(bytes);
                reading.record.clone()
            }))
        })?;
        record.set(found.as_ref().map_or(std::ptr::null(), |bytes| bytes.as_ptr().cast()));
        size.set(found.as_ref().map_or(0, |bytes| bytes.len() - 1));
        // Python copies the record after the call, by when another thread may have read the next one.
        returns::with(Kind::Record, |kept| *kept = found);
        Ok(())
    })
}

/// Moves to the record that starts at an offset.
#[unsafe(no_mangle)]
pub extern "C" fn MXRecordIOReaderSeek(reader: RecordIOHandle, offset: usize) -> c_int {
    guard(|| READERS.get(reader)?.with(|reading| reading.reader.seek(offset as u64)))
}

/// The offset of the next record.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXRecordIOReaderTell(reader: RecordIOHandle, offset: *mut usize) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let offset = unsafe { output(offset, "offset")? };
        offset.set(READERS.get(reader)?.with(|reading| Ok(reading.reader.position()))? as usize);
        Ok(())
    })
}
