//! The shared, mutable nodes of which symbols are made.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use mxrs_core::{Op, lock};

/// Equality is identity: two variables of one name are two variables. No code locks two nodes at once.
#[derive(Clone)]
pub(super) struct Node(Arc<Shared>);

struct Shared(Mutex<NodeState>);

/// The fields mean what they do in a [`crate::GraphNode`].
#[derive(Clone, Default)]
pub(super) struct NodeState {
    pub(super) name: String,
    pub(super) op: Option<Arc<Op>>,
    pub(super) inputs: Vec<Output>,
    pub(super) control_deps: Vec<Node>,
    pub(super) variable_attrs: BTreeMap<String, String>,
}

#[derive(Clone)]
pub(super) struct Output {
    pub(super) node: Node,
    pub(super) index: usize,
}

impl Node {
    pub(super) fn new(state: NodeState) -> Self {
        Self(Arc::new(Shared(Mutex::new(state))))
    }

    pub(super) fn state(&self) -> MutexGuard<'_, NodeState> {
        lock(&self.0.0)
    }

    pub(super) fn is_variable(&self) -> bool {
        self.state().op.is_none()
    }

    pub(super) fn output(&self, index: usize) -> Output {
        Output { node: self.clone(), index }
    }

    pub(super) fn reference_count(&self) -> usize {
        Arc::strong_count(&self.0)
    }
}

impl NodeState {
    pub(super) fn attrs(&self) -> BTreeMap<String, String> {
        self.op
            .as_ref()
            .map_or_else(|| self.variable_attrs.clone(), |op| op.attrs().iter().cloned().collect())
    }

    pub(super) fn predecessors(&self) -> Vec<Node> {
        self.inputs.iter().map(|input| &input.node).chain(&self.control_deps).cloned().collect()
    }
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Node {}

impl Hash for Node {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl Shared {
    fn move_predecessors_to(&mut self, nodes: &mut Vec<Node>) {
        let state = self.0.get_mut().unwrap_or_else(PoisonError::into_inner);
        nodes.extend(state.inputs.drain(..).map(|input| input.node));
        nodes.append(&mut state.control_deps);
    }
}

/// The derived drop would recurse as deep as the graph.
impl Drop for Shared {
    fn drop(&mut self) {
        let mut released = Vec::new();
        self.move_predecessors_to(&mut released);
        while let Some(node) = released.pop() {
            if let Some(mut orphan) = Arc::into_inner(node.0) {
                orphan.move_predecessors_to(&mut released);
            }
        }
    }
}
