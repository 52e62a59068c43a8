//! Sorting. The order is stable, and NaN counts as the largest number.

use mxrs_core::prelude::*;

#[derive(Choice, Clone, Copy, PartialEq)]
enum Returned {
    Both,
    Indices,
    Mask,
    Value,
}

/// The k largest or smallest elements along an axis, in order.
#[derive(Params)]
struct TopK {
    /// The axis; None means the flattened array.
    #[param(default = -1)]
    axis: Option<i64>,
    /// How many elements to keep; less than one means all.
    #[param(default = 1)]
    k: i64,
    /// Whether to give their positions, their values, both (values first), or a mask of the input's shape.
    #[param(default = "indices")]
    ret_typ: Returned,
    /// Keep the smallest, not the largest.
    #[param(default = false)]
    is_ascend: bool,
    /// The dtype of the positions.
    #[param(default = "float32")]
    dtype: DType,
}

impl TopK {
    fn kept(&self, length: usize) -> Result<usize> {
        let kept = if self.k > 0 { self.k as usize } else { length };
        ensure!(kept <= length, "k is {kept}, but there are only {length} elements to choose from");
        Ok(kept)
    }
}

impl Operator for TopK {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        if matches!(self.ret_typ, Returned::Both | Returned::Value) {
            ports.set_outputs(Ports::numbered("output", 2)?);
            ports.visible_outputs = if self.ret_typ == Returned::Both { 2 } else { 1 };
        }
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        match self.ret_typ {
            Returned::Indices => facts.set_dtype(Out(0), self.dtype)?,
            _ => facts.same_dtype([In(0), Out(0)])?,
        }
        match self.ret_typ {
            Returned::Both => facts.set_dtype(Out(1), self.dtype)?,
            Returned::Value => facts.set_dtype(Out(1), DType::I32)?,
            Returned::Indices | Returned::Mask => {}
        }
        let Some(mut dims) = facts.dims(In(0)) else { return Ok(()) };
        if self.axis.is_none() {
            dims = Dims::from_elem(dims.iter().copied().product(), 1);
        }
        let axis = resolve_axis(self.axis.unwrap_or(0), dims.len())?;
        dims[axis] = match dims[axis] {
            Some(length) => Some(self.kept(length)?),
            None => (self.k > 0).then_some(self.k as usize),
        };
        match self.ret_typ {
            Returned::Mask => facts.same_shape(facts.all()),
            _ => facts.outputs().try_for_each(|output| facts.set_shape(output, dims.clone())),
        }
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let x = if self.axis.is_some() { call.inputs[0] } else { call.inputs[0].flatten() };
        let axis = resolve_axis(self.axis.unwrap_or(0), x.rank())?;
        let positions = x.arg_sort(axis, !self.is_ascend, self.kept(x.dim(axis))?);
        Ok(match self.ret_typ {
            Returned::Indices => values![positions.cast(self.dtype)],
            Returned::Both | Returned::Value => {
                values![x.gather(axis, positions), positions.cast(call.outputs[1].dtype)]
            }
            Returned::Mask => {
                let mask = x.filled(0.0).scatter(axis, positions, call.constant(1, x.dtype()), false);
                values![mask.reshape(call.output().shape.clone())]
            }
        })
    }
}

#[derive(Params)]
struct Order {
    /// The axis; None means the flattened array.
    #[param(default = -1)]
    axis: Option<i64>,
    /// Put the smallest first.
    #[param(default = true)]
    is_ascend: bool,
}

impl Order {
    fn of_all(self, ret_typ: Returned, dtype: DType) -> TopK {
        TopK { axis: self.axis, k: 0, ret_typ, is_ascend: self.is_ascend, dtype }
    }
}

/// The positions that would sort an array along an axis. Equal elements keep their order.
#[derive(Params)]
struct ArgSort {
    #[param(flatten)]
    order: Order,
    /// The dtype of the positions.
    #[param(default = "float32")]
    dtype: DType,
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        OpDef::of::<TopK>("topk", &["data"]),
        OpDef::family("sort", &["data"], "Sorts an array along an axis.", |order: Order| {
            order.of_all(Returned::Value, DType::I32)
        }),
        OpDef::family("argsort", &["data"], ArgSort::DOC, |params: ArgSort| {
            params.order.of_all(Returned::Indices, params.dtype)
        }),
    ]
}
