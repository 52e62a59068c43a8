//! Arrays made from parameters alone.

use mxrs_core::prelude::*;

/// Reads the `shape` parameter of an operator without inputs. What it leaves unknown comes from `out=`, or
/// from the rest of the graph.
fn infer_from_shape(facts: &mut Facts<'_>, shape: Option<&[i64]>) -> Result<()> {
    let Some(shape) = shape else { return Ok(()) };
    facts.set_shape(Out(0), PartialShape::from_user(shape, facts.numpy_shape())?)
}

#[derive(Params)]
struct Filled {
    /// The shape.
    shape: Option<Vec<i64>>,
    /// The context, such as cpu(0). Only eager calls use it.
    #[param(name = "ctx", default = "")]
    _context: String,
    /// The dtype.
    #[param(default = "float32")]
    dtype: DType,
}

struct Constant(Filled, i64);

impl Filled {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.set_dtype(Out(0), self.dtype)?;
        infer_from_shape(facts, self.shape.as_deref())
    }
}

impl Operator for Constant {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        self.0.infer(facts)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        Ok(values![call.full(self.1, call.output())])
    }
}

/// An array of zeros, whose dtype may come from `out` or from the rest of the graph.
#[derive(Params)]
struct UntypedZeros {
    /// The shape.
    shape: Option<Vec<i64>>,
    /// The context, such as cpu(0). Only eager calls use it.
    #[param(name = "ctx", default = "")]
    _context: String,
    /// The dtype's code in the C API, or -1.
    #[param(default = -1)]
    dtype: i64,
}

impl Operator for UntypedZeros {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        if self.dtype != -1 {
            let code =
                self.dtype.try_into().map_err(|_| Error::new(format!("{} is no dtype", self.dtype)))?;
            facts.set_dtype(Out(0), DType::from_code(code)?)?;
        }
        infer_from_shape(facts, self.shape.as_deref())
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        Ok(values![call.full(0, call.output())])
    }
}

/// An array that holds one number everywhere.
#[derive(Params)]
struct Full {
    #[param(flatten)]
    array: Filled,
    /// The number.
    value: Scalar,
}

impl Operator for Full {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        self.array.infer(facts)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        Ok(values![call.scalar(self.value, self.array.dtype).broadcast_to(&call.output().shape)])
    }
}

/// Fills `out` with one number.
#[derive(Params)]
struct SetValue {
    /// The number.
    src: Scalar,
}

impl Operator for SetValue {
    fn infer(&self, _facts: &mut Facts<'_>) -> Result<()> {
        Ok(())
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        Ok(values![call.scalar(self.src, call.output().dtype).broadcast_to(&call.output().shape)])
    }
}

/// Fills the output with `start`, `start + step` and so on, each `repeat` times. Both come in the output's
/// arithmetic type: as in NumPy, a range of integers drops their fractions first.
fn progression<'b>(call: &Call<'b, '_>, [start, step]: [Value<'b>; 2], repeat: usize) -> Values<'b> {
    let TensorType { dtype, shape } = call.output();
    let positions = call.positions(&[shape.elements()].into(), 0);
    let steps = if repeat > 1 { positions / repeat as f64 } else { positions };
    values![(start + steps.cast(step.dtype()) * step).cast(*dtype).reshape(shape.clone())]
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
    /// How often each number appears.
    #[param(default = 1)]
    repeat: usize,
    /// Without `stop`, take the length from the rest of the graph.
    #[param(default = false)]
    infer_range: bool,
    /// The context, such as cpu(0). Only eager calls use it.
    #[param(name = "ctx", default = "")]
    _context: String,
    /// The dtype.
    #[param(default = "float32")]
    dtype: DType,
}

impl Arange {
    fn range(&self) -> (Number, Option<Number>) {
        match self.stop {
            None if !self.infer_range => (Number::Int(0), Some(self.start)),
            stop => (self.start, stop),
        }
    }
}

impl Operator for Arange {
    fn configure(&self, _ports: &mut Ports) -> Result<()> {
        ensure!(self.step.to_f64() != 0.0, "step must not be zero");
        ensure!(self.repeat > 0, "repeat must be positive");
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.set_dtype(Out(0), self.dtype)?;
        let (start, Some(stop)) = self.range() else { return facts.set_rank(Out(0), 1) };
        let span = match (start, stop) {
            (Number::Int(start), Number::Int(stop)) => (i128::from(stop) - i128::from(start)) as f64,
            _ => stop.to_f64() - start.to_f64(),
        };
        let count = (span / self.step.to_f64()).ceil();
        ensure!(
            count >= 0.0,
            "steps of {} never lead from {} to {}",
            self.step.to_f64(),
            start.to_f64(),
            stop.to_f64()
        );
        facts.set_shape(Out(0), [Some((count as usize).saturating_mul(self.repeat))])
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let terms = [self.range().0, self.step].map(|term| call.constant(term, self.dtype.arithmetic()));
        Ok(progression(call, terms, self.repeat))
    }
}

