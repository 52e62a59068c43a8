//! `_CachedOp`: a whole graph as one node of another.

use std::sync::Arc;

use mxrs_core::prelude::*;
use mxrs_core::{Fact, Op, Subgraph};
use mxrs_graph::{Graph, Inputs};
use mxrs_runtime::{Arrays, Interpreter, NDArray, NodeState};

use crate::body::{Bodies, infer_body, input_facts};

/// Runs the graph that it is given first, on the inputs that follow.
#[derive(Params)]
pub(crate) struct Nested {
    #[param(flatten)]
    bodies: Bodies,
}

impl Interpreter for Nested {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.subgraphs = 1;
        Ok(())
    }

    fn configure_for(&self, subgraphs: &[Subgraph], ports: &mut Ports) -> Result<()> {
        let Some(body) = subgraphs[0].downcast_ref::<Graph>() else { bail!("its subgraph is not a graph") };
        let (variables, auxiliary) = (body.inputs(Inputs::All), body.inputs(Inputs::Auxiliary));
        ports.inputs = variables.iter().map(|&node| body.nodes[node].name.clone().into()).collect();
        ports.mutated = (0..variables.len()).filter(|&input| auxiliary.contains(&variables[input])).collect();
        if body.outputs.len() != 1 {
            ports.set_outputs(Ports::numbered("output", body.outputs.len())?);
        }
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        let mut inputs = input_facts(facts);
        let mut outputs: Vec<Fact> = facts.outputs().map(|slot| facts.fact(slot).clone()).collect();
        infer_body(facts, 0, &mut inputs, &mut outputs)?;
        facts.all().zip(inputs.iter().chain(&outputs)).try_for_each(|(slot, fact)| facts.set_fact(slot, fact))
    }

    fn run(&self, op: &Op, inputs: &[Arc<NDArray>], _state: &NodeState) -> Result<Arrays> {
        self.bodies.run(op, 0, inputs)
    }
}
