//! Elementwise arithmetic on values. Operands broadcast by NumPy's rules, and must have one dtype.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::{Operand, Prim, Value};
use crate::{BinaryOp, DType, Shape, TensorType, UnaryOp};

fn common_shape(values: &[Value<'_>]) -> Shape {
    values.iter().fold(Shape::scalar(), |common, value| {
        let shape = value.shape();
        common.broadcast(&shape).unwrap_or_else(|| panic!("{common} and {shape} do not broadcast"))
    })
}

impl<'b> Value<'b> {
    pub fn unary(self, op: UnaryOp) -> Self {
        self.derive(Prim::Unary(op), &[], self.shape())
    }

    pub fn binary(self, op: BinaryOp, other: impl Operand<'b>) -> Self {
        let other = other.beside(self);
        assert_eq!(self.dtype(), other.dtype(), "the operands of {op:?} differ");
        let shape = common_shape(&[self, other]);
        self.broadcast_to(&shape).derive(Prim::Binary(op), &[other.broadcast_to(&shape)], shape)
    }

    /// `chosen` where this value is not zero, and `other` elsewhere.
    pub fn select(self, chosen: Self, other: impl Operand<'b>) -> Self {
        let operands = [self, chosen, other.beside(chosen)];
        assert_eq!(chosen.dtype(), operands[2].dtype(), "the branches of a selection differ");
        let shape = common_shape(&operands);
        let operands = operands.map(|value| value.broadcast_to(&shape));
        self.builder().push(Prim::Select, &operands, TensorType::new(chosen.dtype(), shape))
    }

    pub fn cast(self, dtype: DType) -> Self {
        if dtype == self.dtype() {
            return self;
        }
        self.builder().push(Prim::Cast, &[self], TensorType::new(dtype, self.shape()))
    }

    /// Half-precision floats become `F32`, for formulas whose intermediate results would lose too much.
    pub fn widen(self) -> Self {
        if self.dtype().is_float() { self.cast(self.dtype().arithmetic()) } else { self }
    }

    pub fn abs(self) -> Self {
        self.unary(UnaryOp::Abs)
    }

    pub fn relu(self) -> Self {
        self.unary(UnaryOp::Relu)
    }

    pub fn sqrt(self) -> Self {
        self.unary(UnaryOp::Sqrt)
    }

    pub fn exp(self) -> Self {
        self.unary(UnaryOp::Exp)
    }

    pub fn log(self) -> Self {
        self.unary(UnaryOp::Log)
    }

    pub fn square(self) -> Self {
        self * self
    }

    pub fn pow(self, exponent: impl Operand<'b>) -> Self {
        self.binary(BinaryOp::Pow, exponent)
    }

    /// On a tie, the gradient goes to `self`.
    pub fn maximum(self, other: impl Operand<'b>) -> Self {
        self.binary(BinaryOp::Max, other)
    }

    /// On a tie, the gradient goes to `self`.
    pub fn minimum(self, other: impl Operand<'b>) -> Self {
        self.binary(BinaryOp::Min, other)
    }

    pub fn clamp(self, lowest: impl Operand<'b>, highest: impl Operand<'b>) -> Self {
        self.maximum(lowest).minimum(highest)
    }

    pub fn equal(self, other: impl Operand<'b>) -> Self {
        self.binary(BinaryOp::Equal, other)
    }

    pub fn not_equal(self, other: impl Operand<'b>) -> Self {
        self.binary(BinaryOp::NotEqual, other)
    }

    pub fn less(self, other: impl Operand<'b>) -> Self {
        self.binary(BinaryOp::Less, other)
    }

    pub fn less_equal(self, other: impl Operand<'b>) -> Self {
        self.binary(BinaryOp::LessEqual, other)
    }

    pub fn greater(self, other: impl Operand<'b>) -> Self {
        other.beside(self).less(self)
    }

    pub fn greater_equal(self, other: impl Operand<'b>) -> Self {
        other.beside(self).less_equal(self)
    }
}

impl Neg for Value<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(UnaryOp::Neg)
    }
}

macro_rules! arithmetic {
    ($($op:ident $method:ident),*) => {$(
        impl<'b, O: Operand<'b>> $op<O> for Value<'b> {
            type Output = Self;

            fn $method(self, other: O) -> Self {
                self.binary(BinaryOp::$op, other)
            }
        }

        impl<'b> $op<Value<'b>> for f64 {
            type Output = Value<'b>;

            fn $method(self, other: Value<'b>) -> Value<'b> {
                self.beside(other).binary(BinaryOp::$op, other)
            }
        }
    )*};
}

arithmetic!(Add add, Sub sub, Mul mul, Div div);
