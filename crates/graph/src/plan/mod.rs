//! Plans: programs made ready to run on one back end.
//!
//! [`Plan::new`] is the pipeline: fold what follows a product into its epilogue, leave out pixels that nobody reads,
//! decide which values are stored, choose their layouts while writing steps, merge neighbouring maps, group steps
//! that can run in blocks of rows, pack weights that several products share, place the temporaries in one arena, and
//! compile each step.

mod aliasing;
mod blocks;
mod bytes;
mod epilogue;
mod fusion;
mod halves;
mod memory;
mod merge;
mod packing;
mod run;
mod schedule;
mod steady;
mod thinning;

use std::fmt;
use std::sync::Arc;

use mxrs_core::{Backend, Compiled, Executable, Kernel, KernelCall, Layout, Prim, Program, Result, Term};
use smallvec::SmallVec;

use self::aliasing::Aliasing;
use self::memory::Arena;
use self::steady::Derived;
pub use self::steady::{Steady, SteadyCache};
use crate::extract::stripped;

/// A buffer of the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Place {
    Input(usize),
    /// An output, or beyond those an updated input.
    Result(usize),
    Temporary(usize),
    /// Something computed from steady inputs. While steps are being written the number is its value in the
    /// program; afterwards, its position in [`Plan::derived`].
    Derived(usize),
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct View {
    place: Place,
    layout: Layout,
}

enum Work {
    Kernel(Kernel),
    Blocked(blocks::Blocked),
    /// With what the log calls it.
    Compiled(&'static str, Box<dyn Executable>),
}

struct Step {
    work: Work,
    inputs: Vec<View>,
    outputs: Vec<View>,
    steady_weights: bool,
    origin: Arc<str>,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.work {
            Work::Compiled(name, _) => f.write_str(name),
            Work::Blocked(blocked) => write!(f, "{} steps in blocks of rows", blocked.parts.len()),
            Work::Kernel(Kernel::Map(expr)) => write!(f, "Map of {} terms", expr.terms.len()),
            Work::Kernel(Kernel::Reduce { op, expr, .. }) => {
                write!(f, "{op:?} of {} terms", expr.terms.len())
            }
            Work::Kernel(Kernel::Conv(conv, epilogue)) => write!(f, "Conv {:?} {epilogue:?}", conv.role),
            Work::Kernel(Kernel::Pool(pool)) => write!(f, "Pool {:?}", pool.role),
            Work::Kernel(kernel) => write!(f, "{kernel:?}"),
        }?;
        let describe = |views: &[View]| {
            let each =
                |View { place, layout }: &View| format!("{place:?} {} by {:?}", layout.shape, layout.strides);
            views.iter().map(each).collect::<Vec<_>>().join(", ")
        };
        write!(f, ", for {}: {} -> {}", self.origin, describe(&self.inputs), describe(&self.outputs))
    }
}

struct CompiledStep {
    executable: Box<dyn Executable>,
    inputs: SmallVec<[Place; 4]>,
    outputs: SmallVec<[Place; 1]>,
    origin: Arc<str>,
    /// Present if the log wants the time of each run.
    description: Option<Box<str>>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct PlanOptions<'a> {
    /// Inputs without a layout here are row-major.
    pub input_layouts: &'a [Option<Layout>],
    /// How many of the last outputs only another plan reads, so that they may have any dense layout.
    pub private_outputs: usize,
    pub steady: Option<&'a Steady>,
}

pub struct Plan {
    backend: &'static dyn Backend,
    steps: Vec<CompiledStep>,
    derived: Vec<Arc<Derived>>,
    arena: Arena,
    aliasing: Aliasing,
    input_bytes: Vec<usize>,
    /// Of the outputs, then of the updates.
    result_layouts: Vec<Layout>,
    updated_inputs: Vec<usize>,
    draws_random: bool,
    gives_zeros: bool,
    only_copies: bool,
    name: Arc<str>,
}

