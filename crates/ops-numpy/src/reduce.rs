//! Reductions along axes.

use mxrs_core::prelude::*;

use crate::dtypes::{accumulated, boolean, fractional, real};
use crate::formula::{Formula, Trace, Traced, along_or_flat};

/// Without a list, every axis. A lone number passes for a vector.
pub(crate) fn reduced_axes(axes: Option<&[i64]>, rank: usize) -> Result<PerAxis<usize>> {
    let Some(axes) = axes else { return Ok((0..rank).collect()) };
    Ok(resolve_axes(axes, rank.max(1))?.into_iter().filter(|&axis| axis < rank).collect())
}

/// Removes the axes that were reduced to length one, unless they are to be kept.
pub(crate) fn without_axes<'b>(x: Value<'b>, axes: &[usize], keepdims: bool) -> Value<'b> {
    let kept = (0..x.rank()).filter(|axis| keepdims || !axes.contains(axis));
    x.reshape(kept.map(|axis| x.dim(axis)).collect::<Shape>())
}

pub(crate) fn count(x: Value<'_>, axes: &[usize]) -> usize {
    axes.iter().map(|&axis| x.dim(axis)).product()
}

pub(crate) fn extreme<'b>(op: ReduceOp, x: Value<'b>, axes: &[usize]) -> Result<Value<'b>> {
    ensure!(count(x, axes) > 0, "an array of shape {} has no extreme along {axes:?}", x.shape());
    Ok(x.reduce(op, axes))
}

#[derive(Params)]
struct TotalParams {
    /// The axes to reduce; all of them when absent.
    axis: Option<Vec<i64>>,
    /// The result's dtype.
    dtype: Option<DType>,
    /// Keep the reduced axes, with length one.
    #[param(default = false)]
    keepdims: bool,
    /// What a sum or a product starts from.
    initial: Option<Number>,
}

/// A sum or a product.
struct Total(TotalParams, ReduceOp, BinaryOp);

impl Formula for Total {
    fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
        accumulated(facts, self.0.dtype)
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let [x] = trace.take();
        let axes = reduced_axes(self.0.axis.as_deref(), x.rank())?;
        let x = if trace.dtype.is_float() { real(x, trace.dtype) } else { x.cast(x.dtype().arithmetic()) };
        let total = x.reduce(self.1, &axes);
        let total =
            self.0.initial.map_or(total, |initial| total.binary(self.2, trace.constant(initial, x.dtype())));
        Ok(values![without_axes(total, &axes, self.0.keepdims)])
    }
}

struct Mean(TotalParams);

impl Formula for Mean {
    fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
        match self.0.dtype {
            Some(dtype) => facts.set_dtype(Out(0), dtype),
            None => fractional(facts),
        }
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        ensure!(self.0.initial.is_none(), "a mean has no initial value");
        let [x] = trace.take();
        let axes = reduced_axes(self.0.axis.as_deref(), x.rank())?;
        let mean = if x.dtype().is_float() || trace.dtype.is_float() {
            real(x, trace.dtype).mean(&axes)
        } else {
            // As in NumPy, the sum wraps in the dtype that was asked for.
            x.cast(DType::I64).sum(&axes).cast(trace.dtype).cast(DType::I64) / count(x, &axes) as f64
        };
        Ok(values![without_axes(mean, &axes, self.0.keepdims)])
    }
}

#[derive(Params)]
struct Along {
    /// The axes to reduce; all of them when absent.
    axis: Option<Vec<i64>>,
    /// Keep the reduced axes, with length one.
    #[param(default = false)]
    keepdims: bool,
}

#[derive(Params)]
struct ExtremeParams {
    #[param(flatten)]
    along: Along,
    /// A number that takes part, so that an empty array has a result too.
    initial: Option<Number>,
}

struct Extreme(ExtremeParams, ReduceOp, BinaryOp);

impl Formula for Extreme {
    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let ([x], Along { axis, keepdims }) = (trace.take(), &self.0.along);
        let axes = reduced_axes(axis.as_deref(), x.rank())?;
        let result = match self.0.initial.map(|initial| trace.constant(initial, x.dtype())) {
            Some(initial) if count(x, &axes) == 0 => initial.broadcast_to(&x.sum(&axes).shape()),
            Some(initial) => x.reduce(self.1, &axes).binary(self.2, initial),
            None => extreme(self.1, x, &axes)?,
        };
        Ok(values![without_axes(result, &axes, *keepdims)])
    }
}

struct Quantifier {
    along: Along,
    is_all: bool,
}

impl Formula for Quantifier {
    fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
        boolean(facts)
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let x = real(trace.inputs[0], DType::F32);
        let axes = reduced_axes(self.along.axis.as_deref(), x.rank())?;
        let holds = match self.is_all {
            true => x.equal(0.0).sum(&axes).equal(0.0),
            false => x.not_equal(0.0).sum(&axes).not_equal(0.0),
        };
        Ok(values![without_axes(holds, &axes, self.along.keepdims)])
    }
}

#[derive(Params)]
struct PositionParams {
    /// The axis to search along; without one, the flattened array.
    axis: Option<i64>,
    /// Keep the searched axis, with length one.
    #[param(default = false)]
    keepdims: bool,
}

struct Position(PositionParams, ReduceOp);

impl Formula for Position {
    fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.set_dtype(Out(0), DType::I64)
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let [x] = trace.take();
        let (lines, axis) = along_or_flat(x, self.0.axis)?;
        let axes = reduced_axes(self.0.axis.as_ref().map(std::slice::from_ref), x.rank())?;
        let shape = axes.iter().fold(x.shape(), |shape, &axis| shape.with(axis, 1));
        Ok(values![without_axes(extreme(self.1, lines, &[axis])?.reshape(shape), &axes, self.0.keepdims)])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    use {BinaryOp as B, ReduceOp as R};
    let total = |name, doc, op, step| OpDef::family(name, &["a"], doc, move |p| Traced(Total(p, op, step)));
    let extreme =
        |name, doc, op, step| OpDef::family(name, &["a"], doc, move |p| Traced(Extreme(p, op, step)));
    let position = |name, doc, op| OpDef::family(name, &["data"], doc, move |p| Traced(Position(p, op)));
    let quantifier = |name, doc, is_all| {
        OpDef::family(name, &["data"], doc, move |along| Traced(Quantifier { along, is_all }))
    };
    vec![
        total("_np_sum", "The sum along some axes.", R::Sum, B::Add),
        total("_np_prod", "The product along some axes.", R::Prod, B::Mul),
        OpDef::family("_npi_mean", &["a"], "The mean along some axes.", |params| Traced(Mean(params))),
        extreme("_np_max", "The largest element along some axes.", R::Max, B::Max),
        extreme("_np_min", "The smallest element along some axes.", R::Min, B::Min),
        quantifier("_np_all", "Whether no element along some axes is zero.", true),
        quantifier("_np_any", "Whether any element along some axes is not zero.", false),
        position("_npi_argmax", "The position of the first largest element.", R::ArgMax),
        position("_npi_argmin", "The position of the first smallest element.", R::ArgMin),
    ]
}
