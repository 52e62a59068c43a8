//! Images, owned and borrowed: rows of pixels, each with its channels side by side.

use std::fmt;

use bytemuck::Pod;
use mxrs_core::{Error, Result, ensure};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub width: usize,
    pub height: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rect {
    pub x: usize,
    pub y: usize,
    pub width: usize,
    pub height: usize,
}

/// It has at least one pixel and one channel.
#[derive(Clone, Debug, PartialEq)]
pub struct Image<T = u8> {
    size: Size,
    channels: usize,
    pixels: Vec<T>,
}

/// An image, or a rectangle of one.
#[derive(Clone, Copy)]
pub struct View<'a, T = u8> {
    size: Size,
    channels: usize,
    stride: usize,
    pixels: &'a [T],
}

impl Size {
    pub fn whole(self) -> Rect {
        Rect { x: 0, y: 0, width: self.width, height: self.height }
    }

    /// How many an image of this size has. It must have some.
    pub fn samples(self, channels: usize) -> Result<usize> {
        let samples = self.width.saturating_mul(self.height).saturating_mul(channels);
        ensure!(samples > 0, "an image of {self} pixels and {channels} channels is empty");
        Ok(samples)
    }

    pub(crate) fn require_samples(self, channels: usize, given: usize) -> Result<()> {
        ensure!(
            self.samples(channels)? == given,
            "{given} samples do not make an image of {self} pixels and {channels} channels"
        );
        Ok(())
    }

    pub fn require_inside(self, rect: Rect) -> Result<()> {
        let Rect { x, y, width, height } = rect;
        ensure!(
            x.saturating_add(width) <= self.width && y.saturating_add(height) <= self.height,
            "{} pixels at ({x}, {y}) do not lie inside an image of {self}",
            rect.size()
        );
        rect.size().samples(1).map(drop)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.width, self.height)
    }
}

impl Rect {
    pub fn size(self) -> Size {
        Size { width: self.width, height: self.height }
    }
}

/// Running out of memory is an error, and a large buffer takes none until it is written.
pub(crate) fn zeros<T: Pod>(length: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(length)
        .map_err(|()| Error::new(format!("out of memory for an image of {length} samples")))
}

impl<T: Pod> Image<T> {
    pub fn new(size: Size, channels: usize, pixels: Vec<T>) -> Result<Self> {
        size.require_samples(channels, pixels.len())?;
        Ok(Self { size, channels, pixels })
    }

    pub fn black(size: Size, channels: usize) -> Result<Self> {
        Ok(Self { size, channels, pixels: zeros(size.samples(channels)?)? })
    }

    pub fn size(&self) -> Size {
        self.size
    }

    pub fn width(&self) -> usize {
        self.size.width
    }

    pub fn height(&self) -> usize {
        self.size.height
    }

    pub fn channels(&self) -> usize {
        self.channels
    }

    pub fn pixels(&self) -> &[T] {
        &self.pixels
    }

    pub fn pixels_mut(&mut self) -> &mut [T] {
        &mut self.pixels
    }

    pub fn into_pixels(self) -> Vec<T> {
        self.pixels
    }

    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut [T]> {
        self.pixels.chunks_exact_mut(self.size.width * self.channels)
    }

    pub fn view(&self) -> View<'_, T> {
        let Self { size, channels, ref pixels } = *self;
        View { size, channels, stride: size.width * channels, pixels }
    }

    /// Exchanges left and right.
    pub fn mirror(&mut self) {
        let channels = self.channels;
        for row in self.rows_mut() {
            if channels == 3 {
                row.as_chunks_mut::<3>().0.reverse();
            } else {
                row.reverse();
                row.chunks_exact_mut(channels).for_each(<[T]>::reverse);
            }
        }
    }
}

impl<'a, T: Pod> View<'a, T> {
    pub fn new(size: Size, channels: usize, pixels: &'a [T]) -> Result<Self> {
        size.require_samples(channels, pixels.len())?;
        Ok(Self { size, channels, stride: size.width * channels, pixels })
    }

    pub fn size(self) -> Size {
        self.size
    }

    pub fn width(self) -> usize {
        self.size.width
    }

    pub fn height(self) -> usize {
        self.size.height
    }

    pub fn channels(self) -> usize {
        self.channels
    }

    #[inline]
    pub fn row(self, y: usize) -> &'a [T] {
        &self.pixels[y * self.stride..][..self.size.width * self.channels]
    }

    pub fn rows(self) -> impl Iterator<Item = &'a [T]> {
        (0..self.size.height).map(move |y| self.row(y))
    }

    #[inline]
    pub fn pixel(self, x: usize, y: usize) -> &'a [T] {
        &self.row(y)[x * self.channels..][..self.channels]
    }

    pub fn crop(self, rect: Rect) -> Result<Self> {
        self.size.require_inside(rect)?;
        let pixels = &self.pixels[rect.y * self.stride + rect.x * self.channels..];
        Ok(Self { size: rect.size(), pixels, ..self })
    }

    pub fn to_image(self) -> Result<Image<T>> {
        let mut image = Image::black(self.size, self.channels)?;
        image.rows_mut().zip(self.rows()).for_each(|(to, from)| to.copy_from_slice(from));
        Ok(image)
    }
}
