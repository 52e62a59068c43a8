//! Choosing elements by the values of another array. Indices may have any dtype.

use mxrs_core::prelude::*;

/// What happens to an index outside its axis.
#[derive(Choice, Clone, Copy, PartialEq)]
enum OutOfRange {
    Clip,
    Raise,
    Wrap,
}

impl OutOfRange {
    fn resolve(self, index: Value<'_>, length: usize) -> Value<'_> {
        let (index, length) = (index.cast(DType::I64), length as f64);
        match self {
            Self::Clip => index.clamp(0.0, length - 1.0),
            Self::Wrap => index.binary(BinaryOp::Mod, length),
            Self::Raise => checked_index(index, length, ErrorKind::Mxnet),
        }
    }
}

fn checked_index(index: Value<'_>, length: f64, kind: ErrorKind) -> Value<'_> {
    index.checked(index.greater_equal(0.0) * index.less(length), kind, "an index is out of bounds")
}

/// An index as Python reads it: a negative one counts from the end.
fn coordinate(index: Value<'_>, length: usize) -> Value<'_> {
    let (index, length) = (index.cast(DType::I64), length as f64);
    checked_index(index.less(0.0).select(index + length, index), length, ErrorKind::Index)
}

/// The slices of `a` along an axis at the given positions. The shape of `indices` replaces that axis.
#[derive(Params)]
struct Take {
    /// The axis.
    #[param(default = 0)]
    axis: i64,
    /// Whether an index outside the axis is clipped, wraps around, or is an error.
    #[param(default = "clip")]
    mode: OutOfRange,
}

impl Operator for Take {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.same_dtype([In(0), Out(0)])?;
        let (Some(source), Some(indices)) = (facts.dims(In(0)), facts.dims(In(1))) else { return Ok(()) };
        let axis = resolve_axis(self.axis, source.len())?;
        facts.set_shape(Out(0), Dims::from([&source[..axis], &indices, &source[axis + 1..]].concat()))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [source, indices] = call.take();
        let axis = resolve_axis(self.axis, source.rank())?;
        let taken = source.take(axis, self.mode.resolve(indices, source.dim(axis)));
        Ok(values![taken.reshape(call.output().shape.clone())])
    }
}

/// One element from each line along an axis.
#[derive(Params)]
struct Pick {
    /// The axis.
    #[param(default = -1)]
    axis: Option<i64>,
    /// Keep the axis, with length one.
    #[param(default = false)]
    keepdims: bool,
    /// Whether an index outside the axis is clipped, wraps around, or is an error.
    #[param(default = "clip")]
    mode: OutOfRange,
}

impl Pick {
    fn axis(&self, rank: usize) -> Result<usize> {
        resolve_axis(self.axis.ok_or_else(|| Error::new("axis must not be None"))?, rank)
    }
}

impl Operator for Pick {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.same_dtype([In(0), Out(0)])?;
        let Some(mut kept) = facts.dims(In(0)) else { return Ok(()) };
        let axis = self.axis(kept.len())?;
        kept[axis] = Some(1);
        let mut dropped = kept.clone();
        if dropped.len() > 1 {
            dropped.remove(axis);
        }
        let index = if facts.rank(In(1)) == Some(kept.len()) { &kept } else { &dropped };
        facts.set_shape(In(1), index.clone())?;
        facts.set_shape(Out(0), if self.keepdims { kept } else { dropped })
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [data, index] = call.take();
        let axis = self.axis(data.rank())?;
        let index = self.mode.resolve(index, data.dim(axis)).reshape(data.shape().with(axis, 1));
        Ok(values![data.gather(axis, index).reshape(call.output().shape.clone())])
    }
}

/// Appends an axis that holds `on_value` at each index, and `off_value` elsewhere.
#[derive(Params)]
struct OneHot {
    /// The length of the new axis. An index outside it gives `off_value` alone.
    depth: usize,
    /// The value at the index.
    #[param(default = 1)]
    on_value: Scalar,
    /// The value elsewhere.
    #[param(default = 0)]
    off_value: Scalar,
    /// The result's dtype.
    #[param(default = "float32")]
    dtype: DType,
}

impl Operator for OneHot {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.set_dtype(Out(0), self.dtype)?;
        let Some(mut dims) = facts.dims(In(0)) else { return Ok(()) };
        dims.push(Some(self.depth));
        facts.set_shape(Out(0), dims)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let ([indices], shape) = (call.take(), &call.output().shape);
        let [on, off] = [self.on_value, self.off_value].map(|value| call.scalar(value, self.dtype));
        let wanted = indices.cast(DType::I64).flatten().expand(1);
        let column = wanted.clamp(0.0, self.depth as f64 - 1.0);
        let rows = off.broadcast_to(&[wanted.dim(0), self.depth].into());
        Ok(values![
            rows.scatter(1, column, column.equal(wanted).select(on, off), false).reshape(shape.clone())
        ])
    }
}

