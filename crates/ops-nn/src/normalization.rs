//! Normalisations that look at one sample at a time.

use mxrs_core::prelude::*;

use crate::spatial::{require_axes, zero_padded};

/// A tensor brought to mean zero and variance one. Gradients pass through `value` alone.
struct Standardised<'b> {
    value: Value<'b>,
    mean: Value<'b>,
    variance: Value<'b>,
}

impl<'b> Standardised<'b> {
    fn new(data: Value<'b>, axis: usize, eps: f64) -> Self {
        let x = data.widen();
        let mean = x.mean(&[axis]);
        let variance = (x - mean).square().mean(&[axis]);
        let scale = 1.0 / (variance + eps).sqrt();
        // Two reductions and one map, where the plain derivative would need twice as many passes.
        let value = ((x - mean) * scale).with_gradient(&[x], &[scale], move |back| {
            let (y, g) = (back.result, back.gradient);
            values![(g - g.mean(&[axis]) - y * (g * y).mean(&[axis])) * back.saved[0]]
        });
        Self { value, mean: mean.stop_gradient(), variance: variance.stop_gradient() }
    }

    /// The inputs are data, gamma and beta, and `axis` is the one that the last two lie along.
    fn scaled(&self, call: &Call<'b, '_>, axis: usize) -> Value<'b> {
        let [gamma, beta] = [1, 2].map(|input| call.inputs[input].widen().along(axis, self.value.rank()));
        self.value * gamma + beta
    }
}

/// Gives each value the type of its output.
fn as_outputs<'b, const N: usize>(call: &Call<'b, '_>, values: [Value<'b>; N]) -> Values<'b> {
    let typed = |(value, ty): (Value<'b>, &TensorType)| value.cast(ty.dtype).reshape(ty.shape.clone());
    values.into_iter().zip(call.outputs).map(typed).collect()
}

/// Everything has one float dtype, and the first output has the data's shape, which this gives.
fn infer_data(facts: &mut Facts<'_>, least_rank: usize) -> Result<Option<Dims>> {
    facts.one_dtype()?;
    facts.require_float(In(0))?;
    facts.same_shape([In(0), Out(0)])?;
    require_axes(facts, least_rank)?;
    Ok(facts.dims(In(0)))
}

/// Sets the length of gamma and beta, and the shape of both statistics.
fn infer_affine(facts: &mut Facts<'_>, length: Dim, statistics: &[Dim]) -> Result<()> {
    [In(1), In(2)].into_iter().try_for_each(|slot| facts.set_shape(slot, [length]))?;
    [Out(1), Out(2)].into_iter().try_for_each(|slot| facts.set_shape(slot, Dims::from_slice(statistics)))
}

/// The shape `(batch, groups, rest)`.
fn in_groups(data: Value<'_>, groups: usize) -> Value<'_> {
    let shape = data.shape();
    let channels = shape[1].checked_div(groups).unwrap_or(0);
    data.reshape([shape[0], groups, channels * shape[2..].iter().product::<usize>()])
}

/// Normalises each line along an axis to mean zero and variance one, then scales it by `gamma` and shifts it
/// by `beta`.
#[derive(Params)]
struct LayerNorm {
    /// The axis to normalise along.
    #[param(default = -1)]
    axis: i64,
    /// Added to the variance, to keep the division safe.
    #[param(default = 1e-5)]
    eps: f64,
    /// Also give the mean and the standard deviation.
    #[param(default = false)]
    output_mean_var: bool,
}

impl Operator for LayerNorm {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.set_outputs(["output", "mean", "std"]);
        ports.visible_outputs = if self.output_mean_var { 3 } else { 1 };
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        let Some(mut dims) = infer_data(facts, 1)? else { return Ok(()) };
        let axis = resolve_axis(self.axis, dims.len())?;
        let length = dims[axis].replace(1);
        infer_affine(facts, length, &dims)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let axis = resolve_axis(self.axis, call.inputs[0].rank())?;
        let x = Standardised::new(call.inputs[0], axis, self.eps);
        Ok(as_outputs(call, [x.scaled(call, axis), x.mean, (x.variance + self.eps).sqrt()]))
    }
}

/// Normalises each group of a sample's channels to mean zero and variance one, then scales it by the group's
/// `gamma` and shifts it by its `beta`.
#[derive(Params)]
struct GroupNorm {
    /// The number of groups; it must divide the number of channels.
    #[param(default = 1)]
    num_groups: usize,
    /// Added to the variance, to keep the division safe.
    #[param(default = 1e-5)]
    eps: f64,
    /// Also give the mean and the standard deviation.
    #[param(default = false)]
    output_mean_var: bool,
}

