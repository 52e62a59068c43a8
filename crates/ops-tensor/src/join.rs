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

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        OpDef::of::<Concat>("Concat", &["data"]).variadic(Some("num_args")),
        OpDef::of::<Stack>("stack", &["data"]).variadic(Some("num_args")),
        OpDef::of::<SliceChannel>("SliceChannel", &["data"]),
    ]
}
