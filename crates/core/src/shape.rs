//! Fully known shapes and tensor types.

use std::fmt;
use std::ops::{Deref, DerefMut};

use smallvec::SmallVec;

use crate::{DType, Error, Result};

/// One item per axis, held inline for the usual ranks.
pub type PerAxis<T> = SmallVec<[T; 5]>;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Shape(PerAxis<usize>);

impl Shape {
    pub fn scalar() -> Self {
        Self::default()
    }

    pub fn rank(&self) -> usize {
        self.0.len()
    }

    /// The number of elements. [`TensorType::checked`] guarantees that it does not overflow.
    pub fn elements(&self) -> usize {
        self.0.iter().product()
    }

    /// This shape with one axis of another length.
    pub fn with(&self, axis: usize, length: usize) -> Self {
        let mut shape = self.clone();
        shape[axis] = length;
        shape
    }

    /// The shape that both broadcast to by NumPy's rules, if there is one.
    pub fn broadcast(&self, other: &Self) -> Option<Self> {
        let (long, short) = if self.rank() >= other.rank() { (self, other) } else { (other, self) };
        let mut shape = long.clone();
        for (length, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
            if *length == 1 {
                *length = other;
            } else if other != 1 && other != *length {
                return None;
            }
        }
        Some(shape)
    }
}

impl Deref for Shape {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.0
    }
}

impl DerefMut for Shape {
    fn deref_mut(&mut self) -> &mut [usize] {
        &mut self.0
    }
}

impl FromIterator<usize> for Shape {
    fn from_iter<I: IntoIterator<Item = usize>>(lengths: I) -> Self {
        Self(lengths.into_iter().collect())
    }
}

impl From<&[usize]> for Shape {
    fn from(lengths: &[usize]) -> Self {
        Self(PerAxis::from_slice(lengths))
    }
}

impl<const N: usize> From<[usize; N]> for Shape {
    fn from(lengths: [usize; N]) -> Self {
        Self::from(&lengths[..])
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_tuple(f, self.iter())
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Writes items as Python writes a tuple.
pub(crate) fn write_tuple(
    f: &mut fmt::Formatter<'_>,
    items: impl Iterator<Item = impl fmt::Display>,
) -> fmt::Result {
    let items: Vec<String> = items.map(|item| item.to_string()).collect();
    write!(f, "({}{})", items.join(", "), if items.len() == 1 { "," } else { "" })
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorType {
    pub dtype: DType,
    pub shape: Shape,
}

impl TensorType {
    pub fn new(dtype: DType, shape: impl Into<Shape>) -> Self {
        Self { dtype, shape: shape.into() }
    }

    /// For shapes from outside: fails unless every offset and stride fits an `isize`.
    pub fn checked(dtype: DType, shape: Shape) -> Result<Self> {
        let widest = DType::F64.size() as isize;
        let span = shape.iter().try_fold(widest, |bytes, &n| bytes.checked_mul(n.max(1).try_into().ok()?));
        match span {
            Some(_) => Ok(Self { dtype, shape }),
            None => Err(Error::new(format!("an array of shape {shape} is too large to address"))),
        }
    }

    /// The type in which MXNet draws random numbers for this one: `F64`, for all but `F32` itself.
    pub fn for_drawing(&self) -> Self {
        Self::new(if self.dtype == DType::F32 { DType::F32 } else { DType::F64 }, self.shape.clone())
    }

    pub fn bytes(&self) -> usize {
        self.shape.elements() * self.dtype.size()
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.dtype, self.shape)
    }
}
