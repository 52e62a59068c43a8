//! Transposed convolution.

use mxrs_core::prelude::*;

use crate::convolution::CudnnTune;
use crate::spatial::{ImageAxes, ImageLayout, extent, window};

/// The transpose of a convolution: each input position adds its filters, scaled, to a window of the output.
///
/// The weight has shape (input channels, num_filter / num_group, kernel...). An axis of length `n` gives one
/// of length `stride * (n - 1) + dilate * (kernel - 1) + 1 - 2 * pad + adj`.
#[derive(Params)]
struct Deconvolution {
    /// The filter's length on each spatial axis.
    kernel: Vec<usize>,
    /// The distance between neighbouring windows in the output; 1 by default.
    #[param(default = "()")]
    stride: Vec<usize>,
    /// The distance between a filter's taps; 1 by default.
    #[param(default = "()")]
    dilate: Vec<usize>,
    /// The positions removed from both ends of the output; none by default.
    #[param(default = "()")]
    pad: Vec<usize>,
    /// The positions added at the far end of the output, fewer than the stride; none by default.
    #[param(default = "()")]
    adj: Vec<usize>,
    /// The output's spatial shape. If it is given, it decides `pad` and `adj`.
    #[param(default = "()")]
    target_shape: Vec<usize>,
    /// The number of output channels.
    num_filter: usize,
    /// The number of groups; each output channel sees the input channels of its own group alone.
    #[param(default = 1)]
    num_group: usize,
    /// Ignored.
    #[param(name = "workspace", default = 512)]
    _workspace: usize,
    /// Leave out the bias.
    #[param(default = true)]
    no_bias: bool,
    /// Ignored.
    #[param(name = "cudnn_tune")]
    _cudnn_tune: Option<CudnnTune>,
    /// Ignored.
    #[param(name = "cudnn_off", default = false)]
    _cudnn_off: bool,
    /// The order of the axes of data, weight and output; channels come second by default.
    layout: Option<ImageLayout>,
}

impl Deconvolution {
    fn geometry(&self) -> Result<(Window, ImageAxes)> {
        let window = window(&self.kernel, &self.stride, &self.dilate, &self.pad)?;
        Ok((window, ImageAxes::new(self.layout, self.kernel.len() + 2)?))
    }

    fn target(&self) -> Option<&[usize]> {
        self.target_shape.iter().any(|&length| length > 0).then_some(&self.target_shape)
    }

    fn adjustment(&self, axis: usize) -> usize {
        self.adj.get(axis).copied().unwrap_or(0)
    }

    /// The output's length on a spatial axis, and the padding at its near end.
    fn fit(&self, window: &Window, axis: usize, length: usize) -> Result<(usize, usize)> {
        ensure!(length > 0, "the data's spatial axes must not be empty");
        let covered = window.stride[axis].saturating_mul(length - 1).saturating_add(extent(window, axis));
        if let Some(target) = self.target() {
            ensure!(
                target[axis] <= covered,
                "target_shape is {target:?}, but the filters cover only {covered}"
            );
            return Ok((target[axis], (covered - target[axis]).div_ceil(2)));
        }
        let (whole, padding) = (covered.saturating_add(self.adjustment(axis)), window.padding[axis]);
        ensure!(2 * padding < whole, "pad is {:?}, which leaves nothing of {whole} positions", self.pad);
        Ok((whole - 2 * padding, padding))
    }
}

impl Operator for Deconvolution {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        let (filters, groups, (window, _)) = (self.num_filter, self.num_group, self.geometry()?);
        ensure!(filters > 0 && groups > 0, "num_filter and num_group must be positive");
        ensure!(filters % groups == 0, "num_filter is {filters}, which {groups} groups cannot share evenly");
        let (name, given) = self.target().map_or(("adj", &self.adj[..]), |target| ("target_shape", target));
        let rank = self.kernel.len();
        ensure!([0, rank].contains(&given.len()), "{name} is {given:?}, but kernel has {rank} entries");
        ensure!(
            self.target().is_some() || self.adj.iter().zip(&window.stride).all(|(adj, stride)| adj < stride),
            "adj is {:?}, but must be less than the stride",
            self.adj
        );
        ports.drop_input_if(self.no_bias, "bias");
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        let ((window, axes), filters, groups) = (self.geometry()?, self.num_filter, self.num_group);
        facts.one_dtype()?;
        facts.require_float(In(0))?;
        facts.set_rank(In(0), axes.rank)?;
        let channels = facts.dim(In(0), axes.channel);
        if let Some(channels) = channels {
            ensure!(
                channels % groups == 0,
                "the data has {channels} channels, which {groups} groups cannot share evenly"
            );
        }
        let kernel = self.kernel.iter().copied().map(Some);
        facts.set_shape(In(1), axes.arrange(channels, Some(filters / groups), kernel))?;
        if !self.no_bias {
            facts.set_shape(In(2), [Some(filters)])?;
        }

        facts.set_rank(Out(0), axes.rank)?;
        facts.set_dim(Out(0), axes.channel, Some(filters))?;
        facts.same_dim((In(0), 0), (Out(0), 0))?;
        for (index, axis) in axes.spatial().enumerate() {
            match (facts.dim(In(0), axis), facts.dim(Out(0), axis)) {
                (Some(length), _) => {
                    facts.set_dim(Out(0), axis, Some(self.fit(&window, index, length)?.0))?
                }
                (None, Some(length)) if self.target().is_none() => {
                    let first = extent(&window, index) + self.adjustment(index);
                    let rest = (length + 2 * window.padding[index]).checked_sub(first);
                    facts.set_dim(In(0), axis, rest.map(|rest| rest / window.stride[index] + 1))?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let (mut window, axes) = self.geometry()?;
        let [data, weight] = call.take().map(|input| axes.channels_first(input.widen()));
        for axis in 0..self.kernel.len() {
            window.padding[axis] = self.fit(&window, axis, data.dim(axis + 2))?.1;
        }
        let conv = Conv { role: ConvRole::Data, window, groups: self.num_group };
        let product = data.conv(weight, conv, axes.channels_first_shape(&call.output().shape));
        let sum = call.inputs.get(2).map_or(product, |bias| product + bias.widen().along(1, axes.rank));
        Ok(values![axes.restore(sum.cast(call.output().dtype))])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![OpDef::of::<Deconvolution>("Deconvolution", &["data", "weight", "bias"])]
}
