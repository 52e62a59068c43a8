//! Changes of colour, rounded after each step as OpenCV rounds them. Images have 1, 3 or 4 channels.

use mxrs_image::Image;

/// ImageNet's principal components, a column each, and their weights.
const COMPONENTS: [[f32; 3]; 3] =
    [[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]];
const WEIGHTS: [f32; 3] = [55.46, 4.794, 1.148];

/// A full turn of hue, which OpenCV fits into a byte.
const TURN: f32 = 180.0;

/// Adding this to a small positive number rounds it, ties to even, and leaves it in the low bits. On a
/// baseline x86-64, `round_ties_even` is a call.
const ROUNDER: f32 = (1 << 23) as f32;

/// Pixels are split into planes of this length, on which the compiler vectorises.
const RUN: usize = 64;

#[inline(always)]
fn rounded(value: f32) -> f32 {
    (value + ROUNDER) - ROUNDER
}

#[inline(always)]
fn level(value: f32) -> u8 {
    (value.clamp(0.0, 255.0) + ROUNDER).to_bits() as u8
}

fn map_levels(image: &mut Image, map: impl Fn(f32) -> f32) {
    image.pixels_mut().iter_mut().for_each(|sample| *sample = level(map(f32::from(*sample))));
}

/// Leaves alpha alone, and takes a grey pixel as three equal channels, of which it keeps green.
fn map_colors(image: &mut Image, map: impl Fn([f32; 3]) -> [f32; 3]) {
    let channels = image.channels();
    let [red_at, green_at, blue_at] = if channels == 1 { [0; 3] } else { [0, 1, 2] };
    let [mut reds, mut greens, mut blues] = [[0u8; RUN]; 3];
    for run in image.pixels_mut().chunks_mut(RUN * channels) {
        for (pixel, at) in run.chunks_exact(channels).zip(0..RUN) {
            (reds[at], greens[at], blues[at]) = (pixel[red_at], pixel[green_at], pixel[blue_at]);
        }
        for at in 0..RUN {
            let [red, green, blue] = map([reds[at].into(), greens[at].into(), blues[at].into()]);
            (reds[at], greens[at], blues[at]) = (level(red), level(green), level(blue));
        }
        for (pixel, at) in run.chunks_exact_mut(channels).zip(0..RUN) {
            (pixel[red_at], pixel[blue_at], pixel[green_at]) = (reds[at], blues[at], greens[at]);
        }
    }
}

/// The original gives red the weight of blue, and blue that of red. Models were trained on that.
#[inline(always)]
fn grey([red, green, blue]: [f32; 3]) -> f32 {
    // The half makes ties round up.
    rounded((1868.0 * red + 9617.0 * green + 4899.0 * blue + 0.5) / 16384.0)
}

pub(super) fn scale_brightness(image: &mut Image, factor: f32) {
    map_levels(image, |sample| sample * factor);
}

pub(super) fn scale_contrast(image: &mut Image, factor: f32) {
    let pixels = image.pixels().chunks_exact(image.channels());
    let count = pixels.len();
    let colors = pixels.map(|pixel| pixel.first_chunk().unwrap_or(&[pixel[0]; 3]).map(f32::from));
    let total: u64 = colors.map(|color| u64::from(level(grey(color)))).sum();
    let offset = (1.0 - factor) * (total as f64 / count as f64) as f32;
    map_levels(image, |sample| sample * factor + offset);
}

pub(super) fn scale_saturation(image: &mut Image, factor: f32) {
    map_colors(image, |[red, green, blue]| {
        let offset = (1.0 - factor) * grey([red, green, blue]);
        [red * factor + offset, green * factor + offset, blue * factor + offset]
    });
}

pub(super) fn add_principal_components(image: &mut Image, amounts: [f32; 3]) {
    let shift = |row: [f32; 3]| (0..3).map(|part| WEIGHTS[part] * row[part] * amounts[part]).sum::<f32>();
    let steps = COMPONENTS.map(|row| shift(row).floor());
    map_colors(image, |[red, green, blue]| [red + steps[0], green + steps[1], blue + steps[2]]);
}

/// Hue stops at either end of its range, and does not wrap.
pub(super) fn shift_hsl(image: &mut Image, hue: i32, saturation: i32, lightness: i32) {
    let saturation = if image.channels() == 1 { 0 } else { saturation };
    let [hue, saturation, lightness] = [hue, saturation, lightness].map(|shift| shift as f32);
    let shifted = |old: f32, shift: f32, most: f32| (rounded(old) + shift).clamp(0.0, most);
    map_colors(image, |pixel| {
        let [h, s, l] = to_hsl(pixel);
        from_hsl(shifted(h, hue, TURN), shifted(s, saturation, 255.0), shifted(l, lightness, 255.0))
    });
}

// `f32::max` and `f32::min` mind NaN, which takes more instructions.
#[inline(always)]
fn larger(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

#[inline(always)]
fn smaller(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}

#[inline(always)]
fn to_hsl([red, green, blue]: [f32; 3]) -> [f32; 3] {
    let (red, green, blue) = (red * (1.0 / 255.0), green * (1.0 / 255.0), blue * (1.0 / 255.0));
    let (high, low) = (larger(larger(red, green), blue), smaller(smaller(red, green), blue));
    let (chroma, lightness) = (high - low, (high + low) * 0.5);
    // For grey, zero is divided by this.
    let saturation = chroma / larger(smaller(high + low, 2.0 - high - low), f32::EPSILON);
    let (towards, primary) = if high == green { (blue - red, 120.0) } else { (red - green, 240.0) };
    let (towards, primary) = if high == red { (green - blue, 0.0) } else { (towards, primary) };
    let degrees = towards * (60.0 / larger(chroma, f32::EPSILON)) + primary;
    let degrees = degrees + if degrees < 0.0 { 360.0 } else { 0.0 };
    [degrees * 0.5, saturation * 255.0, lightness * 255.0]
}

#[inline(always)]
fn from_hsl(hue: f32, saturation: f32, lightness: f32) -> [f32; 3] {
    let reach = saturation * (1.0 / 255.0) * smaller(lightness, 255.0 - lightness);
    // In twelfths of a turn from where each channel is strongest.
    let channel = |phase: f32| {
        let turned = phase + hue * (12.0 / TURN);
        let turned = turned - if turned >= 12.0 { 12.0 } else { 0.0 };
        lightness - reach * smaller(turned - 3.0, 9.0 - turned).clamp(-1.0, 1.0)
    };
    [channel(0.0), channel(8.0), channel(4.0)]
}
