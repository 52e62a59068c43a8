//! A whole graph, called like one operator: what a hybridized Gluon block runs.

use std::sync::Arc;

use mxrs_core::{Context, Error, ParamValue, Result, ScalarValues, TensorType, bail, ensure};
use mxrs_graph::{Cache, Function, Graph, Inputs, Steady};

use crate::apply::{Application, Arrays};
use crate::autograd::Origin;
use crate::tensor::append_type;
use crate::{NDArray, devices, settings};

/// Flags that tune MXNet's own executor. Plans here always reuse memory and never run in pieces.
const IGNORED_FLAGS: [&str; 8] = [
    "static_alloc",
    "static_shape",
    "inline_limit",
    "forward_bulk_size",
    "backward_bulk_size",
    "data_indices",
    "subgraph",
    "is_dynamic",
];

/// A plan's size follows its graph's, so a cache holds about this many nodes in all.
const CACHED_NODES: usize = 100_000;

pub struct CachedOp {
    graph: Arc<Graph>,
    steady: Steady,
    functions: Cache<Vec<u8>, Arc<Function>>,
}

impl CachedOp {
    pub fn new(graph: Graph, flags: &[(&str, &str)]) -> Result<Self> {
        let mut is_parameter = vec![false; graph.inputs(Inputs::All).len()];
        for &(flag, text) in flags {
            if flag == "param_indices" {
                let invalid =
                    || Error::new(format!("CachedOp: param_indices is '{text}', which names no inputs"));
                for index in Vec::<usize>::parse(text.trim()).ok_or_else(invalid)? {
                    *is_parameter.get_mut(index).ok_or_else(invalid)? = true;
                }
            } else if !IGNORED_FLAGS.contains(&flag) {
                bail!(
                    "CachedOp: there is no flag '{flag}'; the flags are param_indices, {}",
                    IGNORED_FLAGS.join(", ")
                );
            }
        }
        Ok(Self {
            steady: Steady { inputs: is_parameter.into(), cache: Arc::default() },
            functions: Cache::new((CACHED_NODES / graph.nodes.len().max(1)).clamp(16, 1024)),
            graph: Arc::new(graph),
        })
    }

    /// `inputs` are the graph's variables in order, auxiliary states among them.
    pub fn invoke(&self, inputs: &[Arc<NDArray>], outputs: Option<&[Arc<NDArray>]>) -> Result<Arrays> {
        let expected = self.steady.inputs.len();
        ensure!(
            inputs.len() == expected,
            "CachedOp: the graph has {expected} inputs, but got {}",
            inputs.len()
        );
        let context =
            inputs.first().and_then(|input| input.context()).map_or(Context::CPU, Context::for_results);
        let mode = settings::mode();
        let mut key = vec![mode.training.into(), mode.numpy_shape.into(), context.device as u8];
        for input in inputs {
            append_type(&mut key, &input.tensor()?.ty);
        }
        let function = self.functions.get_or_make(&key[..], || {
            let types: Vec<TensorType> =
                inputs.iter().flat_map(|input| input.tensor_type().cloned()).collect();
            let function = Function::new(self.graph.lower(&types, mode)?, devices::backend(context)?);
            Ok(Arc::new(function.with_steady(self.steady.clone())))
        })?;
        let origin = settings::is_recording().then(|| Origin::Graph(self.graph.clone()));
        Application { function: &function, inputs, scalars: ScalarValues::new(), context }
            .run(outputs, origin)
    }
}
