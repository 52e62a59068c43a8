//! When a result may be written straight into memory that is also an input, as in `a += b`.

use mxrs_core::Kernel;

use super::{Place, Step, View, Work};

pub(super) struct Aliasing {
    /// For each input, the last step that reads it.
    last_reads: Vec<Option<usize>>,
    /// For each result, the first step that writes it, and the inputs that this step can overwrite as it goes.
    first_writes: Vec<Option<(usize, Vec<usize>)>>,
}

/// Whether the step reads `input` only at the very positions where it writes `output`.
pub(super) fn works_in_place(step: &Step, input: Place, output: &View) -> bool {
    let coincides = |view: &View| {
        let (read, written) = (&view.layout, &output.layout);
        read.dtype == written.dtype && read.offset == written.offset && read.strides_like(written)
    };
    matches!(step.work, Work::Kernel(Kernel::Map(_)))
        && step.inputs.iter().filter(|view| view.place == input).all(coincides)
}

impl Aliasing {
    pub(super) fn of(steps: &[Step], inputs: usize, results: usize) -> Self {
        let (mut last_reads, mut first_writes) = (vec![None; inputs], vec![None; results]);
        for (position, step) in steps.iter().enumerate() {
            let read = step.inputs.iter().filter_map(|view| match view.place {
                Place::Input(index) => Some(index),
                _ => None,
            });
            read.clone().for_each(|input| last_reads[input] = Some(position));
            for output in &step.outputs {
                if let Place::Result(index) = output.place {
                    let in_place =
                        read.clone().filter(|&input| works_in_place(step, Place::Input(input), output));
                    first_writes[index].get_or_insert_with(|| (position, in_place.collect()));
                }
            }
        }
        Self { last_reads, first_writes }
    }

    pub(super) fn reads(&self, input: usize) -> bool {
        self.last_reads[input].is_some()
    }

    /// Whether the result may overlap the input.
    pub(super) fn allows(&self, result: usize, input: usize, same_start: bool) -> bool {
        match (self.last_reads[input], &self.first_writes[result]) {
            (Some(read), Some((written, in_place))) => {
                read < *written || (read == *written && same_start && in_place.contains(&input))
            }
            _ => true,
        }
    }
}
