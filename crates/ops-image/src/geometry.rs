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

const ROWS: usize = 0;
const COLUMNS: usize = 1;

/// Reverses the order of pieces of this many bytes.
fn reverse_pieces(bytes: &mut [u8], piece: usize) {
    if piece == 3 {
        return bytes.as_chunks_mut::<3>().0.reverse();
    }
    let (front, back) = bytes.split_at_mut(bytes.len() / piece / 2 * piece);
    front.chunks_exact_mut(piece).zip(back.rchunks_exact_mut(piece)).for_each(|(a, b)| a.swap_with_slice(b));
}

struct Flip {
    axis: usize,
    is_random: bool,
}

impl Operator for Flip {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.all_alike()?;
        facts.set_rank(In(0), 3)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [image] = call.take();
        let (axis, coin) = (self.axis, TensorType::new(DType::F64, [1; 3]));
        let coin =
            if self.is_random { call.random(Distribution::Uniform, &coin) } else { call.full(1, &coin) };
        // A strided copy is several times slower, with only three channels in a row.
        let piece = image.shape()[axis + 1..].iter().product::<usize>() * image.dtype().size();
        let line = piece * image.dim(axis);
        let flip = move |host: &mut Host<'_>| {
            let bytes = host.output::<u8>(0);
            bytes.copy_from_slice(host.input(0));
            if host.input::<f64>(1)[0] >= 0.5 {
                bytes.chunks_exact_mut(line).for_each(|line| reverse_pieces(line, piece));
            }
            Ok(())
        };
        let flipped = call.host(&[image, coin], &[image.tensor_type()], flip)[0];
        Ok(values![flipped.with_gradient(&[image], &[coin], move |backward| {
            let [coin] = backward.saved();
            values![coin.less(0.5).select(backward.gradient, backward.gradient.reverse(axis))]
        })])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    let flip = |name, doc, axis, is_random| {
        OpDef::family(name, &["data"], doc, move |NoParams {}| Flip { axis, is_random })
    };
    vec![
        OpDef::of::<Crop>("_image_crop", &["data"]),
        flip("_image_flip_left_right", "Mirrors an image.", COLUMNS, false),
        flip("_image_flip_top_bottom", "Reverses an image's rows.", ROWS, false),
        flip("_image_random_flip_left_right", "Mirrors an image, half of the time.", COLUMNS, true),
        flip("_image_random_flip_top_bottom", "Reverses an image's rows, half of the time.", ROWS, true),
    ]
}
