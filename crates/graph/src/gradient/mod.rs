//! Reverse-mode differentiation of programs. Gradients are made of primitives, so they differentiate again.

mod rules;

use mxrs_core::{Backward, Builder, Prim, Program, Value, ValueId, Values};

/// A program followed by the instructions of its gradient.
pub(crate) struct Joint {
    /// Its outputs are the gradients of the wanted inputs, and its updates those of the backward pass.
    pub program: Program,
    /// New inputs: the gradient with respect to each of the forward outputs.
    pub seeds: Vec<ValueId>,
}

pub(crate) fn differentiate(forward: &Program, wanted: &[bool]) -> Joint {
    let active = depends_on_wanted(forward, wanted);
    let builder = Builder::resume(Program { updates: Vec::new(), ..forward.clone() });
    let mut gradients = Gradients(vec![None; forward.instrs.len()]);
    let mut seeds = Vec::new();
    for &output in &forward.outputs {
        let seed = builder.input(forward.tensor_type(output).clone());
        seeds.push(seed.id());
        gradients.add(output, seed);
    }

    for (id, instr) in forward.instrs.iter().enumerate().rev().filter(|&(id, _)| active[id]) {
        let Some(gradient) = gradients.0[id] else { continue };
        builder.set_origin(instr.origin.clone());
        let (result, operands) = (builder.value(id), instr.operands.iter().map(|&id| builder.value(id)));
        let operands: Values<'_> = operands.collect();
        if let Prim::CustomGradient(rule) = &instr.prim {
            let (inputs, saved) = operands[1..].split_at(rule.inputs);
            let given = (rule.apply)(&Backward { inputs, saved, result, gradient });
            assert_eq!(given.len(), inputs.len(), "a rule gives one gradient per input");
            inputs.iter().zip(given).for_each(|(input, gradient)| gradients.add(input.id(), gradient));
        } else {
            for index in rules::differentiable(instr).filter(|&index| active[instr.operands[index]]) {
                gradients.add(instr.operands[index], rules::pull_back(index, &operands, result, gradient));
            }
        }
    }

    let inputs = forward.inputs.iter().zip(wanted).filter(|(_, wanted)| **wanted);
    let outputs =
        inputs.map(|(&id, _)| gradients.0[id].unwrap_or_else(|| builder.value(id).filled(0.0)).id());
    let outputs = outputs.collect();
    Joint { program: builder.finish(outputs), seeds }
}

struct Gradients<'b>(Vec<Option<Value<'b>>>);

impl<'b> Gradients<'b> {
    fn add(&mut self, value: ValueId, gradient: Value<'b>) {
        let expected = gradient.builder().value(value).tensor_type();
        assert_eq!(gradient.tensor_type(), expected, "a gradient has its value's type");
        self.0[value] = Some(self.0[value].map_or(gradient, |sum| sum + gradient));
    }
}

fn depends_on_wanted(program: &Program, wanted: &[bool]) -> Vec<bool> {
    let mut active = Vec::with_capacity(program.instrs.len());
    for instr in &program.instrs {
        active.push(match instr.prim {
            Prim::Input(index) => wanted[index],
            _ => rules::differentiable(instr).any(|index| active[instr.operands[index]]),
        });
    }
    active
}
