//! Times maps, reductions, indexing and random numbers. Arguments choose cases by parts of their names.
//!
//! `cargo run --release -p mxrs-cpu --example tiled_speed -- sum transpose`

use std::time::{Duration, Instant};

use mxrs_core::BinaryOp::{self, Add, Div, Mul, Sub};
use mxrs_core::{
    Backend, Buffer, DType, Distribution, Expr, Kernel, KernelCall, Launch, Layout, Number, ReduceOp, Result,
    Storage, TensorType, Term, TermId, UnaryOp,
};
use mxrs_cpu::Cpu;

const TIME_PER_CASE: Duration = Duration::from_millis(300);

struct Case {
    name: &'static str,
    kernel: Kernel,
    inputs: Vec<Layout>,
    outputs: Vec<Layout>,
}

fn main() -> Result<()> {
    let (cpu, wanted) = (Cpu::new(), std::env::args().skip(1).collect::<Vec<_>>());
    println!("{}, {} threads; the best of many runs", cpu.isa_name(), cpu.threads());
    for case in cases() {
        if wanted.is_empty() || wanted.iter().any(|part| case.name.contains(part)) {
            measure(&cpu, &case)?;
        }
    }
    Ok(())
}

fn measure(cpu: &Cpu, Case { name, kernel, inputs, outputs }: &Case) -> Result<()> {
    let call = KernelCall { kernel, inputs, outputs, steady_weights: false };
    let compiling = best_time(TIME_PER_CASE / 30, || cpu.compile(&call).map(drop))?;
    let executable = cpu.compile(&call)?.executable;
    let storages = inputs.iter().chain(outputs).map(filled).collect::<Result<Vec<_>>>()?;
    let buffers: Vec<_> = storages.iter().map(|storage| Buffer { storage, start: 0 }).collect();
    let (inputs, outputs) = buffers.split_at(inputs.len());
    let launch = Launch { inputs, outputs, scalars: &[Number::Float(0.9)], device_id: 0 };
    let running = best_time(TIME_PER_CASE, || executable.run(&launch))?;
    let bytes: usize = storages.iter().map(Storage::len).sum();
    let (run, rate, compile) = (running * 1e6, bytes as f64 / running / 1e9, compiling * 1e6);
    println!("{name:<22}{run:>11.3} µs{rate:>8.1} GB/s    compiled in {compile:.1} µs");
    Ok(())
}

/// In seconds. Short calls are timed in batches, so that reading the clock does not count.
fn best_time(budget: Duration, mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    let (begun, mut batch, mut best) = (Instant::now(), 1, f64::INFINITY);
    while begun.elapsed() < budget {
        let start = Instant::now();
        (0..batch).try_for_each(|_| call())?;
        let seconds = start.elapsed().as_secs_f64();
        best = best.min(seconds / f64::from(batch));
        if seconds < 20e-6 {
            batch *= 2;
        }
    }
    Ok(best)
}

/// Floats in `(0, 1]`, or scattered indices below 50,000.
fn filled(layout: &Layout) -> Result<Storage> {
    let mut storage = Storage::allocate(layout.bytes_reached())?;
    let scattered = (0..).map(|index: i64| index * 7919 % 50_000);
    match layout.dtype {
        DType::I64 => {
            bytemuck::cast_slice_mut(storage.bytes_mut()).iter_mut().zip(scattered).for_each(|(x, y)| *x = y)
        }
        _ => {
            let floats = bytemuck::cast_slice_mut(storage.bytes_mut()).iter_mut();
            floats.zip(scattered).for_each(|(x, y)| *x = (y + 1) as f32 / 50_000.0);
        }
    }
    Ok(storage)
}

fn dense<const N: usize>(shape: [usize; N]) -> Layout {
    Layout::row_major(&TensorType::new(DType::F32, shape))
}

fn binary(expr: &mut Expr, op: BinaryOp, x: TermId, y: TermId) -> TermId {
    expr.push(Term::Binary(op, x, y), DType::F32)
}

/// The first terms are the inputs; `build` adds the rest and names the results.
fn formula<const N: usize>(inputs: usize, build: impl FnOnce(&mut Expr) -> [TermId; N]) -> Expr {
    let mut expr = Expr::default();
    expr.terms.extend((0..inputs).map(|index| (Term::Input(index), DType::F32)));
    expr.results = build(&mut expr).into_iter().collect();
    expr
}

/// Of `(x, mean, scale, shift)`, with ReLU.
fn normalise(expr: &mut Expr) -> [TermId; 1] {
    let centred = binary(expr, Sub, 0, 1);
    let scaled = binary(expr, Mul, centred, 2);
    let shifted = binary(expr, Add, scaled, 3);
    [expr.push(Term::Unary(UnaryOp::Relu, shifted), DType::F32)]
}