/// The shape of what `indices`, of shape `(m, …)`, selects from the first `m` axes of `data`.
fn selected_shape(facts: &Facts<'_>, data: Slot, indices: Slot) -> Result<PartialShape> {
    let (Some(data), Some(indices)) = (facts.dims(data), facts.dims(indices)) else {
        return Ok(PartialShape::UNKNOWN);
    };
    ensure!(!indices.is_empty(), "indices must have at least one axis");
    let Some(axes) = indices[0] else { return Ok(PartialShape::UNKNOWN) };
    ensure!(axes <= data.len(), "indices has coordinates for {axes} axes, but the array has {}", data.len());
    let dims = Dims::from([&indices[1..], &data[axes..]].concat());
    Ok(if dims.is_empty() && !facts.numpy_shape() { [Some(1)].into() } else { dims.into() })
}

/// `data` as a matrix whose rows are what one coordinate tuple selects, and the selected rows' numbers.
fn rows_and_index<'b>(data: Value<'b>, indices: Value<'b>) -> (Value<'b>, Value<'b>) {
    let (shape, axes) = (data.shape(), indices.dim(0));
    let start = data.builder().full(0, &TensorType::new(DType::I64, indices.shape().with(0, 1)));
    let row = (0..axes).fold(start, |row, axis| {
        row * shape[axis] as f64 + coordinate(indices.slice_axis(0, axis..axis + 1), shape[axis])
    });
    (data.as_matrix(axes), row.along(0, 2))
}

fn stored<'b>(base: Value<'b>, updates: Value<'b>, indices: Value<'b>) -> Value<'b> {
    let (rows, index) = rows_and_index(base, indices);
    rows.scatter(0, index, updates.reshape([index.dim(0), rows.dim(1)]), false).reshape(base.shape())
}

/// The elements or slices of `data` at some coordinates: `indices[i]` holds those for axis `i`.
#[derive(Params)]
struct GatherNd {}

impl Operator for GatherNd {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.same_dtype([In(0), Out(0)])?;
        facts.set_shape(Out(0), selected_shape(facts, In(0), In(1))?)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let (rows, index) = rows_and_index(call.inputs[0], call.inputs[1]);
        Ok(values![rows.gather(0, index).reshape(call.output().shape.clone())])
    }
}

/// `lhs`, with `rhs` stored at some coordinates: `indices[i]` holds those for axis `i`. Of repeated
/// coordinates, the last wins.
#[derive(Params)]
struct ScatterSetNd {
    /// The shape of `lhs`.
    shape: Vec<i64>,
}

impl Operator for ScatterSetNd {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.same_dtype([In(0), In(1), Out(0)])?;
        facts.set_shape(Out(0), PartialShape::from_user(&self.shape, facts.numpy_shape())?)?;
        facts.same_shape([In(0), Out(0)])?;
        facts.set_shape(In(1), selected_shape(facts, In(0), In(2))?)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [base, updates, indices] = call.take();
        Ok(values![stored(base, updates, indices)])
    }
}

/// Zeros, with `data` stored at some coordinates: `indices[i]` holds those for axis `i`. Of repeated
/// coordinates, the last wins.
#[derive(Params)]
struct ScatterNd {
    /// The result's shape.
    shape: Vec<i64>,
}

impl Operator for ScatterNd {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.same_dtype([In(0), Out(0)])?;
        facts.set_shape(Out(0), PartialShape::from_user(&self.shape, facts.numpy_shape())?)?;
        facts.set_shape(In(0), selected_shape(facts, Out(0), In(1))?)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        Ok(values![stored(call.full(0, call.output()), call.inputs[0], call.inputs[1])])
    }
}

/// `x` where the condition is not zero, and `y` elsewhere. A vector of conditions chooses whole rows.
#[derive(Params)]
struct Where {}

impl Operator for Where {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.same_dtype([In(1), In(2), Out(0)])?;
        // MXNet says nothing until then, and scripts test for that.
        let Some(condition) = facts.known_shape(In(0)) else { return Ok(()) };
        facts.same_shape([In(1), In(2), Out(0)])?;
        match (condition.rank(), facts.rank(Out(0))) {
            (1, Some(1..)) => facts.same_dim((Out(0), 0), (In(0), 0)),
            (1, None) => Ok(()),
            _ => facts.same_shape([Out(0), In(0)]),
        }
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [condition, x, y] = call.take();
        let condition = if condition.rank() == 1 { condition.along(0, x.rank()) } else { condition };
        Ok(values![condition.select(x, y)])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        OpDef::of::<Take>("take", &["a", "indices"]),
        OpDef::of::<Pick>("pick", &["data", "index"]),
        OpDef::of::<OneHot>("one_hot", &["indices"]),
        OpDef::of::<GatherNd>("gather_nd", &["data", "indices"]),
        OpDef::of::<ScatterSetNd>("_scatter_set_nd", &["lhs", "rhs", "indices"]),
        OpDef::of::<ScatterNd>("scatter_nd", &["data", "indices"]),
        OpDef::of::<Where>("where", &["condition", "x", "y"]),
    ]
}
