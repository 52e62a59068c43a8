//! An image on its way through the augmenters.

use mxrs_core::{Result, bail, ensure};
use mxrs_image::{Border, Image, Interpolation, Margins, Rect, Size, View, add_border, resize_and_crop};

use crate::params::elements;
use crate::random::Random;

pub(super) trait Augmenter: Send + Sync {
    fn apply(&self, canvas: &mut Canvas, labels: &mut Vec<f32>, random: &mut Random) -> Result<()>;
}

/// The shape of an image in a batch.
#[derive(Clone, Copy)]
pub(super) struct Output {
    pub channels: usize,
    pub size: Size,
}

impl Output {
    pub fn new(data_shape: &[usize]) -> Result<Self> {
        elements("data_shape", data_shape)?;
        let &[channels @ (1 | 3 | 4), height, width] = data_shape else {
            bail!(
                "data_shape is {data_shape:?}, but must be (channels, height, width), with 1, 3 or 4 channels"
            );
        };
        Ok(Self { channels, size: Size { width, height } })
    }

    pub fn shape(self) -> [usize; 3] {
        [self.channels, self.size.height, self.size.width]
    }

    pub fn elements(self) -> usize {
        self.shape().iter().product()
    }
}

/// The parameter `inter_method`.
#[derive(Clone, Copy)]
pub(super) enum Method {
    Fixed(Interpolation),
    BySizes,
    Random,
}

impl Method {
    pub fn new(code: i64) -> Result<Self> {
        Ok(match code {
            0..=4 => Self::Fixed(Interpolation::from_code(code)?),
            9 => Self::BySizes,
            10 => Self::Random,
            _ => bail!("inter_method is {code}, but must be 0, 1, 2, 3, 4, 9 or 10"),
        })
    }

    pub fn choose(self, from: Size, to: Size, random: &mut Random) -> Interpolation {
        use Interpolation::*;
        match self {
            Self::Fixed(interpolation) => interpolation,
            Self::BySizes if to.width > from.width && to.height > from.height => Cubic,
            Self::BySizes if to.width < from.width && to.height < from.height => Area,
            Self::BySizes => Linear,
            Self::Random => [Nearest, Linear, Cubic, Area, Lanczos][random.up_to(4)],
        }
    }
}

/// The parameter `resize`.
pub(super) fn shorter_edge(resize: i64) -> Result<Option<usize>> {
    let is_length = (1..=i32::MAX.into()).contains(&resize);
    ensure!(is_length || resize == -1, "resize is {resize}, but must be a length or -1");
    Ok(is_length.then_some(resize as usize))
}

/// The parameter `fill_value`. Alpha is filled with zero.
pub(super) fn fill(value: i64) -> [u8; 3] {
    [value.clamp(0, 255) as u8; 3]
}

/// Cropping copies nothing, and resizing waits for the crop that follows, to compute only what that keeps.
pub(super) struct Canvas {
    image: Image,
    window: Rect,
    resizing: Option<(Size, Interpolation)>,
}

impl From<Image> for Canvas {
    fn from(image: Image) -> Self {
        Self { window: image.size().whole(), image, resizing: None }
    }
}

impl Canvas {
    pub fn size(&self) -> Size {
        self.resizing.map_or(self.window.size(), |(size, _)| size)
    }

    pub fn resize(&mut self, size: Size, interpolation: Interpolation) -> Result<()> {
        if size != self.size() {
            self.view()?;
            self.resizing = Some((size, interpolation));
        }
        Ok(())
    }

    pub fn resize_by(&mut self, size: Size, method: Method, random: &mut Random) -> Result<()> {
        self.resize(size, method.choose(self.size(), size, random))
    }

    pub fn resize_shorter_edge(&mut self, edge: usize, method: Method, random: &mut Random) -> Result<()> {
        let Size { width, height } = self.size();
        let shorter = width.min(height);
        self.resize_by(
            Size { width: edge * width / shorter, height: edge * height / shorter },
            method,
            random,
        )
    }

    pub fn crop(&mut self, rect: Rect) -> Result<()> {
        self.size().require_inside(rect)?;
        match self.resizing {
            Some((size, interpolation)) => {
                *self =
                    resize_and_crop(self.image.view().crop(self.window)?, size, rect, interpolation)?.into();
            }
            None => self.window = Rect { x: self.window.x + rect.x, y: self.window.y + rect.y, ..rect },
        }
        Ok(())
    }

    pub fn pad(&mut self, margins: Margins, fill: &[u8]) -> Result<()> {
        *self = add_border(self.view()?, margins, Border::Constant(fill))?.into();
        Ok(())
    }

    pub fn view(&mut self) -> Result<View<'_>> {
        self.crop(self.size().whole())?;
        self.image.view().crop(self.window)
    }

    pub fn image_mut(&mut self) -> Result<&mut Image> {
        if self.view()?.size() != self.image.size() {
            *self = self.view()?.to_image()?.into();
        }
        Ok(&mut self.image)
    }
}
