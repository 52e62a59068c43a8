//! Operators that keep the elements in order, under another shape.

use mxrs_core::prelude::*;

use crate::formula::{Formula, Trace, Traced, addressable, at_least, row, stretched};
use crate::reduce::{reduced_axes, without_axes};

/// Gives `x` these lengths, of which one may be unknown.
fn reshaped<'b>(x: Value<'b>, dims: &[Dim], order: &str, wanted: &[i64]) -> Result<Values<'b>> {
    ensure!(order == "C", "order is '{order}', but must be 'C'");
    let (total, known) =
        (x.shape().elements(), addressable(dims.iter().flatten().copied().collect::<Shape>())?);
    let rest = match dims.len() - known.rank() {
        0 => Some(1),
        1 => total.checked_div(known.elements()),
        _ => bail!("only one length can be -1 in {wanted:?}"),
    };
    match rest.filter(|rest| rest * known.elements() == total) {
        Some(rest) => Ok(values![x.reshape(dims.iter().map(|dim| dim.unwrap_or(rest)).collect::<Shape>())]),
        None => bail!("cannot reshape an array of shape {} to {wanted:?}", x.shape()),
    }
}

/// A recurrent layer's weights learn their shapes backwards, through a reshape.
fn relate_sizes(facts: &mut Facts<'_>, newshape: &[i64]) -> Result<()> {
    facts.set_shape(Out(0), PartialShape::from_user(newshape, true)?)?;
    facts.same_size(In(0), Out(0))
}

/// The same elements under another shape.
#[derive(Params)]
struct Reshape {
    /// The new lengths; -1 takes whatever remains.
    newshape: Vec<i64>,
    /// Must be C.
    #[param(default = "C")]
    order: String,
}

impl Formula for Reshape {
    fn relate(&self, facts: &mut Facts<'_>) -> Result<()> {
        relate_sizes(facts, &self.newshape)
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let dims = PartialShape::from_user(&self.newshape, true)?.dims().cloned().unwrap_or_default();
        reshaped(trace.inputs[0], &dims, &self.order, &self.newshape)
    }
}

/// The same elements under another shape, which may be described by codes.
#[derive(Params)]
struct CodedReshape {
    /// The new lengths. -1 takes whatever remains, -2 copies a length, -3 skips an axis of length one, -4
    /// copies all remaining lengths, -5 joins two axes, and -6 splits one into the next two entries.
    newshape: Vec<i64>,
    /// Read both the entries and the input's axes from the right.
    #[param(default = false)]
    reverse: bool,
    /// Must be C.
    #[param(default = "C")]
    order: String,
}

/// `None` if the codes do not fit the lengths.
fn decode(lengths: &[usize], codes: &[i64]) -> Option<Dims> {
    let (mut lengths, mut codes, mut dims) = (lengths.iter().copied(), codes.iter().copied(), Dims::new());
    while let Some(code) = codes.next() {
        match code {
            -1.. => {
                dims.push(usize::try_from(code).ok());
                lengths.next();
            }
            -2 => dims.push(Some(lengths.next()?)),
            -3 if lengths.next()? == 1 => {}
            -4 => dims.extend(lengths.by_ref().map(Some)),
            -5 => dims.push(Some(lengths.next()? * lengths.next()?)),
            -6 => {
                let whole = lengths.next()? as i64;
                let halves = match (codes.next()?, codes.next()?) {
                    (-1, second @ 1..) => [whole / second, second],
                    (first @ 1.., -1) => [first, whole / first],
                    (first @ 0.., second @ 0..) => [first, second],
                    _ => return None,
                };
                halves[0].checked_mul(halves[1]).filter(|&product| product == whole)?;
                dims.extend(halves.map(|half| Some(half as usize)));
            }
            _ => return None,
        }
    }
    Some(dims)
}

impl Formula for CodedReshape {
    fn relate(&self, facts: &mut Facts<'_>) -> Result<()> {
        if self.newshape.iter().all(|&code| code >= -1) {
            relate_sizes(facts, &self.newshape)
        } else {
            Ok(())
        }
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let [x] = trace.take();
        let (mut lengths, mut codes) = (x.shape(), self.newshape.clone());
        if self.reverse {
            lengths.reverse();
            codes.reverse();
        }
        let Some(mut dims) = decode(&lengths, &codes) else {
            bail!("cannot reshape an array of shape {} to {:?}", x.shape(), self.newshape)
        };
        if self.reverse {
            dims.reverse();
        }
        reshaped(x, &dims, &self.order, &self.newshape)
    }
}

/// Removes axes of length one.
#[derive(Params)]
struct Squeeze {
    /// The axes to remove; all of length one when absent.
    axis: Option<Vec<i64>>,
}

impl Formula for Squeeze {
    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let [x] = trace.take();
        let mut axes = reduced_axes(self.axis.as_deref(), x.rank())?;
        if self.axis.is_none() {
            axes.retain(|axis| x.dim(*axis) == 1);
        }
        for &axis in &axes {
            ensure!(x.dim(axis) == 1, "cannot remove axis {axis}, whose length is {}", x.dim(axis));
        }
        Ok(values![without_axes(x, &axes, false)])
    }
}

/// Repeats the array to fill a shape.
#[derive(Params)]
struct BroadcastTo {
    /// The result's shape; -2 keeps the length of the input's matching axis.
    #[param(default = "()")]
    shape: Vec<i64>,
}

impl Formula for BroadcastTo {
    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let [x] = trace.take();
        let length = |(axis, &length): (usize, &i64)| match length {
            -2 => (axis + x.rank()).checked_sub(self.shape.len()).map(|own| x.dim(own)),
            _ => usize::try_from(length).ok(),
        };
        let Some(shape) = self.shape.iter().enumerate().map(length).collect::<Option<Shape>>() else {
            bail!("cannot broadcast {} to {:?}", x.shape(), self.shape)
        };
        Ok(values![stretched(x, &addressable(shape)?)?])
    }
}

#[derive(Params)]
pub(crate) struct Arrays {
    /// How many arrays there are.
    pub(crate) num_args: usize,
}

/// NumPy's `atleast_3d`, which puts the third axis last.
pub(crate) fn with_depth(x: Value<'_>) -> Value<'_> {
    if x.rank() < 3 { at_least(x, 2).expand(2) } else { x }
}

struct AtLeast(Arrays, for<'b> fn(Value<'b>) -> Value<'b>);

impl Formula for AtLeast {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.inputs = Ports::numbered("ary", self.0.num_args)?;
        if self.0.num_args > 1 {
            ports.set_outputs(Ports::numbered("output", self.0.num_args)?);
        }
        Ok(())
    }

    fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
        (0..self.0.num_args).try_for_each(|i| facts.same_dtype([In(i), Out(i)]))
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        Ok(trace.inputs.iter().copied().map(self.1).collect())
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    let raised = |name, doc, raise| {
        OpDef::family(name, &["arys"], doc, move |arrays| Traced(AtLeast(arrays, raise)))
            .variadic(Some("num_args"))
    };
    vec![
        row::<Reshape>("_np_reshape", &["a"]),
        row::<CodedReshape>("_npx_reshape", &["a"]),
        row::<Squeeze>("_np_squeeze", &["a"]),
        row::<BroadcastTo>("_npi_broadcast_to", &["array"]),
        raised("_np_atleast_1d", "Each array, with at least one axis.", |x| at_least(x, 1)),
        raised("_np_atleast_2d", "Each array, with at least two axes.", |x| at_least(x, 2)),
        raised("_np_atleast_3d", "Each array, with at least three axes.", with_depth),
    ]
}
