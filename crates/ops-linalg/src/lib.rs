//! Operators of linear algebra. The last two axes of a tensor are a matrix, and earlier ones a batch.

#![forbid(unsafe_code)]

mod decomposition;
pub mod factors;
pub mod matrix;
mod packing;
mod product;
mod triangular;

use mxrs_core::OpDef;

pub fn operators() -> Vec<OpDef> {
    let families = [decomposition::rows(), packing::rows(), product::rows(), triangular::rows()];
    families.into_iter().flatten().collect()
}
