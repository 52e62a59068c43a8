//! A device's whole contract: the kernels, and the traits through which plans run them.
//!
//! Operands are strided views. Unless a kernel says otherwise, inputs may have any strides, outputs have any
//! strides that give each element its own address, and no output overlaps an input. Inputs may be empty; a
//! kernel whose outputs are all empty is never compiled. Results depend on the inputs, the processor and the
//! number of threads alone, never on timing.

use crate::prefetch::Upcoming;
use crate::{ErrorKind, Expr, HostFunction, Layout, Number, PerAxis, Result, Storage, Verdict};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Kernel {
    /// Evaluates the expression at every position. All operands have one shape. An output may be the very
    /// same elements as an input: at each position, every input is read before any output is written.
    Map(Expr),
    /// Reduces an expression with one result over the iteration shape, which every input has. The one output
    /// has the same rank, and length one on the reduced axes.
    Reduce { op: ReduceOp, expr: Expr, shape: crate::Shape },
    /// `out[i, j, k] = source[i, index[i, j, k], k]`, with `j` on this axis. Inputs: the source, and an `I64`
    /// index with the output's shape. An index outside the axis is an `IndexError`.
    Gather { axis: usize },
    /// `out[i, index[i, j, k], k] = update[i, j, k]` (or `+=`) in order of `j`, onto what the output already
    /// holds. Inputs: the updates, and an `I64` index with their shape, checked as for `Gather`.
    Scatter { axis: usize, accumulate: bool },
    /// `(batch…, m, k) × (batch…, k, n)`, in `F32` or `F64`, into a row-major output. The epilogue's channels
    /// are the `n` columns.
    MatMul(Epilogue),
    /// A convolution in `F32` or `F64`, or one of its adjoints. Images have shape `(batch, channels,
    /// spatial…)` and [`Layout::channels_last`]; filters have shape `(out, in / groups, spatial…)` and are
    /// row-major. Only [`ConvRole::Forward`] has a non-empty epilogue.
    Conv(Conv, Epilogue),
    /// Pooling in `F32` or `F64`, or its adjoint, on images laid out as for `Conv`.
    Pool(Pool),
    /// The `I64` positions that sort each line along the last axis, or as many of the first as the output has
    /// room for. The order is stable, and NaN is the largest. Both operands are row-major; the input is `F32`,
    /// `F64` or `I64`.
    ArgSort { descending: bool },
    /// The sum of each element and those before it on an axis, in `F16`, `F32`, `F64` or `I64`. As in NumPy, each
    /// partial sum of `F16` is rounded. Both operands are row-major.
    RunningSum { axis: usize },
    /// Calls the function on row-major operands in host memory.
    Host(HostFunction),
    /// Fills a row-major `F32` or `F64` output from the launch's generator. The CPU gives MXNet's numbers.
    Random(Distribution),
    /// Copies its `Bool` input, but fails with this error if any element is false.
    Check(ErrorKind, &'static str),
}

/// Sums accumulate in [`crate::DType::arithmetic`], with an error that grows slowly with the length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ReduceOp {
    Sum,
    Prod,
    /// Passes NaN on. Never reduces an empty axis.
    Max,
    Min,
    /// The `I64` position of the first largest element along one non-empty axis, or of the first NaN.
    ArgMax,
    ArgMin,
}

/// What follows a product, applied while each tile is in registers:
/// `activation(product * scale + bias + residual)`. The operands present follow the two factors, in that
/// order. Scale and bias are dense vectors, one item per channel; the residual has the output's strides.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Epilogue {
    pub scale: bool,
    pub bias: bool,
    /// Whether one more vector, just before the residual, multiplies it. Only products of bytes have one.
    pub residual_scale: bool,
    pub residual: bool,
    /// Clamps to `(lowest, highest)`, passing NaN on. ReLU is `(0, ∞)`.
    pub clamp: Option<(Number, Number)>,
}

/// A sliding window over one to three spatial axes. On each, output position `o` sees the input positions
/// `o * stride + tap * dilation - padding`. Those outside the input take no part, so the operands' shapes
/// imply the padding at the far end.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub size: PerAxis<usize>,
    pub stride: PerAxis<usize>,
    pub dilation: PerAxis<usize>,
    pub padding: PerAxis<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Conv {
    pub role: ConvRole,
    pub window: Window,
    pub groups: usize,
}

/// Which of `y = conv(x, w)`'s three tensors is computed from the other two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ConvRole {
    /// `(x, w) → y`
    Forward,
    /// `(dy, w) → dx`, which is also deconvolution.
    Data,
    /// `(x, dy) → dw`
    Filter,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pool {
    pub role: PoolRole,
    pub window: Window,
}

