//! `nnvm/c_api.h`.

mod error;
mod graph;
mod registry;
mod symbol;
mod types;
