//! A vector of `f32` with operators, so that formulas read as formulas. A plain `f32` stands for its splat.
//!
//! Everything here must be inlined, to be compiled with the instructions of its caller.

use std::ops::{Add, Div, Mul, Neg, Sub};

use rten_simd::ops::{BitOps, FloatOps, IntOps, MaskOps, NumOps, ToFloat};
use rten_simd::{Isa, Simd};

#[cfg(target_arch = "x86_64")]
use super::x86;

const MANTISSA_BITS: i32 = f32::MANTISSA_DIGITS as i32 - 1;
/// Adding this leaves no bits for a fraction, so a small number is rounded and lands in the low bits.
const ROUNDER: f32 = 1.5 * (1 << MANTISSA_BITS) as f32;

/// `N` registers that act as one. Each operation is issued for all of them before the next, so the processor
/// overlaps the long chains of dependent instructions in a polynomial.
#[derive(Clone, Copy)]
pub struct Vector<I: Isa, const N: usize = 1> {
    isa: I,
    lanes: [I::F32; N],
}

#[derive(Clone, Copy)]
pub struct Mask<I: Isa, const N: usize = 1> {
    isa: I,
    lanes: [I::M32; N],
}

/// An array of the body's value for each register. A closure would not get the caller's instructions.
macro_rules! registers {
    (|$k:ident| $body:expr) => {{
        let $k = 0;
        let mut registers = [$body; N];
        let mut $k = 1;
        while $k < N {
            registers[$k] = $body;
            $k += 1;
        }
        registers
    }};
}

pub trait IntoVector<I: Isa, const N: usize = 1>: Copy {
    fn lanes(self, isa: I) -> [I::F32; N];
}

impl<I: Isa, const N: usize> IntoVector<I, N> for Vector<I, N> {
    #[inline(always)]
    fn lanes(self, _: I) -> [I::F32; N] {
        self.lanes
    }
}

impl<I: Isa, const N: usize> IntoVector<I, N> for f32 {
    #[inline(always)]
    fn lanes(self, isa: I) -> [I::F32; N] {
        [isa.f32().splat(self); N]
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident),+) => {$(
        impl<I: Isa, const N: usize, Other: IntoVector<I, N>> $trait<Other> for Vector<I, N> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Other) -> Self {
                let other = other.lanes(self.isa);
                self.with(registers!(|k| self.isa.f32().$method(self.lanes[k], other[k])))
            }
        }
    )+};
}
operators!(Add add, Sub sub, Mul mul, Div div);

macro_rules! comparisons {
    ($($method:ident),+) => {
        /// Each is false for NaN.
        impl<I: Isa, const N: usize> Vector<I, N> {$(
            #[inline(always)]
            pub fn $method(self, other: impl IntoVector<I, N>) -> Mask<I, N> {
                let other = other.lanes(self.isa);
                Mask { isa: self.isa, lanes: registers!(|k| self.isa.f32().$method(self.lanes[k], other[k])) }
            }
        )+}
    };
}
comparisons!(eq, lt, le, gt, ge);

impl<I: Isa, const N: usize> Neg for Vector<I, N> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        self.with(registers!(|k| self.isa.f32().neg(self.lanes[k])))
    }
}

impl<I: Isa, const N: usize> Mask<I, N> {
    #[inline(always)]
    pub fn select(self, chosen: impl IntoVector<I, N>, otherwise: impl IntoVector<I, N>) -> Vector<I, N> {
        let (isa, chosen, otherwise) = (self.isa, chosen.lanes(self.isa), otherwise.lanes(self.isa));
        Vector { isa, lanes: registers!(|k| isa.f32().select(chosen[k], otherwise[k], self.lanes[k])) }
    }

    #[inline(always)]
    pub fn any(self) -> bool {
        registers!(|k| self.isa.m32().any(self.lanes[k])).contains(&true)
    }
}

impl<I: Isa> Mask<I> {
    #[inline(always)]
    pub fn first(isa: I, lanes: usize) -> Self {
        Self { isa, lanes: [isa.f32().first_n_mask(lanes)] }
    }

    /// Gives zero in the lanes that are not set.
    ///
    /// # Safety
    /// The elements of the lanes that are set must be readable.
    #[inline(always)]
    pub unsafe fn load(self, source: *const f32) -> Vector<I> {
        // SAFETY: passed on.
        Vector { isa: self.isa, lanes: [unsafe { self.isa.f32().load_ptr_mask(source, self.lanes[0]) }] }
    }

    /// # Safety
    /// The elements of the lanes that are set must be writable.
    #[inline(always)]
    pub unsafe fn store(self, vector: Vector<I>, target: *mut f32) {
        // SAFETY: passed on.
        unsafe { self.isa.f32().store_ptr_mask(vector.lanes[0], target, self.lanes[0]) }
    }
}

impl<I: Isa> Vector<I> {
    #[inline(always)]
    pub fn to_array(self) -> <I::F32 as Simd>::Array {
        self.lanes[0].to_array()
    }

    #[inline(always)]
    pub fn sum(self) -> f32 {
        self.isa.f32().sum(self.lanes[0])
    }
}

impl<I: Isa, const N: usize> Vector<I, N> {
    const REGISTER: usize = size_of::<I::F32>() / size_of::<f32>();
    pub const LANES: usize = N * Self::REGISTER;
    /// AVX's minimum and maximum give their second operand unless the first compares beyond it.
    const HAS_ORDERED_EXTREMES: bool = cfg!(target_arch = "x86_64") && Self::REGISTER >= 8;

