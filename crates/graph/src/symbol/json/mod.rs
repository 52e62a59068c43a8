//! Symbols as JSON.

mod read;
#[cfg(test)]
mod tests;
mod upgrade;
mod write;

/// The release of MXNet that this library stands in for, 1.9.1, as files and `MXGetVersion` give it.
pub const MXNET_VERSION: i32 = 10901;
