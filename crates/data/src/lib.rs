//! Data iterators.

#![forbid(unsafe_code)]
