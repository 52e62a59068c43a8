//! Cropping and flipping.

use mxrs_core::prelude::*;

use crate::axes::Axes;

/// A rectangle of an image, or of each in a batch.
#[derive(Params)]
struct Crop {
    /// Its first column.
    x: usize,
    /// Its first row.
    y: usize,
    /// How many columns it has.
    width: usize,
    /// How many rows it has.
    height: usize,
}

impl Crop {
    fn rect(&self) -> mxrs_image::Rect {
        let Self { x, y, width, height } = *self;
        mxrs_image::Rect { x, y, width, height }
    }
}

impl Operator for Crop {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        let size = self.rect().size();
        ensure!(size.width > 0 && size.height > 0, "the width and height are {size}, but must be positive");
        let Some(axes) = Axes::infer(facts)? else { return facts.one_dtype() };
        axes.known_size(facts).map_or(Ok(()), |whole| whole.require_inside(self.rect()))?;
        axes.infer_resized(facts, Some(size))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [image] = call.take();
        let axes = Axes::of_rank(image.rank());
        let rows = image.slice_axis(axes.height, self.y..self.y + self.height);
        Ok(values![rows.slice_axis(axes.width, self.x..self.x + self.width)])
    }
}

#[derive(Params)]
struct NoParams {}

struct Flip {
    axis: fn(Axes) -> usize,
    is_random: bool,
}

impl Operator for Flip {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.all_alike()?;
        facts.set_rank(In(0), 3)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [image] = call.take();
        let axis = (self.axis)(Axes::of_rank(image.rank()));
        if !self.is_random {
            return Ok(values![image.reverse(axis)]);
        }
        let coin = call.random(Distribution::Uniform, &TensorType::new(DType::F64, [1; 3]));
        Ok(values![coin.less(0.5).select(image, image.reverse(axis))])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    let flip = |name, doc, axis: fn(Axes) -> usize, is_random| {
        OpDef::family(name, &["data"], doc, move |NoParams {}| Flip { axis, is_random })
    };
    vec![
        OpDef::of::<Crop>("_image_crop", &["data"]),
        flip("_image_flip_left_right", "Mirrors an image.", |axes| axes.width, false),
        flip("_image_flip_top_bottom", "Reverses an image's rows.", |axes| axes.height, false),
        flip("_image_random_flip_left_right", "Mirrors an image, half of the time.", |axes| axes.width, true),
        flip(
            "_image_random_flip_top_bottom",
            "Reverses an image's rows, half of the time.",
            |axes| axes.height,
            true,
        ),
    ]
}
