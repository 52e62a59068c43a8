//! Regions of interest: the rows of a matrix, each the index of an image followed by a place in that image.

use bytemuck::Pod;
use mxrs_core::prelude::*;
use num_traits::{AsPrimitive, Float};

use crate::image::{require_images, size};

/// The length of a row that holds an index and two corners.
pub(crate) const UPRIGHT: usize = 5;

/// `f32` or `f64`. Host functions place their bins in the data's precision, because rounding decides which
/// pixels a bin covers.
pub(crate) trait Real: Float + Pod + Send + Sync + AsPrimitive<usize> {
    fn of(number: impl AsPrimitive<f64>) -> Self;

    /// Saturates; NaN gives zero.
    fn to_index(self) -> usize {
        self.as_()
    }
}

impl Real for f32 {
    fn of(number: impl AsPrimitive<f64>) -> Self {
        number.as_() as Self
    }
}

impl Real for f64 {
    fn of(number: impl AsPrimitive<f64>) -> Self {
        number.as_()
    }
}

/// Infers from the images, and from regions whose rows have this length. The output has the axes
/// `(region, channel, bin row, bin column)`.
pub(crate) fn infer_pooled(
    facts: &mut Facts<'_>,
    row_length: usize,
    channels: Dim,
    bins: [usize; 2],
) -> Result<()> {
    facts.same_dtype(facts.inputs().chain([Out(0)]))?;
    facts.require_float(In(0))?;
    require_images(facts, In(0))?;
    facts.set_shape(In(1), [None, Some(row_length)])?;
    facts.set_shape(Out(0), [facts.dim(In(1), 0), channels, Some(bins[0]), Some(bins[1])])
}

/// Position-sensitive pooling: the bins form a square of groups, and each group has input channels of its
/// own.
#[derive(Clone, Copy)]
pub(crate) struct Groups {
    pub outputs: usize,
    pub bins: usize,
    pub groups: usize,
}

impl Groups {
    pub(crate) fn new(output_dim: usize, pooled_size: usize, group_size: usize) -> Result<Self> {
        Ok(Self {
            outputs: size("output_dim", output_dim, 1)?,
            bins: size("pooled_size", pooled_size, 1)?,
            groups: size("group_size", group_size, 1)?,
        })
    }

    fn channels(self) -> usize {
        self.outputs * self.groups.pow(2)
    }

    pub(crate) fn infer(self, facts: &mut Facts<'_>) -> Result<()> {
        infer_pooled(facts, UPRIGHT, Some(self.outputs), [self.bins; 2])?;
        if let Some(channels) = facts.dim(In(0), 1) {
            let needed = self.channels();
            ensure!(
                needed <= channels,
                "the data has {channels} channels, but output_dim * group_size^2 is {needed}"
            );
        }
        Ok(())
    }

    /// The channels that are read.
    pub(crate) fn used(self, images: Value<'_>) -> Value<'_> {
        images.slice_axis(1, 0..self.channels())
    }
}
