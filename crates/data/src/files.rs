//! The files that a path parameter stands for.

use std::fmt::Display;
use std::io::{Cursor, Read, Seek};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use mxrs_core::{Error, Result, ensure};
use mxrs_io::recordio::FileCursor;

pub(crate) trait Stream: Read + Seek + Send {}

impl<T: Read + Seek + Send> Stream for T {}

/// One file. It is open only while it is being read, since a folder may hold thousands.
pub(crate) struct Input {
    pub path: PathBuf,
    pub len: u64,
    /// What stands in for the file, when bytes are parsed directly.
    contents: Option<Arc<[u8]>>,
}

impl Input {
    pub fn new(path: &Path) -> Result<Self> {
        let metadata = fs::metadata(path).map_err(|error| named(path, error))?;
        ensure!(
            metadata.is_file(),
            "{}: not a regular file, so it cannot be read again for each epoch",
            path.display()
        );
        Ok(Self { path: path.to_owned(), len: metadata.len(), contents: None })
    }

    pub fn open(&self) -> Result<Box<dyn Stream>> {
        Ok(match &self.contents {
            Some(contents) => Box::new(Cursor::new(contents.clone())),
            None => Box::new(FileCursor::open(&self.path).map_err(|error| self.error(error))?),
        })
    }

    pub fn error(&self, cause: impl Display) -> Error {
        named(&self.path, cause)
    }
}

pub(crate) fn named(path: &Path, cause: impl Display) -> Error {
    Error::new(format!("{}: {cause}", path.display()))
}

/// A local file's name, bare or as a `file://` URI.
pub(crate) fn local_path(given: &str) -> Result<&Path> {
    let is_remote =
        ["s3://", "hdfs://", "http://", "https://"].iter().any(|scheme| given.starts_with(scheme));
    ensure!(!is_remote, "{given}: only local files are supported");
    Ok(Path::new(given.strip_prefix("file://").unwrap_or(given)))
}

/// What to call a file that starts as an archive does.
pub(crate) fn archive_kind(start: &[u8]) -> Option<&'static str> {
    let kinds: [(&[u8], _); 5] = [
        (b"\x1f\x8b", "compressed with gzip"),
        (b"BZh9", "compressed with bzip2"),
        (b"\xfd7zXZ", "compressed with xz"),
        (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
        (b"PK\x03\x04", "a zip archive or a workbook"),
    ];
    kinds.into_iter().find(|(magic, _)| start.starts_with(magic)).map(|(_, kind)| kind)
}

/// Some bytes of one file.
#[derive(Clone)]
pub(crate) struct Span {
    pub input: Arc<Input>,
    pub bytes: Range<u64>,
}

/// Files, taken as one run of bytes.
#[derive(Clone)]
pub(crate) struct Files {
    pub name: String,
    inputs: Vec<Arc<Input>>,
}

impl Files {
    /// A file, a folder, or several of those between semicolons.
    pub fn find(given: &str) -> Result<Self> {
        let is_one_path = local_path(given)?.exists();
        let mut inputs = Vec::new();
        for item in given.split(|mark| mark == ';' && !is_one_path).filter(|item| !item.is_empty()) {
            let path = local_path(item)?;
            let paths = if path.is_dir() {
                files_in(path).map_err(|error| named(path, error))?
            } else {
                vec![path.into()]
            };
            for path in paths {
                inputs.push(Arc::new(Input::new(&path)?));
            }
        }
        Ok(Self { name: given.to_owned(), inputs })
    }

    pub fn of_bytes(bytes: &[u8]) -> Self {
        let name = "the bytes".to_owned();
        let input =
            Input { path: name.clone().into(), len: bytes.len() as u64, contents: Some(bytes.into()) };
        Self { name, inputs: vec![Arc::new(input)] }
    }

    pub fn len(&self) -> u64 {
        self.inputs.iter().map(|input| input.len).sum()
    }

    /// The file that holds an offset, and the offset within it.
    pub fn locate(&self, mut offset: u64) -> Option<(Arc<Input>, u64)> {
        for input in &self.inputs {
            if offset < input.len {
                return Some((input.clone(), offset));
            }
            offset -= input.len;
        }
        None
    }

    pub fn spans(&self, range: Range<u64>) -> Vec<Span> {
        let mut start = 0;
        let spans = self.inputs.iter().map(|input| {
            let within = |offset: u64| offset.saturating_sub(start).min(input.len);
            let bytes = within(range.start)..within(range.end);
            start += input.len;
            Span { input: input.clone(), bytes }
        });
        spans.filter(|span| !span.bytes.is_empty()).collect()
    }
}

/// Sorted by name, so that data and labels pair up. Hidden files, such as `.DS_Store`, are left out.
fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") && !entry.path().is_dir() {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}
