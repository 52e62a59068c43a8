//! A symbol described for people, as `debug_str` shows it.

use std::fmt;

use super::Symbol;
use crate::{Graph, GraphNode};

impl fmt::Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let graph = self.graph();
        if let ([node], [_]) = (&graph.nodes[..], &graph.outputs[..]) {
            return match &node.op {
                Some(op) => writeln!(f, "AtomicFunctor  Op:{}", op.name()),
                None => writeln!(f, "Variable:{}", node.name),
            };
        }
        writeln!(f, "Symbol Outputs:")?;
        for (i, port) in graph.outputs.iter().enumerate() {
            writeln!(f, "\toutput[{i}]={}({})", graph.nodes[port.node].name, port.output)?;
        }
        let mut nodes = graph.nodes.iter().zip(graph.input_versions());
        nodes.try_for_each(|(node, versions)| describe(f, &graph, node, &versions))
    }
}

fn describe(f: &mut fmt::Formatter<'_>, graph: &Graph, node: &GraphNode, versions: &[usize]) -> fmt::Result {
    let Some(op) = &node.op else { return writeln!(f, "Variable:{}", node.name) };
    writeln!(f, "--------------------\nOp:{}, Name={}\nInputs:", op.name(), node.name)?;
    for (i, (port, version)) in node.inputs.iter().zip(versions).enumerate() {
        let source = &graph.nodes[port.node];
        write!(f, "\targ[{i}]={}({})", source.name, port.output)?;
        if source.op.is_none() {
            write!(f, " version={version}")?;
        }
        writeln!(f)?;
    }
    if !op.attrs().is_empty() {
        writeln!(f, "Attrs:")?;
        node.attrs().iter().try_for_each(|(key, text)| writeln!(f, "\t{key}={text}"))?;
    }
    if !node.control_deps.is_empty() {
        writeln!(f, "Control deps:")?;
        for (i, &earlier) in node.control_deps.iter().enumerate() {
            writeln!(f, "\tcdep[{i}]={}", graph.nodes[earlier].name)?;
        }
    }
    Ok(())
}
