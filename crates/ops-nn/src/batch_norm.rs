//! Batch normalisation.

use mxrs_core::prelude::*;

#[derive(Params, Clone, Copy)]
struct Common {
    /// Added to the variance, to keep the division safe.
    #[param(default = 0.001)]
    eps: f64,
    /// The share of the moving statistics that each update keeps.
    #[param(default = 0.9)]
    momentum: f64,
    /// Use one in place of `gamma`.
    #[param(default = true)]
    fix_gamma: bool,
    /// Use the moving statistics in training too, and leave them unchanged.
    #[param(default = false)]
    use_global_stats: bool,
    /// Also give the two statistics that were used.
    #[param(default = false)]
    output_mean_var: bool,
}

/// Normalises each channel to mean zero and variance one, then scales it by `gamma` and shifts it by `beta`.
///
/// In training it uses the batch's own statistics, and the backward pass blends them into `moving_mean` and
/// `moving_var`. Otherwise it uses those two. The further outputs are the mean and the inverse standard
/// deviation.
#[derive(Params)]
struct BatchNorm {
    #[param(flatten)]
    common: Common,
    /// The axis of the channels.
    #[param(default = 1)]
    axis: i64,
    /// Ignored.
    #[param(name = "cudnn_off", default = false)]
    _cudnn_off: bool,
    /// For quantization; ignored here.
    #[param(name = "min_calib_range")]
    _min_calib_range: Option<f64>,
    /// For quantization; ignored here.
    #[param(name = "max_calib_range")]
    _max_calib_range: Option<f64>,
}

impl Operator for BatchNorm {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.set_outputs(["output", "mean", "var"]);
        ports.visible_outputs = if self.common.output_mean_var { 3 } else { 1 };
        ports.mutated = vec![3, 4];
        ports.input_attrs = vec![(3, "__init__", r#"["zero", {}]"#), (4, "__init__", r#"["one", {}]"#)];
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        let per_channel = [In(1), In(2), In(3), In(4), Out(1), Out(2)];
        facts.same_dtype([In(0), Out(0)])?;
        facts.require_float(In(0))?;
        if let Some(dtype) = facts.dtype(In(0)) {
            per_channel.into_iter().try_for_each(|slot| facts.set_dtype(slot, dtype.arithmetic()))?;
        }
        facts.same_shape([In(0), Out(0)])?;
        let Some(dims) = facts.dims(In(0)) else { return Ok(()) };
        let channels = dims[resolve_axis(self.axis, dims.len())?];
        per_channel.into_iter().try_for_each(|slot| facts.set_shape(slot, [channels]))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [y, mean, _, inverse_deviation] = self.normalise(call)?;
        Ok(values![y, mean, inverse_deviation])
    }
}

impl BatchNorm {
    /// The result, and the mean, variance and inverse standard deviation that it used.
    fn normalise<'b>(&self, call: &Call<'b, '_>) -> Result<[Value<'b>; 4]> {
        let [data, gamma, beta, moving_mean, moving_var] = call.take();
        let (x, axis) = (data.widen(), resolve_axis(self.axis, data.rank())?);
        let gamma = if self.common.fix_gamma { gamma.filled(1.0) } else { gamma };
        let batch = Batch { axis, rank: x.rank() };
        let uses_batch = call.mode.training && !self.common.use_global_stats;

        let (mean, variance) = if uses_batch {
            let mean = batch.mean(x);
            (mean, batch.mean((x - batch.spread(mean)).square()))
        } else {
            (moving_mean.stop_gradient(), moving_var.stop_gradient())
        };
        let inverse_deviation = 1.0 / (variance + self.common.eps).sqrt();
        let mut y = (x - batch.spread(mean)) * batch.spread(gamma * inverse_deviation) + batch.spread(beta);
        if uses_batch {
            let (saved, momentum) =
                ([mean, variance, inverse_deviation, moving_mean, moving_var], self.common.momentum);
            y = y.with_gradient(&[x, gamma, beta], &saved, move |back| batch.gradients(back, momentum));
        }
        Ok([
            y.cast(data.dtype()),
            mean.stop_gradient(),
            variance.stop_gradient(),
            inverse_deviation.stop_gradient(),
        ])
    }
}

/// The first version of `BatchNorm`. Its channels are on axis 1, and its third output is the variance.
#[derive(Params)]
struct BatchNormV1 {
    #[param(flatten)]
    common: Common,
}

impl BatchNormV1 {
    fn current(&self) -> BatchNorm {
        BatchNorm {
            common: self.common,
            axis: 1,
            _cudnn_off: false,
            _min_calib_range: None,
            _max_calib_range: None,
        }
    }
}

impl Operator for BatchNormV1 {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.inputs.extend(["moving_mean".into(), "moving_var".into()]);
        self.current().configure(ports)
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        self.current().infer(facts)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        Ok(Values::from_slice(&self.current().normalise(call)?[..3]))
    }
}

/// Every axis but the channels'.
#[derive(Clone, Copy)]
struct Batch {
    axis: usize,
    rank: usize,
}

impl Batch {
    fn axes(self) -> Vec<usize> {
        (0..self.rank).filter(|&axis| axis != self.axis).collect()
    }

    fn mean(self, x: Value<'_>) -> Value<'_> {
        x.mean(&self.axes()).flatten()
    }

    fn sum(self, x: Value<'_>) -> Value<'_> {
        x.sum(&self.axes()).flatten()
    }

    fn spread(self, vector: Value<'_>) -> Value<'_> {
        vector.along(self.axis, self.rank)
    }

    /// Two reductions and one map, where the plain derivative would need twice as many passes.
    fn gradients<'b>(self, back: &Backward<'b, '_>, momentum: f64) -> Values<'b> {
        let ([x, gamma], g) = (back.inputs(), back.gradient);
        let [mean, variance, inverse_deviation, moving_mean, moving_var] = back.saved();
        moving_mean.update(|old| old * momentum + mean * (1.0 - momentum));
        moving_var.update(|old| old * momentum + variance * (1.0 - momentum));

        let count = x.shape().with(self.axis, 1).elements() as f64;
        let centred = x - self.spread(mean);
        let d_beta = self.sum(g);
        // Without its mean, the gradient does not multiply the rounding error in the mean of `x`.
        let varying = || g - self.spread(d_beta / count);
        let d_gamma = self.sum(varying() * centred) * inverse_deviation;
        let residual = varying() - centred * self.spread(d_gamma * inverse_deviation / count);
        values![residual * self.spread(gamma * inverse_deviation), d_gamma, d_beta]
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        OpDef::of::<BatchNorm>("BatchNorm", &["data", "gamma", "beta", "moving_mean", "moving_var"]),
        OpDef::of::<BatchNormV1>("BatchNorm_v1", &["data", "gamma", "beta"]),
    ]
}
