//! Spreads, weighted averages and percentiles.

use mxrs_core::prelude::*;

use crate::dtypes::{fractional, real};
use crate::formula::{Formula, Trace, Traced, addressable, row};
use crate::reduce::{count, reduced_axes, without_axes};

#[derive(Params)]
struct SpreadParams {
    /// The axes to reduce; all of them when absent.
    axis: Option<Vec<i64>>,
    /// The result's dtype.
    dtype: Option<DType>,
    /// The sum of squares is divided by the number of elements, less this.
    #[param(default = 0)]
    ddof: i64,
    /// Keep the reduced axes, with length one.
    #[param(default = false)]
    keepdims: bool,
}

struct Spread {
    params: SpreadParams,
    takes_root: bool,
}

impl Formula for Spread {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.set_outputs([if self.takes_root { "std" } else { "var" }]);
        Ok(())
    }

    fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
        match self.params.dtype {
            Some(dtype) => facts.set_dtype(Out(0), dtype),
            None => fractional(facts),
        }
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let x = real(trace.inputs[0], trace.dtype);
        let axes = reduced_axes(self.params.axis.as_deref(), x.rank())?;
        let freedom = (count(x, &axes) as f64 - self.params.ddof as f64).max(0.0);
        let variance = (x - x.mean(&axes)).square().sum(&axes) / freedom;
        let spread = if self.takes_root { variance.sqrt() } else { variance };
        Ok(values![without_axes(spread, &axes, self.params.keepdims)])
    }
}

/// The weighted mean along some axes. The weights have the input's shape, or are a vector along the one axis.
#[derive(Params)]
struct Average {
    /// The axes to reduce; all of them when absent.
    axis: Option<Vec<i64>>,
    /// Also give the sum of the weights.
    #[param(default = false)]
    returned: bool,
    /// Whether there are weights.
    #[param(default = true)]
    weighted: bool,
}

impl Formula for Average {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.drop_input_if(!self.weighted, "weights");
        ports.set_outputs(Ports::numbered("output", 2)?);
        ports.visible_outputs = 1 + usize::from(self.returned);
        Ok(())
    }

    fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
        fractional(facts)
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let x = trace.inputs[0].cast(trace.dtype.arithmetic());
        let axes = reduced_axes(self.axis.as_deref(), x.rank())?;
        let reduced = |x| without_axes(x, &axes, false);
        let Some(weights) = trace.inputs.get(1).map(|weights| weights.cast(x.dtype())) else {
            return Ok(values![reduced(x.mean(&axes)), trace.constant(count(x, &axes) as f64, x.dtype())]);
        };
        let (weights, total) = match axes[..] {
            _ if weights.shape() == x.shape() => (weights, reduced(weights.sum(&axes))),
            [axis] if *weights.shape() == [x.dim(axis)] => {
                (weights.along(axis, x.rank()), weights.sum(&[0]).reshape([]))
            }
            _ => bail!("weights of shape {} do not fit shape {} along {axes:?}", weights.shape(), x.shape()),
        };
        Ok(values![reduced((x * weights).sum(&axes)) / total, total])
    }
}

#[derive(Choice, Clone, Copy)]
enum Interpolation {
    Linear,
    Lower,
    Higher,
    Midpoint,
    Nearest,
}

/// Percentiles along some axes. The result has the axis of `q`, if any, and then those that are left.
#[derive(Params)]
struct Percentile {
    /// The axes to reduce; all of them when absent.
    axis: Option<Vec<i64>>,
    /// What to give between two elements.
    #[param(default = "linear")]
    interpolation: Interpolation,
    /// Keep the reduced axes, with length one.
    #[param(default = false)]
    keepdims: bool,
    /// The percentage, in place of the input `q`.
    q_scalar: Option<f64>,
}

impl Formula for Percentile {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.drop_input_if(self.q_scalar.is_some(), "q");
        Ok(())
    }

    fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
        let Some(dtype) = facts.dtype(In(0)) else { return Ok(()) };
        facts.set_dtype(Out(0), if dtype == DType::F64 { dtype } else { DType::F32 })
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let x = trace.inputs[0].cast(trace.dtype);
        let axes = reduced_axes(self.axis.as_deref(), x.rank())?;
        let length = count(x, &axes);
        ensure!(length > 0, "an array of shape {} has no percentile along {axes:?}", x.shape());
        let q = self.q_scalar.map_or_else(|| trace.inputs[1], |q| trace.constant(q, DType::F64));
        let q = q.cast(DType::F64).stop_gradient();
        let left = without_axes(x.sum(&axes), &axes, self.keepdims).shape();
        let shape = addressable(&[&q.shape()[..], &left[..]].concat()[..])?;

        let order: PerAxis<usize> =
            (0..x.rank()).filter(|axis| !axes.contains(axis)).chain(axes.clone()).collect();
        let lines = x.permute(&order).as_matrix(x.rank() - axes.len());
        let sorted = lines.gather(1, lines.arg_sort(1, false, length));
        let is_valid = q.greater_equal(0.0) * q.less_equal(100.0);
        let q = q.checked(is_valid, ErrorKind::Mxnet, "percentiles must be from 0 to 100");
        let place = (q / 100.0 * (length - 1) as f64).along(1, 2);
        let at = |rounding| sorted.gather(1, place.unary(rounding).cast(DType::I64));
        let (below, above) = (at(UnaryOp::Floor), at(UnaryOp::Ceil));
        let result = match self.interpolation {
            Interpolation::Lower => below,
            Interpolation::Higher => above,
            Interpolation::Nearest => at(UnaryOp::Round),
            Interpolation::Midpoint => (below + above) * 0.5,
            Interpolation::Linear => {
                let share = (place - place.unary(UnaryOp::Floor)).cast(x.dtype());
                share.select(below * (1.0 - share) + above * share, below)
            }
        };
        // NaN sorts last.
        let last = sorted.slice_axis(1, length - 1..length);
        Ok(values![last.equal(last).select(result, f64::NAN).transpose().reshape(shape)])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    let spread = |name, doc, takes_root| {
        OpDef::family(name, &["a"], doc, move |params| Traced(Spread { params, takes_root }))
    };
    vec![
        spread("_npi_var", "The variance along some axes.", false),
        spread("_npi_std", "The standard deviation along some axes.", true),
        row::<Average>("_npi_average", &["a", "weights"]),
        row::<Percentile>("_npi_percentile", &["a", "q"]),
    ]
}
