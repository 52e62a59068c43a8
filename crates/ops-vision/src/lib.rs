//! Operators of computer vision: resampling, pooling over regions, and boxes.
//!
//! Images have the axes `(batch, channels, height, width)`.

#![forbid(unsafe_code)]

mod bins;
mod box_coding;
mod boxes;
mod correlation;
mod crop;
mod deformable_convolution;
mod deformable_pooling;
mod image;
mod interpolation;
mod matching;
mod multibox;
mod multibox_target;
mod proposal;
mod regions;
mod resize;
mod roi_align;
mod roi_pooling;
mod sampler;
mod suppression;

use mxrs_core::OpDef;

pub fn operators() -> Vec<OpDef> {
    let families = [
        box_coding::rows(),
        correlation::rows(),
        crop::rows(),
        deformable_convolution::rows(),
        deformable_pooling::rows(),
        matching::rows(),
        multibox::rows(),
        multibox_target::rows(),
        proposal::rows(),
        resize::rows(),
        roi_align::rows(),
        roi_pooling::rows(),
        sampler::rows(),
        suppression::rows(),
    ];
    families.into_iter().flatten().collect()
}