/// Evenly spaced numbers, one for each element of the input or of one of its axes.
#[derive(Params)]
struct ArangeLike {
    /// The first number.
    #[param(default = 0)]
    start: Scalar,
    /// The distance between neighbours.
    #[param(default = 1)]
    step: Scalar,
    /// How often each number appears.
    #[param(default = 1)]
    repeat: usize,
    /// Has no effect.
    #[param(name = "ctx", default = "")]
    _context: String,
    /// The axis whose length the result has; without one, it has the input's shape.
    axis: Option<i64>,
}

impl Operator for ArangeLike {
    fn configure(&self, _ports: &mut Ports) -> Result<()> {
        ensure!(self.repeat > 0, "repeat must be positive");
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        match (self.axis, facts.dims(In(0))) {
            (None, _) => facts.same_shape(facts.all()),
            (Some(axis), Some(dims)) => facts.set_shape(Out(0), [dims[resolve_axis(axis, dims.len())?]]),
            (Some(_), None) => Ok(()),
        }
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let terms = [self.start, self.step].map(|term| call.scalar(term, call.output().dtype.arithmetic()));
        Ok(progression(call, terms, self.repeat))
    }
}

/// A given number of evenly spaced numbers from `start` to `stop`.
#[derive(Params)]
struct Linspace {
    /// The first number.
    start: Scalar,
    /// The end of the range.
    stop: Scalar,
    /// How many numbers.
    num: usize,
    /// Whether `stop` is the last of them.
    #[param(default = true)]
    endpoint: bool,
    /// The context, such as cpu(0). Only eager calls use it.
    #[param(name = "ctx", default = "")]
    _context: String,
    /// The dtype.
    #[param(default = "float32")]
    dtype: DType,
}

impl Operator for Linspace {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.set_dtype(Out(0), self.dtype)?;
        facts.set_shape(Out(0), [Some(self.num)])
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [start, stop] = [self.start, self.stop].map(|bound| call.scalar(bound, DType::F64));
        let step = (stop - start) / (self.num - usize::from(self.endpoint)).max(1) as f64;
        Ok(values![
            (start + step * call.positions(&call.output().shape, 0).cast(DType::F64)).cast(self.dtype)
        ])
    }
}

/// A matrix with ones on a diagonal, and zeros elsewhere.
#[derive(Params)]
struct Eye {
    /// The number of rows.
    #[param(name = "N")]
    rows: usize,
    /// The number of columns; 0 means N.
    #[param(name = "M", default = 0)]
    columns: usize,
    /// The diagonal: 0 is the main one, and positive ones lie above it.
    #[param(default = 0)]
    k: i64,
    /// The context, such as cpu(0). Only eager calls use it.
    #[param(name = "ctx", default = "")]
    _context: String,
    /// The dtype.
    #[param(default = "float32")]
    dtype: DType,
}

impl Operator for Eye {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.set_dtype(Out(0), self.dtype)?;
        facts.set_shape(
            Out(0),
            [Some(self.rows), Some(if self.columns == 0 { self.rows } else { self.columns })],
        )
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [row, column] = [0, 1].map(|axis| call.positions(&call.output().shape, axis));
        Ok(values![(column - row).equal(call.constant(self.k, DType::I64)).cast(self.dtype)])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        OpDef::family("_zeros", &[], "An array of zeros.", |params| Constant(params, 0)),
        OpDef::family("_ones", &[], "An array of ones.", |params| Constant(params, 1)),
        OpDef::of::<Full>("_full", &[]),
        OpDef::of::<SetValue>("_set_value", &[]),
        OpDef::of::<Arange>("_arange", &[]),
        OpDef::of::<ArangeLike>("_contrib_arange_like", &["data"]),
        OpDef::of::<Linspace>("_linspace", &[]),
        OpDef::of::<UntypedZeros>("_zeros_without_dtype", &[]),
        OpDef::of::<Eye>("_eye", &[]),
    ]
}
