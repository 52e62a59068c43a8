//! Discrete Fourier transforms, as products with small matrices.

use std::f64::consts::TAU;
use std::ops::Mul;

use mxrs_core::prelude::*;

/// The longest transform that is a single matrix product.
const LONGEST_DIRECT: usize = 64;

#[derive(Clone, Copy)]
struct Complex<'b> {
    real: Value<'b>,
    imaginary: Value<'b>,
}

impl Mul for Complex<'_> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        self.product(other, Mul::mul)
    }
}

impl<'b> Complex<'b> {
    /// `exp(-2πi * steps / period)`. The steps are reduced as integers, so that large ones lose nothing.
    fn turned(steps: Value<'b>, period: usize, dtype: DType) -> Self {
        let angle = steps.binary(BinaryOp::Mod, period as f64).cast(DType::F64) * (-TAU / period as f64);
        Self { real: angle.unary(UnaryOp::Cos), imaginary: angle.unary(UnaryOp::Sin) }.map(|x| x.cast(dtype))
    }

    fn map(self, change: impl Fn(Value<'b>) -> Value<'b>) -> Self {
        Self { real: change(self.real), imaginary: change(self.imaginary) }
    }

    fn conjugate(self) -> Self {
        Self { imaginary: -self.imaginary, ..self }
    }

    fn product(self, other: Self, times: fn(Value<'b>, Value<'b>) -> Value<'b>) -> Self {
        Self {
            real: times(self.real, other.real) - times(self.imaginary, other.imaginary),
            imaginary: times(self.real, other.imaginary) + times(self.imaginary, other.real),
        }
    }

    /// The transform of each row of a matrix.
    fn transform(self) -> Self {
        let (rows, length) = (self.real.dim(0), self.real.dim(1));
        let roots = |shape: [usize; 2]| {
            let [row, column] = [0, 1].map(|axis| self.real.builder().positions(&shape.into(), axis));
            Self::turned(row * column, length, self.real.dtype())
        };
        if length <= LONGEST_DIRECT {
            return self.product(roots([length, length]), Value::matmul);
        }
        let Some(radix) = (2..=LONGEST_DIRECT).rfind(|&radix| length.is_multiple_of(radix)) else {
            return self.transform_by_convolution();
        };
        // Cooley and Tukey: read each row as a matrix, and transform its columns and then its rows.
        let down_columns = |matrices: Self| {
            let columns = matrices.map(Value::transpose);
            columns.map(|x| x.as_matrix(2)).transform().map(|x| x.reshape(columns.real.shape()))
        };
        let rest = length / radix;
        let halfway = down_columns(self.map(|x| x.reshape([rows, radix, rest]))) * roots([rest, radix]);
        down_columns(halfway).map(|x| x.transpose().as_matrix(1))
    }

    /// Bluestein's method, for lengths without a small factor: a convolution, padded to a power of two.
    fn transform_by_convolution(self) -> Self {
        let (builder, dtype, length) = (self.real.builder(), self.real.dtype(), self.real.dim(1));
        let padded = (2 * length).next_power_of_two();
        let position = builder.positions(&[1, padded].into(), 1);
        let chirp = Self::turned(position.minimum(padded as f64 - position).square(), 2 * length, dtype);
        let start = |z: Self| z.map(|x| x.slice_axis(1, 0..length));
        let zeros = builder.full(0, &TensorType::new(dtype, [self.real.dim(0), padded]));
        let signal = (self * start(chirp)).map(|x| zeros.overwrite(&zeros.window(1, 0..length), x));
        let spectrum = signal.transform() * chirp.conjugate().transform();
        (start(spectrum.conjugate().transform().conjugate()) * start(chirp)).map(|x| x / padded as f64)
    }
}

#[derive(Params)]
struct Batching {
    /// Has no effect.
    #[param(name = "compute_size", default = 128)]
    _compute_size: usize,
}

enum Fourier {
    Forward,
    Inverse,
}

impl Operator for Fourier {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        facts.require_float(In(0))?;
        let Some(mut dims) = facts.dims(In(0)) else { return Ok(()) };
        let last = resolve_axis(-1, dims.len())?;
        if let Some(length) = dims[last] {
            dims[last] = Some(match self {
                Self::Forward => 2 * length,
                Self::Inverse if length.is_multiple_of(2) => length / 2,
                Self::Inverse => bail!("the last axis holds pairs of numbers, but its length is {length}"),
            });
        }
        facts.set_shape(Out(0), dims)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let ([x], TensorType { dtype, shape }) = (call.take(), call.output());
        let rows = x.as_matrix(x.rank() - 1).widen();
        let result = match self {
            Self::Forward => {
                let spectrum = Complex { real: rows, imaginary: rows.filled(0.0) }.transform();
                Value::concat(&[spectrum.real.expand(2), spectrum.imaginary.expand(2)], 2)
            }
            Self::Inverse => {
                let part = |start| rows.slice_axis(1, Span { start, length: rows.dim(1) / 2, step: 2 });
                Complex { real: part(0), imaginary: part(1) }.conjugate().transform().real
            }
        };
        Ok(values![result.cast(*dtype).reshape(shape.clone())])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        OpDef::family(
            "_contrib_fft",
            &["data"],
            "The Fourier transform along the last axis, with real and imaginary parts interleaved.",
            |_: Batching| Fourier::Forward,
        ),
        OpDef::family(
            "_contrib_ifft",
            &["data"],
            "The real part of the inverse of fft, not divided by the length.",
            |_: Batching| Fourier::Inverse,
        ),
    ]
}
