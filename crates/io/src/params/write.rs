use std::io::Write;

use mxrs_core::{DType, Error, Result, StorageType, ensure};

use super::{LEGACY_MAGIC, LIST_MAGIC, NUMPY_MAGIC, Saved, Semantics};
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
    arrays.iter().try_for_each(|array| write_record(sink, array.as_ref(), semantics))?;
    let mut trailer = (names.len() as u64).to_le_bytes().to_vec();
    for name in names {
        trailer.extend((name.len() as u64).to_le_bytes());
        trailer.extend(name.bytes());
    }
    sink.write_all(&trailer).map_err(io_error)
}

/// One record on its own. `None` stands for an array without contents.
pub fn record_bytes(array: Option<Saved>, semantics: Semantics) -> Result<Vec<u8>> {
    let size = |Saved { tensor, bytes, sparse, .. }: &Saved| {
        let indices =
            sparse.as_ref().map_or(0, |sparse| sparse.pattern.indptr.len() + sparse.pattern.indices.len());
        bytes.len() + 8 * indices + 16 * tensor.shape.rank()
    };
    let most = array.as_ref().map_or(0, size) + 80;
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(most).map_err(|_| Error::new(format!("out of memory for {most} bytes")))?;
    write_record(&mut bytes, array.as_ref(), semantics).map(|()| bytes)
}

fn append_shape(header: &mut Vec<u8>, shape: &[usize]) {
    header.extend((shape.len() as i32).to_le_bytes());
    header.extend(shape.iter().flat_map(|&length| (length as i64).to_le_bytes()));
}

fn write_record(sink: &mut dyn Write, array: Option<&Saved>, semantics: Semantics) -> Result<()> {
    let legacy = semantics == Semantics::Legacy;
    let storage =
        array.and_then(|array| array.sparse.as_ref()).map_or(StorageType::Dense, |sparse| sparse.storage);
    let magic = if legacy { LEGACY_MAGIC } else { NUMPY_MAGIC };
    let mut header = [magic.to_le_bytes(), storage.code().to_le_bytes()].concat();
    let Some(Saved { tensor, context, bytes, sparse }) = array else {
        header.extend(i32::to_le_bytes(if legacy { 0 } else { -1 }));
        return sink.write_all(&header).map_err(io_error);
    };
    assert_eq!(bytes.len(), tensor.bytes());
    ensure!(
        !legacy || tensor.shape.rank() > 0,
        "an array without axes can be saved only inside `with mx.np_shape(True)`"
    );
    ensure!(legacy || sparse.is_none(), "a sparse array can be saved only inside `with mx.np_shape(False)`");
    append_shape(&mut header, &tensor.shape);
    if let Some(sparse) = sparse {
        // A file that cannot be loaded again must not be written.
        sparse.pattern.check(storage, &sparse.shape, &tensor.shape)?;
        append_shape(&mut header, &sparse.shape);
    }
    header.extend(
        [context.device as i32, context.id, tensor.dtype.code()].into_iter().flat_map(i32::to_le_bytes),
    );
    let index_arrays = sparse.as_ref().map(|sparse| sparse.pattern.arrays(storage)).unwrap_or_default();
    for indices in &index_arrays {
        header.extend(DType::I64.code().to_le_bytes());
        append_shape(&mut header, &[indices.len()]);
    }
    let mut pieces =
        [&header[..], bytes].into_iter().chain(index_arrays.into_iter().map(bytemuck::cast_slice));
    pieces.try_for_each(|piece| sink.write_all(piece)).map_err(io_error)
}
