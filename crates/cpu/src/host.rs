//! [`Kernel::Host`](mxrs_core::Kernel::Host).

use mxrs_core::{Executable, HostFunction, KernelCall, Launch, Layout, Result};

use crate::operand::Operand;
use crate::team;

pub fn compile(function: &HostFunction, call: &KernelCall<'_>) -> Box<dyn Executable> {
    let dense = |layout: &Layout| (Operand::new(layout), layout.tensor_type().bytes());
    assert!(
        call.inputs.iter().chain(call.outputs).all(Layout::is_row_major),
        "a host function's tensors are dense"
    );
    let (inputs, result) = (call.inputs.iter().map(dense).collect(), dense(&call.outputs[0]));
    Box::new(HostCall { function: function.clone(), inputs, result })
}

struct HostCall {
    function: HostFunction,
    /// Each with its length in bytes.
    inputs: Vec<(Operand, usize)>,
    result: (Operand, usize),
}

impl Executable for HostCall {
    fn run(&self, launch: &Launch<'_>) -> Result<()> {
        let inputs = self.inputs.iter().zip(launch.inputs).map(|((operand, bytes), buffer)| {
            // SAFETY: a located row-major operand is that many bytes of its buffer, which nobody is writing.
            Ok(unsafe { std::slice::from_raw_parts(operand.locate::<u8>(buffer)?.get(), *bytes) })
        });
        let (operand, bytes) = &self.result;
        // SAFETY: as above; and the launch has sole use of its output, which overlaps no input.
        let result = unsafe {
            std::slice::from_raw_parts_mut(operand.locate::<u8>(&launch.outputs[0])?.get(), *bytes)
        };
        self.function.call(&inputs.collect::<Result<Vec<_>>>()?, result, team::for_each)
    }
}
