//! The variables that steer the back end. One test, because it changes the environment of its process.

use mxrs_core::{Backend, Conv, ConvRole, DType, Epilogue, Kernel, KernelCall, Layout, TensorType, Window};
use mxrs_cpu::Cpu;

/// How many values the packed weights of a 3×3 convolution have for each filter, which tells its method.
fn values_per_filter(cpu: &Cpu, channels: usize, side: usize) -> usize {
    let image = Layout::channels_last(&TensorType::new(DType::F32, [1, channels, side, side]));
    let filters = Layout::row_major(&TensorType::new(DType::F32, [channels, channels, 3, 3]));
    let [size, stride, dilation, padding] = [3, 1, 1, 1].map(|value| [value; 2][..].into());
    let conv =
        Conv { role: ConvRole::Forward, window: Window { size, stride, dilation, padding }, groups: 1 };
    let (kernel, inputs) = (Kernel::Conv(conv, Epilogue::default()), [image.clone(), filters]);
    let call = KernelCall { kernel: &kernel, inputs: &inputs, outputs: &[image], steady_weights: true };
    cpu.compile(&call).unwrap().packer.unwrap().bytes / (channels * channels * size_of::<f32>())
}

#[test]
fn variables_choose_the_threads_the_instruction_set_and_the_method() {
    // SAFETY: no other thread uses the environment.
    let set = |name, value| unsafe { std::env::set_var(name, value) };
    set("OMP_NUM_THREADS", "7,2");
    set("MXNET_CPU_ISA", "portable");
    let cpu = Cpu::new();
    assert_eq!((cpu.threads(), cpu.isa_name()), (7, "portable"));

    // Sizes for which every kind of processor chooses alike.
    let methods =
        || [(128, 28), (256, 10), (512, 4)].map(|(channels, side)| values_per_filter(&cpu, channels, side));
    set("MXNET_CPU_WINOGRAD", "1");
    assert_eq!(methods(), [36, 16, 9]);
    set("MXNET_CPU_WINOGRAD", "0");
    assert_eq!(methods(), [9, 9, 9]);
}
