//! PNG.

use std::io::Cursor;

use mxrs_core::{Error, Result};
use png::{Decoder, DecodingError, Info, Transformations};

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
    decoder.set_ignore_iccp_chunk(colors != Colors::Grey);
    let header = decoder.read_header_info().map_err(explain)?;
    let size = claimed_size(header.width, header.height, bytes, DENSITY / header.bits_per_pixel())?;
    let mut reader = decoder.read_info().map_err(explain)?;
    let mut image = Image::black(size, reader.output_color_type().0.samples())?;
    reader.next_frame(image.pixels_mut()).map_err(explain)?;
    let Some(gamma) = gamma(reader.info()).filter(|_| colors == Colors::Grey) else {
        return colors.convert(image, |rgb| weighted(rgb, 0));
    };
    // libpng mixes a grey in linear light, if the file says how it is coded.
    let curve = |power: f64| -> [u8; 256] {
        std::array::from_fn(|level| (255.0 * (level as f64 / 255.0).powf(power)).round() as u8)
    };
    let (to_linear, from_linear) = (curve(1.0 / gamma), curve(gamma));
    colors.convert(image, |rgb| match rgb == [rgb[0]; 3] {
        true => rgb[0],
        false => from_linear[usize::from(weighted(rgb.map(|level| to_linear[usize::from(level)]), 1 << 14))],
    })
}

/// `None` if it is unknown, or close to one.
fn gamma(info: &Info<'_>) -> Option<f64> {
    const SRGB: f64 = 0.45455;
    /// Those of the standard sRGB profiles, which are the only ones that libpng heeds.
    const PROFILE_LENGTHS: [usize; 6] = [3024, 3048, 3052, 3144, 60960, 60988];
    let has_profile =
        info.icc_profile.as_ref().is_some_and(|profile| PROFILE_LENGTHS.contains(&profile.len()));
    let stated = info.gama_chunk.map(|gamma| f64::from(gamma.into_value()));
    let gamma = if info.srgb.is_some() || has_profile { SRGB } else { stated? };
    (gamma > 0.0 && (gamma - 1.0).abs() > 0.05).then_some(gamma)
}

/// BT.601 in libpng's fixed point.
fn weighted([red, green, blue]: [u8; 3], rounding: u32) -> u8 {
    ((9797 * u32::from(red) + 19234 * u32::from(green) + 3737 * u32::from(blue) + rounding) >> 15) as u8
}
