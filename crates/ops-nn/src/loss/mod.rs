//! Losses. A *head* gives a prediction, and its backward pass starts from a loss that it never computes.

mod classification;
mod ctc;
mod hawkes;
mod regression;
mod terms;

use mxrs_core::prelude::*;

/// What a head's gradient is divided by.
#[derive(Choice, Clone, Copy, PartialEq)]
enum Normalization {
    Batch,
    Null,
    Valid,
}

/// How many elements of a tensor of zeros and ones are one, or one if none is.
fn count_at_least_one(marks: Value<'_>) -> Value<'_> {
    marks.flatten().sum(&[0]).reshape([]).maximum(1.0)
}

pub(crate) fn rows() -> Vec<OpDef> {
    [classification::rows(), ctc::rows(), hawkes::rows(), regression::rows(), terms::rows()]
        .into_iter()
        .flatten()
        .collect()
}
