use std::io::Write;

use mxrs_core::{Error, Result, ensure};

use super::{DENSE, LEGACY_MAGIC, LIST_MAGIC, NUMPY_MAGIC, Saved, Semantics};
use crate::file::io_error;

/// Takes a name for each array, or none.
pub fn write_list(
    sink: &mut dyn Write,
    arrays: &[Option<Saved>],
    names: &[&str],
    semantics: Semantics,
) -> Result<()> {
    assert!(names.is_empty() || names.len() == arrays.len());
    let header = [LIST_MAGIC, 0, arrays.len() as u64].map(u64::to_le_bytes);
    sink.write_all(header.as_flattened()).map_err(io_error)?;
    arrays.iter().try_for_each(|&array| write_record(sink, array, semantics))?;
    let mut trailer = (names.len() as u64).to_le_bytes().to_vec();
    for name in names {
        trailer.extend((name.len() as u64).to_le_bytes());
        trailer.extend(name.bytes());
    }
    sink.write_all(&trailer).map_err(io_error)
}

/// One record on its own. `None` stands for an array without contents.
pub fn record_bytes(array: Option<Saved>, semantics: Semantics) -> Result<Vec<u8>> {
    let most = array.map_or(0, |array| array.bytes.len() + 8 * array.tensor.shape.rank()) + 24;
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(most).map_err(|_| Error::new(format!("out of memory for {most} bytes")))?;
    write_record(&mut bytes, array, semantics).map(|()| bytes)
}

fn write_record(sink: &mut dyn Write, array: Option<Saved>, semantics: Semantics) -> Result<()> {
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
