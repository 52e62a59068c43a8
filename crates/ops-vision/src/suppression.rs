//! Non-maximum suppression. Only the greedy choice is a host function.

use std::collections::HashMap;

use mxrs_core::prelude::*;

use crate::boxes::{BoxFormat, Boxes, as_batch, pick, require_matrices};
use crate::image::{field, lengths, one_float_dtype};
use crate::regions::Real;

/// The class of a box that takes no part.
const ABSENT: i64 = i64::MIN;
/// Boxes are tested so many at a time, which the compiler vectorises.
const BUNDLE: usize = 16;

#[derive(Clone, Copy)]
pub(crate) struct Suppression {
    /// A box goes if its overlap with a better one that stayed is above this.
    pub threshold: f64,
    /// Whether it also goes at the threshold itself.
    pub is_inclusive: bool,
    /// The most boxes that stay in one image.
    pub most: usize,
}

impl Suppression {
    /// Which boxes stay, as `Bool`. Every tensor has the axes `(image, box)`, with the best boxes first. If
    /// there are classes, only boxes of the same class compete.
    pub(crate) fn survivors<'b>(
        self,
        boxes: Boxes<'b>,
        is_candidate: Value<'b>,
        classes: Option<Value<'b>>,
    ) -> Value<'b> {
        let (builder, corners) = (is_candidate.builder(), boxes.to(BoxFormat::Corner).stacked());
        let classes = classes.map_or(builder.constant(0, DType::I64), |classes| classes.cast(DType::I64));
        let classes = is_candidate.select(classes, builder.constant(ABSENT, DType::I64));
        let (result, count) = (TensorType::new(DType::Bool, classes.shape()), classes.dim(1));
        let run = if corners.dtype() == DType::F32 { Self::run::<f32> } else { Self::run::<f64> };
        builder.host(&[corners, classes], &[result], move |host| run(self, count, host))[0]
    }

    fn run<T: Real>(self, count: usize, host: &mut Host<'_>) -> Result<()> {
        let (corners, classes) = (host.input::<[T; 4]>(0), host.input::<i64>(1));
        let images =
            corners.chunks(count).zip(classes.chunks(count)).zip(host.output::<u8>(0).chunks_mut(count));
        let threshold = T::of(self.threshold);
        let is_too_much = |overlap: T| (overlap > threshold) | (self.is_inclusive & (overlap == threshold));
        host.for_each(images, |((corners, classes), stays)| {
            let (mut kept, mut room) = (HashMap::<i64, Kept<T>>::new(), self.most);
            for index in (0..count).filter(|&index| classes[index] != ABSENT) {
                if room == 0 {
                    break;
                }
                let rivals = kept.entry(classes[index]).or_insert(Kept { bundles: Vec::new(), count: 0 });
                if !rivals
                    .overlaps(corners[index])
                    .any(|overlaps| overlaps.map(is_too_much) != [false; BUNDLE])
                {
                    rivals.push(corners[index]);
                    (stays[index], room) = (1, room - 1);
                }
            }
            Ok(())
        })
    }
}

/// Boxes in bundles, as `[coordinate][box]`. The last is filled up with copies.
struct Kept<T> {
    bundles: Vec<[[T; BUNDLE]; 4]>,
    count: usize,
}

impl<T: Real> Kept<T> {
    fn push(&mut self, corners: [T; 4]) {
        match (self.count % BUNDLE, self.bundles.last_mut()) {
            (place @ 1.., Some(bundle)) => (0..4).for_each(|side| bundle[side][place] = corners[side]),
            _ => self.bundles.push(corners.map(|coordinate| [coordinate; BUNDLE])),
        }
        self.count += 1;
    }

    fn overlaps(&self, corners: [T; 4]) -> impl Iterator<Item = [T; BUNDLE]> {
        self.bundles.iter().map(move |[left, top, right, bottom]| {
            let mut overlaps = [T::zero(); BUNDLE];
            for place in 0..BUNDLE {
                overlaps[place] = overlap([left[place], top[place], right[place], bottom[place]], corners);
            }
            overlaps
        })
    }
}

#[inline(always)]
fn overlap<T: Real>(a: [T; 4], b: [T; 4]) -> T {
    // Unlike `min` and `max`, each is one instruction.
    let (lesser, greater) = (|x: T, y: T| if x < y { x } else { y }, |x: T, y: T| if x > y { x } else { y });
    let shared =
        |axis: usize| greater(lesser(a[axis + 2], b[axis + 2]) - greater(a[axis], b[axis]), T::zero());
    let area = |corners: [T; 4]| (corners[2] - corners[0]) * (corners[3] - corners[1]);
    let shared = shared(0) * shared(1);
    shared / if shared > T::zero() { area(a) + area(b) - shared } else { T::one() }
}

/// The positions of the `count` best valid boxes of each image, best first; then those of invalid ones.
pub(crate) fn best_first<'b>(scores: Value<'b>, is_valid: Value<'b>, count: usize) -> Value<'b> {
    is_valid.select(scores, f64::NEG_INFINITY).arg_sort(1, true, count)
}

