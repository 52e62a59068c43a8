//! Operators that reorder axes, or the elements along them.

use mxrs_core::prelude::*;

/// The part of an axis-permuting operator that differs.
trait Permutation: Params + Send + Sync + 'static {
    /// For each axis of the result, the input's axis that it is.
    fn axes(&self, rank: usize) -> Result<PerAxis<usize>>;
}

struct Permuting<P>(P);

impl<P: Permutation> Operator for Permuting<P> {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        let Some(rank) = facts.same_rank(facts.all())? else { return Ok(()) };
        let mut axes = self.0.axes(rank)?.into_iter().enumerate();
        axes.try_for_each(|(to, from)| facts.same_dim((In(0), from), (Out(0), to)))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [x] = call.take();
        Ok(values![x.permute(&self.0.axes(x.rank())?)])
    }
}

/// Reorders the axes.
#[derive(Params)]
struct Transpose {
    /// For each axis of the result, the input's axis; when empty, the axes are reversed.
    #[param(default = "()")]
    axes: Vec<i64>,
}

impl Permutation for Transpose {
    fn axes(&self, rank: usize) -> Result<PerAxis<usize>> {
        if self.axes.is_empty() {
            return Ok((0..rank).rev().collect());
        }
        ensure!(self.axes.len() == rank, "axes is {:?}, but the input has {rank} axes", self.axes);
        resolve_axes(&self.axes, rank)
    }
}

/// Exchanges two axes.
#[derive(Params)]
struct SwapAxis {
    /// One axis.
    #[param(default = 0)]
    dim1: i64,
    /// The other.
    #[param(default = 0)]
    dim2: i64,
}

impl Permutation for SwapAxis {
    fn axes(&self, rank: usize) -> Result<PerAxis<usize>> {
        let mut axes: PerAxis<usize> = (0..rank).collect();
        axes.swap(resolve_axis(self.dim1, rank)?, resolve_axis(self.dim2, rank)?);
        Ok(axes)
    }
}

/// Reverses the order of the elements along some axes.
#[derive(Params)]
struct Reverse {
    /// The axes.
    axis: Vec<i64>,
}

impl Operator for Reverse {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.all_alike()?;
        facts.rank(In(0)).map_or(Ok(()), |rank| resolve_axes(&self.axis, rank).map(drop))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [x] = call.take();
        Ok(values![resolve_axes(&self.axis, x.rank())?.into_iter().fold(x, Value::reverse)])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        OpDef::family("transpose", &["data"], Transpose::DOC, Permuting::<Transpose>),
        OpDef::family("SwapAxis", &["data"], SwapAxis::DOC, Permuting::<SwapAxis>),
        OpDef::of::<Reverse>("reverse", &["data"]),
    ]
}
