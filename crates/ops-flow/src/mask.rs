//! `_contrib_boolean_mask`.

use std::sync::Arc;

use mxrs_core::prelude::*;
use mxrs_core::{Context, Op};
use mxrs_runtime::{Arrays, Interpreter, NDArray, NodeState, call};

use crate::body::truths;

/// The slices of `data` along an axis at whose position the vector `index` is not zero.
#[derive(Params)]
pub(crate) struct BooleanMask {
    /// The axis.
    #[param(default = 0)]
    axis: i64,
}

impl Interpreter for BooleanMask {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.same_dtype([In(0), Out(0)])?;
        facts.set_rank(In(1), 1)?;
        let Some(mut dims) = facts.dims(In(0)) else { return Ok(()) };
        let axis = resolve_axis(self.axis, dims.len())?;
        facts.same_dim((In(0), axis), (In(1), 0))?;
        dims[axis] = None;
        facts.set_shape(Out(0), dims)
    }

    fn run(&self, _op: &Op, inputs: &[Arc<NDArray>], _state: &NodeState) -> Result<Arrays> {
        let truths = truths(&inputs[1])?;
        let count = truths.iter().filter(|&&is_kept| is_kept).count();
        // Every position is written, and only a kept one stays: a branch would be mispredicted half the time.
        let (mut kept, mut next) = (vec![[0; 8]; count + 1], 0);
        for (is_kept, position) in truths.into_iter().zip(0i64..) {
            kept[next] = position.to_ne_bytes();
            next += usize::from(is_kept);
        }
        let positions = NDArray::empty(
            TensorType::new(DType::I64, [count]),
            inputs[0].context().unwrap_or(Context::CPU),
        )?;
        positions.write(kept[..count].as_flattened())?;
        let taken = call("take", &[inputs[0].clone(), positions], &[("axis", &self.axis.to_string())])?;
        mxrs_runtime::autograd::tie(&inputs[1..], [taken].into_iter().collect())
    }
}
