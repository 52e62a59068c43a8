//! Calls whose gradient is code, not a plan.

use std::sync::Arc;

use mxrs_core::{Context, Op, Result, ScalarValues, TensorType};

use super::tape::{Gradient, Origin, Recording, refuse_taped};
use crate::{Arrays, NDArray, settings};

/// Takes the gradient of each output, and gives that of each input. No lock is held, and nothing is recorded.
pub type Pullback = dyn Fn(&[Arc<NDArray>]) -> Result<Vec<Arc<NDArray>>> + Send + Sync;

/// Records that `outputs` were computed from `inputs`: by `op`, or else by something that has no symbol.
pub fn record_custom(
    op: Option<&Op>,
    inputs: &[Arc<NDArray>],
    outputs: &[Arc<NDArray>],
    pullback: impl Fn(&[Arc<NDArray>]) -> Result<Vec<Arc<NDArray>>> + Send + Sync + 'static,
) -> Result<()> {
    refuse_taped(outputs)?;
    let types: Vec<TensorType> =
        outputs.iter().map(|output| Ok(output.tensor()?.ty.clone())).collect::<Result<_>>()?;
    let context = outputs.first().and_then(|output| output.context()).unwrap_or(Context::CPU);
    let origin = op.map_or(Origin::Opaque, |op| Origin::Op(op.entry(), op.attrs().to_vec()));
    let recording = Recording::with(inputs, |_| Ok(Gradient::Custom(Arc::new(pullback), types)))?;
    recording.finish(origin, Vec::new(), outputs, ScalarValues::new(), context)
}

/// Aliases of `outputs` that also depend on `inputs`, with a gradient of zero. So an input of a branch that was
/// not taken still gets a gradient.
pub fn tie(inputs: &[Arc<NDArray>], outputs: Arrays) -> Result<Arrays> {
    if !settings::is_recording() {
        return Ok(outputs);
    }
    let tied: Vec<_> = inputs
        .iter()
        .filter(|input| input.source().is_some_and(|source| source.needs_gradient()))
        .cloned()
        .collect();
    let tensors: Vec<_> =
        tied.iter().map(|input| input.tensor().map(|t| (t.ty.clone(), t.context))).collect::<Result<_>>()?;
    let aliases: Arrays = outputs.iter().map(|output| output.detach()).collect();
    record_custom(None, &[&tied, &outputs[..]].concat(), &aliases, move |seeds| {
        let zeros = tensors.iter().map(|(ty, context)| NDArray::zeros(ty, *context));
        zeros.chain(seeds.iter().cloned().map(Ok)).collect()
    })?;
    Ok(aliases)
}
