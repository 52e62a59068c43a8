//! The plain formats: BMP and Netpbm.

use std::io::Cursor;

use image::codecs::bmp::BmpDecoder;
use image::codecs::pnm::PnmDecoder;
use image::{ImageDecoder, ImageError};
use mxrs_core::{Error, Result};

use super::colors::luma;
use super::{Colors, Orientation, claimed_size, refused};
use crate::Image;
use crate::buffer::zeros;

/// A bit for each pixel; or, in a BMP file, two bytes for a run of 255.
const DENSITY: usize = 128;

fn explain(error: ImageError) -> Error {
    match error {
        ImageError::IoError(_) => refused("it is truncated"),
        _ => refused(error),
    }
}

pub(super) fn decode_bmp(bytes: &[u8], colors: Colors, _: Orientation) -> Result<Image> {
    let decoder = BmpDecoder::new(Cursor::new(bytes)).map_err(explain)?;
    let is_grey =
        decoder.get_palette().is_some_and(|palette| palette.iter().all(|&[r, g, b]| r == g && g == b));
    read(decoder, bytes, if is_grey && colors == Colors::AsStored { Colors::Grey } else { colors })
}

pub(super) fn decode_netpbm(bytes: &[u8], colors: Colors, _: Orientation) -> Result<Image> {
    read(PnmDecoder::new(bytes).map_err(explain)?, bytes, colors)
}

fn read(decoder: impl ImageDecoder, bytes: &[u8], colors: Colors) -> Result<Image> {
    let ((width, height), stored) = (decoder.dimensions(), decoder.color_type());
    let size = claimed_size(width, height, bytes, DENSITY)?;
    let mut samples = zeros(size.samples(stored.bytes_per_pixel().into())?)?;
    decoder.read_image(&mut samples).map_err(explain)?;
    if stored.bytes_per_pixel() > stored.channel_count() {
        samples =
            samples.as_chunks().0.iter().map(|&sample| (u16::from_ne_bytes(sample) >> 8) as u8).collect();
    }
    colors.convert(Image::new(size, stored.channel_count().into(), samples)?, luma)
}
