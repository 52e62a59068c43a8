//! Multiplying and dividing by triangular matrices.

use mxrs_core::prelude::*;

use crate::factors::solve;
use crate::matrix::{Matrices, same_batch, square};

#[derive(Params)]
struct TriangularParams {
    /// Transpose A first.
    #[param(default = false)]
    transpose: bool,
    /// Put A on the right.
    #[param(default = false)]
    rightside: bool,
    /// Read the lower triangle of A, and not the upper.
    #[param(default = true)]
    lower: bool,
    /// Scales the result.
    #[param(default = 1)]
    alpha: f64,
}

struct Triangular {
    params: TriangularParams,
    solves: bool,
}

impl Operator for Triangular {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.same_shape([In(1), Out(0)])?;
        let Some(batch) = same_batch(facts, &[(In(0), 2), (In(1), 2), (Out(0), 2)])? else { return Ok(()) };
        square(facts, In(0), batch)?;
        facts.same_dim((In(0), batch), (In(1), batch + usize::from(self.params.rightside)))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let TriangularParams { transpose, rightside, lower, alpha } = self.params;
        let [a, b] = call.take().map(Value::widen);
        let result = if self.solves {
            // `x a = b` is `aᵀ xᵀ = bᵀ`.
            let flips = transpose != rightside;
            solve(a.transpose_if(flips), lower != flips, b.transpose_if(rightside)).transpose_if(rightside)
        } else {
            let a = a.triangle(lower).transpose_if(transpose);
            if rightside { b.matmul(a) } else { a.matmul(b) }
        };
        Ok(values![result.scaled(alpha).cast(call.output().dtype)])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    let row = |name, doc, solves| {
        OpDef::family(name, &["A", "B"], doc, move |params| Triangular { params, solves })
    };
    vec![
        row("_linalg_trmm", "Gives alpha A B, or alpha B A, for a triangular A.", false),
        row("_linalg_trsm", "Solves A X = alpha B, or X A = alpha B, for a triangular A.", true),
    ]
}
