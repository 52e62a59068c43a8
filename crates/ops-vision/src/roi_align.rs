//! Pooling over regions by the mean of interpolated samples.

use mxrs_core::prelude::*;

use crate::bins::{Bins, pool};
use crate::image::sizes;
use crate::regions::{Real, UPRIGHT, infer_pooled};

/// The length of a row that holds an index, a centre, a size and an angle.
const ROTATED: usize = 6;
/// A region that needs more is a mistake, and could take for ever.
const MOST_SAMPLES_PER_BIN: usize = 1 << 20;

#[derive(Params)]
struct UprightParams {
    /// The output's height and width.
    pooled_size: Vec<usize>,
    /// Turns the regions' coordinates into pixels of the data.
    spatial_scale: f64,
    /// The samples along each side of a bin; unless positive, about one for each pixel.
    #[param(default = -1)]
    sample_ratio: i64,
    /// Give each bin of each output channel an input channel of its own.
    #[param(default = false)]
    position_sensitive: bool,
    /// Take coordinates to count from the first pixel's edge and not its centre, and let regions be smaller
    /// than a pixel.
    #[param(default = false)]
    aligned: bool,
}

#[derive(Params)]
struct RotatedParams {
    /// The output's height and width.
    pooled_size: Vec<usize>,
    /// Turns the regions' coordinates into pixels of the data.
    spatial_scale: f64,
    /// The samples along each side of a bin; unless positive, about one for each pixel.
    #[param(default = -1)]
    sampling_ratio: i64,
}

#[derive(Clone, Copy, PartialEq)]
enum Placement {
    Corners,
    AlignedCorners,
    Rotated,
}

#[derive(Clone, Copy)]
struct Sampling {
    placement: Placement,
    scale: f64,
    samples: i64,
    is_position_sensitive: bool,
}

struct RoiAlign {
    pooled_size: Vec<usize>,
    sampling: Sampling,
}

#[derive(Clone, Copy)]
struct SampledBins {
    sampling: Sampling,
    counts: [usize; 2],
}

/// A region, by y and then x.
struct Frame<T> {
    start: [T; 2],
    extent: [T; 2],
    /// The origin of `start` in the image, and the sine and cosine of a turn about it.
    rotation: Option<([T; 2], (T, T))>,
}

impl<T: Real> Frame<T> {
    fn new(place: &[T], Sampling { placement, scale, .. }: Sampling) -> Self {
        let pair = |index: usize| [place[index + 1], place[index]].map(|number| number * T::of(scale));
        let (first, second) = (pair(0), pair(2));
        let between = [second[0] - first[0], second[1] - first[1]];
        let at_least_a_pixel = |extent: [T; 2]| extent.map(|length| length.max(T::one()));
        match placement {
            Placement::Corners => Self { start: first, extent: at_least_a_pixel(between), rotation: None },
            Placement::AlignedCorners => {
                Self { start: first.map(|start| start - T::of(0.5)), extent: between, rotation: None }
            }
            Placement::Rotated => {
                let (extent, turn) = (at_least_a_pixel(second), place[4].to_radians().sin_cos());
                Self {
                    start: extent.map(|length| length * T::of(-0.5)),
                    extent,
                    rotation: Some((first, turn)),
                }
            }
        }
    }

    fn in_image(&self, [y, x]: [T; 2]) -> [T; 2] {
        self.rotation.map_or([y, x], |(origin, (sin, cos))| {
            [y * cos - x * sin + origin[0], x * cos + y * sin + origin[1]]
        })
    }
}

/// The pixels before and after a coordinate, with their weights. The edge extends by one pixel.
fn neighbours<T: Real>(coordinate: T, length: usize) -> Option<[(usize, T); 2]> {
    (-T::one() <= coordinate && coordinate <= T::of(length)).then(|| {
        let clamped = coordinate.max(T::zero()).min(T::of(length - 1));
        let before = clamped.to_index().min(length - 1);
        let fraction = clamped - T::of(before);
        [(before, T::one() - fraction), ((before + 1).min(length - 1), fraction)]
    })
}

