//! Sliding windows, by their definition.

use mxrs_core::{DType, Layout, TensorType, Window};

use crate::harness::{Dice, indices};

pub struct Slide {
    pub window: Window,
    pub x_lens: Vec<usize>,
    pub y_lens: Vec<usize>,
}

/// A tap of a window that is inside `x`, with pixels and taps numbered in row-major order.
pub struct Link {
    pub tap: usize,
    pub x_pixel: usize,
}

impl Slide {
    /// Any number of windows, wherever they fall.
    pub fn any(dice: &mut Dice) -> Self {
        let rank = dice.pick(&[1, 2, 2, 3]);
        let longest = [40, 9, 4][rank - 1];
        let mut per_axis = |choices: &[usize]| (0..rank).map(|_| dice.pick(choices)).collect();
        let window = Window {
            size: per_axis(&[1, 1, 2, 3, 3, 5]),
            stride: per_axis(&[1, 1, 1, 2, 2, 3, 4]),
            dilation: per_axis(&[1, 1, 1, 2, 3, 6]),
            padding: per_axis(&[0, 0, 1, 1, 2, 7]),
        };
        let mut lens =
            || (0..rank).map(|_| if dice.one_in(40) { 0 } else { dice.between(1, longest) }).collect();
        Self { window, x_lens: lens(), y_lens: lens() }
    }

    /// Two axes, with as many windows as fit.
    pub fn plane(x_lens: [usize; 2], size: usize, stride: usize, padding: usize) -> Self {
        let [size_of, stride_of, dilation, padding_of] =
            [size, stride, 1, padding].map(|value| [value; 2][..].into());
        let window = Window { size: size_of, stride: stride_of, dilation, padding: padding_of };
        Self {
            window,
            x_lens: x_lens.into(),
            y_lens: x_lens.map(|len| (len + 2 * padding - size) / stride + 1).into(),
        }
    }

    /// The layouts of `x` and `y`.
    pub fn images(&self, dtype: DType, batch: usize, channels: [usize; 2]) -> [Layout; 2] {
        [(channels[0], &self.x_lens), (channels[1], &self.y_lens)].map(|(channels, lens)| {
            Layout::channels_last(&TensorType::new(dtype, &[&[batch, channels], &lens[..]].concat()[..]))
        })
    }

    /// For each pixel of `y`, in all images.
    pub fn links(&self, batch: usize) -> Vec<Vec<Link>> {
        let Window { size, stride, dilation, padding } = &self.window;
        let taps = indices(size);
        let links_of = |y: Vec<usize>| {
            let x_pixel = |tap: &Vec<usize>| {
                self.x_lens.iter().enumerate().try_fold(y[0], |pixel, (axis, &len)| {
                    let position = (y[axis + 1] * stride[axis] + tap[axis] * dilation[axis])
                        .checked_sub(padding[axis])?;
                    (position < len).then(|| pixel * len + position)
                })
            };
            taps.iter()
                .enumerate()
                .filter_map(|(tap, index)| Some(Link { tap, x_pixel: x_pixel(index)? }))
                .collect()
        };
        indices(&[&[batch], &self.y_lens[..]].concat()).into_iter().map(links_of).collect()
    }
}
