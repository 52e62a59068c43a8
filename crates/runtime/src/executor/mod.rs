//! Executors: a graph bound to its arrays. One is a CachedOp with a private tape.

mod bind;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use mxrs_core::{Context, DType, Error, Fact, Mode, Prim, Program, Result, TensorType, ensure, lock};
use mxrs_graph::{Function, Graph, GraphNode, Inputs};
use rustc_hash::FxHashMap;

pub use self::bind::{Reshaping, SimpleBind};
use crate::autograd::{self, BackwardOptions, GradReq};
use crate::interpreted::is_interpreted;
use crate::sparse::dispatch::GraphStorage;
use crate::{Arrays, CachedOp, Monitor, NDArray, NodeState, devices, settings};

/// The context of each group of nodes (their `ctx_group` attribute), and that of all the others.
#[derive(Clone)]
pub struct Placement {
    pub default: Context,
    pub groups: FxHashMap<String, Context>,
}

impl Placement {
    fn of(&self, node: &GraphNode) -> Context {
        let group = if self.groups.is_empty() { None } else { node.attrs().remove("__ctx_group__") };
        group.and_then(|group| self.groups.get(&group).copied()).unwrap_or(self.default)
    }
}

/// Whether a pass outside training gives the same results when it is repeated, and has no other effect.
fn is_repeatable(graph: &Graph, facts: &[Vec<Fact>]) -> bool {
    let mode = Mode { training: false, numpy_shape: settings::is_numpy_shape() };
    let draws_nothing =
        |program: Program| program.instrs.iter().all(|instr| !matches!(instr.prim, Prim::Random(_)));
    !graph.nodes.iter().any(is_interpreted) && graph.lower(facts, mode).is_ok_and(draws_nothing)
}

fn merges_duplicates() -> bool {
    mxrs_core::setting("MXNET_ELIMINATE_COMMON_EXPR", "0 or 1", <bool as mxrs_core::ParamValue>::parse)
        .unwrap_or(true)
}

/// The array of one variable, and where its gradient goes.
#[derive(Clone)]
pub struct Binding {
    pub array: Arc<NDArray>,
    pub gradient: Option<(Arc<NDArray>, GradReq)>,
}

pub struct Executor {
    op: CachedOp,
    /// One for each variable, in order. The arrays are aliases, so the caller's stay off this tape.
    bindings: Vec<Binding>,
    states: Vec<NodeState>,
    /// Whether every output's type was known at binding, so that each run overwrites the same arrays.
    is_static: bool,
    has_gradients: bool,
    /// A pass outside training is not recorded, so that it runs fused, and a backward pass after one repeats it.
    /// Once that has happened, or if it cannot be repeated, every pass is recorded.
    always_records: AtomicBool,
    last_run: Mutex<Run>,
}

#[derive(Clone)]
struct Run {
    /// On the tape if the run was recorded.
    outputs: Arrays,
    training: bool,
    is_recorded: bool,
}

impl Executor {
    /// The arguments and the auxiliary states are each in the graph's order.
    pub fn bind(
        graph: Arc<Graph>,
        placement: &Placement,
        arguments: Vec<Binding>,
        auxiliary: Vec<Binding>,
    ) -> Result<Self> {
        let mut bindings = Vec::new();
        for (which, given, kind) in
            [(Inputs::Arguments, arguments, "arguments"), (Inputs::Auxiliary, auxiliary, "auxiliary states")]
        {
            let nodes = graph.inputs(which);
            ensure!(
                nodes.len() == given.len(),
                "the symbol has {} {kind}, but {} were given",
                nodes.len(),
                given.len()
            );
            bindings.extend(nodes.into_iter().zip(given));
        }
        bindings.sort_by_key(|&(node, _)| node);
        Self::new(graph, placement, bindings.into_iter().map(|(_, binding)| binding).collect(), &[])
    }

    /// The outputs take over the memory of `old_outputs` where it is large enough.
    fn new(
        mut graph: Arc<Graph>,
        placement: &Placement,
        mut bindings: Vec<Binding>,
        old_outputs: &[Arc<NDArray>],
    ) -> Result<Self> {
        let mut types = Vec::new();
        for (node, Binding { array, gradient }) in graph.inputs(Inputs::All).into_iter().zip(&mut bindings) {
            *array = array.detach();
            gradient.take_if(|(_, request)| *request == GradReq::Null);
            let mut mark = || {
                types.push(array.describe()?.0.clone());
                gradient
                    .iter()
                    .try_for_each(|(gradient, request)| autograd::mark_variable(array, gradient, *request))
            };
            mark().map_err(|error| graph.nodes[node].blame(error))?;
        }

        let mut facts = graph.infer_from(&types, graph.blank_facts(), settings::is_numpy_shape())?;
        if merges_duplicates()
            && let Some(merged) =
                graph.without_duplicates(&facts, devices::registry()?, settings::is_numpy_shape())?
        {
            graph = Arc::new(merged);
            facts = graph.infer_from(&types, graph.blank_facts(), settings::is_numpy_shape())?;
        }
        let output_facts: Vec<&Fact> =
            graph.outputs.iter().map(|port| &facts[port.node][port.output]).collect();
        let kinds: Vec<_> = bindings.iter().map(|binding| binding.array.storage_type()).collect();
        let storage = GraphStorage::infer(&graph, &kinds)?.of_outputs();
        let has_gradients = bindings.iter().any(|binding| binding.gradient.is_some());
        let is_static = output_facts.iter().all(|fact| fact.complete().is_ok());
        let outputs = output_facts.iter().zip(&graph.outputs).enumerate().map(|(index, (fact, port))| {
            let ty =
                fact.complete().unwrap_or_else(|_| TensorType::new(fact.dtype.unwrap_or(DType::F32), [0]));
            let old = old_outputs.get(index).and_then(|old| bind::reused(old, storage[index], &ty));
            old.map_or_else(
                || NDArray::zeros_in(storage[index], &ty, placement.of(&graph.nodes[port.node])),
                Ok,
            )
        });
        Ok(Self {
            last_run: Mutex::new(Run {
                outputs: outputs.collect::<Result<_>>()?,
                training: true,
                is_recorded: false,
            }),
            states: graph.nodes.iter().map(|_| NodeState::default()).collect(),
            always_records: (has_gradients && !is_repeatable(&graph, &facts)).into(),
            op: CachedOp::of_layers(graph),
            bindings,
            is_static,
            has_gradients,
        })
    }

