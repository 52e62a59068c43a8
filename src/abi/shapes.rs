//! Shapes in the three integer widths in which the API passes them.

use mxrs_core::{Error, PartialShape, PerAxis, Result, Shape};

/// `u32`, `i32` or `i64`.
pub trait Width: Copy + Default + Into<i64> + TryFrom<i64> + 'static {}

impl<T: Copy + Default + Into<i64> + TryFrom<i64> + 'static> Width for T {}

pub fn widen(lengths: &[impl Width]) -> PerAxis<i64> {
    lengths.iter().map(|&length| length.into()).collect()
}

/// The shape of an array, in which nothing is unknown.
pub fn decode(lengths: &[impl Width]) -> Result<Shape> {
    let lengths = widen(lengths);
    let shape: Option<Shape> = lengths.iter().map(|&length| length.try_into().ok()).collect();
    shape.ok_or_else(|| Error::new(format!("the shape {lengths:?} has a negative length")))
}

/// The rank and the lengths. What is unknown is -1 in NumPy mode, if the type has it, and otherwise 0.
pub fn encode<Rank: Width, Length: Width>(
    shape: &PartialShape,
    numpy_shape: bool,
) -> Result<(Rank, PerAxis<Length>)> {
    fn narrow<T: Width>(value: Option<usize>, numpy_shape: bool) -> Option<T> {
        match value {
            Some(value) => T::try_from(i64::try_from(value).ok()?).ok(),
            None => Some(T::try_from(-i64::from(numpy_shape)).unwrap_or_default()),
        }
    }
    let rank = narrow(shape.dims().map(|dims| dims.len()), numpy_shape);
    let lengths: Option<_> =
        shape.dims().into_iter().flatten().map(|&dim| narrow(dim, numpy_shape)).collect();
    rank.zip(lengths).ok_or_else(|| {
        Error::new(format!(
            "the shape {shape} does not fit 32 bits: use the *64 functions, \
             or from Python set MXNET_INT64_TENSOR_SIZE=1"
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknowns_depend_on_the_mode_and_the_type() {
        let shape = PartialShape::from([None, Some(3)]);
        assert_eq!(encode::<i32, i32>(&shape, true), Ok((2, [-1, 3][..].into())));
        assert_eq!(encode::<i32, i32>(&shape, false), Ok((2, [0, 3][..].into())));
        assert_eq!(encode::<u32, u32>(&shape, true), Ok((2, [0, 3][..].into())));
        assert_eq!(encode::<i32, i64>(&PartialShape::UNKNOWN, true), Ok((-1, PerAxis::new())));
    }

    #[test]
    fn a_length_is_never_truncated() {
        let shape = PartialShape::from([Some(1 << 31)]);
        assert!(encode::<i32, i32>(&shape, false).unwrap_err().message().contains("does not fit"));
        assert_eq!(encode::<i32, i64>(&shape, false), Ok((1, [1 << 31][..].into())));
    }
}
