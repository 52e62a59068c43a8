//! Linear systems, inverses and decompositions.

use mxrs_core::prelude::*;
use mxrs_ops_linalg::factors::{self, Singular};
use mxrs_ops_linalg::matrix::{Matrices, with_tail};

use crate::dtypes::precise;
use crate::formula::{Formula, Trace, Traced, plain, row, stretched};

/// The first input, as matrices in the result's precision.
fn matrices<'b>(trace: &Trace<'b, '_>) -> Result<Value<'b>> {
    let [a] = trace.take();
    ensure!(a.rank() >= 2, "the input has shape {}, but needs at least 2 axes", a.shape());
    Ok(a.cast(trace.dtype.arithmetic()))
}

fn square_matrices<'b>(trace: &Trace<'b, '_>) -> Result<Value<'b>> {
    let a = matrices(trace)?;
    ensure!(a.rows() == a.columns(), "the input has shape {}, but must hold square matrices", a.shape());
    Ok(a)
}

fn solve<'b>(trace: &Trace<'b, '_>) -> Result<Value<'b>> {
    let (a, given) = (square_matrices(trace)?, trace.inputs[1]);
    let b = if given.rank() + 1 == a.rank() { given.expand(given.rank()) } else { given };
    let fits = b.rank() == a.rank() && b.shape()[..b.rank() - 1] == a.shape()[..a.rank() - 1];
    ensure!(fits, "cannot solve a system of shape {} for shape {}", a.shape(), given.shape());
    Ok(factors::solve_general(a, b.cast(a.dtype())).reshape(given.shape()))
}

/// The inverse with respect to `tensordot` over `ind` axes.
#[derive(Params)]
struct TensorInverse {
    /// How many leading axes make the rows.
    #[param(default = 2)]
    ind: usize,
}

impl Formula for TensorInverse {
    fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
        precise(facts)
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let (a, ind) = (trace.inputs[0].cast(trace.dtype.arithmetic()), self.ind);
        ensure!((1..=a.rank()).contains(&ind), "ind is {ind}, but must be from 1 to {}", a.rank());
        let (matrix, mut shape) = (a.as_matrix(ind), a.shape());
        ensure!(matrix.rows() == matrix.columns(), "shape {shape} is not square when split at axis {ind}");
        shape.rotate_left(ind);
        Ok(values![factors::inverse(matrix, Singular::Fails).reshape(shape)])
    }
}

/// Solves `tensordot(a, x, x.ndim) = b`.
#[derive(Params)]
struct TensorSolve {
    /// Axes of a to move to the end first.
    #[param(default = "()")]
    a_axes: Vec<i64>,
}

impl Formula for TensorSolve {
    fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
        precise(facts)
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let [a, b] = trace.take().map(|x| x.cast(trace.dtype.arithmetic()));
        let moved = resolve_axes(&self.a_axes, a.rank())?;
        let a = a.permute(&Vec::from_iter(
            (0..a.rank()).filter(|axis| !moved.contains(axis)).chain(moved.clone()),
        ));
        // NumPy's own rule, which takes a slice from a negative position.
        let first = if a.rank() > b.rank() { b.rank() } else { (b.rank() - a.rank()).min(a.rank()) };
        let shape = Shape::from(&a.shape()[first..]);
        let order = shape.elements();
        let fits = order.checked_mul(order) == Some(a.shape().elements()) && order == b.shape().elements();
        ensure!(fits, "cannot solve a system of shape {} for shape {}", a.shape(), b.shape());
        Ok(values![factors::solve_general(a.reshape([order; 2]), b.reshape([order, 1])).reshape(shape)])
    }
}

/// Gives the U, the descending S and the V of `A = U diag(S) V`. A has no more rows than columns.
#[derive(Params)]
struct Svd {}

impl Formula for Svd {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.set_outputs(Ports::numbered("output", 3)?);
        Ok(())
    }

    fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
        precise(facts)
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let a = matrices(trace)?;
        ensure!(
            a.rows() <= a.columns(),
            "input 'A' has shape {}, but may have no more rows than columns",
            a.shape()
        );
        Ok(factors::svd(a).into())
    }
}

