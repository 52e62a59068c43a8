//! Changes of colour. Each takes a grey or RGB image of real numbers, and an amount that has one element.

use mxrs_core::prelude::*;

const CHANNEL: usize = 2;
/// BT.601.
const LUMA: [f64; 3] = [0.299, 0.587, 0.114];
/// The principal components of ImageNet's colours (Krizhevsky et al., 2012): each variance and direction.
const COMPONENTS: [(f64, [f64; 3]); 3] = [
    (55.46, [-0.5675, -0.5808, -0.5836]),
    (4.794, [0.7192, -0.0045, -0.6948]),
    (1.148, [0.4009, -0.8140, 0.4203]),
];

pub(crate) fn as_real(image: Value<'_>) -> Value<'_> {
    if image.dtype() == DType::F64 { image } else { image.cast(DType::F32) }
}

/// Bytes saturate, and integers round towards zero.
pub(crate) fn as_pixels(real: Value<'_>, dtype: DType) -> Value<'_> {
    if dtype == DType::U8 { real.clamp(0.0, 255.0) } else { real }.cast(dtype)
}

/// A vector in the image's dtype.
pub(crate) fn per_channel<'b>(image: Value<'b>, numbers: &[f64]) -> Value<'b> {
    let entry = TensorType::new(image.dtype(), [1]);
    Value::concat(&numbers.iter().map(|&number| image.builder().full(number, &entry)).collect::<Vec<_>>(), 0)
}

fn is_grey(image: Value<'_>) -> bool {
    image.dim(CHANNEL) == 1
}

fn channels(image: Value<'_>) -> [Value<'_>; 3] {
    [0, 1, 2].map(|channel| image.slice_axis(CHANNEL, channel..channel + 1))
}

fn luma(image: Value<'_>) -> Value<'_> {
    if is_grey(image) {
        return image;
    }
    let [red, green, blue] = channels(image);
    red * LUMA[0] + green * LUMA[1] + blue * LUMA[2]
}

pub(crate) fn brightness<'b>(image: Value<'b>, factor: Value<'b>) -> Value<'b> {
    image * factor
}

pub(crate) fn contrast<'b>(image: Value<'b>, factor: Value<'b>) -> Value<'b> {
    image * factor + luma(image).mean(&[0, 1]) * (1.0 - factor)
}

pub(crate) fn saturation<'b>(image: Value<'b>, factor: Value<'b>) -> Value<'b> {
    if is_grey(image) { image } else { image * factor + luma(image) * (1.0 - factor) }
}

/// Turns the colour wheel. Each pixel keeps its largest and smallest levels.
pub(crate) fn hue<'b>(image: Value<'b>, turns: Value<'b>) -> Value<'b> {
    if is_grey(image) {
        return image;
    }
    let [red, green, blue] = channels(image);
    let most = red.maximum(green).maximum(blue);
    let chroma = most - red.minimum(green).minimum(blue);
    // The angle is in sixths of a turn, from red.
    let below_red = most.equal(green).select(blue - red + chroma * 2.0, red - green + chroma * 4.0);
    let scaled_angle = most.equal(red).select(green - blue, below_red);
    let angle = scaled_angle / chroma.greater(0.0).select(chroma, 1.0) + turns * 6.0;
    let levels = [5.0, 3.0, 1.0].map(|phase| {
        let angle = angle + phase;
        let within_turn = angle - (angle / 6.0).unary(UnaryOp::Floor) * 6.0;
        most - chroma * within_turn.minimum(4.0 - within_turn).clamp(0.0, 1.0)
    });
    Value::concat(&levels, CHANNEL)
}

/// Adds an amount of each principal component.
pub(crate) fn lighting<'b>(image: Value<'b>, amounts: [Value<'b>; 3]) -> Value<'b> {
    if is_grey(image) {
        return image;
    }
    let [first, second, third] = [0, 1, 2].map(|i| {
        let (variance, direction) = COMPONENTS[i];
        per_channel(image, &direction.map(|share| share * variance)) * amounts[i]
    });
    image + (first + second + third).along(CHANNEL, 3)
}
