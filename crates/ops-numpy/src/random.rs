//! Random samples. Each parameter of a distribution is a number, or else the next input.

use mxrs_core::prelude::*;
use mxrs_ops_random::seeded;
use rand_distr::Distribution as _;

use crate::formula::{Formula, OrNone, Trace, Traced, addressable, common_shape, stretched};

const UNIFORM: Distribution = Distribution::SerialUniform;
const NORMAL: Distribution = Distribution::SerialNormal;

/// Draws for parameters that broadcast to the tensor, whose dtype they have.
type Draw = for<'b> fn(&[Value<'b>], &TensorType) -> Value<'b>;

/// A sampler's parameters, in the form that all share.
struct Request {
    numbers: Vec<Option<f64>>,
    size: Option<Vec<usize>>,
    dtype: DType,
}

#[derive(Clone, Copy)]
struct Law {
    draw: Draw,
    /// Whether `size` goes before the parameters' shape, and does not replace it.
    is_batched: bool,
    /// Otherwise the samples pass none to the parameters, and the output has another name.
    has_gradient: bool,
}

struct Sampler(Request, Law);

impl Formula for Sampler {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.inputs.truncate(self.0.numbers.iter().filter(|number| number.is_none()).count());
        if self.1.has_gradient {
            ports.set_outputs(["output0"]);
        }
        Ok(())
    }

    fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.set_dtype(Out(0), self.0.dtype)
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let own = common_shape(trace.inputs.iter().map(|x| x.shape()))?;
        let shape = match &self.0.size {
            Some(size) if self.1.is_batched => addressable(&[&size[..], &own[..]].concat()[..])?,
            Some(size) => addressable(&size[..])?,
            None => own,
        };
        trace.inputs.iter().try_for_each(|&x| stretched(x, &shape).map(drop))?;
        let dtype = if trace.dtype == DType::F64 { DType::F64 } else { DType::F32 };
        let mut arrays = trace.inputs.iter().map(|x| x.cast(dtype));
        let parameter = |number: &Option<f64>| match *number {
            Some(number) => Some(trace.constant(number, DType::F32).cast(dtype)),
            None => arrays.next(),
        };
        let parameters: Values<'b> = self.0.numbers.iter().filter_map(parameter).collect();
        let samples = (self.1.draw)(&parameters, &TensorType::new(dtype, shape));
        Ok(values![if self.1.has_gradient { samples } else { samples.stop_gradient() }])
    }
}

/// As in MXNet, the noise has single precision for every dtype.
fn noise<'b>(distribution: Distribution, beside: Value<'b>, tensor: &TensorType) -> Value<'b> {
    beside
        .builder()
        .random(distribution, &TensorType::new(DType::F32, tensor.shape.clone()))
        .cast(tensor.dtype)
}

/// From (0, 1), so that its logarithm is finite.
fn open_unit<'b>(beside: Value<'b>, tensor: &TensorType) -> Value<'b> {
    noise(UNIFORM, beside, tensor).maximum(f64::from(f32::MIN_POSITIVE))
}

fn scale(x: Value<'_>) -> Value<'_> {
    x.checked(x.greater_equal(0.0), ErrorKind::Value, "scale must not be negative")
}

fn exponent(x: Value<'_>) -> Value<'_> {
    x.checked(x.greater(0.0), ErrorKind::Value, "a must be positive")
}

fn uniform<'b>(bounds: &[Value<'b>], tensor: &TensorType) -> Value<'b> {
    bounds[0] + (bounds[1] - bounds[0]) * noise(UNIFORM, bounds[0], tensor)
}

fn normal<'b>(parameters: &[Value<'b>], tensor: &TensorType) -> Value<'b> {
    parameters[0] + scale(parameters[1]) * noise(NORMAL, parameters[0], tensor)
}

