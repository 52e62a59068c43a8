//! A program together with the plans made from it, each on first use.

use std::sync::{Arc, Mutex, OnceLock};

use mxrs_core::{Backend, Layout, Prim, Program, Result, TensorType, ValueId, lock};

use crate::extract::{Cut, data_operands, extract, reachable, updates_by_value};
use crate::gradient::{Joint, differentiate};
use crate::plan::{Plan, PlanOptions, Steady};

/// Real programs ask for one or two sets of gradients.
const MOST_DERIVATIVES: usize = 8;

pub struct Function {
    program: Program,
    backend: &'static dyn Backend,
    steady: Option<Steady>,
    plan: OnceLock<Result<Arc<Plan>>>,
    derivatives: Mutex<Vec<Arc<Derivative>>>,
}

impl Function {
    pub fn new(program: Program, backend: &'static dyn Backend) -> Self {
        Self { program, backend, steady: None, plan: OnceLock::new(), derivatives: Mutex::default() }
    }

    /// Lets the plan keep what it derives from inputs that seldom change.
    pub fn with_steady(self, steady: Steady) -> Self {
        Self { steady: Some(steady), ..self }
    }

    pub fn output_types(&self) -> impl ExactSizeIterator<Item = &TensorType> {
        self.program.outputs.iter().map(|&output| self.program.tensor_type(output))
    }

    /// The plan for calls that are not recorded.
    pub fn plan(&self) -> Result<Arc<Plan>> {
        let options = || PlanOptions { steady: self.steady.as_ref(), ..PlanOptions::default() };
        self.plan.get_or_init(|| Plan::new(&self.program, self.backend, options()).map(Arc::new)).clone()
    }

    /// The plans for recorded calls, which give a gradient for each input that is `wanted`.
    pub fn derivative(&self, wanted: &[bool]) -> Result<Arc<Derivative>> {
        let mut derivatives = lock(&self.derivatives);
        if let Some(known) = derivatives.iter().find(|known| *known.wanted == *wanted) {
            return Ok(known.clone());
        }
        let derivative = Arc::new(Derivative::new(&self.program, self.backend, wanted)?);
        derivatives.truncate(MOST_DERIVATIVES - 1);
        derivatives.insert(0, derivative.clone());
        Ok(derivative)
    }
}

/// Where the backward pass gets something that it needs from the forward pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Saved {
    Input(usize),
    /// An output of the forward plan. Those beyond the function's own are intermediate values, in whatever
    /// layout suited the plan.
    Output(usize),
}

/// A function split in two, for a recorded call and for its gradient.
pub struct Derivative {
    wanted: Box<[bool]>,
    forward: Arc<Plan>,
    saved: Vec<Saved>,
    /// The value of each saved tensor in the joint program.
    saved_values: Vec<ValueId>,
    /// The saved tensors that the recordable gradient takes.
    recordable_saved: Vec<usize>,
    joint: Joint,
    backend: &'static dyn Backend,
    backward: OnceLock<Result<Arc<Plan>>>,
    recordable: OnceLock<Recordable>,
}

/// The gradient as a function that can itself be recorded and differentiated. It recomputes intermediate
/// values, so that gradients flow through them. It takes `saved`, then `unread`, then the outputs' gradients.
pub struct Recordable {
    pub function: Function,
    /// Positions in [`Derivative::saved`].
    pub saved: Vec<usize>,
    /// Wanted inputs whose values do not matter. They stay inputs so that their next derivative is zero, not
    /// an error.
    pub unread: Vec<(usize, TensorType)>,
}

impl Derivative {
    fn new(program: &Program, backend: &'static dyn Backend, wanted: &[bool]) -> Result<Self> {
        let joint = differentiate(program, wanted);
        let (mut saved_values, recordable_values) = choose_saved(program, &joint.program);
        saved_values.extend(&recordable_values);
        saved_values.sort_unstable();
        saved_values.dedup();

        let mut outputs = program.outputs.clone();
        let source_of = |&value: &ValueId| match program.instrs[value].prim {
            Prim::Input(index) => Saved::Input(index),
            _ => Saved::Output(program.outputs.iter().position(|&output| output == value).unwrap_or_else(
                || {
                    outputs.push(value);
                    outputs.len() - 1
                },
            )),
        };
        let saved = saved_values.iter().map(source_of).collect();
        let options =
            PlanOptions { private_outputs: outputs.len() - program.outputs.len(), ..Default::default() };
        let forward = Plan::new(&Program { outputs, ..program.clone() }, backend, options)?;
        Ok(Self {
            wanted: wanted.into(),
            forward: Arc::new(forward),
            recordable_saved: recordable_values
                .iter()
                .flat_map(|id| saved_values.binary_search(id))
                .collect(),
            saved,
            saved_values,
            joint,
            backend,
            backward: OnceLock::new(),
            recordable: OnceLock::new(),
        })
    }

