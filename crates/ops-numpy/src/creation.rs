//! Arrays made from parameters.

use std::f64::consts::TAU;

use mxrs_core::prelude::*;

use crate::dtypes::like_first;
use crate::formula::{Formula, Trace, Traced, addressable, row};

#[derive(Params)]
struct Destination {
    /// The context, such as cpu(0). Only eager calls use it.
    #[param(name = "ctx", default = "")]
    _context: String,
    /// The dtype.
    #[param(default = "float32")]
    dtype: DType,
}

/// Completes a [`Formula`] whose field `destination` has the dtype.
macro_rules! dtype_of_destination {
    () => {
        fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
            facts.set_dtype(Out(0), self.destination.dtype)
        }
    };
}

#[derive(Params)]
struct Shaped {
    /// The shape.
    #[param(default = "()")]
    shape: Vec<i64>,
    #[param(flatten)]
    destination: Destination,
}

#[derive(Clone, Copy)]
enum Pattern {
    Constant(i64),
    Identity,
}

/// A length of -1 comes from the rest of the graph, so this is no [`Formula`].
struct Filled(Shaped, Pattern);

impl Operator for Filled {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.set_dtype(Out(0), self.0.destination.dtype)?;
        facts.set_shape(Out(0), PartialShape::from_user(&self.0.shape, facts.numpy_shape())?)?;
        if matches!(self.1, Pattern::Identity) { facts.set_rank(Out(0), 2) } else { Ok(()) }
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let TensorType { dtype, shape } = call.output();
        Ok(values![match self.1 {
            Pattern::Constant(number) => call.full(number, call.output()),
            Pattern::Identity => call.positions(shape, 0).equal(call.positions(shape, 1)).cast(*dtype),
        }])
    }
}

/// An array of the input's shape that holds one number everywhere.
#[derive(Params)]
struct FullLike {
    /// The number.
    fill_value: Scalar,
    /// Has no effect.
    #[param(name = "ctx", default = "")]
    _context: String,
    /// The dtype; without one, the input's.
    dtype: Option<DType>,
}

impl Operator for FullLike {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.same_shape(facts.all())?;
        match self.dtype {
            Some(dtype) => facts.set_dtype(Out(0), dtype),
            None => like_first(facts),
        }
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        Ok(values![call.scalar(self.fill_value, call.output().dtype).broadcast_to(&call.output().shape)])
    }
}

/// Evenly spaced numbers from `start` up to, but not including, `stop`.
#[derive(Params)]
struct Arange {
    /// The first number; without `stop`, the end of a range that starts at zero.
    start: Number,
    /// The end of the range.
    stop: Option<Number>,
    /// The distance between neighbours.
    #[param(default = 1)]
    step: Number,
    /// Must be 1.
    #[param(default = 1)]
    repeat: usize,
    /// Has no effect.
    #[param(name = "infer_range", default = false)]
    _infer_range: bool,
    #[param(flatten)]
    destination: Destination,
}

impl Formula for Arange {
    dtype_of_destination!();

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        ensure!(self.repeat == 1, "repeat is {}, but must be 1", self.repeat);
        let (start, stop) = self.stop.map_or((Number::Int(0), self.start), |stop| (self.start, stop));
        let span = match (start, stop) {
            (Number::Int(start), Number::Int(stop)) => (i128::from(stop) - i128::from(start)) as f64,
            _ => stop.to_f64() - start.to_f64(),
        };
        let count = (span / self.step.to_f64()).ceil();
        ensure!(count.is_finite(), "start, stop and step must be finite, and step must not be zero");
        let steps = trace.positions(&addressable([count as usize])?, 0).cast(trace.dtype.arithmetic());
        let [start, step] = [start, self.step].map(|term| trace.constant(term, steps.dtype()));
        Ok(values![start + steps * step])
    }
}

/// Powers of `base`, whose exponents are evenly spaced from `start` to `stop`.
#[derive(Params)]
struct Logspace {
    /// The first exponent.
    start: f64,
    /// The end of the exponents' range.
    stop: f64,
    /// How many numbers.
    num: usize,
    /// Whether `stop` is the last exponent.
    #[param(default = true)]
    endpoint: bool,
    /// The base.
    #[param(default = 10)]
    base: f64,
    #[param(flatten)]
    destination: Destination,
}

