//! Runs neighbouring maps and reductions a block of rows at a time, when each row depends on itself alone, as in a
//! softmax or a layer norm. What they hand to each other then stays in the cache, and never reaches memory.

use std::ops::Range;
use std::sync::Mutex;

use mxrs_core::prefetch::{Span, Upcoming};
use mxrs_core::{
    Backend, Buffer, Executable, Kernel, KernelCall, Launch, Layout, Result, Shape, Storage, Term, lock,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Place, Step, View, Work};

/// Fewer blocks than this fit in the cache anyway.
const FEWEST_BLOCKS: usize = 4;
/// A single row may be this many times the preferred size of a block.
const LONGEST_ROW: usize = 8;
/// Each task allocates its own scratch memory, so there are not many more than a large machine has cores.
const MOST_TASKS: usize = 256;

/// Steps that run block by block.
pub(super) struct Blocked {
    pub parts: Vec<Part>,
    rows: usize,
    block_rows: usize,
    scratch_bytes: usize,
}

pub(super) struct Part {
    kernel: Kernel,
    /// How many of the first axes number the rows.
    row_axes: usize,
    /// The inputs, and then the outputs.
    operands: Vec<(Operand, Layout)>,
    inputs: usize,
}

/// Where a part's operand is: in a buffer of the whole step, with so many bytes between rows, or in scratch memory.
#[derive(Clone, Copy)]
enum Operand {
    Input(usize, usize),
    Output(usize, usize),
    Scratch(usize),
}

/// The shape that a map or a reduction runs over, and how many of its first axes can be cut into blocks.
fn extent(step: &Step) -> Option<(&Shape, usize)> {
    let (expr, shape) = match &step.work {
        Work::Kernel(Kernel::Map(expr)) => (expr, &step.outputs[0].layout.shape),
        Work::Kernel(Kernel::Reduce { expr, shape, .. }) => (expr, shape),
        _ => return None,
    };
    let is_free = |axis: usize| {
        shape[axis] == step.outputs[0].layout.shape[axis]
            && expr.terms.iter().all(|(term, _)| *term != Term::Position(axis))
    };
    Some((shape, (0..shape.rank()).take_while(|&axis| is_free(axis)).count()))
}

/// The elements between one row and the next, if the first `axes` axes act as one that does not run backwards.
fn row_stride(layout: &Layout, axes: usize) -> Option<usize> {
    let mut long = (0..axes).rev().filter(|&axis| layout.shape[axis] > 1);
    let inner = long.next()?;
    let (stride, mut span) = (layout.strides[inner], layout.shape[inner] as isize);
    for axis in long {
        if layout.strides[axis] != stride * span {
            return None;
        }
        span *= layout.shape[axis] as isize;
    }
    stride.try_into().ok()
}

/// The layout of the first `rows` rows.
fn first_rows(layout: &Layout, axes: usize, rows: usize) -> Layout {
    let (mut block, stride) = (layout.clone(), row_stride(layout, axes).unwrap_or(0));
    block.shape[..axes].fill(1);
    (block.shape[axes - 1], block.strides[axes - 1]) = (rows, stride as isize);
    block
}

/// How the steps so far use one place.
#[derive(Clone, Copy)]
struct Access {
    /// The bytes between rows, if every view agrees on them and keeps each row inside its own.
    own_rows: Option<usize>,
    is_written: bool,
}

/// Steps that can run on the same blocks.
struct Run {
    rows: usize,
    accesses: FxHashMap<Place, Access>,
    longest_row: usize,
}

impl Run {
    /// How many of the step's first axes number these rows.
    fn row_axes(&self, step: &Step) -> Option<usize> {
        let (shape, free) = extent(step)?;
        (1..=free).find(|&axes| shape[..axes].iter().product::<usize>() == self.rows)
    }

    /// Adds the step, unless a block of it would touch what another block writes, or a little of every cache line.
    fn add(&mut self, step: &Step) -> Option<()> {
        let (axes, mut changed, mut longest) = (self.row_axes(step)?, FxHashMap::default(), self.longest_row);
        let views =
            step.inputs.iter().map(|view| (view, false)).chain(step.outputs.iter().map(|view| (view, true)));
        for (View { place, layout }, writes) in views {
            let (bytes, row) = (row_stride(layout, axes)? * layout.dtype.size(), first_rows(layout, axes, 1));
            let own_rows = (row.bytes_reached() <= bytes).then_some(bytes);
            // The channels of a channels-last image are rows that lie among each other.
            if own_rows.is_none() && bytes > 0 {
                return None;
            }
            let access = match changed.get(place).or(self.accesses.get(place)) {
                Some(&Access { own_rows: earlier, is_written }) => Access {
                    own_rows: own_rows.filter(|_| earlier == own_rows),
                    is_written: is_written || writes,
                },
                None => Access { own_rows, is_written: writes },
            };
            if access.is_written {
                longest = longest.max(access.own_rows?);
            }
            longest = longest.max(row.tensor_type().bytes());
            changed.insert(*place, access);
        }
        self.accesses.extend(changed);
        self.longest_row = longest;
        Some(())
    }
}