    pub fn forward(&self) -> &Arc<Plan> {
        &self.forward
    }

    pub fn saved(&self) -> &[Saved] {
        &self.saved
    }

    /// Takes the saved tensors, then the gradient of each output, and gives that of each wanted input.
    pub fn backward(&self) -> Result<Arc<Plan>> {
        let plan = || {
            let layout_of = |saved: &Saved| match *saved {
                Saved::Output(index) => Some(self.forward.output_layouts()[index].clone()),
                Saved::Input(_) => None,
            };
            let input_layouts: Vec<Option<Layout>> = self.saved.iter().map(layout_of).collect();
            let options = PlanOptions { input_layouts: &input_layouts, ..Default::default() };
            Plan::new(&self.gradient_from(&self.saved_values, false), self.backend, options).map(Arc::new)
        };
        self.backward.get_or_init(plan).clone()
    }

    /// Whether the gradient with respect to this output matters. That of a loss head does not.
    pub fn reads_gradient_of(&self, output: usize) -> Result<bool> {
        Ok(self.backward()?.reads(self.saved.len() + output))
    }

    pub fn recordable(&self) -> &Recordable {
        self.recordable.get_or_init(|| {
            let Joint { program, .. } = &self.joint;
            let mut values: Vec<ValueId> =
                self.recordable_saved.iter().map(|&i| self.saved_values[i]).collect();
            let is_unread = |&input: &usize| self.wanted[input] && !values.contains(&program.inputs[input]);
            let unread: Vec<usize> = (0..self.wanted.len()).filter(is_unread).collect();
            values.extend(unread.iter().map(|&input| program.inputs[input]));
            Recordable {
                function: Function::new(self.gradient_from(&values, true), self.backend),
                saved: self.recordable_saved.clone(),
                unread: unread
                    .into_iter()
                    .map(|i| (i, program.tensor_type(program.inputs[i]).clone()))
                    .collect(),
            }
        })
    }

    fn gradient_from(&self, saved: &[ValueId], keep_markers: bool) -> Program {
        let Joint { program, seeds } = &self.joint;
        let (inputs, updates) = (&[saved, seeds].concat(), &updates_by_value(program));
        extract(program, Cut { inputs, outputs: &program.outputs, updates, keep_markers })
    }
}

/// The forward values that the backward plan reads, and those that the recordable gradient does.
fn choose_saved(forward: &Program, joint: &Program) -> (Vec<ValueId>, Vec<ValueId>) {
    // Arrays exist for inputs and outputs anyway, and random numbers cannot be drawn again.
    let is_given = |instr: &mxrs_core::Instr| matches!(instr.prim, Prim::Input(_) | Prim::Random(_));
    let mut given: Vec<bool> = forward.instrs.iter().map(is_given).collect();
    forward.outputs.iter().for_each(|&output| given[output] = true);

    // Views cost nothing to redo, nor does arithmetic on constants and random draws, such as a dropout mask.
    let mut free = Vec::with_capacity(given.len());
    for instr in &forward.instrs {
        let passes_on = instr.prim.is_elementwise() || instr.prim.is_view();
        free.push(
            matches!(instr.prim, Prim::Random(_)) || (passes_on && instr.operands.iter().all(|&id| free[id])),
        );
    }
    let is_redone =
        |id: ValueId| free[id] || joint.instrs[id].prim.is_view() || joint.instrs[id].prim.is_marker();

    let leaves = |is_leaf: &dyn Fn(ValueId) -> bool, keep_markers: bool| {
        let is_leaf = |id: ValueId| id < given.len() && is_leaf(id);
        let updated = joint.updates.iter().map(|&(input, _)| joint.inputs[input]);
        let mut values = reachable(joint.results().chain(updated), |id| match &joint.instrs[id] {
            _ if is_leaf(id) => &[],
            instr if keep_markers => &instr.operands,
            instr => data_operands(instr),
        });
        values.retain(|&id| is_leaf(id));
        values
    };
    (leaves(&|id| given[id] || !is_redone(id), false), leaves(&|id| given[id], true))
}
