//! Comparing whole arrays.

use mxrs_core::prelude::*;

/// One if every `abs(a - b) <= atol + rtol * abs(b)`, and otherwise zero: a uint8 array without axes.
#[derive(Params)]
struct AllClose {
    /// The relative tolerance.
    #[param(default = 1e-5)]
    rtol: Scalar,
    /// The absolute tolerance.
    #[param(default = 1e-8)]
    atol: Scalar,
    /// Whether NaN is close to NaN.
    #[param(default = true)]
    equal_nan: bool,
}

impl Operator for AllClose {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.same_shape(facts.inputs())?;
        facts.set_dtype(Out(0), DType::U8)?;
        facts.set_rank(Out(0), 0)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let is_single = call.inputs.iter().all(|x| x.dtype().arithmetic() == DType::F32);
        let dtype = if is_single { DType::F32 } else { DType::F64 };
        let [a, b] = call.take().map(|x| x.flatten().cast(dtype));
        let allowed = call.scalar(self.atol, dtype) + call.scalar(self.rtol, dtype) * b.abs();
        // An infinity allows an infinite distance, but is close to itself alone.
        let distance = (a - b).abs();
        let mut close = a.equal(b).maximum(distance.less_equal(allowed) * distance.less(f64::INFINITY));
        if self.equal_nan {
            close = close.maximum(a.not_equal(a) * b.not_equal(b));
        }
        Ok(values![(1.0 - close).sum(&[0]).equal(0.0).cast(DType::U8).reshape([])])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![OpDef::of::<AllClose>("_contrib_allclose", &["a", "b"])]
}
