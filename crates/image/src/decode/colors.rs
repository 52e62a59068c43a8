//! From the channels that a file has to those that the caller wants.

use mxrs_core::Result;

use crate::Image;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Colors {
    Grey,
    /// Alpha is dropped, not blended.
    Rgb,
    /// One channel for grey, three for colour, and four for anything with alpha.
    AsStored,
}

/// BT.601 in fixed point, as OpenCV has it.
pub(super) fn luma([red, green, blue]: [u8; 3]) -> u8 {
    ((4899 * u32::from(red) + 9617 * u32::from(green) + 1868 * u32::from(blue) + (1 << 13)) >> 14) as u8
}

/// Makes a pixel of `M` channels from the first `N` of each pixel.
pub(super) fn map_pixels<const N: usize, const M: usize>(
    image: &Image,
    convert: impl Fn([u8; N]) -> [u8; M],
) -> Result<Image> {
    let mut converted = Image::black(image.size(), M)?;
    let pixels = image.pixels().chunks_exact(image.channels());
    for (to, from) in converted.pixels_mut().as_chunks_mut().0.iter_mut().zip(pixels) {
        *to = convert(std::array::from_fn(|channel| from[channel]));
    }
    Ok(converted)
}

impl Colors {
    /// `image` is grey or RGB, with or without alpha.
    pub(super) fn convert(self, image: Image, luma: impl Fn([u8; 3]) -> u8) -> Result<Image> {
        match (self, image.channels()) {
            (Self::Grey, 2) => map_pixels(&image, |[grey]| [grey]),
            (Self::Grey, 3 | 4) => map_pixels(&image, |rgb| [luma(rgb)]),
            (Self::Rgb, 1 | 2) => map_pixels(&image, |[grey]| [grey; 3]),
            (Self::Rgb, 4) => map_pixels(&image, |rgb: [u8; 3]| rgb),
            (Self::AsStored, 2) => map_pixels(&image, |[grey, alpha]| [grey, grey, grey, alpha]),
            _ => Ok(image),
        }
    }
}
