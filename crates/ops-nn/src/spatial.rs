//! What layers share: the order of their data's axes, sliding windows and padding.

use mxrs_core::prelude::*;

/// Larger sizes, strides and paddings are mistakes, and could overflow.
const LARGEST_GEOMETRY: usize = u32::MAX as usize >> 1;

#[derive(Choice, Clone, Copy, PartialEq)]
pub(crate) enum ImageLayout {
    #[param(name = "NCW")]
    Ncw,
    #[param(name = "NCHW")]
    Nchw,
    #[param(name = "NCDHW")]
    Ncdhw,
    #[param(name = "NWC")]
    Nwc,
    #[param(name = "NHWC")]
    Nhwc,
    #[param(name = "NDHWC")]
    Ndhwc,
}

/// Where the channels are among an image's axes. Filters are ordered in the same way.
#[derive(Clone, Copy)]
pub(crate) struct ImageAxes {
    pub rank: usize,
    pub channel: usize,
}

impl ImageAxes {
    pub(crate) fn new(layout: Option<ImageLayout>, rank: usize) -> Result<Self> {
        use ImageLayout::*;
        let (expected, channel) = match layout {
            None => (rank, 1),
            Some(Ncw) => (3, 1),
            Some(Nchw) => (4, 1),
            Some(Ncdhw) => (5, 1),
            Some(Nwc) => (3, 2),
            Some(Nhwc) => (4, 3),
            Some(Ndhwc) => (5, 4),
        };
        ensure!((3..=5).contains(&rank), "images must have 3, 4 or 5 axes, not {rank}");
        ensure!(rank == expected, "the layout has {expected} axes, but the images have {rank}");
        Ok(Self { rank, channel })
    }

    pub(crate) fn spatial(self) -> impl Iterator<Item = usize> {
        (1..self.rank).filter(move |&axis| axis != self.channel)
    }

    /// The shape with these lengths.
    pub(crate) fn arrange(self, first: Dim, channels: Dim, spatial: impl IntoIterator<Item = Dim>) -> Dims {
        let mut dims: Dims = [first].into_iter().chain(spatial).collect();
        dims.insert(self.channel, channels);
        dims
    }

    /// The order that the primitives take.
    pub(crate) fn channels_first(self, image: Value<'_>) -> Value<'_> {
        image.move_axis(self.channel, 1)
    }

    pub(crate) fn channels_first_shape(self, shape: &Shape) -> Shape {
        [0, self.channel].into_iter().chain(self.spatial()).map(|axis| shape[axis]).collect()
    }

    pub(crate) fn restore(self, image: Value<'_>) -> Value<'_> {
        image.move_axis(1, self.channel)
    }
}

/// A window from an operator's parameters, of which all but `kernel` may be empty.
pub(crate) fn window(kernel: &[usize], stride: &[usize], dilate: &[usize], pad: &[usize]) -> Result<Window> {
    ensure!((1..=3).contains(&kernel.len()), "kernel is {kernel:?}, but must have one to three entries");
    let per_axis = |name: &str, given: &[usize], least: usize| {
        ensure!(
            [0, kernel.len()].contains(&given.len()),
            "{name} is {given:?}, but kernel has {} entries",
            kernel.len()
        );
        let range = least..=LARGEST_GEOMETRY;
        ensure!(
            given.iter().all(|entry| range.contains(entry)),
            "{name} is {given:?}, but must be within {range:?}"
        );
        Ok(if given.is_empty() { PerAxis::from_elem(least, kernel.len()) } else { given.into() })
    };
    Ok(Window {
        size: per_axis("kernel", kernel, 1)?,
        stride: per_axis("stride", stride, 1)?,
        dilation: per_axis("dilate", dilate, 1)?,
        padding: per_axis("pad", pad, 0)?,
    })
}

/// How many input positions a window covers, from its first tap to its last.
pub(crate) fn extent(window: &Window, axis: usize) -> usize {
    (window.size[axis] - 1) * window.dilation[axis] + 1
}

/// How far the window can slide along a padded axis.
pub(crate) fn slack(window: &Window, axis: usize, length: usize) -> Result<usize> {
    let (padded, extent) = (length + 2 * window.padding[axis], extent(window, axis));
    ensure!(extent <= padded, "the kernel covers {extent} positions, but the padded input has only {padded}");
    Ok(padded - extent)
}

/// `x` with zeros added at both ends of an axis.
pub(crate) fn zero_padded(x: Value<'_>, axis: usize, before: usize, after: usize) -> Value<'_> {
    let zeros = |count| x.builder().full(0, &TensorType::new(x.dtype(), x.shape().with(axis, count)));
    Value::concat(&[zeros(before), x, zeros(after)], axis)
}

/// Refuses a first input with fewer axes than this.
pub(crate) fn require_axes(facts: &Facts<'_>, least: usize) -> Result<()> {
    ensure!(
        facts.rank(In(0)).is_none_or(|rank| rank >= least),
        "{} has shape {}, but must have at least {least} axes",
        facts.name(In(0)),
        facts.shape(In(0))
    );
    Ok(())
}
