//! Resizing.

use mxrs_core::prelude::*;
use mxrs_image::{Interpolation, Sample, Size, View, resize_into};

use crate::axes::Axes;
use crate::levels::working_dtype;

/// An image at another size.
#[derive(Params)]
struct ResizeOne {
    /// The new width.
    w: usize,
    /// The new height.
    h: usize,
    /// 0 for the nearest pixel, 1 for linear interpolation, 2 for cubic, 3 for the area's mean, 4 for Lanczos.
    #[param(default = 1)]
    interp: i64,
}

/// An image, or each in a batch, at another size.
#[derive(Params)]
struct Resize {
    /// The new width and height, or one length for both.
    #[param(default = "[]")]
    size: Vec<usize>,
    /// Whether a single length is that of the shorter side, with the longer in proportion.
    #[param(default = false)]
    keep_ratio: bool,
    /// 0 for the nearest pixel, 1 for linear interpolation, 2 for cubic, 3 for the area's mean, 4 for Lanczos.
    #[param(default = 1)]
    interp: i64,
}

impl Resize {
    fn new_size(&self, old: Option<Size>) -> Result<Option<Size>> {
        ensure!(!self.size.contains(&0), "the size is {:?}, but must be positive", self.size);
        ensure!(old.is_none_or(|old| old.width > 0 && old.height > 0), "the image has no pixels");
        Ok(match self.size[..] {
            [side] if self.keep_ratio => old.map(|Size { width, height }| {
                let scaled = |length: usize| length.saturating_mul(side) / width.min(height);
                Size { width: scaled(width), height: scaled(height) }
            }),
            [side] => Some(Size { width: side, height: side }),
            [width, height] => Some(Size { width, height }),
            _ => bail!("size has {} entries, but must have 1 or 2", self.size.len()),
        })
    }
}

impl Operator for Resize {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        let Some(axes) = Axes::infer(facts)? else { return facts.one_dtype() };
        let size = self.new_size(axes.known_size(facts))?;
        axes.infer_resized(facts, size)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let (dtype, axes) = (call.output().dtype, Axes::of_rank(call.inputs[0].rank()));
        let job = Job {
            from: axes.size(&call.inputs[0].shape()),
            to: axes.size(&call.output().shape),
            channels: call.inputs[0].dim(axes.channel),
            mode: Interpolation::from_code(self.interp)?,
        };
        let working = working_dtype(dtype);
        let run = move |host: &mut Host<'_>| match working {
            DType::U8 => job.run::<u8>(host),
            DType::F32 => job.run::<f32>(host),
            _ => job.run::<f64>(host),
        };
        let result = TensorType::new(working, call.output().shape.clone());
        let resized = call.host(&[call.inputs[0].cast(working)], &[result], run)[0];
        let is_rounded = working == DType::F64 && dtype != DType::F64;
        Ok(values![if is_rounded { resized.unary(UnaryOp::Round) } else { resized }.cast(dtype)])
    }
}

#[derive(Clone, Copy)]
struct Job {
    from: Size,
    to: Size,
    channels: usize,
    mode: Interpolation,
}

impl Job {
    fn run<T: Sample>(self, host: &mut Host<'_>) -> Result<()> {
        let Self { from, to, channels, mode } = self;
        let sources = host.input::<T>(0).chunks_exact(from.samples(channels)?);
        let results = host.output::<T>(0).chunks_exact_mut(to.samples(channels)?);
        host.for_each(sources.zip(results), |(source, result)| {
            resize_into(View::new(from, channels, source)?, to, to.whole(), mode, result)
        })
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    let one = |ResizeOne { w, h, interp }| Resize { size: vec![w, h], keep_ratio: false, interp };
    vec![
        OpDef::family("_cvimresize", &["src"], ResizeOne::DOC, one),
        OpDef::of::<Resize>("_image_resize", &["data"]),
    ]
}
