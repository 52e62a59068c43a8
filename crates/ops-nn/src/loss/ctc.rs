//! Connectionist temporal classification: the forward recursion over alignments, unrolled over time.
//!
//! An alignment walks through *states*: the labels, with a blank before each and after the last.

use mxrs_core::prelude::*;

use crate::sequence::{check_unrolling, step_numbers};
use crate::softmax::log_softmax;

/// Stands for the logarithm of zero, whose differences would be NaN.
const IMPOSSIBLE: f64 = -1e30;
/// The most states that an alignment advances in one step.
const LONGEST_MOVE: usize = 2;

#[derive(Choice, PartialEq)]
enum Blank {
    First,
    Last,
}

/// The negative log-likelihood of each sequence of labels, summed over all its alignments with the data.
///
/// `data` holds scores before the softmax, with shape (time, batch, classes), and `label` has shape (batch,
/// length). A sequence that is too short for its labels has loss zero.
#[derive(Params)]
struct CtcLoss {
    /// Take an input with the number of time steps of each sequence.
    #[param(default = false)]
    use_data_lengths: bool,
    /// Take an input with the number of labels of each sequence; otherwise they end where the padding starts.
    #[param(default = false)]
    use_label_lengths: bool,
    /// Which class is the blank. Labels are padded with 0 if it is the first, and with -1 if it is the last.
    #[param(default = "first")]
    blank_label: Blank,
}

impl CtcLoss {
    /// The class of each state, and as a column the number of labels.
    fn states<'b>(&self, call: &Call<'b, '_>) -> (Value<'b>, Value<'b>) {
        let (given, classes) = (call.inputs[1].cast(DType::I64), call.inputs[0].dim(2) as f64);
        let (blank, padding) =
            if self.blank_label == Blank::First { (0.0, 0.0) } else { (classes - 1.0, -1.0) };
        let (batch, longest) = (given.dim(0), given.dim(1));
        // One more column, so that every sequence ends in padding, and its last blank has a place.
        let labels = Value::concat(&[given, call.full(padding, &TensorType::new(DType::I64, [batch, 1]))], 1);
        let places = call.positions(&labels.shape(), 1);
        let counts = match call.inputs.last().filter(|_| self.use_label_lengths) {
            Some(lengths) => {
                bounded(lengths.expand(1), longest, "label_lengths must be from 0 to the label's")
            }
            None => labels.equal(padding).select(places, longest as f64).reduce(ReduceOp::Min, &[1]),
        };
        let labels = places.less(counts).select(labels, blank);
        let labels =
            bounded(labels, classes as usize - 1, "each label must be the number of a class").expand(2);
        (Value::concat(&[labels.filled(blank), labels], 2).as_matrix(1), counts)
    }
}

/// As `I64`, with a deferred error if any is outside `0..=highest`.
fn bounded<'b>(numbers: Value<'b>, highest: usize, message: &'static str) -> Value<'b> {
    let numbers = numbers.cast(DType::I64);
    let clamped = numbers.clamp(0.0, highest as f64);
    clamped.checked(clamped.equal(numbers), ErrorKind::Mxnet, message)
}

/// Puts columns in front, so that every state has all its predecessors.
fn with_margin(rows: Value<'_>, filling: f64) -> Value<'_> {
    let margin = TensorType::new(rows.dtype(), [rows.dim(0), LONGEST_MOVE]);
    Value::concat(&[rows.builder().full(filling, &margin), rows], 1)
}

/// For each state, the column of a matrix with a margin that lies `distance` before it.
fn predecessors(rows: Value<'_>, distance: usize) -> Value<'_> {
    rows.slice_axis(1, LONGEST_MOVE - distance..rows.dim(1) - distance)
}

fn log_sum_exp<'b>(first: Value<'b>, others: &[Value<'b>]) -> Value<'b> {
    let largest = others.iter().fold(first, |largest, &term| largest.maximum(term)).stop_gradient();
    largest + others.iter().fold((first - largest).exp(), |sum, &term| sum + (term - largest).exp()).log()
}

impl Operator for CtcLoss {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.drop_input_if(!self.use_data_lengths, "data_lengths");
        ports.drop_input_if(!self.use_label_lengths, "label_lengths");
        ports.outputs = Ports::numbered("output", 2)?;
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.same_dtype([In(0), Out(0), Out(1)])?;
        facts.require_float(In(0))?;
        facts.set_rank(In(0), 3)?;
        facts.same_shape([In(0), Out(1)])?;
        let [steps, batch, classes] = [0, 1, 2].map(|axis| facts.dim(In(0), axis));
        facts.set_shape(In(1), [batch, None])?;
        facts.inputs().skip(2).chain([Out(0)]).try_for_each(|slot| facts.set_shape(slot, [batch]))?;
        ensure!(classes != Some(0), "input 'data' must have at least one class");
        if let (Some(steps), Some(labels)) = (steps, facts.dim(In(1), 1)) {
            ensure!(
                labels <= steps,
                "input 'label' has length {labels}, but the data has only {steps} steps"
            );
        }
        check_unrolling(steps.unwrap_or(0))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let ([data], (states, counts)) = (call.take(), self.states(call));
        let (mut scores, steps) = (data.widen(), data.dim(0));
        let is_inside = self.use_data_lengths.then(|| {
            let lengths =
                bounded(call.inputs[2], steps, "data_lengths must be from 0 to the number of steps");
            step_numbers(data, 0).less(lengths.along(1, 3)).cast(scores.dtype())
        });
        scores = is_inside.map_or(scores, |is_inside| is_inside.select(scores, 0.0));
        let emissions = log_softmax(scores, 2).gather(2, states.expand(0)).maximum(IMPOSSIBLE);
        // A blank may be skipped only between two different labels.
        let may_skip = states.not_equal(predecessors(with_margin(states, -1.0), 2)).cast(scores.dtype());

        let is_start = call.positions(&states.shape(), 1).equal(0.0);
        let mut reached = with_margin(is_start.select(may_skip.filled(0.0), IMPOSSIBLE), IMPOSSIBLE);
        for time in 0..steps {
            let now = |all: Value<'b>| all.slice_axis(0, time..time + 1).as_matrix(2);
            let [stay, advance, skip] = [0, 1, 2].map(|distance| predecessors(reached, distance));
            let next = log_sum_exp(stay, &[advance, may_skip.select(skip, IMPOSSIBLE)]) + now(emissions);
            reached = with_margin(is_inside.map_or(next, |all| now(all).select(next, stay)), IMPOSSIBLE);
        }

        let [at_blank, at_label] = [0, 1].map(|back| predecessors(reached, back).gather(1, counts * 2.0));
        let likelihood = log_sum_exp(at_blank, &[at_label]).flatten();
        let loss = likelihood.less(IMPOSSIBLE / 2.0).select(likelihood.filled(0.0), -likelihood);
        // The hidden output is where MXNet keeps the gradient between the passes; graphs count it.
        Ok(values![loss.cast(data.dtype()), data.filled(0.0)])
    }
}

pub(super) fn rows() -> Vec<OpDef> {
    vec![OpDef::of::<CtcLoss>("CTCLoss", &["data", "label", "data_lengths", "label_lengths"])]
}
