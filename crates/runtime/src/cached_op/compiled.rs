//! A graph without interpreted operators: one function for each combination of input types.

use std::sync::Arc;

use mxrs_core::{Context, Fact, Mode, Result, ScalarValues, TensorType};
use mxrs_graph::{Cache, Function, Graph, Steady};

use crate::apply::{Application, Arrays};
use crate::autograd::Origin;
use crate::tensor::append_type;
use crate::{NDArray, devices, settings};

/// A plan's size follows its graph's, so a cache holds about this many nodes in all.
const CACHED_NODES: usize = 100_000;

pub(super) struct Compiled {
    pub graph: Arc<Graph>,
    pub steady: Steady,
    /// How it appears in the symbol of a tape.
    pub is_inlined: bool,
    /// What is known of each node's outputs before the inputs are.
    facts: Vec<Vec<Fact>>,
    functions: Cache<Vec<u8>, Arc<Function>>,
}

/// Everything that the plan for a call depends on.
pub(super) struct Signature {
    pub key: Vec<u8>,
    pub mode: Mode,
    context: Context,
}

impl Signature {
    pub(super) fn of(inputs: &[Arc<NDArray>]) -> Result<Self> {
        let context =
            inputs.first().and_then(|input| input.context()).map_or(Context::CPU, Context::for_results);
        let mode = settings::mode();
        let mut key = vec![mode.training.into(), mode.numpy_shape.into(), context.device as u8];
        for input in inputs {
            append_type(&mut key, input.describe()?.0);
        }
        Ok(Self { key, mode, context })
    }
}

pub(super) fn cache_for<V: Clone>(graph: &Graph) -> Cache<Vec<u8>, V> {
    Cache::new((CACHED_NODES / graph.nodes.len().max(1)).clamp(16, 1024))
}

pub(super) fn types_of(inputs: &[Arc<NDArray>]) -> Vec<TensorType> {
    inputs.iter().flat_map(|input| input.tensor_type().cloned()).collect()
}

impl Compiled {
    pub(super) fn new(graph: Arc<Graph>, steady: Arc<[bool]>, facts: Vec<Vec<Fact>>) -> Self {
        Self {
            steady: Steady { inputs: steady, cache: Arc::default() },
            is_inlined: true,
            facts,
            functions: cache_for(&graph),
            graph,
        }
    }

    pub(super) fn invoke(&self, inputs: &[Arc<NDArray>], outputs: Option<&[Arc<NDArray>]>) -> Result<Arrays> {
        let Signature { key, mode, context } = Signature::of(inputs)?;
        let function = self.functions.get_or_make(&key[..], || {
            let facts = self.graph.infer_from(&types_of(inputs), self.facts.clone(), mode.numpy_shape)?;
            let function = Function::new(self.graph.lower(&facts, mode)?, devices::backend(context)?);
            Ok(Arc::new(function.with_steady(self.steady.clone())))
        })?;
        let origin = settings::is_recording()
            .then(|| Origin::Graph { graph: self.graph.clone(), is_inlined: self.is_inlined });
        Application { function: &function, inputs, scalars: ScalarValues::new(), context }
            .run(outputs, origin)
    }
}
