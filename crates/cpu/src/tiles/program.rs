//! An expression as a list of instructions whose registers are tiles.
//!
//! Instructions are grouped in stages by how their values vary, and a stage runs again only when the walk has
//! moved along an axis that it depends on. So constants are made once, and so is a per-channel factor.

use mxrs_core::prefetch::{Span, Upcoming};
use mxrs_core::{DType, Expr, Layout, Number, Term};

use super::FETCHED_PER_COST;
use super::block::{Mover, Plane, Steps};
use super::dataflow::{Action, Dataflow, Value, ValueId, Variation};
use super::grid::{Cursor, Extent, Grid, Loops, START};
use super::operands::Operands;
use crate::isa::Isa;
use crate::routines::{LONGEST_TURN, Source};

/// The bytes of a register that holds one number.
const CELL: usize = 8;

/// What becomes of one result of the expression.
#[derive(Clone, Copy)]
pub enum Destination {
    /// The caller stores it, in this dtype. The program may instead write it straight to a dense operand.
    Store { dtype: DType, dense_operand: Option<usize> },
    /// The caller reads it as a dense tile of this dtype.
    Tile(DType),
}

#[derive(Clone, Copy)]
enum Home {
    /// So many bytes into the scratch memory.
    Register(usize),
    Operand(usize),
}

#[derive(Clone, Copy)]
struct Place {
    home: Home,
    splat: bool,
    size: usize,
    lookahead: isize,
    period: usize,
}

impl Place {
    const UNUSED: Self = Self { home: Home::Register(0), splat: true, size: 0, lookahead: 0, period: 0 };

    #[inline(always)]
    fn address(self, scratch: *mut u8, operands: &[*mut u8]) -> *mut u8 {
        match self.home {
            Home::Register(offset) => scratch.wrapping_add(offset),
            Home::Operand(operand) => operands[operand],
        }
    }

    #[inline(always)]
    fn source(self, scratch: *mut u8, operands: &[*mut u8]) -> Source {
        let Self { splat, lookahead, period, .. } = self;
        Source { start: self.address(scratch, operands), splat, lookahead, period }
    }

    #[inline(always)]
    fn plane(self, scratch: *mut u8, cursor: &Cursor<'_>) -> Plane {
        let steps =
            if self.splat { Steps::default() } else { Steps::dense(cursor.extent.columns, self.size) };
        Plane { start: self.address(scratch, cursor.addresses()), steps }
    }
}

struct Instruction {
    action: Action,
    dtype: DType,
    target: Place,
    sources: [Place; 3],
}

struct Stage {
    variation: Variation,
    outdated_by: Loops,
    instructions: Vec<Instruction>,
}

pub struct Program {
    isa: Isa,
    stages: Vec<Stage>,
    results: Vec<Place>,
    tile_rows: usize,
    /// A whole number of cache lines.
    pub scratch_bytes: usize,
    /// For each element, in the units of [`super::TASK_COST`].
    pub cost: usize,
}

impl Program {
    /// How many elements a tile may have, for the registers to stay in the first-level cache.
    pub fn tile_capacity(expr: &Expr) -> usize {
        let is_wide = expr.terms.iter().any(|(_, dtype)| dtype.arithmetic() != DType::F32);
        let tiles =
            expr.terms.iter().filter(|(term, _)| !matches!(term, Term::Constant(_) | Term::Scalar(_)));
        if is_wide || tiles.count() > 8 { 1024 } else { 2048 }
    }

    pub fn new(
        isa: Isa,
        expr: &Expr,
        inputs: &[Layout],
        operands: &Operands,
        grid: &Grid,
        destinations: &[Destination],
    ) -> Self {
        let mut flow = Dataflow::new(expr, inputs, operands, grid);
        let results = expr.results.iter().zip(destinations).map(|(&term, destination)| match *destination {
            Destination::Store { dtype, .. } => flow.converted(flow.term(term), dtype),
            Destination::Tile(dtype) => {
                let value = flow.converted(flow.term(term), dtype);
                flow.spread(value)
            }
        });
        let results: Vec<ValueId> = results.collect();
        let mut values = flow.values;
        for (&result, destination) in results.iter().zip(destinations) {
            // A store may overwrite this input before, or while, it is read.
            if let (Action::Borrow(input), Destination::Store { .. }) = (values[result].action, destination) {
                values[result].action = Action::Load(input);
            }
        }

        let mut allocator = Allocator::new(&values, &results, grid);
        allocator.write_last_value_in_place(&results, destinations);
        let stages = Variation::ALL.into_iter().filter_map(|variation| allocator.stage(variation)).collect();
        let per_element = values.iter().filter(|value| value.variation == Variation::PerElement);
        let cost =
            per_element.map(|value| if let Action::Apply(routine) = value.action { routine.cost } else { 1 });
        Self {
            isa,
            stages,
            results: results.iter().map(|&result| allocator.places[result]).collect(),
            tile_rows: grid.tile.rows,
            scratch_bytes: allocator.bytes.next_multiple_of(64),
            cost: cost.sum::<usize>() + results.len(),
        }
    }

