//! Packs weights once for all the products of a plan that share them, as the time steps of a recurrent layer do
//! while it trains. Weights that stay the same between runs are packed by [`super::steady`] instead.

use mxrs_core::{Backend, Compiled, DType, Kernel, KernelCall, Layout, Result, TensorType};
use rustc_hash::FxHashMap;

use super::{Place, Step, View, Work};

/// Fewer products than this gain less than a trip through memory costs.
const FEWEST_SHARERS: usize = 4;

/// Names some contents: where they are, and how many steps have written there before.
type Contents = (Place, usize, Layout);

/// For each step, its weights if it is a product that would pack them itself.
fn unpacked_weights(steps: &[Step]) -> Vec<Option<Contents>> {
    let mut writes: FxHashMap<Place, usize> = FxHashMap::default();
    let weights_of = |step: &Step| {
        let packs = matches!(step.work, Work::Kernel(Kernel::MatMul(_))) && !step.steady_weights;
        let weights = packs.then(|| step.inputs[1].clone());
        let contents =
            weights.map(|View { place, layout }| (place, writes.get(&place).copied().unwrap_or(0), layout));
        step.outputs.iter().for_each(|output| *writes.entry(output.place).or_default() += 1);
        contents
    };
    steps.iter().map(weights_of).collect()
}

pub(super) fn share(
    steps: Vec<Step>,
    temporary_bytes: &mut Vec<usize>,
    backend: &dyn Backend,
) -> Result<Vec<Step>> {
    let (weights, mut sharers) = (unpacked_weights(&steps), FxHashMap::<&Contents, usize>::default());
    weights.iter().flatten().for_each(|contents| *sharers.entry(contents).or_default() += 1);
    let (mut result, mut copies) = (Vec::with_capacity(steps.len()), FxHashMap::default());
    for (mut step, contents) in steps.into_iter().zip(&weights) {
        let shared = contents.as_ref().filter(|contents| sharers[contents] >= FEWEST_SHARERS);
        if let (Some(contents), Work::Kernel(kernel)) = (shared, &step.work) {
            let [inputs, outputs] = [&step.inputs, &step.outputs]
                .map(|views| Vec::from_iter(views.iter().map(|view| view.layout.clone())));
            let call = KernelCall { kernel, inputs: &inputs, outputs: &outputs, steady_weights: true };
            let Compiled { executable, packer } =
                backend.compile(&call).map_err(|error| error.within(&step.origin))?;
            if let Some(packer) = packer {
                let copy = copies.entry((contents, packer.format)).or_insert_with(|| {
                    let layout = Layout::row_major(&TensorType::new(DType::U8, [packer.bytes]));
                    let copy = View { place: Place::Temporary(temporary_bytes.len()), layout };
                    temporary_bytes.push(packer.bytes);
                    result.push(Step {
                        work: Work::Compiled("packing", packer.executable),
                        inputs: vec![step.inputs[1].clone()],
                        outputs: vec![copy.clone()],
                        steady_weights: false,
                        origin: step.origin.clone(),
                    });
                    copy
                });
                step.inputs[1] = copy.clone();
            }
            step.work = Work::Compiled("MatMul of packed weights", executable);
        }
        result.push(step);
    }
    Ok(result)
}
