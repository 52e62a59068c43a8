//! Generators for host functions.
//!
//! Each task gets a generator of its own, seeded by one draw from the context's. Tasks follow from shapes
//! alone, so the numbers depend on `mx.random.seed` and never on the threads.

use mxrs_core::prelude::*;
use rand::SeedableRng;
pub(crate) use rand::rngs::Xoshiro256PlusPlus as Generator;

pub(crate) const ELEMENTS_PER_TASK: usize = 4096;

pub(crate) fn seeds<'b>(call: &Call<'b, '_>, tasks: usize) -> Value<'b> {
    call.random(Distribution::Uniform, &TensorType::new(DType::F64, [tasks]))
}

pub(crate) fn generator(seed: f64) -> Generator {
    Generator::seed_from_u64(seed.to_bits())
}

/// The seeds that [`fill`] needs for so many elements.
pub(crate) fn seeds_to_fill<'b>(call: &Call<'b, '_>, elements: usize) -> Value<'b> {
    seeds(call, elements.div_ceil(ELEMENTS_PER_TASK))
}

/// Sets each element to a draw for its position, in parallel. The seeds are the function's first input.
pub(crate) fn fill<T: Send>(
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
