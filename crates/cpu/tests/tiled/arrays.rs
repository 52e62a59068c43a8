//! Strided arrays whose elements are read and written one at a time.

use std::sync::Arc;

use bytemuck::{bytes_of, pod_read_unaligned as read};
use half::{bf16, f16};
use mxrs_core::{Buffer, DType, Layout, Number, Shape, Storage, TensorType};

#[derive(Clone)]
pub struct Array {
    pub layout: Layout,
    storage: Arc<Storage>,
}

impl Array {
    /// All zeros, with a margin after the last element in which a stray write shows.
    pub fn new(layout: Layout) -> Self {
        let storage = Storage::allocate(layout.bytes_reached() + 64).unwrap();
        storage.write_zeros(0..storage.len());
        Self { layout, storage: Arc::new(storage) }
    }

    pub fn dense(dtype: DType, shape: impl Into<Shape>) -> Self {
        Self::new(Layout::row_major(&TensorType::new(dtype, shape)))
    }

    pub fn of<T: bytemuck::Pod>(dtype: DType, items: &[T]) -> Self {
        let array = Self::dense(dtype, [items.len()]);
        array.storage.write(0, bytemuck::cast_slice(items));
        array
    }

    pub fn viewed(&self, layout: Layout) -> Self {
        Self { layout, storage: Arc::clone(&self.storage) }
    }

    /// A copy with its own memory.
    pub fn snapshot(&self) -> Self {
        let storage = Storage::allocate(self.storage.len()).unwrap();
        storage.write(0, self.storage.bytes());
        Self { layout: self.layout.clone(), storage: Arc::new(storage) }
    }

    pub fn buffer(&self) -> Buffer<'_> {
        Buffer { storage: &self.storage, start: 0 }
    }

    /// The memory up to the last element.
    pub fn items<T: bytemuck::Pod>(&self) -> &[T] {
        bytemuck::cast_slice(&self.storage.bytes()[..self.layout.bytes_reached()])
    }

    fn offset(&self, position: &[usize]) -> usize {
        let steps: isize =
            position.iter().zip(&self.layout.strides).map(|(&at, stride)| at as isize * stride).sum();
        self.layout.offset.strict_add_signed(steps)
    }

    pub fn get(&self, position: &[usize]) -> Number {
        self.at_offset(self.offset(position))
    }

    fn at_offset(&self, offset: usize) -> Number {
        let size = self.layout.dtype.size();
        let bytes = &self.storage.bytes()[offset * size..][..size];
        match self.layout.dtype {
            DType::F32 => Number::Float(read::<f32>(bytes).into()),
            DType::F64 => Number::Float(read(bytes)),
            DType::F16 => Number::Float(read::<f16>(bytes).into()),
            DType::BF16 => Number::Float(read::<bf16>(bytes).into()),
            DType::U8 | DType::Bool => Number::Int(bytes[0].into()),
            DType::I8 => Number::Int(read::<i8>(bytes).into()),
            DType::I32 => Number::Int(read::<i32>(bytes).into()),
            DType::I64 => Number::Int(read(bytes)),
        }
    }

    pub fn set(&self, position: &[usize], value: Number) {
        let write = |bytes: &[u8]| self.storage.write(self.offset(position) * bytes.len(), bytes);
        let (float, integer) = (value.to_f64(), value.to_i64());
        match self.layout.dtype {
            DType::F32 => write(bytes_of(&(float as f32))),
            DType::F64 => write(bytes_of(&float)),
            DType::F16 => write(bytes_of(&f16::from_f32(float as f32))),
            DType::BF16 => write(bytes_of(&bf16::from_f32(float as f32))),
            DType::Bool => write(&[u8::from(float != 0.0)]),
            DType::U8 | DType::I8 => write(&[integer as u8]),
            DType::I32 => write(bytes_of(&(integer as i32))),
            DType::I64 => write(bytes_of(&integer)),
        }
    }

    /// Compares the whole memory, gaps included. All NaNs are equal, and so are both zeros.
    #[track_caller]
    pub fn assert_matches(&self, expected: &Self, problem: &dyn std::fmt::Debug) {
        for offset in 0..self.storage.len() / self.layout.dtype.size() {
            let (actual, expected) = (self.at_offset(offset), expected.at_offset(offset));
            let same = match (actual, expected) {
                (Number::Float(x), Number::Float(y)) => x == y || x.is_nan() && y.is_nan(),
                _ => actual == expected,
            };
            assert!(
                same,
                "{actual:?} is not {expected:?}, at offset {offset} of {:?} in {problem:?}",
                self.layout
            );
        }
    }
}

/// In row-major order.
pub fn for_each_position(shape: &[usize], mut visit: impl FnMut(&[usize])) {
    let mut position = vec![0; shape.len()];
    for _ in 0..shape.iter().product() {
        visit(&position);
        for (at, &length) in position.iter_mut().zip(shape).rev() {
            *at = (*at + 1) % length;
            if *at != 0 {
                break;
            }
        }
    }
}
