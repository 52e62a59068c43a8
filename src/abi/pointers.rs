//! Turns the pointers that C passes into checked Rust values. An exported function does this first, so that
//! it fails before it has changed anything, and the rest of it is safe code.
//!
//! # The pointer contract
//! Every `unsafe` exported function asks the same of its caller, and so does every function here: a pointer
//! is null, or else it is valid throughout the call, for one value, for as many as the count that goes with
//! it, or up to the NUL that ends a string. Null is an error wherever something would be read or written.

use std::ffi::{CStr, c_char};
use std::fmt::Display;
use std::path::Path;
use std::ptr::NonNull;

use mxrs_core::{Error, Result, ensure};
use smallvec::SmallVec;

/// Keyword parameters, as the caller spelled them.
pub type Pairs<'a> = SmallVec<[(&'a str, &'a str); 8]>;

/// Where a result goes. It is not a reference, because C may pass one address for several unwanted results.
pub struct Out<T>(NonNull<T>);

impl<T> Out<T> {
    pub fn set(self, value: T) {
        // SAFETY: by the pointer contract, which the maker of this value accepted.
        unsafe { self.0.write(value) }
    }
}

fn non_null<T>(pointer: *const T, name: &str) -> Result<NonNull<T>> {
    NonNull::new(pointer.cast_mut()).ok_or_else(|| Error::new(format!("the argument `{name}` is null")))
}

pub unsafe fn output<T>(pointer: *mut T, name: &str) -> Result<Out<T>> {
    non_null(pointer, name).map(Out)
}

pub unsafe fn optional_output<T>(pointer: *mut T) -> Option<Out<T>> {
    NonNull::new(pointer).map(Out)
}

pub unsafe fn read<T: Copy>(pointer: *const T, name: &str) -> Result<T> {
    // SAFETY: by the pointer contract.
    non_null(pointer, name).map(|pointer| unsafe { pointer.read() })
}

/// The start and length of a list, which may be null if it is empty.
fn extent<T>(start: *const T, count: impl Count, name: &str) -> Result<NonNull<[T]>> {
    let length = count.try_into().ok().filter(|length| *length <= isize::MAX as usize / size_of::<T>());
    let length =
        length.ok_or_else(|| Error::new(format!("the argument `{name}` cannot have {count} items")))?;
    let start = if length == 0 { NonNull::dangling() } else { non_null(start, name)? };
    Ok(NonNull::slice_from_raw_parts(start, length))
}

/// Any of the integer types in which the API counts.
pub trait Count: TryInto<usize> + Copy + Display {}

impl<T: TryInto<usize> + Copy + Display> Count for T {}

pub unsafe fn slice<'a, T>(start: *const T, count: impl Count, name: &str) -> Result<&'a [T]> {
    // SAFETY: by the pointer contract.
    extent(start, count, name).map(|list| unsafe { list.as_ref() })
}

pub unsafe fn slice_mut<'a, T>(start: *mut T, count: impl Count, name: &str) -> Result<&'a mut [T]> {
    // SAFETY: by the pointer contract.
    extent(start, count, name).map(|mut list| unsafe { list.as_mut() })
}

/// For a list that the caller may leave out altogether.
pub unsafe fn optional_slice<'a, T>(
    start: *const T,
    count: impl Count,
    name: &str,
) -> Result<Option<&'a [T]>> {
    // SAFETY: by the pointer contract.
    (!start.is_null()).then(|| unsafe { slice(start, count, name) }).transpose()
}

pub unsafe fn c_string<'a>(start: *const c_char, name: &str) -> Result<&'a CStr> {
    // SAFETY: by the pointer contract.
    non_null(start, name).map(|start| unsafe { CStr::from_ptr(start.as_ptr()) })
}

pub unsafe fn text<'a>(start: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: by the pointer contract.
    let text = unsafe { c_string(start, name)? };
    text.to_str().map_err(|_| Error::new(format!("the argument `{name}` is not UTF-8: {text:?}")))
}

pub unsafe fn optional_text<'a>(start: *const c_char, name: &str) -> Result<Option<&'a str>> {
    // SAFETY: by the pointer contract.
    (!start.is_null()).then(|| unsafe { text(start, name) }).transpose()
}

pub unsafe fn texts<'a>(start: *const *const c_char, count: impl Count, name: &str) -> Result<Vec<&'a str>> {
    // SAFETY: by the pointer contract, which covers the strings in a list.
    unsafe { slice(start, count, name)?.iter().map(|&item| text(item, name)).collect() }
}

/// For a list of strings that the caller may leave out altogether.
pub unsafe fn optional_texts<'a>(
    start: *const *const c_char,
    count: impl Count,
    name: &str,
) -> Result<Option<Vec<&'a str>>> {
    // SAFETY: by the pointer contract.
    (!start.is_null()).then(|| unsafe { texts(start, count, name) }).transpose()
}

pub unsafe fn pairs<'a>(
    keys: *const *const c_char,
    values: *const *const c_char,
    count: impl Count,
) -> Result<Pairs<'a>> {
    // SAFETY: by the pointer contract, which covers the strings in a list.
    unsafe {
        let pairs = slice(keys, count, "keys")?.iter().zip(slice(values, count, "values")?);
        pairs.map(|(&key, &value)| Ok((text(key, "keys")?, text(value, "values")?))).collect()
    }
}

/// A local file's name, bare or as a `file://` URI. It need not be UTF-8.
pub unsafe fn file_name<'a>(start: *const c_char, name: &str) -> Result<&'a Path> {
    // SAFETY: by the pointer contract.
    let given = unsafe { c_string(start, name)? }.to_bytes();
    let remote =
        [&b"s3://"[..], b"hdfs://", b"http://", b"https://"].iter().any(|uri| given.starts_with(uri));
    ensure!(!remote, "{}: only local files are supported", given.escape_ascii());
    mxrs_platform::files::path(given.strip_prefix(b"file://").unwrap_or(given))
        .ok_or_else(|| mxrs_core::Error::new(format!("{}: the path is not UTF-8", given.escape_ascii())))
}

#[cfg(test)]
mod tests {
    use std::ptr::null;

    use super::*;

    #[test]
    fn only_an_empty_list_may_be_null() {
        // SAFETY: null is within the contract.
        let list = |count: i64| unsafe { slice::<u32>(null(), count, "shape") };
        assert_eq!(list(0), Ok(&[][..]));
        assert_eq!(list(2).unwrap_err().message(), "the argument `shape` is null");
        assert_eq!(list(-1).unwrap_err().message(), "the argument `shape` cannot have -1 items");
        assert!(list(i64::MAX).unwrap_err().message().contains("cannot have"));
    }

    #[test]
    fn text_must_be_utf8_but_a_file_name_need_not() {
        let latin1 = c"file://caf\xe9".as_ptr();
        // SAFETY: these are string literals.
        unsafe {
            assert!(text(latin1, "name").unwrap_err().message().contains("not UTF-8"));
            assert_eq!(file_name(latin1, "path").unwrap().as_os_str().as_encoded_bytes(), b"caf\xe9");
            assert!(file_name(c"s3://bucket/net".as_ptr(), "path").unwrap_err().message().contains("local"));
        }
    }
}
