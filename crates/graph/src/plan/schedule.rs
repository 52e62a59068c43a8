//! Turns a program into steps on buffers, choosing each stored value's layout on the way: the one that its
//! readers demand, or else that of what it is computed from. So images stay channels-last between
//! convolutions.

use std::sync::Arc;

use mxrs_core::{Expr, Instr, Kernel, Layout, Prim, Program, Span, TensorType, Term, TermId, ValueId};
use rustc_hash::FxHashMap;

use super::fusion::{self, Fusion, Order, required_order};
use super::{Place, PlanOptions, Step, View, Work, steady};
use crate::extract::count_uses;

/// Bounds on one expression, which keep its tiles in cache and the recursion that builds it shallow.
pub(super) const MOST_TERMS: usize = 96;
pub(super) const MOST_INPUTS: usize = 12;

pub(super) struct Schedule {
    pub steps: Vec<Step>,
    pub temporary_bytes: Vec<usize>,
    pub result_layouts: Vec<Layout>,
}

enum State {
    Stored(View),
    /// Computed by its readers, with at most this many terms and inputs.
    Deferred {
        terms: usize,
        inputs: usize,
    },
}

/// An expression for one value, with the views that it reads.
#[derive(Default)]
struct Formula {
    expr: Expr,
    inputs: Vec<View>,
    terms: FxHashMap<ValueId, TermId>,
}

struct Scheduler<'a> {
    program: &'a Program,
    fusion: Fusion,
    uses: Vec<usize>,
    steady: Vec<bool>,
    states: Vec<State>,
    steps: Vec<Step>,
    temporary_bytes: Vec<usize>,
    origin: Arc<str>,
}

pub(super) fn write_steps(program: &Program, options: PlanOptions<'_>) -> Schedule {
    let private = program.outputs.len() - options.private_outputs..program.outputs.len();
    let results = || program.results().enumerate().map(|(index, value)| (value, !private.contains(&index)));
    let mut scheduler = Scheduler {
        program,
        fusion: fusion::analyse(program, results().filter(|&(_, public)| public).map(|(value, _)| value)),
        uses: count_uses(program),
        steady: steady::find_steady(program, options.steady),
        states: Vec::with_capacity(program.instrs.len()),
        steps: Vec::new(),
        temporary_bytes: Vec::new(),
        origin: Arc::default(),
    };
    let is_read = read_at_each_run(program, &scheduler.steady);
    for (id, instr) in program.instrs.iter().enumerate() {
        scheduler.origin = instr.origin.clone();
        let state = match instr.prim {
            Prim::Input(index) => {
                let layout = options.input_layouts.get(index).cloned().flatten();
                let layout = layout.unwrap_or_else(|| Layout::row_major(&instr.result));
                State::Stored(View { place: Place::Input(index), layout })
            }
            _ if is_read[id] => scheduler.schedule(id, instr),
            _ => derived(id, instr),
        };
        scheduler.states.push(state);
    }

    // A temporary that already holds a result becomes that result's buffer.
    let (mut homes, mut result_layouts) = (FxHashMap::default(), Vec::new());
    for (index, (value, public)) in results().enumerate() {
        let whole = scheduler.whole_temporary(value).filter(|view| !public || view.layout.is_row_major());
        let view = match whole.filter(|view| !homes.contains_key(&view.place)) {
            Some(view) => view.clone(),
            None => scheduler.store(value, Some(Order::RowMajor)),
        };
        homes.insert(view.place, Place::Result(index));
        result_layouts.push(view.layout);
    }
    let Scheduler { mut steps, temporary_bytes, .. } = scheduler;
    for view in steps.iter_mut().flat_map(|step| step.inputs.iter_mut().chain(&mut step.outputs)) {
        view.place = homes.get(&view.place).copied().unwrap_or(view.place);
    }
    Schedule { steps, temporary_bytes, result_layouts }
}

