//! Softmax and its relatives.

use mxrs_core::prelude::*;

use crate::spatial::require_axes;

/// `x` less its largest element, which keeps `exp` from overflowing and changes no result.
fn shifted(x: Value<'_>, axis: usize) -> Value<'_> {
    x - x.reduce(ReduceOp::Max, &[axis]).stop_gradient()
}

pub(crate) fn softmax(x: Value<'_>, axis: usize) -> Value<'_> {
    let powers = shifted(x, axis).exp();
    (powers * (1.0 / powers.sum(&[axis]))).with_gradient(&[x], &[], move |back| {
        let (y, g) = (back.result, back.gradient);
        values![y * (g - (g * y).sum(&[axis]))]
    })
}

pub(crate) fn log_softmax(x: Value<'_>, axis: usize) -> Value<'_> {
    let shifted = shifted(x, axis);
    (shifted - shifted.exp().sum(&[axis]).log()).with_gradient(&[x], &[], move |back| {
        values![back.gradient - back.result.exp() * back.gradient.sum(&[axis])]
    })
}

#[derive(Params)]
struct SoftmaxParams {
    /// The axis to normalise along.
    #[param(default = -1)]
    axis: i64,
    /// Divides the input first.
    temperature: Option<f64>,
    /// The result's dtype; without one, the input's.
    dtype: Option<DType>,
    /// Take a second input that says how many leading elements of each line count. The rest give zero.
    #[param(default = false)]
    use_length: Option<bool>,
}

type Formula = for<'b> fn(Value<'b>, usize) -> Value<'b>;

struct Softmax(SoftmaxParams, Formula);

impl Operator for Softmax {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        let uses_length = self.0.use_length == Some(true);
        ensure!(!uses_length || ports.inputs.len() == 2, "use_length works for softmax alone");
        ports.drop_input_if(!uses_length, "length");
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        match self.0.dtype {
            Some(dtype) => facts.set_dtype(Out(0), dtype)?,
            None => facts.same_dtype([In(0), Out(0)])?,
        }
        facts.require_float(In(0))?;
        facts.require_float(Out(0))?;
        facts.same_shape([In(0), Out(0)])?;
        let Some(mut lines) = facts.dims(In(0)) else { return Ok(()) };
        lines.remove(resolve_axis(self.0.axis, lines.len())?);
        match self.0.use_length {
            Some(true) if lines.is_empty() => facts.set_shape(In(1), [Some(1)]),
            Some(true) => facts.set_shape(In(1), lines),
            _ => Ok(()),
        }
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let ([data], dtype) = (call.take(), call.output().dtype);
        let axis = resolve_axis(self.0.axis, data.rank())?;
        let x = if dtype == DType::F64 { data.cast(dtype) } else { data.widen() };
        let x = self.0.temperature.map_or(x, |temperature| x / temperature);
        let Some(lengths) = call.inputs.get(1) else { return Ok(values![self.1(x, axis).cast(dtype)]) };

        let lengths = lengths.cast(DType::I64).reshape(x.shape().with(axis, 1));
        let counts = call.positions(&x.shape(), axis).less(lengths).cast(x.dtype());
        // The lowest finite number, so that a line of length zero gives no NaN.
        let masked = counts.select(x, if x.dtype() == DType::F64 { f64::MIN } else { f32::MIN.into() });
        Ok(values![counts.select(self.1(masked, axis), 0.0).cast(dtype)])
    }
}

#[derive(Choice, PartialEq)]
enum Extent {
    Channel,
    Instance,
}

/// An old form of `softmax`.
#[derive(Params)]
struct SoftmaxActivation {
    /// Normalise along the last axis (instance), or along axis 1 (channel).
    #[param(default = "instance")]
    mode: Extent,
}

impl Operator for SoftmaxActivation {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.all_alike()?;
        facts.require_float(In(0))?;
        require_axes(facts, if self.mode == Extent::Channel { 2 } else { 1 })
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [data] = call.take();
        let axis = if self.mode == Extent::Channel { 1 } else { data.rank() - 1 };
        Ok(values![softmax(data.widen(), axis).cast(data.dtype())])
    }
}

fn row(name: &'static str, inputs: &'static [&'static str], doc: &'static str, formula: Formula) -> OpDef {
    OpDef::family(name, inputs, doc, move |params| Softmax(params, formula))
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        row("softmax", &["data", "length"], "exp(x) / sum(exp(x)) along an axis.", softmax),
        row("softmin", &["data"], "The softmax of -x.", |x, axis| softmax(-x, axis)),
        row("log_softmax", &["data"], "The logarithm of the softmax, computed stably.", log_softmax),
        OpDef::of::<SoftmaxActivation>("SoftmaxActivation", &["data"]),
    ]
}
