//! Maps, reductions, indexing and random numbers, against naive references on every instruction set.

mod arrays;
mod functions;
mod indexing;
mod interpreter;
mod map;
mod problems;
mod random;
mod reduce;

use mxrs_core::{Backend, Kernel, KernelCall, Launch, Layout, Number, Result};
use mxrs_cpu::Cpu;
use mxrs_cpu::isa::Isa;

use crate::arrays::Array;

fn backends() -> impl Iterator<Item = Cpu> {
    Isa::available().map(Cpu::with_isa)
}

/// A back end and a number of threads for a generated case, so that the cases cover every pairing.
fn backend_for(case: u32) -> Cpu {
    let (case, sets) = (case as usize, Isa::available().count());
    let cpu = backends().nth(case % sets).unwrap();
    cpu.set_threads([1, 2, 5][case / sets % 3]);
    cpu
}

fn launch(cpu: &Cpu, kernel: &Kernel, inputs: &[Array], outputs: &[Array], scalars: &[Number]) -> Result<()> {
    let layouts =
        [inputs, outputs].map(|side| side.iter().map(|array| array.layout.clone()).collect::<Vec<Layout>>());
    let buffers = [inputs, outputs].map(|side| side.iter().map(Array::buffer).collect::<Vec<_>>());
    let call = KernelCall { kernel, inputs: &layouts[0], outputs: &layouts[1], steady_weights: false };
    cpu.compile(&call)?.executable.run(&Launch {
        inputs: &buffers[0],
        outputs: &buffers[1],
        scalars,
        device_id: 0,
    })
}