impl Formula for Logspace {
    dtype_of_destination!();

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let step = (self.stop - self.start) / self.num.saturating_sub(self.endpoint.into()).max(1) as f64;
        let exponents = self.start + step * trace.counting(self.num).cast(DType::F64);
        Ok(values![exponents.filled(self.base).pow(exponents)])
    }
}

/// A matrix with ones on a diagonal, and zeros elsewhere.
#[derive(Params)]
struct Eye {
    /// The number of rows.
    #[param(name = "N")]
    rows: usize,
    /// The number of columns; without it, N.
    #[param(name = "M")]
    columns: Option<usize>,
    /// The diagonal: 0 is the main one, and positive ones lie above it.
    #[param(default = 0)]
    k: i64,
    #[param(flatten)]
    destination: Destination,
}

impl Formula for Eye {
    dtype_of_destination!();

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let shape = addressable([self.rows, self.columns.unwrap_or(self.rows)])?;
        let [row, column] = [0, 1].map(|axis| trace.positions(&shape, axis));
        Ok(values![(column - row).equal(trace.constant(self.k, DType::I64))])
    }
}

/// For each axis of a grid, every point's position along it.
#[derive(Params)]
struct Indices {
    /// The grid's shape.
    dimensions: Vec<usize>,
    /// The dtype.
    #[param(default = "int32")]
    dtype: DType,
    /// The context, such as cpu(0). Only eager calls use it.
    #[param(name = "ctx", default = "")]
    _context: String,
}

impl Formula for Indices {
    fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.set_dtype(Out(0), self.dtype)
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let shape = addressable(&[&[self.dimensions.len()], &self.dimensions[..]].concat()[..])?;
        let plane = |axis| trace.positions(&shape.with(0, 1), axis).cast(trace.dtype);
        let planes: Vec<_> = (1..shape.rank()).map(plane).collect();
        Ok(values![if planes.is_empty() { trace.filled(0, shape)? } else { Value::concat(&planes, 0) }])
    }
}

#[derive(Params)]
struct WindowParams {
    /// The number of points. Less than one gives an empty array.
    #[param(name = "M")]
    points: Option<i64>,
    #[param(flatten)]
    destination: Destination,
}

/// A sum of cosines, with these coefficients.
struct CosineWindow(WindowParams, &'static [f64]);

impl Formula for CosineWindow {
    fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.set_dtype(Out(0), self.0.destination.dtype)
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let Some(points) = self.0.points else { bail!("M must be given") };
        if points <= 1 {
            return Ok(values![trace.filled(1, [usize::from(points == 1)].into())?]);
        }
        let phase = trace.counting(points as usize).cast(DType::F64) * (TAU / (points - 1) as f64);
        let term = |k: usize| self.1[k] * (phase * k as f64).unary(UnaryOp::Cos);
        Ok(values![(1..self.1.len()).fold(phase.filled(self.1[0]), |sum, k| sum + term(k))])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    let filled = |name, doc, pattern| OpDef::family(name, &[], doc, move |params| Filled(params, pattern));
    let window = |name, doc, coefficients: &'static [f64]| {
        OpDef::family(name, &[], doc, move |params| Traced(CosineWindow(params, coefficients)))
    };
    vec![
        filled("_npi_zeros", "An array of zeros.", Pattern::Constant(0)),
        filled("_npi_ones", "An array of ones.", Pattern::Constant(1)),
        filled("_npi_identity", "An identity matrix.", Pattern::Identity),
        OpDef::of::<FullLike>("_npi_full_like", &["a"]),
        row::<Arange>("_npi_arange", &[]),
        row::<Logspace>("_npi_logspace", &[]),
        row::<Eye>("_npi_eye", &[]),
        row::<Indices>("_npi_indices", &[]),
        window("_npi_hanning", "The Hann window.", &[0.5, -0.5]),
        window("_npi_hamming", "The Hamming window.", &[0.54, -0.46]),
        window("_npi_blackman", "The Blackman window.", &[0.42, -0.5, 0.08]),
    ]
}
