//! Operators that need no rule for shapes: inference traces the lowering on stand-ins, once every input's
//! shape is known.

use std::ops::Deref;

use mxrs_core::prelude::*;
use mxrs_core::{Builder, ParamValue};

pub(crate) trait Formula: Send + Sync + 'static {
    /// As [`Operator::configure`].
    fn configure(&self, _ports: &mut Ports) -> Result<()> {
        Ok(())
    }

    fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()
    }

    /// Passes on partial shapes, where a parameter may depend on that to get its own.
    fn relate(&self, _facts: &mut Facts<'_>) -> Result<()> {
        Ok(())
    }

    /// Refuses shapes that cannot work, and must accept empty ones. The results are cast to their dtypes.
    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>>;
}

/// What a formula sees. It dereferences to the [`Builder`]. During inference every dtype is `F32`.
pub(crate) struct Trace<'b, 'a> {
    builder: &'b Builder,
    call: Option<&'a Call<'b, 'a>>,
    pub(crate) inputs: &'a [Value<'b>],
    /// That of the first output.
    pub(crate) dtype: DType,
}

impl<'b> Trace<'b, '_> {
    pub(crate) fn take<const N: usize>(&self) -> [Value<'b>; N] {
        std::array::from_fn(|i| self.inputs[i])
    }

    pub(crate) fn scalar(&self, scalar: Scalar, dtype: DType) -> Value<'b> {
        self.call.map_or_else(|| self.builder.constant(0, dtype), |call| call.scalar(scalar, dtype))
    }

    pub(crate) fn counting(&self, length: usize) -> Value<'b> {
        self.builder.positions(&[length].into(), 0)
    }

    /// A tensor of the output's dtype.
    pub(crate) fn filled(&self, number: i64, shape: Shape) -> Result<Value<'b>> {
        Ok(self.builder.full(number, &TensorType::checked(self.dtype, shape)?))
    }
}

impl<'b> Deref for Trace<'b, '_> {
    type Target = &'b Builder;

    fn deref(&self) -> &Self::Target {
        &self.builder
    }
}

pub(crate) struct Traced<F>(pub(crate) F);

impl<F: Formula> Operator for Traced<F> {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        self.0.configure(ports)
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        self.0.dtypes(facts)?;
        let builder = Builder::default();
        let stand_in = |slot| Some(builder.input(TensorType::new(DType::F32, facts.known_shape(slot)?)));
        let Some(inputs) = facts.inputs().map(stand_in).collect::<Option<Values<'_>>>() else {
            return self.0.relate(facts);
        };
        let results =
            self.0.apply(&Trace { builder: &builder, call: None, inputs: &inputs, dtype: DType::F32 })?;
        facts.outputs().zip(&results).try_for_each(|(slot, result)| facts.set_shape(slot, &result.shape()))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let trace =
            Trace { builder: **call, call: Some(call), inputs: call.inputs, dtype: call.output().dtype };
        let results = self.0.apply(&trace)?;
        Ok(results.iter().zip(call.outputs).map(|(result, output)| result.cast(output.dtype)).collect())
    }
}

/// The row of a formula that is its parameter struct.
pub(crate) fn row<F: Params + Formula>(name: &'static str, inputs: &'static [&'static str]) -> OpDef {
    OpDef::family(name, inputs, F::DOC, Traced::<F>)
}

pub(crate) type DTypeRule = fn(&mut Facts<'_>) -> Result<()>;
type Body = for<'b> fn(&Trace<'b, '_>) -> Result<Value<'b>>;

struct Plain(DTypeRule, Body);

impl Formula for Plain {
    fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
        self.0(facts)
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        Ok(values![self.1(trace)?])
    }
}

/// The row of a formula with one output and no parameters.
pub(crate) fn plain(
    name: &'static str,
    inputs: &'static [&'static str],
    doc: &'static str,
    dtypes: DTypeRule,
    body: Body,
) -> OpDef {
    OpDef::family(name, inputs, doc, move |()| Traced(Plain(dtypes, body)))
}

/// A parameter that must be given, but may be `None`.
pub(crate) struct OrNone<T>(pub(crate) Option<T>);

impl<T: ParamValue> ParamValue for OrNone<T> {
    fn type_name() -> String {
        Option::<T>::type_name()
    }

    fn parse(text: &str) -> Option<Self> {
        Option::parse(text).map(Self)
    }
}

/// For a shape that comes from parameters, or from a product of lengths.
pub(crate) fn addressable(shape: impl Into<Shape>) -> Result<Shape> {
    Ok(TensorType::checked(DType::U8, shape.into())?.shape)
}

/// The shape that all of these broadcast to.
pub(crate) fn common_shape(shapes: impl IntoIterator<Item = Shape>) -> Result<Shape> {
    shapes.into_iter().try_fold(Shape::scalar(), |common, shape| match common.broadcast(&shape) {
        Some(both) => addressable(both),
        None => bail!("operands could not be broadcast together: {common} and {shape}"),
    })
}

pub(crate) fn stretched<'b>(x: Value<'b>, shape: &Shape) -> Result<Value<'b>> {
    ensure!(x.shape().broadcast(shape).as_ref() == Some(shape), "cannot broadcast {} to {shape}", x.shape());
    Ok(x.broadcast_to(shape))
}

/// Adds leading axes of length one, up to this rank.
pub(crate) fn at_least(x: Value<'_>, rank: usize) -> Value<'_> {
    (x.rank()..rank).fold(x, |x, _| x.expand(0))
}

/// The array and one of its axes; without an axis, the flattened array. As in NumPy, a lone number passes
/// for a vector.
pub(crate) fn along_or_flat(x: Value<'_>, axis: Option<i64>) -> Result<(Value<'_>, usize)> {
    match axis {
        Some(axis) => Ok((at_least(x, 1), resolve_axis(axis, x.rank().max(1))?)),
        None => Ok((x.flatten(), 0)),
    }
}
