//! The anchors and detections of SSD. Boxes are corners, as fractions of the image. No gradient passes.

use mxrs_core::prelude::*;

use crate::boxes::{BoxFormat, Boxes, pick};
use crate::image::{
    HEIGHT, WIDTH, constant_inputs, dims, entries, field, lengths, one_float_dtype, range, require_images,
    stack, table,
};
use crate::suppression::{Suppression, best_first, chosen_first};

/// Anchor boxes around each pixel of a feature map: one for each size at the first ratio, then one for each
/// further ratio at the first size. The output has shape (1, anchors, 4).
#[derive(Params)]
struct MultiBoxPrior {
    /// The anchors' sizes, as fractions of the image's height.
    #[param(default = "(1)")]
    sizes: Vec<f64>,
    /// Their ratios of width to height.
    #[param(default = "(1)")]
    ratios: Vec<f64>,
    /// Clip them to the image.
    #[param(default = false)]
    clip: bool,
    /// The distance between their centres, down and across; unless positive, one pixel of the feature map.
    #[param(default = "(-1,-1)")]
    steps: Vec<f64>,
    /// Where the first centre lies, down and across, in steps.
    #[param(default = "(0.5,0.5)")]
    offsets: Vec<f64>,
}

impl MultiBoxPrior {
    /// The size and ratio of each of a pixel's anchors.
    fn kinds(&self) -> impl Iterator<Item = (f64, f64)> {
        let by_size = self.sizes.iter().map(|&size| (size, self.ratios[0]));
        by_size.chain(self.ratios[1..].iter().map(|&ratio| (self.sizes[0], ratio)))
    }
}

impl Operator for MultiBoxPrior {
    fn configure(&self, _ports: &mut Ports) -> Result<()> {
        ensure!(!self.sizes.is_empty() && !self.ratios.is_empty(), "sizes and ratios each need an entry");
        let ([down, across], offsets) =
            (entries("steps", &self.steps)?, entries::<_, 2>("offsets", &self.offsets)?);
        ensure!(down * across >= 0.0, "steps is {:?}, but both or neither must be positive", self.steps);
        let is_fraction = |offset| (0.0..=1.0).contains(offset);
        ensure!(offsets.iter().all(is_fraction), "offsets is {offsets:?}, but must be from 0 to 1");
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        one_float_dtype(facts)?;
        require_images(facts, In(0))?;
        let pixels =
            facts.dim(In(0), HEIGHT).zip(facts.dim(In(0), WIDTH)).map(|(height, width)| height * width);
        facts.set_shape(
            Out(0),
            [Some(1), pixels.map(|pixels| pixels.saturating_mul(self.kinds().count())), Some(4)],
        )
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let ([_, _, height, width], output) = (lengths(call.inputs[0]), call.output());
        let (dtype, has_steps) = (output.dtype.arithmetic(), self.steps.iter().all(|&step| step > 0.0));
        let [y, x] = [(0, height), (1, width)].map(|(axis, length)| {
            let step = if has_steps { self.steps[axis] } else { 1.0 / length as f64 };
            (range(call, length).cast(dtype).along(axis, 3) + self.offsets[axis]) * step
        });
        let squeeze = height as f64 / width as f64;
        let widths = table(call, dtype, self.kinds().map(|(size, ratio)| size * squeeze * ratio.sqrt()));
        let heights = table(call, dtype, self.kinds().map(|(size, ratio)| size / ratio.sqrt()));
        let anchors =
            Boxes { format: BoxFormat::Center, numbers: [x, y, widths, heights] }.to(BoxFormat::Corner);
        let anchors = if self.clip { anchors.map(|edge| edge.clamp(0.0, 1.0)) } else { anchors };
        Ok(values![anchors.stacked().cast(output.dtype).reshape(output.shape.clone())])
    }
}

