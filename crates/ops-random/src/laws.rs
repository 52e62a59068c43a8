//! The distributions that can be sampled, whether their parameters are numbers or arrays.

use mxrs_core::prelude::*;
use rand_distr::Distribution as _;

use crate::seeded::{self, Generator};

/// Implemented by the parameters of a distribution's scalar form.
pub(crate) trait Law<const N: usize>: Params + Send + Sync + 'static {
    /// The inputs of the form that takes arrays.
    const INPUTS: &'static [&'static str];

    fn scalars(&self) -> [Scalar; N];

    /// Adds the checks that the scalar form alone makes.
    fn checked(parameters: [Value<'_>; N]) -> [Value<'_>; N] {
        parameters
    }

    /// Draws a matrix of `F32` or `F64`, in at least that precision. Each row has its own distribution:
    /// the parameters are columns, all `F32` or all `F64`.
    fn draw<'b>(call: &Call<'b, '_>, parameters: [Value<'b>; N], matrix: &TensorType) -> Value<'b>;
}

/// A draw from the context's generator, in the wider of its own dtype and the parameter's.
fn standard<'b>(distribution: Distribution, matrix: &TensorType, parameter: Value<'b>) -> Value<'b> {
    let drawn = parameter.builder().random(distribution, matrix);
    if parameter.dtype() == DType::F64 { drawn.cast(DType::F64) } else { drawn }
}

fn required<'b>(parameter: Value<'b>, condition: Value<'b>, message: &'static str) -> Value<'b> {
    parameter.checked(condition, ErrorKind::Mxnet, message)
}

/// For samplers that take a varying number of draws for each result.
fn by_rejection<'b, const N: usize>(
    call: &Call<'b, '_>,
    parameters: [Value<'b>; N],
    matrix: &TensorType,
    draw: fn([f64; N], &mut Generator) -> Result<f64>,
) -> Value<'b> {
    let mut inputs = values![seeded::seeds_to_fill(**call, matrix.shape.elements())];
    inputs.extend(parameters.map(|parameter| parameter.cast(DType::F64)));
    let columns = matrix.shape[1];
    call.host(&inputs, &[TensorType::new(DType::F64, matrix.shape.clone())], move |host| {
        let (output, parameters) = (host.output(0), std::array::from_fn(|i| host.input::<f64>(i + 1)));
        seeded::fill(host, output, |position, generator| {
            draw(parameters.map(|values: &[f64]| values[position / columns]), generator)
        })
    })[0]
}

/// Draws evenly from [low, high).
#[derive(Params)]
pub(crate) struct Uniform {
    /// The lower bound, which can be drawn.
    #[param(default = 0)]
    low: Scalar,
    /// The upper bound.
    #[param(default = 1)]
    high: Scalar,
}

impl Law<2> for Uniform {
    const INPUTS: &'static [&'static str] = &["low", "high"];

    fn scalars(&self) -> [Scalar; 2] {
        [self.low, self.high]
    }

    fn checked([low, high]: [Value<'_>; 2]) -> [Value<'_>; 2] {
        [required(low, low.less_equal(high), "low must not exceed high"), high]
    }

    fn draw<'b>(_call: &Call<'b, '_>, [low, high]: [Value<'b>; 2], matrix: &TensorType) -> Value<'b> {
        let drawn = standard(Distribution::Uniform, matrix, low);
        low.cast(drawn.dtype()) + (high - low).cast(drawn.dtype()) * drawn
    }
}

/// Draws from a normal distribution, given its mean and standard deviation.
#[derive(Params)]
pub(crate) struct Normal {
    /// The mean.
    #[param(default = 0)]
    loc: Scalar,
    /// The standard deviation, which must be positive.
    #[param(default = 1)]
    scale: Scalar,
}

impl Law<2> for Normal {
    const INPUTS: &'static [&'static str] = &["mu", "sigma"];

    fn scalars(&self) -> [Scalar; 2] {
        [self.loc, self.scale]
    }

    fn checked([loc, scale]: [Value<'_>; 2]) -> [Value<'_>; 2] {
        [loc, required(scale, scale.greater(0.0), "scale must be positive")]
    }

    fn draw<'b>(_call: &Call<'b, '_>, [loc, scale]: [Value<'b>; 2], matrix: &TensorType) -> Value<'b> {
        let drawn = standard(Distribution::Normal, matrix, loc);
        drawn * scale.cast(drawn.dtype()) + loc.cast(drawn.dtype())
    }
}

/// Draws from an exponential distribution, whose mean is 1 / lam.
#[derive(Params)]
pub(crate) struct Exponential {
    /// The rate, which must be positive.
    #[param(default = 1)]
    lam: Scalar,
}

