//! Operators of neural networks: layers and losses.

#![forbid(unsafe_code)]

mod activation;
mod attention;
mod batch_norm;
mod columns;
mod convolution;
mod deconvolution;
mod dense;
mod dropout;
mod leaky_relu;
mod loss;
mod normalization;
mod pooling;
mod rnn;
mod sequence;
mod softmax;
mod spatial;
mod upsampling;

use mxrs_core::OpDef;

pub fn operators() -> Vec<OpDef> {
    let families = [
        activation::rows(),
        attention::rows(),
        batch_norm::rows(),
        columns::rows(),
        convolution::rows(),
        deconvolution::rows(),
        dense::rows(),
        dropout::rows(),
        leaky_relu::rows(),
        loss::rows(),
        normalization::rows(),
        pooling::rows(),
        rnn::rows(),
        sequence::rows(),
        softmax::rows(),
        upsampling::rows(),
    ];
    families.into_iter().flatten().collect()
}
