//! Reading and replacing strided windows.

use mxrs_core::prelude::*;

/// The positions of `begin:end:step` on an axis, as Python finds them.
fn python_span(begin: Option<i64>, end: Option<i64>, step: i64, length: usize) -> Span {
    let (length, stride) = (length as i128, i128::from(step));
    let (first, last) = if step > 0 { (0, length) } else { (-1, length - 1) };
    let position = |bound: i64| (i128::from(bound) + if bound < 0 { length } else { 0 }).clamp(first, last);
    let (from, to) = if step > 0 { (first, last) } else { (last, first) };
    let (from, to) = (begin.map_or(from, position), end.map_or(to, position));
    match (to - from + stride - stride.signum()) / stride {
        ..=0 => (0..0).into(),
        count => Span { start: from as usize, length: count as usize, step: step as isize },
    }
}

#[derive(Params)]
struct Bounds {
    /// Where to start on each of the first axes; None is the edge, and negative positions count from the end.
    begin: Vec<Option<i64>>,
    /// Where to stop, exclusive, in the same form.
    end: Vec<Option<i64>>,
    /// The stride on each axis; None is 1, and a negative one runs backwards.
    #[param(default = "()")]
    step: Vec<Option<i64>>,
}

impl Bounds {
    fn check(&self) -> Result<()> {
        let axes = self.begin.len();
        ensure!(self.end.len() == axes, "begin has {axes} entries, but end has {}", self.end.len());
        ensure!(
            [0, axes].contains(&self.step.len()),
            "begin has {axes} entries, but step has {}",
            self.step.len()
        );
        ensure!(!self.step.contains(&Some(0)), "step must not be zero");
        Ok(())
    }

    fn span(&self, axis: usize, length: usize) -> Span {
        let entry = |list: &[Option<i64>]| list.get(axis).copied().flatten();
        python_span(entry(&self.begin), entry(&self.end), entry(&self.step).unwrap_or(1), length)
    }

    fn spans(&self, x: Value<'_>) -> Vec<Span> {
        x.shape().iter().enumerate().map(|(axis, &length)| self.span(axis, length)).collect()
    }

    /// The window's shape, once the first input's rank is known.
    fn window(&self, facts: &Facts<'_>) -> Result<PartialShape> {
        let Some(dims) = facts.dims(In(0)) else { return Ok(PartialShape::UNKNOWN) };
        ensure!(
            self.begin.len() <= dims.len(),
            "begin has {} entries, but the input has {} axes",
            self.begin.len(),
            dims.len()
        );
        Ok(dims
            .iter()
            .enumerate()
            .map(|(axis, dim)| dim.map(|length| self.span(axis, length).length))
            .collect())
    }
}

/// A window of the input, as Python's slices choose it.
#[derive(Params)]
struct Slice {
    #[param(flatten)]
    bounds: Bounds,
}

impl Operator for Slice {
    fn configure(&self, _ports: &mut Ports) -> Result<()> {
        self.bounds.check()
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        facts.set_shape(Out(0), self.bounds.window(facts)?)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [x] = call.take();
        Ok(values![x.slice(&self.bounds.spans(x))])
    }
}

/// `lhs`, with a window replaced by `rhs`.
#[derive(Params)]
struct SliceAssign {
    #[param(flatten)]
    bounds: Bounds,
}

impl Operator for SliceAssign {
    fn configure(&self, _ports: &mut Ports) -> Result<()> {
        self.bounds.check()
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        facts.same_shape([In(0), Out(0)])?;
        facts.set_shape(In(1), self.bounds.window(facts)?)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [x, update] = call.take();
        Ok(values![x.overwrite(&self.bounds.spans(x), update)])
    }
}

/// The input, with a window set to one number.
#[derive(Params)]
struct SliceAssignScalar {
    /// The number.
    #[param(default = 0)]
    scalar: Scalar,
    #[param(flatten)]
    bounds: Bounds,
}

impl Operator for SliceAssignScalar {
    fn configure(&self, _ports: &mut Ports) -> Result<()> {
        self.bounds.check()
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.all_alike()?;
        self.bounds.window(facts).map(drop)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [x] = call.take();
        Ok(values![x.overwrite(&self.bounds.spans(x), call.scalar(self.scalar, x.dtype()))])
    }
}

/// A range of positions along one axis.
#[derive(Params)]
struct SliceAxis {
    /// The axis.
    axis: i64,
    /// The first position; a negative one counts from the end.
    begin: i64,
    /// Where to stop, exclusive; None is the end of the axis.
    end: Option<i64>,
}

impl SliceAxis {
    fn span(&self, length: usize) -> Result<Span> {
        let position = |bound: i64| if bound < 0 { bound + length as i64 } else { bound };
        let (begin, end) = (position(self.begin), self.end.map_or(length as i64, position));
        let fits = 0 <= begin && (begin < end || length == 0 && begin == end) && end <= length as i64;
        ensure!(fits, "{begin}..{end} is not a range within an axis of length {length}");
        Ok((begin as usize..end as usize).into())
    }
}

impl Operator for SliceAxis {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        let Some(mut dims) = facts.dims(In(0)) else { return Ok(()) };
        let axis = resolve_axis(self.axis, dims.len())?;
        dims[axis] = dims[axis].map(|length| self.span(length)).transpose()?.map(|span| span.length);
        facts.set_shape(Out(0), dims)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [x] = call.take();
        let axis = resolve_axis(self.axis, x.rank())?;
        Ok(values![x.slice_axis(axis, self.span(x.dim(axis))?)])
    }
}

/// The leading corner of `data` that has the lengths of `shape_like`.
#[derive(Params)]
struct SliceLike {
    /// The axes to cut; when empty, all of them.
    #[param(default = "()")]
    axes: Vec<i64>,
}

impl Operator for SliceLike {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.same_dtype([In(0), Out(0)])?;
        let (Some(mut dims), Some(like)) = (facts.dims(In(0)), facts.dims(In(1))) else { return Ok(()) };
        let mut axes = resolve_axes(&self.axes, dims.len())?;
        if axes.is_empty() {
            facts.set_rank(In(1), dims.len())?;
            axes.extend(0..dims.len());
        }
        for axis in axes {
            let fits =
                axis < like.len() && like[axis].zip(dims[axis]).is_none_or(|(part, whole)| part <= whole);
            ensure!(fits, "cannot cut {} to {} on axis {axis}", facts.shape(In(0)), facts.shape(In(1)));
            dims[axis] = like[axis];
        }
        facts.set_shape(Out(0), dims)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let corner: Vec<Span> = call.output().shape.iter().map(|&length| (0..length).into()).collect();
        Ok(values![call.inputs[0].slice(&corner)])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        OpDef::of::<Slice>("slice", &["data"]),
        OpDef::of::<SliceAssign>("_slice_assign", &["lhs", "rhs"]),
        OpDef::of::<SliceAssignScalar>("_slice_assign_scalar", &["data"]),
        OpDef::of::<SliceAxis>("slice_axis", &["data"]),
        OpDef::of::<SliceLike>("slice_like", &["data", "shape_like"]),
    ]
}
