//! The elementwise part of one time step, and its derivative.

use mxrs_core::prelude::*;

#[derive(Choice, Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Gru,
    Lstm,
    #[param(name = "rnn_relu")]
    Relu,
    #[param(name = "rnn_tanh")]
    Tanh,
}

impl Kind {
    pub(super) fn gates(self) -> usize {
        match self {
            Self::Lstm => 4,
            Self::Gru => 3,
            Self::Relu | Self::Tanh => 1,
        }
    }
}

/// The bounds of an LSTM's memory.
#[derive(Clone, Copy)]
pub(super) struct Clip {
    pub lowest: f64,
    pub highest: f64,
    pub replaces_nan: bool,
}

/// What one step hands to the next, or the gradient of that. Only an LSTM has a memory.
#[derive(Clone, Copy)]
pub(super) struct State<'b> {
    pub hidden: Value<'b>,
    pub memory: Option<Value<'b>>,
}

/// What a cell reads. The two matrices have a row for each sequence, and the gates side by side.
#[derive(Clone, Copy)]
pub(super) struct Step<'b> {
    /// The input's product with its weights.
    pub drive: Value<'b>,
    /// The hidden state's product with its weights. It includes `drive`, except in a GRU.
    pub mixed: Value<'b>,
    pub before: State<'b>,
}

/// The gradients of a [`Step`].
pub(super) struct StepGradients<'b> {
    pub drive: Value<'b>,
    pub mixed: Value<'b>,
    /// What reaches the hidden state without passing through `mixed`.
    pub hidden: Option<Value<'b>>,
    pub memory: Option<Value<'b>>,
}

#[derive(Clone, Copy)]
pub(super) struct Cell {
    pub kind: Kind,
    pub clip: Option<Clip>,
}

impl Cell {
    /// The next state, before any projection.
    pub(super) fn advance(self, step: Step<'_>) -> State<'_> {
        let (hidden, memory) = match self.kind {
            Kind::Relu => (step.mixed.relu(), None),
            Kind::Tanh => (tanh(step.mixed), None),
            Kind::Gru => {
                let Gru { update, new, .. } = Gru::new(step);
                (new + update * (step.before.hidden - new), None)
            }
            Kind::Lstm => {
                let Lstm { output, memory, .. } = Lstm::new(step, self.clip);
                (output * tanh(memory), Some(memory))
            }
        };
        State { hidden, memory }
    }

    /// Takes the gradient of what [`Self::advance`] gave. It computes the gates again, which costs little
    /// beside the products and halves what the forward pass must keep.
    pub(super) fn pull_back<'b>(self, step: Step<'b>, gradient: State<'b>) -> StepGradients<'b> {
        let g = gradient.hidden;
        let of_sum = |mixed, memory| StepGradients { drive: mixed, mixed, hidden: None, memory };
        match self.kind {
            Kind::Relu => of_sum(step.mixed.greater(0.0).select(g, 0.0), None),
            Kind::Tanh => of_sum(g * tanh_slope(tanh(step.mixed)), None),
            Kind::Gru => {
                let Gru { reset, update, new, recalled } = Gru::new(step);
                let d_new = g * (1.0 - update) * tanh_slope(new);
                let d_update = g * (step.before.hidden - new) * sigmoid_slope(update);
                let d_reset = d_new * recalled * sigmoid_slope(reset);
                let [drive, mixed] =
                    [d_new, d_new * reset].map(|last| Value::concat(&[d_reset, d_update, last], 1));
                StepGradients { drive, mixed, hidden: Some(g * update), memory: None }
            }
            Kind::Lstm => {
                let Lstm { input, forget, new, output, unclipped, memory } = Lstm::new(step, self.clip);
                let squashed = tanh(memory);
                let mut d_memory = g * output * tanh_slope(squashed) + memory_of(gradient);
                if self.clip.is_some() {
                    d_memory = memory.equal(unclipped).select(d_memory, 0.0);
                }
                let gates = [
                    d_memory * new * sigmoid_slope(input),
                    d_memory * memory_of(step.before) * sigmoid_slope(forget),
                    d_memory * input * tanh_slope(new),
                    g * squashed * sigmoid_slope(output),
                ];
                of_sum(Value::concat(&gates, 1), Some(d_memory * forget))
            }
        }
    }
}

struct Gru<'b> {
    reset: Value<'b>,
    update: Value<'b>,
    /// The hidden state's part in `new`, before the reset gate.
    recalled: Value<'b>,
    new: Value<'b>,
}

impl<'b> Gru<'b> {
    fn new(step: Step<'b>) -> Self {
        let (drive, mixed) = (gates::<3>(step.drive), gates::<3>(step.mixed));
        let [reset, update] = [0, 1].map(|gate| sigmoid(drive[gate] + mixed[gate]));
        Self { reset, update, recalled: mixed[2], new: tanh(drive[2] + reset * mixed[2]) }
    }
}

struct Lstm<'b> {
    input: Value<'b>,
    forget: Value<'b>,
    new: Value<'b>,
    output: Value<'b>,
    unclipped: Value<'b>,
    memory: Value<'b>,
}

impl<'b> Lstm<'b> {
    fn new(step: Step<'b>, clip: Option<Clip>) -> Self {
        let [input, forget, new, output] = gates(step.mixed);
        let ([input, forget, output], new) = ([input, forget, output].map(sigmoid), tanh(new));
        let unclipped = forget * memory_of(step.before) + input * new;
        let memory = clip.map_or(unclipped, |Clip { lowest, highest, replaces_nan }| {
            let clipped = unclipped.clamp(lowest, highest);
            if replaces_nan { unclipped.equal(unclipped).select(clipped, lowest) } else { clipped }
        });
        Self { input, forget, new, output, unclipped, memory }
    }
}

fn memory_of(state: State<'_>) -> Value<'_> {
    state.memory.expect("an LSTM has a memory")
}

fn gates<const N: usize>(all: Value<'_>) -> [Value<'_>; N] {
    let width = all.dim(1) / N;
    std::array::from_fn(|gate| all.slice_axis(1, gate * width..(gate + 1) * width))
}

fn sigmoid(x: Value<'_>) -> Value<'_> {
    x.unary(UnaryOp::Sigmoid)
}

fn tanh(x: Value<'_>) -> Value<'_> {
    x.unary(UnaryOp::Tanh)
}

fn sigmoid_slope(result: Value<'_>) -> Value<'_> {
    result * (1.0 - result)
}

fn tanh_slope(result: Value<'_>) -> Value<'_> {
    1.0 - result.square()
}
