//! Calls whose gradient is code, not a plan.

use std::sync::Arc;

use mxrs_core::{Context, Op, Result, ScalarValues, bail};

use super::tape::{Gradient, Origin, Recording, Source, refuse_taped};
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
    let origin = op.map_or(Origin::Opaque, |op| Origin::Op(op.entry(), op.attrs().to_vec()));
    record(origin, inputs, outputs, Arc::new(pullback), false)
}

fn record(
    origin: Origin,
    inputs: &[Arc<NDArray>],
    outputs: &[Arc<NDArray>],
    pullback: Arc<Pullback>,
    is_transparent: bool,
) -> Result<()> {
    refuse_taped(inputs, outputs)?;
    let types = outputs.iter().map(|output| Ok(output.tensor()?.ty.clone())).collect::<Result<_>>()?;
    let context = outputs.first().and_then(|output| output.context()).unwrap_or(Context::CPU);
    let recording =
        Recording::with(inputs, |_| Ok(Gradient::Custom { pullback, outputs: types, is_transparent }))?;
    recording.finish(origin, Vec::new(), outputs, ScalarValues::new(), context)
}

/// Aliases of the gradients that a pullback gave, which refuse to be differentiated again. As constants they
/// would drop terms from a second derivative without a word.
pub(super) fn seal(
    gradients: &[Arc<NDArray>],
    sources: &[Source],
    seeds: &[Arc<NDArray>],
) -> Result<Vec<Arc<NDArray>>> {
    let stand_in = |(gradient, source): (&Arc<NDArray>, &Source)| {
        Ok(NDArray::of(gradient.tensor()?.clone(), Some(source.clone())))
    };
    let inputs: Vec<_> = gradients
        .iter()
        .zip(sources)
        .map(stand_in)
        .chain(seeds.iter().cloned().map(Ok))
        .collect::<Result<_>>()?;
    let sealed: Vec<_> = gradients.iter().map(|gradient| gradient.detach()).collect();
    record_custom(None, &inputs, &sealed, |_| {
        bail!("a gradient that a callback or SyncBatchNorm gave is non-differentiable")
    })?;
    Ok(sealed)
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
    let pullback = move |seeds: &[Arc<NDArray>]| {
        let zeros = tensors.iter().map(|(ty, context)| NDArray::zeros(ty, *context));
        zeros.chain(seeds.iter().cloned().map(Ok)).collect()
    };
    record(Origin::Opaque, &[&tied, &outputs[..]].concat(), &aliases, Arc::new(pullback), true)?;
    Ok(aliases)
}
