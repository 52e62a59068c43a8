//! What the control-flow operators share: the graphs that they run.

use std::sync::{Arc, OnceLock};

use mxrs_core::prelude::*;
use mxrs_core::{Fact, Op, ParamInfo, ParamReader};
use mxrs_graph::{Graph, Inputs};
use mxrs_runtime::{Arrays, CachedOp, NDArray, call, settings};

/// An operator's graphs, made ready to run on first use. It adds no parameter.
#[derive(Default)]
pub(crate) struct Bodies(OnceLock<Vec<CachedOp>>);

impl Params for Bodies {
    const DOC: &'static str = "";

    fn describe(_list: &mut Vec<ParamInfo>) {}

    fn read(_reader: &mut ParamReader<'_>) -> Result<Self> {
        Ok(Self::default())
    }
}

impl Bodies {
    /// For an operator whose one graph is not among its [`Op::subgraphs`].
    pub(crate) fn of(graph: Arc<Graph>) -> Self {
        Self(vec![CachedOp::of_layers(graph)].into())
    }

    pub(crate) fn run(&self, op: &Op, index: usize, inputs: &[Arc<NDArray>]) -> Result<Arrays> {
        let bodies =
            self.0.get_or_init(|| Graph::subgraphs_of(op).into_iter().map(CachedOp::of_layers).collect());
        bodies[index].invoke(inputs, None)
    }

    /// Whether a body's one output, of one element, is not zero.
    pub(crate) fn holds(&self, op: &Op, index: usize, inputs: &[Arc<NDArray>]) -> Result<bool> {
        let results = settings::with(false, settings::is_training(), || self.run(op, index, inputs))?;
        match truths(&results[0])?[..] {
            [truth] => Ok(truth),
            ref several => bail!("the condition must have one element, but has {}", several.len()),
        }
    }
}

/// Waits for the array, and says which elements are not zero.
pub(crate) fn truths(array: &NDArray) -> Result<Vec<bool>> {
    let flags = settings::with(false, false, || call("Cast", &[array.detach()], &[("dtype", "bool")]))?;
    flags.read(|bytes| bytes.iter().map(|&byte| byte != 0).collect())
}

/// `num_args` counts the graphs too.
pub(crate) fn set_ports(
    ports: &mut Ports,
    subgraphs: usize,
    num_args: usize,
    num_outputs: usize,
) -> Result<()> {
    ensure!(num_args >= subgraphs, "num_args is {num_args}, but it takes {subgraphs} graphs");
    ports.subgraphs = subgraphs;
    ports.inputs =
        if num_args > subgraphs { Ports::numbered("data", num_args - subgraphs)? } else { Vec::new() };
    ports.set_outputs(Ports::numbered("output", num_outputs)?);
    Ok(())
}

pub(crate) fn check_positions(name: &str, positions: &[usize], count: usize) -> Result<()> {
    ensure!(
        positions.iter().all(|&position| position < count),
        "{name} is {positions:?}, but must stay below {count}"
    );
    Ok(())
}

pub(crate) fn pick<T: Clone>(items: &[T], positions: &[usize]) -> Vec<T> {
    positions.iter().map(|&position| items[position].clone()).collect()
}

pub(crate) fn input_facts(facts: &Facts<'_>) -> Vec<Fact> {
    facts.inputs().map(|slot| facts.fact(slot).clone()).collect()
}

/// Refines the facts of a body's inputs and outputs.
pub(crate) fn infer_body(
    facts: &Facts<'_>,
    index: usize,
    inputs: &mut [Fact],
    outputs: &mut [Fact],
) -> Result<()> {
    let Some(body) = Graph::subgraphs_of(facts.op()).into_iter().nth(index) else {
        bail!("it has no graphs yet")
    };
    infer_graph(facts, (index, &body), inputs, outputs)
}

/// [`infer_body`], given the graph with its number.
pub(crate) fn infer_graph(
    facts: &Facts<'_>,
    (index, body): (usize, &Graph),
    inputs: &mut [Fact],
    outputs: &mut [Fact],
) -> Result<()> {
    let (variables, mut known) = (body.inputs(Inputs::All), body.blank_facts());
    let (found, expected) = ((variables.len(), body.outputs.len()), (inputs.len(), outputs.len()));
    ensure!(
        found == expected,
        "graph {index} has {found:?} inputs and outputs, but the parameters say {expected:?}"
    );
    variables.iter().zip(&*inputs).for_each(|(&node, fact)| known[node][0] = fact.clone());
    for (port, fact) in body.outputs.iter().zip(&*outputs) {
        let own = &mut known[port.node][port.output];
        ensure!(own.merge(fact).is_ok(), "an output of graph {index} is {own}, but must be {fact}");
    }
    body.infer(&mut known, facts.numpy_shape())?;
    variables.iter().zip(inputs).for_each(|(&node, fact)| *fact = known[node][0].clone());
    body.outputs.iter().zip(outputs).for_each(|(port, fact)| *fact = known[port.node][port.output].clone());
    Ok(())
}

/// Infers a body whose inputs are some of the operator's, and gives the facts of its outputs.
pub(crate) fn infer_on(
    facts: &mut Facts<'_>,
    index: usize,
    positions: &[usize],
    outputs: usize,
) -> Result<Vec<Fact>> {
    let (mut inputs, mut outputs) = (pick(&input_facts(facts), positions), vec![Fact::default(); outputs]);
    infer_body(facts, index, &mut inputs, &mut outputs)?;
    positions.iter().zip(&inputs).try_for_each(|(&position, fact)| facts.set_fact(In(position), fact))?;
    Ok(outputs)
}

/// The fact of `count` such tensors along a new first axis.
pub(crate) fn stacked(fact: &Fact, count: Dim) -> Fact {
    let dims = fact.shape.dims().map(|dims| [count].into_iter().chain(dims.iter().copied()).collect());
    Fact { shape: dims.unwrap_or_default(), dtype: fact.dtype }
}

/// For each of the first `count` outputs, its value at every step, along a new first axis.
pub(crate) fn stack_steps(steps: &[Arrays], count: usize) -> Result<Arrays> {
    let series = |output: usize| steps.iter().map(|step| step[output].clone()).collect::<Vec<_>>();
    (0..count).map(|output| call("stack", &series(output), &[])).collect()
}
