//! Joining arrays, and splitting one.

use mxrs_core::prelude::*;
use mxrs_core::{ParamInfo, ParamReader};

use crate::dtypes::promoted;
use crate::formula::{Formula, Trace, Traced, at_least, row};
use crate::reshape::{Arrays, with_depth};

fn joined<'b>(
    trace: &Trace<'b, '_>,
    prepare: impl Fn(Value<'b>) -> Value<'b>,
    axis: i64,
) -> Result<Values<'b>> {
    let parts: Vec<_> = trace.inputs.iter().map(|part| prepare(part.cast(trace.dtype))).collect();
    let (first, axis) = (parts[0].shape(), resolve_axis(axis, parts[0].rank())?);
    for shape in parts.iter().map(|part| part.shape()) {
        let fits = shape.rank() == first.rank() && shape.with(axis, 0) == first.with(axis, 0);
        ensure!(fits, "cannot join shapes {first} and {shape} along axis {axis}");
    }
    Ok(values![Value::concat(&parts, axis)])
}

/// The parameter `axis`, which MXNet reads but lists as `dim`.
struct Axis(Option<i64>);

impl Params for Axis {
    const DOC: &'static str = "";

    fn describe(_list: &mut Vec<ParamInfo>) {}

    fn read(reader: &mut ParamReader<'_>) -> Result<Self> {
        let has = |name| reader.attrs().iter().any(|(key, _)| key == name);
        let name = if has("dim") && !has("axis") { "dim" } else { "axis" };
        reader.read(name, Some("0")).map(Self)
    }
}

#[derive(Params)]
struct Listed {
    #[param(flatten)]
    arrays: Arrays,
    /// For concatenate, another name for `axis`. The stacking operators choose their own.
    #[param(name = "dim", default = 1)]
    _dim: i64,
}

/// Joins arrays along the existing axis `axis`, by default the first. With axis=None, it flattens them first.
#[derive(Params)]
struct Concatenate {
    #[param(flatten)]
    listed: Listed,
    #[param(flatten)]
    axis: Axis,
}

fn name_data_ports(ports: &mut Ports, count: usize) -> Result<()> {
    ports.inputs = Ports::numbered("data", count)?;
    ports.set_outputs(["out"]);
    Ok(())
}

impl Formula for Concatenate {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        name_data_ports(ports, self.listed.arrays.num_args)
    }

    fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
        promoted(facts)
    }

    fn relate(&self, facts: &mut Facts<'_>) -> Result<()> {
        let Some(joined) = self.axis.0 else { return Ok(()) };
        let Some(rank) = facts.same_rank(facts.all())? else { return Ok(()) };
        let joined = resolve_axis(joined, rank)?;
        for axis in (0..rank).filter(|&axis| axis != joined) {
            facts.inputs().try_for_each(|input| facts.same_dim((Out(0), axis), (input, axis)))?;
        }
        Ok(())
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        match self.axis.0 {
            Some(axis) => joined(trace, |x| x, axis),
            None => joined(trace, Value::flatten, 0),
        }
    }
}

#[derive(Clone, Copy)]
enum Direction {
    Vertical,
    Horizontal,
    Depth,
    Columns,
}

struct Stack(Arrays, Direction);

impl Formula for Stack {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        if matches!(self.1, Direction::Horizontal | Direction::Depth) {
            return name_data_ports(ports, self.0.num_args);
        }
        ports.inputs = Ports::numbered("arg", self.0.num_args)?;
        Ok(())
    }

    fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
        promoted(facts)
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        match self.1 {
            Direction::Vertical => joined(trace, |x| at_least(x, 2), 0),
            Direction::Horizontal => joined(trace, |x| at_least(x, 1), (trace.inputs[0].rank() > 1).into()),
            Direction::Depth => joined(trace, with_depth, 2),
            Direction::Columns => joined(trace, |x| if x.rank() < 2 { x.along(0, 2) } else { x }, 1),
        }
    }
}

/// Splits an array along its second axis, or a vector along its only one.
#[derive(Params)]
struct HorizontalSplit {
    /// Where each part starts. It ends where the next starts.
    indices: Vec<usize>,
    /// Has no effect.
    #[param(name = "axis", default = 1)]
    _axis: i64,
    /// Must be false.
    #[param(default = false)]
    squeeze_axis: bool,
    /// If positive, the number of equal parts, and `indices` is ignored.
    #[param(default = 0)]
    sections: usize,
}

impl HorizontalSplit {
    fn count(&self) -> usize {
        if self.sections > 0 { self.sections } else { self.indices.len() }
    }
}

impl Formula for HorizontalSplit {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ensure!(!self.squeeze_axis, "squeeze_axis must be false");
        if self.count() != 1 {
            ports.set_outputs(Ports::numbered("output", self.count())?);
        }
        Ok(())
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let [x] = trace.take();
        let axis = resolve_axis((x.rank() > 1).into(), x.rank())?;
        let (length, sections) = (x.dim(axis), self.sections);
        ensure!(length % sections.max(1) == 0, "{sections} parts cannot share a length of {length} evenly");
        let start = |part: usize| match length.checked_div(sections) {
            Some(share) => part * share,
            None => self.indices.get(part).map_or(length, |&start| start.min(length)),
        };
        Ok((0..self.count())
            .map(|part| x.slice_axis(axis, start(part)..start(part + 1).max(start(part))))
            .collect())
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    let stack = |name, doc, direction| {
        OpDef::family(name, &["data"], doc, move |arrays| Traced(Stack(arrays, direction)))
    };
    let listed = |name, doc, direction| {
        OpDef::family(name, &["data"], doc, move |listed: Listed| Traced(Stack(listed.arrays, direction)))
    };
    let joiners = [
        row::<Concatenate>("_npi_concatenate", &["data"]).taking_any_key(),
        stack("_npi_vstack", "Joins arrays along the first axis; vectors are rows.", Direction::Vertical),
        stack(
            "_npi_column_stack",
            "Joins arrays along the second axis; vectors are columns.",
            Direction::Columns,
        ),
        listed(
            "_npi_hstack",
            "Joins arrays along the second axis, or vectors end to end.",
            Direction::Horizontal,
        ),
        listed("_npi_dstack", "Joins arrays along the third axis.", Direction::Depth),
    ];
    let joiners = joiners.into_iter().map(|row| row.variadic(Some("num_args")));
    joiners.chain([row::<HorizontalSplit>("_npi_hsplit", &["data"])]).collect()
}
