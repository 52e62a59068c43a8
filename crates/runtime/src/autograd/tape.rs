//! The tape: each recorded array points to the call that made it, and each call to its inputs' sources.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use mxrs_core::{Context, Error, OpEntry, Result, ScalarValues, Shape, TensorType, lock};
use mxrs_graph::{Derivative, Function, Graph};
use rustc_hash::FxHashSet;

use super::GradReq;
use super::custom::Pullback;
use crate::NDArray;
use crate::tensor::Tensor;

#[derive(Clone)]
pub(crate) enum Source {
    Leaf(Arc<Leaf>),
    Output(Arc<Node>, usize),
}

/// A marked variable.
pub(crate) struct Leaf {
    pub gradient: Arc<NDArray>,
    pub request: GradReq,
    /// Whether `gradient` has another dtype than the variable.
    pub converts: bool,
    pub fresh: AtomicBool,
    /// As in MXNet, a variable that wants no gradient loses its gradient array when a backward pass frees the tape.
    pub is_released: AtomicBool,
}

pub(crate) struct Node {
    /// Grows with time, so every node comes after its inputs.
    pub serial: u64,
    pub needs_gradient: bool,
    /// Taken by a backward pass that does not retain the graph.
    record: Mutex<Option<Arc<Record>>>,
}

pub(crate) struct Record {
    pub origin: Origin,
    pub inputs: Vec<Source>,
    /// Absent when no input needs a gradient.
    pub gradient: Option<Gradient>,
    pub saved: Vec<Tensor>,
    pub outputs: usize,
    pub scalars: ScalarValues,
    pub context: Context,
}

pub(crate) enum Gradient {
    Planned(Arc<Derivative>),
    Custom {
        pullback: Arc<Pullback>,
        outputs: Vec<TensorType>,
        /// Whether it only hands on the gradients that it gets, so that they can be differentiated again.
        is_transparent: bool,
        /// Whether the gradients that it gets may be sparse.
        takes_sparse: bool,
    },
}

/// What was called, for turning the tape into a symbol.
pub(crate) enum Origin {
    /// Nothing: an array from off the tape was an input.
    Constant,
    Op(&'static OpEntry, Vec<(String, String)>),
    /// A CachedOp, which stays one node unless it `is_inlined`.
    Graph {
        graph: Arc<Graph>,
        is_inlined: bool,
    },
    /// The elements from `first` on, of `whole` in all.
    View {
        first: usize,
        whole: usize,
        shape: Shape,
    },
    /// Something without a symbol, such as a step of a backward pass with `create_graph`.
    Opaque,
}

/// Identifies a source while it lives.
pub(crate) type SourceKey = (usize, usize);

impl Source {
    pub(crate) fn is_on_tape(&self) -> bool {
        match self {
            Self::Leaf(_) => true,
            Self::Output(node, _) => lock(&node.record).is_some(),
        }
    }

    pub(crate) fn needs_gradient(&self) -> bool {
        match self {
            Self::Leaf(leaf) => leaf.request != GradReq::Null,
            Self::Output(node, _) => node.needs_gradient,
        }
    }

    /// Whether the gradient with respect to this array changes any other.
    pub(crate) fn reads_gradient(&self) -> Result<bool> {
        let Self::Output(node, index) = self else { return Ok(true) };
        let record = lock(&node.record).clone();
        match record.as_ref().and_then(|record| record.gradient.as_ref()) {
            Some(Gradient::Planned(derivative)) => derivative.reads_gradient_of(*index),
            other => Ok(other.is_some()),
        }
    }

    pub(crate) fn key(&self) -> SourceKey {
        match self {
            Self::Leaf(leaf) => (Arc::as_ptr(leaf) as usize, 0),
            Self::Output(node, index) => (Arc::as_ptr(node) as usize, *index),
        }
    }
}

impl Node {
    fn new(record: Record) -> Arc<Self> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let (serial, needs_gradient) = (SERIAL.fetch_add(1, Ordering::Relaxed), record.gradient.is_some());
        Arc::new(Self { serial, needs_gradient, record: Some(Arc::new(record)).into() })
    }

    /// Takes the node off the tape, and lets go of what it saved.
    pub(crate) fn release(&self) {
        let _dropped_after_unlocking = lock(&self.record).take();
    }
}

impl Drop for Record {
    /// A long chain must not be dropped by recursion.
    fn drop(&mut self) {
        let mut orphans = std::mem::take(&mut self.inputs);
        while let Some(source) = orphans.pop() {
            if let Source::Output(node, _) = source
                && let Some(node) = Arc::into_inner(node)
                && let Some(record) = node.record.into_inner().unwrap_or_else(PoisonError::into_inner)
                && let Some(mut record) = Arc::into_inner(record)
            {
                orphans.append(&mut record.inputs);
            }
        }
    }
}