/// Of `(weight, gradient, mean, variance)`; one scalar stands for every coefficient.
fn adam(expr: &mut Expr) -> [TermId; 3] {
    let rate = expr.push(Term::Scalar(0), DType::F32);
    let square = binary(expr, Mul, 1, 1);
    let [mean, variance] = [(2, 1), (3, square)].map(|(old, new)| {
        let (old, new) = (binary(expr, Mul, old, rate), binary(expr, Mul, new, rate));
        binary(expr, Add, old, new)
    });
    let root = expr.push(Term::Unary(UnaryOp::Sqrt, variance), DType::F32);
    let (step, divisor) = (binary(expr, Mul, mean, rate), binary(expr, Add, root, rate));
    let step = binary(expr, Div, step, divisor);
    [binary(expr, Sub, 0, step), mean, variance]
}

fn cases() -> Vec<Case> {
    let map = |name, expr: Expr, inputs: &[&Layout], output: &Layout| Case {
        name,
        inputs: inputs.iter().map(|input| input.broadcast(&output.shape)).collect(),
        outputs: vec![output.clone(); expr.results.len()],
        kernel: Kernel::Map(expr),
    };
    let reduce = |name, op, expr, inputs: &[&Layout], output: &Layout| Case {
        name,
        kernel: Kernel::Reduce { op, expr, shape: inputs[0].shape.clone() },
        inputs: inputs.iter().map(|input| input.broadcast(&inputs[0].shape)).collect(),
        outputs: vec![output.clone()],
    };
    let other = |name, kernel, inputs: &[&Layout], output: &Layout| Case {
        name,
        kernel,
        inputs: inputs.iter().copied().cloned().collect(),
        outputs: vec![output.clone()],
    };
    let copy = || Expr::copy(DType::F32);
    let pair = |op| formula(2, |expr| [binary(expr, op, 0, 1)]);
    let unary = |op| formula(1, |expr| [expr.push(Term::Unary(op, 0), DType::F32)]);
    let deviation = || {
        formula(2, |expr| {
            let centred = binary(expr, Sub, 0, 1);
            [binary(expr, Mul, centred, centred)]
        })
    };
    let (one, cached, big) = (&dense([1]), &dense([16_384]), &dense([4096, 4096]));
    let (images, small, channels) =
        (&dense([64, 256, 32, 32]), &dense([16, 64, 28, 28]), &dense([1, 64, 1, 1]));
    let last = &Layout::channels_last(&small.tensor_type());
    let (photos, weights) = (&dense([8, 3, 224, 224]), &dense([1 << 20]));
    let (table, rows) = (&dense([50_000, 256]), &dense([65_536, 256]));
    let index = &Layout { dtype: DType::I64, ..dense([65_536, 1]) }.broadcast(&rows.shape);
    vec![
        map("add_one", pair(Add), &[one, one], one),
        map("add_cached", pair(Add), &[cached, cached], cached),
        map("exp_cached", unary(UnaryOp::Exp), &[cached], cached),
        map("log_cached", unary(UnaryOp::Log), &[cached], cached),
        map("tanh_cached", unary(UnaryOp::Tanh), &[cached], cached),
        map("sqrt_cached", unary(UnaryOp::Sqrt), &[cached], cached),
        map("add", pair(Add), &[big, big], big),
        map("exp", unary(UnaryOp::Exp), &[big], big),
        map("copy", copy(), &[big], big),
        map("broadcast", pair(Mul), &[images, &dense([1, 256, 1, 1])], images),
        map("transpose", copy(), &[&big.permuted(&[1, 0])], big),
        map("transpose_nhwc", copy(), &[images], &Layout::channels_last(&images.tensor_type())),
        map("transpose_small", copy(), &[last], small),
        map("transpose_photos", copy(), &[photos], &Layout::channels_last(&photos.tensor_type())),
        map("normalise_nhwc", formula(4, normalise), &[last, channels, channels, channels], last),
        map("normalise_nchw", formula(4, normalise), &[small, channels, channels, channels], small),
        map("adam", formula(4, adam), &[weights; 4], weights),
        reduce("sum_tiny", ReduceOp::Sum, copy(), &[&dense([10])], one),
        reduce("sum_axis0", ReduceOp::Sum, copy(), &[big], &dense([1, 4096])),
        reduce("sum_axis1", ReduceOp::Sum, copy(), &[big], &dense([4096, 1])),
        reduce("max_axis1", ReduceOp::Max, copy(), &[big], &dense([4096, 1])),
        reduce(
            "argmax_axis1",
            ReduceOp::ArgMax,
            copy(),
            &[big],
            &Layout { dtype: DType::I64, ..dense([4096, 1]) },
        ),
        reduce("variance_nhwc", ReduceOp::Sum, deviation(), &[last, channels], channels),
        reduce("variance_nchw", ReduceOp::Sum, deviation(), &[small, channels], channels),
        other("take", Kernel::Gather { axis: 0 }, &[table, index], rows),
        other("take_gradient", Kernel::Scatter { axis: 0, accumulate: true }, &[rows, index], table),
        other("uniform", Kernel::Random(Distribution::Uniform), &[], weights),
        other("normal", Kernel::Random(Distribution::Normal), &[], weights),
    ]
}