impl Law<1> for Exponential {
    const INPUTS: &'static [&'static str] = &["lam"];

    fn scalars(&self) -> [Scalar; 1] {
        [self.lam]
    }

    fn checked([rate]: [Value<'_>; 1]) -> [Value<'_>; 1] {
        [required(rate, rate.greater(0.0), "lam must be positive")]
    }

    fn draw<'b>(_call: &Call<'b, '_>, [rate]: [Value<'b>; 1], matrix: &TensorType) -> Value<'b> {
        let drawn = standard(Distribution::Uniform, matrix, rate);
        -(-drawn).unary(UnaryOp::Log1p) / rate.cast(drawn.dtype())
    }
}

/// Zero if either parameter is.
fn gamma(shape: f64, scale: f64, generator: &mut Generator) -> f64 {
    rand_distr::Gamma::new(shape, scale).map_or(0.0, |gamma| gamma.sample(generator))
}

/// The rate itself if it is zero, or so large that the spread hardly shows.
fn poisson(rate: f64, generator: &mut Generator) -> f64 {
    rand_distr::Poisson::new(rate).map_or(rate, |poisson| poisson.sample(generator))
}

/// Draws from a gamma distribution, whose mean is alpha * beta.
#[derive(Params)]
pub(crate) struct Gamma {
    /// The shape parameter, which must be positive.
    #[param(default = 1)]
    alpha: Scalar,
    /// The scale, which must be positive.
    #[param(default = 1)]
    beta: Scalar,
}

impl Law<2> for Gamma {
    const INPUTS: &'static [&'static str] = &["alpha", "beta"];

    fn scalars(&self) -> [Scalar; 2] {
        [self.alpha, self.beta]
    }

    fn checked([alpha, beta]: [Value<'_>; 2]) -> [Value<'_>; 2] {
        [required(alpha, alpha.minimum(beta).greater(0.0), "alpha and beta must be positive"), beta]
    }

    fn draw<'b>(call: &Call<'b, '_>, parameters: [Value<'b>; 2], matrix: &TensorType) -> Value<'b> {
        by_rejection(call, parameters, matrix, |[alpha, beta], generator| {
            ensure!(
                alpha >= 0.0 && beta >= 0.0,
                "alpha and beta are {alpha} and {beta}, but must be at least 0"
            );
            Ok(gamma(alpha, beta, generator))
        })
    }
}

/// Draws from a Poisson distribution, whose mean is lam.
#[derive(Params)]
pub(crate) struct Poisson {
    /// The rate, which must not be negative.
    #[param(default = 1)]
    lam: Scalar,
}

impl Law<1> for Poisson {
    const INPUTS: &'static [&'static str] = &["lam"];

    fn scalars(&self) -> [Scalar; 1] {
        [self.lam]
    }

    fn draw<'b>(call: &Call<'b, '_>, parameters: [Value<'b>; 1], matrix: &TensorType) -> Value<'b> {
        by_rejection(call, parameters, matrix, |[rate], generator| {
            ensure!(rate >= 0.0, "lam is {rate}, but must be at least 0");
            Ok(poisson(rate, generator))
        })
    }
}

/// Draws the number of failures before the k-th success, in trials that succeed with probability p.
#[derive(Params)]
pub(crate) struct NegativeBinomial {
    /// The number of successes.
    #[param(default = 1)]
    k: Scalar,
    /// The probability of a success.
    #[param(default = 1)]
    p: Scalar,
}

impl Law<2> for NegativeBinomial {
    const INPUTS: &'static [&'static str] = &["k", "p"];

    fn scalars(&self) -> [Scalar; 2] {
        [self.k, self.p]
    }

    fn draw<'b>(call: &Call<'b, '_>, parameters: [Value<'b>; 2], matrix: &TensorType) -> Value<'b> {
        by_rejection(call, parameters, matrix, |[k, p], generator| {
            ensure!(k >= 0.0, "k is {k}, but must be at least 0");
            ensure!((0.0..=1.0).contains(&p), "p is {p}, but must be from 0 to 1");
            Ok(poisson(gamma(k, (1.0 - p) / p, generator), generator))
        })
    }
}

/// Draws from the negative binomial distribution with mean mu and variance mu + alpha * mu * mu.
#[derive(Params)]
pub(crate) struct GeneralizedNegativeBinomial {
    /// The mean.
    #[param(default = 1)]
    mu: Scalar,
    /// The dispersion; zero gives a Poisson distribution.
    #[param(default = 1)]
    alpha: Scalar,
}

impl Law<2> for GeneralizedNegativeBinomial {
    const INPUTS: &'static [&'static str] = &["mu", "alpha"];

    fn scalars(&self) -> [Scalar; 2] {
        [self.mu, self.alpha]
    }

    fn draw<'b>(call: &Call<'b, '_>, parameters: [Value<'b>; 2], matrix: &TensorType) -> Value<'b> {
        by_rejection(call, parameters, matrix, |[mu, alpha], generator| {
            ensure!(mu >= 0.0 && alpha >= 0.0, "mu and alpha are {mu} and {alpha}, but must be at least 0");
            let rate = if alpha == 0.0 { mu } else { gamma(alpha.recip(), alpha * mu, generator) };
            Ok(poisson(rate, generator))
        })
    }
}
