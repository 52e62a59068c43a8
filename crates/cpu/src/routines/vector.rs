//! A vector of `f32` with operators, so that formulas read as formulas. A plain `f32` stands for its splat.
//!
//! Everything here must be inlined, to be compiled with the instructions of its caller.

use std::ops::{Add, Div, Mul, Neg, Sub};

use rten_simd::ops::{BitOps, FloatOps, IntOps, NumOps, ToFloat};
use rten_simd::{Isa, Simd};

const MANTISSA_BITS: i32 = f32::MANTISSA_DIGITS as i32 - 1;
/// Adding this leaves no bits for a fraction, so a small number is rounded and lands in the low bits.
const ROUNDER: f32 = 1.5 * (1 << MANTISSA_BITS) as f32;

#[derive(Clone, Copy)]
pub struct Vector<I: Isa> {
    isa: I,
    lanes: I::F32,
}

#[derive(Clone, Copy)]
pub struct Mask<I: Isa> {
    isa: I,
    lanes: I::M32,
}

pub trait IntoVector<I: Isa>: Copy {
    fn lanes(self, isa: I) -> I::F32;
}

impl<I: Isa> IntoVector<I> for Vector<I> {
    #[inline(always)]
    fn lanes(self, _: I) -> I::F32 {
        self.lanes
    }
}

impl<I: Isa> IntoVector<I> for f32 {
    #[inline(always)]
    fn lanes(self, isa: I) -> I::F32 {
        isa.f32().splat(self)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident),+) => {$(
        impl<I: Isa, Other: IntoVector<I>> $trait<Other> for Vector<I> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Other) -> Self {
                self.with(self.isa.f32().$method(self.lanes, other.lanes(self.isa)))
            }
        }
    )+};
}
operators!(Add add, Sub sub, Mul mul, Div div);

macro_rules! comparisons {
    ($($method:ident),+) => {
        /// Each is false for NaN.
        impl<I: Isa> Vector<I> {$(
            #[inline(always)]
            pub fn $method(self, other: impl IntoVector<I>) -> Mask<I> {
                Mask { isa: self.isa, lanes: self.isa.f32().$method(self.lanes, other.lanes(self.isa)) }
            }
        )+}
    };
}
comparisons!(eq, lt, le, gt);

impl<I: Isa> Neg for Vector<I> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        self.with(self.isa.f32().neg(self.lanes))
    }
}

impl<I: Isa> Mask<I> {
    #[inline(always)]
    pub fn first(isa: I, lanes: usize) -> Self {
        Self { isa, lanes: isa.f32().first_n_mask(lanes) }
    }

    #[inline(always)]
    pub fn select(self, chosen: impl IntoVector<I>, otherwise: impl IntoVector<I>) -> Vector<I> {
        let isa = self.isa;
        Vector { isa, lanes: isa.f32().select(chosen.lanes(isa), otherwise.lanes(isa), self.lanes) }
    }

    /// Gives zero in the lanes that are not set.
    ///
    /// # Safety
    /// The elements of the lanes that are set must be readable.
    #[inline(always)]
    pub unsafe fn load(self, source: *const f32) -> Vector<I> {
        // SAFETY: passed on.
        Vector { isa: self.isa, lanes: unsafe { self.isa.f32().load_ptr_mask(source, self.lanes) } }
    }

    /// # Safety
    /// The elements of the lanes that are set must be writable.
    #[inline(always)]
    pub unsafe fn store(self, vector: Vector<I>, target: *mut f32) {
        // SAFETY: passed on.
        unsafe { self.isa.f32().store_ptr_mask(vector.lanes, target, self.lanes) }
    }
}

impl<I: Isa> Vector<I> {
    pub const LANES: usize = size_of::<I::F32>() / size_of::<f32>();

    #[inline(always)]
    pub fn splat(isa: I, value: f32) -> Self {
        Self { isa, lanes: value.lanes(isa) }
    }

    /// # Safety
    /// A whole vector must be readable.
    #[inline(always)]
    pub unsafe fn load(isa: I, source: *const f32) -> Self {
        // SAFETY: passed on.
        Self { isa, lanes: unsafe { isa.f32().load_ptr(source) } }
    }

