//! `_foreach`.

use std::sync::Arc;

use mxrs_core::prelude::*;
use mxrs_core::{Fact, Op};
use mxrs_runtime::{Arrays, Interpreter, NDArray, NodeState, invoke, registry};

use crate::body::{Bodies, infer_body, input_facts, pick, set_ports, stack_steps, stacked};

/// Runs a graph on each position of the first axis of some arrays, carrying states from step to step. The
/// inputs are those arrays, the initial states, and whatever else the graph reads. Use `contrib.foreach`.
#[derive(Params)]
pub(crate) struct Foreach {
    /// How many graphs and inputs there are.
    num_args: usize,
    /// How many outputs the graph has: those that are stacked, and then the new states.
    num_outputs: usize,
    /// How many of them are stacked.
    num_out_data: usize,
    /// Where the states are among the graph's inputs.
    in_state_locs: Vec<usize>,
    /// Where the slices are among the graph's inputs.
    in_data_locs: Vec<usize>,
    /// Where the other inputs are among the graph's.
    remain_locs: Vec<usize>,
    #[param(flatten)]
    bodies: Bodies,
}

impl Foreach {
    /// For each of the operator's inputs, its position among the graph's.
    fn places(&self) -> Vec<usize> {
        [&self.in_data_locs[..], &self.in_state_locs, &self.remain_locs].concat()
    }

    /// For each of the graph's inputs, its position among the operator's.
    fn sources(&self) -> Vec<usize> {
        let (places, mut sources) = (self.places(), Vec::from_iter(0..self.num_args - 1));
        sources.sort_by_key(|&input| places[input]);
        sources
    }

    fn states(&self) -> std::ops::Range<usize> {
        self.in_data_locs.len()..self.in_data_locs.len() + self.in_state_locs.len()
    }
}

/// The fact of one position of the first axis. Outside NumPy mode, that of a vector has shape `(1,)`.
fn one_step(whole: &Fact, numpy_shape: bool) -> Fact {
    let shape = match whole.shape.dims().and_then(|dims| dims.split_first()) {
        Some((_, [])) if !numpy_shape => [Some(1)].into(),
        Some((_, rest)) => rest.iter().copied().collect(),
        None => PartialShape::UNKNOWN,
    };
    Fact { shape, dtype: whole.dtype }
}

/// One call of `split` makes the gradient linear in the length, where a view for each step would not.
fn steps_of(array: &Arc<NDArray>, count: usize) -> Result<Arrays> {
    let attrs = [("num_outputs", &*count.to_string()), ("axis", "0"), ("squeeze_axis", "1")];
    invoke(registry()?.find("SliceChannel")?, std::slice::from_ref(array), &attrs, None)
}

impl Interpreter for Foreach {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        set_ports(ports, 1, self.num_args, self.num_outputs)?;
        let mut places = self.places();
        places.sort_unstable();
        ensure!(
            places.into_iter().eq(0..ports.inputs.len()),
            "the three lists of places must name each input once"
        );
        ensure!(!self.in_data_locs.is_empty(), "there is nothing to loop over");
        let states = self.in_state_locs.len();
        ensure!(
            self.num_outputs.checked_sub(states) == Some(self.num_out_data),
            "the graph must give {states} new states"
        );
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        let (sequences, numpy_shape) = (self.in_data_locs.len(), facts.numpy_shape());
        let count = (0..sequences).find_map(|input| facts.dim(In(input), 0));
        let mut inputs = input_facts(facts);
        inputs[..sequences].iter_mut().for_each(|fact| *fact = one_step(fact, numpy_shape));
        let mut outputs = [&vec![Fact::default(); self.num_out_data], &inputs[self.states()]].concat();
        let mut inner = pick(&inputs, &self.sources());
        infer_body(facts, 0, &mut inner, &mut outputs)?;

        for (input, fact) in pick(&inner, &self.places()).iter().enumerate() {
            ensure!(
                input >= sequences || facts.rank(In(input)) != Some(0),
                "cannot loop over an array without axes"
            );
            let whole = match input < sequences {
                true if facts.rank(In(input)) == Some(1) => Fact { shape: [count].into(), dtype: fact.dtype },
                true => stacked(fact, count),
                false => fact.clone(),
            };
            facts.set_fact(In(input), &whole)?;
        }
        for (index, fact) in outputs.iter().enumerate() {
            facts.set_fact(
                Out(index),
                &if index < self.num_out_data { stacked(fact, count) } else { fact.clone() },
            )?;
        }
        self.states().zip(self.num_out_data..).try_for_each(|(input, output)| {
            facts.same_dtype([In(input), Out(output)])?;
            facts.same_shape([In(input), Out(output)])
        })
    }

    fn run(&self, op: &Op, inputs: &[Arc<NDArray>], _state: &NodeState) -> Result<Arrays> {
        let count = inputs[0].tensor_type().and_then(|ty| ty.shape.first().copied()).unwrap_or(0);
        ensure!(count > 0, "there is nothing to loop over");
        let sequences = inputs[..self.in_data_locs.len()].iter().map(|input| steps_of(input, count));
        let (sequences, sources) = (sequences.collect::<Result<Vec<_>>>()?, self.sources());
        let (mut current, mut steps) = (inputs.to_vec(), Vec::new());
        for step in 0..count {
            current.iter_mut().zip(&sequences).for_each(|(input, sequence)| *input = sequence[step].clone());
            let mut results = self.bodies.run(op, 0, &pick(&current, &sources))?;
            current.splice(self.states(), results.drain(self.num_out_data..));
            steps.push(results);
        }
        Ok(stack_steps(&steps, self.num_out_data)?.into_iter().chain(current.drain(self.states())).collect())
    }
}
