//! Partial knowledge of a tensor's type.

use std::fmt;

use crate::shape::write_tuple;
use crate::{DType, PerAxis, Result, Shape, TensorType, bail};

/// The length of an axis, if it is known.
pub type Dim = Option<usize>;
pub type Dims = PerAxis<Dim>;

/// A shape whose rank, or any of whose lengths, may be unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PartialShape(Option<Dims>);

/// Two facts about one thing contradict each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conflict;

impl PartialShape {
    pub const UNKNOWN: Self = Self(None);

    /// Reads a shape as users write it. In NumPy mode -1 is an unknown length. Otherwise 0 is one too, and
    /// no lengths at all mean an unknown rank.
    pub fn from_user(lengths: &[i64], numpy_shape: bool) -> Result<Self> {
        if lengths.is_empty() && !numpy_shape {
            return Ok(Self::UNKNOWN);
        }
        let dims = lengths.iter().map(|&length| match length {
            -1 => Ok(None),
            0 if !numpy_shape => Ok(None),
            0.. => Ok(Some(length as usize)),
            _ => bail!("the shape {lengths:?} has a negative length"),
        });
        dims.collect()
    }

    pub fn dims(&self) -> Option<&Dims> {
        self.0.as_ref()
    }

    pub fn known(&self) -> Option<Shape> {
        self.dims()?.iter().copied().collect()
    }

    /// Adds what `other` knows, and says whether that was anything new. A conflict changes nothing.
    pub fn merge(&mut self, other: &Self) -> Result<bool, Conflict> {
        let Some(theirs) = other.dims() else { return Ok(false) };
        let Some(ours) = &mut self.0 else {
            self.0 = Some(theirs.clone());
            return Ok(true);
        };
        let differ = |(a, b): (&Dim, &Dim)| a.is_some() && b.is_some() && a != b;
        if ours.len() != theirs.len() || ours.iter().zip(theirs).any(differ) {
            return Err(Conflict);
        }
        let mut learnt = false;
        for (dim, &new) in ours.iter_mut().zip(theirs).filter(|(dim, new)| dim.is_none() && new.is_some()) {
            (*dim, learnt) = (new, true);
        }
        Ok(learnt)
    }
}

impl FromIterator<Dim> for PartialShape {
    fn from_iter<I: IntoIterator<Item = Dim>>(dims: I) -> Self {
        Self(Some(dims.into_iter().collect()))
    }
}

impl From<&Shape> for PartialShape {
    fn from(shape: &Shape) -> Self {
        shape.iter().copied().map(Some).collect()
    }
}

impl From<Dims> for PartialShape {
    fn from(dims: Dims) -> Self {
        Self(Some(dims))
    }
}

impl<const N: usize> From<[Dim; N]> for PartialShape {
    fn from(dims: [Dim; N]) -> Self {
        dims.into_iter().collect()
    }
}

impl fmt::Display for PartialShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.dims() {
            Some(dims) => write_tuple(f, dims.iter().map(|dim| dim.map_or("?".into(), |n| n.to_string()))),
            None => f.write_str("unknown"),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fact {
    pub shape: PartialShape,
    pub dtype: Option<DType>,
}

impl Fact {
    /// Adds what `other` knows, and says whether that was anything new.
    pub fn merge(&mut self, other: &Self) -> Result<bool, Conflict> {
        if self.dtype.zip(other.dtype).is_some_and(|(ours, theirs)| ours != theirs) {
            return Err(Conflict);
        }
        let learnt = self.shape.merge(&other.shape)? || (self.dtype.is_none() && other.dtype.is_some());
        self.dtype = self.dtype.or(other.dtype);
        Ok(learnt)
    }

    /// The type, or an error that says what is not known.
    pub fn complete(&self) -> Result<TensorType> {
        match (self.dtype, self.shape.known()) {
            (Some(dtype), Some(shape)) => TensorType::checked(dtype, shape),
            (_, None) => bail!("the shape cannot be inferred: it is {}", self.shape),
            (None, _) => bail!("the dtype cannot be inferred"),
        }
    }
}

impl From<&TensorType> for Fact {
    fn from(tensor: &TensorType) -> Self {
        Self { shape: (&tensor.shape).into(), dtype: Some(tensor.dtype) }
    }
}

impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.dtype.map_or("unknown dtype", DType::name), self.shape)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merging_reports_progress_or_conflict() {
        let mut shape = PartialShape::from([None, Some(5)]);
        assert_eq!(shape.merge(&PartialShape::UNKNOWN), Ok(false));
        assert_eq!(shape.merge(&[Some(2), Some(6)].into()), Err(Conflict));
        assert_eq!(shape.merge(&[Some(2)].into()), Err(Conflict));
        assert_eq!(shape.to_string(), "(?, 5)");
        assert_eq!(shape.merge(&[Some(2), None].into()), Ok(true));
        assert_eq!(shape.known(), Some([2, 5].into()));
    }

    #[test]
    fn zero_is_unknown_only_in_the_legacy_mode() {
        assert_eq!(PartialShape::from_user(&[0, 3], false), Ok([None, Some(3)].into()));
        assert_eq!(PartialShape::from_user(&[0, -1], true), Ok([Some(0), None].into()));
        assert_eq!(PartialShape::from_user(&[], false), Ok(PartialShape::UNKNOWN));
        assert_eq!(PartialShape::from_user(&[], true).unwrap().known(), Some(Shape::scalar()));
        assert!(PartialShape::from_user(&[-5], true).is_err());
    }
}