/// The longest run around a reduction that starts no earlier than `earliest`, if blocks pay for it.
fn run_around(
    steps: &[Step],
    seed: usize,
    earliest: usize,
    block_bytes: usize,
) -> Option<(Range<usize>, Run)> {
    let (shape, free) =
        extent(&steps[seed]).filter(|_| matches!(steps[seed].work, Work::Kernel(Kernel::Reduce { .. })))?;
    if shape.elements() * steps[seed].outputs[0].layout.dtype.size() < FEWEST_BLOCKS * block_bytes {
        return None;
    }
    let mut run =
        Run { rows: shape[..free].iter().product(), accesses: FxHashMap::default(), longest_row: 1 };
    let after = steps[seed..].iter().map_while(|step| run.add(step)).count();
    let before = steps[earliest..seed].iter().rev().map_while(|step| run.add(step)).count();
    let pays = after > 0
        && before + after > 1
        && run.rows >= FEWEST_BLOCKS
        && run.longest_row <= LONGEST_ROW * block_bytes;
    pays.then_some((seed - before..seed + after, run))
}

pub(super) fn group(steps: Vec<Step>, block_bytes: usize) -> Vec<Step> {
    let (mut runs, mut next) = (Vec::new(), 0);
    for seed in 0..steps.len() {
        if let Some((range, run)) =
            (seed >= next).then(|| run_around(&steps, seed, next, block_bytes)).flatten()
        {
            next = range.end;
            runs.push((range, run));
        }
    }
    if runs.is_empty() {
        return steps;
    }
    let mut lives: FxHashMap<Place, Range<usize>> = FxHashMap::default();
    for (position, step) in steps.iter().enumerate() {
        for view in step.inputs.iter().chain(&step.outputs) {
            lives.entry(view.place).or_insert(position..position).end = position + 1;
        }
    }
    let (mut grouped, mut steps, mut done) = (Vec::new(), steps.into_iter(), 0);
    for (range, run) in runs {
        grouped.extend(steps.by_ref().take(range.start - done));
        let is_private = |place: Place| {
            matches!(place, Place::Temporary(_))
                && range.start <= lives[&place].start
                && lives[&place].end <= range.end
        };
        grouped.push(join(steps.by_ref().take(range.len()).collect(), &run, is_private, block_bytes));
        done = range.end;
    }
    grouped.extend(steps);
    grouped
}

fn join(steps: Vec<Step>, run: &Run, is_private: impl Fn(Place) -> bool, block_bytes: usize) -> Step {
    let block_rows = (block_bytes / run.longest_row).clamp(1, run.rows);
    let mut blocked = Blocked { parts: Vec::new(), rows: run.rows, block_rows, scratch_bytes: 0 };
    let (mut inputs, mut outputs, mut scratch) = (Vec::new(), Vec::new(), FxHashMap::default());
    for step in &steps {
        let (Work::Kernel(kernel), Some(row_axes)) = (&step.work, run.row_axes(step)) else {
            unreachable!("it was added")
        };
        let mut locate = |view: &View| {
            let row_bytes = row_stride(&view.layout, row_axes).unwrap_or(0) * view.layout.dtype.size();
            let operand = if is_private(view.place) {
                Operand::Scratch(*scratch.entry(view.place).or_insert_with(|| {
                    let start = blocked.scratch_bytes;
                    blocked.scratch_bytes += (block_rows * row_bytes).next_multiple_of(64);
                    start
                }))
            } else if run.accesses[&view.place].is_written {
                outputs.push(view.clone());
                Operand::Output(outputs.len() - 1, row_bytes)
            } else {
                inputs.push(view.clone());
                Operand::Input(inputs.len() - 1, row_bytes)
            };
            (operand, view.layout.clone())
        };
        let operands = step.inputs.iter().chain(&step.outputs).map(&mut locate).collect();
        blocked.parts.push(Part { kernel: kernel.clone(), row_axes, operands, inputs: step.inputs.len() });
    }
    Step {
        work: Work::Blocked(blocked),
        inputs,
        outputs,
        steady_weights: false,
        origin: steps[0].origin.clone(),
    }
}

