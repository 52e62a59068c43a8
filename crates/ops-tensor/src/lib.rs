//! Operators on plain tensors: arithmetic, shapes, indexing, reductions and random numbers.
