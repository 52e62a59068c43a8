//! The tag by which a camera says how it was held.

use image::metadata::Orientation as Tag;
use mxrs_core::Result;

use crate::{Image, Size};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Orientation {
    AsStored,
    /// Turned and mirrored as a JPEG file's EXIF data says.
    Upright,
}

pub(super) fn exif_tag(exif: &[u8]) -> u8 {
    Tag::from_exif_chunk(exif).map_or(1, Tag::to_exif)
}

/// An unknown tag changes nothing.
pub(super) fn upright(stored: Image, tag: u8) -> Result<Image> {
    if !(2..=8).contains(&tag) {
        return Ok(stored);
    }
    let Size { width, height } = stored.size();
    let transposed = tag >= 5;
    let (from_right, from_bottom) = (matches!(tag, 2 | 3 | 7 | 8), matches!(tag, 3 | 4 | 6 | 7));
    let size = if transposed { Size { width: height, height: width } } else { stored.size() };
    let mut image = Image::black(size, stored.channels())?;
    for (y, row) in image.rows_mut().enumerate() {
        for (x, pixel) in row.chunks_exact_mut(stored.channels()).enumerate() {
            let (x, y) = if transposed { (y, x) } else { (x, y) };
            let x = if from_right { width - 1 - x } else { x };
            let y = if from_bottom { height - 1 - y } else { y };
            pixel.iter_mut().zip(stored.view().pixel(x, y)).for_each(|(to, from)| *to = *from);
        }
    }
    Ok(image)
}
