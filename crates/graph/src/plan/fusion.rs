//! Decides which elementwise values get memory, and in which layout their readers want them. The others are
//! computed inside the kernels that read them.

use mxrs_core::{BinaryOp, ConvRole, Instr, Prim, Program, UnaryOp, ValueId};

/// The most instructions that are worth computing again for each reader.
const MOST_REPEATED: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Order {
    RowMajor,
    ChannelsLast,
}

pub(super) struct Fusion {
    /// The same at every position, so that views leave it unchanged.
    pub uniform: Vec<bool>,
    pub stored: Vec<bool>,
    pub wanted: Vec<Option<Order>>,
    /// What is wanted of the value, or else further on, of what maps and gathers make of it.
    pub awaited: Vec<Option<Order>>,
}

/// The kernels that read a value, each named by the value that it stores.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Readers {
    None,
    One(ValueId),
    Several,
}

/// What computing a value from stored ones takes, if that is little.
#[derive(Clone, Copy)]
struct Cheap {
    instrs: usize,
    /// The one full-sized tensor that it reads, if any.
    source: Option<ValueId>,
}

/// `public_results` must end up row-major.
pub(super) fn analyse(program: &Program, public_results: impl Iterator<Item = ValueId>) -> Fusion {
    let count = program.instrs.len();
    let mut uniform = Vec::with_capacity(count);
    let mut stored = vec![false; count];
    for instr in &program.instrs {
        let passes_on =
            instr.prim.is_view() || (instr.prim.is_elementwise() && !matches!(instr.prim, Prim::Position(_)));
        uniform.push(passes_on && instr.operands.iter().all(|&operand| uniform[operand]));
        for (index, &operand) in instr.operands.iter().enumerate() {
            stored[operand] |= !evaluates(&instr.prim, index);
        }
    }
    program.results().for_each(|result| stored[result] = true);
    let cheap = find_cheap(program, &stored);

    let mut wanted = vec![None; count];
    public_results.for_each(|result| wanted[result] = Some(Order::RowMajor));
    let mut readers = vec![Readers::None; count];
    for (id, instr) in program.instrs.iter().enumerate().rev() {
        let is_costly_to_repeat = readers[id] == Readers::Several && cheap[id].is_none();
        stored[id] = !uniform[id] && (stored[id] || !instr.prim.is_elementwise() || is_costly_to_repeat);
        let kernel = if stored[id] { Readers::One(id) } else { readers[id] };
        for (index, &operand) in instr.operands.iter().enumerate() {
            let is_only = readers[operand] == Readers::None || readers[operand] == kernel;
            readers[operand] = if is_only { kernel } else { Readers::Several };
            wanted[operand] = wanted[operand].or(match instr.prim {
                Prim::Reshape => wanted[id].filter(|&order| order == Order::RowMajor),
                _ => required_order(instr, Some(index)),
            });
        }
    }
    Fusion { uniform, stored, awaited: find_awaited(program, &wanted), wanted }
}

fn find_awaited(program: &Program, wanted: &[Option<Order>]) -> Vec<Option<Order>> {
    let mut awaited = wanted.to_vec();
    for (id, instr) in program.instrs.iter().enumerate().rev() {
        if instr.prim.is_elementwise() || matches!(instr.prim, Prim::Gather(_) | Prim::Concat(_)) {
            instr.operands.iter().for_each(|&operand| awaited[operand] = awaited[operand].or(awaited[id]));
        }
    }
    awaited
}

/// The layout that a kernel demands of an operand, or with `None` of its result.
pub(super) fn required_order(instr: &Instr, operand: Option<usize>) -> Option<Order> {
    let is_residual = |residual: bool| residual && operand == Some(instr.operands.len() - 1);
    match (&instr.prim, operand) {
        (Prim::Pool(_), _) | (Prim::Conv(..), Some(0)) => Some(Order::ChannelsLast),
        (Prim::Conv(conv, _), None | Some(1)) => {
            let is_filter = (conv.role == ConvRole::Filter) == operand.is_none();
            Some(if is_filter { Order::RowMajor } else { Order::ChannelsLast })
        }
        (Prim::Conv(_, epilogue), _) if is_residual(epilogue.residual) => Some(Order::ChannelsLast),
        (Prim::Conv(..) | Prim::MatMul(_), None | Some(2..))
        | (Prim::Random(_) | Prim::ArgSort { .. } | Prim::RunningSum(_) | Prim::Host(_), _) => {
            Some(Order::RowMajor)
        }
        _ => None,
    }
}

/// Whether the primitive's kernel can take this operand as an expression.
fn evaluates(prim: &Prim, operand: usize) -> bool {
    match prim {
        Prim::Reduce(_) | Prim::Concat(_) | Prim::Overwrite(_) => true,
        Prim::Scatter { .. } => operand == 0,
        _ => prim.is_elementwise(),
    }
}

/// Repeating `x - mean` in two kernels moves less memory than storing it; repeating `a + b` or `exp` does not.
fn find_cheap(program: &Program, stored: &[bool]) -> Vec<Option<Cheap>> {
    let mut cheap: Vec<Option<Cheap>> = Vec::with_capacity(stored.len());
    for instr in &program.instrs {
        let is_light = match instr.prim {
            Prim::Unary(op) => matches!(op, UnaryOp::Neg | UnaryOp::Abs | UnaryOp::Sign | UnaryOp::Relu),
            Prim::Binary(op) => !matches!(
                op,
                BinaryOp::Div | BinaryOp::Mod | BinaryOp::Pow | BinaryOp::Hypot | BinaryOp::Polygamma
            ),
            ref prim => prim.is_elementwise(),
        };
        let own = Cheap { instrs: usize::from(!instr.operands.is_empty()), source: None };
        let total = instr.operands.iter().try_fold(own, |total, &id| {
            let part = match &program.instrs[id].prim {
                Prim::Broadcast | Prim::Constant(_) | Prim::Scalar(_) => Cheap { instrs: 0, source: None },
                prim if stored[id] || !prim.is_elementwise() => Cheap { instrs: 0, source: Some(id) },
                _ => cheap[id]?,
            };
            let has_one_source = total.source.zip(part.source).is_none_or(|(ours, theirs)| ours == theirs);
            has_one_source
                .then(|| Cheap { instrs: total.instrs + part.instrs, source: total.source.or(part.source) })
        });
        cheap.push(total.filter(|total| is_light && total.instrs <= MOST_REPEATED));
    }
    cheap
}
