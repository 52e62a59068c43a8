//! Shapes and coordinates as arrays.

use mxrs_core::prelude::*;

/// An int64 vector of numbers that follow from the input's shape.
struct Measure {
    /// How many there are, for an input of this rank.
    count: fn(Option<usize>) -> Dim,
    numbers: fn(&Shape) -> Vec<usize>,
}

impl Operator for Measure {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.set_dtype(Out(0), DType::I64)?;
        facts.set_shape(Out(0), [(self.count)(facts.rank(In(0)))])
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let element = |number| call.full(number as i64, &TensorType::new(DType::I64, [1]));
        let elements: Vec<_> = (self.numbers)(&call.inputs[0].shape()).into_iter().map(element).collect();
        Ok(values![Value::concat(&elements, 0)])
    }
}

/// Each element's coordinates, as int64, along a new last axis.
#[derive(Params)]
struct IndexArray {
    /// The axes to give coordinates on; all of them when absent.
    axes: Option<Vec<i64>>,
}

impl IndexArray {
    fn axes(&self, rank: usize) -> Result<Vec<usize>> {
        match &self.axes {
            Some(axes) => axes.iter().map(|&axis| resolve_axis(axis, rank)).collect(),
            None => Ok((0..rank).collect()),
        }
    }
}

impl Operator for IndexArray {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.set_dtype(Out(0), DType::I64)?;
        let Some(mut dims) = facts.dims(In(0)) else { return Ok(()) };
        dims.push(Some(self.axes(dims.len())?.len()));
        facts.set_shape(Out(0), dims)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let rank = call.inputs[0].rank();
        let shape = call.output().shape.with(rank, 1);
        let parts: Vec<_> = self.axes(rank)?.into_iter().map(|axis| call.positions(&shape, axis)).collect();
        Ok(values![Value::concat(&parts, rank)])
    }
}

#[derive(Params)]
struct Grid {
    /// The shape of the array that is indexed. Its first length has no effect, and may be -1.
    shape: Option<Vec<i64>>,
}

impl Grid {
    fn lengths(&self) -> &[i64] {
        self.shape.as_deref().unwrap_or_default()
    }

    /// `coordinates` has one more axis than `flat`, in front.
    fn infer(&self, facts: &mut Facts<'_>, coordinates: Slot, flat: Slot) -> Result<()> {
        let lengths = self.lengths();
        let is_valid = !lengths.is_empty() && lengths[1..].iter().all(|&length| length > 0);
        ensure!(is_valid, "shape is {lengths:?}, but must have at least one length, and positive ones");
        facts.one_dtype()?;
        if let Some(mut dims) = facts.dims(flat) {
            dims.insert(0, Some(lengths.len()));
            facts.set_shape(coordinates, dims)?;
        }
        let Some(dims) = facts.dims(coordinates) else { return Ok(()) };
        ensure!(!dims.is_empty(), "{} must have at least one axis", facts.name(coordinates));
        facts.set_shape(flat, Dims::from(&dims[1..]))
    }
}

struct Ravel(Grid);

impl Operator for Ravel {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        self.0.infer(facts, In(0), Out(0))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let (lengths, TensorType { dtype, shape }) = (self.0.lengths(), call.output());
        let coordinate = |axis| call.inputs[0].slice_axis(0, axis..axis + 1).cast(DType::I64);
        let flat = (1..lengths.len()).fold(coordinate(0), |flat, axis| {
            flat * call.constant(lengths[axis], DType::I64) + coordinate(axis)
        });
        Ok(values![flat.cast(*dtype).reshape(shape.clone())])
    }
}

struct Unravel(Grid);

impl Operator for Unravel {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        self.0.infer(facts, Out(0), In(0))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let mut rest = call.inputs[0].cast(DType::I64).expand(0);
        let mut coordinates = Vec::new();
        for &length in self.0.lengths()[1..].iter().rev() {
            let length = call.constant(length, DType::I64);
            let quotient = rest / length;
            coordinates.push(rest - quotient * length);
            rest = quotient;
        }
        coordinates.push(rest);
        coordinates.reverse();
        Ok(values![Value::concat(&coordinates, 0).cast(call.output().dtype)])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        OpDef::family("shape_array", &["data"], "The input's shape, as an int64 vector.", |()| Measure {
            count: |rank| rank,
            numbers: |shape| shape.to_vec(),
        }),
        OpDef::family("size_array", &["data"], "The number of elements, as an int64 vector.", |()| Measure {
            count: |_| Some(1),
            numbers: |shape| vec![shape.elements()],
        }),
        OpDef::of::<IndexArray>("_contrib_index_array", &["data"]),
        OpDef::family(
            "_ravel_multi_index",
            &["data"],
            "Turns coordinates, of which `data[i]` holds those for axis `i`, into row-major positions.",
            Ravel,
        ),
        OpDef::family(
            "_unravel_index",
            &["data"],
            "Turns row-major positions into coordinates; row `i` of the result holds those for axis `i`.",
            Unravel,
        ),
    ]
}