impl Part {
    fn compile(&self, backend: &dyn Backend, rows: usize) -> Result<Box<dyn Executable>> {
        let layouts: Vec<Layout> =
            self.operands.iter().map(|(_, layout)| first_rows(layout, self.row_axes, rows)).collect();
        let mut kernel = self.kernel.clone();
        if let Kernel::Reduce { shape, .. } = &mut kernel {
            shape[..self.row_axes].fill(1);
            shape[self.row_axes - 1] = rows;
        }
        let (inputs, outputs) = layouts.split_at(self.inputs);
        let call = KernelCall { kernel: &kernel, inputs, outputs, steady_weights: false };
        Ok(backend.compile(&call)?.executable)
    }
}

struct Blocks {
    blocked: Blocked,
    backend: &'static dyn Backend,
    /// A kernel for each part, for whole blocks and then for a shorter last one.
    kernels: [Vec<Box<dyn Executable>>; 2],
    /// The operands worth prefetching, each with the bytes before its first element.
    streams: Vec<(Operand, usize)>,
}

impl Blocked {
    pub(super) fn compile(self, backend: &'static dyn Backend) -> Result<Box<dyn Executable>> {
        let compile = |rows: usize| -> Result<Vec<_>> {
            let parts = self.parts.iter().filter(|_| rows > 0);
            parts.map(|part| part.compile(backend, rows)).collect()
        };
        let kernels = [compile(self.block_rows)?, compile(self.rows % self.block_rows)?];
        Ok(Box::new(Blocks { streams: self.streams(), blocked: self, backend, kernels }))
    }

    /// The operands that a block crosses without large gaps.
    fn streams(&self) -> Vec<(Operand, usize)> {
        let is_stream = |part: &Part, operand: Operand, layout: &Layout| match operand {
            Operand::Input(_, row_bytes) | Operand::Output(_, row_bytes) => {
                let row = first_rows(layout, part.row_axes, 1);
                let used = row.tensor_type().bytes().min(row.bytes_reached());
                (1..=2 * used).contains(&row_bytes)
            }
            Operand::Scratch(_) => false,
        };
        let streams = self.parts.iter().flat_map(|part| {
            let operands =
                part.operands.iter().filter(move |(operand, layout)| is_stream(part, *operand, layout));
            operands.map(|(operand, layout)| (*operand, layout.offset * layout.dtype.size()))
        });
        streams.collect()
    }
}

impl Blocks {
    fn run_blocks(&self, blocks: Range<usize>, launch: &Launch<'_>) -> Result<()> {
        let Blocked { parts, rows, block_rows, scratch_bytes } = &self.blocked;
        let scratch = &Storage::allocate(*scratch_bytes)?;
        let locate = |operand: Operand, first: usize| {
            let (whole, row_bytes) = match operand {
                Operand::Input(index, row_bytes) => (launch.inputs[index], row_bytes),
                Operand::Output(index, row_bytes) => (launch.outputs[index], row_bytes),
                Operand::Scratch(start) => (Buffer { storage: scratch, start }, 0),
            };
            Buffer { start: whole.start + first * row_bytes, ..whole }
        };
        for first in blocks.map(|block| block * block_rows) {
            let (mut upcoming, next) = (Upcoming::default(), first + block_rows);
            for &(operand, offset) in self.streams.iter().filter(|_| next < *rows) {
                // This block's results are written last, so there is still time to fetch them.
                let first = if matches!(operand, Operand::Output(..)) { first } else { next };
                let [start, end] = [first, (first + block_rows).min(*rows)].map(|row| locate(operand, row));
                let bytes = end.start - start.start;
                upcoming.add(Span { start: start.storage.as_ptr().addr() + start.start + offset, bytes });
            }
            for (part, kernel) in parts.iter().zip(&self.kernels[usize::from(next > *rows)]) {
                let buffers: SmallVec<[Buffer<'_>; 8]> =
                    part.operands.iter().map(|&(operand, _)| locate(operand, first)).collect();
                let (inputs, outputs) = buffers.split_at(part.inputs);
                kernel.run_block(&Launch { inputs, outputs, ..*launch }, &mut upcoming)?;
            }
        }
        Ok(())
    }
}

impl Executable for Blocks {
    fn run(&self, launch: &Launch<'_>) -> Result<()> {
        let (blocks, outcome) = (self.blocked.rows.div_ceil(self.blocked.block_rows), Mutex::new(Ok(())));
        let per_task = blocks.div_ceil(MOST_TASKS);
        self.backend.for_each(blocks.div_ceil(per_task), &|task| {
            if let Err(error) = self.run_blocks(task * per_task..blocks.min((task + 1) * per_task), launch) {
                *lock(&outcome) = Err(error);
            }
        });
        lock(&outcome).clone()
    }
}
