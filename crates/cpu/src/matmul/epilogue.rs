//! What happens to a sum of products on its way from the registers to the output.

use mxrs_core::{Buffer, Epilogue, Error, KernelCall, Result};

use crate::lanes::{Float, Lanes, Part};
use crate::operand::{Operand, Shared};

/// The operands of an epilogue, checked against the output.
pub struct EpilogueOperands {
    scale: Option<Operand>,
    bias: Option<Operand>,
    residual: Option<Operand>,
    clamp: Option<(f64, f64)>,
}

impl EpilogueOperands {
    pub fn new(epilogue: &Epilogue, call: &KernelCall<'_>, channels: usize) -> Result<Self> {
        let output = &call.outputs[0];
        let mut layouts = call.inputs[2..].iter();
        let mut next = |present: bool, per_channel: bool| {
            let Some(layout) = present.then(|| layouts.next()) else {
                return Ok(None);
            };
            let layout =
                layout.filter(|layout| layout.dtype == output.dtype).filter(|layout| match per_channel {
                    true => layout.shape.elements() == channels && layout.is_row_major(),
                    false => layout.strides_like(output),
                });
            let misfit = || Error::internal(format!("{epilogue:?} does not fit {:?}", call.inputs));
            layout.map(|layout| Some(Operand::new(layout))).ok_or_else(misfit)
        };
        Ok(Self {
            scale: next(epilogue.scale, true)?,
            bias: next(epilogue.bias, true)?,
            residual: next(epilogue.residual, false)?,
            clamp: epilogue.clamp.map(|(lowest, highest)| (lowest.to_f64(), highest.to_f64())),
        })
    }

    /// `inputs` are all of the launch's, the two factors included.
    pub fn locate<T: Float>(&self, inputs: &[Buffer<'_>]) -> Result<Finish<T>> {
        let mut index = 1;
        let mut next = |operand: &Option<Operand>| {
            index += usize::from(operand.is_some());
            operand.map(|operand| operand.locate(&inputs[index])).transpose()
        };
        Ok(Finish {
            scale: next(&self.scale)?,
            bias: next(&self.bias)?,
            residual: next(&self.residual)?,
            clamp: self.clamp.map(|(lowest, highest)| (T::from_f64(lowest), T::from_f64(highest))),
        })
    }
}

/// An epilogue during one launch.
#[derive(Clone, Copy)]
pub struct Finish<T> {
    scale: Option<Shared<T>>,
    bias: Option<Shared<T>>,
    residual: Option<Shared<T>>,
    clamp: Option<(T, T)>,
}

impl<T: Float> Finish<T> {
    pub const NOTHING: Self = Self { scale: None, bias: None, residual: None, clamp: None };

    /// For the part of the output that starts at this channel and this offset.
    #[inline]
    pub fn at(self, channel: usize, offset: isize) -> Self {
        let moved =
            |start: Option<Shared<T>>, by| start.map(|start| Shared::new(start.get().wrapping_offset(by)));
        Self {
            scale: moved(self.scale, channel as isize),
            bias: moved(self.bias, channel as isize),
            residual: moved(self.residual, offset),
            clamp: self.clamp,
        }
    }

    pub fn residual(&self) -> Option<*const T> {
        self.residual.map(|residual| residual.get().cast_const())
    }

    /// Finishes a tile of sums. Each row is consecutive channels from `channel` on, which lie at that row's
    /// offset plus `channel`; of its last vector only `last` counts.
    ///
    /// # Safety
    /// Those channels and offsets must be inside the output.
    #[inline(always)]
    pub unsafe fn apply<L: Lanes<Item = T>, const ROWS: usize, const VECTORS: usize>(
        &self,
        lanes: L,
        sums: &mut [[L::Vector; VECTORS]; ROWS],
        offsets: [isize; ROWS],
        channel: usize,
        last: Part<L>,
    ) {
        // SAFETY: scale and bias have an item for each channel, and the residual is laid out as the output
        // is.
        unsafe {
            if let Some(scale) = self.scale {
                let scale = load_row::<L, VECTORS>(lanes, scale.get().add(channel), last);
                let bias = match self.bias {
                    Some(bias) => load_row(lanes, bias.get().add(channel), last),
                    // Unlike zero, this leaves every sign as it is.
                    None => [lanes.constant(-0.0); VECTORS],
                };
                for row in sums.iter_mut() {
                    for (index, sum) in row.iter_mut().enumerate() {
                        *sum = lanes.mul_add(*sum, scale[index], bias[index]);
                    }
                }
            } else if let Some(bias) = self.bias {
                let bias = load_row(lanes, bias.get().add(channel), last);
                for row in sums.iter_mut() {
                    add_row(lanes, row, bias);
                }
            }
            if let Some(residual) = self.residual {
                for (row, &offset) in sums.iter_mut().zip(&offsets) {
                    add_row(lanes, row, load_row(lanes, residual.get().offset(offset).add(channel), last));
                }
            }
        }
        if let Some((lowest, highest)) = self.clamp {
            let (lowest, highest) = (lanes.splat(lowest), lanes.splat(highest));
            for row in sums.iter_mut() {
                for sum in row {
                    *sum = lanes.clamp(*sum, lowest, highest);
                }
            }
        }
    }
}

#[inline(always)]
pub fn add_row<L: Lanes, const N: usize>(lanes: L, sums: &mut [L::Vector; N], terms: [L::Vector; N]) {
    for (sum, term) in sums.iter_mut().zip(&terms) {
        *sum = lanes.add(*sum, *term);
    }
}

/// # Safety
/// `N` vectors must be readable, of the last only that part.
#[inline(always)]
pub unsafe fn load_row<L: Lanes, const N: usize>(
    lanes: L,
    source: *const L::Item,
    last: Part<L>,
) -> [L::Vector; N] {
    let mut row = [lanes.zero(); N];
    for (index, vector) in row.iter_mut().enumerate() {
        let part = if index + 1 == N { last } else { Part::WHOLE };
        // SAFETY: the caller's promise.
        *vector = unsafe { lanes.load_part(source.add(index * L::LEN), part) };
    }
    row
}

/// # Safety
/// `N` vectors must be writable, of the last only that part.
#[inline(always)]
pub unsafe fn store_row<L: Lanes, const N: usize>(
    lanes: L,
    target: *mut L::Item,
    last: Part<L>,
    row: &[L::Vector; N],
) {
    for (index, vector) in row.iter().enumerate() {
        let part = if index + 1 == N { last } else { Part::WHOLE };
        // SAFETY: the caller's promise.
        unsafe { lanes.store_part(target.add(index * L::LEN), part, *vector) };
    }
}
