use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::path::Path;

use mxrs_core::{Result, ensure};

use super::{FIRST, HEADER, LAST, LENGTH_BITS, LONGEST_RECORD, MAGIC, MIDDLE, WHOLE};
use crate::file::io_error;

/// A record as it lies in a file.
pub fn encode(record: &[u8]) -> Result<Vec<u8>> {
    let length = record.len();
    ensure!(length <= LONGEST_RECORD, "a record holds at most {LONGEST_RECORD} bytes, but this has {length}");
    let mut bytes = Vec::new();
    ensure!(bytes.try_reserve(HEADER + length + 3).is_ok(), "out of memory for a record of {length} bytes");
    let mut append = |part: u32, payload: &[u8]| {
        bytes.extend(MAGIC);
        bytes.extend((part << LENGTH_BITS | payload.len() as u32).to_le_bytes());
        bytes.extend_from_slice(payload);
        bytes.resize(bytes.len().next_multiple_of(4), 0);
    };
    let (mut rest, mut is_split) = (record, false);
    while let Some(word) = rest.as_chunks().0.iter().position(|word| *word == MAGIC) {
        append(if is_split { MIDDLE } else { FIRST }, &rest[..4 * word]);
        (rest, is_split) = (&rest[4 * word + 4..], true);
    }
    append(if is_split { LAST } else { WHOLE }, rest);
    Ok(bytes)
}

/// Keeps no buffer. So a full disk fails the write that met it, a writer that is never closed loses nothing,
/// and a forked child has nothing to write a second time.
pub struct Writer {
    file: File,
    position: u64,
}

impl Writer {
    pub fn create(path: &Path) -> Result<Self> {
        Ok(Self { file: File::create(path).map_err(io_error)?, position: 0 })
    }

    /// The offset at which the next record will start.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// After a failure the file ends with the last whole record.
    pub fn write(&mut self, record: &[u8]) -> Result<()> {
        let bytes = encode(record)?;
        if let Err(error) = self.file.write_all(&bytes) {
            // A pipe or a device cannot take anything back.
            let _ = self
                .file
                .set_len(self.position)
                .and_then(|()| self.file.seek(SeekFrom::Start(self.position)));
            return Err(io_error(error));
        }
        self.position += bytes.len() as u64;
        Ok(())
    }
}
