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

/// Converts the float32, float16 and bfloat16 arrays among the inputs to one dtype, and leaves the others.
#[derive(Params)]
struct AmpMulticast {
    /// How many arrays there are.
    num_outputs: usize,
    /// Convert to the narrowest of their dtypes, not the widest.
    #[param(default = false)]
    cast_narrow: bool,
}

impl Operator for AmpMulticast {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.inputs = Ports::numbered("data_", self.num_outputs)?;
        if self.num_outputs > 1 {
            ports.set_outputs(Ports::numbered("output", self.num_outputs)?);
        }
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        (0..self.num_outputs).try_for_each(|i| facts.same_shape([In(i), Out(i)]))?;
        let dtypes: Vec<Option<DType>> = facts.inputs().map(|input| facts.dtype(input)).collect();
        let is_converted = |dtype: &DType| dtype.arithmetic() == DType::F32;
        let mut converted = facts.all().filter_map(|slot| facts.dtype(slot)).filter(is_converted);
        let common = match self.cast_narrow {
            true => converted.find(|&dtype| dtype != DType::F32).or(Some(DType::F32)),
            false => converted.reduce(|a, b| if a == b { a } else { DType::F32 }),
        };
        // An input of unknown dtype could still change the choice, unless it is already the extreme.
        let is_final = !dtypes.contains(&None) || self.cast_narrow != (common == Some(DType::F32));
        for (i, dtype) in dtypes.iter().enumerate() {
            let result = dtype
                .and_then(|own| if is_converted(&own) { common.filter(|_| is_final) } else { Some(own) });
            result.map_or(Ok(()), |dtype| facts.set_dtype(Out(i), dtype))?;
        }
        Ok(())
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        Ok(call.inputs.iter().zip(call.outputs).map(|(x, output)| x.cast(output.dtype)).collect())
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
        OpDef::of::<AmpMulticast>("amp_multicast", &["data"]).variadic(None),
        OpDef::of::<CopyTo>("_copyto", &["data"]),
    ]
}