    #[inline(always)]
    pub fn splat(isa: I, value: f32) -> Self {
        Self { isa, lanes: value.lanes(isa) }
    }

    /// # Safety
    /// A whole vector must be readable.
    #[inline(always)]
    pub unsafe fn load(isa: I, source: *const f32) -> Self {
        // SAFETY: passed on.
        Self { isa, lanes: unsafe { registers!(|k| isa.f32().load_ptr(source.add(k * Self::REGISTER))) } }
    }

    /// # Safety
    /// A whole vector must be writable.
    #[inline(always)]
    pub unsafe fn store(self, target: *mut f32) {
        for k in 0..N {
            // SAFETY: passed on.
            unsafe { self.isa.f32().store_ptr(self.lanes[k], target.add(k * Self::REGISTER)) }
        }
    }

    #[inline(always)]
    fn with(self, lanes: [I::F32; N]) -> Self {
        Self { isa: self.isa, lanes }
    }

    /// For operations that `rten_simd` lacks. The compiler turns those that have an instruction back into it.
    #[inline(always)]
    pub fn each(self, function: impl Fn(f32) -> f32) -> Self {
        self.with(registers!(|k| {
            let mut array = self.lanes[k].to_array();
            for lane in 0..Self::REGISTER {
                array[lane] = function(array[lane]);
            }
            self.isa.f32().load(array.as_ref())
        }))
    }

    /// Rounded once or twice, depending on the instruction set.
    #[inline(always)]
    pub fn mul_add(self, factor: impl IntoVector<I, N>, addend: impl IntoVector<I, N>) -> Self {
        let (factor, addend) = (factor.lanes(self.isa), addend.lanes(self.isa));
        self.with(registers!(|k| self.isa.f32().mul_add(self.lanes[k], factor[k], addend[k])))
    }

    /// With the constant coefficient first.
    #[inline(always)]
    pub fn polynomial<const TERMS: usize>(self, coefficients: [f32; TERMS]) -> Self {
        let mut value = Self::splat(self.isa, coefficients[TERMS - 1]);
        for index in (0..TERMS - 1).rev() {
            value = value.mul_add(self, coefficients[index]).in_step();
        }
        value
    }

    /// Keeps the compiler from finishing one register's chain before it starts the next, which it otherwise does
    /// to save registers.
    #[inline(always)]
    fn in_step(self) -> Self {
        #[cfg(target_arch = "x86_64")]
        if N > 1 {
            return self.with(registers!(|k| x86::pinned::<I>(self.lanes[k])));
        }
        self
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        self.with(registers!(|k| self.isa.f32().abs(self.lanes[k])))
    }

    /// `self` must not be negative.
    #[inline(always)]
    pub fn with_sign_of(self, other: Self) -> Self {
        let ops = self.isa.f32();
        self.with(registers!(|k| ops.or(self.lanes[k], ops.and(other.lanes[k], ops.splat(-0.0)))))
    }

    /// Keeps NaN.
    #[inline(always)]
    pub fn at_most(self, limit: impl IntoVector<I, N>) -> Self {
        if Self::HAS_ORDERED_EXTREMES {
            let limit = limit.lanes(self.isa);
            return self.with(registers!(|k| self.isa.f32().min(limit[k], self.lanes[k])));
        }
        self.gt(limit).select(limit, self)
    }

    /// Keeps NaN.
    #[inline(always)]
    pub fn at_least(self, limit: impl IntoVector<I, N>) -> Self {
        if Self::HAS_ORDERED_EXTREMES {
            let limit = limit.lanes(self.isa);
            return self.with(registers!(|k| self.isa.f32().max(limit[k], self.lanes[k])));
        }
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
        let biased = (self + (ROUNDER + 127.0)).lanes;
        self.with(registers!(|k| {
            let bits: I::I32 = biased[k].reinterpret_cast();
            self.isa.i32().shift_left::<MANTISSA_BITS>(bits).reinterpret_cast()
        }))
    }

    /// Times two to the power of a whole number from -252 to 254.
    #[inline(always)]
    pub fn scaled(self, exponent: Self) -> Self {
        #[cfg(target_arch = "x86_64")]
        if x86::is_avx512::<I>() {
            return self.with(registers!(|k| x86::scaled::<I>(self.lanes[k], exponent.lanes[k])));
        }
        // Two factors reach both the subnormal numbers and the largest ones.
        let half = exponent.rounded_product(0.5);
        self * half.power_of_two() * (exponent - half).power_of_two()
    }

    /// Writes a positive normal number as `mantissa * 2^exponent`, with the mantissa in `[least, 2 * least)`.
    #[inline(always)]
    pub fn mantissa_and_exponent(self, least: f32) -> (Self, Self) {
        let (ops, least) = (self.isa.i32(), self.isa.i32().splat(least.to_bits() as i32));
        let bits: [I::I32; N] = registers!(|k| self.lanes[k].reinterpret_cast());
        let exponent = registers!(|k| ops.shift_right::<MANTISSA_BITS>(ops.sub(bits[k], least)));
        let mantissa =
            registers!(|k| ops.sub(bits[k], ops.shift_left::<MANTISSA_BITS>(exponent[k])).reinterpret_cast());
        (self.with(mantissa), self.with(registers!(|k| ops.to_float(exponent[k]))))
    }
}