fn cells([rows, columns]: [usize; 2]) -> impl Iterator<Item = [usize; 2]> {
    (0..rows).flat_map(move |row| (0..columns).map(move |column| [row, column]))
}

impl Bins for SampledBins {
    fn terms<T: Real>(
        &self,
        place: &[T],
        [height, width]: [usize; 2],
        mut add: impl FnMut(usize, usize, T),
    ) -> Result<()> {
        let frame = Frame::new(place, self.sampling);
        let bin_size = [0, 1].map(|axis| frame.extent[axis] / T::of(self.counts[axis]));
        let samples = match self.sampling.samples {
            fixed @ 1.. => [fixed as usize; 2],
            _ => bin_size.map(|length| length.ceil().to_index()),
        };
        let total = samples[0].saturating_mul(samples[1]);
        ensure!(
            total <= MOST_SAMPLES_PER_BIN,
            "a bin needs {total} samples, but may have at most {MOST_SAMPLES_PER_BIN}"
        );
        if total == 0 {
            return Ok(());
        }
        let share = T::of(total).recip();
        for (bin, cell) in cells(self.counts).enumerate() {
            let group = if self.sampling.is_position_sensitive { bin } else { 0 };
            for sample in cells(samples) {
                let [y, x] = frame.in_image([0, 1].map(|axis| {
                    let within = (T::of(sample[axis]) + T::of(0.5)) * bin_size[axis] / T::of(samples[axis]);
                    frame.start[axis] + T::of(cell[axis]) * bin_size[axis] + within
                }));
                let Some((rows, columns)) = neighbours(y, height).zip(neighbours(x, width)) else { continue };
                for (row, row_weight) in rows {
                    for (column, column_weight) in columns {
                        add(bin, (group * height + row) * width + column, row_weight * column_weight * share);
                    }
                }
            }
        }
        Ok(())
    }
}

impl RoiAlign {
    fn counts(&self) -> Result<[usize; 2]> {
        sizes("pooled_size", &self.pooled_size, 1)
    }
}

impl Operator for RoiAlign {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        let (counts, channels) = (self.counts()?, facts.dim(In(0), 1));
        let groups = if self.sampling.is_position_sensitive { counts[0] * counts[1] } else { 1 };
        if let Some(channels) = channels {
            ensure!(
                channels % groups == 0,
                "the data has {channels} channels, which {groups} bins cannot share evenly"
            );
        }
        let row_length = if self.sampling.placement == Placement::Rotated { ROTATED } else { UPRIGHT };
        infer_pooled(facts, row_length, channels.map(|channels| channels / groups), counts)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let ([data, regions], bins) =
            (call.take(), SampledBins { sampling: self.sampling, counts: self.counts()? });
        Ok(values![pool(bins, data, regions, &call.output().shape)])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    let upright = |params: UprightParams| RoiAlign {
        pooled_size: params.pooled_size,
        sampling: Sampling {
            placement: if params.aligned { Placement::AlignedCorners } else { Placement::Corners },
            scale: params.spatial_scale,
            samples: params.sample_ratio,
            is_position_sensitive: params.position_sensitive,
        },
    };
    let rotated = |params: RotatedParams| RoiAlign {
        pooled_size: params.pooled_size,
        sampling: Sampling {
            placement: Placement::Rotated,
            scale: params.spatial_scale,
            samples: params.sampling_ratio,
            is_position_sensitive: false,
        },
    };
    vec![
        OpDef::family(
            "_contrib_ROIAlign",
            &["data", "rois"],
            "Cuts each region into bins, and averages bilinear samples in each.\n\
             A region is a row (image, left, top, right, bottom); a negative image gives zeros.",
            upright,
        ),
        OpDef::family(
            "_contrib_RROIAlign",
            &["data", "rois"],
            "ROIAlign for rotated regions: rows (image, centre x, centre y, width, height, degrees).",
            rotated,
        ),
    ]
}