    pub fn graph(&self) -> &Arc<Graph> {
        self.op.graph()
    }

    /// The bindings of the arguments, or of the auxiliary states.
    pub fn bindings(&self, which: Inputs) -> Vec<Binding> {
        let (all, chosen) = (self.graph().inputs(Inputs::All), self.graph().inputs(which));
        let binding = |node| &self.bindings[all.partition_point(|&other| other < node)];
        let alias = |Binding { array, gradient }: &Binding| Binding {
            array: array.detach(),
            gradient: gradient.as_ref().map(|(gradient, request)| (gradient.detach(), *request)),
        };
        chosen.into_iter().map(binding).map(alias).collect()
    }

    pub fn outputs(&self) -> Arrays {
        lock(&self.last_run).outputs.iter().map(|output| output.detach()).collect()
    }

    pub fn set_monitor(&self, monitor: Option<Monitor>) {
        self.op.set_monitor(monitor.map(Monitor::with_gradients));
    }

    /// The size of the outputs, and of what a pass in training keeps for the gradients.
    pub fn held_bytes(&self) -> usize {
        let kept = || {
            let (graph, mode) =
                (self.graph(), Mode { training: true, numpy_shape: settings::is_numpy_shape() });
            let types: Vec<_> =
                self.bindings.iter().flat_map(|binding| binding.array.tensor_type().cloned()).collect();
            let program =
                graph.lower(&graph.infer_from(&types, graph.blank_facts(), mode.numpy_shape)?, mode)?;
            let wanted: Vec<bool> = self.bindings.iter().map(|binding| binding.gradient.is_some()).collect();
            let derivative = Function::new(program, devices::backend(Context::CPU)?).derivative(&wanted)?;
            let layouts = derivative.forward().output_layouts().iter().skip(graph.outputs.len());
            Ok::<usize, Error>(layouts.map(|layout| layout.tensor_type().bytes()).sum())
        };
        let outputs: usize =
            self.outputs().iter().flat_map(|output| output.tensor_type()).map(TensorType::bytes).sum();
        // A graph with interpreted operators has no one plan to ask.
        outputs + if self.has_gradients { kept().unwrap_or(0) } else { 0 }
    }

    pub fn forward(&self, training: bool) -> Result<()> {
        let is_recorded = self.has_gradients && (training || self.always_records.load(Ordering::Relaxed));
        // What the last run saved goes first, so that both are never in memory.
        let targets = self.outputs();
        let spent = std::mem::replace(
            &mut *lock(&self.last_run),
            Run { outputs: targets.clone(), training, is_recorded: false },
        );
        drop(spent);
        let outputs = self.run(training, is_recorded, self.is_static.then_some(&targets))?;
        *lock(&self.last_run) = Run { outputs, training, is_recorded };
        Ok(())
    }

    fn run(&self, training: bool, is_recorded: bool, targets: Option<&[Arc<NDArray>]>) -> Result<Arrays> {
        let inputs: Vec<_> = self.bindings.iter().map(|binding| binding.array.clone()).collect();
        settings::with(is_recorded, training, || {
            self.op.invoke_with_states(&inputs, targets, Some(&self.states))
        })
    }

    /// Outputs without a gradient in `head_gradients`, such as losses, get ones.
    pub fn backward(&self, head_gradients: &[Arc<NDArray>], training: bool) -> Result<()> {
        if !self.has_gradients {
            return Ok(());
        }
        let last = lock(&self.last_run).clone();
        self.always_records.fetch_or(!last.is_recorded, Ordering::Relaxed);
        let outputs = if last.is_recorded { last.outputs } else { self.run(last.training, true, None)? };
        let mut heads = Vec::new();
        for (index, output) in outputs.into_iter().enumerate() {
            let dtype = output.describe()?.0.dtype;
            let converted = |given: &Arc<NDArray>| match given.describe()?.0.dtype == dtype {
                true => Ok(given.detach()),
                false => given.copy_in(given.storage_type(), dtype),
            };
            let given = head_gradients.get(index).filter(|given| given.tensor_type().is_some());
            if autograd::needs_gradient(&output) {
                heads.push((output, given.map(converted).transpose()?));
            }
        }
        if heads.is_empty() {
            return Ok(());
        }
        autograd::backward(&heads, BackwardOptions { retain_graph: true, create_graph: false, training })
    }
}
