//! Operators of neural networks: layers, losses and optimisers.
