//! Dropout.

use mxrs_core::prelude::*;

#[derive(Choice, PartialEq)]
enum When {
    Always,
    Training,
}

/// Sets random elements to zero, and scales the others up so that the mean stays the same.
#[derive(Params)]
struct Dropout {
    /// The share of elements to drop. With 1, the result is NaN.
    #[param(default = 0.5)]
    p: f64,
    /// Whether to drop outside training too.
    #[param(default = "training")]
    mode: When,
    /// Axes along which all elements share one decision.
    #[param(default = "()")]
    axes: Vec<i64>,
    /// Ignored.
    #[param(name = "cudnn_off", default = false)]
    _cudnn_off: Option<bool>,
}

impl Operator for Dropout {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ensure!((0.0..=1.0).contains(&self.p), "p is {}, but must be between 0 and 1", self.p);
        ports.outputs = vec!["output".into(), "mask".into()];
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        facts.require_float(In(0))?;
        facts.same_shape([In(0), Out(0)])?;
        let Some(mut dims) = facts.dims(In(0)) else { return Ok(()) };
        resolve_axes(&self.axes, dims.len())?.into_iter().for_each(|axis| dims[axis] = Some(1));
        facts.set_shape(Out(1), dims)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let ([x], mask_type) = (call.take(), &call.outputs[1]);
        if self.p == 0.0 || !(call.mode.training || self.mode == When::Always) {
            return Ok(values![x, call.full(1, mask_type)]);
        }
        // In single precision throughout, so that a seed keeps the same elements as in MXNet.
        let kept = 1.0 - self.p as f32;
        let draws = call.random(Distribution::Uniform, &mask_type.for_drawing());
        let mask =
            (draws.cast(DType::F32).less_equal(f64::from(kept)) * f64::from(1.0 / kept)).cast(x.dtype());
        Ok(values![x * mask, mask])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![OpDef::of::<Dropout>("Dropout", &["data"])]
}
