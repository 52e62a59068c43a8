//! Generators for host functions.
//!
//! Each task gets a generator of its own, seeded by one draw from the context's. Tasks follow from shapes
//! alone, so the numbers depend on `mx.random.seed` and never on the threads.

use mxrs_core::Builder;
use mxrs_core::prelude::*;
use rand::SeedableRng;
pub use rand::rngs::Xoshiro256PlusPlus as Generator;

pub const ELEMENTS_PER_TASK: usize = 4096;

pub fn seeds(builder: &Builder, tasks: usize) -> Value<'_> {
    builder.random(Distribution::Uniform, &TensorType::new(DType::F64, [tasks]))
}

pub fn generator(seed: f64) -> Generator {
    Generator::seed_from_u64(seed.to_bits())
}

/// The seeds that [`fill`] needs for so many elements.
pub fn seeds_to_fill(builder: &Builder, elements: usize) -> Value<'_> {
    seeds(builder, elements.div_ceil(ELEMENTS_PER_TASK))
}

/// Sets each element to a draw for its position, in parallel. The seeds are the function's first input.
pub fn fill<T: Send>(
    host: &Host<'_>,
    output: &mut [T],
    draw: impl Fn(usize, &mut Generator) -> Result<T> + Sync,
) -> Result<()> {
    let tasks = output.chunks_mut(ELEMENTS_PER_TASK).zip(host.input::<f64>(0)).enumerate();
    host.for_each(tasks, |(task, (elements, &seed))| {
        let mut generator = generator(seed);
        for (position, element) in (task * ELEMENTS_PER_TASK..).zip(elements) {
            *element = draw(position, &mut generator)?;
        }
        Ok(())
    })
}
