//! Operators that repeat their input.

use std::iter::repeat_n;

use mxrs_core::prelude::*;

/// The part of a broadcasting operator that differs.
trait Target: Params + Send + Sync + 'static {
    /// The result's shape, of the input's rank; `None` while too little is known.
    fn target(&self, input: &Dims, facts: &Facts<'_>) -> Result<Option<Dims>>;
}

struct Stretching<T>(T);

impl<T: Target> Operator for Stretching<T> {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.same_dtype([In(0), Out(0)])?;
        let Some(input) = facts.dims(In(0)) else { return Ok(()) };
        let Some(target) = self.0.target(&input, facts)? else { return Ok(()) };
        facts.set_shape(Out(0), target.clone())?;
        let stretches =
            |(from, to): (&Dim, &Dim)| from.zip(*to).is_none_or(|(from, to)| from == 1 || from == to);
        let fits = input.len() == target.len() && input.iter().zip(&target).all(stretches);
        ensure!(fits, "cannot broadcast {} to {}", facts.shape(In(0)), facts.shape(Out(0)));
        Ok(())
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        Ok(values![call.inputs[0].broadcast_to(&call.output().shape)])
    }
}

/// Stretches axes of length one to a shape of the same rank.
#[derive(Params)]
struct BroadcastTo {
    /// The result's shape; 0 keeps the input's length.
    #[param(default = "()")]
    shape: Vec<i64>,
}

impl Target for BroadcastTo {
    fn target(&self, input: &Dims, facts: &Facts<'_>) -> Result<Option<Dims>> {
        let mut dims =
            PartialShape::from_user(&self.shape, facts.numpy_shape())?.dims().cloned().unwrap_or_default();
        dims.iter_mut().zip(input).for_each(|(dim, &own)| *dim = dim.or(own));
        Ok(Some(dims))
    }
}

/// Stretches some axes of length one.
#[derive(Params)]
struct BroadcastAxis {
    /// The axes.
    #[param(default = "()")]
    axis: Vec<i64>,
    /// Their new lengths.
    #[param(default = "()")]
    size: Vec<usize>,
}

impl Target for BroadcastAxis {
    fn target(&self, input: &Dims, _facts: &Facts<'_>) -> Result<Option<Dims>> {
        ensure!(self.axis.len() == self.size.len(), "axis and size must have the same number of entries");
        let mut dims = input.clone();
        for (axis, &size) in resolve_axes(&self.axis, input.len())?.into_iter().zip(&self.size) {
            dims[axis] = Some(size);
        }
        Ok(Some(dims))
    }
}

/// Stretches the axes of `lhs` that have length one to the lengths of `rhs`.
#[derive(Params)]
struct BroadcastLike {
    /// The axes to stretch; all of them when absent.
    lhs_axes: Option<Vec<i64>>,
    /// For each, the axis of `rhs` whose length it takes.
    rhs_axes: Option<Vec<i64>>,
}

impl Target for BroadcastLike {
    fn target(&self, lhs: &Dims, facts: &Facts<'_>) -> Result<Option<Dims>> {
        let Some(rhs) = facts.dims(In(1)) else { return Ok(None) };
        let (lhs_axes, rhs_axes) = match (&self.lhs_axes, &self.rhs_axes) {
            (None, None) => return Ok(Some(rhs)),
            (Some(lhs_axes), Some(rhs_axes)) if lhs_axes.len() == rhs_axes.len() && !lhs_axes.is_empty() => {
                (lhs_axes, rhs_axes)
            }
            _ => bail!("lhs_axes and rhs_axes must both be absent, or name the same positive number of axes"),
        };
        let mut dims = lhs.clone();
        for (&to, &from) in lhs_axes.iter().zip(rhs_axes) {
            dims[resolve_axis(to, lhs.len())?] = rhs[resolve_axis(from, rhs.len())?];
        }
        Ok(Some(dims))
    }
}

/// Repeats the whole array along each axis.
#[derive(Params)]
struct Tile {
    /// How often, for each axis. This list or the input's shape, whichever is shorter, gets leading ones.
    reps: Vec<usize>,
}

impl Tile {
    /// Pairs of a count and a length.
    fn aligned<T: Copy>(&self, lengths: &[T], one: T) -> Vec<(usize, T)> {
        let rank = lengths.len().max(self.reps.len());
        let counts = repeat_n(1, rank - self.reps.len()).chain(self.reps.iter().copied());
        counts.zip(repeat_n(one, rank - lengths.len()).chain(lengths.iter().copied())).collect()
    }
}

impl Operator for Tile {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        let is_allowed = facts.numpy_shape() || !self.reps.contains(&0);
        ensure!(is_allowed, "reps is {:?}, but its entries must be positive", self.reps);
        let Some(dims) = facts.dims(In(0)) else { return Ok(()) };
        let tiled =
            self.aligned(&dims, Some(1)).into_iter().map(|(count, dim)| Some(count.saturating_mul(dim?)));
        facts.set_shape(Out(0), tiled.collect::<Dims>())
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [x] = call.take();
        let axes = self.aligned(&x.shape(), 1);
        let single: Shape = axes.iter().flat_map(|&(_, length)| [1, length]).collect();
        let repeated: Shape = axes.iter().flat_map(|&(count, length)| [count, length]).collect();
        Ok(values![x.reshape(single).broadcast_to(&repeated).reshape(call.output().shape.clone())])
    }
}

/// Repeats each element along an axis.
#[derive(Params)]
struct Repeat {
    /// How often.
    repeats: usize,
    /// The axis; without one, the array is flattened first.
    axis: Option<i64>,
}

impl Operator for Repeat {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        let Some(mut dims) = facts.dims(In(0)) else { return Ok(()) };
        if self.axis.is_none() {
            dims = Dims::from_elem(dims.iter().copied().product(), 1);
        }
        let axis = resolve_axis(self.axis.unwrap_or(0), dims.len())?;
        dims[axis] = dims[axis].map(|length| length.saturating_mul(self.repeats));
        facts.set_shape(Out(0), dims)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let x = if self.axis.is_some() { call.inputs[0] } else { call.inputs[0].flatten() };
        Ok(values![x.repeat(resolve_axis(self.axis.unwrap_or(0), x.rank())?, self.repeats)])
    }
}

fn stretching<T: Target>(name: &'static str, inputs: &'static [&'static str]) -> OpDef {
    OpDef::family(name, inputs, T::DOC, Stretching::<T>)
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        stretching::<BroadcastTo>("broadcast_to", &["data"]),
        stretching::<BroadcastAxis>("broadcast_axis", &["data"]),
        stretching::<BroadcastLike>("broadcast_like", &["lhs", "rhs"]),
        OpDef::of::<Tile>("tile", &["data"]),
        OpDef::of::<Repeat>("repeat", &["data"]),
    ]
}
