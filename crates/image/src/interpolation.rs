//! The interpolation modes and their filters.

use std::f64::consts::PI;

use mxrs_core::{Result, bail};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Interpolation {
    Nearest,
    Linear,
    Cubic,
    /// The mean of the pixels covered when shrinking; sharp edges when enlarging.
    Area,
    Lanczos,
}

pub(crate) const MOST_TAPS: usize = 8;

impl Interpolation {
    /// By OpenCV's numbers.
    pub fn from_code(code: i64) -> Result<Self> {
        Ok(match code {
            0 => Self::Nearest,
            // 5 is INTER_LINEAR_EXACT, which differs only in its rounding.
            1 | 5 => Self::Linear,
            2 => Self::Cubic,
            3 => Self::Area,
            4 => Self::Lanczos,
            _ => bail!(
                "the interpolation is {code}, but must be 0 (nearest), 1 (linear), 2 (cubic), 3 (area) or 4 (Lanczos)"
            ),
        })
    }

    /// How many pixels along one axis make a new one.
    pub(crate) fn taps(self) -> usize {
        match self {
            Self::Nearest => 1,
            Self::Linear | Self::Area => 2,
            Self::Cubic => 4,
            Self::Lanczos => MOST_TAPS,
        }
    }

    /// How many of them come before the pixel at or just before the point.
    pub(crate) fn taps_before(self) -> i64 {
        (self.taps() as i64 - 1) / 2
    }

    /// Their weights, for a point this far beyond a pixel.
    pub(crate) fn weights(self, fraction: f32) -> [f32; MOST_TAPS] {
        let mut weights = [0.0; MOST_TAPS];
        for (weight, tap) in weights[..self.taps()].iter_mut().zip(-self.taps_before()..) {
            *weight = self.filter((tap as f64 - f64::from(fraction)).abs());
        }
        let total: f64 = weights.iter().sum();
        weights.map(|weight| (weight / total) as f32)
    }

    fn filter(self, distance: f64) -> f64 {
        // Keys' cubic convolution, with the slope that OpenCV chose.
        const SLOPE: f64 = -0.75;
        let sinc = |x: f64| if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) };
        match self {
            Self::Nearest => 1.0,
            Self::Linear | Self::Area => 1.0 - distance,
            Self::Cubic if distance <= 1.0 => {
                ((SLOPE + 2.0) * distance - SLOPE - 3.0) * distance.powi(2) + 1.0
            }
            Self::Cubic => SLOPE * (distance - 1.0) * (distance - 2.0).powi(2),
            Self::Lanczos => sinc(distance) * sinc(distance / 4.0),
        }
    }
}
