//! Operators that keep the elements in order, under another shape.

use mxrs_core::prelude::*;
use mxrs_core::resolve_reshape;

/// The part of a reshaping operator that differs: the new shape.
trait NewShape: Params + Send + Sync + 'static {
    /// `None` while too little is known.
    fn new_shape(&self, input: &Dims, facts: &Facts<'_>) -> Result<Option<Dims>>;

    /// The input's shape, if the result's decides it.
    fn old_shape(&self, _result: &Dims) -> Result<Option<Dims>> {
        Ok(None)
    }
}

struct Reshaping<N>(N);

impl<N: NewShape> Operator for Reshaping<N> {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.same_dtype([In(0), Out(0)])?;
        if let Some(result) = facts.dims(Out(0))
            && let Some(dims) = self.0.old_shape(&result)?
        {
            facts.set_shape(In(0), dims)?;
        }
        let Some(input) = facts.dims(In(0)) else { return Ok(()) };
        if let Some(dims) = self.0.new_shape(&input, facts)? {
            facts.set_shape(Out(0), dims)?;
        }
        facts.same_size(In(0), Out(0))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        Ok(values![call.inputs[0].reshape(call.output().shape.clone())])
    }
}

/// The same elements under another shape.
#[derive(Params)]
struct Reshape {
    /// The new lengths. 0 copies a length from the input, -1 takes whatever remains, -2 copies all remaining
    /// lengths, -3 joins two axes, and -4 splits one into the next two entries.
    #[param(default = "()")]
    shape: Vec<i64>,
    /// Match the entries with the input's axes from the right.
    #[param(default = false)]
    reverse: bool,
    /// The older form of `shape`, in which 0 takes whatever remains.
    #[param(default = "()")]
    target_shape: Vec<i64>,
    /// With `target_shape`, keep the input's first length.
    #[param(default = false)]
    keep_highest: bool,
}

impl NewShape for Reshape {
    fn new_shape(&self, input: &Dims, facts: &Facts<'_>) -> Result<Option<Dims>> {
        if !self.shape.is_empty() || (self.target_shape.is_empty() && facts.numpy_shape()) {
            return resolve_reshape(input, &self.shape, self.reverse).map(Some);
        }
        let code = |(axis, &length): (usize, &i64)| match length {
            _ if axis == 0 && self.keep_highest => 0,
            0 => -1,
            _ => length,
        };
        let codes: Vec<i64> = self.target_shape.iter().enumerate().map(code).collect();
        (!codes.is_empty()).then(|| resolve_reshape(input, &codes, false)).transpose()
    }
}

/// Joins every axis but the first into one.
#[derive(Params)]
struct Flatten {}

impl NewShape for Flatten {
    fn new_shape(&self, input: &Dims, _facts: &Facts<'_>) -> Result<Option<Dims>> {
        let Some((&first, rest)) = input.split_first() else {
            bail!("the input must have at least one axis")
        };
        Ok(Some([first, rest.iter().copied().product()].into_iter().collect()))
    }
}

/// Inserts an axis of length one.
#[derive(Params)]
struct ExpandDims {
    /// The position of the new axis in the result.
    axis: i64,
}

impl NewShape for ExpandDims {
    fn new_shape(&self, input: &Dims, _facts: &Facts<'_>) -> Result<Option<Dims>> {
        let mut dims = input.clone();
        dims.insert(resolve_axis(self.axis, input.len() + 1)?, Some(1));
        Ok(Some(dims))
    }

    fn old_shape(&self, result: &Dims) -> Result<Option<Dims>> {
        let mut dims = result.clone();
        dims.remove(resolve_axis(self.axis, result.len())?);
        Ok(Some(dims))
    }
}

/// Removes axes of length one. If none would be left, the result has shape (1,).
#[derive(Params)]
struct Squeeze {
    /// The axes to remove; all of length one when absent.
    axis: Option<Vec<i64>>,
}

impl NewShape for Squeeze {
    fn new_shape(&self, input: &Dims, _facts: &Facts<'_>) -> Result<Option<Dims>> {
        let removed = match &self.axis {
            Some(axes) => resolve_axes(axes, input.len())?,
            None if input.contains(&None) => return Ok(None),
            None => (0..input.len()).filter(|&axis| input[axis] == Some(1)).collect(),
        };
        for (axis, length) in removed.iter().flat_map(|&axis| Some((axis, input[axis]?))) {
            ensure!(length == 1, "cannot remove axis {axis}, whose length is {length}");
        }
        let dims: Dims =
            (0..input.len()).filter(|axis| !removed.contains(axis)).map(|axis| input[axis]).collect();
        Ok(Some(if dims.is_empty() { Dims::from_elem(Some(1), 1) } else { dims }))
    }
}

/// Gives `lhs` the shape of `rhs`, or replaces a range of its axes with a range of those of `rhs`.
#[derive(Params)]
struct ReshapeLike {
    /// The first axis of `lhs` to replace.
    lhs_begin: Option<i64>,
    /// The axis of `lhs` before which to stop.
    lhs_end: Option<i64>,
    /// The first axis of `rhs` to take.
    rhs_begin: Option<i64>,
    /// The axis of `rhs` before which to stop.
    rhs_end: Option<i64>,
}

impl NewShape for ReshapeLike {
    fn new_shape(&self, lhs: &Dims, facts: &Facts<'_>) -> Result<Option<Dims>> {
        let Some(rhs) = facts.dims(In(1)) else { return Ok(None) };
        let range = |begin: Option<i64>, end: Option<i64>, rank: usize| {
            let position = |bound: i64| if bound < 0 { bound + rank as i64 } else { bound };
            let (begin, end) = (begin.map_or(0, position), end.map_or(rank as i64, position));
            ensure!(
                0 <= begin && begin <= end && end <= rank as i64,
                "axes {begin}..{end} are not among {rank} axes"
            );
            Ok(begin as usize..end as usize)
        };
        let replaced = range(self.lhs_begin, self.lhs_end, lhs.len())?;
        let taken = range(self.rhs_begin, self.rhs_end, rhs.len())?;
        Ok(Some([&lhs[..replaced.start], &rhs[taken], &lhs[replaced.end..]].concat().into()))
    }
}

fn reshaping<N: NewShape>(name: &'static str, inputs: &'static [&'static str]) -> OpDef {
    OpDef::family(name, inputs, N::DOC, Reshaping::<N>)
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        reshaping::<Reshape>("Reshape", &["data"]),
        reshaping::<Flatten>("Flatten", &["data"]),
        reshaping::<ExpandDims>("expand_dims", &["data"]),
        reshaping::<Squeeze>("squeeze", &["data"]),
        reshaping::<ReshapeLike>("reshape_like", &["lhs", "rhs"]),
    ]
}
