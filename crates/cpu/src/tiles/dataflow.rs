//! Lowers an expression to routines, with every conversion explicit, and finds how often each value changes.

use mxrs_core::{BinaryOp, DType, Expr, Layout, Number, Term, TermId, UnaryOp};
use smallvec::SmallVec;

use super::grid::{Grid, Loops};
use super::operands::Operands;
use crate::routines::{self, Routine};

/// How a value varies, from least to most. Each kind is computed in a stage of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Variation {
    /// One number for the whole launch.
    Uniform,
    /// One number for each tile.
    PerTile,
    /// Every row of a tile is the same, like a channel's scale in a channels-last image.
    PerColumn,
    PerElement,
}

impl Variation {
    pub const ALL: [Self; 4] = [Self::Uniform, Self::PerTile, Self::PerColumn, Self::PerElement];

    pub fn is_splat(self) -> bool {
        self <= Self::PerTile
    }
}

#[derive(Clone, Copy)]
pub enum Action {
    /// An input that routines read where it lies.
    Borrow(usize),
    /// An input that is first copied to a register.
    Load(usize),
    Position(usize),
    Constant(Number),
    Scalar(usize),
    Apply(Routine),
    /// Repeats one number over a tile.
    Spread,
}

pub type ValueId = usize;

pub struct Value {
    pub action: Action,
    pub arguments: SmallVec<[ValueId; 3]>,
    pub dtype: DType,
    pub variation: Variation,
    /// The loops whose steps change it.
    pub loops: Loops,
    latest_conversion: Option<ValueId>,
}

/// Values in an order in which each follows its arguments.
pub struct Dataflow<'a> {
    pub values: Vec<Value>,
    of_term: Vec<ValueId>,
    /// How many live terms and results use each term.
    uses: Vec<usize>,
    expr: &'a Expr,
    grid: &'a Grid,
}

impl<'a> Dataflow<'a> {
    pub fn new(expr: &'a Expr, inputs: &[Layout], operands: &Operands, grid: &'a Grid) -> Self {
        let (values, of_term) =
            (Vec::with_capacity(expr.terms.len() + 2), vec![ValueId::MAX; expr.terms.len()]);
        let mut flow = Self { values, of_term, uses: count_uses(expr), expr, grid };
        for (id, &(term, dtype)) in expr.terms.iter().enumerate() {
            if flow.uses[id] > 0 {
                let value = flow.lower(term, dtype, inputs, operands);
                flow.of_term[id] = if dtype.is_float() { value } else { flow.converted(value, dtype) };
            }
        }
        flow
    }

    /// The term's value, in its arithmetic type or in that of the input or cast that it came from.
    pub fn term(&self, term: TermId) -> ValueId {
        self.of_term[term]
    }

    pub fn converted(&mut self, value: ValueId, dtype: DType) -> ValueId {
        let known = [Some(value), self.values[value].latest_conversion];
        known.into_iter().flatten().find(|&known| self.values[known].dtype == dtype).unwrap_or_else(|| {
            let conversion = self.apply(routines::convert(self.values[value].dtype, dtype), &[value], dtype);
            self.values[value].latest_conversion = Some(conversion);
            conversion
        })
    }

    /// The value as a whole tile, even if it is one number.
    pub fn spread(&mut self, value: ValueId) -> ValueId {
        let Value { dtype, variation, loops, .. } = self.values[value];
        if !variation.is_splat() {
            return value;
        }
        let variation = Variation::PerElement;
        self.push(Value {
            arguments: SmallVec::from_slice(&[value]),
            ..Value::new(Action::Spread, dtype, variation, loops)
        })
    }

    fn lower(&mut self, term: Term, dtype: DType, inputs: &[Layout], operands: &Operands) -> ValueId {
        let arithmetic = dtype.arithmetic();
        // A fraction is true, so it must not pass through an integer.
        let number = if dtype == DType::Bool { DType::F64 } else { arithmetic };
        match term {
            Term::Input(index) => {
                let mut value = self.operand(Action::Load(index), index, inputs[index].dtype);
                if value.variation.is_splat() || self.grid.is_dense(index, value.dtype.size()) {
                    value.action = Action::Borrow(index);
                }
                self.push(value)
            }
            Term::Position(axis) => {
                let operand = operands.position(axis).expect("the operands were made for this expression");
                self.push(self.operand(Action::Position(operand), operand, DType::I64))
            }
            Term::Constant(value) => {
                self.push(Value::new(Action::Constant(value), number, Variation::Uniform, 0))
            }
            Term::Scalar(index) => {
                self.push(Value::new(Action::Scalar(index), number, Variation::Uniform, 0))
            }
            Term::Unary(op, x) => self.chained_unary(op, x, arithmetic).unwrap_or_else(|| {
                let (routine, working) = routines::unary(op, arithmetic);
                self.apply_to_terms(routine, [x], working, arithmetic)
            }),
            Term::Binary(op, x, y) => self.chained(op, x, y, arithmetic).unwrap_or_else(|| {
                let (routine, working) = routines::binary(op, dtype);
                let result = if working == dtype { dtype } else { arithmetic };
                self.apply_to_terms(routine, [x, y], working, result)
            }),
            Term::Select(condition, x, y) => {
                self.selected_by_sign(condition, x, y, arithmetic).unwrap_or_else(|| {
                    let mut condition = self.of_term[condition];
                    if self.values[condition].dtype.arithmetic() != arithmetic {
                        condition = self.converted(condition, DType::Bool);
                    }
                    let arguments = [condition, self.of_term[x], self.of_term[y]];
                    let arguments = arguments.map(|value| self.converted(value, arithmetic));
                    self.apply(routines::select(arithmetic), &arguments, arithmetic)
                })
            }
            Term::Cast(x) => {
                let rounded = self.converted(self.of_term[x], self.expr.terms[x].1);
                self.converted(rounded, dtype)
            }
        }
    }

