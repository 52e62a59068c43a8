//! Winograd's method for 3×3 filters with stride one: a tile of 4×4 outputs takes 36 multiplications instead
//! of 144, and one of 2×2 takes 16 instead of 36. The transformed filters are larger by 36 or 16 to 9.

mod filters;
mod forward;
mod gradient;
mod tiling;
mod transform;

use mxrs_core::{Compiled, ConvRole, KernelCall};

use self::gradient::Gradient;
use self::tiling::Images;
use crate::isa::is_intel_with_avx512;
use crate::lanes::Lanes;
use crate::matmul::epilogue::EpilogueOperands;
use crate::matmul::weights::Weights;
use crate::window::{Axis, Geometry};

/// With fewer channels, the transforms cost more than they save.
const FEWEST_CHANNELS: usize = 32;

/// Costs, in multiplications: of transforming one value of an image, and of transforming one weight.
const IMAGE_COST: f64 = 12.0;
const FILTER_COST: f64 = 18.0;

/// The same of fetching one weight from memory. A Xeon core has twice the arithmetic for its bandwidth.
fn fetch_cost() -> f64 {
    if is_intel_with_avx512() { 26.0 } else { 14.0 }
}

/// Not for `f64`, which is asked for when accuracy matters most.
pub const fn suits<L: Lanes>() -> bool {
    size_of::<L::Item>() == size_of::<f32>()
}

/// A convolution that is quicker by this method.
pub struct Problem {
    batch: usize,
    input: Images,
    output: Images,
    is_adjoint: bool,
    has_large_tiles: bool,
}

impl Problem {
    /// `geometry` must have one group.
    pub fn new(geometry: &Geometry, role: ConvRole, steady_weights: bool) -> Option<Self> {
        let Geometry { batch, x_channels, y_channels, axes: [depth, height, width] } = *geometry;
        let fits = |axis: &Axis| {
            (axis.size, axis.stride) == (3, 1)
                && axis.dilation <= axis.x_len
                && axis.padding <= 2 * axis.dilation
        };
        // The frames of a video are just more images, to filters that see one at a time.
        let is_flat =
            depth == Axis { x_len: depth.x_len, y_len: depth.x_len, dilation: depth.dilation, ..Axis::POINT };
        if !(is_flat && fits(&height) && fits(&width) && x_channels.min(y_channels) >= FEWEST_CHANNELS) {
            return None;
        }
        let (batch, axes) = (batch * depth.x_len, [height, width]);
        let (spacings, margins) = (axes.map(|axis| axis.dilation), [0, 0]);
        let x = Images { lens: axes.map(|axis| axis.x_len), channels: x_channels, spacings, margins };
        let y = Images { lens: axes.map(|axis| axis.y_len), channels: y_channels, spacings, margins };
        let is_adjoint = role == ConvRole::Data;
        let (input, output) = match is_adjoint {
            false => (Images { margins: axes.map(|axis| axis.padding as isize), ..x }, y),
            true => {
                (Images { margins: axes.map(|axis| (2 * axis.dilation - axis.padding) as isize), ..y }, x)
            }
        };

        // For one pair of channels. Steady weights arrive during the arithmetic; others are transformed.
        let fetch_cost = fetch_cost();
        let with_weights = |arithmetic: f64, weights: f64| match steady_weights {
            true => arithmetic.max(weights * fetch_cost),
            false => arithmetic + weights * FILTER_COST,
        };
        let links =
            |axis: &Axis| axis.forward_by_tap().iter().map(|tap| tap.outputs.count as f64).sum::<f64>();
        let direct = with_weights(batch as f64 * links(&height) * links(&width), 9.0);
        let [small, large] = [2, 4].map(|tile| {
            let tiles =
                output.tile_counts(tile).iter().fold(batch as f64, |tiles, &count| tiles * count as f64);
            let points = ((tile + 2) * (tile + 2)) as f64;
            let transforms = IMAGE_COST / x_channels as f64 + IMAGE_COST / y_channels as f64;
            // Its short products run about a tenth below the speed of long ones.
            with_weights(points * tiles * (1.1 + transforms), points)
        });
        (small.min(large) < direct && is_allowed()).then_some(Self {
            batch,
            input,
            output,
            is_adjoint,
            has_large_tiles: large < small,
        })
    }

    /// For [`ConvRole::Forward`] and [`ConvRole::Data`].
    pub fn compile<L: Lanes>(
        &self,
        lanes: L,
        weights: Weights,
        epilogue: EpilogueOperands,
        call: &KernelCall<'_>,
    ) -> Compiled {
        match self.has_large_tiles {
            true => forward::compile::<L, 4>(lanes, self, weights, epilogue, call),
            false => forward::compile::<L, 2>(lanes, self, weights, epilogue, call),
        }
    }

    /// For [`ConvRole::Filter`].
    pub fn compile_gradient<L: Lanes>(&self, lanes: L, call: &KernelCall<'_>) -> Compiled {
        match self.has_large_tiles {
            true => super::gradient::compile(lanes, Gradient::<L, 4>::new(self), call),
            false => super::gradient::compile(lanes, Gradient::<L, 2>::new(self), call),
        }
    }
}

/// The method rounds a few times worse than direct summation, and spreads an infinity or a NaN over a tile.
fn is_allowed() -> bool {
    std::env::var_os("MXNET_CPU_WINOGRAD").is_none_or(|value| value != "0")
}
