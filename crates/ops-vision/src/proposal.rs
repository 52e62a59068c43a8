//! The region proposals of Faster R-CNN. No gradient passes.
//!
//! A box here is given by its first and last pixels, so it is one longer than the distance between them.

use mxrs_core::prelude::*;

use crate::boxes::{BoxFormat, Boxes, pick};
use crate::image::{
    constant_inputs, dims, field, lengths, one_float_dtype, range, require_images, size, stack, table,
};
use crate::suppression::{Suppression, chosen_first};

#[derive(Params)]
struct ProposalParams {
    /// If positive, how many of the best boxes take part in suppression.
    #[param(default = 6000)]
    rpn_pre_nms_top_n: i64,
    /// The proposals for each image. If fewer boxes remain, they are repeated.
    #[param(default = 300)]
    rpn_post_nms_top_n: usize,
    /// A box is dropped if its intersection over union with a better one exceeds this.
    #[param(default = 0.7)]
    threshold: f64,
    /// A box that is narrower or lower than this, times the image's scale, gets a score of -1.
    #[param(default = 16)]
    rpn_min_size: i64,
    /// The anchors' sizes, in units of feature_stride.
    #[param(default = "(4,8,16,32)")]
    scales: Vec<f64>,
    /// Their ratios of height to width.
    #[param(default = "(0.5,1,2)")]
    ratios: Vec<f64>,
    /// How many pixels of the image one of the feature map spans.
    #[param(default = 16)]
    feature_stride: usize,
    /// Give the proposals' scores too.
    #[param(default = false)]
    output_score: bool,
    /// Add the predictions to the anchors' corners, instead of reading them as offsets of centre and size.
    #[param(default = false)]
    iou_loss: bool,
}

