//! Batches of sequences, padded to one length. Time and batch are the first two axes, in either order.

use mxrs_core::prelude::*;

use crate::spatial::require_axes;

/// Which axis is time, and whether a second input holds the lengths.
#[derive(Params)]
struct Sequences {
    /// Take a second input with the length of each sequence; otherwise all have the full length.
    #[param(default = false)]
    use_sequence_length: bool,
    /// The axis of time, 0 or 1; the other is the batch.
    #[param(default = 0)]
    axis: usize,
}

impl Sequences {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ensure!(self.axis < 2, "axis is {}, but must be 0 or 1", self.axis);
        ports.drop_input_if(!self.use_sequence_length, "sequence_length");
        Ok(())
    }

    /// Gives the data's shape.
    fn infer(&self, facts: &mut Facts<'_>) -> Result<Option<Dims>> {
        facts.same_dtype([In(0), Out(0)])?;
        if let Some(dtype) = facts.dtype(In(0)).filter(|_| self.use_sequence_length) {
            facts.default_dtype(In(1), dtype)?;
        }
        let Some(dims) = facts.dims(In(0)) else { return Ok(None) };
        require_axes(facts, 2)?;
        if self.use_sequence_length {
            facts.set_shape(In(1), [dims[1 - self.axis]])?;
        }
        Ok(Some(dims))
    }

    /// The lengths as `I64`, along the data's batch axis.
    fn lengths<'b>(&self, call: &Call<'b, '_>) -> Option<Value<'b>> {
        Some(call.inputs.get(1)?.cast(DType::I64).along(1 - self.axis, call.inputs[0].rank()))
    }
}

/// `I64` lengths, with a deferred error if any is negative or longer than the data.
pub(crate) fn checked_lengths(lengths: Value<'_>, steps: usize) -> Value<'_> {
    let fits = lengths.clamp(0.0, steps as f64).equal(lengths);
    lengths.checked(fits, ErrorKind::Mxnet, "sequence_length must be from 0 to the number of time steps")
}

/// Refuses a loop over time that would make an unreasonably long plan.
pub(crate) fn check_unrolling(steps: usize) -> Result<()> {
    const MOST_STEPS: usize = 1 << 18;
    ensure!(steps <= MOST_STEPS, "it would take {steps} steps in turn, but can take at most {MOST_STEPS}");
    Ok(())
}

/// Each step's number, in a shape that broadcasts over the data.
pub(crate) fn step_numbers(data: Value<'_>, time: usize) -> Value<'_> {
    data.builder().positions(&[data.dim(time)].into(), 0).along(time, data.rank())
}

/// Replaces what follows the end of each sequence with `value`.
#[derive(Params)]
struct SequenceMask {
    /// Take a second input with the length of each sequence; otherwise nothing is replaced.
    #[param(default = false)]
    use_sequence_length: bool,
    /// What to put after the end.
    #[param(default = 0)]
    value: Scalar,
    /// The axis of time, 0 or 1; the other is the batch.
    #[param(default = 0)]
    axis: usize,
}

impl SequenceMask {
    fn sequences(&self) -> Sequences {
        Sequences { use_sequence_length: self.use_sequence_length, axis: self.axis }
    }
}

impl Operator for SequenceMask {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        self.sequences().configure(ports)
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.same_shape([In(0), Out(0)])?;
        self.sequences().infer(facts).map(drop)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [x] = call.take();
        let Some(lengths) = self.sequences().lengths(call) else { return Ok(values![x]) };
        let is_inside = step_numbers(x, self.axis).less(lengths).cast(x.dtype());
        Ok(values![is_inside.select(x, call.scalar(self.value, x.dtype()))])
    }
}

/// The last element of each sequence.
#[derive(Params)]
struct SequenceLast {
    #[param(flatten)]
    sequences: Sequences,
}

impl Operator for SequenceLast {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        self.sequences.configure(ports)
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        let Some(mut dims) = self.sequences.infer(facts)? else { return Ok(()) };
        ensure!(dims.remove(self.sequences.axis) != Some(0), "input 'data' has no time steps");
        facts.set_shape(Out(0), dims)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let ([x], time) = (call.take(), self.sequences.axis);
        let steps = x.dim(time);
        let last = self.sequences.lengths(call).map_or(x.slice_axis(time, steps - 1..steps), |lengths| {
            let bounded = lengths.clamp(1.0, steps as f64);
            let message = "sequence_length must be from 1 to the number of time steps";
            x.gather(time, (bounded - 1.0).checked(bounded.equal(lengths), ErrorKind::Mxnet, message))
        });
        Ok(values![last.reshape(call.output().shape.clone())])
    }
}

/// Reverses each sequence, and leaves what follows its end in place.
#[derive(Params)]
struct SequenceReverse {
    #[param(flatten)]
    sequences: Sequences,
}

impl Operator for SequenceReverse {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        self.sequences.configure(ports)
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.same_shape([In(0), Out(0)])?;
        self.sequences.infer(facts).map(drop)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let ([x], time) = (call.take(), self.sequences.axis);
        let Some(lengths) = self.sequences.lengths(call) else { return Ok(values![x.reverse(time)]) };
        let (lengths, steps) = (checked_lengths(lengths, x.dim(time)), step_numbers(x, time));
        Ok(values![x.gather(time, steps.less(lengths).select(lengths - 1.0 - steps, steps))])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    const INPUTS: &[&str] = &["data", "sequence_length"];
    vec![
        OpDef::of::<SequenceMask>("SequenceMask", INPUTS),
        OpDef::of::<SequenceLast>("SequenceLast", INPUTS),
        OpDef::of::<SequenceReverse>("SequenceReverse", INPUTS),
    ]
}
