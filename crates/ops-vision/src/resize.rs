//! Changing the size of images, one axis at a time.

use mxrs_core::prelude::*;

use crate::image::{HEIGHT, WIDTH, infer_resized, one_float_dtype, range, require_images, size};
use crate::interpolation::{Beyond, taps};

#[derive(Choice, PartialEq)]
enum SizeRule {
    Size,
    #[param(name = "odd_scale")]
    OddScale,
    Like,
    #[param(name = "to_even_down")]
    ToEvenDown,
    #[param(name = "to_even_up")]
    ToEvenUp,
    #[param(name = "to_odd_down")]
    ToOddDown,
    #[param(name = "to_odd_up")]
    ToOddUp,
}

/// Resizes images by bilinear interpolation.
#[derive(Params)]
struct BilinearResize {
    /// The new height, unless there is a scale_height.
    #[param(default = 1)]
    height: usize,
    /// The new width, unless there is a scale_width.
    #[param(default = 1)]
    width: usize,
    /// The new height, as a multiple of the old.
    scale_height: Option<f64>,
    /// The new width, as a multiple of the old.
    scale_width: Option<f64>,
    /// Where the new size comes from: the parameters above (size); the scales, with an odd length n becoming
    /// (n - 1) * scale + 1 (odd_scale); the second input (like); or the old size, rounded to even or odd.
    #[param(default = "size")]
    mode: SizeRule,
    /// Line up the centres of the corner pixels, and not the images' edges.
    #[param(default = true)]
    align_corners: bool,
}

impl BilinearResize {
    fn new_length(&self, facts: &Facts<'_>, axis: usize) -> Result<Dim> {
        let (name, given, scale) = match axis {
            HEIGHT => ("the new height", self.height, self.scale_height),
            _ => ("the new width", self.width, self.scale_width),
        };
        // In double precision, 10 * 0.7 would fall short of 7.
        let scaled = |length: usize, scale: f64| (length as f32 * scale as f32) as usize;
        let old = facts.dim(In(0), axis);
        let new = match (&self.mode, scale) {
            (SizeRule::Like, _) => facts.dim(In(1), axis),
            (SizeRule::ToEvenDown, _) => old.map(|old| old - old % 2),
            (SizeRule::ToEvenUp, _) => old.map(|old| old + old % 2),
            (SizeRule::ToOddDown, _) => old.map(|old| old + old % 2 - 1),
            (SizeRule::ToOddUp, _) => old.map(|old| old - old % 2 + 1),
            (SizeRule::Size, None) => Some(given),
            (SizeRule::Size, Some(scale)) => old.map(|old| scaled(old, scale)),
            (SizeRule::OddScale, None) => bail!("the mode 'odd_scale' needs scale_height and scale_width"),
            (SizeRule::OddScale, Some(scale)) => {
                old.map(|old| scaled(old - old % 2, scale).saturating_add(old % 2))
            }
        };
        new.map(|new| size(name, new, 1)).transpose()
    }

    fn resize<'b>(&self, call: &Call<'b, '_>, images: Value<'b>, axis: usize) -> Value<'b> {
        let (old, new) = (images.dim(axis), call.output().shape[axis]);
        if old == new {
            return images;
        }
        let positions = range(call, new).cast(images.dtype());
        let sources = match new {
            1 => positions,
            _ if self.align_corners => positions * ((old - 1) as f64 / (new - 1) as f64),
            _ => (positions + 0.5) * (old as f64 / new as f64) - 0.5,
        };
        let [before, after] = taps(sources, old, Beyond::Edge)
            .map(|tap| images.take(axis, tap.index) * tap.weight.along(axis, 4));
        before + after
    }
}

impl Operator for BilinearResize {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.drop_input_if(self.mode != SizeRule::Like, "like");
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        one_float_dtype(facts)?;
        facts.inputs().try_for_each(|slot| require_images(facts, slot))?;
        infer_resized(facts, [self.new_length(facts, HEIGHT)?, self.new_length(facts, WIDTH)?])
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [data] = call.take();
        // Rows move whole, but columns pixel by pixel, so they move while there are fewest rows.
        let axes =
            if call.output().shape[HEIGHT] < data.dim(HEIGHT) { [HEIGHT, WIDTH] } else { [WIDTH, HEIGHT] };
        let resized = axes.into_iter().fold(data.widen(), |images, axis| self.resize(call, images, axis));
        Ok(values![resized.cast(data.dtype())])
    }
}

/// Averages over windows that are chosen to give images of the wanted size. Neighbours may overlap by a
/// pixel.
#[derive(Params)]
struct AdaptiveAvgPooling {
    /// The new height and width, or one number for both; 1 by default.
    #[param(default = "()")]
    output_size: Vec<usize>,
}

impl AdaptiveAvgPooling {
    fn new_size(&self) -> Result<[Dim; 2]> {
        let [height, width] = match self.output_size[..] {
            [] => [1, 1],
            [both] => [both, both],
            [height, width] => [height, width],
            _ => bail!("output_size is {:?}, but must have at most 2 entries", self.output_size),
        };
        Ok([Some(size("output_size", height, 1)?), Some(size("output_size", width, 1)?)])
    }
}

/// Window `i` covers the positions from `⌊i old / new⌋` up to `⌈(i + 1) old / new⌉`.
fn average_windows<'b>(call: &Call<'b, '_>, images: Value<'b>, axis: usize) -> Value<'b> {
    let (old, new, shape) = (images.dim(axis), call.output().shape[axis], images.shape());
    let windows = |images: Value<'b>, length| {
        images.reshape([&shape[..axis], &[new, length], &shape[axis + 1..]].concat().as_slice())
    };
    let means = if old.is_multiple_of(new) {
        windows(images, old / new).mean(&[axis + 1])
    } else {
        let (longest, scaled) = (old.div_ceil(new) + 1, range(call, new).along(axis, 5) * old as f64);
        let (start, end) = (scaled / new as f64, (scaled + (old + new - 1) as f64) / new as f64);
        let positions = start + range(call, longest).along(axis + 1, 5);
        let pixels = windows(images.take(axis, positions.minimum(end - 1.0)), longest);
        let is_inside = positions.less(end).cast(images.dtype());
        is_inside.select(pixels, 0.0).sum(&[axis + 1]) / (end - start).cast(images.dtype())
    };
    means.reshape(shape.with(axis, new))
}

impl Operator for AdaptiveAvgPooling {
    fn configure(&self, _ports: &mut Ports) -> Result<()> {
        self.new_size().map(drop)
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        one_float_dtype(facts)?;
        require_images(facts, In(0))?;
        infer_resized(facts, self.new_size()?)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [data] = call.take();
        let means = match call.output().shape[HEIGHT..] {
            [1, 1] => data.mean(&[HEIGHT, WIDTH]),
            _ => average_windows(call, average_windows(call, data.widen(), HEIGHT), WIDTH),
        };
        Ok(values![means.cast(data.dtype())])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        OpDef::of::<BilinearResize>("_contrib_BilinearResize2D", &["data", "like"]),
        OpDef::of::<AdaptiveAvgPooling>("_contrib_AdaptiveAvgPooling2D", &["data"]),
    ]
}
