//! Arrays, invocation, autograd and CachedOp.