    /// Where a result lies after [`Self::evaluate`].
    #[inline]
    pub fn result(&self, index: usize, scratch: *mut u8, cursor: &Cursor<'_>) -> Plane {
        self.results[index].plane(scratch, cursor)
    }

    /// A result whose destination is a tile, after [`Self::evaluate`].
    #[inline]
    pub fn tile(&self, index: usize, scratch: *mut u8, cursor: &Cursor<'_>) -> Source {
        self.results[index].source(scratch, cursor.addresses())
    }

    /// # Safety
    /// `cursor` must walk the program's grid over located operands. `scratch` must have
    /// [`Self::scratch_bytes`], untouched since the cursor's previous tile was evaluated, if it had one.
    #[inline]
    pub unsafe fn evaluate(
        &self,
        scratch: *mut u8,
        cursor: &Cursor<'_>,
        scalars: &[Number],
        upcoming: &mut Upcoming,
    ) {
        for stage in self.stages.iter().filter(|stage| stage.outdated_by & cursor.moved != 0) {
            let extent = match stage.variation {
                Variation::Uniform | Variation::PerTile => Extent::ONE,
                // Later tiles may have more rows than this one.
                Variation::PerColumn => Extent { rows: self.tile_rows, ..cursor.extent },
                Variation::PerElement => cursor.extent,
            };
            for instruction in &stage.instructions {
                // SAFETY: registers hold a whole tile, and operands hold the extent of their stage.
                unsafe { instruction.execute(self.isa, scratch, cursor, scalars, extent, upcoming) }
            }
        }
    }
}

impl Instruction {
    /// # Safety
    /// The target and the sources must hold `extent` elements, or one if they are splats.
    #[inline(always)]
    unsafe fn execute(
        &self,
        isa: Isa,
        scratch: *mut u8,
        cursor: &Cursor<'_>,
        scalars: &[Number],
        extent: Extent,
        upcoming: &mut Upcoming,
    ) {
        let operands = cursor.addresses();
        let target = Plane::dense(self.target.address(scratch, operands), extent.columns, self.target.size);
        let mover = Mover::new(isa, self.target.size);
        // SAFETY: passed on; the dataflow gave each routine the dtypes that it takes.
        unsafe {
            match self.action {
                Action::Apply(routine) => {
                    let source = |place: Place| place.source(scratch, operands);
                    let ([x, y, z], len) = (self.sources, extent.elements());
                    let ahead = match self.target.lookahead {
                        0 => upcoming.take(len * routine.cost * FETCHED_PER_COST),
                        distance => Span {
                            start: target.start.addr().wrapping_add_signed(distance),
                            bytes: len * self.target.size,
                        },
                    };
                    (routine.run)(isa, target.start, &[source(x), source(y), source(z)], len, ahead);
                }
                Action::Borrow(_) => {}
                Action::Load(input) => mover.copy(cursor.plane(input), target, extent),
                Action::Spread => mover.copy(self.sources[0].plane(scratch, cursor), target, extent),
                Action::Constant(number) => write_number(number, self.dtype, target.start),
                Action::Scalar(index) => write_number(scalars[index], self.dtype, target.start),
                Action::Position(operand) => {
                    let positions = cursor.plane(operand);
                    for row in 0..extent.rows {
                        for column in 0..extent.columns {
                            target
                                .at::<i64>(row, column)
                                .write(positions.at::<u8>(row, column).addr() as i64);
                        }
                    }
                }
            }
        }
    }
}

/// # Safety
/// `cell` must be a writable register.
unsafe fn write_number(number: Number, arithmetic: DType, cell: *mut u8) {
    // SAFETY: a register is large enough, and aligned, for any dtype.
    unsafe {
        match (arithmetic, number) {
            (DType::F32, Number::Int(value)) => cell.cast::<f32>().write(value as f32),
            (DType::F32, Number::Float(value)) => cell.cast::<f32>().write(value as f32),
            (DType::F64, _) => cell.cast::<f64>().write(number.to_f64()),
            _ => cell.cast::<i64>().write(number.to_i64()),
        }
    }
}

