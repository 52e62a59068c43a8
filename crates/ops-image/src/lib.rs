//! Operators on images, whose axes are height, width and channel.

#![forbid(unsafe_code)]

mod axes;
mod border;
mod color;
mod decode;
mod geometry;
mod jitter;
mod legacy_decode;
mod levels;
mod resize;
mod tensor;

use mxrs_core::OpDef;

pub fn operators() -> Vec<OpDef> {
    let families = [
        border::rows(),
        decode::rows(),
        geometry::rows(),
        jitter::rows(),
        legacy_decode::rows(),
        resize::rows(),
        tensor::rows(),
    ];
    families.into_iter().flatten().collect()
}
