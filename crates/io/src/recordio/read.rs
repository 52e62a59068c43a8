use std::io::{BufRead, BufReader, Cursor, Read, Seek, SeekFrom};

use mxrs_core::{Error, Result, bail, ensure};

use super::{FIRST, HEADER, LAST, LENGTH_BITS, LONGEST_RECORD, MAGIC, MIDDLE, WHOLE};
use crate::file::io_error;

/// A payload grows by at most this, or its own length, ahead of the bytes that have really come.
const FIRST_STEP: usize = 1 << 20;

/// Errors give the offset, and leave it to the caller to name the file.
pub struct Reader<R> {
    source: BufReader<R>,
    position: u64,
    /// Repeated until the next seek, so that what follows a damaged record never passes for the end.
    failure: Option<Error>,
}

/// All the records in some bytes.
pub fn read_records(bytes: &[u8]) -> Result<Vec<Vec<u8>>> {
    let mut reader = Reader::new(Cursor::new(bytes));
    std::iter::from_fn(|| reader.read().transpose()).collect()
}

impl<R: Read + Seek> Reader<R> {
    pub fn new(source: R) -> Self {
        Self { source: BufReader::new(source), position: 0, failure: None }
    }

    /// The offset of the next record.
    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn seek(&mut self, offset: u64) -> Result<()> {
        if offset != self.position || self.failure.is_some() {
            ensure!(i64::try_from(offset).is_ok(), "no file has the offset {offset}");
            self.source.seek(SeekFrom::Start(offset)).map_err(io_error)?;
            (self.position, self.failure) = (offset, None);
        }
        Ok(())
    }

    /// Moves to the first record at or after an offset that is a multiple of four, or else to the end.
    pub fn find_record(&mut self, offset: u64) -> Result<()> {
        self.seek(offset)?;
        let (mut word, mut follows_magic) = ([0; 4], false);
        while self.fill(&mut word)? == word.len() {
            self.position += 4;
            if follows_magic && matches!(u32::from_le_bytes(word) >> LENGTH_BITS, WHOLE | FIRST) {
                return self.seek(self.position - HEADER as u64);
            }
            follows_magic = word == MAGIC;
        }
        Ok(())
    }

    /// `None` at the end.
    pub fn read(&mut self) -> Result<Option<Vec<u8>>> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        let start = self.position;
        self.read_parts().map_err(|error| {
            self.position = start;
            self.failure.insert(error.within(format_args!("the record at byte {start}"))).clone()
        })
    }

    fn read_parts(&mut self) -> Result<Option<Vec<u8>>> {
        if self.source.fill_buf().is_ok_and(<[u8]>::is_empty) {
            return Ok(None);
        }
        let mut record = Vec::new();
        let mut part = self.append_part(&mut record, [WHOLE, FIRST])?;
        while matches!(part, FIRST | MIDDLE) {
            record.extend(MAGIC);
            part = self.append_part(&mut record, [MIDDLE, LAST])?;
        }
        Ok(Some(record))
    }

    fn append_part(&mut self, record: &mut Vec<u8>, expected: [u32; 2]) -> Result<u32> {
        let mut header = [[0; 4]; 2];
        let found = self.fill(header.as_flattened_mut())?;
        ensure!(
            found < MAGIC.len() || header[0] == MAGIC,
            "it does not start as a record does: the file is damaged or is not RecordIO, or the offset is wrong"
        );
        ensure!(found == HEADER, "the file is truncated: it ends inside a header");
        let word = u32::from_le_bytes(header[1]);
        let (part, length) = (word >> LENGTH_BITS, word as usize & LONGEST_RECORD);
        ensure!(expected.contains(&part), "the file is damaged: the record's parts are out of order");
        let (start, end) = (record.len(), record.len() + length);
        ensure!(end <= LONGEST_RECORD, "the file is damaged: the record is longer than the format allows");

        while record.len() < end {
            let filled = record.len();
            let step = (end - filled).min(filled.max(FIRST_STEP));
            // The spare byte is for a caller that ends the record with a NUL.
            if record.try_reserve(step + 1).is_err() {
                bail!("out of memory for {end} bytes");
            }
            record.resize(filled + step, 0);
            let found = filled + self.fill(&mut record[filled..])?;
            ensure!(
                found == record.len(),
                "the file is truncated or damaged: the header claims {length} bytes, but only {} follow",
                found - start
            );
        }
        let padding = length.next_multiple_of(4) - length;
        ensure!(
            self.fill(&mut [0; 3][..padding])? == padding,
            "the file is truncated: it ends in the padding"
        );
        self.position += (HEADER + length + padding) as u64;
        Ok(part)
    }

    /// Reads until `bytes` is full or the file ends, and says how many came.
    fn fill(&mut self, bytes: &mut [u8]) -> Result<usize> {
        let mut filled = 0;
        while filled < bytes.len() {
            match self.source.read(&mut bytes[filled..]) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == std::io::ErrorKind::Interrupted => {}
                Err(error) => return Err(io_error(error)),
            }
        }
        Ok(filled)
    }
}
