//! `_cond`.

use std::sync::Arc;

use mxrs_core::Op;
use mxrs_core::prelude::*;
use mxrs_runtime::{Arrays, Interpreter, NDArray, NodeState, autograd};

use crate::body::{Bodies, check_positions, infer_on, pick, set_ports};

/// Runs its first graph, and then the second if that gave true, or else the third. Use `contrib.cond`.
#[derive(Params)]
pub(crate) struct Cond {
    /// How many graphs and inputs there are.
    num_args: usize,
    /// How many outputs each branch has.
    num_outputs: usize,
    /// The inputs that the condition takes.
    cond_input_locs: Vec<usize>,
    /// The inputs that the first branch takes.
    then_input_locs: Vec<usize>,
    /// The inputs that the second branch takes.
    else_input_locs: Vec<usize>,
    #[param(flatten)]
    bodies: Bodies,
}

impl Interpreter for Cond {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        set_ports(ports, 3, self.num_args, self.num_outputs)?;
        check_positions("cond_input_locs", &self.cond_input_locs, ports.inputs.len())?;
        check_positions("then_input_locs", &self.then_input_locs, ports.inputs.len())?;
        check_positions("else_input_locs", &self.else_input_locs, ports.inputs.len())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        infer_on(facts, 0, &self.cond_input_locs, 1)?;
        let first = infer_on(facts, 1, &self.then_input_locs, self.num_outputs)?;
        let second = infer_on(facts, 2, &self.else_input_locs, self.num_outputs)?;
        for (index, (first, second)) in first.into_iter().zip(second).enumerate() {
            first
                .dtype
                .into_iter()
                .chain(second.dtype)
                .try_for_each(|dtype| facts.set_dtype(Out(index), dtype))?;
            // The branches may give different shapes.
            if first.shape == second.shape {
                facts.set_shape(Out(index), first.shape)?;
            }
        }
        Ok(())
    }

    fn run(&self, op: &Op, inputs: &[Arc<NDArray>], _state: &NodeState) -> Result<Arrays> {
        let holds = self.bodies.holds(op, 0, &pick(inputs, &self.cond_input_locs))?;
        let (branch, positions) = if holds { (1, &self.then_input_locs) } else { (2, &self.else_input_locs) };
        autograd::tie(inputs, self.bodies.run(op, branch, &pick(inputs, positions))?)
    }
}
