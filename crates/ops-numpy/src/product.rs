//! Matrix and tensor products.

use mxrs_core::prelude::*;
use mxrs_ops_linalg::matrix::{Matrices, with_tail};

use crate::dtypes::promoted;
use crate::formula::{Formula, Trace, addressable, common_shape, row};

/// Multiplies batches of matrices, of any dtype.
pub(crate) fn multiply<'b>(a: Value<'b>, b: Value<'b>) -> Result<Value<'b>> {
    let shape = addressable(with_tail(&a.shape(), 1, &[b.columns()]))?;
    if a.columns() == 1 {
        return Ok(a * b);
    }
    if a.dtype().is_float() {
        return Ok(a.matmul(b));
    }
    let (rank, [wide_a, wide_b]) = (a.rank(), [a, b].map(|x| x.cast(DType::I64)));
    Ok((wide_a.expand(rank) * wide_b.expand(rank - 2)).sum(&[rank - 1]).reshape(shape).cast(a.dtype()))
}

fn mismatch(a: Value<'_>, b: Value<'_>) -> Error {
    Error::new(format!("cannot multiply shapes {} and {}", a.shape(), b.shape()))
}

/// Sums products over pairs of axes. The result has the other axes of the first input, then of the second.
fn contract<'b>(trace: &Trace<'b, '_>, a_axes: &[usize], b_axes: &[usize]) -> Result<Value<'b>> {
    let [a, b] = trace.take().map(|x| x.cast(trace.dtype));
    if !a_axes.iter().map(|&axis| a.dim(axis)).eq(b_axes.iter().map(|&axis| b.dim(axis))) {
        return Err(mismatch(a, b));
    }
    let others =
        |x: Value<'b>, axes: &[usize]| Vec::from_iter((0..x.rank()).filter(|axis| !axes.contains(axis)));
    let (rows, columns) = (others(a, a_axes), others(b, b_axes));
    let lengths = rows.iter().map(|&axis| a.dim(axis)).chain(columns.iter().map(|&axis| b.dim(axis)));
    let shape = addressable(lengths.collect::<Shape>())?;
    let left = a.permute(&[&rows, a_axes].concat()).as_matrix(rows.len());
    let right = b.permute(&[b_axes, &columns].concat()).as_matrix(b_axes.len());
    Ok(multiply(left, right)?.reshape(shape))
}

fn dot<'b>(trace: &Trace<'b, '_>) -> Result<Value<'b>> {
    match trace.take().map(Value::rank) {
        [0, _] | [_, 0] => contract(trace, &[], &[]),
        [a, b] => contract(trace, &[a - 1], &[b.saturating_sub(2)]),
    }
}

/// The axes that are summed over have one length.
fn relate_axes(facts: &mut Facts<'_>, a_axes: &[i64], b_axes: &[i64]) -> Result<()> {
    let (Some(a @ 1..), Some(b @ 1..)) = (facts.rank(In(0)), facts.rank(In(1))) else { return Ok(()) };
    let mut pairs = resolve_axes(a_axes, a)?.into_iter().zip(resolve_axes(b_axes, b)?);
    pairs.try_for_each(|(left, right)| facts.same_dim((In(0), left), (In(1), right)))
}

fn relate_inner_axes(facts: &mut Facts<'_>) -> Result<()> {
    relate_axes(facts, &[-1], &[if facts.rank(In(1)) == Some(1) { -1 } else { -2 }])
}

/// Sums products over the last axis of a, and the last but one of b.
#[derive(Params)]
struct Dot {}

impl Formula for Dot {
    fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
        promoted(facts)
    }

    fn relate(&self, facts: &mut Facts<'_>) -> Result<()> {
        relate_inner_axes(facts)
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        Ok(values![dot(trace)?])
    }
}

/// Multiplies the matrices in the last two axes. Earlier axes broadcast, and a vector is one row or column.
#[derive(Params)]
struct Matmul {}

impl Formula for Matmul {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.set_outputs(["out"]);
        Ok(())
    }

    fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
        promoted(facts)
    }

    fn relate(&self, facts: &mut Facts<'_>) -> Result<()> {
        relate_inner_axes(facts)
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let [a, b] = trace.take().map(|x| x.cast(trace.dtype));
        if a.rank() == 0 || b.rank() == 0 {
            return Err(mismatch(a, b));
        }
        // With one matrix on the right, the whole batch is one product.
        if a.rank() == 1 || b.rank() <= 2 {
            return Ok(values![dot(trace)?]);
        }
        if a.columns() != b.rows() {
            return Err(mismatch(a, b));
        }
        let batch = common_shape([a, b].map(|x| with_tail(&x.shape(), 2, &[])))?;
        let [a, b] = [a, b].map(|x| x.broadcast_to(&with_tail(&batch, 0, &[x.rows(), x.columns()])));
        Ok(values![multiply(a, b)?])
    }
}

/// Sums products over pairs of axes.
#[derive(Params)]
struct Tensordot {
    /// The axes of a.
    a_axes_summed: Vec<i64>,
    /// For each, the axis of b.
    b_axes_summed: Vec<i64>,
}

/// As in MXNet, a lone number scales the other input, whatever the axes.
fn has_lone_number(trace: &Trace<'_, '_>) -> bool {
    trace.inputs.iter().any(|x| x.rank() == 0)
}

impl Formula for Tensordot {
    fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
        promoted(facts)
    }

    fn relate(&self, facts: &mut Facts<'_>) -> Result<()> {
        relate_axes(facts, &self.a_axes_summed, &self.b_axes_summed)
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        if has_lone_number(trace) {
            return Ok(values![contract(trace, &[], &[])?]);
        }
        let [a, b] = trace.take().map(Value::rank);
        Ok(values![contract(
            trace,
            &resolve_axes(&self.a_axes_summed, a)?,
            &resolve_axes(&self.b_axes_summed, b)?
        )?])
    }
}

/// Sums products over the last axes of a and the first of b.
#[derive(Params)]
struct TensordotOfCount {
    /// How many axes.
    axes: usize,
}

impl Formula for TensordotOfCount {
    fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
        promoted(facts)
    }

    fn relate(&self, facts: &mut Facts<'_>) -> Result<()> {
        // Too many axes are refused once the shapes are known.
        let count = self.axes.min(facts.rank(In(0)).unwrap_or(0)) as i64;
        relate_axes(facts, &Vec::from_iter(-count..0), &Vec::from_iter(0..count))
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let ([a, b], count) =
            (trace.take().map(Value::rank), if has_lone_number(trace) { 0 } else { self.axes });
        ensure!(count <= a.min(b), "axes is {count}, but the inputs have {a} and {b} axes");
        Ok(values![contract(trace, &Vec::from_iter(a - count..a), &Vec::from_iter(0..count))?])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        row::<Dot>("_np_dot", &["a", "b"]),
        row::<Matmul>("_npi_matmul", &["a", "b"]),
        row::<Tensordot>("_npi_tensordot", &["a", "b"]),
        row::<TensordotOfCount>("_npi_tensordot_int_axes", &["a", "b"]),
    ]
}
