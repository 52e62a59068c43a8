//! Changes of dtype.

use mxrs_core::prelude::*;

/// Converts each element to another dtype. Floats become integers by rounding towards zero.
#[derive(Params)]
struct Cast {
    /// The result's dtype.
    dtype: DType,
}

impl Operator for Cast {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.set_dtype(Out(0), self.dtype)?;
        facts.same_shape(facts.all())
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        Ok(values![call.inputs[0].cast(self.dtype)])
    }
}

/// Converts float32, float16 and bfloat16 to another dtype, and leaves any other dtype as it is.
#[derive(Params)]
struct AmpCast {
    /// The dtype that they become.
    dtype: DType,
}

impl Operator for AmpCast {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        match facts.dtype(In(0)) {
            Some(DType::F32 | DType::F16 | DType::BF16) => facts.set_dtype(Out(0), self.dtype)?,
            Some(other) => facts.set_dtype(Out(0), other)?,
            None => {}
        }
        facts.same_shape(facts.all())
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        Ok(values![call.inputs[0].cast(call.output().dtype)])
    }
}

/// Copies the input into `out`, converting it to that array's dtype.
#[derive(Params)]
struct CopyTo {}

impl Operator for CopyTo {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.same_shape(facts.all())?;
        facts.dtype(In(0)).map_or(Ok(()), |dtype| facts.default_dtype(Out(0), dtype))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        Ok(values![call.inputs[0].cast(call.output().dtype)])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        OpDef::of::<Cast>("Cast", &["data"]),
        OpDef::of::<AmpCast>("amp_cast", &["data"]),
        OpDef::of::<CopyTo>("_copyto", &["data"]),
    ]
}
