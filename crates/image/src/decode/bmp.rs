//! BMP.

use std::io::Cursor;

use image::codecs::bmp::BmpDecoder;
use image::{ImageDecoder, ImageError};
use mxrs_core::{Error, Result};

use super::colors::{luma, map_pixels};
use super::{Colors, Orientation, claimed_size, refused};
use crate::Image;

/// Two bytes can stand for a run of 255 pixels.
const DENSITY: usize = 128;

fn explain(error: ImageError) -> Error {
    if matches!(error, ImageError::IoError(_)) { refused("it is truncated") } else { refused(error) }
}

/// OpenCV widens the five or six bits of a 16-bit pixel's channels with zeros, where others scale them.
fn kept_bits(bytes: &[u8]) -> Option<[u8; 3]> {
    const DEPTH_AND_METHOD: std::ops::Range<usize> = 28..32;
    const GREEN_MASK: std::ops::Range<usize> = 58..60;
    match (bytes.get(DEPTH_AND_METHOD)?, bytes.get(GREEN_MASK)) {
        ([16, 0, 3, 0], Some([0xE0, 0x07])) => Some([0xF8, 0xFC, 0xF8]),
        ([16, 0, 3, 0], Some([0xE0, 0x03])) | ([16, 0, 0, 0], _) => Some([0xF8; 3]),
        _ => None,
    }
}

pub(super) fn decode(bytes: &[u8], colors: Colors, _: Orientation) -> Result<Image> {
    let decoder = BmpDecoder::new(Cursor::new(bytes)).map_err(explain)?;
    let (width, height) = decoder.dimensions();
    let size = claimed_size(width, height, bytes, DENSITY)?;
    let is_grey =
        decoder.get_palette().is_some_and(|palette| palette.iter().all(|&[r, g, b]| r == g && g == b));
    let mut image = Image::black(size, decoder.color_type().channel_count().into())?;
    decoder.read_image(image.pixels_mut()).map_err(explain)?;
    if let Some(masks) = kept_bits(bytes) {
        image = map_pixels(&image, |rgb: [u8; 3]| [0, 1, 2].map(|channel| rgb[channel] & masks[channel]))?;
    }
    if is_grey && colors == Colors::AsStored { Colors::Grey } else { colors }.convert(image, luma)
}
