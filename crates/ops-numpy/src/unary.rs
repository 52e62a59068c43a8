//! Functions of each element that have no classic twin.

use mxrs_core::prelude::*;

use crate::dtypes::{boolean, integral, real};
use crate::formula::{Formula, Trace, Traced, plain, row};

/// Rounds to some decimal places; halves go to the even neighbour.
#[derive(Params)]
struct Around {
    /// How many places; a negative number rounds to tens, hundreds and so on.
    #[param(default = 0)]
    decimals: i64,
}

fn nearest_ties_even(x: Value<'_>) -> Value<'_> {
    let is_tie = (x - x.unary(UnaryOp::Trunc)).abs().equal(0.5);
    is_tie.select(2.0 * (x * 0.5).unary(UnaryOp::Round), x.unary(UnaryOp::Round))
}

impl Formula for Around {
    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        if !trace.dtype.is_float() && self.decimals >= 0 {
            return Ok(values![trace.inputs[0].stop_gradient()]);
        }
        let x = real(trace.inputs[0], trace.dtype);
        let scale = 10f64.powf(self.decimals.unsigned_abs() as f64);
        Ok(values![match self.decimals {
            0.. => nearest_ties_even(x * scale) / scale,
            _ => nearest_ties_even(x / scale) * scale,
        }])
    }
}

/// Replaces NaN and the infinities with finite numbers.
#[derive(Params)]
struct NanToNum {
    /// Has no effect: `out` decides where the result goes.
    #[param(name = "copy", default = true)]
    _copy: bool,
    /// What replaces NaN.
    #[param(default = 0)]
    nan: f64,
    /// What replaces positive infinity; by default, the dtype's largest number.
    posinf: Option<f64>,
    /// What replaces negative infinity; by default, the dtype's lowest number.
    neginf: Option<f64>,
}

impl Formula for NanToNum {
    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let [x] = trace.take();
        let largest = match trace.dtype {
            DType::F16 => half::f16::MAX.into(),
            DType::BF16 => half::bf16::MAX.into(),
            DType::F32 => f32::MAX.into(),
            DType::F64 => f64::MAX,
            _ => return Ok(values![x]),
        };
        let infinity =
            x.greater(0.0).select(x.filled(self.posinf.unwrap_or(largest)), self.neginf.unwrap_or(-largest));
        Ok(values![x.abs().less(f64::INFINITY).select(x, x.equal(x).select(infinity, self.nan))])
    }
}

struct Test(for<'b> fn(Value<'b>) -> Value<'b>);

impl Formula for Test {
    fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
        boolean(facts)
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        Ok(values![self.0(real(trace.inputs[0], DType::F32))])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    let test = |name, doc, test| OpDef::family(name, &["x"], doc, move |()| Traced(Test(test)));
    vec![
        row::<Around>("_npi_around", &["x"]),
        row::<NanToNum>("_npi_nan_to_num", &["data"]),
        plain("_npi_bitwise_not", &["x"], "Inverts each bit.", integral, |trace| {
            let [x] = trace.take();
            Ok(if x.dtype() == DType::Bool {
                x.equal(0.0)
            } else {
                -1.0 - x.cast(DType::I64).stop_gradient()
            })
        }),
        test("_npi_logical_not", "Whether each element is zero.", |x| x.equal(0.0)),
        test("_npi_isnan", "Whether each element is NaN.", |x| x.not_equal(x)),
        test("_npi_isinf", "Whether each element is infinite.", |x| x.abs().equal(f64::INFINITY)),
        test("_npi_isposinf", "Whether each element is positive infinity.", |x| x.equal(f64::INFINITY)),
        test("_npi_isneginf", "Whether each element is negative infinity.", |x| x.equal(f64::NEG_INFINITY)),
        test("_npi_isfinite", "Whether each element is finite.", |x| x.abs().less(f64::INFINITY)),
    ]
}