/// A window's *winner* is its first largest element in row-major order, or its first NaN. A window that lies
/// wholly outside the input gives zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PoolRole {
    /// `(x) → y`
    Sum,
    /// `(dy) → dx`: adds each element to its whole window.
    SumAdjoint,
    /// `(x) → y`: each window's winner.
    Max,
    /// `(x, dy) → dx`: adds each element of `dy` at the position of its window's winner.
    MaxAdjoint,
    /// `(x, v) → y`: the element of `v` at the position of each window's winner.
    AtMax,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Distribution {
    /// On `[0, 1)`.
    Uniform,
    /// With mean zero and variance one.
    Normal,
    /// The same two from the single stream that `mx.np.random` uses.
    SerialUniform,
    SerialNormal,
}

/// A kernel with everything that is known when a plan is made.
#[derive(Clone, Copy, Debug)]
pub struct KernelCall<'a> {
    pub kernel: &'a Kernel,
    pub inputs: &'a [Layout],
    pub outputs: &'a [Layout],
    /// Whether input 1 of a `MatMul` or `Conv` keeps its value over many launches, so that packing it pays.
    pub steady_weights: bool,
}

/// The memory of one operand: its layout's offsets count from `start` bytes into `storage`.
#[derive(Clone, Copy)]
pub struct Buffer<'a> {
    pub storage: &'a Storage,
    pub start: usize,
}

/// What changes from one run of a kernel to the next. The engine has given the caller sole use of the
/// outputs, and keeps writers away from the inputs.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub inputs: &'a [Buffer<'a>],
    pub outputs: &'a [Buffer<'a>],
    pub scalars: &'a [Number],
    /// Which of the back end's devices to use.
    pub device_id: i32,
}

/// A compiled kernel. Several threads may run it at once.
pub trait Executable: Send + Sync {
    /// On an [`Accelerator`](crate::Accelerator) the work may only be queued, but it will not fail for its data.
    fn run(&self, launch: &Launch<'_>) -> Result<()>;

    /// [`Self::run`] that does not wait to hear what the device makes of the data. Ask for the verdict once the
    /// device has done the work.
    fn start(&self, launch: &Launch<'_>) -> Result<Option<Verdict>> {
        self.run(launch).map(|()| None)
    }

    /// [`Self::run`] on one of many blocks, which may prefetch what the thread will use for the next.
    fn run_block(&self, launch: &Launch<'_>, _upcoming: &mut Upcoming) -> Result<()> {
        self.run(launch)
    }

    fn gives_verdict(&self) -> bool {
        false
    }

    /// Whether even [`Self::start`] waits for the device.
    fn visits_host(&self) -> bool {
        false
    }
}

pub struct Compiled {
    pub executable: Box<dyn Executable>,
    /// When present, `executable` takes the packer's output in place of its input 1.
    pub packer: Option<Packer>,
}

/// Copies steady weights (its one input) into a private arrangement (its one output).
pub struct Packer {
    pub executable: Box<dyn Executable>,
    pub bytes: usize,
    /// Names the arrangement. Plans share one packed copy of the same weights when their formats are equal.
    pub format: Vec<usize>,
}

pub trait Backend: Send + Sync {
    /// Must be cheap: it runs for every new shape.
    fn compile(&self, call: &KernelCall<'_>) -> Result<Compiled>;

    /// Memory of one device, with arbitrary contents.
    fn allocate(&self, _device_id: i32, len: usize) -> Result<Storage> {
        Storage::allocate(len)
    }

    /// Fails if there could never be room for `len` bytes. It spares preparing work that cannot run.
    fn check_possible(&self, len: usize) -> Result<()> {
        Storage::check_possible(len)
    }

    /// Whether `MatMul`, `Conv` and `Pool` also take `F16` and `BF16`, which they accumulate in `F32`.
    fn takes_halves(&self) -> bool {
        false
    }

    /// Whether `MatMul` and the forward `Conv` also multiply `U8` or `I8` by `I8`, with exact sums in `I32`, and
    /// `Pool` finds the `Max` of `U8` and `I8`. Otherwise plans do that work in `F64`.
    ///
    /// Such a product gives its sums as `I32`, with an empty epilogue. Or its epilogue works on them in `F32`,
    /// takes a residual in `F32`, `U8` or `I8`, and gives `F32`; or gives `U8` or `I8`, by rounding as
    /// [`RoundEven`](crate::UnaryOp::RoundEven) does after a clamp that lies within the dtype's range.
    fn takes_bytes(&self) -> bool {
        false
    }

    /// Restarts the generator of one device, or of all, those not yet used included.
    fn seed(&self, device_id: Option<i32>, seed: u32);

    /// Limits the threads that one kernel may use.
    fn set_threads(&self, threads: usize);

    /// The size of operand that stays in a core's cache, if neighbouring kernels should run block by block.
    fn block_bytes(&self) -> Option<usize> {
        None
    }

    /// Calls `work` with each task's number, on the host's threads.
    fn for_each(&self, tasks: usize, work: &(dyn Fn(usize) + Sync)) {
        (0..tasks).for_each(work);
    }
}
