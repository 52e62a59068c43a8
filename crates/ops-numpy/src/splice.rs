//! Inserting and deleting slices.

use std::sync::Arc;

use mxrs_core::Op;
use mxrs_core::prelude::*;
use mxrs_runtime::{Arrays, Interpreter, NDArray, NodeState, autograd, call, interpreted};

use crate::dtypes::like_first;
use crate::formula::{Formula, Trace, Traced, addressable, along_or_flat, at_least, stretched};
use crate::search::{integers, positions_beside, shape_of};

#[derive(Params)]
struct Places {
    /// The start of a slice of positions.
    start: Option<i64>,
    /// The slice's end.
    stop: Option<i64>,
    /// The slice's step.
    step: Option<i64>,
    /// A single position.
    int_ind: Option<i64>,
    /// The axis; without one, the array is flattened first.
    axis: Option<i64>,
}

impl Places {
    /// The slice's positions, by Python's rules.
    fn slice(&self, length: usize) -> Result<Span> {
        let (length, step) = (length as i64, self.step.unwrap_or(1));
        ensure!(step != 0, "step must not be zero");
        let (lowest, highest) = if step > 0 { (0, length) } else { (-1, length - 1) };
        let bounded = |bound: i64| (if bound < 0 { bound + length } else { bound }).clamp(lowest, highest);
        let (first, last) = if step > 0 { (lowest, highest) } else { (highest, lowest) };
        let (start, stop) = (self.start.map_or(first, bounded), self.stop.map_or(last, bounded));
        let count = (((stop - start) * step.signum()).max(0) as u64).div_ceil(step.unsigned_abs());
        Ok(Span { start: start.max(0) as usize, length: count as usize, step: step as isize })
    }
}

/// A position that may count from the end, and must lie below `limit`.
fn resolve(position: i64, length: usize, limit: usize) -> Result<usize> {
    let resolved = usize::try_from(if position < 0 { position + length as i64 } else { position });
    resolved.ok().filter(|&resolved| resolved < limit).ok_or_else(|| {
        Error::new(format!("index {position} is out of bounds for an axis of length {length}"))
    })
}

#[derive(Params)]
struct InsertParams {
    /// A number to insert, in place of the input `values`.
    val: Option<Number>,
    #[param(flatten)]
    places: Places,
}

/// Where the positions come from.
#[derive(Clone, Copy)]
enum Source {
    Integer,
    Slice,
    Array,
}

struct Insert(InsertParams, Source);

/// For each place of the result, its position among the `length` old slices followed by the new ones.
fn merged_order(positions: Value<'_>, length: usize) -> Value<'_> {
    let result = TensorType::new(DType::I64, [length + positions.dim(0)]);
    positions.builder().host(&[positions], &[result], move |host| {
        let places = host.input::<i64>(0).iter().map(|&position| resolve(position, length, length + 1));
        let places = places.collect::<Result<Vec<_>>>()?;
        let order = host.output::<i64>(0);
        order.iter_mut().zip(0..).for_each(|(slot, source)| *slot = source);
        order.sort_by_key(|&source| match (source as usize).checked_sub(length) {
            Some(new) => (places[new], false),
            None => (source as usize, true),
        });
        Ok(())
    })[0]
}

impl Formula for Insert {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.drop_input_if(self.0.val.is_some(), "values");
        Ok(())
    }

    fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
        like_first(facts)
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let InsertParams { val, places } = &self.0;
        let (x, axis) = along_or_flat(trace.inputs[0], places.axis)?;
        let (length, integer) = (x.dim(axis), |number: i64| trace.constant(number, DType::I64));
        let positions = match (self.1, places.int_ind) {
            (Source::Integer, None) => bail!("int_ind must be given"),
            (Source::Integer, Some(position)) => integer(resolve(position, length, length + 1)? as i64),
            (Source::Slice, _) => {
                let span = places.slice(length)?;
                trace.counting(span.length) * integer(span.step as i64) + integer(span.start as i64)
            }
            (Source::Array, _) => trace.inputs[trace.inputs.len() - 1].cast(DType::I64),
        };
        ensure!(positions.rank() <= 1, "obj has shape {}, but must have at most one axis", positions.shape());

        let new =
            val.map_or_else(|| trace.inputs[1].cast(x.dtype()), |number| trace.constant(number, x.dtype()));
        let mut new = at_least(new, x.rank());
        // As in NumPy, the first axis of the values lists what goes to a lone position.
        if positions.rank() == 0 {
            new = new.move_axis(0, axis);
        }
        let count = if positions.shape().elements() == 1 { new.dim(axis) } else { positions.dim(0) };
        let new = stretched(new, &addressable(x.shape().with(axis, count))?)?;
        let order = merged_order(positions.broadcast_to(&[count].into()), length);
        Ok(values![Value::concat(&[x, new], axis).take(axis, order)])
    }
}

