//! The training targets of SSD. No gradient passes.

use mxrs_core::prelude::*;

use crate::boxes::{BoxFormat, Boxes, pick};
use crate::image::{constant_inputs, dims, entries, field, one_float_dtype, range, stack};
use crate::matching::match_greedily;

/// An object gets no anchor of its own that overlaps it less than this.
const SLIGHTEST_OVERLAP: f64 = 1e-6;

/// Assigns objects to anchors. Gives the offsets to each anchor's object, a mask for them, and each anchor's
/// class, with 0 for the background. A label is a row (class, left, top, right, bottom); class -1 ends the
/// list.
#[derive(Params)]
struct MultiBoxTarget {
    /// If positive, an anchor also gets the object that it overlaps most, if by more than this.
    #[param(default = 0.5)]
    overlap_threshold: f64,
    /// The class of anchors that are neither an object nor background.
    #[param(default = -1)]
    ignore_label: f64,
    /// If positive, only so many anchors per positive one are background: those least predicted to be.
    #[param(default = -1)]
    negative_mining_ratio: f64,
    /// Mining considers only anchors that overlap every object by less than this.
    #[param(default = 0.5)]
    negative_mining_thresh: f64,
    /// Mining picks at least so many anchors.
    #[param(default = 0)]
    minimum_negative_samples: usize,
    /// Divides the four offsets.
    #[param(default = "(0.1,0.1,0.2,0.2)")]
    variances: Vec<f64>,
}

impl MultiBoxTarget {
    /// Which anchors are background. All but the logits have the axes `(image, anchor)`.
    fn negatives<'b>(&self, is_positive: Value<'b>, best_overlap: Value<'b>, logits: Value<'b>) -> Value<'b> {
        if self.negative_mining_ratio <= 0.0 {
            return 1.0 - is_positive;
        }
        let is_candidate = (1.0 - is_positive) * best_overlap.less(self.negative_mining_thresh);
        let odds = (logits - logits.reduce(ReduceOp::Max, &[1])).exp();
        let background = (odds.slice_axis(1, 0..1) / odds.sum(&[1])).as_matrix(1);
        let order = is_candidate.select(background, f64::INFINITY).arg_sort(1, false, background.dim(1));
        let wanted = (is_positive.sum(&[1]) * self.negative_mining_ratio).cast(DType::I64);
        let wanted = wanted.maximum(self.minimum_negative_samples as f64);
        let is_hard = logits.builder().positions(&order.shape(), 1).less(wanted).cast(logits.dtype());
        is_candidate * is_hard.filled(0.0).scatter(1, order, is_hard, false)
    }
}

impl Operator for MultiBoxTarget {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.set_outputs(["loc_target", "loc_mask", "cls_target"]);
        entries::<_, 4>("variances", &self.variances).map(drop)
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        one_float_dtype(facts)?;
        facts.set_shape(In(0), [Some(1), None, Some(4)])?;
        let ([batch, labels, numbers], anchors) = (dims(facts, In(1))?, facts.dim(In(0), 1));
        ensure!(
            labels != Some(0) && numbers.is_none_or(|numbers| numbers >= 5),
            "input 'label' has shape {}, but needs at least one row of 5 numbers for each image",
            facts.shape(In(1))
        );
        facts.set_shape(In(2), [batch, None, anchors])?;
        ensure!(facts.dim(In(2), 1) != Some(0), "input 'cls_pred' has no classes");
        let offsets = [batch, anchors.map(|anchors| 4 * anchors)];
        [Out(0), Out(1)].into_iter().try_for_each(|slot| facts.set_shape(slot, offsets))?;
        facts.set_shape(Out(2), [batch, anchors])
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [anchors, labels, logits] = constant_inputs(call);
        let (anchors, room) = (Boxes::read(anchors, 0, BoxFormat::Corner), labels.dim(1));
        let rows = range(call, room);
        let objects = field(labels, 0).equal(-1.0).select(rows, room as f64).reduce(ReduceOp::Min, &[1]);
        let boxes = Boxes::read(labels, 1, BoxFormat::Corner);
        let overlaps = anchors.map(|x| x.expand(2)).overlap(boxes.map(|x| x.expand(1)));
        let overlaps = rows.less(objects).expand(1).select(overlaps, -1.0);

        // Each object first gets an anchor of its own.
        let [own, _] = match_greedily(overlaps, SLIGHTEST_OVERLAP, usize::MAX);
        let [nearest, best_overlap] =
            [ReduceOp::ArgMax, ReduceOp::Max].map(|op| overlaps.reduce(op, &[2]).as_matrix(1));
        let threshold = if self.overlap_threshold > 0.0 { self.overlap_threshold } else { f64::INFINITY };
        let is_positive = own.less(0.0).select(best_overlap.greater(threshold), 1.0);
        let is_negative = objects.select(self.negatives(is_positive, best_overlap, logits), 0.0);

        let assigned = pick(labels, own.less(0.0).select(nearest, own));
        let offsets = Boxes::read(assigned, 1, BoxFormat::Corner).offsets_from(anchors);
        let offsets = stack(&[0, 1, 2, 3].map(|i| is_positive.select(offsets[i] / self.variances[i], 0.0)));
        let mask = is_positive.expand(2).broadcast_to(&offsets.shape());
        let others = is_negative.select(is_negative.filled(0.0), self.ignore_label);
        let classes = is_positive.select(field(assigned, 0) + 1.0, others);
        Ok([offsets, mask, classes]
            .iter()
            .map(|result| result.as_matrix(1).cast(call.output().dtype))
            .collect())
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![OpDef::of::<MultiBoxTarget>("_contrib_MultiBoxTarget", &["anchor", "label", "cls_pred"])]
}
