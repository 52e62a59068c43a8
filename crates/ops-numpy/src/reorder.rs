//! Operators that reorder axes, or the elements along them.

use mxrs_core::prelude::*;

use crate::formula::{Formula, OrNone, Trace, row};
use crate::reduce::reduced_axes;

/// Reorders the axes.
#[derive(Params)]
struct Transpose {
    /// For each axis of the result, the input's axis; without them, the axes are reversed.
    axes: Option<Vec<i64>>,
}

impl Transpose {
    fn axes(&self, rank: usize) -> Result<PerAxis<usize>> {
        let Some(axes) = &self.axes else { return Ok((0..rank).rev().collect()) };
        axes.iter().try_for_each(|&axis| resolve_axis(axis, rank).map(drop))?;
        ensure!(axes.len() == rank, "axes is {axes:?}, but the input has {rank} axes");
        // MXNet raises ValueError for a repeated axis alone.
        resolve_axes(axes, rank).map_err(|error| Error::of_kind(ErrorKind::Value, error.message()))
    }
}

impl Formula for Transpose {
    fn relate(&self, facts: &mut Facts<'_>) -> Result<()> {
        let Some(rank) = facts.same_rank(facts.all())? else { return Ok(()) };
        let mut axes = self.axes(rank)?.into_iter().enumerate();
        axes.try_for_each(|(to, from)| facts.same_dim((In(0), from), (Out(0), to)))
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let [x] = trace.take();
        Ok(values![x.permute(&self.axes(x.rank())?)])
    }
}

/// Moves some axes, and keeps the order of the others.
#[derive(Params)]
struct MoveAxis {
    /// The axes to move.
    source: Vec<i64>,
    /// Where each goes.
    destination: Vec<i64>,
}

impl Formula for MoveAxis {
    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let [x] = trace.take();
        ensure!(self.source.len() == self.destination.len(), "source and destination must be equally long");
        let sources = resolve_axes(&self.source, x.rank())?;
        let mut moves: Vec<_> =
            resolve_axes(&self.destination, x.rank())?.into_iter().zip(sources.clone()).collect();
        moves.sort_unstable();
        let mut axes: Vec<usize> = (0..x.rank()).filter(|axis| !sources.contains(axis)).collect();
        moves.into_iter().for_each(|(to, from)| axes.insert(to, from));
        Ok(values![x.permute(&axes)])
    }
}

/// Reverses the order of the elements along some axes.
#[derive(Params)]
struct Flip {
    /// The axes; None means all of them.
    axis: OrNone<Vec<i64>>,
}

impl Formula for Flip {
    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let [x] = trace.take();
        Ok(values![reduced_axes(self.axis.0.as_deref(), x.rank())?.into_iter().fold(x, Value::reverse)])
    }
}

/// Turns the array by right angles, from the first of two axes towards the second.
#[derive(Params)]
struct Rot90 {
    /// How many right angles.
    #[param(default = 1)]
    k: i64,
    /// The two axes; by default the first two.
    axes: Option<Vec<i64>>,
}

impl Formula for Rot90 {
    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let [x] = trace.take();
        let [from, to] = resolve_axes(self.axes.as_deref().unwrap_or(&[0, 1]), x.rank())?[..] else {
            bail!("axes must name two axes")
        };
        let mut swapped: PerAxis<usize> = (0..x.rank()).collect();
        swapped.swap(from, to);
        Ok(values![(0..self.k.rem_euclid(4)).fold(x, |x, _| x.reverse(to).permute(&swapped))])
    }
}

/// Shifts elements along some axes. Those that leave one end come back at the other.
#[derive(Params)]
struct Roll {
    /// How far: one distance for all axes, or one for each.
    shift: Option<Vec<i64>>,
    /// The axes; without them, the flattened array is shifted.
    axis: Option<Vec<i64>>,
}

fn rolled(x: Value<'_>, axis: usize, shift: i64) -> Value<'_> {
    let length = x.dim(axis);
    let cut = length - shift.rem_euclid(length.max(1) as i64) as usize;
    if cut == length {
        return x;
    }
    Value::concat(&[x.slice_axis(axis, cut..length), x.slice_axis(axis, 0..cut)], axis)
}

impl Formula for Roll {
    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let [x] = trace.take();
        let Some(shifts) = &self.shift else { bail!("shift must be given") };
        let (mut result, axes) = self.axis.as_deref().map_or((x.flatten(), &[0][..]), |axes| (x, axes));
        let count = if axes.len() == 1 { shifts.len() } else { axes.len() };
        ensure!([1, count].contains(&shifts.len()), "shift is {shifts:?}, but axis is {axes:?}");
        for (&axis, &shift) in axes.iter().cycle().zip(shifts.iter().cycle()).take(count) {
            result = rolled(result, resolve_axis(axis, result.rank())?, shift);
        }
        Ok(values![result.reshape(x.shape())])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        row::<Transpose>("_np_transpose", &["a"]),
        row::<MoveAxis>("_np_moveaxis", &["a"]),
        row::<Flip>("_npi_flip", &["data"]),
        row::<Rot90>("_npi_rot90", &["data"]),
        row::<Roll>("_np_roll", &["data"]),
    ]
}
