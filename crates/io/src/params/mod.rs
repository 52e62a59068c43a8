//! Saved arrays: the list in a `.params` file, and the single record in a pickle.
//!
//! Everything is little-endian. A list is `u64 0x112, u64 0, u64 count, records, u64 count, names`. A record
//! is `u32 magic, i32 storage type, shape, i32 device, i32 device id, i32 dtype, elements`, and a shape is
//! `i32 rank, i64 lengths`. The record of an array without contents ends after its shape.

mod read;
#[cfg(test)]
mod tests;
mod write;

use mxrs_core::{Context, Storage, TensorType};

pub use self::read::{read_list, read_record};
pub use self::write::{record_bytes, write_list};

const _: () = assert!(cfg!(target_endian = "little"), "elements are read and written without swapping");

const LIST_MAGIC: u64 = 0x112;
/// Lacks the storage type. Older records still have no magic: they start with the rank, and `u32` lengths.
const DENSE_ONLY_MAGIC: u32 = 0xF993_FAC8;
const LEGACY_MAGIC: u32 = 0xF993_FAC9;
const NUMPY_MAGIC: u32 = 0xF993_FACA;

const DENSE: i32 = 0;

/// The shape semantics in force. A record says which it was saved under, and loads only under those.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Semantics {
    Legacy,
    Numpy,
    /// Saves as `Numpy`, and loads both.
    NumpyEverywhere,
}

/// An array that was read. Whichever device it was saved from, it is now in host memory.
pub struct Loaded {
    pub tensor: TensorType,
    pub storage: Storage,
}

/// An array to write, with its elements in row-major order.
#[derive(Clone, Copy)]
pub struct Saved<'a> {
    pub tensor: &'a TensorType,
    pub context: Context,
    pub bytes: &'a [u8],
}

pub struct List {
    /// `None` stands for an array without contents.
    pub arrays: Vec<Option<Loaded>>,
    /// One for each array, or none.
    pub names: Vec<String>,
}
