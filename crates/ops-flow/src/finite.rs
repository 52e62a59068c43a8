//! `all_finite` and `multi_all_finite`, with which mixed precision looks for overflows.

use std::sync::Arc;

use mxrs_core::Op;
use mxrs_core::prelude::*;
use mxrs_runtime::{Arrays, Interpreter, NDArray, NodeState, call, settings};

/// A float32 array of one element: one if every element of the input is finite, and zero otherwise.
#[derive(Params)]
pub(crate) struct AllFinite {
    /// When false, `out` must be given, and a zero in it stays.
    #[param(default = true)]
    init_output: bool,
}

/// A float32 array of one element: one if every element of every input is finite, and zero otherwise.
#[derive(Params)]
pub(crate) struct MultiAllFinite {
    /// How many arrays there are.
    #[param(default = 1)]
    num_arrays: usize,
    #[param(flatten)]
    each: AllFinite,
}

impl Interpreter for AllFinite {
    fn reads_outputs(&self) -> bool {
        !self.init_output
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.inputs().try_for_each(|input| facts.require_float(input))?;
        facts.set_dtype(Out(0), DType::F32)?;
        facts.set_shape(Out(0), [Some(1)])
    }

    fn run(&self, op: &Op, inputs: &[Arc<NDArray>], _state: &NodeState) -> Result<Arrays> {
        let (arrays, earlier) = inputs.split_at(op.ports().inputs.len());
        ensure!(self.init_output || earlier.len() == 1, "init_output=False needs `out`");
        settings::with(false, false, || {
            // Zero times an infinity or a NaN is NaN, and a sum passes that on.
            let verdict = |array: &Arc<NDArray>| {
                let zeros = call("_mul_scalar", &[array.detach()], &[("scalar", "0")])?;
                let verdict = call("_equal_scalar", &[call("sum", &[zeros], &[])?], &[("scalar", "0")])?;
                call("Cast", &[verdict], &[("dtype", "float32")])?.reshape([1].into())
            };
            let verdicts = arrays.iter().map(verdict).chain(earlier.iter().cloned().map(Ok));
            let verdicts = call("Concat", &verdicts.collect::<Result<Vec<_>>>()?, &[("dim", "0")])?;
            Ok([call("prod", &[verdicts], &[])?].into_iter().collect())
        })
    }
}

impl Interpreter for MultiAllFinite {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.inputs = Ports::numbered("array_", self.num_arrays)?;
        Ok(())
    }

    fn reads_outputs(&self) -> bool {
        self.each.reads_outputs()
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        self.each.infer(facts)
    }

    fn run(&self, op: &Op, inputs: &[Arc<NDArray>], state: &NodeState) -> Result<Arrays> {
        self.each.run(op, inputs, state)
    }
}
