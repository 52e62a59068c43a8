//! Which pixels along one axis make each new pixel, and with what weights.

use std::ops::Range;

use mxrs_core::Result;

use crate::Interpolation;
use crate::buffer::zeros;
use crate::sample::FIXED_POINT_ONE;

/// The source's length, the result's, and the part of the result that is wanted.
pub(super) struct Axis {
    pub from: usize,
    pub to: usize,
    pub wanted: Range<usize>,
}

/// Each new pixel has `count` sources, which rise by at most one from each to the next.
pub(super) struct Taps {
    pub count: usize,
    pub sources: Vec<usize>,
    pub weights: Vec<f32>,
}

impl Axis {
    fn zoom(&self) -> f64 {
        self.to as f64 / self.from as f64
    }

    /// Not `from / to`: its last bit decides which pixel is nearest.
    fn step(&self) -> f64 {
        1.0 / self.zoom()
    }

    pub fn nearest(&self, position: usize) -> usize {
        ((position as f64 * self.step()) as usize).min(self.from - 1)
    }

    fn taps(&self, count: usize, fill: impl Fn(usize, &mut [usize], &mut [f32])) -> Result<Taps> {
        let length = self.wanted.len().saturating_mul(count);
        let (mut sources, mut weights) = (zeros(length)?, zeros(length)?);
        let each = sources.chunks_exact_mut(count).zip(weights.chunks_exact_mut(count));
        self.wanted
            .clone()
            .zip(each)
            .for_each(|(position, (sources, weights))| fill(position, sources, weights));
        Ok(Taps { count, sources, weights })
    }

    /// Samples at a point, without smoothing first. The edge pixels repeat for ever.
    pub fn interpolating(&self, mode: Interpolation, in_fixed_point: bool) -> Result<Taps> {
        self.taps(mode.taps(), |position, sources, weights| {
            let (pixel, fraction) = self.point(mode, position as f64);
            for (source, at) in sources.iter_mut().zip(pixel - mode.taps_before()..) {
                *source = at.clamp(0, self.from as i64 - 1) as usize;
            }
            for (weight, exact) in weights.iter_mut().zip(mode.weights(fraction)) {
                let rounded = (exact * FIXED_POINT_ONE).round_ties_even() / FIXED_POINT_ONE;
                *weight = if in_fixed_point { rounded } else { exact };
            }
        })
    }

    fn point(&self, mode: Interpolation, position: f64) -> (i64, f32) {
        if mode == Interpolation::Area {
            let pixel = (position * self.step()).floor();
            let overhang = (position + 1.0 - (pixel + 1.0) * self.zoom()) as f32;
            return (pixel as i64, overhang.max(0.0).fract());
        }
        let centre = ((position + 0.5) * self.step() - 0.5) as f32;
        (centre.floor() as i64, centre - centre.floor())
    }

    /// Weighs each source by how much of it the new pixel covers.
    pub fn averaging(&self) -> Result<Taps> {
        const NEGLIGIBLE: f64 = 1e-3;
        let count = self.from.div_ceil(self.to) + usize::from(!self.from.is_multiple_of(self.to));
        self.taps(count, |position, sources, weights| {
            let start = position as f64 * self.step();
            let end = (start + self.step()).min(self.from as f64);
            let (first, last) = ((start + NEGLIGIBLE) as usize, (end - NEGLIGIBLE) as usize);
            for (at, (source, weight)) in (first..).zip(sources.iter_mut().zip(weights)) {
                let covered = end.min(at as f64 + 1.0) - start.max(at as f64);
                *source = at.min(last);
                *weight = if at <= last { (covered / (end - start)) as f32 } else { 0.0 };
            }
        })
    }
}
