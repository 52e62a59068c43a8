//! `_while_loop`.

use std::sync::Arc;

use mxrs_core::prelude::*;
use mxrs_core::{Context, Fact, Op};
use mxrs_runtime::{Arrays, Interpreter, NDArray, NodeState, autograd, call, settings};

use crate::body::{Bodies, check_positions, infer_on, pick, set_ports, stack_steps, stacked};

/// Runs its second graph while the first gives true, carrying loop variables from step to step. The other
/// outputs are stacked, and padded with zeros to `max_iterations`. Use `contrib.while_loop`.
#[derive(Params)]
pub(crate) struct WhileLoop {
    /// How many graphs and inputs there are.
    num_args: usize,
    /// How many outputs the body has: those that are stacked, and then the new loop variables.
    num_outputs: usize,
    /// How many of them are stacked.
    num_out_data: usize,
    /// The most steps to take.
    max_iterations: usize,
    /// The inputs that the condition takes.
    cond_input_locs: Vec<usize>,
    /// The inputs that the body takes.
    func_input_locs: Vec<usize>,
    /// Where the loop variables are among the body's inputs.
    func_var_locs: Vec<usize>,
    #[param(flatten)]
    bodies: Bodies,
}

impl WhileLoop {
    /// Where the loop variables are among the operator's inputs.
    fn variables(&self) -> Vec<usize> {
        pick(&self.func_input_locs, &self.func_var_locs)
    }

    fn padded(&self, series: Arc<NDArray>, steps: usize) -> Result<Arc<NDArray>> {
        let Some((ty, context)) =
            series.tensor_type().zip(series.context()).filter(|_| steps < self.max_iterations)
        else {
            return Ok(series);
        };
        let rest = NDArray::zeros(
            &TensorType::checked(ty.dtype, ty.shape.with(0, self.max_iterations - steps))?,
            context,
        )?;
        call("Concat", &[series, rest], &[("dim", "0")])
    }

    /// The stacked outputs of a loop that took no step, whose shapes only inference can tell.
    fn padding_alone(&self, op: &Op, inputs: &[Arc<NDArray>]) -> Result<Arrays> {
        let mut known: Vec<Fact> =
            inputs.iter().flat_map(|input| input.tensor_type()).map(Fact::from).collect();
        let mut outputs = vec![Fact::default(); self.num_outputs];
        op.infer(&mut known, &mut outputs, settings::is_numpy_shape())?;
        let context = inputs.first().and_then(|input| input.context()).unwrap_or(Context::CPU).for_results();
        outputs[..self.num_out_data].iter().map(|fact| NDArray::zeros(&fact.complete()?, context)).collect()
    }
}

impl Interpreter for WhileLoop {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        set_ports(ports, 2, self.num_args, self.num_outputs)?;
        ensure!(self.max_iterations > 0, "max_iterations must be positive");
        check_positions("cond_input_locs", &self.cond_input_locs, ports.inputs.len())?;
        check_positions("func_input_locs", &self.func_input_locs, ports.inputs.len())?;
        let variables = self.func_var_locs.len();
        let gives_all = self.num_outputs.checked_sub(variables) == Some(self.num_out_data);
        ensure!(gives_all, "the body must give {variables} new loop variables");
        check_positions("func_var_locs", &self.func_var_locs, self.func_input_locs.len())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        infer_on(facts, 0, &self.cond_input_locs, 1)?;
        let outputs = infer_on(facts, 1, &self.func_input_locs, self.num_outputs)?;
        for (index, fact) in outputs[..self.num_out_data].iter().enumerate() {
            facts.set_fact(Out(index), &stacked(fact, Some(self.max_iterations)))?;
        }
        for (input, index) in self.variables().into_iter().zip(self.num_out_data..) {
            outputs[index].dtype.map_or(Ok(()), |dtype| facts.set_dtype(Out(index), dtype))?;
            facts.same_dtype([In(input), Out(index)])?;
            // A loop variable may change its shape from step to step.
            if outputs[index].shape == *facts.shape(In(input)) {
                facts.set_shape(Out(index), outputs[index].shape.clone())?;
            }
        }
        Ok(())
    }

    fn run(&self, op: &Op, inputs: &[Arc<NDArray>], _state: &NodeState) -> Result<Arrays> {
        let (variables, mut current, mut steps) = (self.variables(), inputs.to_vec(), Vec::new());
        while steps.len() < self.max_iterations
            && self.bodies.holds(op, 0, &pick(&current, &self.cond_input_locs))?
        {
            let mut results = self.bodies.run(op, 1, &pick(&current, &self.func_input_locs))?;
            variables
                .iter()
                .zip(results.drain(self.num_out_data..))
                .for_each(|(&input, new)| current[input] = new);
            steps.push(results);
        }
        let mut outputs = match steps.len() {
            0 => self.padding_alone(op, inputs)?,
            count => stack_steps(&steps, self.num_out_data)?
                .into_iter()
                .map(|series| self.padded(series, count))
                .collect::<Result<_>>()?,
        };
        outputs.extend(pick(&current, &variables));
        autograd::tie(inputs, outputs)
    }
}