/// The positions of the chosen boxes of each image, in their order; then those of the others.
pub(crate) fn chosen_first(is_chosen: Value<'_>) -> Value<'_> {
    is_chosen.arg_sort(1, true, is_chosen.dim(1))
}

/// Sorts each matrix of records by score, and drops every box that overlaps a better one too much. The
/// records that remain come first, and the other rows are filled with -1.
#[derive(Params)]
struct BoxNms {
    /// A box is dropped if its intersection over union with a better one exceeds this.
    #[param(default = 0.5)]
    overlap_thresh: f64,
    /// A box is dropped unless its score exceeds this.
    #[param(default = 0)]
    valid_thresh: f64,
    /// How many of the best boxes take part: all if negative. With 0, the data is returned as it is.
    #[param(default = -1)]
    topk: i64,
    /// Where in a record its four coordinates start.
    #[param(default = 2)]
    coord_start: usize,
    /// Where in a record its score is.
    #[param(default = 1)]
    score_index: usize,
    /// Where in a record its class is; if negative, there are no classes.
    #[param(default = -1)]
    id_index: i64,
    /// Boxes of this class are dropped.
    #[param(default = -1)]
    background_id: i64,
    /// Let boxes of different classes compete.
    #[param(default = false)]
    force_suppress: bool,
    /// Whether a given box is (left, top, right, bottom), which is corner, or (x, y, width, height).
    #[param(default = "corner")]
    in_format: BoxFormat,
    /// The same, for the output.
    #[param(default = "corner")]
    out_format: BoxFormat,
}

impl BoxNms {
    fn class_index(&self) -> Option<usize> {
        self.id_index.try_into().ok()
    }

    fn check_fields(&self, length: usize) -> Result<()> {
        let (start, score) = (self.coord_start, self.score_index);
        ensure!(start + 4 <= length, "coord_start is {start}, but a record has only {length} numbers");
        for (name, index) in
            [("score_index", score)].into_iter().chain(self.class_index().map(|id| ("id_index", id)))
        {
            ensure!(index < length, "{name} is {index}, but a record has only {length} numbers");
            ensure!(
                !(start..start + 4).contains(&index),
                "{name} is {index}, which is one of the coordinates"
            );
        }
        ensure!(self.class_index() != Some(score), "id_index and score_index are both {score}");
        Ok(())
    }

    fn is_valid<'b>(&self, records: Value<'b>) -> Value<'b> {
        let scores_well = field(records, self.score_index).widen().greater(self.valid_thresh);
        let is_foreground = |index| field(records, index).widen().not_equal(self.background_id as f64);
        self.class_index().map_or(scores_well, |index| scores_well * is_foreground(index))
    }

    /// The records that remain, and the row of its matrix that each came from; then -1, `count` rows in all.
    fn suppress<'b>(&self, records: Value<'b>, count: usize) -> (Value<'b>, Value<'b>) {
        let order = best_first(field(records, self.score_index).widen(), self.is_valid(records), count);
        let sorted = pick(records, order).widen();
        let classes = self.class_index().filter(|_| !self.force_suppress).map(|index| field(sorted, index));
        let boxes = Boxes::read(sorted, self.coord_start, self.in_format);
        let rule = Suppression { threshold: self.overlap_thresh, is_inclusive: false, most: count };
        let stays = rule.survivors(boxes, self.is_valid(sorted), classes);
        let converted = if self.in_format == self.out_format {
            sorted
        } else {
            let coordinates = sorted.window(2, self.coord_start..self.coord_start + 4);
            sorted.overwrite(&coordinates, boxes.to(self.out_format).stacked())
        };
        let packing = chosen_first(stays);
        let stays = stays.gather(1, packing);
        let remaining = stays.expand(2).select(pick(converted, packing), -1.0);
        (remaining.cast(records.dtype()), stays.select(order.gather(1, packing), -1.0))
    }
}

impl Operator for BoxNms {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.outputs = Ports::numbered("output", 2)?;
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        one_float_dtype(facts)?;
        facts.same_shape([In(0), Out(0)])?;
        let Some(mut dims) = require_matrices(facts, In(0))? else { return Ok(()) };
        dims.pop().flatten().map_or(Ok(()), |length| self.check_fields(length))?;
        dims.push(Some(1));
        facts.set_shape(Out(1), dims)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let records = as_batch(call.inputs[0]);
        let [batch, rows] = lengths(records);
        let (remaining, sources) = match usize::try_from(self.topk).map_or(rows, |topk| topk.min(rows)) {
            0 => (records, call.positions(&[batch, rows].into(), 1)),
            count => self.suppress(records, count),
        };
        // The hidden output numbers the records of the whole batch.
        let first_rows = call.positions(&[batch, 1].into(), 0) * rows as f64;
        let sources = sources.greater_equal(0.0).select(first_rows + sources, -1.0);
        let padded = [remaining, sources].into_iter().zip(call.outputs).map(|(part, output)| {
            let whole = call.full(-1, &TensorType::new(output.dtype, part.shape().with(1, rows)));
            whole
                .overwrite(&whole.window(1, 0..part.dim(1)), part.cast(output.dtype))
                .reshape(output.shape.clone())
        });
        Ok(padded.collect())
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![OpDef::of::<BoxNms>("_contrib_box_nms", &["data"])]
}
