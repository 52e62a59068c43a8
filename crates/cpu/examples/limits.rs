//! Measures what no kernel can exceed on this machine, and prints it as JSON: fused multiply-adds in registers,
//! and memory traffic.
//!
//! `cargo run --release -p mxrs-cpu --example limits`

use std::hint::black_box;
use std::time::Instant;

use mxrs_core::{Result, Storage};
use mxrs_cpu::isa::Isa;
use mxrs_cpu::team;
use rten_simd::SimdOp;
use rten_simd::ops::{BitOps, NumOps};

/// Enough independent sums to hide the instruction's latency.
const CHAINS: usize = 12;
/// As large as the benchmarks' arrays, so that a large cache helps both alike.
const BYTES: usize = 128 << 20;
const TRIALS: usize = 30;

/// Gives the number of operations that it did.
struct MultiplyAdds;

impl SimdOp for MultiplyAdds {
    type Output = usize;

    #[inline(always)]
    fn eval<I: rten_simd::Isa>(self, isa: I) -> usize {
        const STEPS: usize = 1 << 21;
        let ops = isa.f32();
        let (factor, mut sums) = (ops.splat(black_box(0.5)), black_box([ops.splat(1.0); CHAINS]));
        for _ in 0..STEPS {
            for sum in &mut sums {
                *sum = ops.mul_add(factor, factor, *sum);
            }
        }
        black_box(sums);
        2 * STEPS * CHAINS * ops.len()
    }
}

/// Gives the number of bytes that it read.
struct Reads<'a>(&'a [f32]);

impl SimdOp for Reads<'_> {
    type Output = usize;

    #[inline(always)]
    fn eval<I: rten_simd::Isa>(self, isa: I) -> usize {
        // One stream alone leaves a core's prefetchers idle.
        const STREAMS: usize = 4;
        let ops = isa.f32();
        let (mut sums, stream_len) = ([ops.splat(0.0); STREAMS], self.0.len() / STREAMS);
        for start in (0..stream_len - ops.len()).step_by(ops.len()) {
            for (stream, sum) in sums.iter_mut().enumerate() {
                *sum = ops.add(*sum, ops.load(&self.0[stream * stream_len + start..]));
            }
        }
        black_box(sums);
        size_of_val(self.0)
    }
}

/// The best rate of `work`, which every thread does at once and which says how much it did.
fn best_rate(work: impl Fn(usize) -> usize + Sync) -> f64 {
    let amount = work(0) * team::threads();
    let trial = |_| {
        let start = Instant::now();
        team::for_each(team::threads(), &|thread| _ = work(thread));
        amount as f64 / start.elapsed().as_secs_f64()
    };
    (0..TRIALS).map(trial).fold(0.0, f64::max)
}

fn main() -> Result<()> {
    let (isa, threads) = (Isa::chosen(), team::threads());
    let storage = Storage::allocate(BYTES)?;
    // SAFETY: the storage is aligned, that large, and used by nothing else. Any bits are a float.
    let values = unsafe { std::slice::from_raw_parts_mut(storage.as_ptr().cast::<f32>(), BYTES / 4) };
    values.fill(1.0);
    let share = values.len() / threads;
    let flops = best_rate(|_| isa.run(MultiplyAdds));
    let bytes = best_rate(|thread| isa.run(Reads(&values[thread * share..][..share])));
    println!(
        r#"{{"isa": "{isa:?}", "threads": {threads}, "flops_per_second": {flops:.0}, "bytes_per_second": {bytes:.0}}}"#
    );
    Ok(())
}