    /// # Safety
    /// A whole vector must be writable.
    #[inline(always)]
    pub unsafe fn store(self, target: *mut f32) {
        // SAFETY: passed on.
        unsafe { self.isa.f32().store_ptr(self.lanes, target) }
    }

    #[inline(always)]
    fn with(self, lanes: I::F32) -> Self {
        Self { isa: self.isa, lanes }
    }

    #[inline(always)]
    pub fn to_array(self) -> <I::F32 as Simd>::Array {
        self.lanes.to_array()
    }

    #[inline(always)]
    pub fn sum(self) -> f32 {
        self.isa.f32().sum(self.lanes)
    }

    /// For operations that `rten_simd` lacks. The compiler turns those that have an instruction back into it.
    #[inline(always)]
    pub fn each(self, function: impl Fn(f32) -> f32) -> Self {
        let mut array = self.to_array();
        for lane in 0..Self::LANES {
            array[lane] = function(array[lane]);
        }
        self.with(self.isa.f32().load(array.as_ref()))
    }

    /// Rounded once or twice, depending on the instruction set.
    #[inline(always)]
    pub fn mul_add(self, factor: impl IntoVector<I>, addend: impl IntoVector<I>) -> Self {
        self.with(self.isa.f32().mul_add(self.lanes, factor.lanes(self.isa), addend.lanes(self.isa)))
    }

    /// With the constant coefficient first.
    #[inline(always)]
    pub fn polynomial<const N: usize>(self, coefficients: [f32; N]) -> Self {
        let mut value = Self::splat(self.isa, coefficients[N - 1]);
        for index in (0..N - 1).rev() {
            value = value.mul_add(self, coefficients[index]);
        }
        value
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        self.with(self.isa.f32().abs(self.lanes))
    }

    /// `self` must not be negative.
    #[inline(always)]
    pub fn with_sign_of(self, other: Self) -> Self {
        let ops = self.isa.f32();
        self.with(ops.or(self.lanes, ops.and(other.lanes, ops.splat(-0.0))))
    }

    /// Keeps NaN.
    #[inline(always)]
    pub fn at_most(self, limit: impl IntoVector<I>) -> Self {
        self.gt(limit).select(limit, self)
    }

    /// Keeps NaN.
    #[inline(always)]
    pub fn at_least(self, limit: impl IntoVector<I>) -> Self {
        self.lt(limit).select(limit, self)
    }

    /// Passes NaN on, from either side.
    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        self.eq(self).select(other.at_least(self), self)
    }

    /// Passes NaN on, from either side.
    #[inline(always)]
    pub fn min(self, other: Self) -> Self {
        self.eq(self).select(other.at_most(self), self)
    }

    /// The whole number nearest to `self * factor`, which must be small.
    #[inline(always)]
    pub fn rounded_product(self, factor: f32) -> Self {
        self.mul_add(factor, ROUNDER) - ROUNDER
    }

    /// Two to the power of a whole number from -126 to 127.
    #[inline(always)]
    pub fn power_of_two(self) -> Self {
        let biased: I::I32 = (self + (ROUNDER + 127.0)).lanes.reinterpret_cast();
        self.with(self.isa.i32().shift_left::<MANTISSA_BITS>(biased).reinterpret_cast())
    }

    /// Writes a positive normal number as `mantissa * 2^exponent`, with the mantissa in `[least, 2 * least)`.
    #[inline(always)]
    pub fn mantissa_and_exponent(self, least: f32) -> (Self, Self) {
        let (ops, bits): (_, I::I32) = (self.isa.i32(), self.lanes.reinterpret_cast());
        let exponent = ops.shift_right::<MANTISSA_BITS>(ops.sub(bits, ops.splat(least.to_bits() as i32)));
        let mantissa = ops.sub(bits, ops.shift_left::<MANTISSA_BITS>(exponent));
        (self.with(mantissa.reinterpret_cast()), self.with(ops.to_float(exponent)))
    }
}
