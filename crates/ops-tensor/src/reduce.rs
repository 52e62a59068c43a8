//! Reductions along axes.

use mxrs_core::prelude::*;

use crate::formulas::as_real;

/// The shape that is left. Reducing every axis leaves `(1,)`, in NumPy mode too.
fn reduced_dims(dims: &Dims, axes: &[usize], keepdims: bool) -> Dims {
    let kept = dims.iter().enumerate().filter(|(axis, _)| keepdims || !axes.contains(axis));
    let left: Dims = kept.map(|(axis, &dim)| if axes.contains(&axis) { Some(1) } else { dim }).collect();
    if left.is_empty() && !dims.is_empty() { Dims::from_elem(Some(1), 1) } else { left }
}

/// No axes at all mean every axis.
fn chosen_axes(axes: Option<&[i64]>, exclude: bool, rank: usize) -> Result<PerAxis<usize>> {
    let named = resolve_axes(axes.unwrap_or_default(), rank)?;
    Ok((0..rank).filter(|axis| named.is_empty() || named.contains(axis) != exclude).collect())
}

fn refuse_empty(x: Value<'_>, axes: &[usize]) -> Result<()> {
    ensure!(
        axes.iter().all(|&axis| x.dim(axis) > 0),
        "an array of shape {} has no extreme along {axes:?}",
        x.shape()
    );
    Ok(())
}

#[derive(Params)]
struct ReduceParams {
    /// The axes to reduce; all of them when absent or empty.
    axis: Option<Vec<i64>>,
    /// Keep the reduced axes, with length one.
    #[param(default = false)]
    keepdims: bool,
    /// Reduce the axes that `axis` does not name instead.
    #[param(default = false)]
    exclude: bool,
}

type Formula = for<'b> fn(Value<'b>, &[usize]) -> Result<Value<'b>>;

struct Reduce(ReduceParams, Formula);

impl Reduce {
    fn axes(&self, rank: usize) -> Result<PerAxis<usize>> {
        chosen_axes(self.0.axis.as_deref(), self.0.exclude, rank)
    }
}

impl Operator for Reduce {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        let Some(dims) = facts.dims(In(0)) else { return Ok(()) };
        facts.set_shape(Out(0), reduced_dims(&dims, &self.axes(dims.len())?, self.0.keepdims))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [x] = call.take();
        Ok(values![self.1(x, &self.axes(x.rank())?)?.reshape(call.output().shape.clone())])
    }
}

fn extreme<'b>(op: ReduceOp, x: Value<'b>, axes: &[usize]) -> Result<Value<'b>> {
    refuse_empty(x, axes)?;
    Ok(x.reduce(op, axes))
}

/// The 1-norm or the 2-norm along some axes.
#[derive(Params)]
struct Norm {
    /// 1 or 2.
    #[param(default = 2)]
    ord: i64,
    /// The axes to reduce; all of them when absent.
    axis: Option<Vec<i64>>,
    /// The result's dtype; without one, the input's.
    out_dtype: Option<DType>,
    /// Keep the reduced axes, with length one.
    #[param(default = false)]
    keepdims: bool,
}

impl Operator for Norm {
    fn configure(&self, _ports: &mut Ports) -> Result<()> {
        ensure!(matches!(self.ord, 1 | 2), "ord is {}, but must be 1 or 2", self.ord);
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        match self.out_dtype {
            Some(dtype) => facts.set_dtype(Out(0), dtype)?,
            None => facts.one_dtype()?,
        }
        let Some(dims) = facts.dims(In(0)) else { return Ok(()) };
        let axes = chosen_axes(self.axis.as_deref(), false, dims.len())?;
        facts.set_shape(Out(0), reduced_dims(&dims, &axes, self.keepdims))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let ([x], TensorType { dtype, shape }) = (call.take(), call.output());
        let axes = chosen_axes(self.axis.as_deref(), false, x.rank())?;
        let x = as_real(x);
        // Squares overflow and underflow in F32 long before the norm does.
        let norm =
            if self.ord == 1 { x.abs().sum(&axes) } else { x.cast(DType::F64).square().sum(&axes).sqrt() };
        Ok(values![norm.cast(*dtype).reshape(shape.clone())])
    }
}

