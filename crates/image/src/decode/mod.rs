//! From a file's bytes to pixels of eight bits.

mod bmp;
mod colors;
mod jpeg;
mod orientation;
mod png;
mod tiff;

use std::fmt::Display;
use std::panic::catch_unwind;

use mxrs_core::{Error, Result, bail, ensure};

pub use self::colors::Colors;
pub use self::orientation::Orientation;
use crate::{Image, Size};

/// The most pixels that a file may hold: those of a square of 32,768.
pub const MAX_PIXELS: usize = 1 << 30;

type Decoder = fn(&[u8], Colors, Orientation) -> Result<Image>;

/// Decodes JPEG, PNG, BMP or TIFF, whichever the first bytes say. Colours are in the order RGB.
pub fn decode(bytes: &[u8], colors: Colors, orientation: Orientation) -> Result<Image> {
    let (format, decoder): (_, Decoder) = match bytes {
        [] => bail!("the image file is empty"),
        [0xFF, 0xD8, ..] => ("JPEG", jpeg::decode),
        [0x89, b'P', b'N', b'G', ..] => ("PNG", png::decode),
        [b'B', b'M', ..] => ("BMP", bmp::decode),
        [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => ("TIFF", tiff::decode),
        _ => bail!(
            "the data is not an image in JPEG, PNG, BMP or TIFF format: it starts with \"{}\"",
            bytes[..bytes.len().min(12)].escape_ascii()
        ),
    };
    // A decoder that trips over a damaged file must not end a data loader's thread.
    catch_unwind(|| decoder(bytes, colors, orientation))
        .unwrap_or_else(|_| bail!("it is damaged"))
        .map_err(|error| error.within(format_args!("the {format} image cannot be decoded")))
}

fn refused(cause: impl Display) -> Error {
    Error::new(cause.to_string().trim().trim_matches('"'))
}

/// Checks what a header claims, before anything is allocated for it. `density` is the most pixels that one byte
/// of the file can hold.
fn claimed_size(width: impl Into<u64>, height: impl Into<u64>, file: &[u8], density: usize) -> Result<Size> {
    let size = Size { width: width.into() as usize, height: height.into() as usize };
    let pixels = size.samples(1)?;
    ensure!(pixels <= MAX_PIXELS, "it has {size} pixels, but the limit is {MAX_PIXELS} in all");
    ensure!(
        pixels <= file.len().saturating_mul(density),
        "it is truncated: {} bytes cannot hold {size} pixels",
        file.len()
    );
    Ok(size)
}
