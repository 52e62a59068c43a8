//! The parameters that several iterators share.

use std::ops::Range;

use mxrs_core::{Choice, DType, Params, Result, ensure};

#[derive(Params, Clone, Copy)]
pub(crate) struct Batching {
    /// The number of examples in a batch.
    pub batch_size: usize,
    /// Fill the last batch from the start of the data, and begin the next epoch after those examples.
    /// Otherwise every epoch begins at the start, and the last batch ends as the one before it did. Either
    /// way, `pad` counts the filling.
    #[param(default = true)]
    pub round_batch: bool,
}

#[derive(Params, Clone, Copy)]
pub(crate) struct Prefetching {
    /// The most batches that are prepared ahead, from 1 to 16.
    #[param(default = 4)]
    pub prefetch_buffer: usize,
    /// Where the network runs. With 'cpu', images are decoded on all cores, whatever `preprocess_threads`
    /// says.
    #[param(default = "gpu")]
    pub ctx: Target,
    /// The type of the data; float32 unless given.
    pub dtype: Option<DType>,
}

impl Prefetching {
    pub fn dtype(&self) -> DType {
        self.dtype.unwrap_or(DType::F32)
    }
}

#[derive(Choice, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Target {
    Cpu,
    Gpu,
}

#[derive(Params, Clone, Copy)]
pub(crate) struct Shard {
    /// Divide the data into this many parts, which may differ a little in size.
    #[param(default = 1)]
    pub num_parts: usize,
    /// The part to read, counted from zero.
    #[param(default = 0)]
    pub part_index: usize,
}

impl Shard {
    pub fn checked(self) -> Result<Self> {
        let Self { num_parts, part_index } = self;
        ensure!(
            part_index < num_parts,
            "part_index is {part_index}, but must be less than num_parts, {num_parts}"
        );
        Ok(self)
    }

    /// This part of `0..total`. All parts but the last ones have one length, a multiple of `unit`.
    pub fn of(self, total: u64, unit: u64) -> Range<u64> {
        let step = total.div_ceil(self.num_parts as u64).next_multiple_of(unit);
        let start = |part: usize| step.saturating_mul(part as u64).min(total);
        start(self.part_index)..start(self.part_index + 1)
    }

    /// How errors name this part of some data.
    pub fn naming(self, data: &str) -> String {
        let Self { num_parts, part_index } = self;
        if num_parts == 1 {
            data.to_owned()
        } else {
            format!("part {part_index} of the {num_parts} of {data}")
        }
    }
}

/// The number of elements in a shape that a parameter gives.
pub(crate) fn elements(name: &str, shape: &[usize]) -> Result<usize> {
    let ty = mxrs_core::TensorType::checked(DType::F32, shape.into()).map_err(|error| error.within(name))?;
    ensure!(!shape.is_empty() && !shape.contains(&0), "{name} is {}, which holds nothing", ty.shape);
    Ok(ty.shape.elements())
}
