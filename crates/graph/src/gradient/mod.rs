//! Reverse-mode differentiation of programs. Gradients are made of primitives, so they differentiate again.

mod rules;

use mxrs_core::{Backward, Builder, Prim, Program, Span, Value, ValueId, Values};
use rustc_hash::FxHashMap;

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
    let mut gradients = Gradients { sums: vec![None; forward.instrs.len()], windows: FxHashMap::default() };
    let mut seeds = Vec::new();
    for &output in &forward.outputs {
        let seed = builder.input(forward.tensor_type(output).clone());
        seeds.push(seed.id());
        gradients.add(output, seed);
    }

    for (id, instr) in forward.instrs.iter().enumerate().rev().filter(|&(id, _)| active[id]) {
        let Some(gradient) = gradients.total(builder.value(id)) else { continue };
        builder.set_origin(instr.origin.clone());
        let (result, operands) = (builder.value(id), instr.operands.iter().map(|&id| builder.value(id)));
        let operands: Values<'_> = operands.collect();
        if let Prim::CustomGradient(rule) = &instr.prim {
            let (inputs, saved) = operands[1..].split_at(rule.inputs);
            let given = (rule.apply)(&Backward { inputs, saved, result, gradient });
            assert_eq!(given.len(), inputs.len(), "a rule gives one gradient per input");
            inputs.iter().zip(given).for_each(|(input, gradient)| gradients.add(input.id(), gradient));
        } else if let Prim::Slice(spans) = &instr.prim {
            gradients.windows.entry(instr.operands[0]).or_default().push((spans, gradient));
        } else {
            for index in rules::differentiable(instr).filter(|&index| active[instr.operands[index]]) {
                gradients.add(instr.operands[index], rules::pull_back(index, &operands, result, gradient));
            }
        }
    }

    let inputs = forward.inputs.iter().zip(wanted).filter(|(_, wanted)| **wanted);
    let outputs = inputs.map(|(&id, _)| {
        gradients.total(builder.value(id)).unwrap_or_else(|| builder.value(id).filled(0.0)).id()
    });
    let outputs = outputs.collect();
    Joint { program: builder.finish(outputs), seeds }
}

struct Gradients<'b, 'p> {
    sums: Vec<Option<Value<'b>>>,
    /// The gradients of each value's slices. Padding each to the full size would make the gradient of a split
    /// sequence quadratic in its length.
    windows: FxHashMap<ValueId, Vec<(&'p [Span], Value<'b>)>>,
}

impl<'b> Gradients<'b, '_> {
    fn add(&mut self, value: ValueId, gradient: Value<'b>) {
        let expected = gradient.builder().value(value).tensor_type();
        assert_eq!(gradient.tensor_type(), expected, "a gradient has its value's type");
        self.sums[value] = Some(self.sums[value].map_or(gradient, |sum| sum + gradient));
    }

    /// Once everything that uses the value has given its part.
    fn total(&mut self, value: Value<'b>) -> Option<Value<'b>> {
        let mut windows = self.windows.remove(&value.id()).unwrap_or_default();
        while !windows.is_empty() {
            // Windows that do not overlap share one tensor.
            let (mut layer, mut taken) = (value.filled(0.0), Vec::<&[Span]>::new());
            // Slices mostly come in order, and then miss the box around all those before them.
            let mut around: Option<Vec<Span>> = None;
            windows.retain(|&(spans, gradient)| {
                if spans.iter().any(|span| span.length == 0) {
                    return false;
                }
                let misses = |other: &[Span]| other.iter().zip(spans).any(|(a, b)| a.misses(b));
                let fits = around.as_deref().is_none_or(misses) || taken.iter().all(|other| misses(other));
                if fits {
                    layer = layer.overwrite(spans, gradient);
                    taken.push(spans);
                    around =
                        Some(around.as_deref().unwrap_or(spans).iter().zip(spans).map(covering).collect());
                }
                !fits
            });
            self.add(value.id(), layer);
        }
        self.sums[value.id()]
    }
}

/// Neither span may be empty.
fn covering((a, b): (&Span, &Span)) -> Span {
    let last = |span: &Span| span.start.wrapping_add_signed((span.length as isize - 1) * span.step);
    let mut ends = [a.start, last(a), b.start, last(b)];
    ends.sort_unstable();
    (ends[0]..ends[3] + 1).into()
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
