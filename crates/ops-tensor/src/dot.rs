//! Matrix products.

use mxrs_core::StorageType;
use mxrs_core::prelude::*;

#[derive(Params)]
struct DotParams {
    /// Transpose `lhs` first.
    #[param(default = false)]
    transpose_a: bool,
    /// Transpose `rhs` first.
    #[param(default = false)]
    transpose_b: bool,
    /// The storage type of the result.
    #[param(name = "forward_stype")]
    _forward_stype: Option<StorageType>,
}

fn mismatch(facts: &Facts<'_>) -> Error {
    Error::new(format!("cannot multiply shapes {} and {}", facts.shape(In(0)), facts.shape(In(1))))
}

struct Dot(DotParams);

impl Dot {
    /// The axis of each operand that is summed over.
    fn inner_axes(&self, lhs_rank: usize, rhs_rank: usize) -> (usize, usize) {
        (if self.0.transpose_a { 0 } else { lhs_rank - 1 }, if self.0.transpose_b { rhs_rank - 1 } else { 0 })
    }
}

impl Operator for Dot {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        facts.require_float(In(0))?;
        let (Some(mut lhs), Some(mut rhs)) = (facts.dims(In(0)), facts.dims(In(1))) else { return Ok(()) };
        if lhs.is_empty() || rhs.is_empty() {
            return Err(mismatch(facts));
        }
        let (left, right) = self.inner_axes(lhs.len(), rhs.len());
        facts.same_dim((In(0), left), (In(1), right)).map_err(|_| mismatch(facts))?;
        lhs.remove(left);
        rhs.remove(right);
        lhs.extend(rhs);
        if lhs.is_empty() { facts.set_shape(Out(0), [Some(1)]) } else { facts.set_shape(Out(0), lhs) }
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [lhs, rhs] = call.take();
        let (left, right) = self.inner_axes(lhs.rank(), rhs.rank());
        let lhs = if self.0.transpose_a { lhs.as_matrix(left + 1).transpose() } else { lhs.as_matrix(left) };
        let rhs =
            if self.0.transpose_b { rhs.as_matrix(right).transpose() } else { rhs.as_matrix(right + 1) };
        Ok(values![lhs.matmul(rhs).reshape(call.output().shape.clone())])
    }
}

struct BatchDot(DotParams);

impl Operator for BatchDot {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        facts.require_float(In(0))?;
        let Some(rank) = facts.same_rank(facts.inputs())? else { return Ok(()) };
        ensure!(rank >= 3, "the inputs need at least three axes, but have {rank}");
        let oriented = |transposed| if transposed { (rank - 1, rank - 2) } else { (rank - 2, rank - 1) };
        let ((rows, left), (right, columns)) = (oriented(self.0.transpose_a), oriented(self.0.transpose_b));
        // MXNet says nothing of the result until then, and scripts test for that.
        if facts.dim(In(0), left).is_none() || facts.dim(In(1), right).is_none() {
            return Ok(());
        }
        facts.set_rank(Out(0), rank)?;
        for (left, right) in (0..rank - 2).map(|axis| (axis, axis)).chain([(left, right)]) {
            facts.same_dim((In(0), left), (In(1), right)).map_err(|_| mismatch(facts))?;
        }
        (0..rank - 2).try_for_each(|axis| facts.same_dim((In(0), axis), (Out(0), axis)))?;
        facts.same_dim((In(0), rows), (Out(0), rank - 2))?;
        facts.same_dim((In(1), columns), (Out(0), rank - 1))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let oriented = |x: Value<'b>, transposed| if transposed { x.transpose() } else { x };
        let [lhs, rhs] = call.take();
        Ok(values![oriented(lhs, self.0.transpose_a).matmul(oriented(rhs, self.0.transpose_b))])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        OpDef::family(
            "dot",
            &["lhs", "rhs"],
            "Sums products over the last axis of lhs and the first of rhs.",
            Dot,
        ),
        OpDef::family(
            "batch_dot",
            &["lhs", "rhs"],
            "Multiplies the matrices in the last two axes, pair by pair.",
            BatchDot,
        ),
    ]
}
