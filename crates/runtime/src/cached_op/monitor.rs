//! Showing a graph's values to a callback as they are computed.

use std::sync::Arc;

use mxrs_graph::{Graph, GraphNode, Port};

use crate::NDArray;

/// Takes a value's name, its operator's name unless it is a variable, and the value. No lock is held.
type Callback = dyn Fn(&str, Option<&str>, Arc<NDArray>) + Send + Sync;

/// The layers whose one input MXNet's monitors number instead of naming it.
const UNNAMED_INPUT: [&str; 2] = ["Activation", "SoftmaxActivation"];

pub struct Monitor {
    callback: Box<Callback>,
    shows_inputs: bool,
}

impl Monitor {
    pub fn new(
        callback: impl Fn(&str, Option<&str>, Arc<NDArray>) + Send + Sync + 'static,
        shows_inputs: bool,
    ) -> Self {
        Self { callback: Box::new(callback), shows_inputs }
    }

    pub(super) fn show_inputs<'a>(
        &self,
        graph: &Graph,
        node: &GraphNode,
        value: impl Fn(&Port) -> &'a Arc<NDArray>,
    ) {
        let Some(op) = node.op.as_ref().filter(|_| self.shows_inputs) else { return };
        for (port, name) in node.inputs.iter().zip(&op.ports().inputs) {
            let name = if UNNAMED_INPUT.contains(&op.name()) { "input0" } else { name };
            if graph.nodes[port.node].op.is_none() {
                (self.callback)(&graph.nodes[port.node].name, None, value(port).detach());
            }
            (self.callback)(&format!("{}_{name}", node.name), Some(op.name()), value(port).detach());
        }
    }

    pub(super) fn show_outputs(&self, node: &GraphNode, values: &[Arc<NDArray>]) {
        let Some(op) = &node.op else { return };
        for (value, name) in values.iter().zip(&op.ports().outputs) {
            (self.callback)(&format!("{}_{name}", node.name), Some(op.name()), value.detach());
        }
    }
}
