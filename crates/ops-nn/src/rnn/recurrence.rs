//! One layer in one direction, over all time steps.
//!
//! Only the products with the hidden state must wait for the step before. Every other product, the gradients
//! of the weights among them, is made once for all steps, which is why the backward pass is written out.

use mxrs_core::prelude::*;

use super::cell::{Cell, Kind, State, Step};
use super::parameters::Weights;

#[derive(Clone, Copy)]
pub(super) struct Recurrence {
    pub cell: Cell,
    pub steps: usize,
    pub is_reversed: bool,
}

/// What the loop over time depends on, or the gradients of that.
struct Operands<'b> {
    /// The drives of all steps, one below the other.
    drives: Value<'b>,
    weight: Value<'b>,
    first: State<'b>,
    projection: Option<Value<'b>>,
    /// A GRU's recurrent bias, which its reset gate keeps apart from the drive.
    bias: Option<Value<'b>>,
}

impl<'b> Operands<'b> {
    fn listed(&self) -> Values<'b> {
        let optional = [self.first.memory, self.projection, self.bias].into_iter().flatten();
        [self.drives, self.weight, self.first.hidden].into_iter().chain(optional).collect()
    }

    fn from_list(list: &[Value<'b>], kind: Kind) -> Self {
        let only_in = |owner: Kind, index: usize| list.get(index).copied().filter(|_| kind == owner);
        Self {
            drives: list[0],
            weight: list[1],
            first: State { hidden: list[2], memory: only_in(Kind::Lstm, 3) },
            projection: only_in(Kind::Lstm, 4),
            bias: only_in(Kind::Gru, 3),
        }
    }

    fn drive(&self, time: usize) -> Value<'b> {
        rows_of_step(self.drives, time, self.first.hidden.dim(0))
    }
}

