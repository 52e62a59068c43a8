//! The dtypes of results. They are MXNet's, which prefer float32 where NumPy gives float64.

use mxrs_core::prelude::*;

/// A float beats any integer, and otherwise the wider wins.
fn promote(a: DType, b: DType) -> DType {
    let rank = |dtype: DType| (dtype.is_float(), dtype != DType::Bool, dtype.size());
    match rank(a).cmp(&rank(b)) {
        std::cmp::Ordering::Less => b,
        std::cmp::Ordering::Equal if a != b && a.is_float() => DType::F32,
        std::cmp::Ordering::Equal if a != b => DType::I32,
        _ => a,
    }
}

/// The dtype that holds all of these values.
pub(crate) fn common_dtype(values: &[Value<'_>]) -> DType {
    values.iter().map(|value| value.dtype()).fold(DType::Bool, promote)
}

/// Gives inputs without a dtype that of the others, and says which dtype holds them all.
fn settle(facts: &mut Facts<'_>, inputs: impl Iterator<Item = Slot> + Clone) -> Result<Option<DType>> {
    let Some(common) = inputs.clone().filter_map(|slot| facts.dtype(slot)).reduce(promote) else {
        return Ok(None);
    };
    inputs.into_iter().try_for_each(|slot| facts.default_dtype(slot, common))?;
    Ok(Some(common))
}

/// The output has the dtype that holds these inputs.
pub(crate) fn promoted_from(facts: &mut Facts<'_>, inputs: impl Iterator<Item = Slot> + Clone) -> Result<()> {
    match settle(facts, inputs.clone())? {
        Some(common) => facts.set_dtype(Out(0), common),
        None => facts.same_dtype(inputs.chain([Out(0)])),
    }
}

pub(crate) fn promoted(facts: &mut Facts<'_>) -> Result<()> {
    promoted_from(facts, facts.inputs())
}

/// As [`promoted`], for integers and booleans alone.
pub(crate) fn integral(facts: &mut Facts<'_>) -> Result<()> {
    promoted(facts)?;
    match facts.dtype(Out(0)) {
        Some(dtype) if dtype.is_float() => bail!("it takes integers and booleans, not {dtype}"),
        _ => Ok(()),
    }
}

fn float_or(facts: &mut Facts<'_>, dtype: Option<DType>, otherwise: DType) -> Result<()> {
    let Some(dtype) = dtype else { return Ok(()) };
    facts
        .outputs()
        .try_for_each(|slot| facts.set_dtype(slot, if dtype.is_float() { dtype } else { otherwise }))
}

/// As [`promoted`], but integers give float32.
pub(crate) fn fractional(facts: &mut Facts<'_>) -> Result<()> {
    let common = settle(facts, facts.inputs())?;
    float_or(facts, common, DType::F32)
}

/// The outputs have the first input's dtype, but integers give float64.
pub(crate) fn precise(facts: &mut Facts<'_>) -> Result<()> {
    settle(facts, facts.inputs())?;
    float_or(facts, facts.dtype(In(0)), DType::F64)
}

pub(crate) fn boolean(facts: &mut Facts<'_>) -> Result<()> {
    settle(facts, facts.inputs())?;
    match facts.dtype(Out(0)) {
        Some(other) if other != DType::Bool => {
            Err(Error::of_kind(ErrorKind::Type, format!("the output has dtype {other}, but must have bool")))
        }
        _ => facts.set_dtype(Out(0), DType::Bool),
    }
}

pub(crate) fn like_first(facts: &mut Facts<'_>) -> Result<()> {
    facts.same_dtype([In(0), Out(0)])
}

/// The dtype that was asked for; or else the input's, but booleans are counted in int64.
pub(crate) fn accumulated(facts: &mut Facts<'_>, wanted: Option<DType>) -> Result<()> {
    match (wanted, facts.dtype(In(0))) {
        (Some(dtype), _) => facts.set_dtype(Out(0), dtype),
        (None, Some(DType::Bool)) => facts.set_dtype(Out(0), DType::I64),
        (None, _) => like_first(facts),
    }
}

/// `x` in a dtype that holds fractions, and is precise enough for a result of this dtype.
pub(crate) fn real(x: Value<'_>, result: DType) -> Value<'_> {
    if x.dtype().is_float() && result != DType::F64 { x.widen() } else { x.cast(DType::F64) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn promotion_is_symmetric_and_loses_no_sign() {
        for (a, b) in DType::ALL.into_iter().flat_map(|a| DType::ALL.map(|b| (a, b))) {
            assert_eq!(promote(a, b), promote(b, a));
        }
        assert_eq!(promote(DType::U8, DType::I8), DType::I32);
        assert_eq!(promote(DType::I64, DType::F16), DType::F16);
        assert_eq!(promote(DType::BF16, DType::F16), DType::F32);
        assert_eq!(promote(DType::Bool, DType::I8), DType::I8);
    }
}
