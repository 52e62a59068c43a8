//! MXNet's file formats.

#![forbid(unsafe_code)]

mod file;
pub mod params;
pub mod recordio;

pub use file::{open_file, read_text, replace_file, write_text};
