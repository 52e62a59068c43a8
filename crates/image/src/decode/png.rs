//! PNG.

use std::io::Cursor;

use mxrs_core::{Error, Result};
use png::{Decoder, DecodingError, Transformations};

use super::{Colors, Orientation, claimed_size, refused};
use crate::Image;

/// Deflate shrinks by 1,032 at best, and a pixel takes at least a bit.
const DENSITY: usize = 8 * 1032;

fn explain(error: DecodingError) -> Error {
    // Reading from memory fails in only one way.
    if matches!(error, DecodingError::IoError(_)) { refused("it is truncated") } else { refused(error) }
}

pub(super) fn decode(bytes: &[u8], colors: Colors, _: Orientation) -> Result<Image> {
    let mut decoder = Decoder::new(Cursor::new(bytes));
    decoder.set_transformations(Transformations::normalize_to_color8());
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let header = decoder.read_header_info().map_err(explain)?;
    let size = claimed_size(header.width, header.height, bytes, DENSITY / header.bits_per_pixel())?;
    let mut reader = decoder.read_info().map_err(explain)?;
    let mut image = Image::black(size, reader.output_color_type().0.samples())?;
    reader.next_frame(image.pixels_mut()).map_err(explain)?;
    colors.convert(image, truncated_luma)
}

/// BT.601 as libpng has it, which rounds down.
fn truncated_luma([red, green, blue]: [u8; 3]) -> u8 {
    ((9797 * u32::from(red) + 19234 * u32::from(green) + 3737 * u32::from(blue)) >> 15) as u8
}
