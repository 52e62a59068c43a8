//! Heads and losses that compare scores with the number of a class.

use mxrs_core::prelude::*;

use super::{Normalization, count_at_least_one};
use crate::softmax::{log_softmax, softmax};
use crate::spatial::require_axes;

/// The output is like the data. The labels have its dtype too, unless they come with their own.
fn infer_scores(facts: &mut Facts<'_>) -> Result<Option<Dims>> {
    facts.same_dtype([In(0), Out(0)])?;
    facts.require_float(In(0))?;
    facts.dtype(In(0)).map_or(Ok(()), |dtype| facts.default_dtype(In(1), dtype))?;
    facts.same_shape([In(0), Out(0)])?;
    require_axes(facts, 1)?;
    Ok(facts.dims(In(0)))
}

/// One where a score's position on axis 1 is its label, and zero elsewhere.
fn one_hot<'b>(scores: Value<'b>, labels: Value<'b>) -> Value<'b> {
    let labels = labels.cast(DType::I64).reshape(scores.shape().with(1, 1));
    scores.builder().positions(&scores.shape(), 1).equal(labels).cast(scores.dtype())
}

/// The softmax of the data, whose gradient is that of the cross-entropy with `label`.
///
/// A label is the number of a class; or, if `label` has the shape of the data, a probability.
#[derive(Params, Clone, Copy)]
struct SoftmaxOutput {
    /// Multiplies the gradient.
    #[param(default = 1)]
    grad_scale: f64,
    /// The label that marks a sample as not valid.
    #[param(default = -1)]
    ignore_label: f64,
    /// The classes are on axis 1, and each position on the later axes has its own label.
    #[param(default = false)]
    multi_output: bool,
    /// Give no gradient where the label is `ignore_label`.
    #[param(default = false)]
    use_ignore: bool,
    /// The classes are on the last axis; otherwise all axes but the first are joined.
    #[param(default = false)]
    preserve_shape: bool,
    /// Divide the gradient by the batch size, by the number of valid labels, or by nothing.
    #[param(default = "null")]
    normalization: Normalization,
    /// Multiply the gradient by that of the output, which is otherwise ignored.
    #[param(default = false)]
    out_grad: bool,
    /// The probability to take from the true class and share among the others; not with multi_output.
    #[param(default = 0)]
    smooth_alpha: f64,
}

impl SoftmaxOutput {
    /// The shape `(samples, classes, positions)`.
    fn arrangement(&self, data: &Shape) -> Shape {
        let rank = data.rank();
        let (first, end) = match (self.multi_output, self.preserve_shape) {
            (true, _) => (1, 2),
            (false, true) => (rank - 1, rank),
            (false, false) => (1, rank),
        };
        [&data[..first], &data[first..end], &data[end..]].iter().map(|axes| axes.iter().product()).collect()
    }

    /// The shapes that the labels may have, the usual one first.
    fn label_shapes(&self, data: &[Dim]) -> Vec<Dims> {
        let shapes = match data {
            [_] => vec![],
            [batch, _, positions @ ..] if self.multi_output => vec![
                vec![*batch, positions.iter().copied().product()],
                [&[*batch], positions].concat(),
                [&[*batch, Some(1)], positions].concat(),
            ],
            _ if self.preserve_shape => vec![data[..data.len() - 1].to_vec()],
            _ => vec![data[..data.len() - 1].to_vec(), data[..1].to_vec()],
        };
        shapes.into_iter().chain([data.to_vec()]).map(Dims::from_vec).collect()
    }

    /// The gradient for probabilities in the arrangement above, given the numbers of the true classes.
    fn errors<'b>(&self, probabilities: Value<'b>, labels: Value<'b>) -> Value<'b> {
        let [samples, classes, positions] = [0, 1, 2].map(|axis| probabilities.dim(axis));
        let all_labels = labels.cast(DType::I64).flatten();
        // MXNet infers a label for each line along the last axis, even if it then needs fewer.
        let labels = all_labels.slice_axis(0, 0..samples * positions).reshape([samples, 1, positions]);
        let is_valid =
            |labels: Value<'b>| labels.not_equal(self.ignore_label.trunc()).cast(probabilities.dtype());

        let mut targets = one_hot(probabilities, labels);
        if self.smooth_alpha > 0.0 && !self.multi_output {
            let share = self.smooth_alpha / (classes - 1).max(1) as f64;
            targets = targets.select(targets.filled(1.0 - self.smooth_alpha), share);
        }
        let mut errors = probabilities - targets;
        if self.use_ignore {
            errors = is_valid(labels).select(errors, 0.0);
        }
        let scale = self.grad_scale;
        match self.normalization {
            Normalization::Null => errors * (scale / positions as f64),
            Normalization::Batch => errors * (scale / (all_labels.dim(0) as f64)),
            Normalization::Valid => errors * (scale / count_at_least_one(is_valid(all_labels))),
        }
    }
}

