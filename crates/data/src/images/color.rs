//! Changes of colour, rounded after each step as OpenCV rounds them. Images have 1, 3 or 4 channels.

use mxrs_image::Image;

/// ImageNet's principal components, a column each, and their weights.
const COMPONENTS: [[f32; 3]; 3] =
    [[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]];
const WEIGHTS: [f32; 3] = [55.46, 4.794, 1.148];

/// A full turn of hue, which OpenCV fits into a byte.
const TURN: i32 = 180;

/// Rounds ties to even, without the call that `round_ties_even` is on a baseline x86-64.
fn level(value: f32) -> u8 {
    (value.clamp(0.0, 255.0) + 2f32.powi(23)).to_bits() as u8
}

fn map_levels(image: &mut Image, map: impl Fn(f32) -> f32) {
    image.pixels_mut().iter_mut().for_each(|sample| *sample = level(map(f32::from(*sample))));
}

/// Leaves alpha alone, and takes a grey pixel as three equal channels.
fn map_colors(image: &mut Image, map: impl Fn([u8; 3]) -> [u8; 3]) {
    match image.channels() {
        1 => image.pixels_mut().iter_mut().for_each(|sample| *sample = map([*sample; 3])[1]),
        3 => image.pixels_mut().as_chunks_mut().0.iter_mut().for_each(|pixel| *pixel = map(*pixel)),
        _ => {
            for [red, green, blue, _] in image.pixels_mut().as_chunks_mut().0 {
                [*red, *green, *blue] = map([*red, *green, *blue]);
            }
        }
    }
}

/// The original gives red the weight of blue, and blue that of red. Models were trained on that.
fn grey([red, green, blue]: [u8; 3]) -> u32 {
    (1868 * u32::from(red) + 9617 * u32::from(green) + 4899 * u32::from(blue) + (1 << 13)) >> 14
}

pub(super) fn scale_brightness(image: &mut Image, factor: f32) {
    map_levels(image, |sample| sample * factor);
}

pub(super) fn scale_contrast(image: &mut Image, factor: f32) {
    let pixels = image.pixels().chunks_exact(image.channels());
    let count = pixels.len();
    let total: u64 =
        pixels.map(|pixel| u64::from(grey(*pixel.first_chunk().unwrap_or(&[pixel[0]; 3])))).sum();
    let offset = (1.0 - factor) * (total as f64 / count as f64) as f32;
    map_levels(image, |sample| sample * factor + offset);
}

pub(super) fn scale_saturation(image: &mut Image, factor: f32) {
    map_colors(image, |pixel| {
        let offset = (1.0 - factor) * grey(pixel) as f32;
        pixel.map(|sample| level(f32::from(sample) * factor + offset))
    });
}

pub(super) fn add_principal_components(image: &mut Image, amounts: [f32; 3]) {
    let shifts =
        COMPONENTS.map(|row| (0..3).map(|part| WEIGHTS[part] * row[part] * amounts[part]).sum::<f32>());
    let steps = shifts.map(|shift| shift.floor().clamp(-255.0, 255.0) as i16);
    map_colors(image, |pixel| {
        std::array::from_fn(|at| (i16::from(pixel[at]) + steps[at]).clamp(0, 255) as u8)
    });
}

/// Hue stops at either end of its range, and does not wrap.
pub(super) fn shift_hsl(image: &mut Image, hue: i32, saturation: i32, lightness: i32) {
    let shifted = |old: u8, shift: i32, most: i32| i32::from(old).saturating_add(shift).clamp(0, most) as f32;
    let saturation = if image.channels() == 1 { 0 } else { saturation };
    map_colors(image, |pixel| {
        let [h, s, l] = to_hsl(pixel);
        from_hsl(shifted(h, hue, TURN), shifted(s, saturation, 255), shifted(l, lightness, 255))
    });
}

fn to_hsl(pixel: [u8; 3]) -> [u8; 3] {
    let [red, green, blue] = pixel.map(|sample| f32::from(sample) * (1.0 / 255.0));
    let (high, low) = (red.max(green).max(blue), red.min(green).min(blue));
    let (chroma, lightness) = (high - low, (high + low) * 0.5);
    if chroma == 0.0 {
        return [0, 0, level(lightness * 255.0)];
    }
    let saturation = chroma / if lightness < 0.5 { high + low } else { 2.0 - high - low };
    let (towards, primary) = match high {
        _ if high == red => (green - blue, 0.0),
        _ if high == green => (blue - red, 120.0),
        _ => (red - green, 240.0),
    };
    let degrees = towards * (60.0 / chroma) + primary;
    let degrees = if degrees < 0.0 { degrees + 360.0 } else { degrees };
    [degrees * 0.5, saturation * 255.0, lightness * 255.0].map(level)
}

fn from_hsl(hue: f32, saturation: f32, lightness: f32) -> [u8; 3] {
    let reach = saturation * (1.0 / 255.0) * lightness.min(255.0 - lightness);
    // In twelfths of a turn from where each channel is strongest.
    [0.0, 8.0, 4.0].map(|phase: f32| {
        let turned = phase + hue * (12.0 / TURN as f32);
        let turned = if turned >= 12.0 { turned - 12.0 } else { turned };
        level(lightness - reach * (turned - 3.0).min(9.0 - turned).clamp(-1.0, 1.0))
    })
}
