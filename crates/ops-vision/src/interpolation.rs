//! Linear interpolation between pixels, made of gathers, so that it differentiates in the coordinates too.

use mxrs_core::prelude::*;

/// What lies beyond the outermost pixels.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Beyond {
    Zeros,
    Edge,
}

/// One of the two pixels around a coordinate.
#[derive(Clone, Copy)]
pub(crate) struct Tap<'b> {
    /// Always within the axis.
    pub index: Value<'b>,
    pub weight: Value<'b>,
    /// Zero where the pixel is one of the zeros beyond the image.
    exists: Option<Value<'b>>,
}

/// The pixels before and after each coordinate, on an axis that is not empty.
pub(crate) fn taps(coordinate: Value<'_>, length: usize, beyond: Beyond) -> [Tap<'_>; 2] {
    let last = length as f64 - 1.0;
    let coordinate = if beyond == Beyond::Edge { coordinate.clamp(0.0, last) } else { coordinate };
    let before = coordinate.unary(UnaryOp::Floor);
    let fraction = coordinate - before;
    [(before, 1.0 - fraction), (before + 1.0, fraction)].map(|(pixel, weight)| Tap {
        index: pixel.cast(DType::I64).clamp(0.0, last),
        weight,
        exists: (beyond == Beyond::Zeros).then(|| within(pixel, 0.0, last)),
    })
}

/// One where the value is within the bounds, which are included; zero elsewhere.
pub(crate) fn within(value: Value<'_>, lowest: f64, highest: f64) -> Value<'_> {
    value.greater_equal(lowest) * value.less_equal(highest)
}

/// Interpolates at the points `(y, x)` of images of this size. `read` gives the pixels at row-major
/// positions.
pub(crate) fn bilinear<'b>(
    [y, x]: [Value<'b>; 2],
    [height, width]: [usize; 2],
    beyond: Beyond,
    read: impl Fn(Value<'b>) -> Value<'b>,
) -> Value<'b> {
    let columns = taps(x, width, beyond);
    let [top, bottom] = taps(y, height, beyond).map(|row| {
        let [left, right] = columns.map(|column| {
            let pixel = read(row.index * width as f64 + column.index);
            let exists = row.exists.zip(column.exists).map(|(row, column)| row * column);
            exists.map_or(pixel, |exists| exists.select(pixel, 0.0)) * (row.weight * column.weight)
        });
        left + right
    });
    top + bottom
}
