//! Products of general matrices.

use mxrs_core::prelude::*;

use crate::matrix::{Matrices, same_batch, square};

#[derive(Params)]
struct Factors {
    /// Transpose A first.
    #[param(default = false)]
    transpose_a: bool,
    /// Transpose B first.
    #[param(default = false)]
    transpose_b: bool,
    /// Scales the product.
    #[param(default = 1)]
    alpha: f64,
}

/// Gives alpha A B + beta C, for each matrix of a batch.
#[derive(Params)]
struct Gemm {
    #[param(flatten)]
    factors: Factors,
    /// Scales C.
    #[param(default = 1)]
    beta: f64,
    /// The axis of the matrices' rows; their columns are on the last.
    #[param(default = -2)]
    axis: i64,
}

#[derive(Params)]
struct Gemm2Params {
    #[param(flatten)]
    factors: Factors,
    /// The axis of the matrices' rows; their columns are on the last.
    #[param(default = -2)]
    axis: i64,
}

impl Gemm {
    fn row_axis(&self, rank: usize) -> Result<usize> {
        let axis = resolve_axis(self.axis, rank)?;
        ensure!(axis + 1 < rank, "axis is {}, but must come before the last of the {rank} axes", self.axis);
        Ok(axis)
    }
}

impl Operator for Gemm {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        facts.require_float(In(0))?;
        let Some(rank) = facts.same_rank(facts.all())? else { return Ok(()) };
        ensure!(rank >= 2, "input 'A' has shape {}, but needs at least 2 axes", facts.shape(In(0)));
        let (row_axis, last) = (self.row_axis(rank)?, rank - 1);
        let oriented = |transposed| if transposed { (last, row_axis) } else { (row_axis, last) };
        let ((rows, left), (right, columns)) =
            (oriented(self.factors.transpose_a), oriented(self.factors.transpose_b));
        let batch = (0..last).filter(|&axis| axis != row_axis).map(|axis| (axis, axis));
        for (left, right) in batch.clone().chain([(left, right)]) {
            facts.same_dim((In(0), left), (In(1), right)).map_err(|_| {
                Error::new(format!(
                    "cannot multiply shapes {} and {}",
                    facts.shape(In(0)),
                    facts.shape(In(1))
                ))
            })?;
        }
        batch
            .chain([(rows, row_axis)])
            .try_for_each(|(from, to)| facts.same_dim((In(0), from), (Out(0), to)))?;
        facts.same_dim((In(1), columns), (Out(0), last))?;
        facts.same_shape(facts.outputs().chain(facts.inputs().skip(2)))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let (Factors { transpose_a, transpose_b, alpha }, rank) = (&self.factors, call.output().shape.rank());
        let row_axis = self.row_axis(rank)?;
        let [a, b] = call.take().map(|factor| factor.widen().move_axis(row_axis, rank - 2));
        let product = a.transpose_if(*transpose_a).matmul(b.transpose_if(*transpose_b));
        let product = product.scaled(*alpha).move_axis(rank - 2, row_axis);
        // As in BLAS, a beta of zero hides whatever C holds.
        let addend = call.inputs.get(2).filter(|_| self.beta != 0.0);
        let sum = addend.map_or(product, |c| product + c.widen().scaled(self.beta));
        Ok(values![sum.cast(call.output().dtype)])
    }
}

/// Gives alpha A A^T, for each matrix of a batch.
#[derive(Params)]
struct Syrk {
    /// Give alpha A^T A instead.
    #[param(default = false)]
    transpose: bool,
    /// Scales the product.
    #[param(default = 1)]
    alpha: f64,
}

impl Operator for Syrk {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        let Some(batch) = same_batch(facts, &[(In(0), 2), (Out(0), 2)])? else { return Ok(()) };
        facts.same_dim((In(0), batch + usize::from(self.transpose)), (Out(0), batch))?;
        square(facts, Out(0), batch).map(drop)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let a = call.inputs[0].widen().transpose_if(self.transpose);
        Ok(values![a.matmul(a.transpose()).scaled(self.alpha).cast(call.output().dtype)])
    }
}

/// The Kronecker product of the matrices' columns, column by column.
#[derive(Params)]
struct KhatriRao {
    /// The number of matrices.
    num_args: usize,
}

impl Operator for KhatriRao {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.inputs = Ports::numbered("arg", self.num_args)?;
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        facts.all().try_for_each(|slot| facts.set_rank(slot, 2))?;
        facts.inputs().try_for_each(|slot| facts.same_dim((Out(0), 1), (slot, 1)))?;
        let rows =
            facts.inputs().try_fold(1usize, |rows, slot| Some(rows.saturating_mul(facts.dim(slot, 0)?)));
        facts.set_dim(Out(0), 0, rows)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let product = call.inputs[1..].iter().fold(call.inputs[0].widen(), |product, factor| {
            (product.expand(1) * factor.widen()).as_matrix(2)
        });
        Ok(values![product.cast(call.output().dtype)])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        OpDef::of::<Gemm>("_linalg_gemm", &["A", "B", "C"]),
        OpDef::family(
            "_linalg_gemm2",
            &["A", "B"],
            "Gives alpha A B, for each matrix of a batch.",
            |Gemm2Params { factors, axis }| Gemm { factors, beta: 0.0, axis },
        ),
        OpDef::of::<Syrk>("_linalg_syrk", &["A"]),
        OpDef::of::<KhatriRao>("khatri_rao", &["args"]).variadic(Some("num_args")),
    ]
}
