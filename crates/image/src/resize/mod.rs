//! Resizing. Pixel centres line up, and only `Area` smooths before it shrinks.

mod filter;
mod taps;

use mxrs_core::Result;
use rten_simd::SimdOp;

use self::filter::Filter;
use self::taps::Axis;
use crate::{Image, Interpolation, Rect, Sample, Size, View};

pub fn resize<T: Sample>(source: View<'_, T>, size: Size, mode: Interpolation) -> Result<Image<T>> {
    resize_and_crop(source, size, size.whole(), mode)
}

/// A rectangle of the resized image, without the work for the rest.
pub fn resize_and_crop<T: Sample>(
    source: View<'_, T>,
    size: Size,
    crop: Rect,
    mode: Interpolation,
) -> Result<Image<T>> {
    let mut image = Image::black(crop.size(), source.channels())?;
    resize_into(source, size, crop, mode, image.pixels_mut())?;
    Ok(image)
}

/// Writes what [`resize_and_crop`] gives.
pub fn resize_into<T: Sample>(
    source: View<'_, T>,
    size: Size,
    crop: Rect,
    mode: Interpolation,
    result: &mut [T],
) -> Result<()> {
    size.require_inside(crop)?;
    crop.size().require_samples(source.channels(), result.len())?;
    let rows = result.chunks_exact_mut(crop.width * source.channels());
    if size == source.size() {
        rows.zip(source.crop(crop)?.rows()).for_each(|(to, from)| to.copy_from_slice(from));
        return Ok(());
    }
    let x = Axis { from: source.width(), to: size.width, wanted: crop.x..crop.x + crop.width };
    let y = Axis { from: source.height(), to: size.height, wanted: crop.y..crop.y + crop.height };
    if mode == Interpolation::Nearest {
        let channels = 0..source.channels();
        let columns = x.wanted.clone().map(|column| x.nearest(column) * channels.len());
        let picks: Vec<_> = columns.flat_map(|start| channels.clone().map(move |i| start + i)).collect();
        for (row, position) in rows.zip(y.wanted.clone()) {
            let from = source.row(y.nearest(position));
            row.iter_mut().zip(&picks).for_each(|(sample, &pick)| *sample = from[pick]);
        }
        return Ok(());
    }
    // Halving is the same in both modes, except for how OpenCV rounds.
    let halves = x.from == 2 * x.to && y.from == 2 * y.to;
    let mode = if mode == Interpolation::Area && halves { Interpolation::Linear } else { mode };
    let averages = mode == Interpolation::Area && x.to <= x.from && y.to <= y.from;
    let taps = |axis: Axis| if averages { axis.averaging() } else { axis.interpolating(mode, T::IS_BYTE) };
    Filter { source, across: taps(x)?, down: taps(y)?, blends: !averages && mode.taps() == 2, result }
        .dispatch()
}
