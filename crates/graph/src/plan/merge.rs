//! Joins neighbouring maps over the same data into one pass with several outputs, so that an optimiser reads
//! each array once. Then drops what nobody reads.

use mxrs_core::{Kernel, Term, TermId};
use rustc_hash::FxHashSet;

use super::schedule::{MOST_INPUTS, MOST_TERMS};
use super::{Place, Step, View, Work};

pub(super) fn merge_maps(steps: Vec<Step>) -> Vec<Step> {
    let mut merged: Vec<Step> = Vec::with_capacity(steps.len());
    for step in steps {
        match merged.last_mut() {
            Some(previous) if can_merge(previous, &step) => append(previous, step),
            _ => merged.push(step),
        }
    }
    drop_unread(merged)
}

fn can_merge(first: &Step, second: &Step) -> bool {
    let (Work::Kernel(Kernel::Map(first_expr)), Work::Kernel(Kernel::Map(second_expr))) =
        (&first.work, &second.work)
    else {
        return false;
    };
    let touched = || first.inputs.iter().chain(&first.outputs);
    let is_written = |view: &View| first.outputs.iter().any(|output| output.place == view.place);
    first_expr.terms.len() + second_expr.terms.len() <= 2 * MOST_TERMS
        && touched().count() + second.inputs.len() <= 2 * MOST_INPUTS
        && first.outputs[0].layout.strides_like(&second.outputs[0].layout)
        && second.inputs.iter().any(|view| touched().any(|other| other == view))
        && second.inputs.iter().all(|view| !is_written(view) || first.outputs.contains(view))
        && touched().all(|view| view.place != second.outputs[0].place)
}

fn append(first: &mut Step, second: Step) {
    let (Work::Kernel(Kernel::Map(expr)), Work::Kernel(Kernel::Map(addition))) =
        (&mut first.work, second.work)
    else {
        unreachable!("only maps are merged");
    };
    let mut renumbered: Vec<TermId> = Vec::with_capacity(addition.terms.len());
    for (term, dtype) in addition.terms {
        let term = match term {
            Term::Input(index) => {
                let view = &second.inputs[index];
                if let Some(output) = first.outputs.iter().position(|output| output == view) {
                    let computed = expr.results[output];
                    // Reading it from memory would have rounded a half-precision value.
                    let rounds = dtype.is_float() && dtype != dtype.arithmetic();
                    renumbered.push(if rounds { expr.push(Term::Cast(computed), dtype) } else { computed });
                    continue;
                }
                if !first.inputs.contains(view) {
                    first.inputs.push(view.clone());
                }
                Term::Input(first.inputs.iter().position(|input| input == view).expect("it was just added"))
            }
            _ => term.renumbered(|id| renumbered[id]),
        };
        let known = expr.terms.iter().position(|&known| known == (term, dtype));
        renumbered.push(known.unwrap_or_else(|| expr.push(term, dtype)));
    }
    expr.results.extend(addition.results.iter().map(|&id| renumbered[id]));
    first.outputs.extend(second.outputs);
}

fn drop_unread(mut steps: Vec<Step>) -> Vec<Step> {
    let mut read = FxHashSet::default();
    for step in steps.iter_mut().rev() {
        for index in (0..step.outputs.len()).rev() {
            let place = step.outputs[index].place;
            if matches!(place, Place::Temporary(_)) && !read.contains(&place) {
                step.outputs.remove(index);
                if let Work::Kernel(Kernel::Map(expr)) = &mut step.work {
                    expr.results.remove(index);
                }
            }
        }
        if !step.outputs.is_empty() {
            read.extend(step.inputs.iter().map(|view| view.place));
        }
    }
    steps.retain(|step| !step.outputs.is_empty());
    steps
}
