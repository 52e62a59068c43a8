//! Handing plans to the engine.

use std::fmt;
use std::sync::Arc;

use mxrs_core::{Context, Error, Launch, Result, ScalarValues, TensorType};
use mxrs_engine::{Completion, Fault, Panicked, Turn, Uses, Var};
use mxrs_graph::Plan;
use smallvec::SmallVec;

use crate::tensor::Region;
use crate::{NDArray, devices};

pub(crate) type Regions = SmallVec<[Region; 4]>;

/// A variable that describes its array in the report of a stall.
pub(crate) fn var_of_array(ty: &TensorType, context: Context) -> Var {
    let ty = ty.clone();
    Var::of(fmt::from_fn(move |f| write!(f, "the array of {ty} on {context}")))
}

pub(crate) fn launch(
    plan: Arc<Plan>,
    inputs: Regions,
    outputs: Regions,
    scalars: ScalarValues,
    context: Context,
) -> Result<()> {
    let written = outputs.iter().chain(plan.updated_inputs().iter().map(|&input| &inputs[input]));
    let mut uses = Uses::new()
        .named(plan.name().clone())
        .owning(inputs.iter().chain(&outputs).map(Region::len).sum())
        .writing(written.map(Region::var))
        .reading(inputs.iter().map(Region::var));
    if plan.draws_random() {
        uses = uses.writing([&*devices::GENERATOR]);
    }
    mxrs_engine::try_push(uses, move |turn| {
        let (mut read, mut written) = (SmallVec::<[_; 4]>::new(), SmallVec::<[_; 4]>::new());
        inputs.iter().for_each(|input| read.push(input.buffer()));
        outputs.iter().for_each(|output| written.push(output.buffer()));
        let launch = Launch { inputs: &read, outputs: &written, scalars: &scalars, device_id: context.id };
        let outcome = if turn == Turn::Run { plan.run(&launch) } else { Ok(()) };
        if turn == Turn::Skip || outcome.is_err() {
            // What is updated in place keeps its values: one bad gradient must not wipe out the weights.
            let replaced = outputs.iter().filter(|output| !inputs.iter().any(|input| input.overlaps(output)));
            replaced.for_each(Region::write_zeros);
        }
        outcome.map_err(|error| Arc::new(error) as Fault)
    })
    .map_err(error_of)
}

/// Calls `start`, as [`mxrs_engine::push_async`] does, once it may read and write these arrays.
pub fn push_foreign(
    name: &str,
    read: &[Arc<NDArray>],
    written: &[Arc<NDArray>],
    start: impl FnOnce(Completion) + Send + 'static,
) -> Result<()> {
    let vars = |arrays: &[Arc<NDArray>]| {
        arrays.iter().map(|array| Ok(array.tensor()?.region.var().clone())).collect::<Result<Vec<_>>>()
    };
    mxrs_engine::push_async(Uses::new().named(name).reading(&vars(read)?).writing(&vars(written)?), start);
    Ok(())
}

/// Waits for all work so far, and raises the first deferred error that this thread has caused.
pub fn wait_all() -> Result<()> {
    mxrs_engine::wait_all().map_err(error_of)
}

/// [`wait_all`] for a program that is ending: work that still lacks a peer fails.
pub fn shut_down() -> Result<()> {
    mxrs_engine::shut_down().map_err(error_of)
}

pub(crate) fn error_of(fault: Fault) -> Error {
    match fault.downcast_ref::<Error>() {
        Some(error) => error.clone(),
        None if fault.is::<Panicked>() => Error::internal(fault.to_string()),
        None => Error::new(fault.to_string()),
    }
}
