//! Convolutions whose taps move by learned offsets.

use mxrs_core::prelude::*;

use crate::image::{HEIGHT, WIDTH, dims, lengths, one_float_dtype, range, require_images, size, sizes};
use crate::interpolation::{Beyond, bilinear};

#[derive(Choice, PartialEq)]
enum ImageLayout {
    #[param(name = "NCW")]
    Ncw,
    #[param(name = "NCHW")]
    Nchw,
    #[param(name = "NCDHW")]
    Ncdhw,
}

#[derive(Params)]
struct Filters {
    /// The filter's height and width.
    kernel: Vec<usize>,
    /// The distance between neighbouring windows; 1 by default.
    #[param(default = "()")]
    stride: Vec<usize>,
    /// The distance between a filter's taps; 1 by default.
    #[param(default = "()")]
    dilate: Vec<usize>,
    /// The zeros added at both ends; none by default.
    #[param(default = "()")]
    pad: Vec<usize>,
    /// The number of output channels.
    num_filter: usize,
    /// The number of groups; each output channel sees the input channels of its own group alone.
    #[param(default = 1)]
    num_group: usize,
    /// The number of groups of input channels that have offsets of their own.
    #[param(default = 1)]
    num_deformable_group: usize,
    /// Ignored.
    #[param(name = "workspace", default = 1024)]
    _workspace: usize,
    /// Leave out the bias.
    #[param(default = false)]
    no_bias: bool,
}

#[derive(Params)]
struct PlainParams {
    #[param(flatten)]
    filters: Filters,
    /// The order of the axes, which must be NCHW.
    layout: Option<ImageLayout>,
}

#[derive(Params)]
struct ModulatedParams {
    #[param(flatten)]
    filters: Filters,
    /// Ignored.
    #[param(name = "im2col_step", default = 64)]
    _im2col_step: usize,
    /// The order of the axes, which must be NCHW.
    layout: Option<ImageLayout>,
}

/// How the filter slides along one axis.
#[derive(Clone, Copy)]
struct Slide {
    taps: usize,
    stride: usize,
    dilation: usize,
    padding: usize,
}

impl Slide {
    fn windows(self, length: usize) -> Result<usize> {
        let (padded, extent) = (length + 2 * self.padding, (self.taps - 1) * self.dilation + 1);
        ensure!(
            extent <= padded,
            "the kernel covers {extent} positions, but the padded input has only {padded}"
        );
        Ok((padded - extent) / self.stride + 1)
    }
}

struct DeformableConvolution {
    filters: Filters,
    layout: Option<ImageLayout>,
    is_modulated: bool,
}

impl DeformableConvolution {
    fn slides(&self) -> Result<[Slide; 2]> {
        let Filters { kernel, stride, dilate, pad, .. } = &self.filters;
        let optional = |name, given: &[usize], least| {
            if given.is_empty() { Ok([least; 2]) } else { sizes(name, given, least) }
        };
        let (taps, stride) = (sizes("kernel", kernel, 1)?, optional("stride", stride, 1)?);
        let (dilation, padding) = (optional("dilate", dilate, 1)?, optional("pad", pad, 0)?);
        Ok([0, 1].map(|i| Slide {
            taps: taps[i],
            stride: stride[i],
            dilation: dilation[i],
            padding: padding[i],
        }))
    }

    /// The position of the weight among the inputs; the bias follows it.
    fn weight_input(&self) -> usize {
        2 + usize::from(self.is_modulated)
    }

    /// What each tap of each window sees, with the axes `(batch, deformable group, channel, tap and window)`.
    fn samples<'b>(&self, call: &Call<'b, '_>) -> Result<Value<'b>> {
        let ([data, offsets], slides) = (call.take().map(Value::widen), self.slides()?);
        let ([batch, channels, height, width], [_, _, rows, columns]) = (lengths(data), lengths(offsets));
        let (groups, [taps_down, taps_across]) =
            (self.filters.num_deformable_group, slides.map(|slide| slide.taps));
        TensorType::checked(data.dtype(), [batch, channels, taps_down, taps_across, rows, columns].into())?;

        let per_point = [batch, groups, 1, taps_down * taps_across * rows * columns];
        let offsets = offsets.reshape([batch * groups, taps_down, taps_across, 2, rows, columns]);
        let [y, x] = [0, 1].map(|axis| {
            let Slide { taps, stride, dilation, padding } = slides[axis];
            let tap = range(call, taps).along(1 + axis, 6) * dilation as f64;
            let window =
                range(call, offsets.dim(4 + axis)).along(4 + axis, 6) * stride as f64 - padding as f64;
            ((window + tap).cast(data.dtype()) + offsets.slice_axis(3, axis..axis + 1)).reshape(per_point)
        });
        let planes = data.reshape([batch, groups, channels / groups, height * width]);
        let sample = |beyond| bilinear([y, x], [height, width], beyond, |index| planes.gather(3, index));
        if self.is_modulated {
            return Ok(sample(Beyond::Zeros) * call.inputs[2].widen().reshape(per_point));
        }
        let inside = |at: Value<'b>, length: usize| at.greater_equal(0.0) * at.less(length as f64);
        Ok((inside(y, height) * inside(x, width)).select(sample(Beyond::Edge), 0.0))
    }
}

