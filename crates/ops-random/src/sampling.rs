//! Each distribution's three samplers: to a shape, like an array, and from arrays of parameters.

use std::marker::PhantomData;

use mxrs_core::prelude::*;

use crate::laws::{
    Exponential, Gamma, GeneralizedNegativeBinomial, Law, NegativeBinomial, Normal, Poisson, Uniform,
};

/// The output of a sampler without inputs. What it leaves unknown comes from `out=`, or from the graph.
#[derive(Params)]
pub(crate) struct Output {
    /// The shape; without one, that of `out`.
    shape: Option<Vec<i64>>,
    /// The context, such as cpu(0). Only eager calls use it.
    #[param(name = "ctx", default = "")]
    _context: String,
    /// The dtype; without one, that of `out`, or else one of 32 bits.
    dtype: Option<DType>,
}

impl Output {
    pub(crate) fn infer(&self, facts: &mut Facts<'_>, usual: DType) -> Result<()> {
        facts.set_dtype(Out(0), self.dtype.or(facts.dtype(Out(0))).unwrap_or(usual))?;
        let Some(shape) = &self.shape else { return Ok(()) };
        facts.set_shape(Out(0), PartialShape::from_user(shape, facts.numpy_shape())?)
    }
}

/// Fills the output with equally many draws for each element of the parameters.
fn draw<'b, L: Law<N>, const N: usize>(call: &Call<'b, '_>, parameters: [Value<'b>; N]) -> Values<'b> {
    let TensorType { dtype, shape } = call.output();
    let rows = parameters[0].shape().elements();
    let matrix = TensorType::new(*dtype, [rows, shape.elements() / rows]).for_drawing();
    let columns = parameters.map(|parameter| parameter.along(0, 2));
    values![L::draw(call, columns, &matrix).cast(*dtype).reshape(shape.clone())]
}

/// Scalar parameters have single precision for every dtype, as in MXNet.
fn draw_from_scalars<'b, L: Law<N>, const N: usize>(law: &L, call: &Call<'b, '_>) -> Values<'b> {
    draw::<L, N>(call, L::checked(law.scalars().map(|scalar| call.scalar(scalar, DType::F32))))
}

#[derive(Params)]
struct Drawn<L: Law<N>, const N: usize> {
    #[param(flatten)]
    law: L,
    #[param(flatten)]
    output: Output,
}

impl<L: Law<N>, const N: usize> Operator for Drawn<L, N> {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        self.output.infer(facts, DType::F32)?;
        facts.require_float(Out(0))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        Ok(draw_from_scalars(&self.law, call))
    }
}

struct DrawnLike<L, const N: usize>(L);

impl<L: Law<N>, const N: usize> Operator for DrawnLike<L, N> {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.require_float(In(0))?;
        facts.all_alike()
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        Ok(draw_from_scalars(&self.0, call))
    }
}

#[derive(Params)]
struct Each {
    /// The shape to draw for each element of the inputs. The result has their axes, and then these.
    #[param(default = "()")]
    shape: Vec<usize>,
    /// A floating dtype; without one, that of `out`, or else float32.
    dtype: Option<DType>,
}

struct DrawnForEach<L, const N: usize>(Each, PhantomData<L>);

impl<L: Law<N>, const N: usize> Operator for DrawnForEach<L, N> {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        let Each { shape, dtype } = &self.0;
        facts.same_dtype(facts.inputs())?;
        facts.set_dtype(Out(0), dtype.or(facts.dtype(Out(0))).unwrap_or(DType::F32))?;
        facts.require_float(Out(0))?;
        if let Some(dims) = facts.dims(Out(0)) {
            facts.set_shape(In(0), Dims::from(&dims[..dims.len().saturating_sub(shape.len())]))?;
        }
        facts.same_shape(facts.inputs())?;
        let Some(mut dims) = facts.dims(In(0)) else { return Ok(()) };
        dims.extend(shape.iter().copied().map(Some));
        facts.set_shape(Out(0), dims)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let dtype = if call.inputs[0].dtype() == DType::F64 { DType::F64 } else { DType::F32 };
        Ok(draw::<L, N>(call, call.take().map(|parameter| parameter.stop_gradient().cast(dtype))))
    }
}

fn forms<L: Law<N>, const N: usize>([shaped, like, each]: [&'static str; 3]) -> [OpDef; 3] {
    [
        OpDef::family(shaped, &[], L::DOC, |drawn: Drawn<L, N>| drawn),
        OpDef::family(like, &["data"], L::DOC, DrawnLike::<L, N>),
        OpDef::family(each, L::INPUTS, L::DOC, |each| DrawnForEach::<L, N>(each, PhantomData)),
    ]
}

macro_rules! names {
    ($law:literal) => {
        [concat!("_random_", $law), concat!("_random_", $law, "_like"), concat!("_sample_", $law)]
    };
}

pub(crate) fn rows() -> Vec<OpDef> {
    let laws = [
        forms::<Uniform, _>(names!("uniform")),
        forms::<Normal, _>(names!("normal")),
        forms::<Exponential, _>(names!("exponential")),
        forms::<Gamma, _>(names!("gamma")),
        forms::<Poisson, _>(names!("poisson")),
        forms::<NegativeBinomial, _>(names!("negative_binomial")),
        forms::<GeneralizedNegativeBinomial, _>(names!("generalized_negative_binomial")),
    ];
    laws.into_iter().flatten().collect()
}
