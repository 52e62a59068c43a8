//! The fused recurrent network, unrolled over time.

mod cell;
mod parameters;
mod recurrence;

use mxrs_core::prelude::*;

use self::cell::{Cell, Clip, Kind, State};
use self::parameters::{Sizes, Weights};
use self::recurrence::Recurrence;
use crate::sequence::{check_unrolling, checked_lengths, step_numbers};

/// Runs a stack of recurrent layers over data of shape (time, batch, features).
///
/// `state`, and an LSTM's `state_cell`, have shape (layers * directions, batch, width). `parameters` is one
/// vector: for each layer and direction the input, recurrent and projection weights, and then for each the
/// input and recurrent biases. An LSTM's gates are ordered input, forget, cell, output; a GRU's reset,
/// update, new.
#[derive(Params)]
struct Rnn {
    /// The width of each layer's state.
    state_size: usize,
    /// The number of layers.
    num_layers: usize,
    /// Also run each layer from the last step to the first, and join the two outputs.
    #[param(default = false)]
    bidirectional: bool,
    /// The kind of cell.
    mode: Kind,
    /// The share of each layer's outputs, but for the last layer's, to drop in training.
    #[param(default = 0)]
    p: f64,
    /// Also give the final states.
    #[param(default = false)]
    state_outputs: bool,
    /// The width to which an LSTM projects its output.
    projection_size: Option<usize>,
    /// The lower bound of an LSTM's cell state; it needs the upper bound too.
    lstm_state_clip_min: Option<f64>,
    /// The upper bound of an LSTM's cell state.
    lstm_state_clip_max: Option<f64>,
    /// When clipping, replace NaN with the lower bound.
    #[param(default = false)]
    lstm_state_clip_nan: bool,
    /// Take each sequence's length as a last input. After its end the states stay, and the output is zero.
    #[param(default = false)]
    use_sequence_length: bool,
}

impl Rnn {
    fn sizes(&self) -> Sizes {
        Sizes {
            layers: self.num_layers,
            directions: if self.bidirectional { 2 } else { 1 },
            gates: self.mode.gates(),
            state: self.state_size,
            projection: self.projection_size,
        }
    }

    fn clip(&self) -> Result<Option<Clip>> {
        match (self.lstm_state_clip_min, self.lstm_state_clip_max) {
            (None, None) => Ok(None),
            (Some(lowest), Some(highest)) if lowest <= highest => {
                Ok(Some(Clip { lowest, highest, replaces_nan: self.lstm_state_clip_nan }))
            }
            _ => bail!("lstm_state_clip_min and lstm_state_clip_max must both be given, and be in order"),
        }
    }

    /// How many of the inputs are states.
    fn states(&self) -> usize {
        if self.mode == Kind::Lstm { 2 } else { 1 }
    }

    fn dropped<'b>(&self, call: &Call<'b, '_>, x: Value<'b>) -> Value<'b> {
        if self.p == 0.0 || !call.mode.training {
            return x;
        }
        let is_kept = call.random(Distribution::Uniform, &x.tensor_type()).greater_equal(self.p);
        x * (is_kept * if self.p < 1.0 { 1.0 / (1.0 - self.p) } else { 0.0 })
    }
}

impl Operator for Rnn {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        self.sizes().check()?;
        ensure!((0.0..=1.0).contains(&self.p), "p is {}, but must be between 0 and 1", self.p);
        let needs_lstm = self.clip()?.is_some() || self.projection_size.is_some();
        ensure!(self.mode == Kind::Lstm || !needs_lstm, "projection and state clipping need mode 'lstm'");
        ports.drop_input_if(self.mode != Kind::Lstm, "state_cell");
        ports.drop_input_if(!self.use_sequence_length, "sequence_length");
        if self.state_outputs {
            let names = ["output", "state_output", "statecell_output"];
            ports.set_outputs(names.into_iter().take(1 + self.states()));
        }
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        let (sizes, lengths) = (self.sizes(), In(2 + self.states()));
        facts.same_dtype(facts.all().filter(|&slot| slot != lengths))?;
        facts.require_float(In(0))?;
        facts.set_rank(In(0), 3)?;
        let [steps, batch, features] = [0, 1, 2].map(|axis| facts.dim(In(0), axis));
        check_unrolling(steps.unwrap_or(1).max(1).saturating_mul(sizes.runs()))?;
        facts.set_shape(In(1), [features.map(|features| sizes.parameters(features))])?;
        facts.set_shape(Out(0), [steps, batch, Some(sizes.directions * sizes.output())])?;
        for (state, width) in [sizes.output(), sizes.state].into_iter().take(self.states()).enumerate() {
            facts.set_shape(In(2 + state), [Some(sizes.runs()), batch, Some(width)])?;
            if self.state_outputs {
                facts.same_shape([In(2 + state), Out(1 + state)])?;
            }
        }
        if self.use_sequence_length {
            facts.set_shape(lengths, [batch])?;
            facts.dtype(In(0)).map_or(Ok(()), |dtype| facts.default_dtype(lengths, dtype))?;
        }
        Ok(())
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let ([data, parameters, hidden], sizes) = (call.take().map(Value::widen), self.sizes());
        let memory = (self.mode == Kind::Lstm).then(|| call.inputs[3].widen());
        let cell = Cell { kind: self.mode, clip: self.clip()? };
        let is_inside = call.inputs.get(2 + self.states()).map(|lengths| {
            let lengths = checked_lengths(lengths.cast(DType::I64), data.dim(0));
            step_numbers(data, 0).less(lengths.along(1, 3)).cast(data.dtype())
        });
        let masked = |x: Value<'b>| is_inside.map_or(x, |is_inside| is_inside.select(x, 0.0));

        let weights = Weights::split(parameters, sizes, data.dim(2));
        let (mut x, mut finals) = (masked(data), Vec::new());
        for (layer, weights) in weights.chunks(sizes.directions).enumerate() {
            let input = if layer == 0 { x } else { self.dropped(call, x) };
            let mut outputs = Vec::new();
            for (direction, weights) in weights.iter().enumerate() {
                let run = finals.len();
                let own = |states: Value<'b>| states.slice_axis(0, run..run + 1).as_matrix(2);
                let first = State { hidden: own(hidden), memory: memory.map(own) };
                let recurrence = Recurrence { cell, steps: data.dim(0), is_reversed: direction == 1 };
                let (output, last) = recurrence.run(input, weights, first, is_inside);
                outputs.push(masked(output));
                finals.push(last);
            }
            x = if let [only] = outputs[..] { only } else { Value::concat(&outputs, 2) };
        }

        let hiddens: Vec<_> = finals.iter().map(|state| state.hidden).collect();
        let memories: Vec<_> = finals.iter().filter_map(|state| state.memory).collect();
        let states = [hiddens, memories].into_iter().take(call.outputs.len() - 1);
        let outputs = [x].into_iter().chain(states.map(|parts| Value::concat(&parts, 0))).zip(call.outputs);
        Ok(outputs.map(|(output, ty)| output.cast(ty.dtype).reshape(ty.shape.clone())).collect())
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        OpDef::of::<Rnn>("RNN", &["data", "parameters", "state", "state_cell", "sequence_length"]),
        OpDef::of::<parameters::Concat>("_rnn_param_concat", &["data"]).variadic(Some("num_args")),
    ]
}
