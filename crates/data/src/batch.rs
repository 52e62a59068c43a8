//! What iterators give.

use half::{bf16, f16};
use mxrs_core::{Context, DType, Result, Shape, Storage, TensorType};

pub struct Batch {
    pub data: Array,
    pub label: Array,
    pub context: Context,
    /// Which example is in each row.
    pub index: Vec<u64>,
    /// How many rows at the end only fill the batch up.
    pub pad: usize,
}

pub enum Array {
    Dense(Dense),
    Csr(Box<Csr>),
}

/// Compressed sparse rows. The three parts are vectors, and the last two are int64.
pub struct Csr {
    pub shape: Shape,
    pub values: Dense,
    pub indptr: Dense,
    pub indices: Dense,
}

/// Fresh memory for every batch, so that the caller may keep it.
pub struct Dense {
    pub ty: TensorType,
    pub storage: Storage,
}

impl Dense {
    /// With arbitrary contents.
    pub(crate) fn with_rows(dtype: DType, rows: usize, row: &[usize]) -> Result<Self> {
        let ty = TensorType::checked(dtype, [rows].iter().chain(row).copied().collect())?;
        let storage =
            Storage::allocate(ty.bytes()).map_err(|error| error.within(format!("a batch of {ty}")))?;
        Ok(Self { ty, storage })
    }

    /// A single label for each row makes a vector.
    pub(crate) fn for_labels(dtype: DType, rows: usize, row: &[usize]) -> Result<Self> {
        Self::with_rows(dtype, rows, if row.iter().all(|&length| length == 1) { &[] } else { row })
    }

    pub(crate) fn vector(dtype: DType, bytes: &[u8]) -> Result<Self> {
        let vector = Self::with_rows(dtype, bytes.len() / dtype.size(), &[])?;
        vector.storage.write(0, bytes);
        Ok(vector)
    }

    /// Threads may write different rows at once.
    pub(crate) fn write_rows(&self, first: usize, bytes: &[u8]) {
        self.storage.write(first * (self.ty.bytes() / self.ty.shape[0]), bytes);
    }

    /// Writes from an element on. Integers saturate.
    pub(crate) fn write_floats(&self, first: usize, values: &[f32]) {
        fn cast<T: bytemuck::Pod>(dense: &Dense, first: usize, values: &[f32], cast: impl Fn(f32) -> T) {
            let converted: Vec<T> = values.iter().map(|&value| cast(value)).collect();
            dense.storage.write(first * size_of::<T>(), bytemuck::cast_slice(&converted));
        }
        match self.ty.dtype {
            DType::F32 => self.storage.write(first * size_of::<f32>(), bytemuck::cast_slice(values)),
            DType::F64 => cast(self, first, values, f64::from),
            DType::F16 => cast(self, first, values, f16::from_f32),
            DType::BF16 => cast(self, first, values, bf16::from_f32),
            DType::U8 => cast(self, first, values, |value| value as u8),
            DType::I8 => cast(self, first, values, |value| value as i8),
            DType::I32 => cast(self, first, values, |value| value as i32),
            DType::I64 => cast(self, first, values, |value| value as i64),
            DType::Bool => cast(self, first, values, |value| u8::from(value != 0.0)),
        }
    }
}

/// A batch's two arrays while they are being filled.
pub(crate) struct DensePair {
    pub data: Dense,
    pub label: Dense,
}

impl From<DensePair> for (Array, Array) {
    fn from(pair: DensePair) -> Self {
        (Array::Dense(pair.data), Array::Dense(pair.label))
    }
}