/// The mean and the variance along some axes.
#[derive(Params)]
struct Moments {
    /// The axes to reduce; all of them when absent or empty.
    axes: Option<Vec<i64>>,
    /// Keep the reduced axes, with length one.
    #[param(default = false)]
    keepdims: bool,
}

impl Operator for Moments {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.set_outputs(Ports::numbered("output", 2)?);
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        facts.same_shape(facts.outputs())?;
        let Some(dims) = facts.dims(In(0)) else { return Ok(()) };
        let axes = chosen_axes(self.axes.as_deref(), false, dims.len())?;
        facts.set_shape(Out(0), reduced_dims(&dims, &axes, self.keepdims))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let (x, TensorType { dtype, shape }) = (as_real(call.inputs[0]), call.output());
        let axes = chosen_axes(self.axes.as_deref(), false, x.rank())?;
        let mean = x.mean(&axes);
        let variance = (x - mean).square().mean(&axes);
        Ok([mean, variance].iter().map(|moment| moment.cast(*dtype).reshape(shape.clone())).collect())
    }
}

#[derive(Params)]
struct SearchParams {
    /// The axis to search along; without one, the flattened array.
    axis: Option<i64>,
    /// Keep the searched axis, with length one.
    #[param(default = false)]
    keepdims: bool,
}

struct Search(SearchParams, ReduceOp);

impl Operator for Search {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        let Some(dims) = facts.dims(In(0)) else { return Ok(()) };
        let axes = chosen_axes(Some(self.0.axis.as_slice()), false, dims.len())?;
        facts.set_shape(Out(0), reduced_dims(&dims, &axes, self.0.keepdims))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let ([x], TensorType { dtype, shape }) = (call.take(), call.output());
        let position = match self.0.axis {
            Some(axis) => extreme(self.1, x, &[resolve_axis(axis, x.rank())?])?,
            None => extreme(self.1, x.flatten(), &[0])?,
        };
        Ok(values![position.cast(*dtype).reshape(shape.clone())])
    }
}

fn reduce(name: &'static str, doc: &'static str, formula: Formula) -> OpDef {
    OpDef::family(name, &["data"], doc, move |params| Reduce(params, formula))
}

pub(crate) fn rows() -> Vec<OpDef> {
    let search = |name, doc, op| OpDef::family(name, &["data"], doc, move |params| Search(params, op));
    vec![
        reduce("sum", "The sum along some axes.", |x, axes| Ok(x.sum(axes))),
        reduce("_square_sum", "The sum of squares along some axes.", |x, axes| {
            Ok(x.widen().square().sum(axes).cast(x.dtype()))
        }),
        reduce("mean", "The mean along some axes.", |x, axes| Ok(x.mean(axes))),
        reduce("prod", "The product along some axes.", |x, axes| Ok(x.reduce(ReduceOp::Prod, axes))),
        reduce("nansum", "The sum along some axes, taking NaN as zero.", |x, axes| {
            Ok(x.equal(x).select(x, 0.0).sum(axes))
        }),
        reduce("nanprod", "The product along some axes, taking NaN as one.", |x, axes| {
            Ok(x.equal(x).select(x, 1.0).reduce(ReduceOp::Prod, axes))
        }),
        reduce("max", "The largest element along some axes.", |x, axes| extreme(ReduceOp::Max, x, axes)),
        reduce("min", "The smallest element along some axes.", |x, axes| extreme(ReduceOp::Min, x, axes)),
        OpDef::of::<Norm>("norm", &["data"]),
        OpDef::of::<Moments>("moments", &["data"]),
        OpDef::family("argmax_channel", &["data"], "argmax along axis 1.", |()| {
            Search(SearchParams { axis: Some(1), keepdims: false }, ReduceOp::ArgMax)
        }),
        search(
            "argmax",
            "The position of the first largest element, in the input's dtype.",
            ReduceOp::ArgMax,
        ),
        search(
            "argmin",
            "The position of the first smallest element, in the input's dtype.",
            ReduceOp::ArgMin,
        ),
    ]
}