/// Moves the right and bottom edges, between pixels and continuous coordinates.
fn grown(boxes: Boxes<'_>, amount: f64) -> Boxes<'_> {
    let [left, top, right, bottom] = boxes.to(BoxFormat::Corner).numbers;
    Boxes { format: BoxFormat::Corner, numbers: [left, top, right + amount, bottom + amount] }
}

impl ProposalParams {
    /// The width and height of each of a pixel's anchors.
    fn anchor_sizes(&self) -> impl Iterator<Item = [f64; 2]> {
        self.ratios.iter().flat_map(move |ratio| {
            let width = (self.feature_stride.pow(2) as f64 / ratio).floor().sqrt().round();
            self.scales.iter().map(move |scale| [width * scale, (width * ratio).round() * scale])
        })
    }

    /// Records `(left, top, right, bottom, score)`, with the axes `(image, row, column, anchor, number)`.
    fn candidates<'b>(&self, call: &Call<'b, '_>) -> Value<'b> {
        let [probabilities, predictions, image_info] = constant_inputs(call);
        let ([batch, channels, height, width], dtype) = (lengths(probabilities), probabilities.dtype());
        let (kinds, stride) = (channels / 2, self.feature_stride as f64);
        let [image_height, image_width, scale] = [0, 1, 2].map(|index| field(image_info, index).along(0, 4));
        let [row, column] =
            [(1, height), (2, width)].map(|(axis, length)| range(call, length).cast(dtype).along(axis, 4));

        let [widths, heights] =
            [0, 1].map(|axis| table(call, dtype, self.anchor_sizes().map(|size| size[axis])));
        let numbers = [(column + 0.5) * stride, (row + 0.5) * stride, widths, heights];
        let anchors = Boxes { format: BoxFormat::Center, numbers };
        let predictions = predictions.reshape([batch, kinds, 4, height, width]).permute(&[0, 3, 4, 1, 2]);
        let predictions = std::array::from_fn(|index| field(predictions, index));
        let corners = if self.iou_loss {
            let anchors = grown(anchors, -1.0).numbers;
            std::array::from_fn(|index| anchors[index] + predictions[index])
        } else {
            grown(anchors.moved(predictions), -1.0).numbers
        };
        let limits = [image_width, image_height];
        let [left, top, right, bottom] =
            [0, 1, 2, 3].map(|i| corners[i].minimum(limits[i % 2] - 1.0).maximum(0.0));

        let least = scale * self.rpn_min_size as f64;
        let is_small = ((right - left).minimum(bottom - top) + 1.0).less(least);
        let covers = |cell: Value<'b>, length: Value<'b>| cell.less((length / stride).unary(UnaryOp::Trunc));
        let counts = covers(row, image_height) * covers(column, image_width) * (1.0 - is_small);
        let scores = counts.select(probabilities.slice_axis(1, kinds..channels).move_axis(1, 3), -1.0);
        let margin = is_small.select(least * 0.5, 0.0);
        stack(&[left - margin, top - margin, right + margin, bottom + margin, scores])
    }
}

struct Proposal {
    params: ProposalParams,
    takes_batches: bool,
}

impl Operator for Proposal {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        let params = &self.params;
        ports.set_outputs(["output", "score"]);
        ports.visible_outputs = 1 + usize::from(params.output_score);
        size("rpn_post_nms_top_n", params.rpn_post_nms_top_n, 1)?;
        size("feature_stride", params.feature_stride, 1)?;
        ensure!(
            !params.scales.is_empty() && !params.ratios.is_empty(),
            "scales and ratios each need an entry"
        );
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        one_float_dtype(facts)?;
        require_images(facts, In(0))?;
        let kinds = self.params.scales.len() * self.params.ratios.len();
        facts.set_shape(In(0), [(!self.takes_batches).then_some(1), Some(2 * kinds), None, None])?;
        let [batch, _, height, width] = dims(facts, In(0))?;
        facts.set_shape(In(1), [batch, Some(4 * kinds), height, width])?;
        facts.set_shape(In(2), [batch, Some(3)])?;
        let proposals = batch.map(|batch| batch.saturating_mul(self.params.rpn_post_nms_top_n));
        facts.set_shape(Out(0), [proposals, Some(5)])?;
        facts.set_shape(Out(1), [proposals, Some(1)])
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let ProposalParams { rpn_pre_nms_top_n: limit, rpn_post_nms_top_n: most, threshold, .. } =
            self.params;
        let candidates = self.params.candidates(call);
        let [batch, height, width, kinds] = lengths(candidates);
        let total = height * width * kinds;
        let candidates = candidates.reshape([batch, total, 5]);
        let count = if limit > 0 { total.min(limit as usize) } else { total };
        let best = pick(candidates, field(candidates, 4).arg_sort(1, true, count));

        let boxes = grown(Boxes::read(best, 0, BoxFormat::Corner), 1.0);
        let rule = Suppression { threshold, is_inclusive: false, most };
        let stays = rule.survivors(boxes, field(best, 4).filled(1.0), None);
        let cycle = range(call, most).binary(BinaryOp::Mod, stays.cast(DType::I64).sum(&[1]));
        let proposals = pick(best, chosen_first(stays).gather(1, cycle)).cast(call.output().dtype);
        let images = call.positions(&[batch, most, 1].into(), 0).cast(proposals.dtype());
        let regions = Value::concat(&[images, proposals.slice_axis(2, 0..4)], 2);
        Ok(values![regions.as_matrix(2), proposals.slice_axis(2, 4..5).as_matrix(2)])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    let row = |name, doc, takes_batches| {
        OpDef::family(name, &["cls_prob", "bbox_pred", "im_info"], doc, move |params| Proposal {
            params,
            takes_batches,
        })
    };
    vec![
        row(
            "_contrib_Proposal",
            "Turns one image's predictions for each anchor into rows (0, left, top, right, bottom).\n\
             im_info holds the image's height, width and scale.",
            false,
        ),
        row("_contrib_MultiProposal", "Proposal for a batch; each row starts with its image's index.", true),
    ]
}
