//! Changes of colour, in place, to the pixels of a grey or RGB image. As in MXNet, they compute in `f32`.

use bytemuck::Pod;

/// BT.601.
const LUMA: [f32; 3] = [0.299, 0.587, 0.114];
/// The principal components of ImageNet's colours (Krizhevsky et al., 2012): each variance and direction.
const COMPONENTS: [(f32, [f32; 3]); 3] = [
    (55.46, [-0.5675, -0.5808, -0.5836]),
    (4.794, [0.7192, -0.0045, -0.6948]),
    (1.148, [0.4009, -0.8140, 0.4203]),
];

pub(crate) trait Level: Pod {
    fn get(self) -> f32;

    /// Bytes saturate, and round down.
    fn of(real: f32) -> Self;
}

macro_rules! levels {
    ($($type:ty),*) => {$(
        impl Level for $type {
            fn get(self) -> f32 {
                self as f32
            }

            fn of(real: f32) -> Self {
                real as Self
            }
        }
    )*};
}

levels!(u8, f32, f64);

#[derive(Clone, Copy)]
pub(crate) enum Change {
    Brightness,
    Contrast,
    Saturation,
    /// By whole turns of the colour wheel.
    Hue,
}

impl Change {
    pub fn apply<T: Level>(self, amount: f32, levels: &mut [T], is_grey: bool) {
        match self {
            Self::Brightness => map_levels(levels, |level| level * amount),
            Self::Contrast => {
                let shift = (1.0 - amount) * mean_grey(levels, is_grey);
                map_levels(levels, |level| level * amount + shift);
            }
            _ if is_grey => {}
            Self::Saturation => map_pixels(levels, |rgb| {
                let shift = (1.0 - amount) * luma(rgb);
                rgb.map(|level| level * amount + shift)
            }),
            Self::Hue => {
                let sixths = 6.0 * amount.rem_euclid(1.0);
                map_pixels(levels, |rgb| turned(rgb, sixths));
            }
        }
    }
}

/// Adds an amount of each principal component.
pub(crate) fn light<T: Level>(amounts: &[f32], levels: &mut [T], is_grey: bool) {
    let shifts: [f32; 3] = std::array::from_fn(|channel| {
        let shares = COMPONENTS.iter().map(|(variance, direction)| variance * direction[channel]);
        shares.zip(amounts).map(|(share, amount)| share * amount).sum()
    });
    if !is_grey {
        map_pixels(levels, |rgb| std::array::from_fn(|channel| rgb[channel] + shifts[channel]));
    }
}

fn map_levels<T: Level>(levels: &mut [T], change: impl Fn(f32) -> f32) {
    levels.iter_mut().for_each(|level| *level = T::of(change(level.get())));
}

fn map_pixels<T: Level>(levels: &mut [T], change: impl Fn([f32; 3]) -> [f32; 3]) {
    levels.as_chunks_mut().0.iter_mut().for_each(|pixel| *pixel = change(pixel.map(T::get)).map(T::of));
}

fn luma([red, green, blue]: [f32; 3]) -> f32 {
    red * LUMA[0] + green * LUMA[1] + blue * LUMA[2]
}

fn mean_grey<T: Level>(levels: &[T], is_grey: bool) -> f32 {
    fn mean(greys: impl ExactSizeIterator<Item = f32>) -> f32 {
        let count = greys.len() as f64;
        (greys.map(f64::from).sum::<f64>() / count) as f32
    }
    match is_grey {
        true => mean(levels.iter().map(|level| level.get())),
        false => mean(levels.as_chunks().0.iter().map(|pixel| luma(pixel.map(T::get)))),
    }
}

/// A pixel keeps its largest and smallest levels. Angles are in sixths of a turn, from 0 to 6.
#[inline]
fn turned([red, green, blue]: [f32; 3], by: f32) -> [f32; 3] {
    let (larger, smaller) =
        (|a: f32, b: f32| if a > b { a } else { b }, |a: f32, b: f32| if a < b { a } else { b });
    let most = larger(red, larger(green, blue));
    let chroma = most - smaller(red, smaller(green, blue));
    // Angles are multiplied by the chroma, so that grey needs no case of its own.
    let below_red = if most == green { blue - red + 2.0 * chroma } else { red - green + 4.0 * chroma };
    let angle = if most == red { green - blue } else { below_red } + by * chroma;
    [0.0, 2.0, 4.0].map(|primary| {
        let apart = (angle - primary * chroma).abs();
        let apart = smaller(apart, (apart - 6.0 * chroma).abs());
        let apart = smaller(apart, (angle - (primary + 12.0) * chroma).abs());
        most - larger(0.0, smaller(chroma, apart - chroma))
    })
}
