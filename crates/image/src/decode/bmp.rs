//! BMP.

use std::io::Cursor;

use image::codecs::bmp::BmpDecoder;
use image::{ImageDecoder, ImageError};
use mxrs_core::{Error, Result};

use super::colors::luma;
use super::{Colors, Orientation, claimed_size, refused};
use crate::Image;

/// Two bytes can stand for a run of 255 pixels.
const DENSITY: usize = 128;

fn explain(error: ImageError) -> Error {
    if matches!(error, ImageError::IoError(_)) { refused("it is truncated") } else { refused(error) }
}

pub(super) fn decode(bytes: &[u8], colors: Colors, _: Orientation) -> Result<Image> {
    let decoder = BmpDecoder::new(Cursor::new(bytes)).map_err(explain)?;
    let (width, height) = decoder.dimensions();
    let size = claimed_size(width, height, bytes, DENSITY)?;
    let is_grey =
        decoder.get_palette().is_some_and(|palette| palette.iter().all(|&[r, g, b]| r == g && g == b));
    let mut image = Image::black(size, decoder.color_type().channel_count().into())?;
    decoder.read_image(image.pixels_mut()).map_err(explain)?;
    if is_grey && colors == Colors::AsStored { Colors::Grey } else { colors }.convert(image, luma)
}