impl Plan {
    pub(crate) fn new(
        program: &Program,
        backend: &'static dyn Backend,
        options: PlanOptions<'_>,
    ) -> Result<Self> {
        let program =
            if backend.takes_halves() { stripped(program) } else { halves::widened(stripped(program)) };
        let program = if backend.takes_bytes() { bytes::narrowed(program) } else { program };
        let program = thinning::thinned(stripped(&epilogue::fold(program)));
        let mut schedule = schedule::write_steps(&program, options);
        let mut steps = merge::merge_maps(schedule.steps);
        if let Some(block_bytes) = backend.block_bytes() {
            steps = blocks::group(steps, block_bytes);
        }
        let steps = packing::share(steps, &mut schedule.temporary_bytes, backend)?;
        log::debug!(
            "a plan of {} steps{}",
            steps.len(),
            steps.iter().map(|step| format!("\n{step}")).collect::<String>()
        );
        // Compiling for an absurd size can itself take for ever.
        let result_bytes = schedule.result_layouts.iter().map(Layout::bytes_reached);
        result_bytes
            .chain(schedule.temporary_bytes.iter().copied())
            .try_for_each(|bytes| backend.check_possible(bytes))?;
        let mut derived = steady::Deriver::new(&program, backend, options.steady);
        Ok(Self {
            backend,
            name: name_of(&steps),
            gives_zeros: program.updates.is_empty() && only_writes_zeros(&steps),
            only_copies: program.inputs.len() == 1
                && program.outputs == program.inputs
                && program.updates.is_empty()
                && options.input_layouts.iter().all(Option::is_none),
            arena: Arena::place(&steps, &schedule.temporary_bytes)?,
            aliasing: Aliasing::of(&steps, program.inputs.len(), schedule.result_layouts.len()),
            steps: steps
                .into_iter()
                .map(|step| compile(step, backend, &mut derived))
                .collect::<Result<_>>()?,
            derived: derived.finish(),
            input_bytes: program.inputs.iter().map(|&input| program.tensor_type(input).bytes()).collect(),
            result_layouts: schedule.result_layouts,
            updated_inputs: program.updates.iter().map(|&(input, _)| input).collect(),
            draws_random: program.instrs.iter().any(|instr| matches!(instr.prim, Prim::Random(_))),
        })
    }

    /// The operators that it comes from.
    pub fn name(&self) -> &Arc<str> {
        &self.name
    }

    pub fn output_layouts(&self) -> &[Layout] {
        &self.result_layouts[..self.result_layouts.len() - self.updated_inputs.len()]
    }

    /// The inputs that the plan writes.
    pub fn updated_inputs(&self) -> &[usize] {
        &self.updated_inputs
    }

    /// Whether any step reads this input.
    pub(crate) fn reads(&self, input: usize) -> bool {
        self.aliasing.reads(input)
    }

    pub fn draws_random(&self) -> bool {
        self.draws_random
    }

    /// Whether its one output has the very bytes of its one input.
    pub fn only_copies(&self) -> bool {
        self.only_copies
    }

    /// Whether [`Self::run_watched`] gives any verdicts.
    pub fn gives_verdicts(&self) -> bool {
        self.steps.iter().any(|step| step.executable.gives_verdict())
    }

    /// Whether running it waits for a device.
    pub fn visits_host(&self) -> bool {
        self.steps.iter().any(|step| step.executable.visits_host())
    }
}

fn only_writes_zeros(steps: &[Step]) -> bool {
    let [Step { work: Work::Kernel(Kernel::Map(expr)), .. }] = steps else { return false };
    matches!(expr.terms[..], [(Term::Constant(number), _)] if number.to_f64().to_bits() == 0)
}

fn name_of(steps: &[Step]) -> Arc<str> {
    let mut origins = steps.iter().map(|step| &step.origin).filter(|origin| !origin.is_empty());
    match (origins.next(), origins.next_back()) {
        (Some(first), Some(last)) if first != last => format!("the graph from {first} to {last}").into(),
        (first, _) => first.cloned().unwrap_or_default(),
    }
}

fn compile(
    step: Step,
    backend: &'static dyn Backend,
    deriver: &mut steady::Deriver<'_>,
) -> Result<CompiledStep> {
    let layouts = |views: &[View]| views.iter().map(|view| view.layout.clone()).collect::<Vec<_>>();
    let (inputs, outputs) = (&layouts(&step.inputs), &layouts(&step.outputs));
    let description = log::log_enabled!(log::Level::Trace).then(|| step.to_string().into());
    let compiled = match step.work {
        Work::Kernel(kernel) => backend.compile(&KernelCall {
            kernel: &kernel,
            inputs,
            outputs,
            steady_weights: step.steady_weights,
        }),
        Work::Compiled(_, executable) => Ok(Compiled { executable, packer: None }),
        Work::Blocked(blocked) => {
            blocked.compile(backend).map(|executable| Compiled { executable, packer: None })
        }
    };
    let mut compiled = compiled.map_err(|error| error.within(&step.origin))?;
    let place_of = |(index, view): (usize, &View)| match (compiled.packer.take_if(|_| index == 1), view.place)
    {
        (None, Place::Input(_) | Place::Result(_) | Place::Temporary(_)) => Ok(view.place),
        (packer, _) => deriver.derive(view, packer).map(Place::Derived),
    };
    Ok(CompiledStep {
        inputs: step.inputs.iter().enumerate().map(place_of).collect::<Result<_>>()?,
        outputs: step.outputs.iter().map(|view| view.place).collect(),
        executable: compiled.executable,
        origin: step.origin,
        description,
    })
}
