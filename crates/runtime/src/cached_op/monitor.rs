//! Showing a graph's values to a callback as they are computed.

use std::sync::Arc;

use mxrs_core::Result;
use mxrs_graph::{Graph, GraphNode, Port};

use crate::{NDArray, autograd, settings};

/// Takes a value's name, its operator's name unless it is a variable, and the value. No lock is held.
type Callback = dyn Fn(&str, Option<&str>, Arc<NDArray>) + Send + Sync;

/// The layers whose one input MXNet's monitors number instead of naming it.
const UNNAMED_INPUT: [&str; 2] = ["Activation", "SoftmaxActivation"];

pub struct Monitor {
    callback: Arc<Callback>,
    shows_inputs: bool,
    shows_gradients: bool,
}

impl Monitor {
    pub fn new(
        callback: impl Fn(&str, Option<&str>, Arc<NDArray>) + Send + Sync + 'static,
        shows_inputs: bool,
    ) -> Self {
        Self { callback: Arc::new(callback), shows_inputs, shows_gradients: false }
    }

    pub(crate) fn with_gradients(self) -> Self {
        Self { shows_gradients: true, ..self }
    }

    /// What a node must read in place of `arrays`, for its gradients to be shown. `ports` are where they come from.
    pub(super) fn watch(
        &self,
        node: &GraphNode,
        ports: &[Port],
        arrays: Vec<Arc<NDArray>>,
    ) -> Result<Vec<Arc<NDArray>>> {
        let is_wanted = self.shows_gradients
            && settings::is_recording()
            && arrays.iter().any(|array| autograd::needs_gradient(array));
        let Some(op) = node.op.clone().filter(|_| is_wanted) else { return Ok(arrays) };
        let read = node.inputs.iter().enumerate().filter(|(input, _)| !op.ports().mutated.contains(input));
        let positions: Vec<usize> =
            read.flat_map(|(_, port)| ports.iter().position(|other| other == port)).collect();
        let (callback, name) = (self.callback.clone(), node.name.clone());
        autograd::watch(&arrays, move |gradients| {
            for (number, &position) in positions.iter().enumerate() {
                let number = if positions.len() == 1 { String::new() } else { number.to_string() };
                callback(
                    &format!("{name}_backward_output{number}"),
                    Some(op.name()),
                    gradients[position].detach(),
                );
            }
        })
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
