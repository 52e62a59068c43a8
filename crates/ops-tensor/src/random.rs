//! Random arrays.

use mxrs_core::prelude::*;

use crate::init::infer_from_shape;

/// A distribution with its parameters.
trait Sampler: Params + Send + Sync + 'static {
    /// `tensor` is `F32` or `F64`. Parameters have single precision for both, as in MXNet.
    fn sample<'b>(&self, call: &Call<'b, '_>, tensor: &TensorType) -> Value<'b>;
}

#[derive(Params)]
struct Uniform {
    /// The lower bound, which can be drawn.
    #[param(default = 0)]
    low: Scalar,
    /// The upper bound.
    #[param(default = 1)]
    high: Scalar,
}

impl Sampler for Uniform {
    fn sample<'b>(&self, call: &Call<'b, '_>, tensor: &TensorType) -> Value<'b> {
        let [low, high] = [self.low, self.high].map(|bound| call.scalar(bound, DType::F32));
        low.cast(tensor.dtype) + (high - low).cast(tensor.dtype) * call.random(Distribution::Uniform, tensor)
    }
}

#[derive(Params)]
struct Normal {
    /// The mean.
    #[param(default = 0)]
    loc: Scalar,
    /// The standard deviation, which must be positive.
    #[param(default = 1)]
    scale: Scalar,
}

impl Sampler for Normal {
    fn sample<'b>(&self, call: &Call<'b, '_>, tensor: &TensorType) -> Value<'b> {
        let [loc, scale] =
            [self.loc, self.scale].map(|scalar| call.scalar(scalar, DType::F32).cast(tensor.dtype));
        let scale = scale.checked(scale.greater(0.0), ErrorKind::Mxnet, "scale must be positive");
        call.random(Distribution::Normal, tensor) * scale + loc
    }
}

fn draw<'b>(sampler: &impl Sampler, call: &Call<'b, '_>) -> Result<Values<'b>> {
    Ok(values![sampler.sample(call, &call.output().for_drawing()).cast(call.output().dtype)])
}

#[derive(Params)]
struct Drawn<S: Sampler> {
    #[param(flatten)]
    sampler: S,
    /// The shape; without one, that of `out`.
    shape: Option<Vec<i64>>,
    /// The context, such as cpu(0). Only eager calls use it.
    #[param(name = "ctx", default = "")]
    _context: String,
    /// A floating dtype; without one, that of `out`, or else float32.
    dtype: Option<DType>,
}

impl<S: Sampler> Operator for Drawn<S> {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        match self.dtype {
            Some(dtype) => facts.set_dtype(Out(0), dtype)?,
            None => facts.default_dtype(Out(0), DType::F32)?,
        }
        facts.require_float(Out(0))?;
        infer_from_shape(facts, self.shape.as_deref())
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        draw(&self.sampler, call)
    }
}

struct DrawnLike<S>(S);

impl<S: Sampler> Operator for DrawnLike<S> {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.require_float(In(0))?;
        facts.all_alike()
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        draw(&self.0, call)
    }
}

fn both<S: Sampler>(name: &'static str, like: &'static str, doc: &'static str) -> [OpDef; 2] {
    [
        OpDef::family(name, &[], doc, |drawn: Drawn<S>| drawn),
        OpDef::family(like, &["data"], doc, DrawnLike::<S>),
    ]
}

pub(crate) fn rows() -> Vec<OpDef> {
    let pairs = [
        both::<Uniform>("_random_uniform", "_random_uniform_like", "Draws evenly from [low, high)."),
        both::<Normal>("_random_normal", "_random_normal_like", "Draws from a normal distribution."),
    ];
    pairs.into_iter().flatten().collect()
}