/// The values that some step needs. The others only lead to derived tensors, which have plans of their own.
fn read_at_each_run(program: &Program, steady: &[bool]) -> Vec<bool> {
    let mut is_read = vec![false; program.instrs.len()];
    program.results().for_each(|result| is_read[result] = true);
    for (id, instr) in program.instrs.iter().enumerate().rev() {
        if is_read[id] && (!steady[id] || instr.prim.is_view()) {
            instr.operands.iter().for_each(|&operand| is_read[operand] = true);
        }
    }
    is_read
}

fn derived(id: ValueId, instr: &Instr) -> State {
    State::Stored(View { place: Place::Derived(id), layout: Layout::row_major(&instr.result) })
}

impl Scheduler<'_> {
    fn schedule(&mut self, id: ValueId, instr: &Instr) -> State {
        let is_deferred = |operand: &ValueId| matches!(self.states[*operand], State::Deferred { .. });
        if instr.prim.is_view() && !(self.fusion.uniform[id] && instr.operands.iter().all(is_deferred)) {
            return State::Stored(self.view(instr));
        }
        if self.steady[id] {
            return derived(id, instr);
        }
        if instr.prim.is_view() || instr.prim.is_elementwise() {
            return self.elementwise(id, instr);
        }
        State::Stored(match &instr.prim {
            Prim::Overwrite(spans) => {
                let base = self.owned_copy(instr.operands[0], self.fusion.wanted[id]);
                self.evaluate_into(instr.operands[1], &base, spans);
                base
            }
            Prim::Concat(axis) => self.concat(id, instr, *axis),
            Prim::Scatter { axis, accumulate } => {
                let inputs: Vec<View> =
                    instr.operands[1..].iter().map(|&operand| self.in_memory(operand, None)).collect();
                let order = self.fusion.wanted[id].or(Order::of_image(&inputs[0].layout));
                let base = self.owned_copy(instr.operands[0], order);
                self.step(Kernel::Scatter { axis: *axis, accumulate: *accumulate }, inputs, base)
            }
            Prim::Gather(axis) => {
                let inputs: Vec<View> =
                    instr.operands.iter().map(|&operand| self.in_memory(operand, None)).collect();
                // Changing the order is slow, so it is done where there are fewest elements.
                let grows = instr.result.shape[*axis] > inputs[0].layout.shape[*axis];
                let order = if grows { self.fusion.awaited[id] } else { self.fusion.wanted[id] };
                let output = self.temporary(&instr.result, order.or(Order::of_image(&inputs[0].layout)), &[]);
                self.step(Kernel::Gather { axis: *axis }, inputs, output)
            }
            Prim::Reduce(op) => {
                let Formula { expr, inputs, .. } = self.formula(instr.operands[0]);
                let shape = self.program.tensor_type(instr.operands[0]).shape.clone();
                let output = self.temporary(&instr.result, self.fusion.wanted[id], &inputs);
                self.step(Kernel::Reduce { op: *op, expr, shape }, inputs, output)
            }
            _ => self.plain_kernel(instr),
        })
    }

    fn view(&mut self, instr: &Instr) -> View {
        let source = self.in_memory(instr.operands[0], None);
        let layout = match &instr.prim {
            Prim::Permute(axes) => source.layout.permuted(axes),
            Prim::Broadcast => source.layout.broadcast(&instr.result.shape),
            Prim::Slice(spans) => source.layout.sliced(spans),
            Prim::Field(start) => {
                Layout { offset: start / instr.result.dtype.size(), ..Layout::row_major(&instr.result) }
            }
            _ => match source.layout.reshaped(&instr.result.shape) {
                Some(layout) => layout,
                None => {
                    let copy = self.store(instr.operands[0], Some(Order::RowMajor));
                    return View { place: copy.place, layout: Layout::row_major(&instr.result) };
                }
            },
        };
        View { place: source.place, layout }
    }

    fn elementwise(&mut self, id: ValueId, instr: &Instr) -> State {
        let sizes = instr.operands.iter().map(|&operand| match self.states[operand] {
            State::Stored(_) => (1, 1),
            State::Deferred { terms, inputs } => (terms, inputs),
        });
        let (terms, inputs) = sizes.fold((1, 0), |sum, size| (sum.0 + size.0, sum.1 + size.1));
        if !self.fusion.stored[id] && terms < MOST_TERMS && inputs < MOST_INPUTS {
            return State::Deferred { terms, inputs };
        }
        State::Stored(self.store(id, self.fusion.wanted[id]))
    }

    fn concat(&mut self, id: ValueId, instr: &Instr, axis: usize) -> View {
        let model = self.formula(instr.operands[0]).inputs;
        let whole = self.temporary(&instr.result, self.fusion.wanted[id], &model);
        let mut spans: Vec<Span> = instr.result.shape.iter().map(|&length| (0..length).into()).collect();
        let mut start = 0;
        for &part in &instr.operands {
            let end = start + self.program.tensor_type(part).shape[axis];
            spans[axis] = (start..end).into();
            self.evaluate_into(part, &whole, &spans);
            start = end;
        }
        whole
    }

    fn plain_kernel(&mut self, instr: &Instr) -> View {
        let kernel = match &instr.prim {
            Prim::MatMul(epilogue) => Kernel::MatMul(*epilogue),
            Prim::Conv(conv, epilogue) => Kernel::Conv((**conv).clone(), *epilogue),
            Prim::Pool(pool) => Kernel::Pool((**pool).clone()),
            Prim::ArgSort { descending } => Kernel::ArgSort { descending: *descending },
            Prim::RunningSum(axis) => Kernel::RunningSum { axis: *axis },
            Prim::Host(function) => Kernel::Host(function.clone()),
            Prim::Random(distribution) => Kernel::Random(*distribution),
            Prim::Check(kind, message) => Kernel::Check(*kind, message),
            prim => unreachable!("{prim:?} is not a kernel"),
        };
        let operands = instr.operands.iter().enumerate();
        let inputs =
            operands.map(|(i, &operand)| self.in_memory(operand, required_order(instr, Some(i)))).collect();
        let output = self.temporary(&instr.result, required_order(instr, None), &[]);
        self.step(kernel, inputs, output)
    }

    /// A view of the value, in the given order if there is one; a copy if need be.
    fn in_memory(&mut self, value: ValueId, order: Option<Order>) -> View {
        let tensor = self.program.tensor_type(value);
        match &self.states[value] {
            State::Stored(view)
                if order.is_none_or(|order| view.layout.strides_like(&order.layout(tensor))) =>
            {
                view.clone()
            }
            _ => {
                let copy = self.store(value, order);
                // The next kernel that reads an image will want it channels-last too.
                if order == Some(Order::ChannelsLast) && !self.steady[value] && !self.fusion.uniform[value] {
                    self.states[value] = State::Stored(copy.clone());
                }
                copy
            }
        }
    }

    /// A buffer that holds `value`, and that the next step may change. A new one has this order.
    fn owned_copy(&mut self, value: ValueId, order: Option<Order>) -> View {
        let is_spare = self.uses[value] == 1 && !self.program.instrs[value].prim.is_view();
        match self.whole_temporary(value) {
            Some(view) if is_spare => view.clone(),
            _ => self.store(value, order),
        }
    }

    /// The value's view, if it covers all of a temporary, each element once.
    fn whole_temporary(&self, value: ValueId) -> Option<&View> {
        let State::Stored(view @ View { place: Place::Temporary(index), layout }) = &self.states[value]
        else {
            return None;
        };
        let tensor = layout.tensor_type();
        let is_dense = layout.strides_like(&Layout::dense(&tensor, layout.axis_order().into_iter()));
        (is_dense && tensor.bytes() == self.temporary_bytes[*index]).then_some(view)
    }

    /// Evaluates or copies a value into a new temporary.
    fn store(&mut self, value: ValueId, order: Option<Order>) -> View {
        let Formula { expr, inputs, .. } = self.formula(value);
        let output = self.temporary(self.program.tensor_type(value), order, &inputs);
        self.step(Kernel::Map(expr), inputs, output)
    }

    fn evaluate_into(&mut self, value: ValueId, target: &View, window: &[Span]) {
        let Formula { expr, inputs, .. } = self.formula(value);
        self.step(
            Kernel::Map(expr),
            inputs,
            View { place: target.place, layout: target.layout.sliced(window) },
        );
    }

    fn temporary(&mut self, tensor: &TensorType, order: Option<Order>, sources: &[View]) -> View {
        let spans_all_axes =
            |layout: &&Layout| layout.shape.iter().zip(&layout.strides).all(|(&n, &s)| n == 1 || s != 0);
        let mut models = sources.iter().map(|view| &view.layout).filter(spans_all_axes);
        let layout = match (order, models.find(|layout| !layout.is_row_major())) {
            (None, Some(model)) => Layout::dense(tensor, model.axis_order().into_iter()),
            _ => order.unwrap_or(Order::RowMajor).layout(tensor),
        };
        self.temporary_bytes.push(tensor.bytes());
        View { place: Place::Temporary(self.temporary_bytes.len() - 1), layout }
    }

    fn step(&mut self, kernel: Kernel, inputs: Vec<View>, output: View) -> View {
        let is_steady = |view: &View| match view.place {
            Place::Input(index) => self.steady[self.program.inputs[index]],
            place => matches!(place, Place::Derived(_)),
        };
        let steady_weights = matches!(kernel, Kernel::MatMul(_) | Kernel::Conv(..)) && is_steady(&inputs[1]);
        if !output.layout.shape.contains(&0) {
            let (outputs, origin) = (vec![output.clone()], self.origin.clone());
            self.steps.push(Step { work: Work::Kernel(kernel), inputs, outputs, steady_weights, origin });
        }
        output
    }

    fn formula(&self, value: ValueId) -> Formula {
        let mut formula = Formula::default();
        let result = self.term(value, &mut formula);
        formula.expr.results.push(result);
        formula
    }

    fn term(&self, value: ValueId, formula: &mut Formula) -> TermId {
        if let Some(&known) = formula.terms.get(&value) {
            return known;
        }
        let instr = &self.program.instrs[value];
        let mut operand = |index: usize| self.term(instr.operands[index], formula);
        let term = match (self.states.get(value), &instr.prim) {
            (Some(State::Stored(view)), _) => {
                formula.inputs.push(view.clone());
                Term::Input(formula.inputs.len() - 1)
            }
            (_, Prim::Constant(number)) => Term::Constant(*number),
            (_, Prim::Scalar(index)) => Term::Scalar(*index),
            (_, Prim::Position(axis)) => Term::Position(*axis),
            (_, Prim::Unary(op)) => Term::Unary(*op, operand(0)),
            (_, Prim::Binary(op)) => Term::Binary(*op, operand(0), operand(1)),
            (_, Prim::Select) => Term::Select(operand(0), operand(1), operand(2)),
            (_, Prim::Cast) => Term::Cast(operand(0)),
            _view_of_uniform => return operand(0),
        };
        let id = formula.expr.push(term, instr.result.dtype);
        formula.terms.insert(value, id);
        id
    }
}

impl Order {
    /// Channels-last, if the layout is that and not row-major too.
    fn of_image(layout: &Layout) -> Option<Self> {
        let is_image = layout.shape.rank() > 2 && !layout.is_row_major();
        (is_image && layout.strides_like(&Self::ChannelsLast.layout(&layout.tensor_type())))
            .then_some(Self::ChannelsLast)
    }

    fn layout(self, tensor: &TensorType) -> Layout {
        match self {
            Self::RowMajor => Layout::row_major(tensor),
            Self::ChannelsLast => Layout::channels_last(tensor),
        }
    }
}
