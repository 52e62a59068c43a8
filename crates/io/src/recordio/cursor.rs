use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

/// A file that is read from a position of its own. The system's position is shared with forked children, so
/// either process would disturb the other.
pub struct FileCursor {
    file: File,
    /// `None` for a pipe, which has no positions.
    position: Option<u64>,
}

impl FileCursor {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        Ok(Self { file, position: metadata.is_file().then_some(0) })
    }
}

impl Read for FileCursor {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let Some(position) = &mut self.position else { return self.file.read(bytes) };
        let count = mxrs_platform::files::read_at(&self.file, bytes, *position)?;
        *position += count as u64;
        Ok(count)
    }
}

impl Seek for FileCursor {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let Some(position) = &mut self.position else { return self.file.seek(target) };
        let target = match target {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(step) => position.checked_add_signed(step),
            SeekFrom::End(step) => self.file.metadata()?.len().checked_add_signed(step),
        };
        *position = target.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(*position)
    }
}
