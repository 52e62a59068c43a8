//! Between the dtypes of images and the numbers that they are computed in.

use mxrs_core::prelude::*;

/// The dtype in which a host function sees an image.
pub(crate) fn working_dtype(dtype: DType) -> DType {
    match dtype {
        DType::U8 => DType::U8,
        DType::F32 | DType::F16 | DType::BF16 => DType::F32,
        _ => DType::F64,
    }
}

/// A vector of a few numbers.
pub(crate) fn table<'b>(call: &Call<'b, '_>, dtype: DType, numbers: &[f64]) -> Value<'b> {
    let entry = TensorType::new(dtype, [1]);
    Value::concat(&numbers.iter().map(|&number| call.full(number, &entry)).collect::<Vec<_>>(), 0)
}
