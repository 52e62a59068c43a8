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
    refuse_taped(inputs, outputs)?;
    record(op.map_or(Origin::Opaque, origin_of), inputs, outputs, Arc::new(pullback), Kind::Foreign)
}

/// Records a call of a sparse kernel, whose output has passed [`refuse_taped`]. The gradient that `pullback` gets
/// may be sparse, and one that it gives is undefined if nothing needs it.
pub(crate) fn record_sparse(
    op: &Op,
    inputs: &[Arc<NDArray>],
    output: &Arc<NDArray>,
    pullback: impl Fn(&Arc<NDArray>) -> Result<Vec<Arc<NDArray>>> + Send + Sync + 'static,
) -> Result<()> {
    let pullback = Arc::new(move |seeds: &[Arc<NDArray>]| pullback(&seeds[0]));
    record(origin_of(op), inputs, std::slice::from_ref(output), pullback, Kind::Sparse)
}

/// While recording, notes that `copy` holds the same numbers as `original`, in any storage type.
pub(crate) fn record_copy(original: &Arc<NDArray>, copy: &Arc<NDArray>) -> Result<()> {
    if !settings::is_recording() {
        return Ok(());
    }
    let attrs = vec![("stype".into(), copy.storage_type().to_string())];
    let origin = Origin::Op(crate::registry()?.find("cast_storage")?, attrs);
    let [inputs, outputs] = [original, copy].map(std::slice::from_ref);
    record(origin, inputs, outputs, Arc::new(|seeds: &[Arc<NDArray>]| Ok(seeds.to_vec())), Kind::Transparent)
}

/// Aliases of some arrays, whose gradients are shown to `show` on their way back.
pub(crate) fn watch(
    arrays: &[Arc<NDArray>],
    show: impl Fn(&[Arc<NDArray>]) + Send + Sync + 'static,
) -> Result<Vec<Arc<NDArray>>> {
    let aliases: Vec<_> = arrays.iter().map(|array| array.detach()).collect();
    let pullback = move |seeds: &[Arc<NDArray>]| {
        show(seeds);
        Ok(seeds.to_vec())
    };
    record(Origin::Opaque, arrays, &aliases, Arc::new(pullback), Kind::Transparent).map(|()| aliases)
}

fn origin_of(op: &Op) -> Origin {
    Origin::Op(op.entry(), op.attrs().to_vec())
}

#[derive(PartialEq)]
enum Kind {
    Foreign,
    Sparse,
    Transparent,
}

fn record(
    origin: Origin,
    inputs: &[Arc<NDArray>],
    outputs: &[Arc<NDArray>],
    pullback: Arc<Pullback>,
    kind: Kind,
) -> Result<()> {
    let (is_transparent, takes_sparse) = (kind == Kind::Transparent, kind != Kind::Foreign);
    let types = outputs.iter().map(|output| Ok(output.describe()?.0.clone())).collect::<Result<_>>()?;
    let context = outputs.first().and_then(|output| output.context()).unwrap_or(Context::CPU);
    let recording = Recording::with(inputs, |_| {
        Ok(Gradient::Custom { pullback, outputs: types, is_transparent, takes_sparse })
    })?;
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
        let alias = gradient.detach();
        alias.set_source(source.clone());
        alias
    };
    let inputs: Vec<_> = gradients.iter().zip(sources).map(stand_in).chain(seeds.iter().cloned()).collect();
    let sealed: Vec<_> = gradients.iter().map(|gradient| gradient.detach()).collect();
    let defined: Vec<_> =
        sealed.iter().filter(|gradient| gradient.tensor_type().is_some()).cloned().collect();
    record_custom(None, &inputs, &defined, |_| {
        bail!("a gradient that a callback, a sparse kernel or SyncBatchNorm gave is non-differentiable")
    })?;
    Ok(sealed)
}

/// Aliases of `outputs` that also depend on `inputs`, with a gradient of zero. So an input of a branch that was
/// not taken still gets a gradient.
pub fn tie(inputs: &[Arc<NDArray>], outputs: Arrays) -> Result<Arrays> {
    if !settings::is_recording() {
        return Ok(outputs);
    }
    let tied: Vec<_> = inputs.iter().filter(|input| super::needs_gradient(input)).cloned().collect();
    let tensors: Vec<_> = tied
        .iter()
        .map(|input| input.describe().map(|(ty, context)| (ty.clone(), context)))
        .collect::<Result<_>>()?;
    let aliases: Arrays = outputs.iter().map(|output| output.detach()).collect();
    let pullback = move |seeds: &[Arc<NDArray>]| {
        let zeros = tensors.iter().map(|(ty, context)| NDArray::zeros(ty, *context));
        zeros.chain(seeds.iter().cloned().map(Ok)).collect()
    };
    record(Origin::Opaque, &[&tied, &outputs[..]].concat(), &aliases, Arc::new(pullback), Kind::Transparent)?;
    Ok(aliases)
}