/// Turns predictions for each anchor into rows (class, score, left, top, right, bottom), best first. Classes
/// count from 0 after the background. A suppressed box has class -1, and spare rows are filled with -1.
#[derive(Params)]
struct MultiBoxDetection {
    /// Clip the boxes to the image.
    #[param(default = true)]
    clip: bool,
    /// The least score of a detection.
    #[param(default = 0.01)]
    threshold: f64,
    /// Ignored: the first class is the background.
    #[param(name = "background_id", default = 0)]
    _background_id: i64,
    /// A box is suppressed once its intersection over union with a better one reaches this. Unless it is
    /// above 0 and at most 1, boxes are neither sorted nor suppressed.
    #[param(default = 0.5)]
    nms_threshold: f64,
    /// Let boxes of different classes compete.
    #[param(default = false)]
    force_suppress: bool,
    /// Scales the four predicted offsets.
    #[param(default = "(0.1,0.1,0.2,0.2)")]
    variances: Vec<f64>,
    /// If positive, all but so many of the best boxes are suppressed.
    #[param(default = -1)]
    nms_topk: i64,
}

impl MultiBoxDetection {
    /// Sorts and suppresses. Rows beyond `nms_topk` keep their place in `unsorted`, as in MXNet.
    fn suppress<'b>(&self, records: Value<'b>, is_valid: Value<'b>, unsorted: Value<'b>) -> Value<'b> {
        let anchors = records.dim(1);
        let count = if self.nms_topk > 0 { anchors.min(self.nms_topk as usize) } else { anchors };
        let order = best_first(field(records, 1), is_valid, count);
        let best = pick(records, order);
        let (classes, boxes) = (field(best, 0), Boxes::read(best, 2, BoxFormat::Corner));
        let rule = Suppression { threshold: self.nms_threshold, is_inclusive: true, most: count };
        let stays =
            rule.survivors(boxes, is_valid.gather(1, order), (!self.force_suppress).then_some(classes));
        let best = best.overwrite(&best.window(2, 0..1), stays.select(classes, -1.0).expand(2));
        let rest =
            unsorted.overwrite(&unsorted.window(2, 0..1), records.builder().constant(-1, records.dtype()));
        rest.overwrite(&rest.window(1, 0..count), best)
    }
}

impl Operator for MultiBoxDetection {
    fn configure(&self, _ports: &mut Ports) -> Result<()> {
        entries::<_, 4>("variances", &self.variances).map(drop)
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        one_float_dtype(facts)?;
        let [batch, _, anchors] = dims(facts, In(0))?;
        facts.set_shape(In(1), [batch, anchors.map(|anchors| 4 * anchors)])?;
        facts.set_shape(In(2), [Some(1), anchors, Some(4)])?;
        facts.set_shape(Out(0), [batch, anchors, Some(6)])
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [probabilities, offsets, anchors] = constant_inputs(call);
        let [batch, classes, count] = lengths(probabilities);
        if classes < 2 {
            return Ok(values![call.full(-1, call.output())]);
        }
        let foreground = probabilities.slice_axis(1, 1..classes);
        let [class, score] =
            [ReduceOp::ArgMax, ReduceOp::Max].map(|op| foreground.reduce(op, &[1]).as_matrix(1));
        let offsets =
            std::array::from_fn(|i| field(offsets.reshape([batch, count, 4]), i) * self.variances[i]);
        let boxes = Boxes::read(anchors, 0, BoxFormat::Corner).moved(offsets);
        let [left, top, right, bottom] =
            if self.clip { boxes.map(|edge| edge.clamp(0.0, 1.0)) } else { boxes }.numbers;
        let records = stack(&[class.cast(score.dtype()), score, left, top, right, bottom]);

        let is_valid = score.greater_equal(self.threshold);
        let packing = chosen_first(is_valid);
        let mut rows = pick(records, packing);
        if self.nms_threshold > 0.0 && self.nms_threshold <= 1.0 {
            rows = self.suppress(records, is_valid, rows);
        }
        Ok(values![is_valid.gather(1, packing).expand(2).select(rows, -1.0).cast(call.output().dtype)])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        OpDef::of::<MultiBoxPrior>("_contrib_MultiBoxPrior", &["data"]),
        OpDef::of::<MultiBoxDetection>("_contrib_MultiBoxDetection", &["cls_prob", "loc_pred", "anchor"]),
    ]
}
