//! Axis parameters, which may count from the end.

use crate::{PerAxis, Result, ensure};

pub fn resolve_axis(axis: i64, rank: usize) -> Result<usize> {
    let rank = rank as i64;
    ensure!((-rank..rank).contains(&axis), "axis {axis} is out of range for an array with {rank} axes");
    Ok(axis.rem_euclid(rank) as usize)
}

/// Keeps the order, and refuses an axis that is named twice.
pub fn resolve_axes(axes: &[i64], rank: usize) -> Result<PerAxis<usize>> {
    let mut resolved = PerAxis::new();
    for &axis in axes {
        let axis = resolve_axis(axis, rank)?;
        ensure!(!resolved.contains(&axis), "axis {axis} appears twice in {axes:?}");
        resolved.push(axis);
    }
    Ok(resolved)
}
