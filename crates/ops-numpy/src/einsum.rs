//! Einstein summation, as a series of matrix products.

use std::collections::BTreeMap;

use mxrs_core::prelude::*;

use crate::diagonal::diagonal;
use crate::dtypes::promoted;
use crate::formula::{Formula, Trace, addressable, row};
use crate::product::multiply;
use crate::reduce::without_axes;

/// The order is that of an implicit result's axes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    /// An axis that an ellipsis stands for, counted from its right end: -1, -2 and so on.
    Broadcast(isize),
    Letter(char),
}

/// Reads one operand's subscripts. `spare` says how many axes an ellipsis beside so many letters stands for.
fn labels(text: &str, spare: impl FnOnce(usize) -> usize) -> Result<Vec<Label>> {
    let letters = |text: &str| -> Result<Vec<Label>> {
        let stray = text.chars().find(|letter| !letter.is_ascii_alphabetic());
        ensure!(stray.is_none(), "subscripts must be letters, with at most one ellipsis, not '{text}'");
        Ok(text.chars().map(Label::Letter).collect())
    };
    let Some((before, after)) = text.split_once("...") else { return letters(text) };
    let count = spare(before.len() + after.len()) as isize;
    Ok([letters(before)?, (-count..0).map(Label::Broadcast).collect(), letters(after)?].concat())
}

/// A tensor with a label for each axis.
struct Term<'b> {
    value: Value<'b>,
    labels: Vec<Label>,
}

impl<'b> Term<'b> {
    /// Takes a diagonal wherever a label repeats, and drops the axes of length one, which broadcast.
    fn new(mut value: Value<'b>, mut labels: Vec<Label>) -> Result<Self> {
        let repeat = |labels: &[Label]| {
            (0..labels.len())
                .find_map(|b| Some([labels[..b].iter().position(|&label| label == labels[b])?, b]))
        };
        while let Some([first, second]) = repeat(&labels) {
            ensure!(
                value.dim(first) == value.dim(second),
                "axes with one subscript differ in {}",
                value.shape()
            );
            value = diagonal(value, [first, second], 0);
            labels.remove(second);
            let label = labels.remove(first);
            labels.push(label);
        }
        let single: Vec<usize> = (0..value.rank()).filter(|&axis| value.dim(axis) == 1).collect();
        Ok(Self { value, labels }.without(&single))
    }

    fn without(self, axes: &[usize]) -> Self {
        let labels = (0..self.labels.len()).filter(|axis| !axes.contains(axis)).map(|axis| self.labels[axis]);
        Self { value: without_axes(self.value, axes, false), labels: labels.collect() }
    }

    fn summed_unless(self, is_needed: impl Fn(&Label) -> bool) -> Self {
        let axes: Vec<usize> =
            (0..self.labels.len()).filter(|&axis| !is_needed(&self.labels[axis])).collect();
        Self { value: self.value.sum(&axes), ..self }.without(&axes)
    }

    /// Its axes in this order; labels that it lacks are skipped.
    fn arranged(&self, order: &[Label]) -> Value<'b> {
        let axes = order.iter().filter_map(|wanted| self.labels.iter().position(|label| label == wanted));
        self.value.permute(&axes.collect::<Vec<_>>())
    }
}

type Lengths = BTreeMap<Label, usize>;

fn shape_of(labels: &[Label], lengths: &Lengths) -> Result<Shape> {
    addressable(labels.iter().map(|label| lengths[label]).collect::<Shape>())
}

/// The product of two terms, summed over the labels that nothing else needs.
fn contract<'b>(a: Term<'b>, b: Term<'b>, needed: &[Label], lengths: &Lengths) -> Result<Term<'b>> {
    let a = a.summed_unless(|label| needed.contains(label) || b.labels.contains(label));
    let b = b.summed_unless(|label| needed.contains(label) || a.labels.contains(label));
    let (shared, rows): (Vec<Label>, Vec<Label>) =
        a.labels.iter().partition(|label| b.labels.contains(label));
    let (batch, inner): (Vec<Label>, Vec<Label>) = shared.iter().partition(|label| needed.contains(label));
    let columns: Vec<Label> = b.labels.iter().copied().filter(|label| !shared.contains(label)).collect();
    let matrices = |term: &Term<'b>, groups: [&[Label]; 3]| {
        let size = |group: &[Label]| group.iter().map(|label| lengths[label]).product::<usize>();
        term.arranged(&groups.concat()).reshape(groups.map(size))
    };
    let product = multiply(matrices(&a, [&batch, &rows, &inner]), matrices(&b, [&batch, &inner, &columns]))?;
    let labels = [batch, rows, columns].concat();
    Ok(Term { value: product.reshape(shape_of(&labels, lengths)?), labels })
}