    /// Does `op` in one pass with the operation that makes one of its operands, if nothing else needs that
    /// operand. The value left behind has no users, so it is never computed.
    fn chained(&mut self, op: BinaryOp, x: TermId, y: TermId, arithmetic: DType) -> Option<ValueId> {
        let (routine, terms) =
            [(x, y, false), (y, x, true)].into_iter().find_map(|(inner, other, swapped)| {
                let (first, a, b) = self.chainable(inner, arithmetic)?;
                Some((routines::chain(first, op, swapped)?, [a, b, other]))
            })?;
        Some(self.apply_to_terms(routine, terms, arithmetic, arithmetic))
    }

    fn chained_unary(&mut self, op: UnaryOp, x: TermId, arithmetic: DType) -> Option<ValueId> {
        if (op, arithmetic) == (UnaryOp::Log1p, DType::F32)
            && let Some(x) = self.beneath([UnaryOp::Exp, UnaryOp::Neg, UnaryOp::Abs], x)
        {
            return Some(self.apply_to_terms(routines::softplus_excess(), [x], arithmetic, arithmetic));
        }
        let (first, a, b) = self.chainable(x, arithmetic)?;
        Some(self.apply_to_terms(routines::chain_unary(first, op)?, [a, b], arithmetic, arithmetic))
    }

    /// What is left of a term without these functions, outermost first, if nothing else needs their values.
    fn beneath<const N: usize>(&self, functions: [UnaryOp; N], term: TermId) -> Option<TermId> {
        functions.into_iter().try_fold(term, |term, function| match self.expr.terms[term] {
            (Term::Unary(op, x), DType::F32) if op == function && self.uses[term] == 1 => Some(x),
            _ => None,
        })
    }

    fn chainable(&self, inner: TermId, arithmetic: DType) -> Option<(BinaryOp, TermId, TermId)> {
        let (Term::Binary(op, x, y), DType::F32) = self.expr.terms[inner] else { return None };
        let varies = self.values[self.of_term[inner]].variation == Variation::PerElement;
        (arithmetic == DType::F32 && self.uses[inner] == 1 && varies).then_some((op, x, y))
    }

    /// Compares with zero and chooses in one pass, as rectifiers and their gradients do.
    fn selected_by_sign(
        &mut self,
        condition: TermId,
        x: TermId,
        y: TermId,
        arithmetic: DType,
    ) -> Option<ValueId> {
        let ((Term::Binary(comparison, left, right), DType::F32), DType::F32) =
            (self.expr.terms[condition], arithmetic)
        else {
            return None;
        };
        let is_zero = |term: TermId| match self.expr.terms[term].0 {
            Term::Constant(number) => number.to_f64() == 0.0,
            _ => false,
        };
        let (sign, swapped) =
            if is_zero(right) { (left, false) } else { is_zero(left).then_some((right, true))? };
        let routine = routines::select_by_sign(comparison, swapped)?;
        Some(self.apply_to_terms(routine, [sign, x, y], arithmetic, arithmetic))
    }

    fn operand(&self, action: Action, operand: usize, dtype: DType) -> Value {
        let (steps, loops) = (self.grid.steps(operand), self.grid.loops_moving(operand));
        let variation = match (steps.column, steps.row) {
            (0, row) if row == 0 || self.grid.tile.rows == 1 => {
                if loops == 0 {
                    Variation::Uniform
                } else {
                    Variation::PerTile
                }
            }
            (_, 0) => Variation::PerColumn,
            _ => Variation::PerElement,
        };
        Value::new(action, dtype, variation, loops)
    }

    fn apply_to_terms<const N: usize>(
        &mut self,
        routine: Routine,
        terms: [TermId; N],
        working: DType,
        result: DType,
    ) -> ValueId {
        let arguments = terms.map(|term| self.converted(self.of_term[term], working));
        let value = self.apply(routine, &arguments, working);
        self.converted(value, result)
    }

    fn apply(&mut self, routine: Routine, arguments: &[ValueId], dtype: DType) -> ValueId {
        let mut value = Value::new(Action::Apply(routine), dtype, Variation::Uniform, 0);
        for &argument in arguments {
            value.arguments.push(argument);
            value.variation = value.variation.max(self.values[argument].variation);
            value.loops |= self.values[argument].loops;
        }
        self.push(value)
    }

    fn push(&mut self, value: Value) -> ValueId {
        self.values.push(value);
        self.values.len() - 1
    }
}

impl Value {
    fn new(action: Action, dtype: DType, variation: Variation, loops: Loops) -> Self {
        Self { action, arguments: SmallVec::new(), dtype, variation, loops, latest_conversion: None }
    }
}

fn count_uses(expr: &Expr) -> Vec<usize> {
    let mut uses = vec![0; expr.terms.len()];
    expr.results.iter().for_each(|&result| uses[result] += 1);
    for (id, (term, _)) in expr.terms.iter().enumerate().rev() {
        if uses[id] > 0 {
            term.renumbered(|argument| {
                uses[argument] += 1;
                argument
            });
        }
    }
    uses
}
