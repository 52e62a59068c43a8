//! The kernels on the CPU.

mod operand;

use mxrs_core::{Backend, Compiled, Error, KernelCall, Result};

/// The back end for every CPU context.
#[derive(Default)]
pub struct Cpu {}

impl Cpu {
    pub fn new() -> Self {
        Self::default()
    }
}

impl Backend for Cpu {
    fn compile(&self, call: &KernelCall<'_>) -> Result<Compiled> {
        match call.kernel {
            kernel => Err(Error::not_implemented(format!("{kernel:?}"))),
        }
    }

    fn seed(&self, _device_id: Option<i32>, _seed: u32) {}

    fn set_threads(&self, _threads: usize) {}
}

pub mod isa;
pub mod team;