impl Recurrence {
    /// The hidden state after each step, and the last state. `x` has shape `(steps, batch, features)`, and
    /// `is_inside`, of shape `(steps, batch, 1)`, is zero where a step must leave the state as it is.
    pub(super) fn run<'b>(
        self,
        x: Value<'b>,
        weights: &Weights<'b>,
        first: State<'b>,
        is_inside: Option<Value<'b>>,
    ) -> (Value<'b>, State<'b>) {
        let shape = x.shape().with(2, first.hidden.dim(1));
        let Some(last_time) = self.times().last() else {
            return (x.builder().full(0, &TensorType::new(x.dtype(), shape)), first);
        };
        let bias = (self.cell.kind == Kind::Gru).then_some(weights.recurrent_bias);
        let drive_bias = bias.map_or(weights.input_bias + weights.recurrent_bias, |_| weights.input_bias);
        let drives = x.as_matrix(2).matmul(weights.input.transpose()) + drive_bias;
        let operands =
            Operands { drives, weight: weights.recurrent, first, projection: weights.projection, bias };

        let packed = self.forward(&operands, is_inside.map(|is_inside| is_inside.as_matrix(2)));
        let (hiddens, memory) = self.unpack(packed, first);
        (hiddens.reshape(shape), State { hidden: rows_of_step(hiddens, last_time, x.dim(1)), memory })
    }

    /// The steps, in the order in which they run.
    fn times(self) -> impl DoubleEndedIterator<Item = usize> + ExactSizeIterator {
        (0..self.steps).map(move |turn| if self.is_reversed { self.steps - 1 - turn } else { turn })
    }

    /// A gradient rule belongs to one tensor, so this gives one: the hidden states, then the last memory.
    fn forward<'b>(self, operands: &Operands<'b>, is_inside: Option<Value<'b>>) -> Value<'b> {
        let (weight, projection) = (operands.weight.transpose(), operands.projection.map(Value::transpose));
        let (mut state, mut parts, mut saved) = (operands.first, Vec::new(), Vec::new());
        for time in self.times() {
            let drive = operands.drive(time);
            let mixed = state.hidden.matmul(weight) + operands.bias.unwrap_or(drive);
            saved.extend([mixed, state.hidden].into_iter().chain(state.memory));

            let mut next = self.cell.advance(Step { drive, mixed, before: state });
            next.hidden = projection.map_or(next.hidden, |projection| next.hidden.matmul(projection));
            state = is_inside.map_or(next, |is_inside| choose(is_inside, time, next, state));
            parts.push(state.hidden.flatten());
        }
        if self.is_reversed {
            parts.reverse();
        }
        parts.extend(state.memory.map(Value::flatten));
        saved.extend(is_inside);
        Value::concat(&parts, 0).with_gradient(&operands.listed(), &saved, move |back| self.backward(back))
    }

    /// The hidden states, one below the other, and the last memory.
    fn unpack<'b>(self, packed: Value<'b>, model: State<'b>) -> (Value<'b>, Option<Value<'b>>) {
        let shape = model.hidden.shape().with(0, self.steps * model.hidden.dim(0));
        let (split, end) = (shape.elements(), packed.dim(0));
        let memory = model.memory.map(|memory| packed.slice_axis(0, split..end).reshape(memory.shape()));
        (packed.slice_axis(0, 0..split).reshape(shape), memory)
    }

    fn backward<'b>(self, back: &Backward<'b, '_>) -> Values<'b> {
        let operands = Operands::from_list(back.inputs, self.cell.kind);
        let saved_per_step = 2 + usize::from(operands.first.memory.is_some());
        let (history, rest) = back.saved.split_at(self.steps * saved_per_step);
        let is_inside = rest.first().copied();

        let (d_outputs, d_memory) = self.unpack(back.gradient, operands.first);
        let mut carried = State { hidden: operands.first.hidden.filled(0.0), memory: d_memory };
        let [mut d_drives, mut d_mixed, mut hiddens, mut d_projected, mut unprojected] =
            std::array::from_fn(|_| Vec::new());
        for (time, saved) in self.times().zip(history.chunks(saved_per_step)).rev() {
            let before = State { hidden: saved[1], memory: saved.get(2).copied() };
            let step = Step { drive: operands.drive(time), mixed: saved[0], before };
            let d_output = rows_of_step(d_outputs, time, before.hidden.dim(0));
            let d_after = State { hidden: carried.hidden + d_output, ..carried };

            let mut d_next =
                is_inside.map_or(d_after, |is_inside| choose(is_inside, time, d_after, zeros_like(d_after)));
            if let Some(projection) = operands.projection {
                d_projected.push(d_next.hidden);
                unprojected.push(self.cell.advance(step).hidden);
                d_next.hidden = d_next.hidden.matmul(projection);
            }
            let d_step = self.cell.pull_back(step, d_next);
            let recalled = d_step.mixed.matmul(operands.weight);
            let hidden = d_step.hidden.map_or(recalled, |direct| recalled + direct);
            let d_before = State { hidden, memory: d_step.memory };
            carried = is_inside.map_or(d_before, |is_inside| choose(is_inside, time, d_before, d_after));
            d_drives.push(d_step.drive);
            d_mixed.push(d_step.mixed);
            hiddens.push(before.hidden);
        }

        let stacked = |mut parts: Vec<Value<'b>>| {
            if !self.is_reversed {
                parts.reverse();
            }
            Value::concat(&parts, 0)
        };
        let drives = stacked(d_drives);
        let d_mixed = if self.cell.kind == Kind::Gru { stacked(d_mixed) } else { drives };
        let gradients = Operands {
            drives,
            weight: d_mixed.transpose().matmul(stacked(hiddens)),
            first: carried,
            projection: operands
                .projection
                .map(|_| stacked(d_projected).transpose().matmul(stacked(unprojected))),
            bias: operands.bias.map(|_| d_mixed.sum(&[0])),
        };
        gradients.listed()
    }
}

fn rows_of_step(all: Value<'_>, time: usize, batch: usize) -> Value<'_> {
    all.slice_axis(0, time * batch..(time + 1) * batch)
}

fn zeros_like(state: State<'_>) -> State<'_> {
    State { hidden: state.hidden.filled(0.0), memory: state.memory.map(|memory| memory.filled(0.0)) }
}

/// `inside` for the sequences that reach this step, and `outside` for the others.
fn choose<'b>(is_inside: Value<'b>, time: usize, inside: State<'b>, outside: State<'b>) -> State<'b> {
    let is_inside = rows_of_step(is_inside, time, inside.hidden.dim(0));
    State {
        hidden: is_inside.select(inside.hidden, outside.hidden),
        memory: inside.memory.zip(outside.memory).map(|(inside, outside)| is_inside.select(inside, outside)),
    }
}