impl Operator for DeformableConvolution {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ensure!(matches!(self.layout, None | Some(ImageLayout::Nchw)), "layout must be NCHW");
        let filters = size("num_filter", self.filters.num_filter, 1)?;
        let groups = size("num_group", self.filters.num_group, 1)?;
        size("num_deformable_group", self.filters.num_deformable_group, 1)?;
        ensure!(filters % groups == 0, "num_filter is {filters}, which {groups} groups cannot share evenly");
        ports.drop_input_if(self.filters.no_bias, "bias");
        self.slides().map(drop)
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        let (Filters { num_filter, num_group, num_deformable_group, no_bias, .. }, slides) =
            (&self.filters, self.slides()?);
        one_float_dtype(facts)?;
        require_images(facts, In(0))?;
        let [batch, channels, height, width] = dims(facts, In(0))?;
        for (channels, &groups) in channels.into_iter().cycle().zip([num_group, num_deformable_group]) {
            ensure!(
                channels % groups == 0,
                "the data has {channels} channels, which {groups} groups cannot share evenly"
            );
        }
        let (filters, [taps_down, taps_across]) = (Some(*num_filter), slides.map(|slide| slide.taps));
        let weight =
            [filters, channels.map(|channels| channels / num_group), Some(taps_down), Some(taps_across)];
        facts.set_shape(In(self.weight_input()), weight)?;
        if !no_bias {
            facts.set_shape(In(self.weight_input() + 1), [filters])?;
        }

        let windows = |slide: Slide, length: Dim| length.map(|length| slide.windows(length)).transpose();
        let (rows, columns) = (windows(slides[0], height)?, windows(slides[1], width)?);
        let taps = num_deformable_group * taps_down * taps_across;
        facts.set_shape(In(1), [batch, Some(2 * taps), rows, columns])?;
        if self.is_modulated {
            facts.set_shape(In(2), [batch, Some(taps), rows, columns])?;
        }
        facts.set_shape(Out(0), [batch, filters, rows, columns])
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let (output, weight, groups) =
            (call.output(), call.inputs[self.weight_input()].widen(), self.filters.num_group);
        let (batch, [filters, depth]) = (output.shape[0], lengths(weight.as_matrix(1)));
        let samples =
            self.samples(call)?.reshape([batch, groups, depth, output.shape[HEIGHT] * output.shape[WIDTH]]);
        let weight = weight.reshape([groups, filters / groups, depth]);
        let weight = weight.broadcast_to(&[batch, groups, filters / groups, depth].into());
        let product = weight.matmul(samples).reshape(output.shape.clone());
        let bias = call.inputs.get(self.weight_input() + 1);
        Ok(values![bias.map_or(product, |bias| product + bias.widen().along(1, 4)).cast(output.dtype)])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        OpDef::family(
            "_contrib_DeformableConvolution",
            &["data", "offset", "weight", "bias"],
            "A convolution in which each tap of each window moves by an offset, and interpolates.\n\
             The offset has a y and an x channel for each tap of each deformable group.",
            |PlainParams { filters, layout }| DeformableConvolution { filters, layout, is_modulated: false },
        ),
        OpDef::family(
            "_contrib_ModulatedDeformableConvolution",
            &["data", "offset", "mask", "weight", "bias"],
            "A DeformableConvolution in which each tap is also scaled by its channel of the mask.",
            |ModulatedParams { filters, layout, .. }| DeformableConvolution {
                filters,
                layout,
                is_modulated: true,
            },
        ),
    ]
}
