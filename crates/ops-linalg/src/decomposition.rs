//! Factorisations, and the inverses and determinants that come from them.

use mxrs_core::prelude::*;
use mxrs_core::{ParamInfo, ParamReader};

use crate::factors::{self, Singular};
use crate::matrix::{Matrices, coordinates, one_per_matrix, same_batch, square};

/// The parameter `lower`, which MXNet reads but leaves out of the signature.
struct Triangle {
    lower: bool,
}

impl Params for Triangle {
    const DOC: &'static str = "";

    fn describe(_list: &mut Vec<ParamInfo>) {}

    fn read(reader: &mut ParamReader<'_>) -> Result<Self> {
        Ok(Self { lower: reader.read("lower", Some("true"))? })
    }
}

/// Gives a square matrix for each square matrix.
enum SquareMap {
    Cholesky(Triangle),
    InverseFromCholesky(Triangle),
    Inverse,
}

impl Operator for SquareMap {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.all_alike()?;
        let Some(batch) = same_batch(facts, &[(In(0), 2)])? else { return Ok(()) };
        square(facts, In(0), batch).map(drop)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let a = call.inputs[0].widen();
        let result = match *self {
            Self::Cholesky(Triangle { lower }) => {
                factors::cholesky(a.transpose_if(!lower)).transpose_if(!lower)
            }
            Self::InverseFromCholesky(Triangle { lower }) => {
                let [row, column] = coordinates(a);
                let identity = row.equal(column).broadcast_to(&a.shape());
                let inverse = factors::solve(a.transpose_if(!lower), true, identity);
                let message = "input 'A' is singular: it has a zero on its diagonal";
                inverse.transpose().matmul(inverse).checked(a.diagonal(0), ErrorKind::Mxnet, message)
            }
            Self::Inverse => factors::inverse(a, Singular::Fails),
        };
        Ok(values![result.cast(call.output().dtype)])
    }
}

/// Factorises A into L Q, and gives Q, whose rows are orthonormal, and the lower triangular L.
/// A must have full rank, and no more rows than columns.
#[derive(Params)]
struct Gelqf {}

impl Operator for Gelqf {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.set_outputs(Ports::numbered("output", 2)?);
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.same_shape([In(0), Out(0)])?;
        let Some(batch) = same_batch(facts, &[(In(0), 2), (Out(0), 2), (Out(1), 2)])? else { return Ok(()) };
        if let (Some(rows), Some(columns)) = (facts.dim(In(0), batch), facts.dim(In(0), batch + 1)) {
            ensure!(
                rows <= columns,
                "input 'A' has {rows} rows, but may have no more than its {columns} columns"
            );
        }
        facts.same_dim((In(0), batch), (Out(1), batch))?;
        square(facts, Out(1), batch).map(drop)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let (q, l) = factors::lq(call.inputs[0].widen());
        Ok([q, l].iter().map(|factor| factor.cast(call.output().dtype)).collect())
    }
}

/// Gives the eigenvectors of the symmetric A, as rows, and its eigenvalues in ascending order.
/// The element of each eigenvector with the largest magnitude is positive.
#[derive(Params)]
struct Syevd {}

impl Operator for Syevd {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.set_outputs(Ports::numbered("output", 2)?);
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.same_shape([In(0), Out(0)])?;
        let Some(batch) = same_batch(facts, &[(In(0), 2), (Out(0), 2), (Out(1), 1)])? else { return Ok(()) };
        square(facts, In(0), batch)?;
        facts.same_dim((In(0), batch), (Out(1), batch))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let (vectors, eigenvalues) = factors::symmetric_eigen(call.inputs[0].widen());
        let last = vectors.rank() - 1;
        let largest = vectors.gather(last, vectors.abs().reduce(ReduceOp::ArgMax, &[last]));
        let vectors = vectors * largest.unary(UnaryOp::Sign);
        Ok([vectors, eigenvalues].iter().map(|part| part.cast(call.output().dtype)).collect())
    }
}

/// MXNet's two hidden outputs keep the LU factors and their pivots for its backward pass. Here they are
/// zeros.
enum Determinant {
    Plain,
    SignAndLogarithm,
}

impl Determinant {
    fn visible_outputs(&self) -> usize {
        match self {
            Self::Plain => 1,
            Self::SignAndLogarithm => 2,
        }
    }
}

impl Operator for Determinant {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.set_outputs(Ports::numbered("output", self.visible_outputs() + 2)?);
        ports.visible_outputs = self.visible_outputs();
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        let visible = self.visible_outputs();
        let (lu, pivots) = (Out(visible), Out(visible + 1));
        facts.same_dtype(facts.all().filter(|&slot| slot != pivots))?;
        facts.set_dtype(pivots, DType::I32)?;
        let Some(batch) = same_batch(facts, &[(In(0), 2)])? else { return Ok(()) };
        square(facts, In(0), batch)?;
        facts.same_shape([In(0), lu])?;
        facts.set_shape(pivots, (0..=batch).map(|axis| facts.dim(In(0), axis)).collect::<Dims>())?;
        let scalars = facts.numpy_shape();
        (0..visible).try_for_each(|index| one_per_matrix(facts, Out(index), batch, scalars))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let ([a], output) = (call.take(), call.output());
        // The exponential of a single-precision logarithm would lose digits.
        let (sign, logarithm) = match a.rows() {
            0 => (call.full(1, output), call.full(0, output)),
            _ => factors::log_determinant(a.cast(DType::F64)),
        };
        let visible = match self {
            Self::Plain => values![sign * logarithm.exp()],
            Self::SignAndLogarithm => values![sign, logarithm],
        };
        let hidden = call.outputs[visible.len()..].iter().map(|hidden| call.full(0, hidden));
        Ok(visible.iter().map(|x| x.cast(output.dtype).reshape(output.shape.clone())).chain(hidden).collect())
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        OpDef::family(
            "_linalg_potrf",
            &["A"],
            "The Cholesky factor of a positive definite A: the lower triangular L of A = L L^T.\n\
             With lower=False, its transpose.",
            SquareMap::Cholesky,
        ),
        OpDef::family(
            "_linalg_potri",
            &["A"],
            "The inverse of the matrix whose Cholesky factor is A. With lower=False, A is upper triangular.",
            SquareMap::InverseFromCholesky,
        ),
        OpDef::family("_linalg_inverse", &["A"], "The inverse of each matrix.", |()| SquareMap::Inverse),
        OpDef::of::<Gelqf>("_linalg_gelqf", &["A"]),
        OpDef::of::<Syevd>("_linalg_syevd", &["A"]),
        OpDef::family("_linalg_det", &["A"], "The determinant of each matrix.", |()| Determinant::Plain),
        OpDef::family(
            "_linalg_slogdet",
            &["A"],
            "The sign of each determinant, and the logarithm of its magnitude.",
            |()| Determinant::SignAndLogarithm,
        ),
    ]
}
