//! What older versions of MXNet wrote differently.

use std::collections::BTreeMap;

use mxrs_core::{Op, Result, bail};

use super::MXNET_VERSION;
use crate::symbol::attrs::split_short_key;
use crate::symbol::qualified_name;
use crate::{Graph, GraphNode, Port};

type Attrs = BTreeMap<String, String>;

/// The version that wrote a file: 905 is 0.9.5.
#[derive(Clone, Copy)]
pub(super) struct Version(i64);

impl Version {
    /// Files have said their version since 0.9.
    pub(super) fn of(stated: Option<i64>) -> Self {
        Self(stated.unwrap_or(800))
    }

    fn is_old(self) -> bool {
        self.0 < MXNET_VERSION.into()
    }

    /// `lr_mult` becomes `__lr_mult__`.
    pub(super) fn rename_short_keys(self, attrs: &mut Attrs) {
        let is_short =
            |key: &String, _: &mut String| self.is_old() && matches!(split_short_key(key), Some(("", _)));
        let renamed: Vec<_> =
            attrs.extract_if(.., is_short).map(|(key, text)| (format!("__{key}__"), text)).collect();
        attrs.extend(renamed);
    }

    /// Leaves what the operator can parse. Returns the keys such as `weight_lr_mult`, which are meant for its
    /// inputs.
    pub(super) fn upgrade_params(self, op: &str, attrs: &mut Attrs) -> Attrs {
        // It meant all axes then, and means the last one now.
        if self.0 < 905
            && matches!(op, "argmin" | "argmax")
            && attrs.get("axis").is_some_and(|axis| axis == "-1")
        {
            attrs.remove("axis");
        }
        attrs.extract_if(.., |key, _| self.is_old() && split_short_key(key).is_some()).collect()
    }

    /// Before 0.9, auxiliary states were not nodes.
    pub(super) fn add_auxiliary_states(self, graph: &mut Graph, node: &mut GraphNode, op: &Op) {
        while self.0 < 900 && op.ports().mutated.contains(&node.inputs.len()) {
            let name = qualified_name(&node.name, &op.ports().inputs[node.inputs.len()]);
            node.inputs.push(Port { node: graph.nodes.len(), output: 0 });
            graph.nodes.push(GraphNode { variable_attrs: node.attrs(), ..GraphNode::variable(name) });
        }
    }

    /// Gives the variables that feed a node the attributes that old files kept elsewhere, or nowhere.
    pub(super) fn annotate_inputs(
        self,
        graph: &mut Graph,
        node: &GraphNode,
        op: &Op,
        moved: Attrs,
    ) -> Result<()> {
        for (key, text) in moved {
            let (input, short) = split_short_key(&key).expect("that is why it was moved");
            let position = op.ports().inputs.iter().position(|name| name == input);
            match position.map(|position| &mut graph.nodes[node.inputs[position].node]) {
                Some(source) if source.op.is_none() => {
                    source.variable_attrs.insert(format!("__{short}__"), text)
                }
                _ => bail!("'{key}' is set, but no variable feeds an input '{input}'"),
            };
        }
        for &(position, key, text) in op.ports().input_attrs.iter().filter(|_| self.0 < 904) {
            let source = &mut graph.nodes[node.inputs[position].node];
            if source.op.is_none() {
                source.variable_attrs.entry(key.into()).or_insert_with(|| text.into());
            }
        }
        Ok(())
    }
}

/// Rewrites declared shapes in which 0 meant unknown.
pub(super) fn to_numpy_shapes(graph: &mut Graph) -> Result<()> {
    for node in graph.nodes.iter_mut().filter(|node| node.variable_attrs.contains_key("__shape__")) {
        let text = node.declared_shape(false)?.dims().map_or("None".into(), |dims| {
            let lengths: Vec<_> = dims.iter().map(|dim| dim.map_or("-1".into(), |n| n.to_string())).collect();
            format!("[{}]", lengths.join(","))
        });
        node.variable_attrs.insert("__shape__".into(), text);
    }
    Ok(())
}
