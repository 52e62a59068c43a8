//! Diagonals and triangles of square matrices, as vectors.

use mxrs_core::prelude::*;

use crate::matrix::{Matrices, one_per_matrix, same_batch, square, with_tail};

#[derive(Params)]
struct Diagonal {
    /// How far the diagonal lies above the main one; a negative offset is below.
    #[param(default = 0)]
    offset: i64,
}

#[derive(Params)]
struct Triangle {
    /// How far the triangle's long side lies above the main diagonal; a negative offset is below.
    #[param(default = 0)]
    offset: i64,
    /// With no offset, whether it is the lower triangle.
    #[param(default = true)]
    lower: bool,
}

impl Triangle {
    /// Where each packed element lies in a flattened matrix. A lower triangle is packed by rows, and an upper
    /// one by columns.
    fn places<'b>(&self, call: &Call<'b, '_>, length: usize, order: usize) -> Value<'b> {
        let packed = call.positions(&[length].into(), 0);
        let line = (((packed.cast(DType::F64) * 8.0 + 1.0).sqrt() - 1.0) / 2.0).cast(DType::I64);
        let (within, line) = (packed - line * (line + 1.0) / 2.0, line + self.offset.unsigned_abs() as f64);
        let is_lower = self.offset < 0 || (self.offset == 0 && self.lower);
        if is_lower { line * order as f64 + within } else { within * order as f64 + line }
    }
}

enum Part {
    Diagonal(Diagonal),
    Triangle(Triangle),
}

impl Part {
    fn offset(&self) -> i64 {
        let (Self::Diagonal(Diagonal { offset }) | Self::Triangle(Triangle { offset, .. })) = self;
        *offset
    }

    /// How many elements it has in a matrix of this order.
    fn length(&self, order: usize) -> Result<usize> {
        let (offset, side) = (self.offset(), order.saturating_sub(self.offset().unsigned_abs() as usize));
        ensure!(side > 0 || offset == 0, "offset is {offset}, but must be within a matrix of order {order}");
        Ok(match self {
            Self::Diagonal(_) => side,
            Self::Triangle(_) => side.saturating_mul(side + 1) / 2,
        })
    }

    /// The order of the matrix in which it has this many elements.
    fn order(&self, length: usize) -> Result<usize> {
        let side = match self {
            Self::Diagonal(_) => length,
            Self::Triangle(_) => {
                let side = (2 * length).isqrt();
                let fits = side * (side + 1) / 2 == length;
                ensure!(fits, "the last axis has {length} elements, but a triangle has n (n + 1) / 2");
                side
            }
        };
        Ok(side + self.offset().unsigned_abs() as usize)
    }

    fn infer(&self, facts: &mut Facts<'_>, matrices: Slot, vectors: Slot) -> Result<()> {
        let Some(batch) = same_batch(facts, &[(matrices, 2), (vectors, 1)])? else { return Ok(()) };
        match (square(facts, matrices, batch)?, facts.dim(vectors, batch)) {
            (Some(order), _) => facts.set_dim(vectors, batch, Some(self.length(order)?)),
            (None, Some(length)) => facts.set_dim(matrices, batch, Some(self.order(length)?)),
            (None, None) => Ok(()),
        }
    }
}

struct Extract(Part);

impl Operator for Extract {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        self.0.infer(facts, In(0), Out(0))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [a] = call.take();
        Ok(values![match &self.0 {
            Part::Diagonal(diagonal) => a.diagonal(diagonal.offset),
            Part::Triangle(triangle) => {
                a.unrolled().take(a.rank() - 2, triangle.places(call, self.0.length(a.rows())?, a.rows()))
            }
        }])
    }
}

struct Make(Part);

impl Operator for Make {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        self.0.infer(facts, Out(0), In(0))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [a] = call.take();
        Ok(values![match &self.0 {
            Part::Diagonal(diagonal) => a.on_diagonal(diagonal.offset),
            Part::Triangle(triangle) => {
                let (last, order) = (a.rank() - 1, self.0.order(a.columns())?);
                let zeros =
                    call.full(0, &TensorType::new(a.dtype(), with_tail(&a.shape(), 1, &[order * order])));
                let places = triangle.places(call, a.columns(), order).along(last, a.rank());
                zeros.scatter(last, places, a, false).rolled(order, order)
            }
        }])
    }
}

/// The sum of the logarithms of each square matrix's diagonal.
#[derive(Params)]
struct SumLogDiag {}

impl Operator for SumLogDiag {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        let Some(batch) = same_batch(facts, &[(In(0), 2)])? else { return Ok(()) };
        square(facts, In(0), batch)?;
        one_per_matrix(facts, Out(0), batch, false)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let ([a], output) = (call.take(), call.output());
        let sums = a.diagonal(0).widen().log().sum(&[a.rank() - 2]);
        Ok(values![sums.cast(output.dtype).reshape(output.shape.clone())])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        OpDef::family("_linalg_extractdiag", &["A"], "One diagonal of each square matrix.", |diagonal| {
            Extract(Part::Diagonal(diagonal))
        }),
        OpDef::family(
            "_linalg_makediag",
            &["A"],
            "Square matrices that hold the vectors on one diagonal, and zeros elsewhere.",
            |diagonal| Make(Part::Diagonal(diagonal)),
        ),
        OpDef::family(
            "_linalg_extracttrian",
            &["A"],
            "One triangle of each square matrix, as a vector: a lower one by rows, an upper one by columns.",
            |triangle| Extract(Part::Triangle(triangle)),
        ),
        OpDef::family(
            "_linalg_maketrian",
            &["A"],
            "Square matrices that hold the vectors as one triangle, in the order of extracttrian.",
            |triangle| Make(Part::Triangle(triangle)),
        ),
        OpDef::of::<SumLogDiag>("_linalg_sumlogdiag", &["A"]),
    ]
}
