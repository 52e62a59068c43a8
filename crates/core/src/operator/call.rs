//! What a lowering sees.

use std::ops::Deref;

use super::{Mode, Scalar};
use crate::{Builder, DType, Number, TensorType, Value};

/// One use of an operator. It dereferences to the [`Builder`].
pub struct Call<'b, 'a> {
    pub(super) builder: &'b Builder,
    pub inputs: &'a [Value<'b>],
    /// The inferred types of the outputs.
    pub outputs: &'a [TensorType],
    pub mode: Mode,
    pub(super) fixed_scalars: Option<&'a [Number]>,
}

impl<'b> Call<'b, '_> {
    /// The first `N` inputs.
    pub fn take<const N: usize>(&self) -> [Value<'b>; N] {
        std::array::from_fn(|i| self.inputs[i])
    }

    /// The type of the first output.
    pub fn output(&self) -> &TensorType {
        &self.outputs[0]
    }

    /// A run-time parameter, as a tensor of rank zero.
    pub fn scalar(&self, scalar: Scalar, dtype: DType) -> Value<'b> {
        match self.fixed_scalars {
            Some(values) => self.builder.constant(values[scalar.position], dtype),
            None => self.builder.launch_scalar(scalar.position, dtype),
        }
    }
}

impl<'b> Deref for Call<'b, '_> {
    type Target = &'b Builder;

    fn deref(&self) -> &Self::Target {
        &self.builder
    }
}
