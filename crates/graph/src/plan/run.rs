//! Running a plan.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use mxrs_core::{Buffer, Expr, Kernel, KernelCall, Launch, Layout, Result, Verdict};
use smallvec::SmallVec;

use super::{Place, Plan};

type Buffers<'a> = SmallVec<[Buffer<'a>; 8]>;

fn addresses(buffer: &Buffer<'_>, bytes: usize) -> Range<usize> {
    let start = buffer.storage.as_ptr() as usize + buffer.start;
    start..start + bytes
}

impl Plan {
    /// The launch's buffers are the plan's inputs and outputs. Outputs may overlap inputs in any way.
    pub fn run(&self, launch: &Launch<'_>) -> Result<()> {
        self.run_watched(launch, None, &mut |_| ())
    }

    /// With `verdicts`, it does not wait to hear what a device makes of the data: ask for those, in order, once the device
    /// has done the work. `after_step` gets each step's origin.
    pub fn run_watched(
        &self,
        launch: &Launch<'_>,
        verdicts: Option<&mut Vec<Verdict>>,
        after_step: &mut dyn FnMut(&Arc<str>),
    ) -> Result<()> {
        // Gluon makes zeroed gradients for every parameter, which inference never touches.
        if self.gives_zeros && launch.outputs.iter().all(|output| output.storage.is_untouched()) {
            return Ok(());
        }
        let mut detours = Vec::new();
        let updated = self.updated_inputs.iter().map(|&input| launch.inputs[input]);
        let results: Buffers<'_> = launch.outputs.iter().copied().chain(updated).collect();

        // A result that would overwrite what a step has yet to read goes elsewhere first.
        for (index, result) in results.iter().enumerate() {
            let bytes = self.result_layouts[index].bytes_reached();
            if self.would_clobber(index, addresses(result, bytes), launch.inputs) {
                detours.push((index, self.backend.allocate(launch.device_id, bytes)?));
            }
        }
        let mut targets: Buffers<'_> = results.iter().copied().collect();
        detours.iter().for_each(|(index, storage)| targets[*index] = Buffer { storage, start: 0 });

        let outcome = self.run_steps(&Launch { outputs: &targets, ..*launch }, verdicts, after_step);
        results.iter().for_each(|result| result.storage.mark_written());
        outcome?;
        detours.iter().try_for_each(|&(index, _)| {
            let copy =
                Launch { inputs: &targets[index..=index], outputs: &results[index..=index], ..*launch };
            self.copy(&self.result_layouts[index], &copy)
        })
    }

    fn would_clobber(&self, result: usize, written: Range<usize>, inputs: &[Buffer<'_>]) -> bool {
        inputs.iter().zip(&self.input_bytes).enumerate().any(|(index, (input, &bytes))| {
            let read = addresses(input, bytes);
            let overlaps = read.start.max(written.start) < read.end.min(written.end);
            overlaps && !self.aliasing.allows(result, index, read.start == written.start)
        })
    }

    fn copy(&self, layout: &Layout, launch: &Launch<'_>) -> Result<()> {
        let (kernel, layouts) = (&Kernel::Map(Expr::copy(layout.dtype)), std::slice::from_ref(layout));
        let call = KernelCall { kernel, inputs: layouts, outputs: layouts, steady_weights: false };
        self.backend.compile(&call)?.executable.run(launch)
    }

    fn run_steps(
        &self,
        launch: &Launch<'_>,
        mut verdicts: Option<&mut Vec<Verdict>>,
        after_step: &mut dyn FnMut(&Arc<str>),
    ) -> Result<()> {
        let derived: Vec<_> =
            self.derived.iter().map(|derived| derived.fetch(self.backend, launch)).collect::<Result<_>>()?;
        let arena = &self.backend.allocate(launch.device_id, self.arena.bytes)?;
        let buffer = |place: &Place| match *place {
            Place::Input(index) => launch.inputs[index],
            Place::Result(index) => launch.outputs[index],
            Place::Temporary(index) => Buffer { storage: arena, start: self.arena.starts[index] },
            Place::Derived(index) => Buffer { storage: &derived[index], start: 0 },
        };
        for step in &self.steps {
            let inputs: Buffers<'_> = step.inputs.iter().map(buffer).collect();
            let outputs: Buffers<'_> = step.outputs.iter().map(buffer).collect();
            let launch = &Launch { inputs: &inputs, outputs: &outputs, ..*launch };
            let blamed = |verdict: Verdict| -> Verdict {
                let origin = step.origin.clone();
                Box::new(move || verdict().map_err(|error| error.within(origin)))
            };
            let timed = step.description.as_ref().map(|description| (description, Instant::now()));
            let outcome = match &mut verdicts {
                Some(verdicts) => {
                    step.executable.start(launch).map(|verdict| verdicts.extend(verdict.map(blamed)))
                }
                None => step.executable.run(launch),
            };
            if let Some((description, start)) = timed {
                log::trace!("{} µs: {description}", start.elapsed().as_micros());
            }
            outcome.map_err(|error| error.within(&step.origin))?;
            after_step(&step.origin);
        }
        Ok(())
    }
}
