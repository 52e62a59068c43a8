//! The types of sample that can be interpolated.

use bytemuck::Pod;
use num_traits::Float;

pub trait Sample: Pod + Send + Sync {
    /// In which weighted sums are taken.
    type Sum: Float + Pod;

    /// OpenCV interpolates bytes in fixed point.
    const IS_BYTE: bool = false;

    fn weight(weight: f32) -> Self::Sum;

    fn widen(self) -> Self::Sum;

    fn narrow(sum: Self::Sum) -> Self;

    /// A sample between two rows that have been resized already.
    #[inline(always)]
    fn blend([upper, lower]: [Self::Sum; 2], weights: [f32; 2]) -> Self {
        Self::narrow(upper * Self::weight(weights[0]) + lower * Self::weight(weights[1]))
    }
}

/// The weights of bytes are multiples of its reciprocal.
pub(crate) const FIXED_POINT_ONE: f32 = 2048.0;

/// Rounds a number from 0 to 2^23 to the nearest even. Unlike `as`, this vectorises.
#[inline(always)]
fn round(number: f32) -> u32 {
    const SHIFT: u32 = 1 << 23;
    (number + SHIFT as f32).to_bits() & (SHIFT - 1)
}

impl Sample for u8 {
    type Sum = f32;

    const IS_BYTE: bool = true;

    #[inline(always)]
    fn weight(weight: f32) -> f32 {
        weight
    }

    #[inline(always)]
    fn widen(self) -> f32 {
        self.into()
    }

    #[inline(always)]
    fn narrow(sum: f32) -> Self {
        round(sum.clamp(0.0, 255.0)) as Self
    }

    /// Drops the same low bits as OpenCV does, so that the usual resize gives exactly its pixels.
    #[inline(always)]
    fn blend(rows: [f32; 2], weights: [f32; 2]) -> Self {
        let quarters =
            |i: usize| ((round(rows[i] * FIXED_POINT_ONE) >> 4) * round(weights[i] * FIXED_POINT_ONE)) >> 16;
        ((quarters(0) + quarters(1) + 2) >> 2) as Self
    }
}

macro_rules! float_samples {
    ($($float:ty),*) => {$(
        impl Sample for $float {
            type Sum = Self;

            #[inline(always)]
            fn weight(weight: f32) -> Self {
                weight.into()
            }

            #[inline(always)]
            fn widen(self) -> Self {
                self
            }

            #[inline(always)]
            fn narrow(sum: Self) -> Self {
                sum
            }
        }
    )*};
}

float_samples!(f32, f64);
