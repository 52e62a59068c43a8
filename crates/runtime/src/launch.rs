//! Handing plans to the engine.

use std::sync::Arc;

use mxrs_core::{Context, Error, Launch, Result, ScalarValues};
use mxrs_engine::{Fault, Panicked, Turn, Uses};
use mxrs_graph::Plan;
use smallvec::SmallVec;

use crate::devices;
use crate::tensor::Region;

pub(crate) type Regions = SmallVec<[Region; 4]>;

pub(crate) fn launch(
    plan: Arc<Plan>,
    inputs: Regions,
    outputs: Regions,
    scalars: ScalarValues,
    context: Context,
) {
    let written = outputs.iter().chain(plan.updated_inputs().iter().map(|&input| &inputs[input]));
    let mut uses = Uses::new().writing(written.map(Region::var)).reading(inputs.iter().map(Region::var));
    if plan.draws_random() {
        uses = uses.writing([&*devices::GENERATOR]);
    }
    mxrs_engine::push(uses, move |turn| {
        let [read, written] =
            [&inputs, &outputs].map(|list| SmallVec::<[_; 4]>::from_iter(list.iter().map(Region::buffer)));
        let launch = Launch { inputs: &read, outputs: &written, scalars: &scalars, device_id: context.id };
        let outcome = if turn == Turn::Run { plan.run(&launch) } else { Ok(()) };
        if turn == Turn::Skip || outcome.is_err() {
            // What is updated in place keeps its values: one bad gradient must not wipe out the weights.
            let replaced = outputs.iter().filter(|output| !inputs.iter().any(|input| input.overlaps(output)));
            replaced.for_each(Region::write_zeros);
        }
        outcome.map_err(|error| Arc::new(error) as Fault)
    });
}

/// Waits for all work so far, and raises the first deferred error that this thread has caused.
pub fn wait_all() -> Result<()> {
    mxrs_engine::wait_all().map_err(error_of)
}

pub(crate) fn error_of(fault: Fault) -> Error {
    match fault.downcast_ref::<Error>() {
        Some(error) => error.clone(),
        None if fault.is::<Panicked>() => Error::internal(fault.to_string()),
        None => Error::new(fault.to_string()),
    }
}
