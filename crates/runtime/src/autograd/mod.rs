//! Recording calls on a tape, and differentiating it.

mod backward;
mod custom;
mod symbol;
mod tape;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use mxrs_core::{Result, bail, ensure};

pub use self::backward::{BackwardOptions, backward, differentiate, gradients};
pub(crate) use self::custom::{record_copy, record_sparse, watch};
pub use self::custom::{record_custom, tie};
pub use self::symbol::graph_of;
use self::tape::Leaf;
pub(crate) use self::tape::{Origin, Recording, Source, refuse_taped};
use crate::NDArray;

/// What a backward pass does with a gradient.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GradReq {
    Null,
    Write,
    Add,
}

impl GradReq {
    pub fn from_code(code: u32) -> Result<Self> {
        Ok(match code {
            0 => Self::Null,
            1 | 2 => Self::Write,
            3 => Self::Add,
            _ => bail!("{code} is not the code of a gradient request"),
        })
    }
}

/// Makes an array a leaf of the tape, whose gradient goes to `gradient`.
pub fn mark_variable(array: &NDArray, gradient: &NDArray, request: GradReq) -> Result<()> {
    let converts = array.tensor_type().map(|ty| ty.dtype) != gradient.tensor_type().map(|ty| ty.dtype);
    if request != GradReq::Null {
        let (ty, given) = (array.describe()?.0, gradient.describe()?.0);
        ensure!(ty.shape == given.shape, "an array of {ty} cannot have its gradient in one of {given}");
    }
    let leaf = Leaf {
        gradient: gradient.detach(),
        request,
        converts,
        fresh: false.into(),
        is_released: false.into(),
    };
    array.set_source(Source::Leaf(Arc::new(leaf)));
    Ok(())
}

fn leaf_of(array: &NDArray) -> Option<Arc<Leaf>> {
    match array.source()? {
        Source::Leaf(leaf) => Some(leaf),
        Source::Output(..) => None,
    }
}

/// Whether the array is on the tape, and depends on a variable that gets a gradient.
pub fn needs_gradient(array: &NDArray) -> bool {
    array.source().is_some_and(|source| source.needs_gradient())
}

/// The gradient array of a marked variable.
pub fn gradient_of(array: &NDArray) -> Option<Arc<NDArray>> {
    leaf_of(array).filter(|leaf| !leaf.is_released.load(Ordering::Relaxed)).map(|leaf| leaf.gradient.detach())
}

/// Whether a backward pass has reached this variable since the flag was cleared.
pub fn is_fresh(array: &NDArray) -> bool {
    leaf_of(array).is_some_and(|leaf| leaf.fresh.load(Ordering::Relaxed))
}

pub fn set_fresh(array: &NDArray, fresh: bool) -> Result<()> {
    let Some(leaf) = leaf_of(array) else { bail!("the array has no gradient state: call attach_grad first") };
    leaf.fresh.store(fresh, Ordering::Relaxed);
    Ok(())
}
