//! Convolution.

use mxrs_core::prelude::*;

use crate::spatial::{ImageAxes, ImageLayout, extent, slack, window};

#[derive(Choice)]
pub(crate) enum CudnnTune {
    Fastest,
    #[param(name = "limited_workspace")]
    LimitedWorkspace,
    Off,
}

/// Slides learned filters over images with one, two or three spatial axes, and adds a bias.
#[derive(Params)]
struct Convolution {
    /// The filter's length on each spatial axis.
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
    /// Ignored.
    #[param(name = "workspace", default = 1024)]
    _workspace: usize,
    /// Leave out the bias.
    #[param(default = false)]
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

impl Convolution {
    fn geometry(&self) -> Result<(Window, ImageAxes)> {
        let window = window(&self.kernel, &self.stride, &self.dilate, &self.pad)?;
        Ok((window, ImageAxes::new(self.layout, self.kernel.len() + 2)?))
    }
}

impl Operator for Convolution {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        let (filters, groups) = (self.num_filter, self.num_group);
        ensure!(filters > 0 && groups > 0, "num_filter and num_group must be positive");
        ensure!(filters % groups == 0, "num_filter is {filters}, which {groups} groups cannot share evenly");
        ports.drop_input_if(self.no_bias, "bias");
        self.geometry().map(drop)
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        let ((window, axes), filters, groups) = (self.geometry()?, Some(self.num_filter), self.num_group);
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
        facts.set_shape(In(1), axes.arrange(filters, channels.map(|channels| channels / groups), kernel))?;
        if !self.no_bias {
            facts.set_shape(In(2), [filters])?;
        }

        facts.set_rank(Out(0), axes.rank)?;
        facts.set_dim(Out(0), axes.channel, filters)?;
        facts.same_dim((In(0), 0), (Out(0), 0))?;
        for (index, axis) in axes.spatial().enumerate() {
            match (facts.dim(In(0), axis), facts.dim(Out(0), axis), window.stride[index]) {
                (Some(length), _, stride) => {
                    facts.set_dim(Out(0), axis, Some(slack(&window, index, length)? / stride + 1))?
                }
                (None, Some(length), 1) => {
                    let input = (length + extent(&window, index) - 1).checked_sub(2 * window.padding[index]);
                    facts.set_dim(In(0), axis, input)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let (window, axes) = self.geometry()?;
        let [data, weight] = call.take().map(|input| axes.channels_first(input.widen()));
        let conv = Conv { role: ConvRole::Forward, window, groups: self.num_group };
        let product = data.conv(weight, conv, axes.channels_first_shape(&call.output().shape));
        let sum = call.inputs.get(2).map_or(product, |bias| product + bias.widen().along(1, axes.rank));
        Ok(values![axes.restore(sum.cast(call.output().dtype))])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    const INPUTS: &[&str] = &["data", "weight", "bias"];
    vec![
        OpDef::of::<Convolution>("Convolution", INPUTS),
        OpDef::family("Convolution_v1", INPUTS, "An old name of `Convolution`.", |params: Convolution| {
            params
        }),
    ]
}
