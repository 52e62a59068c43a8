//! Position-sensitive pooling over regions whose bins move by learned offsets.

use mxrs_core::prelude::*;

use crate::image::{field, lengths, range, set_hidden_outputs, size};
use crate::interpolation::{Beyond, bilinear, within};
use crate::regions::Groups;

/// The samples have the axes `(channel of a class, region, class, bin row, bin column, sample row, sample
/// column)`.
const RANK: usize = 7;
const REGION: usize = 1;
const CLASS: usize = 2;
const BIN: usize = 3;
const SAMPLE: usize = 5;

/// PSROIPooling in which each bin moves by an offset, and averages bilinear samples.
/// The offsets, trans, have shape (regions, 2 * classes, part_size, part_size), and hold x and then y.
#[derive(Params)]
struct DeformablePsRoiPooling {
    /// Turns the regions' coordinates into pixels of the data.
    spatial_scale: f64,
    /// The number of output channels, which the classes share evenly.
    output_dim: usize,
    /// How many positions along each side have input channels of their own.
    group_size: usize,
    /// The output's height and width.
    pooled_size: usize,
    /// How many positions along each side have offsets of their own; 0 means pooled_size.
    #[param(default = 0)]
    part_size: usize,
    /// The samples along each side of a bin.
    #[param(default = 1)]
    sample_per_part: usize,
    /// The share of a region's size by which an offset of one moves a bin.
    #[param(default = 0)]
    trans_std: f64,
    /// Leave out the offsets.
    #[param(default = false)]
    no_trans: bool,
}

impl DeformablePsRoiPooling {
    fn layout(&self) -> Result<Groups> {
        Groups::new(self.output_dim, self.pooled_size, self.group_size)
    }

    fn parts(&self) -> usize {
        if self.part_size == 0 { self.pooled_size } else { self.part_size }
    }

    /// Which of so many equal parts of a side each bin lies in.
    fn part_of_bins<'b>(&self, call: &Call<'b, '_>, parts: usize) -> Value<'b> {
        range(call, self.pooled_size) * parts as f64 / self.pooled_size as f64
    }

    /// The samples' coordinates: y for axis 0, and x for axis 1.
    fn coordinates<'b>(&self, call: &Call<'b, '_>, regions: Value<'b>, axis: usize) -> Value<'b> {
        let (bins, samples) = (self.pooled_size, self.sample_per_part);
        let [first, last] =
            [2, 4].map(|index| field(regions, index - axis).along(REGION, RANK).unary(UnaryOp::Round));
        let [start, end] = [first, last + 1.0].map(|edge| edge * self.spatial_scale - 0.5);
        let extent = (end - start).maximum(0.1);
        let bin_size = extent / bins as f64;
        let counting = |length, along| range(call, length).cast(regions.dtype()).along(along + axis, RANK);
        let mut corner = counting(bins, BIN) * bin_size + start;
        if let Some(&offsets) = call.inputs.get(2) {
            let ([regions, channels], part) = (lengths(offsets), self.part_of_bins(call, self.parts()));
            let own = offsets.widen().slice_axis(1, Span { start: 1 - axis, length: channels / 2, step: 2 });
            let per_bin =
                own.take(2, part).take(3, part).reshape([1, regions, channels / 2, bins, bins, 1, 1]);
            corner = corner + per_bin * self.trans_std * extent;
        }
        corner + counting(samples, SAMPLE) * (bin_size / samples as f64)
    }
}

impl Operator for DeformablePsRoiPooling {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.drop_input_if(self.no_trans, "trans");
        set_hidden_outputs(ports, &["top_count"]);
        size("part_size", self.part_size, 0)?;
        size("sample_per_part", self.sample_per_part, 1).map(drop)
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        self.layout()?.infer(facts)?;
        if !self.no_trans {
            facts.set_shape(In(2), [facts.dim(In(1), 0), None, Some(self.parts()), Some(self.parts())])?;
            if let Some(channels) = facts.dim(In(2), 1) {
                ensure!(
                    channels % 2 == 0 && self.output_dim.is_multiple_of(channels / 2),
                    "input 'trans' has {channels} channels, but needs two for each class, and the classes \
                     must share the {} output channels evenly",
                    self.output_dim
                );
            }
        }
        facts.same_shape(facts.outputs())
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let (layout, output) = (self.layout()?, call.output());
        let (data, regions) = (layout.used(call.inputs[0].widen()), call.inputs[1].widen().stop_gradient());
        let (Groups { outputs, bins, groups }, [images, _, height, width]) = (layout, lengths(data));
        let (classes, samples) =
            (call.inputs.get(2).map_or(1, |offsets| offsets.dim(1) / 2), self.sample_per_part);
        let shape = [outputs / classes, regions.dim(0), classes, bins, bins, samples, samples];
        let shape = TensorType::checked(data.dtype(), shape.into())?.shape;

        // The channels of a class read at the same places, so they share one index into one long axis.
        let per_channel = groups * groups * height * width;
        let pixels = data.reshape([images * classes, shape[0], per_channel]).move_axis(1, 0).as_matrix(1);
        let image = field(regions, 0).cast(DType::I64).along(REGION, RANK);
        let image = image.checked(
            image.less(images as f64),
            ErrorKind::Mxnet,
            "a region's image is not in the batch",
        );
        let class = image.maximum(0.0) * classes as f64 + range(call, classes).along(CLASS, RANK);
        let [down, across] = [0, 1].map(|axis| self.part_of_bins(call, groups).along(BIN + axis, RANK));
        let plane = class * per_channel as f64 + (down * groups as f64 + across) * (height * width) as f64;

        let [y, x] = [0, 1].map(|axis| self.coordinates(call, regions, axis));
        let read = |pixel: Value<'b>| pixels.take(1, plane + pixel).reshape(shape.clone());
        let sampled = bilinear([y, x], [height, width], Beyond::Edge, read);
        let counted = within(y, -0.5, height as f64 - 0.5) * within(x, -0.5, width as f64 - 0.5);
        let counted = image.greater_equal(0.0).select(counted, 0.0);
        let counts = counted.sum(&[SAMPLE, SAMPLE + 1]);
        let means = counted.select(sampled, 0.0).sum(&[SAMPLE, SAMPLE + 1]) / counts.maximum(1.0);
        let restore =
            |x: Value<'b>| x.broadcast_to(&means.shape()).move_axis(0, CLASS).reshape(output.shape.clone());
        Ok(values![restore(means).cast(output.dtype), restore(counts).cast(output.dtype)])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![OpDef::of::<DeformablePsRoiPooling>("_contrib_DeformablePSROIPooling", &["data", "rois", "trans"])]
}
