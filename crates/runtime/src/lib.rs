//! Arrays, invocation, autograd and CachedOp.
//!
//! Call [`install`] first, and everything else inside the engine's gate.

#![forbid(unsafe_code)]

mod apply;
mod array;
pub mod autograd;
mod builtin;
mod cached_op;
mod devices;
mod invoke;
mod launch;
pub mod settings;
mod tensor;

pub use apply::Arrays;
pub use array::NDArray;
pub use cached_op::CachedOp;
pub use devices::{install, seed};
pub use invoke::invoke;
pub use launch::wait_all;