fn gamma<'b>(parameters: &[Value<'b>], tensor: &TensorType) -> Value<'b> {
    let (builder, shape) = (parameters[0].builder(), &tensor.shape);
    let inputs = [seeded::seeds_to_fill(builder, shape.elements()), parameters[0].cast(DType::F64).flatten()];
    let inputs = match inputs[1].dim(0) {
        1 => inputs,
        _ => [inputs[0], parameters[0].cast(DType::F64).broadcast_to(shape)],
    };
    let standard = builder.host(&inputs, &[TensorType::new(DType::F64, shape.clone())], |host| {
        let (samples, orders) = (host.output(0), host.input::<f64>(1));
        seeded::fill(host, samples, |position, generator| {
            let law = rand_distr::Gamma::new(orders[position.min(orders.len() - 1)], 1.0);
            Ok(law.map_err(|_| Error::of_kind(ErrorKind::Value, "shape must be positive"))?.sample(generator))
        })
    });
    let scale = parameters[1].checked(parameters[1].greater(0.0), ErrorKind::Value, "scale must be positive");
    standard[0].cast(tensor.dtype) * scale
}

#[derive(Params)]
struct Size {
    /// The result's shape; without one, that of the parameters.
    size: Option<Vec<usize>>,
}

#[derive(Params)]
struct Placed {
    #[param(flatten)]
    size: Size,
    /// The context, such as cpu(0). Only eager calls use it.
    #[param(name = "ctx", default = "cpu")]
    _context: String,
}

#[derive(Params)]
struct Typed {
    #[param(flatten)]
    placed: Placed,
    /// The dtype.
    #[param(default = "float32")]
    dtype: DType,
}

/// The parameters that describe a sampler's output.
trait Output: Params + 'static {
    fn request(self, numbers: &[Option<f64>]) -> Request;
}

impl Output for Size {
    fn request(self, numbers: &[Option<f64>]) -> Request {
        Request { numbers: numbers.to_vec(), size: self.size, dtype: DType::F32 }
    }
}

impl Output for Placed {
    fn request(self, numbers: &[Option<f64>]) -> Request {
        self.size.request(numbers)
    }
}

impl Output for Typed {
    fn request(self, numbers: &[Option<f64>]) -> Request {
        Request { dtype: self.dtype, ..self.placed.request(numbers) }
    }
}

#[derive(Params)]
struct Bounds {
    /// The lower bound, which can be drawn.
    low: OrNone<f64>,
    /// The upper bound.
    high: OrNone<f64>,
    #[param(flatten)]
    output: Typed,
}

#[derive(Params)]
struct Located<O: Output> {
    /// The centre.
    loc: OrNone<f64>,
    /// The spread.
    scale: OrNone<f64>,
    #[param(flatten)]
    output: O,
}

#[derive(Params)]
struct Shaped {
    /// The shape parameter, which must be positive.
    shape: OrNone<f64>,
    /// The scale, which must be positive.
    scale: OrNone<f64>,
    #[param(flatten)]
    output: Typed,
}

#[derive(Params)]
struct Scaled {
    /// The scale, which must not be negative.
    #[param(default = 1)]
    scale: Option<f64>,
    #[param(flatten)]
    output: Placed,
}

#[derive(Params)]
struct Powered<O: Output> {
    /// The exponent, which must be positive.
    a: Option<f64>,
    #[param(flatten)]
    output: O,
}

/// Draws ones with some probability, and zeros otherwise.
#[derive(Params)]
struct Bernoulli {
    /// The probability.
    prob: OrNone<f64>,
    /// The logarithm of the odds.
    logit: OrNone<f64>,
    #[param(flatten)]
    output: Typed,
    /// Whether the parameter is `logit`, and not `prob`.
    is_logit: bool,
}

impl Bernoulli {
    fn sampler(self) -> Traced<Sampler> {
        let (number, draw): (_, Draw) = match self.is_logit {
            true => {
                (self.logit.0, |p, tensor| noise(UNIFORM, p[0], tensor).less(p[0].unary(UnaryOp::Sigmoid)))
            }
            false => (self.prob.0, |p, tensor| {
                let is_valid = p[0].greater_equal(0.0) * p[0].less_equal(1.0);
                noise(UNIFORM, p[0], tensor).less(p[0].checked(
                    is_valid,
                    ErrorKind::Value,
                    "prob must be from 0 to 1",
                ))
            }),
        };
        Traced(Sampler(self.output.request(&[number]), Law { draw, is_batched: false, has_gradient: false }))
    }
}

