//! Operators on images.

#![forbid(unsafe_code)]

use mxrs_core::OpDef;

pub fn operators() -> Vec<OpDef> {
    Vec::new()
}
