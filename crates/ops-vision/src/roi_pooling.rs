//! Pooling over regions whose bins cover whole pixels.

use std::ops::Range;

use mxrs_core::prelude::*;

use crate::bins::{Bins, pool};
use crate::image::{lengths, set_hidden_outputs, sizes};
use crate::regions::{Groups, Real, UPRIGHT, infer_pooled};

/// The pixels of an axis from one whole coordinate up to another.
fn pixels_between<T: Real>(start: T, end: T, length: usize) -> Range<usize> {
    start.to_index().min(length)..end.to_index().min(length)
}

/// Cuts each region into bins of whole pixels, and gives the largest element of each.
/// A region is a row (image, left, top, right, bottom); an image that does not exist gives zeros.
#[derive(Params)]
struct RoiPooling {
    /// The output's height and width.
    pooled_size: Vec<usize>,
    /// Turns the regions' coordinates into pixels of the data.
    spatial_scale: f64,
}

/// Finds where in the data each bin's largest element is; an empty bin gives -1.
#[derive(Clone, Copy)]
struct Search {
    data: [usize; 4],
    bins: [usize; 2],
    scale: f64,
}

impl Search {
    fn spans<T: Real>(&self, first: T, last: T, bins: usize, length: usize) -> Vec<Range<usize>> {
        let [first, last] = [first, last].map(|coordinate| (coordinate * T::of(self.scale)).round());
        let bin_size = (last - first + T::one()).max(T::one()) / T::of(bins);
        let edge = |bin: usize| T::of(bin) * bin_size;
        (0..bins)
            .map(|bin| pixels_between(first + edge(bin).floor(), first + edge(bin + 1).ceil(), length))
            .collect()
    }

    fn run<T: Real>(&self, host: &mut Host<'_>) -> Result<()> {
        let ([images, channels, height, width], bin_count) = (self.data, self.bins[0] * self.bins[1]);
        let (data, regions) = (host.input::<T>(0), host.input::<T>(1));
        let tasks = regions.chunks(UPRIGHT).zip(host.output::<i64>(0).chunks_mut(channels * bin_count));
        host.for_each(tasks, |(region, winners)| {
            let image = region[0].to_index();
            if region[0] <= -T::one() || image >= images {
                winners.fill(-1);
                return Ok(());
            }
            let rows = self.spans(region[2], region[4], self.bins[0], height);
            let columns = self.spans(region[1], region[3], self.bins[1], width);
            for (plane, winners) in (image * channels..).zip(winners.chunks_mut(bin_count)) {
                let bins = rows.iter().flat_map(|rows| columns.iter().map(move |columns| (rows, columns)));
                for ((rows, columns), winner) in bins.zip(winners) {
                    let starts = rows.clone().map(|row| (plane * height + row) * width);
                    let positions = starts.flat_map(|start| start + columns.start..start + columns.end);
                    let better = |best: usize, next| {
                        if data[next] > data[best] || data[best].is_nan() { next } else { best }
                    };
                    *winner = positions.reduce(better).map_or(-1, |position| position as i64);
                }
            }
            Ok(())
        })
    }
}

impl Operator for RoiPooling {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        set_hidden_outputs(ports, &["maxidx"]);
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        infer_pooled(facts, UPRIGHT, facts.dim(In(0), 1), sizes("pooled_size", &self.pooled_size, 1)?)?;
        facts.same_shape(facts.outputs())?;
        facts.set_dtype(Out(1), DType::I32)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let ([data, regions], shape) = (call.take().map(Value::widen), &call.output().shape);
        ensure!(data.dim(0) > 0, "there are regions, but the batch has no images");
        let search = Search { data: lengths(data), bins: [shape[2], shape[3]], scale: self.spatial_scale };
        let run = if data.dtype() == DType::F32 { Search::run::<f32> } else { Search::run::<f64> };
        let positions = TensorType::new(DType::I64, shape.clone());
        let winners = call.host(&[data, regions], &[positions], move |host| run(&search, host))[0];
        let largest = data.flatten().take(0, winners.maximum(0.0)).reshape(shape.clone());
        let pooled = winners.greater_equal(0.0).select(largest, 0.0);
        Ok(values![pooled.cast(call.output().dtype), winners.cast(DType::I32)])
    }
}

/// Cuts each region into bins of whole pixels, and averages each over the input channel that its position
/// has. A region is a row (image, left, top, right, bottom); a negative image gives zeros.
#[derive(Params)]
struct PsRoiPooling {
    /// Turns the regions' coordinates into pixels of the data.
    spatial_scale: f64,
    /// The number of output channels.
    output_dim: usize,
    /// The output's height and width.
    pooled_size: usize,
    /// How many positions along each side have input channels of their own; 0 means pooled_size.
    #[param(default = 0)]
    group_size: usize,
}

#[derive(Clone, Copy)]
struct AveragedBins {
    layout: Groups,
    scale: f64,
}

impl AveragedBins {
    fn span<T: Real>(&self, [first, last]: [T; 2], bin: usize, length: usize) -> Range<usize> {
        let [start, end] = [first.round(), last.round() + T::one()].map(|edge| edge * T::of(self.scale));
        let bin_size = (end - start).max(T::of(0.1)) / T::of(self.layout.bins);
        let edge = |bin: usize| T::of(bin) * bin_size + start;
        pixels_between(edge(bin).floor(), edge(bin + 1).ceil(), length)
    }
}

impl Bins for AveragedBins {
    fn terms<T: Real>(
        &self,
        place: &[T],
        [height, width]: [usize; 2],
        mut add: impl FnMut(usize, usize, T),
    ) -> Result<()> {
        let Groups { bins, groups, .. } = self.layout;
        for bin in 0..bins * bins {
            let (down, across) = (bin / bins, bin % bins);
            let group = down * groups / bins * groups + across * groups / bins;
            let rows = self.span([place[1], place[3]], down, height);
            let columns = self.span([place[0], place[2]], across, width);
            let share = T::of(rows.len() * columns.len()).recip();
            for row in rows {
                columns.clone().for_each(|column| add(bin, (group * height + row) * width + column, share));
            }
        }
        Ok(())
    }
}

impl PsRoiPooling {
    fn layout(&self) -> Result<Groups> {
        let group_size = if self.group_size == 0 { self.pooled_size } else { self.group_size };
        Groups::new(self.output_dim, self.pooled_size, group_size)
    }
}

impl Operator for PsRoiPooling {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        self.layout()?.infer(facts)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let ([data, regions], layout) = (call.take(), self.layout()?);
        let bins = AveragedBins { layout, scale: self.spatial_scale };
        Ok(values![pool(bins, layout.used(data), regions, &call.output().shape)])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        OpDef::of::<RoiPooling>("ROIPooling", &["data", "rois"]),
        OpDef::of::<PsRoiPooling>("_contrib_PSROIPooling", &["data", "rois"]),
    ]
}
