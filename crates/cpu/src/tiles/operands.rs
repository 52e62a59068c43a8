//! The operands of a tiled kernel, numbered: inputs, then outputs, then positions.

use mxrs_core::{Error, Expr, KernelCall, Launch, Layout, PerAxis, Result, Shape, Term};
use smallvec::SmallVec;

use crate::operand::{Operand, Shared};

pub type PerOperand<T> = SmallVec<[T; 24]>;
/// The address of each operand's element at position zero.
pub type Origins = PerOperand<Shared<u8>>;

/// The position along an axis is an operand without memory. It starts at address zero and steps by one byte
/// along that axis, so that its address is its value and a walk needs no special case for it.
pub struct Operands {
    inputs: Vec<Operand>,
    outputs: Vec<Operand>,
    position_axes: Vec<usize>,
    scalars: usize,
}

impl Operands {
    pub fn new(call: &KernelCall<'_>) -> Self {
        let [inputs, outputs] =
            [call.inputs, call.outputs].map(|side| side.iter().map(Operand::new).collect());
        Self { inputs, outputs, position_axes: Vec::new(), scalars: 0 }
    }

    /// With the positions and scalars that `expr` uses.
    pub fn of_expr(call: &KernelCall<'_>, expr: &Expr) -> Self {
        let mut operands = Self::new(call);
        for (term, _) in &expr.terms {
            match *term {
                Term::Position(axis) if operands.position(axis).is_none() => {
                    operands.position_axes.push(axis)
                }
                Term::Scalar(index) => operands.scalars = operands.scalars.max(index + 1),
                _ => {}
            }
        }
        operands
    }

    pub fn output(&self, index: usize) -> usize {
        self.inputs.len() + index
    }

    pub fn position(&self, axis: usize) -> Option<usize> {
        let rank = self.position_axes.iter().position(|&known| known == axis)?;
        Some(self.inputs.len() + self.outputs.len() + rank)
    }

    /// Each operand's strides in bytes, given layouts of the inputs and outputs that must all have `shape`.
    pub fn strides<'a>(
        &self,
        shape: &Shape,
        layouts: impl IntoIterator<Item = &'a Layout>,
    ) -> Result<Vec<PerAxis<isize>>> {
        let in_memory = layouts.into_iter().map(|layout| {
            if layout.shape != *shape {
                return Err(Error::internal(format!("an operand has shape {}, not {shape}", layout.shape)));
            }
            Ok(layout
                .strides
                .iter()
                .map(|stride| stride.wrapping_mul(layout.dtype.size() as isize))
                .collect())
        });
        let unit = |&along: &usize| Ok((0..shape.rank()).map(|axis| isize::from(axis == along)).collect());
        in_memory.chain(self.position_axes.iter().map(unit)).collect()
    }

    /// Fills `origins`, which is too large to return quickly.
    #[inline]
    pub fn locate(&self, launch: &Launch<'_>, origins: &mut Origins) -> Result<()> {
        let buffers_match =
            launch.inputs.len() == self.inputs.len() && launch.outputs.len() == self.outputs.len();
        if !buffers_match || launch.scalars.len() < self.scalars {
            return Err(Error::internal("a launch has other operands than its kernel"));
        }
        for (operands, buffers) in [(&self.inputs, launch.inputs), (&self.outputs, launch.outputs)] {
            for (operand, buffer) in operands.iter().zip(buffers) {
                origins.push(operand.locate(buffer)?);
            }
        }
        for _ in &self.position_axes {
            origins.push(Shared::new(std::ptr::null_mut()));
        }
        Ok(())
    }
}
