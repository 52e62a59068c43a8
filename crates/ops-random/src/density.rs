//! The densities of distributions. Parameters have the leading axes of the samples: each of their elements is
//! one distribution, for the samples along the remaining axes.

use std::f64::consts::TAU;

use mxrs_core::prelude::*;

/// The logarithm of a density, from the samples and the parameters, which broadcast.
type LogDensity = for<'b> fn(Value<'b>, &[Value<'b>]) -> Value<'b>;

#[derive(Params)]
struct Scale {
    /// Give the logarithm of the density.
    #[param(default = false)]
    is_log: bool,
}

struct Density {
    scale: Scale,
    /// The number of last axes, in samples and parameters alike, that make up one event.
    event_axes: usize,
    formula: LogDensity,
}

impl Operator for Density {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        facts.require_float(In(0))?;
        facts.same_shape(facts.inputs().skip(1))?;
        let (Some(samples), Some(rank)) = (facts.dims(In(0)), facts.rank(In(1))) else { return Ok(()) };
        ensure!(
            (self.event_axes..=samples.len()).contains(&rank),
            "{} has shape {}, which does not fit samples of shape {}",
            facts.name(In(1)),
            facts.shape(In(1)),
            facts.shape(In(0))
        );
        let (events, event) = samples.split_at(samples.len() - self.event_axes);
        facts.set_shape(In(1), Dims::from([&events[..rank - self.event_axes], event].concat()))?;
        let is_one_vector = events.is_empty() && !event.is_empty();
        facts.set_shape(Out(0), Dims::from(if is_one_vector { &[Some(1)] } else { events }))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let (TensorType { dtype, shape }, parameters) = (call.output(), call.inputs[1].shape());
        let (distributions, event) = parameters.split_at(parameters.rank() - self.event_axes);
        let [distributions, event] = [distributions, event].map(|lengths| lengths.iter().product());
        let arranged = |x: Value<'b>, each| x.widen().reshape([distributions, each, event]);
        let samples = arranged(call.inputs[0], shape.elements() / distributions);
        let parameters: Values<'b> = call.inputs[1..].iter().map(|&p| arranged(p, 1)).collect();
        let log = (self.formula)(samples, &parameters).broadcast_to(&samples.shape().with(2, 1));
        let density = if self.scale.is_log { log } else { log.exp() };
        Ok(values![density.cast(*dtype).reshape(shape.clone())])
    }
}

fn log_gamma(x: Value<'_>) -> Value<'_> {
    x.unary(UnaryOp::LogGamma)
}

/// `factor * log(x)`, but zero where both are, as at the edge of a distribution's support.
fn times_log<'b>(factor: Value<'b>, x: Value<'b>) -> Value<'b> {
    factor * (factor.equal(0.0) * x.equal(0.0)).select(x.filled(1.0), x).log()
}

fn negative_binomial<'b>(count: Value<'b>, k: Value<'b>, p: Value<'b>) -> Value<'b> {
    let count = count.stop_gradient();
    log_gamma(count + k) - log_gamma(count + 1.0) - log_gamma(k) + k * p.log() + times_log(count, 1.0 - p)
}

fn density(
    name: &'static str,
    inputs: &'static [&'static str],
    doc: &'static str,
    formula: LogDensity,
) -> OpDef {
    OpDef::family(name, inputs, doc, move |scale| Density { scale, event_axes: 0, formula })
}

pub(crate) fn rows() -> Vec<OpDef> {
    let dirichlet: LogDensity =
        |x, p| (times_log(p[0] - 1.0, x) - log_gamma(p[0])).sum(&[2]) + log_gamma(p[0].sum(&[2]));
    vec![
        density(
            "_random_pdf_uniform",
            &["sample", "low", "high"],
            "The density of uniform distributions: 1 / (high - low), whatever the sample.",
            |_, p| -(p[1] - p[0]).log(),
        ),
        density(
            "_random_pdf_normal",
            &["sample", "mu", "sigma"],
            "The density of normal distributions with mean mu and standard deviation sigma.",
            |x, p| -0.5 * ((x - p[0]) / p[1]).square() - (p[1] * TAU.sqrt()).log(),
        ),
        density(
            "_random_pdf_gamma",
            &["sample", "alpha", "beta"],
            "The density of gamma distributions with shape alpha and rate (not scale) beta.",
            |x, p| p[0] * p[1].log() - log_gamma(p[0]) + times_log(p[0] - 1.0, x) - p[1] * x,
        ),
        density(
            "_random_pdf_exponential",
            &["sample", "lam"],
            "The density of exponential distributions with rate lam.",
            |x, p| p[0].log() - p[0] * x,
        ),
        density(
            "_random_pdf_poisson",
            &["sample", "lam"],
            "The probability of counts under Poisson distributions with mean lam.",
            |x, p| {
                let count = x.stop_gradient();
                times_log(count, p[0]) - log_gamma(count + 1.0) - p[0]
            },
        ),
        density(
            "_random_pdf_negative_binomial",
            &["sample", "k", "p"],
            "The probability of so many failures before the k-th success, if p is that of a success.",
            |x, p| negative_binomial(x, p[0], p[1]),
        ),
        density(
            "_random_pdf_generalized_negative_binomial",
            &["sample", "mu", "alpha"],
            "The probability of negative binomial counts with mean mu and dispersion alpha.",
            |x, p| negative_binomial(x, 1.0 / p[1], 1.0 / (p[0] * p[1] + 1.0)),
        ),
        OpDef::family(
            "_random_pdf_dirichlet",
            &["sample", "alpha"],
            "The density of Dirichlet distributions over the last axis, with concentrations alpha.",
            move |scale| Density { scale, event_axes: 1, formula: dirichlet },
        ),
    ]
}