/// Removes slices along an axis: at a position, at a slice of positions, or at those in `obj`. Of the last,
/// any that are negative or too large are ignored.
#[derive(Params)]
struct Delete {
    #[param(flatten)]
    places: Places,
}

impl Delete {
    /// `None` if the positions are an input.
    fn fixed_positions(&self, length: usize) -> Result<Option<Span>> {
        match (self.places.step, self.places.int_ind) {
            (Some(_), _) => self.places.slice(length).map(Some),
            (None, Some(position)) => resolve(position, length, length).map(|at| Some((at..at + 1).into())),
            (None, None) => Ok(None),
        }
    }
}

impl Interpreter for Delete {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.drop_input_if(self.places.step.is_some() || self.places.int_ind.is_some(), "obj");
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        like_first(facts)?;
        let Some(mut dims) = facts.dims(In(0)) else { return Ok(()) };
        if self.places.axis.is_none() {
            dims = Dims::from_elem(dims.iter().copied().product(), 1);
        }
        let axis = resolve_axis(self.places.axis.unwrap_or(0), dims.len())?;
        if let Some(length) = dims[axis] {
            dims[axis] = self.fixed_positions(length)?.map(|removed| length - removed.length);
        }
        facts.set_shape(Out(0), dims)
    }

    fn run(&self, _op: &Op, inputs: &[Arc<NDArray>], _state: &NodeState) -> Result<Arrays> {
        let whole = shape_of(&inputs[0])?;
        let shape = if self.places.axis.is_some() { whole } else { [whole.elements()].into() };
        let axis = resolve_axis(self.places.axis.unwrap_or(0), shape.rank())?;
        let (length, fixed) = (shape[axis], self.fixed_positions(shape[axis])?);
        let mut listed = inputs.get(1).map(|positions| integers(positions)).transpose()?.unwrap_or_default();
        listed.retain(|position| (0..length as i64).contains(position));
        listed.sort_unstable();
        listed.dedup();
        let taken = if shape.elements() == 0 {
            // An empty array's axis may be far too long to list.
            inputs[0].reshape(shape.with(axis, length - fixed.map_or(listed.len(), |span| span.length)))?
        } else {
            let spanned =
                |span: Span| (0..span.length as i64).map(move |i| span.start as i64 + i * span.step as i64);
            let mut is_kept = vec![true; length];
            fixed
                .into_iter()
                .flat_map(spanned)
                .chain(listed)
                .for_each(|position| is_kept[position as usize] = false);
            let kept: Vec<i64> = (0..length as i64).filter(|&position| is_kept[position as usize]).collect();
            let operands = [inputs[0].reshape(shape)?, positions_beside(&inputs[0], &kept, [kept.len()])?];
            call("take", &operands, &[("axis", &axis.to_string())])?
        };
        autograd::tie(&inputs[1..], [taken].into_iter().collect())
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    let insert = |name, inputs, doc, source| {
        OpDef::family(name, inputs, doc, move |params| Traced(Insert(params, source)))
    };
    vec![
        insert(
            "_npi_insert_scalar",
            &["arr", "values"],
            "Inserts slices before one position.",
            Source::Integer,
        ),
        insert(
            "_npi_insert_slice",
            &["arr", "values"],
            "Inserts slices before a slice of positions.",
            Source::Slice,
        ),
        insert(
            "_npi_insert_tensor",
            &["arr", "values", "obj"],
            "Inserts slices before the positions in obj.",
            Source::Array,
        ),
        interpreted::<Delete>("_npi_delete", &["arr", "obj"]),
    ]
}
