//! Computing a repeated subexpression once.

use std::sync::Arc;

use mxrs_core::{Fact, Mode, Op, Prim, Registry, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Graph, GraphNode, Port, lower_op};

/// Whether two uses on the same inputs can be one. A loss cannot, because each use adds a gradient of its own.
fn is_pure(op: &Op, inputs: &[&Fact], outputs: &[Fact], numpy_shape: bool) -> bool {
    let Ok(types) = inputs.iter().map(|fact| fact.complete()).collect::<Result<Vec<_>>>() else {
        return false;
    };
    let program = lower_op(op, &types, outputs, Mode { training: true, numpy_shape });
    let is_plain = |prim: &Prim| !matches!(prim, Prim::Random(_));
    op.entry().family != "loss"
        && op.ports().mutated.is_empty()
        && op.subgraphs().is_empty()
        && program.is_ok_and(|program| program.instrs.iter().all(|instr| is_plain(&instr.prim)))
}

impl Graph {
    /// The same function, with the same variables, in which no operator repeats an earlier one; or `None` if none
    /// did. Outputs that become one are kept apart by copies.
    pub fn without_duplicates(
        &self,
        facts: &[Vec<Fact>],
        registry: &'static Registry,
        numpy_shape: bool,
    ) -> Result<Option<Self>> {
        let (mut merged, mut moved, mut known) = (Self::default(), Vec::<usize>::new(), FxHashMap::default());
        let written: FxHashSet<usize> =
            self.nodes.iter().flat_map(GraphNode::mutated_inputs).map(|port| port.node).collect();
        for (index, node) in self.nodes.iter().enumerate() {
            let inputs: Vec<Port> =
                node.inputs.iter().map(|port| Port { node: moved[port.node], ..*port }).collect();
            let is_candidate =
                node.control_deps.is_empty() && !node.inputs.iter().any(|port| written.contains(&port.node));
            if let Some(op) = node.op.as_ref().filter(|_| is_candidate) {
                let first = *known.entry((op.name(), node.attrs(), inputs.clone())).or_insert(index);
                let read: Vec<&Fact> =
                    node.inputs.iter().map(|port| &facts[port.node][port.output]).collect();
                if first != index
                    && facts[first] == facts[index]
                    && is_pure(op, &read, &facts[index], numpy_shape)
                {
                    moved.push(moved[first]);
                    continue;
                }
            }
            moved.push(merged.nodes.len());
            let control_deps = node.control_deps.iter().map(|&earlier| moved[earlier]).collect();
            merged.nodes.push(GraphNode { inputs, control_deps, ..node.clone() });
        }
        if merged.nodes.len() == self.nodes.len() {
            return Ok(None);
        }
        let mut origins = FxHashMap::default();
        for original in &self.outputs {
            let mut port = Port { node: moved[original.node], ..*original };
            if origins.entry(port).or_insert(original) != &original {
                let copy = Arc::new(registry.find("_copy")?.instantiate(Vec::new())?);
                merged.nodes.push(GraphNode::operator(&self.nodes[original.node].name, copy, vec![port]));
                port = Port { node: merged.nodes.len() - 1, output: 0 };
            }
            merged.outputs.push(port);
        }
        Ok(Some(merged))
    }
}
