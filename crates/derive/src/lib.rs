//! The derives for operator parameters.
