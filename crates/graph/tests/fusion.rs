//! Which kernels a plan launches. That their results are right is tested through the frontend.

use std::sync::{Arc, Mutex};

use mxrs_core::prelude::*;
use mxrs_core::{Backend, Buffer, Builder, Compiled, Executable, Kernel, KernelCall, Launch, Storage, lock};
use mxrs_graph::{Function, Plan, Steady};

/// A back end whose kernels only note that they ran.
#[derive(Default)]
struct Recorder(Mutex<Vec<&'static str>>);

struct Noting(&'static Recorder, &'static str);

impl Executable for Noting {
    fn run(&self, _launch: &Launch<'_>) -> Result<()> {
        lock(&self.0.0).push(self.1);
        Ok(())
    }
}

impl Backend for &'static Recorder {
    fn compile(&self, call: &KernelCall<'_>) -> Result<Compiled> {
        let name = match call.kernel {
            Kernel::Map(_) => "map",
            Kernel::Reduce { .. } => "reduce",
            Kernel::MatMul(_) => "matmul",
            Kernel::Conv(..) => "conv",
            _ => "other",
        };
        Ok(Compiled { executable: Box::new(Noting(self, name)), packer: None })
    }

    fn seed(&self, _device_id: Option<i32>, _seed: u32) {}

    fn set_threads(&self, _threads: usize) {}
}

struct Fixture {
    function: Function,
    recorder: &'static Recorder,
    inputs: Vec<Storage>,
}

impl Fixture {
    fn new(shapes: &[&[usize]], body: impl for<'b> Fn(&[Value<'b>]) -> Value<'b>) -> Self {
        let (builder, recorder) = (Builder::default(), &*Box::leak(Box::default()));
        let inputs: Vec<_> =
            shapes.iter().map(|&shape| builder.input(TensorType::new(DType::F32, shape))).collect();
        let outputs = vec![body(&inputs).id()];
        let function = Function::new(builder.finish(outputs), Box::leak(Box::new(recorder)));
        Self { function, recorder, inputs: (0..8).map(|_| Storage::allocate(1 << 16).unwrap()).collect() }
    }

    /// Runs a plan on the inputs, with its output in one of their storages.
    fn launches(&self, plan: &Plan, inputs: usize, output: usize) -> String {
        let buffers: Vec<_> = self.inputs.iter().map(|storage| Buffer { storage, start: 0 }).collect();
        plan.run(&Launch {
            inputs: &buffers[..inputs],
            outputs: &buffers[output..=output],
            scalars: &[],
            device_id: 0,
        })
        .unwrap();
        std::mem::take(&mut *lock(&self.recorder.0)).join(" ")
    }
}

fn conv<'b>(x: Value<'b>, filters: Value<'b>) -> Value<'b> {
    let [size, stride, dilation, padding] = [3, 1, 1, 1].map(|length| PerAxis::from_elem(length, 2));
    x.conv(
        filters,
        Conv { role: ConvRole::Forward, window: Window { size, stride, dilation, padding }, groups: 1 },
        x.shape(),
    )
}

#[test]
fn a_residual_block_is_two_convolutions_and_folds_its_factors_once() {
    let mut block = Fixture::new(&[&[2, 4, 5, 5], &[4, 4, 3, 3], &[4], &[4]], |inputs| {
        let [mean, var] = [inputs[2], inputs[3].sqrt()].map(|vector| vector.along(1, 4));
        let layer = |x| (conv(x, inputs[1]) - mean) * var;
        (layer(layer(inputs[0]).clamp(0.0, 6.0)) + inputs[0]).relu()
    });
    let steady = Steady { inputs: Arc::new([false, true, true, true]), cache: Arc::default() };
    block.function = block.function.with_steady(steady);
    let (plan, cached) = (block.function.plan().unwrap(), "map conv conv map");
    assert_ne!(block.launches(&plan, 4, 7), cached);
    assert_eq!(block.launches(&plan, 4, 7), cached);
    block.inputs[3].mark_written();
    assert_ne!(block.launches(&plan, 4, 7), cached);
    assert_eq!(block.launches(&plan, 4, 7), cached);
}

#[test]
fn a_large_tensor_is_kept_only_if_it_makes_weights() {
    let mut layer = Fixture::new(&[&[100, 100], &[100, 100], &[100]], |inputs| {
        let offsets = inputs[2].broadcast_to(&inputs[0].shape()).exp();
        (inputs[0] * offsets.reverse(0)).matmul(inputs[1].exp().transpose())
    });
    let steady = Steady { inputs: Arc::new([false, true, true]), cache: Arc::default() };
    layer.function = layer.function.with_steady(steady);
    let plan = layer.function.plan().unwrap();
    assert_eq!([(); 2].map(|()| layer.launches(&plan, 3, 7)), ["map map map matmul", "map map matmul"]);
}

#[test]
fn an_optimiser_is_one_pass_in_place() {
    let step = Fixture::new(&[&[9], &[9], &[9], &[9]], |inputs| {
        let g = inputs[1] + inputs[0] * 0.1;
        let (mean, var) = (inputs[2] * 0.9 + g, inputs[3] * 0.9 + g.square());
        inputs[2].update(|_| mean);
        inputs[3].update(|_| var);
        inputs[0] - mean / var.sqrt()
    });
    assert_eq!(step.launches(&step.function.plan().unwrap(), 4, 0), "map");
}

#[test]
fn a_product_into_its_own_factor_goes_through_a_temporary() {
    let square = Fixture::new(&[&[3, 3]], |inputs| inputs[0].matmul(inputs[0].transpose()));
    let plan = square.function.plan().unwrap();
    assert_eq!([square.launches(&plan, 1, 7), square.launches(&plan, 1, 0)], ["matmul", "matmul map"]);
}

#[test]
fn a_cheap_difference_is_recomputed_and_not_stored() {
    let norm = Fixture::new(&[&[6, 8]], |inputs| {
        let centred = inputs[0] - inputs[0].sum(&[0]);
        centred * centred.square().sum(&[0])
    });
    assert_eq!(norm.launches(&norm.function.plan().unwrap(), 1, 7), "reduce reduce map");
}

#[test]
fn a_dense_layers_weight_gradient_needs_no_transpose() {
    let layer = Fixture::new(&[&[6, 8], &[5, 8]], |inputs| inputs[0].matmul(inputs[1].transpose()));
    let derivative = layer.function.derivative(&[false, true]).unwrap();
    assert_eq!(layer.launches(&derivative.backward().unwrap(), derivative.saved().len() + 1, 7), "matmul");
}
