//! Norms of vectors and matrices.

use mxrs_core::prelude::*;
use mxrs_ops_linalg::factors;
use mxrs_ops_linalg::matrix::Matrices;

use crate::dtypes::{fractional, real};
use crate::formula::{Formula, Trace, row};
use crate::reduce::without_axes;

const FLATTENED: i64 = -2;
const FROBENIUS: i64 = 1;
const NUCLEAR: i64 = 2;

/// The norm of the vectors along one axis, or of the matrices in two.
#[derive(Params)]
struct Norm {
    /// The order, as in NumPy.
    #[param(default = 2)]
    ord: f64,
    /// One axis or two; without them, the last two, or a vector's only one.
    axis: Option<Vec<i64>>,
    /// Keep the reduced axes, with length one.
    #[param(default = false)]
    keepdims: bool,
    /// In place of `ord`: -2 for the 2-norm of the flattened array, 1 for Frobenius's, 2 for the nuclear.
    #[param(default = -1)]
    flag: i64,
}

/// Squares overflow and underflow in `F32` long before the norm does.
fn euclidean<'b>(x: Value<'b>, axes: &[usize]) -> Value<'b> {
    x.cast(DType::F64).square().sum(axes).sqrt()
}

fn singular_values(x: Value<'_>, [rows, columns]: [usize; 2]) -> Value<'_> {
    let others = (0..x.rank()).filter(|&axis| axis != rows && axis != columns);
    let matrices = x.permute(&Vec::from_iter(others.chain([rows, columns])));
    factors::svd(matrices.transpose_if(matrices.rows() > matrices.columns()))[1]
}

impl Norm {
    fn extreme(&self) -> ReduceOp {
        if self.ord > 0.0 { ReduceOp::Max } else { ReduceOp::Min }
    }

    fn of_vectors<'b>(&self, x: Value<'b>, axes: &[usize]) -> Value<'b> {
        match self.ord {
            0.0 => x.not_equal(0.0).sum(axes),
            1.0 => x.abs().sum(axes),
            2.0 => euclidean(x, axes),
            ord if ord.is_infinite() => x.abs().reduce(self.extreme(), axes),
            ord => x.cast(DType::F64).abs().pow(ord).sum(axes).pow(ord.recip()),
        }
    }

    fn of_matrices<'b>(&self, x: Value<'b>, [rows, columns]: [usize; 2]) -> Result<Value<'b>> {
        let spectrum = |op| singular_values(x, [rows, columns]).reduce(op, &[x.rank() - 2]);
        Ok(match (self.flag, self.ord.abs()) {
            (FROBENIUS, _) => euclidean(x, &[rows, columns]),
            (NUCLEAR, _) => spectrum(ReduceOp::Sum),
            (_, 2.0) => spectrum(self.extreme()),
            (_, 1.0) => x.abs().sum(&[rows]).reduce(self.extreme(), &[columns]),
            (_, f64::INFINITY) => x.abs().sum(&[columns]).reduce(self.extreme(), &[rows]),
            _ => bail!("matrices have no norm of order {}", self.ord),
        })
    }
}

impl Formula for Norm {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ensure!(
            (FLATTENED..=NUCLEAR).contains(&self.flag),
            "flag is {}, but must be from -2 to 2",
            self.flag
        );
        ports.set_outputs(["output0"]);
        Ok(())
    }

    fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
        fractional(facts)
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let x = real(trace.inputs[0], trace.dtype);
        let axes = match &self.axis {
            _ if self.flag == FLATTENED => (0..x.rank()).collect(),
            Some(axes) => resolve_axes(axes, x.rank())?,
            None => (x.rank().saturating_sub(2)..x.rank()).collect(),
        };
        let norm = match axes[..] {
            _ if self.flag == FLATTENED || x.shape().elements() == 0 => euclidean(x, &axes),
            [_] if self.flag != NUCLEAR => self.of_vectors(x, &axes),
            [rows, columns] => self.of_matrices(x, [rows, columns])?,
            _ => bail!("there is no such norm along {} axes", axes.len()),
        };
        let shape = axes.iter().fold(x.shape(), |shape, &axis| shape.with(axis, 1));
        Ok(values![without_axes(norm.reshape(shape), &axes, self.keepdims)])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![row::<Norm>("_npi_norm", &["data"])]
}
