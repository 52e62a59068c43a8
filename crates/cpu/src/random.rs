//! [`Kernel::Random`](mxrs_core::Kernel::Random), with the numbers that MXNet draws.
//!
//! MXNet keeps 1,024 Mersenne Twisters, shared by all CPU contexts, and gives each a run of consecutive
//! outputs. The runs depend on the size of the draw alone, so threads never change the numbers.

use std::ops::{Add, Div, Mul, Sub};
use std::sync::{Arc, Mutex};

use mxrs_core::{DType, Distribution, Error, Executable, KernelCall, Launch, Result, lock};
use rand_mt::Mt;

use crate::operand::{Operand, Shared};
use crate::tiles::share_out;

const STREAMS: usize = 1024;
/// A draw uses another stream for every so many numbers, until all are in use.
const NUMBERS_PER_STREAM: usize = 64;
/// Stream `i` starts from `SEED_FACTOR * seed + i`.
const SEED_FACTOR: u32 = 127;

/// Until it is seeded, it acts as if with zero.
#[derive(Default)]
pub struct Generator {
    seed: u32,
    /// Each is made when it is first drawn from.
    streams: Vec<Option<Box<Mt>>>,
    /// One more, which starts as the first does.
    serial: Option<Box<Mt>>,
}

impl Generator {
    pub fn new(seed: u32) -> Self {
        Self { seed, streams: Vec::new(), serial: None }
    }

    fn serial(&mut self) -> &mut Mt {
        self.serial.get_or_insert_with(|| Box::new(Mt::new(self.seed.wrapping_mul(SEED_FACTOR))))
    }

    fn fill<T: Real>(&mut self, output: &mut [T], draw: impl Fn(&mut Mt) -> T + Sync, cost: usize) {
        let len = output.len();
        let used = len.div_ceil(NUMBERS_PER_STREAM).clamp(1, STREAMS);
        let run = len.div_ceil(used);
        if self.streams.len() < used {
            self.streams.resize(used, None);
        }
        let first_seed = self.seed.wrapping_mul(SEED_FACTOR);
        let (streams, output) = (Shared::new(self.streams.as_mut_ptr()), Shared::new(output.as_mut_ptr()));
        share_out(used, len.saturating_mul(cost), &|range| {
            for index in range {
                // SAFETY: the stream exists, and belongs to this task alone.
                let stream = unsafe { &mut *streams.get().add(index) };
                let stream =
                    stream.get_or_insert_with(|| Box::new(Mt::new(first_seed.wrapping_add(index as u32))));
                for position in index * run..len.min((index + 1) * run) {
                    // SAFETY: the position is inside the output, and in this stream's run alone.
                    unsafe { output.get().add(position).write(draw(stream)) };
                }
            }
        });
    }
}

pub fn compile(
    generator: &Arc<Mutex<Generator>>,
    distribution: Distribution,
    call: &KernelCall<'_>,
) -> Result<Box<dyn Executable>> {
    match call.outputs {
        [output] if output.is_row_major() && matches!(output.dtype, DType::F32 | DType::F64) => {
            Ok(Box::new(Random {
                generator: Arc::clone(generator),
                distribution,
                output: Operand::new(output),
                dtype: output.dtype,
                len: output.shape.elements(),
            }))
        }
        _ => Err(Error::internal("random numbers need one row-major output of float32 or float64")),
    }
}

struct Random {
    generator: Arc<Mutex<Generator>>,
    distribution: Distribution,
    output: Operand,
    dtype: DType,
    len: usize,
}

impl Executable for Random {
    fn run(&self, launch: &Launch<'_>) -> Result<()> {
        if self.dtype == DType::F32 { self.draw::<f32>(launch) } else { self.draw::<f64>(launch) }
    }
}

impl Random {
    fn draw<T: Real>(&self, launch: &Launch<'_>) -> Result<()> {
        let start = self.output.locate::<T>(&launch.outputs[0])?;
        // SAFETY: the output is located, row-major and initialised, and the launch has sole use of it.
        let output = unsafe { std::slice::from_raw_parts_mut(start.get(), self.len) };
        let mut generator = lock(&self.generator);
        match self.distribution {
            Distribution::Uniform => generator.fill(output, T::uniform, 16),
            Distribution::Normal => generator.fill(output, |stream| normal_pair(stream)[0], 128),
            Distribution::SerialUniform => {
                let stream = generator.serial();
                output.fill_with(|| T::uniform(stream));
            }
            Distribution::SerialNormal => fill_with_pairs(generator.serial(), output),
        }
        Ok(())
    }
}

trait Real:
    Copy
    + PartialOrd
    + From<f32>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
{
    /// As many words as the mantissa needs, low word first, scaled to `[0, 1]` and then kept below one.
    fn uniform(stream: &mut Mt) -> Self;
    fn ln(self) -> Self;
    fn sqrt(self) -> Self;
}

const WORD_RANGE: f64 = (1_u64 << 32) as f64;

impl Real for f32 {
    #[inline]
    fn uniform(stream: &mut Mt) -> Self {
        (stream.next_u32() as f32 / WORD_RANGE as f32).min(1.0_f32.next_down())
    }

    fn ln(self) -> Self {
        self.ln()
    }

    fn sqrt(self) -> Self {
        self.sqrt()
    }
}

impl Real for f64 {
    #[inline]
    fn uniform(stream: &mut Mt) -> Self {
        let (low, high) = (f64::from(stream.next_u32()), f64::from(stream.next_u32()));
        ((low / WORD_RANGE + high) / WORD_RANGE).min(1.0_f64.next_down())
    }

    fn ln(self) -> Self {
        self.ln()
    }

    fn sqrt(self) -> Self {
        self.sqrt()
    }
}

/// Only the points must be drawn in order. Scaling them, which costs more, is shared out.
fn fill_with_pairs<T: Real>(stream: &mut Mt, output: &mut [T]) {
    let (pairs, odd) = output.as_chunks_mut::<2>();
    let mut drawn = 0;
    while drawn < pairs.len() {
        // A rejected point is overwritten, which spares a branch that cannot be predicted.
        pairs[drawn] = point(stream);
        drawn += usize::from(is_in_disc(pairs[drawn]));
    }
    if let [last] = odd {
        *last = normal_pair(stream)[0];
    }
    let start = Shared::new(pairs.as_mut_ptr());
    share_out(pairs.len(), pairs.len().saturating_mul(64), &|range| {
        // SAFETY: the ranges are inside the pairs, and do not overlap.
        let own = unsafe { std::slice::from_raw_parts_mut(start.get().add(range.start), range.len()) };
        own.iter_mut().for_each(|pair| *pair = normals_at(*pair));
    });
}

/// Marsaglia's polar method. MXNet's classic operators keep only the first of the two numbers.
fn normal_pair<T: Real>(stream: &mut Mt) -> [T; 2] {
    loop {
        let point = point(stream);
        if is_in_disc(point) {
            return normals_at(point);
        }
    }
}

#[inline]
fn point<T: Real>(stream: &mut Mt) -> [T; 2] {
    [T::uniform(stream), T::uniform(stream)].map(|draw| T::from(2.0) * draw - T::from(1.0))
}

#[inline]
fn is_in_disc<T: Real>([x, y]: [T; 2]) -> bool {
    let square = x * x + y * y;
    (square <= T::from(1.0)) & (square != T::from(0.0))
}

#[inline]
fn normals_at<T: Real>([x, y]: [T; 2]) -> [T; 2] {
    let square = x * x + y * y;
    let scale = (T::from(-2.0) * square.ln() / square).sqrt();
    [y * scale, x * scale]
}
