//! Operators of neural networks: layers and losses.

#![forbid(unsafe_code)]

mod activation;
mod batch_norm;
mod convolution;
mod dense;
mod dropout;
mod pooling;
mod softmax;
mod spatial;

use mxrs_core::OpDef;

pub fn operators() -> Vec<OpDef> {
    let families = [
        activation::rows(),
        batch_norm::rows(),
        convolution::rows(),
        dense::rows(),
        dropout::rows(),
        pooling::rows(),
        softmax::rows(),
    ];
    families.into_iter().flatten().collect()
}
