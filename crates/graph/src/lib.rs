//! Symbols, and the pipeline that turns them into plans.
