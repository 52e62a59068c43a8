//! Random sampling, and the densities of distributions.
//!
//! Uniform, normal and exponential samples are MXNet's own numbers under a given seed. The others have the
//! same distributions, and are as repeatable, but are different numbers.

#![forbid(unsafe_code)]

mod density;
mod discrete;
mod laws;
mod sampling;
pub mod seeded;

use mxrs_core::OpDef;

pub use self::discrete::choose;

pub fn operators() -> Vec<OpDef> {
    [density::rows(), discrete::rows(), sampling::rows()].into_iter().flatten().collect()
}
