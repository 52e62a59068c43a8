//! Joining arrays, and splitting one.

use mxrs_core::prelude::*;

/// Joins arrays along an existing axis.
#[derive(Params)]
struct Concat {
    /// How many arrays there are.
    num_args: usize,
    /// The axis.
    #[param(default = 1)]
    dim: i64,
}

impl Operator for Concat {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.inputs = Ports::numbered("arg", self.num_args)?;
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        let Some(rank) = facts.same_rank(facts.all())? else { return Ok(()) };
        let joined = resolve_axis(self.dim, rank)?;
        for axis in (0..rank).filter(|&axis| axis != joined) {
            facts.inputs().try_for_each(|input| facts.same_dim((Out(0), axis), (input, axis)))?;
        }
        let total =
            facts.inputs().try_fold(0usize, |sum, input| Some(sum.saturating_add(facts.dim(input, joined)?)));
        facts.set_dim(Out(0), joined, total)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        Ok(values![Value::concat(call.inputs, resolve_axis(self.dim, call.inputs[0].rank())?)])
    }
}

/// Joins arrays of one shape along a new axis.
#[derive(Params)]
struct Stack {
    /// The position of the new axis in the result.
    #[param(default = 0)]
    axis: i64,
    /// How many arrays there are.
    num_args: usize,
}

impl Operator for Stack {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.inputs = Ports::numbered("arg", self.num_args)?;
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        facts.same_shape(facts.inputs())?;
        let Some(mut dims) = facts.dims(In(0)) else { return Ok(()) };
        dims.insert(resolve_axis(self.axis, dims.len() + 1)?, Some(self.num_args));
        facts.set_shape(Out(0), dims)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let axis = resolve_axis(self.axis, call.output().shape.rank())?;
        let parts: Vec<_> = call.inputs.iter().map(|part| part.expand(axis)).collect();
        Ok(values![Value::concat(&parts, axis)])
    }
}

/// Splits an array into equal parts along an axis.
#[derive(Params)]
struct SliceChannel {
    /// How many parts; it must divide the axis's length.
    num_outputs: usize,
    /// The axis.
    #[param(default = 1)]
    axis: i64,
    /// Remove the axis, which must have length one in each part.
    #[param(default = false)]
    squeeze_axis: bool,
}

impl Operator for SliceChannel {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.set_outputs(Ports::numbered("output", self.num_outputs)?);
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        facts.same_shape(facts.outputs())?;
        let Some(mut part) = facts.dims(In(0)) else { return Ok(()) };
        let (axis, count) = (resolve_axis(self.axis, part.len())?, self.num_outputs);
        if let Some(length) = part[axis] {
            ensure!(
                length % count == 0,
                "axis {axis} has length {length}, which {count} parts cannot share evenly"
            );
            part[axis] = Some(length / count);
        }
        let is_removed = self.squeeze_axis && (part.len() > 1 || facts.numpy_shape());
        if self.squeeze_axis {
            ensure!(part[axis].is_none_or(|length| length == 1), "squeeze_axis needs parts of length one");
            part[axis] = Some(1);
        }
        if is_removed {
            part.remove(axis);
        }
        facts.set_shape(Out(0), part)?;

        let mut whole = facts.dims(Out(0)).unwrap_or_default();
        if is_removed {
            whole.insert(axis, Some(1));
        }
        whole[axis] = whole[axis].map(|length| length.saturating_mul(count));
        facts.set_shape(In(0), whole)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [x] = call.take();
        let axis = resolve_axis(self.axis, x.rank())?;
        let length = x.dim(axis) / self.num_outputs;
        let part = |i| x.slice_axis(axis, i * length..(i + 1) * length).reshape(call.output().shape.clone());
        Ok((0..self.num_outputs).map(part).collect())
    }
}

/// Splits an array along an axis, at given positions or into parts of nearly equal length.
#[derive(Params)]
struct Split {
    /// Where each part starts. It ends where the next starts.
    indices: Vec<usize>,
    /// The axis.
    #[param(default = 1)]
    axis: i64,
    /// Remove the axis, which must have length one in each part.
    #[param(default = false)]
    squeeze_axis: bool,
    /// If positive, the number of parts, and `indices` is ignored. Any longer parts come first.
    #[param(default = 0)]
    sections: usize,
}

impl Split {
    fn count(&self) -> usize {
        if self.sections > 0 { self.sections } else { self.indices.len() }
    }

    fn part(&self, number: usize, length: usize) -> Result<Span> {
        let start = |number: usize| match length.checked_div(self.sections) {
            Some(share) => number * share + number.min(length % self.sections),
            None => self.indices.get(number).copied().unwrap_or(length),
        };
        let (begin, end) = if length == 0 { (0, 0) } else { (start(number), start(number + 1)) };
        let fits = begin <= end && end <= length;
        ensure!(fits, "indices is {:?}, but must ascend within an axis of length {length}", self.indices);
        Ok((begin..end).into())
    }
}

impl Operator for Split {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        if self.count() != 1 {
            ports.set_outputs(Ports::numbered("output", self.count())?);
        }
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        let Some(dims) = facts.dims(In(0)) else { return Ok(()) };
        let axis = resolve_axis(self.axis, dims.len())?;
        let is_removed = self.squeeze_axis && (dims.len() > 1 || facts.numpy_shape());
        for number in 0..self.count() {
            let mut part = dims.clone();
            part[axis] =
                dims[axis].map(|whole| self.part(number, whole)).transpose()?.map(|span| span.length);
            let is_single = part[axis].is_none_or(|length| length == 1);
            ensure!(is_single || !self.squeeze_axis, "squeeze_axis needs parts of length one");
            if is_removed {
                part.remove(axis);
            }
            facts.set_shape(Out(number), part)?;
            for other in (0..dims.len()).filter(|&other| other != axis) {
                facts.same_dim(
                    (In(0), other),
                    (Out(number), other - usize::from(is_removed && other > axis)),
                )?;
            }
        }
        Ok(())
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [x] = call.take();
        let axis = resolve_axis(self.axis, x.rank())?;
        let part = |(number, output): (usize, &TensorType)| {
            Ok(x.slice_axis(axis, self.part(number, x.dim(axis))?).reshape(output.shape.clone()))
        };
        call.outputs.iter().enumerate().map(part).collect()
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        OpDef::of::<Concat>("Concat", &["data"]).variadic(Some("num_args")),
        OpDef::of::<Stack>("stack", &["data"]).variadic(Some("num_args")),
        OpDef::of::<SliceChannel>("SliceChannel", &["data"]),
        OpDef::of::<Split>("_split_v2", &["data"]),
    ]
}