fn pseudo_inverse<'b>(a: Value<'b>, cutoff: Value<'b>) -> Result<Value<'b>> {
    let batch = with_tail(&a.shape(), 2, &[]);
    let cutoff = stretched(cutoff.cast(DType::F64), &batch)?.expand(batch.rank());
    if a.shape().elements() == 0 {
        return Ok(a.transpose());
    }
    let is_tall = a.rows() > a.columns();
    let [u, s, v] = factors::svd(a.cast(DType::F64).transpose_if(is_tall));
    let is_kept = s.greater(cutoff * s.slice_axis(batch.rank(), 0..1));
    let reciprocals = is_kept.select(1.0 / is_kept.select(s, 1.0), 0.0).rolled(1, s.columns());
    Ok((u * reciprocals).matmul(v).transpose_if(!is_tall))
}

/// The Moore-Penrose pseudo-inverse. Singular values up to `rcond` times the largest count as zero.
#[derive(Params)]
struct PseudoInverse {
    /// Has no effect on the result.
    #[param(name = "hermitian", default = false)]
    _hermitian: bool,
}

impl Formula for PseudoInverse {
    fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
        precise(facts)
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        Ok(values![pseudo_inverse(matrices(trace)?, trace.inputs[1])?])
    }
}

/// The Moore-Penrose pseudo-inverse.
#[derive(Params)]
struct PseudoInverseWithScalar {
    /// Singular values up to this share of the largest count as zero.
    #[param(default = 1e-15)]
    rcond: Scalar,
    #[param(flatten)]
    _rest: PseudoInverse,
}

impl Formula for PseudoInverseWithScalar {
    fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
        precise(facts)
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        Ok(values![pseudo_inverse(matrices(trace)?, trace.scalar(self.rcond, DType::F64))?])
    }
}

#[derive(Choice, Clone, Copy, PartialEq)]
enum Triangle {
    #[param(name = "L")]
    Lower,
    #[param(name = "U")]
    Upper,
}

#[derive(Params)]
struct Symmetric {
    /// The triangle to read.
    #[param(name = "UPLO", default = "L")]
    triangle: Triangle,
}

struct Eigen {
    /// `None` for a general matrix.
    triangle: Option<Triangle>,
    gives_vectors: bool,
}

impl Formula for Eigen {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        if self.gives_vectors {
            ports.set_outputs(Ports::numbered("output", 2)?);
        }
        Ok(())
    }

    fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
        precise(facts)
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let a = square_matrices(trace)?;
        let (vectors, eigenvalues) = match self.triangle {
            None => factors::real_eigen(a),
            Some(triangle) => {
                let (rows, eigenvalues) =
                    factors::symmetric_eigen(a.transpose_if(triangle == Triangle::Upper).mirrored());
                (rows.transpose(), eigenvalues)
            }
        };
        Ok(if self.gives_vectors { values![eigenvalues, vectors] } else { values![eigenvalues] })
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    let general = |name, doc, gives_vectors| {
        OpDef::family(name, &["A"], doc, move |()| Traced(Eigen { triangle: None, gives_vectors }))
    };
    let symmetric = |name, doc, gives_vectors| {
        let make = move |Symmetric { triangle }| Traced(Eigen { triangle: Some(triangle), gives_vectors });
        OpDef::family(name, &["A"], doc, make)
    };
    vec![
        plain("_npi_solve", &["A", "B"], "Solves A X = B, for matrices or vectors B.", precise, solve),
        row::<TensorInverse>("_npi_tensorinv", &["a"]),
        row::<TensorSolve>("_npi_tensorsolve", &["a", "b"]),
        row::<Svd>("_npi_svd", &["A"]),
        row::<PseudoInverse>("_npi_pinv", &["A", "rcond"]),
        row::<PseudoInverseWithScalar>("_npi_pinv_scalar_rcond", &["A"]),
        general("_npi_eig", "The eigenvalues, which must be real, and the eigenvectors as columns.", true),
        general("_npi_eigvals", "The eigenvalues, which must be real.", false),
        symmetric(
            "_npi_eigh",
            "A symmetric matrix's ascending eigenvalues, and its eigenvectors as columns.",
            true,
        ),
        symmetric("_npi_eigvalsh", "A symmetric matrix's ascending eigenvalues.", false),
    ]
}
