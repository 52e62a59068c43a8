//! Affine transformations.

use mxrs_core::Result;

use crate::interpolation::MOST_TAPS;
use crate::{Image, Interpolation, Sample, Size, View};

/// As in OpenCV, coordinates have ten bits after the point, of which interpolation sees five.
const COORDINATE_BITS: u32 = 10;
const FRACTION_BITS: u32 = 5;

type Matrix = [[f64; 3]; 2];

/// A singular matrix gives zeros.
fn inverse([[a, b, x], [c, d, y]]: Matrix) -> Matrix {
    let determinant = a * d - b * c;
    let scale = if determinant == 0.0 { 0.0 } else { 1.0 / determinant };
    [[d * scale, -b * scale], [-c * scale, a * scale]].map(|[p, q]| [p, q, -p * x - q * y])
}

fn fixed(coordinate: f64) -> i64 {
    ((coordinate * f64::from(1 << COORDINATE_BITS)).round_ties_even() as i32).into()
}

/// `matrix` takes the source's coordinates to the result's. Beyond the source lies `fill`, a value for each
/// channel; those that it lacks are zero.
pub fn warp_affine(
    source: View<'_>,
    matrix: Matrix,
    size: Size,
    mode: Interpolation,
    fill: &[u8],
) -> Result<Image> {
    let channels = source.channels();
    let mut image = Image::black(size, channels)?;
    let mut fill = fill.to_vec();
    fill.resize(channels, 0);
    let fraction_bits = if mode == Interpolation::Nearest { 0 } else { FRACTION_BITS };
    let (fractions, dropped_bits) = (1 << fraction_bits, COORDINATE_BITS - fraction_bits);
    let weights: Vec<_> = (0..fractions).map(|step| mode.weights(step as f32 / fractions as f32)).collect();
    let back = inverse(matrix);
    let columns: Vec<_> = (0..size.width).map(|x| back.map(|[along, ..]| fixed(along * x as f64))).collect();
    for (y, row) in image.rows_mut().enumerate() {
        let start = back.map(|[_, down, offset]| fixed(down * y as f64 + offset) + (1 << (dropped_bits - 1)));
        for (pixel, column) in row.chunks_exact_mut(channels).zip(&columns) {
            let point = [0, 1].map(|axis| (start[axis] + column[axis]) >> dropped_bits);
            let window = Window {
                corner: point.map(|at| (at >> fraction_bits) - mode.taps_before()),
                weights: point.map(|at| &weights[(at & (fractions - 1)) as usize]),
            };
            match (mode.taps(), channels) {
                (2, 3) => window.sample::<3>(source, 2, 0, &fill, pixel),
                (taps, 3) => window.sample::<3>(source, taps, 0, &fill, pixel),
                (taps, _) => {
                    (0..channels).for_each(|first| window.sample::<1>(source, taps, first, &fill, pixel))
                }
            }
        }
    }
    Ok(image)
}

/// The source's pixels that make a new one. Both fields are for x, then y.
struct Window<'a> {
    corner: [i64; 2],
    weights: [&'a [f32; MOST_TAPS]; 2],
}

impl Window<'_> {
    /// Sets `N` channels of the pixel, from `first` on.
    #[inline(always)]
    fn sample<const N: usize>(
        &self,
        source: View<'_>,
        taps: usize,
        first: usize,
        fill: &[u8],
        pixel: &mut [u8],
    ) {
        let mut sums = [0.0; N];
        for (y, y_weight) in (self.corner[1]..).zip(&self.weights[1][..taps]) {
            for (x, x_weight) in (self.corner[0]..).zip(&self.weights[0][..taps]) {
                let inside = (x as usize) < source.width() && (y as usize) < source.height();
                let samples = if inside { source.pixel(x as usize, y as usize) } else { fill };
                for (sum, sample) in sums.iter_mut().zip(&samples[first..][..N]) {
                    *sum += sample.widen() * (x_weight * y_weight);
                }
            }
        }
        // Halves round up here.
        pixel[first..][..N].copy_from_slice(&sums.map(|sum| (sum + 0.5) as u8));
    }
}
