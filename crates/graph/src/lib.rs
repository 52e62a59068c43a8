//! Symbols, and the pipeline that turns them into plans.

#![forbid(unsafe_code)]

mod graph;
mod infer;
mod symbol;

pub use graph::{Graph, GraphNode, Inputs, Port};
pub use symbol::{Arguments, MXNET_VERSION, Symbol, short_attr_key, stored_attr_key};
