use std::io::Write;

use mxrs_core::{Result, ensure};

use super::{DENSE, LEGACY_MAGIC, LIST_MAGIC, NUMPY_MAGIC, Saved, Semantics};
use crate::file::io_error;

/// Writes a list an array at a time, so that only one need be at hand.
pub struct ListWriter<'a> {
    sink: &'a mut dyn Write,
    semantics: Semantics,
    promised: usize,
    written: usize,
}

impl<'a> ListWriter<'a> {
    pub fn begin(sink: &'a mut dyn Write, count: usize, semantics: Semantics) -> Result<Self> {
        let header = [LIST_MAGIC, 0, count as u64].map(u64::to_le_bytes);
        sink.write_all(header.as_flattened()).map_err(io_error)?;
        Ok(Self { sink, semantics, promised: count, written: 0 })
    }

    pub fn push(&mut self, array: Option<Saved>) -> Result<()> {
        self.written += 1;
        write_record(self.sink, array, self.semantics)
    }

    /// Takes a name for each array, or none.
    pub fn finish(self, names: &[&str]) -> Result<()> {
        assert_eq!(self.written, self.promised);
        assert!(names.is_empty() || names.len() == self.written);
        let mut bytes = (names.len() as u64).to_le_bytes().to_vec();
        for name in names {
            bytes.extend((name.len() as u64).to_le_bytes());
            bytes.extend(name.bytes());
        }
        self.sink.write_all(&bytes).map_err(io_error)
    }
}

/// `None` stands for an array without contents.
pub fn write_record(sink: &mut dyn Write, array: Option<Saved>, semantics: Semantics) -> Result<()> {
    let legacy = semantics == Semantics::Legacy;
    let (magic, unknown_rank) = if legacy { (LEGACY_MAGIC, 0) } else { (NUMPY_MAGIC, -1) };
    let rank = array.map_or(unknown_rank, |array| array.tensor.shape.rank() as i32);
    let mut header = [magic.to_le_bytes(), DENSE.to_le_bytes(), rank.to_le_bytes()].concat();
    let Some(Saved { tensor, context, bytes }) = array else {
        return sink.write_all(&header).map_err(io_error);
    };
    assert_eq!(bytes.len(), tensor.bytes());
    ensure!(rank != unknown_rank, "an array without axes can be saved only inside `with mx.np_shape(True)`");
    header.extend(tensor.shape.iter().flat_map(|&length| (length as i64).to_le_bytes()));
    header.extend(
        [context.device as i32, context.id, tensor.dtype.code()].into_iter().flat_map(i32::to_le_bytes),
    );
    sink.write_all(&header).and_then(|()| sink.write_all(bytes)).map_err(io_error)
}