/// The nodes that `heads` depend on, oldest first, each with its record unless it has been released.
pub(crate) fn history(heads: &[Source]) -> Vec<(Arc<Node>, Option<Arc<Record>>)> {
    let (mut seen, mut found, mut stack) = (FxHashSet::default(), Vec::new(), heads.to_vec());
    while let Some(source) = stack.pop() {
        if let Source::Output(node, _) = source
            && seen.insert(node.serial)
        {
            let record = lock(&node.record).clone();
            stack.extend(record.iter().flat_map(|record| &record.inputs).cloned());
            found.push((node, record));
        }
    }
    found.sort_unstable_by_key(|(node, _)| node.serial);
    found
}

/// Scripts look for MXNet's words in this error.
fn written_while_recording() -> Error {
    Error::new(
        "Inplace operations (+=, -=, x[:]=, etc) are not supported when recording with autograd: the array is \
         already in a computational graph, whose gradients would be wrong. Write to it after backward(), or outside \
         autograd.record()",
    )
}

/// Refuses outputs that are on the tape, or that this call would put there as its inputs.
pub(crate) fn refuse_taped(inputs: &[Arc<NDArray>], outputs: &[Arc<NDArray>]) -> Result<()> {
    let is_taped = |array: &Arc<NDArray>| array.source().is_some();
    let is_input = |output| inputs.iter().any(|input| Arc::ptr_eq(input, output));
    let is_refused =
        outputs.iter().any(is_taped) || (outputs.iter().any(is_input) && inputs.iter().any(is_taped));
    if is_refused { Err(written_while_recording()) } else { Ok(()) }
}

/// A call that is being recorded.
pub(crate) struct Recording<'a> {
    inputs: &'a [Arc<NDArray>],
    sources: Vec<Option<Source>>,
    gradient: Option<Gradient>,
}

impl<'a> Recording<'a> {
    pub(crate) fn start(function: &Function, inputs: &'a [Arc<NDArray>]) -> Result<Self> {
        Self::with(inputs, |wanted| function.derivative(wanted).map(Gradient::Planned))
    }

    /// `gradient` is told which inputs need one, and is called only if some do.
    pub(super) fn with(
        inputs: &'a [Arc<NDArray>],
        gradient: impl FnOnce(&[bool]) -> Result<Gradient>,
    ) -> Result<Self> {
        let sources: Vec<Option<Source>> = inputs.iter().map(|input| input.source()).collect();
        let wanted: Vec<bool> =
            sources.iter().map(|source| source.as_ref().is_some_and(Source::needs_gradient)).collect();
        let gradient = wanted.contains(&true).then(|| gradient(&wanted)).transpose()?;
        Ok(Self { inputs, sources, gradient })
    }

    pub(crate) fn derivative(&self) -> Option<Arc<Derivative>> {
        match &self.gradient {
            Some(Gradient::Planned(derivative)) => Some(derivative.clone()),
            _ => None,
        }
    }

    pub(crate) fn finish(
        self,
        origin: Origin,
        saved: Vec<Tensor>,
        outputs: &[Arc<NDArray>],
        scalars: ScalarValues,
        context: Context,
    ) -> Result<()> {
        // As in MXNet, a call on constants alone stays off the tape, so its results may be changed in place.
        if self.sources.iter().all(Option::is_none) {
            return Ok(());
        }
        let as_constant = |input: &NDArray| {
            let (inputs, saved, scalars) = Default::default();
            let record = Record {
                origin: Origin::Constant,
                inputs,
                gradient: None,
                saved,
                outputs: 1,
                scalars,
                context,
            };
            let source = Source::Output(Node::new(record), 0);
            input.set_source(source.clone());
            source
        };
        let source_of = |(input, known): (&Arc<NDArray>, Option<Source>)| {
            // The same constant may have been an earlier input of this call.
            let constant = || input.source().filter(|source| !source.needs_gradient());
            known.or_else(constant).unwrap_or_else(|| as_constant(input))
        };
        let inputs = self.inputs.iter().zip(self.sources).map(source_of).collect();
        let gradient = self.gradient;
        let node =
            Node::new(Record { origin, inputs, gradient, saved, outputs: outputs.len(), scalars, context });
        for (index, output) in outputs.iter().enumerate() {
            output.set_source(Source::Output(node.clone(), index));
        }
        Ok(())
    }
}
