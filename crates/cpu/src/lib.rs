//! The kernels on the CPU.

mod ahead;
mod bytes;
mod check;
mod conv;
mod host;
mod indexing;
pub mod isa;
mod lanes;
mod map;
mod matmul;
mod nest;
mod operand;
mod pool;
mod random;
mod reduce;
mod region;
mod routines;
mod scan;
mod sort;
pub mod team;
mod tiles;
mod window;
mod work;

use std::sync::{Arc, Mutex};

use mxrs_core::{Backend, Compiled, Error, Kernel, KernelCall, Result, lock};

use crate::indexing::Mode;
use crate::isa::Isa;
use crate::random::Generator;

/// The back end for every CPU context.
pub struct Cpu {
    isa: Isa,
    generator: Arc<Mutex<Generator>>,
}

impl Cpu {
    /// With the instruction set that [`Isa::chosen`] gives.
    pub fn new() -> Self {
        Self::with_isa(Isa::chosen())
    }

    pub fn with_isa(isa: Isa) -> Self {
        Self { isa, generator: Arc::default() }
    }

    pub fn isa_name(&self) -> &'static str {
        self.isa.name()
    }

    /// The most threads that one kernel may use.
    pub fn threads(&self) -> usize {
        team::threads()
    }
}

impl Default for Cpu {
    fn default() -> Self {
        Self::new()
    }
}

impl Backend for Cpu {
    fn compile(&self, call: &KernelCall<'_>) -> Result<Compiled> {
        let executable = match call.kernel {
            Kernel::Map(expr) => map::compile(self.isa, expr, call)?,
            Kernel::Reduce { op, expr, shape } => reduce::compile(self.isa, *op, expr, shape, call)?,
            Kernel::Gather { axis } => indexing::compile(self.isa, Mode::Gather, *axis, call)?,
            Kernel::Scatter { axis, accumulate: false } => {
                indexing::compile(self.isa, Mode::Scatter, *axis, call)?
            }
            Kernel::Scatter { axis, accumulate: true } => {
                indexing::compile(self.isa, Mode::ScatterAdd, *axis, call)?
            }
            Kernel::ArgSort { descending } => sort::compile(*descending, call)?,
            Kernel::RunningSum { axis } => scan::compile(*axis, call),
            Kernel::Host(function) => host::compile(function, call),
            Kernel::Random(distribution) => random::compile(&self.generator, *distribution, call)?,
            Kernel::Check(kind, message) => check::compile(self.isa, Error::of_kind(*kind, *message), call)?,
            Kernel::MatMul(_) | Kernel::Conv(..) | Kernel::Pool(_) if bytes::are_given(call) => {
                return bytes::compile(self.isa, call);
            }
            Kernel::MatMul(epilogue) => return matmul::compile(self.isa, epilogue, call),
            Kernel::Conv(conv, epilogue) => return conv::compile(self.isa, conv, epilogue, call),
            Kernel::Pool(pool) => return pool::compile(self.isa, pool, call),
        };
        Ok(Compiled { executable, packer: None })
    }

    fn takes_bytes(&self) -> bool {
        true
    }

    /// As in MXNet, all CPU contexts share one generator, so seeding any of them seeds them all.
    fn seed(&self, _device_id: Option<i32>, seed: u32) {
        *lock(&self.generator) = Generator::new(seed);
    }

    fn block_bytes(&self) -> Option<usize> {
        Some(64 << 10)
    }

    fn for_each(&self, tasks: usize, work: &(dyn Fn(usize) + Sync)) {
        team::for_each(tasks, work);
    }

    fn set_threads(&self, threads: usize) {
        team::set_threads(threads);
    }
}
