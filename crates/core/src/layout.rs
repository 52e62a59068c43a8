//! Where a tensor's elements lie in a buffer. Views are free: they only make a new layout.

use std::ops::Range;

use crate::{DType, PerAxis, Shape, TensorType};

/// Element `i` lies at `offset + Σ i[axis] * strides[axis]`, counted in elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub dtype: DType,
    pub shape: Shape,
    /// Zero broadcasts, and negative runs backwards. On an axis of length one it means nothing.
    pub strides: PerAxis<isize>,
    pub offset: usize,
}

/// The positions `start`, `start + step`, … of one axis, `length` of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    pub start: usize,
    pub length: usize,
    pub step: isize,
}

impl Span {
    /// Whether one lies wholly before the other.
    pub fn misses(&self, other: &Self) -> bool {
        let ends = |span: &Self| {
            let last = span.start as isize + (span.length.max(1) as isize - 1) * span.step;
            (last.min(span.start as isize), last.max(span.start as isize))
        };
        ends(self).1 < ends(other).0 || ends(other).1 < ends(self).0
    }
}

impl From<Range<usize>> for Span {
    fn from(range: Range<usize>) -> Self {
        Self { start: range.start, length: range.len(), step: 1 }
    }
}

impl Layout {
    pub fn row_major(tensor: &TensorType) -> Self {
        Self::dense(tensor, 0..tensor.shape.rank())
    }

    /// For a tensor of shape `(batch, channels, spatial…)`: dense, with the channels innermost.
    pub fn channels_last(tensor: &TensorType) -> Self {
        Self::dense(tensor, [0].into_iter().chain(2..tensor.shape.rank()).chain([1]))
    }

    /// A layout without gaps, whose axes nest in `order`, outermost first.
    pub fn dense(tensor: &TensorType, order: impl DoubleEndedIterator<Item = usize>) -> Self {
        let mut strides = PerAxis::from_elem(0, tensor.shape.rank());
        let mut stride = 1;
        for axis in order.rev() {
            strides[axis] = stride;
            stride *= tensor.shape[axis].max(1) as isize;
        }
        Self { dtype: tensor.dtype, shape: tensor.shape.clone(), strides, offset: 0 }
    }

    pub fn tensor_type(&self) -> TensorType {
        TensorType { dtype: self.dtype, shape: self.shape.clone() }
    }

    /// Whether both step through their elements alike, wherever they start.
    pub fn strides_like(&self, other: &Self) -> bool {
        let mut axes = self.shape.iter().zip(self.strides.iter().zip(&other.strides));
        self.shape == other.shape && axes.all(|(&length, (a, b))| length <= 1 || a == b)
    }

    pub fn is_row_major(&self) -> bool {
        self.strides_like(&Self::row_major(&self.tensor_type()))
    }

    /// The axes from the largest stride to the smallest.
    pub fn axis_order(&self) -> PerAxis<usize> {
        let mut order: PerAxis<usize> = (0..self.shape.rank()).collect();
        order.sort_by_key(|&axis| std::cmp::Reverse(self.strides[axis].unsigned_abs()));
        order
    }

    /// How many bytes a buffer needs to hold every element.
    pub fn bytes_reached(&self) -> usize {
        if self.shape.contains(&0) {
            return 0;
        }
        let reach = self.shape.iter().zip(&self.strides).map(|(&n, &s)| (n - 1) * s.max(0) as usize);
        (self.offset + reach.sum::<usize>() + 1) * self.dtype.size()
    }

    /// Axis `i` of the result is axis `axes[i]` of this.
    pub fn permuted(&self, axes: &[usize]) -> Self {
        let shape = axes.iter().map(|&axis| self.shape[axis]).collect();
        Self { shape, strides: axes.iter().map(|&axis| self.strides[axis]).collect(), ..*self }
    }

    /// Stretches axes of length one to `shape`, which has the same rank.
    pub fn broadcast(&self, shape: &Shape) -> Self {
        let strides = self.shape.iter().zip(&self.strides).map(|(&n, &s)| if n == 1 { 0 } else { s });
        Self { shape: shape.clone(), strides: strides.collect(), ..*self }
    }

