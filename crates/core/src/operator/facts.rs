//! What an inference rule sees.

pub use self::Slot::{In, Out};
use super::Op;
use crate::{DType, Dim, Dims, Error, Fact, PartialShape, Result, Shape, bail, ensure};

/// An input or output of the operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    In(usize),
    Out(usize),
}

/// The facts about one operator's tensors. Every `set_…` and `same_…` merges with what is known, and fails
/// on a contradiction with a message that names the tensor.
pub struct Facts<'a> {
    op: &'a Op,
    inputs: &'a mut [Fact],
    outputs: &'a mut [Fact],
    numpy_shape: bool,
    progress: bool,
}

impl<'a> Facts<'a> {
    pub(super) fn new(
        op: &'a Op,
        inputs: &'a mut [Fact],
        outputs: &'a mut [Fact],
        numpy_shape: bool,
    ) -> Self {
        Self { op, inputs, outputs, numpy_shape, progress: false }
    }

    pub(super) fn take_progress(&mut self) -> bool {
        std::mem::take(&mut self.progress)
    }

    pub fn op(&self) -> &'a Op {
        self.op
    }

    pub fn numpy_shape(&self) -> bool {
        self.numpy_shape
    }

    pub fn inputs(&self) -> impl Iterator<Item = Slot> + Clone + use<> {
        (0..self.inputs.len()).map(In)
    }

    pub fn outputs(&self) -> impl Iterator<Item = Slot> + Clone + use<> {
        (0..self.outputs.len()).map(Out)
    }

    pub fn all(&self) -> impl Iterator<Item = Slot> + Clone + use<> {
        self.inputs().chain(self.outputs())
    }

    /// The tensor's name, for messages.
    pub fn name(&self, slot: Slot) -> String {
        match slot {
            In(i) => format!("input '{}'", self.op.ports().inputs[i]),
            Out(_) if self.outputs.len() == 1 => "the output".into(),
            Out(i) => format!("output '{}'", self.op.ports().outputs[i]),
        }
    }

    pub fn fact(&self, slot: Slot) -> &Fact {
        match slot {
            In(i) => &self.inputs[i],
            Out(i) => &self.outputs[i],
        }
    }

    fn fact_mut(&mut self, slot: Slot) -> &mut Fact {
        match slot {
            In(i) => &mut self.inputs[i],
            Out(i) => &mut self.outputs[i],
        }
    }

    pub fn dtype(&self, slot: Slot) -> Option<DType> {
        self.fact(slot).dtype
    }

    pub fn shape(&self, slot: Slot) -> &PartialShape {
        &self.fact(slot).shape
    }

    /// The lengths, once the rank is known.
    pub fn dims(&self, slot: Slot) -> Option<Dims> {
        self.shape(slot).dims().cloned()
    }

    pub fn rank(&self, slot: Slot) -> Option<usize> {
        self.shape(slot).dims().map(Dims::len)
    }

    pub fn dim(&self, slot: Slot, axis: usize) -> Dim {
        *self.shape(slot).dims()?.get(axis)?
    }

    /// The shape, once every length is known.
    pub fn known_shape(&self, slot: Slot) -> Option<Shape> {
        self.shape(slot).known()
    }

    pub fn set_dtype(&mut self, slot: Slot, dtype: DType) -> Result<()> {
        match self.dtype(slot) {
            Some(known) if known != dtype => {
                bail!("{} has dtype {known}, but must have {dtype}", self.name(slot))
            }
            Some(_) => {}
            None => (self.fact_mut(slot).dtype, self.progress) = (Some(dtype), true),
        }
        Ok(())
    }

    pub fn set_fact(&mut self, slot: Slot, fact: &Fact) -> Result<()> {
        self.set_shape(slot, fact.shape.clone())?;
        fact.dtype.map_or(Ok(()), |dtype| self.set_dtype(slot, dtype))
    }

    /// Gives the tensor this dtype unless it has one.
    pub fn default_dtype(&mut self, slot: Slot, dtype: DType) -> Result<()> {
        self.set_dtype(slot, self.dtype(slot).unwrap_or(dtype))
    }

    pub fn require_float(&self, slot: Slot) -> Result<()> {
        match self.dtype(slot) {
            Some(dtype) if !dtype.is_float() => {
                bail!("{} has dtype {dtype}, but must be a float", self.name(slot))
            }
            _ => Ok(()),
        }
    }

    pub fn set_shape(&mut self, slot: Slot, shape: impl Into<PartialShape>) -> Result<()> {
        let shape = shape.into();
        // Rules multiply lengths freely, so a shape too large to address must never become a fact.
        let lengths = shape.dims().into_iter().flatten().map(|dim| dim.unwrap_or(1)).collect();
        crate::TensorType::checked(DType::U8, lengths)?;
        let learnt = self.fact_mut(slot).shape.merge(&shape).map_err(|_| {
            Error::new(format!("{} has shape {}, but must have {shape}", self.name(slot), self.shape(slot)))
        })?;
        self.progress |= learnt;
        Ok(())
    }

    pub fn set_rank(&mut self, slot: Slot, rank: usize) -> Result<()> {
        let fits = self.rank(slot).is_none_or(|known| known == rank);
        ensure!(fits, "{} has shape {}, but must have {rank} axes", self.name(slot), self.shape(slot));
        self.set_shape(slot, Dims::from_elem(None, rank))
    }

    /// Does nothing until the tensor's rank is known.
    pub fn set_dim(&mut self, slot: Slot, axis: usize, dim: Dim) -> Result<()> {
        let (Some(mut dims), Some(_)) = (self.dims(slot), dim) else { return Ok(()) };
        dims[axis] = dim;
        self.set_shape(slot, dims)
    }

    /// Two axes, each a tensor and a position within its rank, have one length.
    pub fn same_dim(&mut self, (a, a_axis): (Slot, usize), (b, b_axis): (Slot, usize)) -> Result<()> {
        self.set_dim(b, b_axis, self.dim(a, a_axis))?;
        self.set_dim(a, a_axis, self.dim(b, b_axis))
    }

    pub fn same_dtype(&mut self, slots: impl IntoIterator<Item = Slot> + Clone) -> Result<()> {
        let Some(dtype) = slots.clone().into_iter().find_map(|slot| self.dtype(slot)) else { return Ok(()) };
        slots.into_iter().try_for_each(|slot| self.set_dtype(slot, dtype))
    }

    pub fn same_shape(&mut self, slots: impl IntoIterator<Item = Slot>) -> Result<()> {
        let slots: Vec<Slot> = slots.into_iter().collect();
        let mut shape = PartialShape::UNKNOWN;
        // The first pass gathers what any tensor knows, and the second spreads it.
        for &slot in slots.iter().chain(&slots) {
            self.set_shape(slot, shape)?;
            shape = self.shape(slot).clone();
        }
        Ok(())
    }

    /// Gives the rank, once any of the tensors knows it.
    pub fn same_rank(&mut self, slots: impl IntoIterator<Item = Slot> + Clone) -> Result<Option<usize>> {
        let Some(rank) = slots.clone().into_iter().find_map(|slot| self.rank(slot)) else { return Ok(None) };
        slots.into_iter().try_for_each(|slot| self.set_rank(slot, rank))?;
        Ok(Some(rank))
    }

    /// Both have the same number of elements, which may settle the one unknown length of either.
    pub fn same_size(&mut self, a: Slot, b: Slot) -> Result<()> {
        for (from, to) in [(a, b), (b, a)] {
            let (Some(shape), Some(dims)) = (self.known_shape(from), self.dims(to)) else { continue };
            let (total, known) = (shape.elements(), dims.iter().flatten().product::<usize>());
            let unknown: Vec<usize> = (0..dims.len()).filter(|&axis| dims[axis].is_none()).collect();
            let fits = if unknown.is_empty() { total == known } else { total.is_multiple_of(known) };
            ensure!(
                fits,
                "shapes {} and {} differ in their number of elements",
                self.shape(a),
                self.shape(b)
            );
            if let [axis] = unknown[..] {
                self.set_dim(to, axis, total.checked_div(known))?;
            }
        }
        Ok(())
    }

    /// All inputs and outputs have one dtype.
    pub fn one_dtype(&mut self) -> Result<()> {
        self.same_dtype(self.all())
    }

    /// All inputs and outputs have one dtype and one shape.
    pub fn all_alike(&mut self) -> Result<()> {
        self.one_dtype()?;
        self.same_shape(self.all())
    }
}
