//! Products, convolutions and pooling against naive references, on generated problems.

mod conv;
mod harness;
mod matmul;
mod pool;
mod windows;
