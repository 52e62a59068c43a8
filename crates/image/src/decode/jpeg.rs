//! JPEG.

use mxrs_core::{Error, Result};
use zune_jpeg::JpegDecoder;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::colors::{luma, map_pixels};
use super::orientation::{exif_tag, upright};
use super::{Colors, Orientation, claimed_size, refused};
use crate::Image;

/// A Huffman code takes at least a bit for each block of 64 pixels.
const DENSITY: usize = 8 * 64;
const END: [u8; 2] = [0xFF, 0xD9];

fn explain(error: DecodeErrors) -> Error {
    if error.is_recoverable_eof() { refused("it is truncated") } else { refused(error) }
}

pub(super) fn decode(bytes: &[u8], colors: Colors, orientation: Orientation) -> Result<Image> {
    read(bytes, colors, orientation).or_else(|error| {
        // Some programs leave out the last marker. In a progressive file, scans may be missing with it.
        if bytes.ends_with(&END) || !is_sequential(bytes) {
            return Err(error);
        }
        read(&[bytes, &END].concat(), colors, orientation).map_err(|_| error)
    })
}

fn is_sequential(bytes: &[u8]) -> bool {
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), lenient());
    decoder.decode_headers().is_ok() && decoder.buffers_all_coefficients() == Some(false)
}

/// Stray bytes between the headers are common and harmless. In the scans, a fault is a loss of pixels.
fn lenient() -> DecoderOptions {
    DecoderOptions::default().set_max_width(usize::MAX).set_max_height(usize::MAX)
}

fn read(bytes: &[u8], colors: Colors, orientation: Orientation) -> Result<Image> {
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), lenient());
    decoder.decode_headers().map_err(explain)?;
    let (header, stored) =
        decoder.info().zip(decoder.input_colorspace()).ok_or_else(|| refused("it has no frame"))?;
    let size = claimed_size(header.width, header.height, bytes, DENSITY)?;
    let decoded = match (stored, colors) {
        // Asked for the luma alone, the decoder fails on some subsamplings.
        (ColorSpace::Luma, _) | (ColorSpace::YCbCr, Colors::Grey) => stored,
        (ColorSpace::CMYK | ColorSpace::YCCK, _) => ColorSpace::CMYK,
        _ => ColorSpace::RGB,
    };
    decoder.set_options(lenient().set_strict_mode(true).jpeg_set_out_colorspace(decoded));
    let mut image = Image::black(size, decoded.num_components())?;
    decoder.decode_into(image.pixels_mut()).map_err(explain)?;
    let image = match decoded {
        ColorSpace::CMYK => map_pixels(&image, rgb_of_inverted_inks)?,
        ColorSpace::YCbCr => map_pixels(&image, |[luma]| [luma])?,
        _ => image,
    };
    let tag = decoder.exif().filter(|_| orientation == Orientation::Upright).map_or(1, |exif| exif_tag(exif));
    upright(colors.convert(image, luma)?, tag)
}

/// Adobe's programs store 255 for no ink, and every other follows them.
fn rgb_of_inverted_inks([cyan, magenta, yellow, black]: [u8; 4]) -> [u8; 3] {
    [cyan, magenta, yellow].map(|ink| black - ((u16::from(!ink) * u16::from(black)) >> 8) as u8)
}
