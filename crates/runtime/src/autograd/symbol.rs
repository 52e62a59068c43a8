//! The tape behind an array, as a graph.

use std::sync::Arc;

use mxrs_core::{Error, OpEntry, Result, bail};
use mxrs_graph::{Graph, GraphNode, Port};
use rustc_hash::FxHashMap;

use super::tape::{Origin, Source, SourceKey, history};
use crate::NDArray;

/// Marked variables and other arrays from off the tape become variables, and a CachedOp a node that holds its
/// graph; or, if that is small, the graph itself.
pub fn graph_of(array: &NDArray) -> Result<Graph> {
    let head = array.source().ok_or_else(|| Error::new("the array is not in a computational graph"))?;
    let mut writer = Writer::default();
    let nodes = history(std::slice::from_ref(&head));
    for (node, record) in &nodes {
        let Some(record) = record else { continue };
        let inputs: Vec<Port> = record.inputs.iter().map(|source| writer.port_of(source)).collect();
        let outputs = match &record.origin {
            Origin::Constant => continue,
            Origin::Op(entry, attrs) => writer.operator(entry, attrs.clone(), inputs)?,
            Origin::Graph { graph, is_inlined: true } => writer.inline(graph, inputs),
            Origin::Graph { graph, .. } => {
                let op = crate::registry()?
                    .find("_CachedOp")?
                    .instantiate(Vec::new())?
                    .with_subgraphs(vec![graph.clone()])?;
                writer.push(GraphNode::operator(format!("node_{}", writer.nodes.len()), Arc::new(op), inputs))
            }
            Origin::View { first, whole, shape } => {
                let mut apply = |name, attrs: &[(&str, String)], inputs| {
                    let attrs = attrs.iter().map(|(key, text)| (key.to_string(), text.clone())).collect();
                    writer.operator(crate::registry()?.find(name)?, attrs, inputs)
                };
                let mut ports = inputs;
                if shape.elements() != *whole {
                    let range =
                        [("begin", first.to_string()), ("end", (first + shape.elements()).to_string())];
                    ports = apply("Reshape", &[("shape", "(-1,)".into())], ports)?;
                    ports = apply("slice", &range, ports)?;
                }
                apply("Reshape", &[("shape", shape.to_string())], ports)?
            }
            Origin::Opaque => {
                bail!("a custom function, a control-flow operator or a gradient on the tape has no symbol")
            }
        };
        let keys = (0..).map(|index| Source::Output(node.clone(), index).key());
        writer.ports.extend(keys.zip(outputs));
    }
    let output = writer.port_of(&head);
    Ok(Graph { outputs: vec![output], nodes: writer.nodes })
}

#[derive(Default)]
struct Writer {
    nodes: Vec<GraphNode>,
    ports: FxHashMap<SourceKey, Port>,
}

impl Writer {
    fn push(&mut self, node: GraphNode) -> Vec<Port> {
        let ports = (0..node.output_count()).map(|output| Port { node: self.nodes.len(), output }).collect();
        self.nodes.push(node);
        ports
    }

    fn port_of(&mut self, source: &Source) -> Port {
        if let Some(&port) = self.ports.get(&source.key()) {
            return port;
        }
        let port = self.push(GraphNode::variable(format!("var{}", self.nodes.len())))[0];
        self.ports.insert(source.key(), port);
        port
    }

    fn operator(
        &mut self,
        entry: &'static OpEntry,
        attrs: Vec<(String, String)>,
        inputs: Vec<Port>,
    ) -> Result<Vec<Port>> {
        let op = Arc::new(entry.instantiate(attrs)?);
        Ok(self.push(GraphNode::operator(format!("node_{}", self.nodes.len()), op, inputs)))
    }

    fn inline(&mut self, graph: &Graph, inputs: Vec<Port>) -> Vec<Port> {
        let mut inputs = inputs.into_iter();
        let mut copies: Vec<Vec<Port>> = Vec::with_capacity(graph.nodes.len());
        for node in &graph.nodes {
            let operands = node.inputs.iter().map(|port| copies[port.node][port.output]).collect();
            copies.push(match &node.op {
                Some(op) => self.push(GraphNode::operator(node.name.clone(), op.clone(), operands)),
                None => inputs.next().into_iter().collect(),
            });
        }
        graph.outputs.iter().map(|port| copies[port.node][port.output]).collect()
    }
}