/// The labels that the result needs, or any term but these two.
fn needed_beside(terms: &[Term<'_>], pair: [usize; 2], result: &[Label]) -> Vec<Label> {
    let others = (0..terms.len()).filter(|term| !pair.contains(term)).flat_map(|term| &terms[term].labels);
    result.iter().chain(others).copied().collect()
}

/// The two terms whose product is smallest beside their own sizes.
fn cheapest_pair(terms: &[Term<'_>], result: &[Label], lengths: &Lengths) -> Option<[usize; 2]> {
    let growth = |pair: &[usize; 2]| {
        let (needed, [a, b]) = (needed_beside(terms, *pair, result), pair.map(|term| &terms[term]));
        let is_kept =
            |label| needed.contains(label) && (a.labels.contains(label) || b.labels.contains(label));
        let size: f64 =
            lengths.iter().filter(|(label, _)| is_kept(label)).map(|(_, &length)| length as f64).product();
        size - (a.value.shape().elements() + b.value.shape().elements()) as f64
    };
    let pairs = (0..terms.len()).flat_map(|b| (0..b).map(move |a| [a, b]));
    pairs.map(|pair| (growth(&pair), pair)).min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, pair)| pair)
}

/// As in NumPy.
const MOST_OPERANDS: usize = 32;

/// Sums products of the inputs, as subscripts in Einstein's convention say.
#[derive(Params)]
struct Einsum {
    /// How many arrays there are.
    num_args: usize,
    /// A letter for each axis of each input, and after an optional arrow those of the result: `ij,jk->ik`.
    #[param(default = "")]
    subscripts: String,
    /// Has no effect: the order of the products is always chosen.
    #[param(name = "optimize", default = 0)]
    _optimize: i64,
}

/// The result's labels, given those of every axis of the inputs.
fn result_labels(text: Option<&str>, used: &[Label], lengths: &Lengths) -> Result<Vec<Label>> {
    let is_broadcast = |label: &Label| matches!(label, Label::Broadcast(_));
    let uses = |among: &[Label], label: &Label| among.iter().filter(|&other| other == label).count();
    let Some(text) = text else {
        return Ok(lengths
            .keys()
            .copied()
            .filter(|label| is_broadcast(label) || uses(used, label) == 1)
            .collect());
    };
    let spare = lengths.keys().filter(|label| is_broadcast(label)).count();
    ensure!(spare == 0 || text.contains("..."), "the result's subscripts '{text}' need an ellipsis");
    let result = labels(text, |_| spare)?;
    let is_valid = result.iter().all(|label| used.contains(label) && uses(&result, label) == 1);
    ensure!(is_valid, "each of the result's subscripts '{text}' must be in an input, and must not repeat");
    Ok(result)
}

impl Formula for Einsum {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ensure!(self.num_args <= MOST_OPERANDS, "it takes at most {MOST_OPERANDS} arrays");
        ports.inputs = Ports::numbered("arg", self.num_args)?;
        Ok(())
    }

    fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
        promoted(facts)
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let text: String = self.subscripts.split_whitespace().collect();
        let (operands, result) =
            text.split_once("->").map_or((&*text, None), |(left, right)| (left, Some(right)));
        ensure!(
            operands.split(',').count() == self.num_args,
            "'{text}' does not describe {} arrays",
            self.num_args
        );
        let (mut terms, mut used, mut lengths) = (Vec::new(), Vec::new(), Lengths::new());
        for (text, &x) in operands.split(',').zip(trace.inputs) {
            let labels = labels(text, |letters| x.rank().saturating_sub(letters))?;
            ensure!(labels.len() == x.rank(), "the subscripts '{text}' do not fit shape {}", x.shape());
            for (&label, &own) in labels.iter().zip(&*x.shape()) {
                let length = lengths.entry(label).or_insert(1);
                ensure!(
                    own == 1 || [1, own].contains(length),
                    "'{text}' has length {own} where another has {length}"
                );
                *length = if own == 1 { *length } else { own };
            }
            used.extend(&labels);
            terms.push(Term::new(x.cast(trace.dtype.arithmetic()), labels)?);
        }
        let result = result_labels(result, &used, &lengths)?;
        while let Some(pair) = cheapest_pair(&terms, &result, &lengths) {
            let needed = needed_beside(&terms, pair, &result);
            let (b, a) = (terms.remove(pair[1]), terms.remove(pair[0]));
            terms.push(contract(a, b, &needed, &lengths)?);
        }
        let term = terms.remove(0).summed_unless(|label| result.contains(label));
        Ok(values![term.arranged(&result).reshape(shape_of(&result, &lengths)?)])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![row::<Einsum>("_npi_einsum", &["data"]).variadic(Some("num_args"))]
}
