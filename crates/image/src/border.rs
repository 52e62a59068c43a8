//! Margins around an image.

use bytemuck::Pod;
use mxrs_core::Result;

use crate::{Image, Size, View};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Margins {
    pub top: usize,
    pub bottom: usize,
    pub left: usize,
    pub right: usize,
}

impl Margins {
    pub fn around(self, inner: Size) -> Size {
        Size {
            width: inner.width.saturating_add(self.left).saturating_add(self.right),
            height: inner.height.saturating_add(self.top).saturating_add(self.bottom),
        }
    }
}

/// What fills the margins.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Border<'a, T = u8> {
    /// A value for each channel. Those that it lacks are zero.
    Constant(&'a [T]),
    /// `aaa|abcd|ddd`
    Replicate,
    /// `cba|abcd|dcb`
    Reflect,
    /// `bcd|abcd|abc`
    Wrap,
    /// `dcb|abcd|cba`
    Reflect101,
}

impl<T> Border<'_, T> {
    /// The pixel that shows at a position, which may lie outside.
    fn source(&self, position: isize, length: usize) -> Option<usize> {
        let within = |period: usize| position.rem_euclid(period.max(1) as isize) as usize;
        match self {
            Self::Constant(_) => usize::try_from(position).ok().filter(|&position| position < length),
            Self::Replicate => Some(position.clamp(0, length as isize - 1) as usize),
            Self::Wrap => Some(within(length)),
            Self::Reflect => Some(within(2 * length).min(2 * length - 1 - within(2 * length))),
            Self::Reflect101 => Some(within(2 * length - 2).min(2 * length - 2 - within(2 * length - 2))),
        }
    }
}

pub fn add_border<T: Pod>(source: View<'_, T>, margins: Margins, border: Border<'_, T>) -> Result<Image<T>> {
    let Margins { top, left, .. } = margins;
    let (Size { width, height }, channels) = (source.size(), source.channels());
    let size = margins.around(source.size());
    let mut image = Image::black(size, channels)?;
    let mut fill = if let Border::Constant(fill) = border { fill.to_vec() } else { Vec::new() };
    fill.resize(channels, T::zeroed());
    for (row, y) in image.rows_mut().zip(-(top as isize)..) {
        let Some(y) = border.source(y, height) else {
            row.chunks_exact_mut(channels).for_each(|pixel| pixel.copy_from_slice(&fill));
            continue;
        };
        row[left * channels..][..width * channels].copy_from_slice(source.row(y));
        for x in (0..left).chain(left + width..size.width) {
            let shown = border.source(x as isize - left as isize, width);
            row[x * channels..][..channels].copy_from_slice(shown.map_or(&fill, |x| source.pixel(x, y)));
        }
    }
    Ok(image)
}