impl Operator for SoftmaxOutput {
    fn configure(&self, _ports: &mut Ports) -> Result<()> {
        let alpha = self.smooth_alpha;
        ensure!((0.0..=1.0).contains(&alpha), "smooth_alpha is {alpha}, but must be between 0 and 1");
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        let Some(dims) = infer_scores(facts)? else { return Ok(()) };
        ensure!(!self.multi_output || dims.len() > 1, "multi_output needs data with at least two axes");
        if self.multi_output && dims.contains(&None) && facts.rank(In(1)).is_none() {
            return Ok(());
        }
        let shapes = self.label_shapes(&dims);
        let fits = |shape: &&Dims| facts.shape(In(1)).clone().merge(&(*shape).clone().into()).is_ok();
        let shape = shapes.iter().find(fits).unwrap_or(&shapes[0]).clone();
        facts.set_shape(In(1), shape)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let ([data, labels], head) = (call.take(), *self);
        let has_probabilities = labels.shape() == data.shape();
        let x = data.widen().reshape(self.arrangement(&data.shape()));
        let y = softmax(x, 1).with_gradient(&[x], &[labels], move |back| {
            let (y, labels) = (back.result, back.saved[0]);
            let errors = match has_probabilities {
                true => (y - labels.cast(y.dtype()).reshape(y.shape())) * head.grad_scale,
                false => head.errors(y, labels),
            };
            values![if head.out_grad { errors * back.gradient } else { errors }]
        });
        Ok(values![y.cast(data.dtype()).reshape(data.shape())])
    }
}

/// The data, whose gradient is that of a one-against-all hinge loss with `label`.
#[derive(Params, Clone, Copy)]
struct SvmOutput {
    /// How far a score must be on the right side of zero to cost nothing.
    #[param(default = 1)]
    margin: f64,
    /// Multiplies the gradient.
    #[param(default = 1)]
    regularization_coefficient: f64,
    /// Use the hinge itself, and not its square.
    #[param(default = false)]
    use_linear: bool,
}

impl Operator for SvmOutput {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        let Some(dims) = infer_scores(facts)? else { return Ok(()) };
        let lines = if dims.len() > 1 { &dims[..dims.len() - 1] } else { &[Some(1)] };
        facts.set_shape(In(1), Dims::from_slice(lines))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let ([data, labels], head) = (call.take(), *self);
        Ok(values![data.with_gradient(&[data], &[labels], move |back| {
            let data = back.result;
            let scores = data.widen().as_matrix(data.rank() - 1);
            let signs = 1.0 - 2.0 * one_hot(scores, back.saved[0]);
            let violations = head.margin + signs * scores;
            let slopes = if head.use_linear { violations.greater(0.0) } else { 2.0 * violations.relu() };
            let gradient = signs * slopes * head.regularization_coefficient;
            values![gradient.cast(data.dtype()).reshape(data.shape())]
        })])
    }
}

/// The cross-entropy between the softmax of each row and its label, summed over the rows.
#[derive(Params)]
struct SoftmaxCrossEntropy {}

impl Operator for SoftmaxCrossEntropy {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        facts.require_float(In(0))?;
        facts.set_rank(In(0), 2)?;
        facts.set_rank(In(1), 1)?;
        facts.same_dim((In(0), 0), (In(1), 0))?;
        ensure!(facts.dim(In(0), 1) != Some(0), "input 'data' must have at least one class");
        facts.set_shape(Out(0), [Some(1)])
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        /// MXNet counts a smaller probability as this one, in the loss but not in its gradient.
        const LEAST_PROBABILITY: f64 = 1e-8;
        let [data, labels] = call.take();
        let chosen = log_softmax(data.widen(), 1).gather(1, labels.cast(DType::I64).expand(1));
        let bounded = chosen.maximum(LEAST_PROBABILITY.ln());
        let losses = -bounded.with_gradient(&[chosen], &[], |back| values![back.gradient]);
        Ok(values![losses.sum(&[0]).flatten().cast(data.dtype())])
    }
}

pub(super) fn rows() -> Vec<OpDef> {
    vec![
        OpDef::of::<SoftmaxOutput>("SoftmaxOutput", &["data", "label"]),
        OpDef::of::<SvmOutput>("SVMOutput", &["data", "label"]),
        OpDef::of::<SoftmaxCrossEntropy>("softmax_cross_entropy", &["data", "label"]),
    ]
}