/// Gives each value a place, reusing a register once its stage has finished with it.
struct Allocator<'a> {
    values: &'a [Value],
    grid: &'a Grid,
    places: Vec<Place>,
    /// `None` for a value that nothing needs.
    lifetimes: Vec<Option<Lifetime>>,
    /// The value that is written straight to an operand, and that operand.
    in_place: Option<(ValueId, usize)>,
    free: Vec<usize>,
    register_bytes: usize,
    bytes: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Lifetime {
    Until(ValueId),
    /// A result, or read by a stage that runs more often than its own.
    Kept,
}

impl<'a> Allocator<'a> {
    fn new(values: &'a [Value], results: &[ValueId], grid: &'a Grid) -> Self {
        let mut lifetimes = vec![None; values.len()];
        results.iter().for_each(|&result| lifetimes[result] = Some(Lifetime::Kept));
        for (id, value) in values.iter().enumerate().rev() {
            if lifetimes[id].is_none() {
                continue;
            }
            for &argument in &value.arguments {
                if values[argument].variation != value.variation {
                    lifetimes[argument] = Some(Lifetime::Kept);
                }
                lifetimes[argument].get_or_insert(Lifetime::Until(id));
            }
        }
        let tiles = values.iter().filter(|value| !value.variation.is_splat());
        let widest = tiles.map(|value| value.dtype.size()).max().unwrap_or(0);
        let register_bytes = (grid.tile.elements() * widest).next_multiple_of(64);
        let places = vec![Place::UNUSED; values.len()];
        Self { values, grid, places, lifetimes, in_place: None, free: Vec::new(), register_bytes, bytes: 0 }
    }

    /// Any output may be an input too, so only the last instruction of all may write to one.
    fn write_last_value_in_place(&mut self, results: &[ValueId], destinations: &[Destination]) {
        let runs_always = |&id: &ValueId| self.values[id].variation == Variation::PerElement;
        let Some(last) = results.iter().copied().filter(runs_always).max() else { return };
        self.in_place = results.iter().zip(destinations).find_map(|(&result, destination)| {
            let Destination::Store { dense_operand, .. } = *destination else { return None };
            let is_computed = matches!(self.values[result].action, Action::Apply(_));
            (result == last && is_computed).then_some((last, dense_operand?))
        });
    }

    fn stage(&mut self, variation: Variation) -> Option<Stage> {
        let outdated_by = if variation == Variation::PerElement { Loops::MAX } else { START };
        let mut stage = Stage { variation, outdated_by, instructions: Vec::new() };
        for (id, value) in self.values.iter().enumerate() {
            if value.variation != variation || self.lifetimes[id].is_none() {
                continue;
            }
            let target = self.place(id);
            self.places[id] = target;
            let mut sources = [Place::UNUSED; 3];
            for (source, &argument) in sources.iter_mut().zip(&value.arguments) {
                *source = self.places[argument];
                if let (Home::Register(offset), false) = (source.home, source.splat)
                    && self.lifetimes[argument] == Some(Lifetime::Until(id))
                    && !self.free.contains(&offset)
                {
                    self.free.push(offset);
                }
            }
            if !matches!(value.action, Action::Borrow(_)) {
                stage.outdated_by |= value.loops;
                stage.instructions.push(Instruction {
                    action: value.action,
                    dtype: value.dtype,
                    target,
                    sources,
                });
            }
        }
        (!stage.instructions.is_empty()).then_some(stage)
    }

    fn place(&mut self, id: ValueId) -> Place {
        let (home, Value { variation, dtype, .. }) = (self.home(id), &self.values[id]);
        let lookahead = match home {
            Home::Operand(operand) if !variation.is_splat() => self.grid.lookahead(operand),
            _ => 0,
        };
        let (columns, repeats) =
            (self.grid.tile.columns, *variation == Variation::PerColumn && self.grid.has_whole_rows());
        // The least common multiple, since the turn is a power of two.
        let period = columns << LONGEST_TURN.ilog2().saturating_sub(columns.trailing_zeros());
        Place {
            home,
            splat: variation.is_splat(),
            size: dtype.size(),
            lookahead,
            period: if repeats { period } else { 0 },
        }
    }

    fn home(&mut self, id: ValueId) -> Home {
        match (self.values[id].action, self.in_place) {
            (Action::Borrow(input), _) => Home::Operand(input),
            (_, Some((value, output))) if value == id => Home::Operand(output),
            _ if self.values[id].variation.is_splat() => Home::Register(self.grow(CELL, CELL)),
            _ => Home::Register(self.free.pop().unwrap_or_else(|| self.grow(self.register_bytes, 64))),
        }
    }

    fn grow(&mut self, bytes: usize, alignment: usize) -> usize {
        let offset = self.bytes.next_multiple_of(alignment);
        self.bytes = offset + bytes;
        offset
    }
}
