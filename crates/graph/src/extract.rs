//! Cutting a smaller program out of a larger one.

use mxrs_core::{Instr, Prim, Program, ValueId};
use rustc_hash::{FxHashMap, FxHashSet};

/// The part of a program that computes some results from some of its values.
#[derive(Clone, Copy)]
pub(crate) struct Cut<'a> {
    /// These become the inputs. Every input that the results need must be among them.
    pub inputs: &'a [ValueId],
    pub outputs: &'a [ValueId],
    /// Pairs of one of `inputs` and its new contents.
    pub updates: &'a [(ValueId, ValueId)],
    /// Whether the result may be differentiated, and so needs its gradient markers.
    pub keep_markers: bool,
}

/// The values that `roots` need, themselves included, in program order. `operands_of` says what each needs.
pub(crate) fn reachable<'a>(
    roots: impl IntoIterator<Item = ValueId>,
    mut operands_of: impl FnMut(ValueId) -> &'a [ValueId],
) -> Vec<ValueId> {
    let (mut seen, mut stack) = (FxHashSet::default(), Vec::from_iter(roots));
    while let Some(value) = stack.pop() {
        if seen.insert(value) {
            stack.extend(operands_of(value));
        }
    }
    let mut values = Vec::from_iter(seen);
    values.sort_unstable();
    values
}

/// The operands that an instruction's value comes from: those of a marker's gradient rule do not count.
pub(crate) fn data_operands(instr: &Instr) -> &[ValueId] {
    if instr.prim.is_marker() { &instr.operands[..1] } else { &instr.operands }
}

/// The program's updates, in the form that a [`Cut`] takes.
pub(crate) fn updates_by_value(program: &Program) -> Vec<(ValueId, ValueId)> {
    program.updates.iter().map(|&(input, new)| (program.inputs[input], new)).collect()
}

pub(crate) fn extract(program: &Program, cut: Cut<'_>) -> Program {
    let mut instrs = Vec::new();
    let mut renamed = FxHashMap::default();
    for (index, &value) in cut.inputs.iter().enumerate() {
        let instr = program.instrs[value].clone();
        instrs.push(Instr { prim: Prim::Input(index), operands: Default::default(), ..instr });
        renamed.insert(value, index);
    }

    let results = cut.outputs.iter().copied().chain(cut.updates.iter().map(|&(_, new)| new));
    let needed = reachable(results, |value| match &program.instrs[value] {
        _ if renamed.contains_key(&value) => &[],
        instr if cut.keep_markers => &instr.operands,
        instr => data_operands(instr),
    });
    for value in needed {
        let instr = &program.instrs[value];
        if renamed.contains_key(&value) {
            continue;
        }
        assert!(!matches!(instr.prim, Prim::Input(_)), "the cut misses an input");
        if instr.prim.is_marker() && !cut.keep_markers {
            renamed.insert(value, renamed[&instr.operands[0]]);
        } else {
            instrs.push(Instr {
                operands: instr.operands.iter().map(|id| renamed[id]).collect(),
                ..instr.clone()
            });
            renamed.insert(value, instrs.len() - 1);
        }
    }
    Program {
        instrs,
        inputs: (0..cut.inputs.len()).collect(),
        outputs: cut.outputs.iter().map(|id| renamed[id]).collect(),
        updates: cut.updates.iter().map(|(input, new)| (renamed[input], renamed[new])).collect(),
    }
}

/// The same program without markers or dead instructions.
pub(crate) fn stripped(program: &Program) -> Program {
    let updates = &updates_by_value(program);
    extract(program, Cut { inputs: &program.inputs, outputs: &program.outputs, updates, keep_markers: false })
}

/// How often each value is an operand or a result.
pub(crate) fn count_uses(program: &Program) -> Vec<usize> {
    let mut uses = vec![0; program.instrs.len()];
    let operands = program.instrs.iter().flat_map(|instr| instr.operands.iter().copied());
    operands.chain(program.results()).for_each(|value| uses[value] += 1);
    uses
}