/// The parameters of one kind of sampler.
trait Signature: Params + 'static {
    const INPUTS: &'static [&'static str];

    fn request(self) -> Request;
}

macro_rules! signature {
    ($params:ty, $inputs:expr, |$this:ident| $numbers:expr) => {
        impl Signature for $params {
            const INPUTS: &'static [&'static str] = &$inputs;

            fn request(self) -> Request {
                let $this = self;
                $this.output.request(&$numbers)
            }
        }
    };
}

signature!(Bounds, ["input1", "input2"], |p| [p.low.0, p.high.0]);
signature!(Located<Typed>, ["input1", "input2"], |p| [p.loc.0, p.scale.0]);
signature!(Located<Placed>, ["input1", "input2"], |p| [p.loc.0, p.scale.0]);
signature!(Shaped, ["input1", "input2"], |p| [p.shape.0, p.scale.0]);
signature!(Scaled, ["input1"], |p| [p.scale]);
signature!(Powered<Placed>, ["input1"], |p| [p.a]);
signature!(Powered<Size>, ["input1"], |p| [p.a]);

fn sampler<S: Signature>(name: &'static str, doc: &'static str, law: Law) -> OpDef {
    OpDef::family(name, S::INPUTS, doc, move |params: S| Traced(Sampler(params.request(), law)))
}

pub(crate) fn rows() -> Vec<OpDef> {
    let flat = |draw: Draw| Law { draw, is_batched: false, has_gradient: false };
    let smooth = |draw: Draw| Law { has_gradient: true, ..flat(draw) };
    let batched = |law| Law { is_batched: true, ..law };
    vec![
        sampler::<Bounds>("_npi_uniform", "Draws evenly from [low, high).", flat(uniform)),
        sampler::<Bounds>(
            "_npi_uniform_n",
            "Draws `size` times evenly from each [low, high).",
            batched(flat(uniform)),
        ),
        sampler::<Located<Typed>>("_npi_normal", "Draws from a normal distribution.", smooth(normal)),
        sampler::<Located<Typed>>(
            "_npi_normal_n",
            "Draws `size` times from each normal distribution.",
            batched(smooth(normal)),
        ),
        sampler::<Located<Placed>>(
            "_npi_logistic",
            "Draws from a logistic distribution.",
            smooth(|p, tensor| {
                let unit = open_unit(p[0], tensor);
                p[0] + p[1] * (unit.log() - (1.0 - unit).log())
            }),
        ),
        sampler::<Located<Placed>>(
            "_npi_gumbel",
            "Draws from a Gumbel distribution.",
            smooth(|p, tensor| p[0] - p[1] * (-open_unit(p[0], tensor).log()).log()),
        ),
        sampler::<Shaped>("_npi_gamma", "Draws from a gamma distribution.", flat(gamma)),
        sampler::<Scaled>(
            "_npi_exponential",
            "Draws from an exponential distribution.",
            smooth(|p, tensor| -scale(p[0]) * open_unit(p[0], tensor).log()),
        ),
        sampler::<Scaled>(
            "_npi_rayleigh",
            "Draws from a Rayleigh distribution.",
            smooth(|p, tensor| scale(p[0]) * (-2.0 * open_unit(p[0], tensor).log()).sqrt()),
        ),
        sampler::<Powered<Placed>>(
            "_npi_weibull",
            "Draws from a Weibull distribution.",
            smooth(|p, tensor| (-open_unit(p[0], tensor).log()).pow(1.0 / exponent(p[0]))),
        ),
        sampler::<Powered<Placed>>(
            "_npi_pareto",
            "Draws from a Lomax distribution.",
            smooth(|p, tensor| (-open_unit(p[0], tensor).log() / exponent(p[0])).unary(UnaryOp::Expm1)),
        ),
        sampler::<Powered<Size>>(
            "_npi_powerd",
            "Draws from a power distribution.",
            flat(|p, tensor| (1.0 - noise(UNIFORM, p[0], tensor)).pow(1.0 / exponent(p[0]))),
        ),
        OpDef::family("_npi_bernoulli", &["input1"], Bernoulli::DOC, Bernoulli::sampler),
    ]
}
