//! Comparing boxes, and turning them into regression targets and back. As in MXNet, no gradient passes.

use mxrs_core::prelude::*;

use crate::boxes::{BoxFormat, Boxes, pick, require_boxes};
use crate::image::{constant_inputs, dims, field, one_float_dtype, stack};

/// The intersection over union of every box of lhs with every box of rhs. The last axes hold the boxes.
#[derive(Params)]
struct BoxIou {
    /// Whether a box is (left, top, right, bottom), which is corner, or (x, y, width, height).
    #[param(default = "corner")]
    format: BoxFormat,
}

impl Operator for BoxIou {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        one_float_dtype(facts)?;
        let (Some(lhs), Some(rhs)) = (require_boxes(facts, In(0))?, require_boxes(facts, In(1))?) else {
            return Ok(());
        };
        facts.set_shape(Out(0), lhs.into_iter().chain(rhs).collect::<Dims>())
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [lhs, rhs] = constant_inputs(call).map(|boxes| Boxes::read(boxes, 0, self.format));
        let overlaps = lhs.map(|x| x.along(0, 2)).overlap(rhs.map(Value::flatten));
        Ok(values![overlaps.cast(call.output().dtype).reshape(call.output().shape.clone())])
    }
}

/// The normalised offsets from each anchor to the box of refs that matches names for it, and a mask. Both are
/// zero unless the anchor's entry of samples exceeds 0.5. Boxes are (left, top, right, bottom).
#[derive(Params)]
struct BoxEncode {}

impl Operator for BoxEncode {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.set_outputs(Ports::numbered("output", 2)?);
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        one_float_dtype(facts)?;
        facts.same_shape([In(0), In(1)])?;
        let [batch, anchors] = dims(facts, In(0))?;
        facts.set_shape(In(2), [batch, anchors, Some(4)])?;
        facts.set_shape(In(3), [batch, None, Some(4)])?;
        [In(4), In(5)].into_iter().try_for_each(|slot| facts.set_shape(slot, [Some(4)]))?;
        facts.same_shape([In(2), Out(0), Out(1)])
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let ([samples, matches, anchors, refs, means, stds], output) = (constant_inputs(call), call.output());
        let is_positive = samples.greater(0.5);
        // The other anchors' matches are often -1.
        let matched = pick(refs, is_positive.select(matches, 0.0).cast(DType::I64));
        let [matched, anchors] = [matched, anchors].map(|boxes| Boxes::read(boxes, 0, BoxFormat::Corner));
        let offsets = matched.offsets_from(anchors);
        let targets =
            [0, 1, 2, 3].map(|i| is_positive.select((offsets[i] - field(means, i)) / field(stds, i), 0.0));
        let mask = is_positive.expand(2).broadcast_to(&output.shape);
        Ok(values![stack(&targets).cast(output.dtype), mask.cast(output.dtype)])
    }
}

/// Applies offsets of shape (batch, count, 4) to anchors of shape (1, count, 4), and gives boxes as
/// (left, top, right, bottom).
#[derive(Params)]
struct BoxDecode {
    /// Scales the offset of x.
    #[param(default = 1)]
    std0: f64,
    /// Scales the offset of y.
    #[param(default = 1)]
    std1: f64,
    /// Scales the logarithmic offset of the width.
    #[param(default = 1)]
    std2: f64,
    /// Scales the logarithmic offset of the height.
    #[param(default = 1)]
    std3: f64,
    /// If positive, the most that a scaled logarithmic offset may be.
    #[param(default = -1)]
    clip: f64,
    /// Whether an anchor is (left, top, right, bottom), which is corner, or (x, y, width, height).
    #[param(default = "center")]
    format: BoxFormat,
}

impl Operator for BoxDecode {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        one_float_dtype(facts)?;
        facts.set_shape(In(0), [None, None, Some(4)])?;
        facts.set_shape(In(1), [Some(1), facts.dim(In(0), 1), Some(4)])?;
        facts.same_shape([In(0), Out(0)])
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let ([data, anchors], stds) = (constant_inputs(call), [self.std0, self.std1, self.std2, self.std3]);
        let offsets = std::array::from_fn(|index| {
            let offset = field(data, index) * stds[index];
            if index >= 2 && self.clip > 0.0 { offset.minimum(self.clip) } else { offset }
        });
        Ok(values![Boxes::read(anchors, 0, self.format).moved(offsets).stacked().cast(call.output().dtype)])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        OpDef::of::<BoxIou>("_contrib_box_iou", &["lhs", "rhs"]),
        OpDef::of::<BoxEncode>(
            "_contrib_box_encode",
            &["samples", "matches", "anchors", "refs", "means", "stds"],
        ),
        OpDef::of::<BoxDecode>("_contrib_box_decode", &["data", "anchors"]),
    ]
}
