//! Boxes, in the last axis of a tensor: their two formats, their overlap, and offsets between them.

use mxrs_core::prelude::*;

use crate::image::{field, stack};

#[derive(Choice, Clone, Copy, PartialEq)]
pub(crate) enum BoxFormat {
    /// Left, top, right and bottom.
    Corner,
    /// The centre's x and y, the width and the height.
    Center,
}

/// A tensor for each of the four numbers, in either format.
#[derive(Clone, Copy)]
pub(crate) struct Boxes<'b> {
    pub format: BoxFormat,
    pub numbers: [Value<'b>; 4],
}

/// Boxes in this format, from the two numbers of each axis: 0 for x, and 1 for y.
fn by_axis<'b>(format: BoxFormat, pair: impl Fn(usize) -> (Value<'b>, Value<'b>)) -> Boxes<'b> {
    let (x, y) = (pair(0), pair(1));
    Boxes { format, numbers: [x.0, y.0, x.1, y.1] }
}

impl<'b> Boxes<'b> {
    /// The boxes that start at this position of the last axis.
    pub(crate) fn read(records: Value<'b>, start: usize, format: BoxFormat) -> Self {
        Self { format, numbers: std::array::from_fn(|index| field(records, start + index)) }
    }

    pub(crate) fn map(self, change: impl Fn(Value<'b>) -> Value<'b>) -> Self {
        Self { numbers: self.numbers.map(change), ..self }
    }

    /// The lower and upper edge on an axis.
    pub(crate) fn edges(self, axis: usize) -> (Value<'b>, Value<'b>) {
        let (first, second) = (self.numbers[axis], self.numbers[axis + 2]);
        match self.format {
            BoxFormat::Corner => (first, second),
            BoxFormat::Center => (first - second * 0.5, first + second * 0.5),
        }
    }

    /// The centre and the size on an axis.
    pub(crate) fn middle(self, axis: usize) -> (Value<'b>, Value<'b>) {
        let (first, second) = (self.numbers[axis], self.numbers[axis + 2]);
        match self.format {
            BoxFormat::Corner => ((first + second) * 0.5, second - first),
            BoxFormat::Center => (first, second),
        }
    }

    pub(crate) fn to(self, format: BoxFormat) -> Self {
        by_axis(format, |axis| if format == BoxFormat::Corner { self.edges(axis) } else { self.middle(axis) })
    }

    pub(crate) fn stacked(self) -> Value<'b> {
        stack(&self.numbers)
    }

    fn area(self) -> Value<'b> {
        self.middle(0).1.relu() * self.middle(1).1.relu()
    }

    /// The area of the intersection over that of the union. The two broadcast.
    pub(crate) fn overlap(self, other: Self) -> Value<'b> {
        let [across, down] = [0, 1].map(|axis| {
            let (ours, theirs) = (self.edges(axis), other.edges(axis));
            (ours.1.minimum(theirs.1) - ours.0.maximum(theirs.0)).relu()
        });
        let shared = across * down;
        shared.select(shared / (self.area() + other.area() - shared), 0.0)
    }

    /// How the centres move, in units of the anchors' size, and the logarithms of how the sizes change.
    pub(crate) fn offsets_from(self, anchors: Self) -> [Value<'b>; 4] {
        let offsets = by_axis(BoxFormat::Center, |axis| {
            let ((centre, size), (anchor_centre, anchor_size)) = (self.middle(axis), anchors.middle(axis));
            ((centre - anchor_centre) / anchor_size, (size / anchor_size).log())
        });
        offsets.numbers
    }

    /// Undoes [`Self::offsets_from`], and gives corners.
    pub(crate) fn moved(self, offsets: [Value<'b>; 4]) -> Self {
        let moved = by_axis(BoxFormat::Center, |axis| {
            let (centre, size) = self.middle(axis);
            (offsets[axis] * size + centre, offsets[axis + 2].exp() * size)
        });
        moved.to(BoxFormat::Corner)
    }
}

/// The tensor has at least two axes, of which the last holds boxes. Gives the lengths of the others.
pub(crate) fn require_boxes(facts: &mut Facts<'_>, slot: Slot) -> Result<Option<Dims>> {
    let Some(mut dims) = require_matrices(facts, slot)? else { return Ok(None) };
    dims.pop();
    facts.set_dim(slot, dims.len(), Some(4))?;
    Ok(Some(dims))
}

/// The lengths of a tensor that must have at least two axes.
pub(crate) fn require_matrices(facts: &Facts<'_>, slot: Slot) -> Result<Option<Dims>> {
    let fits = facts.rank(slot).is_none_or(|rank| rank >= 2);
    ensure!(fits, "{} has shape {}, but needs at least 2 axes", facts.name(slot), facts.shape(slot));
    Ok(facts.dims(slot))
}

/// Joins all axes but the last two into one.
pub(crate) fn as_batch(matrices: Value<'_>) -> Value<'_> {
    let (shape, batch) = (matrices.shape(), matrices.rank() - 2);
    matrices.reshape([shape[..batch].iter().product(), shape[batch], shape[batch + 1]])
}

/// The rows of each matrix of a batch that `positions`, of shape `(batch, count)`, names.
pub(crate) fn pick<'b>(matrices: Value<'b>, positions: Value<'b>) -> Value<'b> {
    matrices.gather(1, positions.expand(2))
}