    pub fn sliced(&self, spans: &[Span]) -> Self {
        let shape: Shape = spans.iter().map(|span| span.length).collect();
        let axes = || spans.iter().zip(&self.strides);
        let skipped: isize = axes().map(|(span, stride)| span.start as isize * stride).sum();
        let offset = if shape.contains(&0) { 0 } else { self.offset.wrapping_add_signed(skipped) };
        let strides = axes().map(|(span, &stride)| if span.length > 1 { span.step * stride } else { stride });
        Self { dtype: self.dtype, shape, strides: strides.collect(), offset }
    }

    /// The same elements in row-major order under another shape, if strides can express that.
    pub fn reshaped(&self, shape: &Shape) -> Option<Self> {
        let mut strides = PerAxis::from_elem(0, shape.rank());
        if !shape.contains(&0) {
            let mut old = self.shape.iter().zip(&self.strides).rev().filter(|(length, _)| **length != 1);
            // `left` elements, `stride` apart, remain of the run of old axes that is being cut up.
            let (mut left, mut stride) = (1, 1);
            for (axis, &length) in shape.iter().enumerate().rev() {
                while left % length != 0 {
                    let (&next_length, &next_stride) = old.next()?;
                    if left == 1 {
                        stride = next_stride;
                    } else if next_stride != stride * left as isize {
                        return None;
                    }
                    left *= next_length;
                }
                strides[axis] = stride;
                stride *= length as isize;
                left /= length;
            }
        }
        Some(Self { shape: shape.clone(), strides, ..*self })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn addresses(layout: &Layout) -> Vec<isize> {
        let axes = layout.shape.iter().zip(&layout.strides);
        axes.fold(vec![layout.offset as isize], |starts, (&length, &stride)| {
            starts.iter().flat_map(|start| (0..length as isize).map(move |i| start + i * stride)).collect()
        })
    }

    #[test]
    fn a_reshaped_view_visits_the_same_addresses() {
        let dense = Layout::row_major(&TensorType::new(DType::F32, [2, 3, 4]));
        let backwards = Span { start: 3, length: 4, step: -1 };
        let views = [
            dense.clone(),
            dense.permuted(&[2, 0, 1]),
            dense.permuted(&[0, 2, 1]),
            dense.sliced(&[(0..2).into(), (0..3).into(), backwards]),
            dense.sliced(&[(1..2).into(), (0..3).into(), (0..4).into()]).broadcast(&dense.shape),
        ];
        let shapes: [&[usize]; 7] =
            [&[24], &[6, 4], &[4, 6], &[2, 12], &[2, 1, 3, 2, 2], &[4, 3, 2], &[8, 3]];
        for (view, shape) in views.iter().flat_map(|view| shapes.map(|shape| (view, Shape::from(shape)))) {
            match view.reshaped(&shape) {
                Some(reshaped) => assert_eq!(addresses(&reshaped), addresses(view), "{view:?} as {shape}"),
                None => assert!(!view.is_row_major()),
            }
        }
        assert!(views[1].reshaped(&[4, 6].into()).is_some());
        assert!(views[1].reshaped(&[24].into()).is_none());
    }

    #[test]
    fn spans_miss_each_other_only_when_apart() {
        let backwards = Span { start: 6, length: 3, step: -2 };
        assert!(backwards.misses(&(0..2).into()) && backwards.misses(&(7..9).into()));
        assert!(!backwards.misses(&(0..3).into()) && !backwards.misses(&(6..9).into()));
    }

    #[test]
    fn a_reversed_view_reaches_no_further_than_its_start() {
        let dense = Layout::row_major(&TensorType::new(DType::F32, [10]));
        assert_eq!(dense.sliced(&[Span { start: 6, length: 3, step: -2 }]).bytes_reached(), 28);
        assert_eq!(dense.sliced(&[(10..10).into()]).bytes_reached(), 0);
    }
}