impl Operator for GroupNorm {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ensure!(self.num_groups > 0, "num_groups must be positive");
        ports.set_outputs(["output", "mean", "std"]);
        ports.visible_outputs = if self.output_mean_var { 3 } else { 1 };
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        let Some(dims) = infer_data(facts, 3)? else { return Ok(()) };
        let (channels, groups) = (dims[1].unwrap_or(0), self.num_groups);
        ensure!(
            channels % groups == 0,
            "the data has {channels} channels, which {groups} groups cannot share evenly"
        );
        infer_affine(facts, Some(groups), &[dims[0], Some(groups)])
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let x = Standardised::new(in_groups(call.inputs[0], self.num_groups), 2, self.eps);
        Ok(as_outputs(call, [x.scaled(call, 1), x.mean, (x.variance + self.eps).sqrt()]))
    }
}

/// Normalises each channel of each sample to mean zero and variance one, then scales it by the channel's
/// `gamma` and shifts it by its `beta`.
#[derive(Params)]
struct InstanceNorm {
    /// Added to the variance, to keep the division safe.
    #[param(default = 0.001)]
    eps: f64,
}

impl Operator for InstanceNorm {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.outputs = vec!["output".into(), "mean".into(), "var".into()];
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        infer_data(facts, 2)?.map_or(Ok(()), |dims| infer_affine(facts, dims[1], &dims[..2]))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [data] = call.take();
        let x = Standardised::new(in_groups(data, data.dim(1)), 2, self.eps);
        Ok(as_outputs(call, [x.scaled(call, 1), x.mean, x.variance]))
    }
}

#[derive(Choice, PartialEq)]
enum Extent {
    Channel,
    Instance,
    Spatial,
}

/// Divides the data by its Euclidean norm.
#[derive(Params)]
struct L2Normalization {
    /// Added to the sum of squares, to keep the division safe.
    #[param(default = 1e-10)]
    eps: f64,
    /// What one norm covers: a whole sample (instance), the channels at one position (channel), or the
    /// positions of one channel (spatial).
    #[param(default = "instance")]
    mode: Extent,
}

impl Operator for L2Normalization {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.outputs = vec!["output".into(), "norm".into()];
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        let least_rank = if self.mode == Extent::Instance { 1 } else { 3 };
        let Some(mut dims) = infer_data(facts, least_rank)? else { return Ok(()) };
        match self.mode {
            Extent::Instance => dims.truncate(1),
            Extent::Spatial => dims.truncate(2),
            Extent::Channel => dims[1] = Some(1),
        }
        facts.set_shape(Out(1), dims)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [x] = call.take().map(Value::widen);
        let axes = match self.mode {
            Extent::Instance => 1..x.rank(),
            Extent::Spatial => 2..x.rank(),
            Extent::Channel => 1..2,
        };
        let norm = (x.square().sum(&Vec::from_iter(axes)) + self.eps).sqrt();
        Ok(as_outputs(call, [x / norm, norm.stop_gradient()]))
    }
}

/// Local response normalisation: divides each element by `(knorm + alpha / nsize * s) ** beta`, where `s` is
/// the sum of squares over the `nsize` channels around it.
#[derive(Params)]
struct Lrn {
    /// The weight of the squares.
    #[param(default = 1e-4)]
    alpha: f64,
    /// The power.
    #[param(default = 0.75)]
    beta: f64,
    /// The constant term.
    #[param(default = 2)]
    knorm: f64,
    /// How many channels the window covers; an odd number.
    nsize: usize,
}

impl Operator for Lrn {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ensure!(self.nsize % 2 == 1, "nsize is {}, but must be odd", self.nsize);
        ports.outputs = vec!["output".into(), "tmp_norm".into()];
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.all_alike()?;
        infer_data(facts, 2).map(drop)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [x] = call.take().map(Value::widen);
        let (channels, reach) = (x.dim(1), (self.nsize / 2).min(x.dim(1) - 1));
        let squares = zero_padded(x.square(), 1, reach, reach);
        let shifted = |start: usize| squares.slice_axis(1, start..start + channels);
        let total = (1..=2 * reach).fold(shifted(0), |total, start| total + shifted(start));
        let norm = total * (self.alpha / self.nsize as f64) + self.knorm;
        Ok(as_outputs(call, [x * inverse_power(norm, self.beta), norm.stop_gradient()]))
    }
}

/// Nearly every network keeps the default of 0.75, for which two roots are much faster than a power. Their own
/// derivative would be NaN at infinity.
fn inverse_power(base: Value<'_>, exponent: f64) -> Value<'_> {
    if exponent != 0.75 {
        return base.pow(-exponent);
    }
    let root = base.sqrt();
    (1.0 / (root * root.sqrt())).with_gradient(&[base], &[], move |back| {
        values![back.gradient * back.result / back.inputs[0] * -exponent]
    })
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        OpDef::of::<LayerNorm>("LayerNorm", &["data", "gamma", "beta"]),
        OpDef::of::<GroupNorm>("GroupNorm", &["data", "gamma", "beta"]),
        OpDef::of::<InstanceNorm>("InstanceNorm", &["data", "gamma", "beta"]),
        OpDef::of::<L2Normalization>("L2Normalization", &["data"]),
        OpDef::of::<Lrn>("LRN", &["data"]),
    ]
}
