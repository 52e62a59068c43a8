//! Lists of arrays, such as a mean image, for programs that use no other part of the API.

use std::ffi::{CString, c_char, c_int, c_void};
use std::sync::Arc;

use mxrs_core::{Context, DType, Error, Result, TensorType};
use mxrs_runtime::NDArray;

use super::narrowed;
use super::request::read_arrays;
use crate::abi::{HandleKind, Table, guard, output, returns, slice};

/// A list of named arrays.
pub type NDListHandle = *mut c_void;

static LISTS: Table<Arc<[Item]>> = Table::new(HandleKind::ArrayList);

struct Item {
    name: CString,
    shape: Vec<u32>,
    floats: Arc<NDArray>,
}

impl Item {
    fn new((name, array): (String, Arc<NDArray>)) -> Result<Self> {
        let ty = array.tensor_type().ok_or_else(|| Error::new(format!("the array '{name}' is undefined")))?;
        let floats = NDArray::empty(TensorType::checked(DType::F32, ty.shape.clone())?, Context::CPU)?;
        floats.copy_from(&array)?;
        floats.wait_to_read()?;
        Ok(Self { name: returns::c_text(name), shape: narrowed(&ty.shape)?, floats })
    }
}

/// Reads a list of arrays from the bytes of a `.params` file, and converts them to float32.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDListCreate(
    nd_file_bytes: *const c_char,
    nd_file_size: c_int,
    out: *mut NDListHandle,
    out_length: *mut u32,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (bytes, out, length) = unsafe {
            (
                slice(nd_file_bytes.cast::<u8>(), nd_file_size, "nd_file_bytes")?,
                output(out, "out")?,
                output(out_length, "out_length")?,
            )
        };
        let items: Arc<[Item]> = read_arrays(bytes)?.into_iter().map(Item::new).collect::<Result<_>>()?;
        length.set(items.len() as u32);
        out.set(LISTS.insert(items));
        Ok(())
    })
}

/// The name, which may be empty, the elements and the shape of one array, all valid until the list is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDListGet(
    handle: NDListHandle,
    index: u32,
    out_key: *mut *const c_char,
    out_data: *mut *const f32,
    out_shape: *mut *const u32,
    out_ndim: *mut u32,
) -> c_int {
    guard(|| {
        // SAFETY: by the pointer contract.
        let (name, data, shape, rank) = unsafe {
            (
                output(out_key, "out_key")?,
                output(out_data, "out_data")?,
                output(out_shape, "out_shape")?,
                output(out_ndim, "out_ndim")?,
            )
        };
        let items = LISTS.get(handle)?;
        let absent = || Error::new(format!("there is no array {index}: the list has {}", items.len()));
        let item = items.get(index as usize).ok_or_else(absent)?;
        name.set(item.name.as_ptr());
        data.set(item.floats.expose().cast());
        shape.set(item.shape.as_ptr());
        rank.set(item.shape.len() as u32);
        Ok(())
    })
}

/// Frees a list.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDListFree(handle: NDListHandle) -> c_int {
    guard(|| LISTS.free(handle))
}
