//! The Rust type of each dtype, and conversions between them.

use std::convert::identity;
use std::ops::Add;

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use mxrs_core::DType;
use mxrs_core::prefetch::Span;

use super::{Routine, Source};
use crate::isa::Isa;

/// A byte that is true unless it is zero.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Bool(u8);

impl Bool {
    #[inline(always)]
    fn new(truth: bool) -> Self {
        Self(truth.into())
    }
}

/// Every conversion passes through the source's arithmetic type, which holds it exactly.
pub trait Element: Copy {
    fn from_f32(value: f32) -> Self;
    fn from_f64(value: f64) -> Self;
    fn from_i64(value: i64) -> Self;
    fn cast<T: Element>(self) -> T;
    fn plus(self, other: Self) -> Self;
}

/// Evaluates `$body` with `$T` as the element type of a dtype.
macro_rules! with_element {
    ($dtype:expr, |$T:ident| $body:expr) => {
        with_element!(@match $dtype, $T, $body, F32 f32, F64 f64, F16 half::f16, BF16 half::bf16,
            U8 u8, I8 i8, I32 i32, I64 i64, Bool $crate::routines::Bool)
    };
    (@match $dtype:expr, $T:ident, $body:expr, $($variant:ident $type:ty),+) => {
        match $dtype {
            $(mxrs_core::DType::$variant => {
                type $T = $type;
                $body
            })+
        }
    };
}
pub(crate) use with_element;

/// Takes the conversions from `f32`, `f64` and `i64`, the one to the arithmetic type, and addition.
macro_rules! element {
    ($type:ty: $single:expr, $double:expr, $integer:expr; $widen:expr => $from_wide:ident; $plus:expr) => {
        impl Element for $type {
            #[inline(always)]
            fn from_f32(value: f32) -> Self {
                $single(value)
            }

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                $double(value)
            }

            #[inline(always)]
            fn from_i64(value: i64) -> Self {
                $integer(value)
            }

            #[inline(always)]
            fn cast<T: Element>(self) -> T {
                T::$from_wide($widen(self))
            }

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }
        }
    };
}

macro_rules! halves {
    ($($type:ty),+) => {$(
        element!($type: Self::from_f32, |x| Self::from_f32(x as f32), |x| Self::from_f32(x as f32);
            Self::to_f32 => from_f32; Add::add);
    )+};
}

macro_rules! narrow_integers {
    ($($type:ty),+) => {$(
        element!($type: |x| x as i64 as Self, |x| x as i64 as Self, |x| x as Self;
            i64::from => from_i64; Self::wrapping_add);
    )+};
}

halves!(f16, bf16);
narrow_integers!(u8, i8, i32);
element!(f32: identity, |x| x as f32, |x| x as f32; identity => from_f32; Add::add);
element!(f64: f64::from, identity, |x| x as f64; identity => from_f64; Add::add);
element!(i64: |x| x as i64, |x| x as i64, identity; identity => from_i64; i64::wrapping_add);
element!(Bool: |x| Bool::new(x != 0.0), |x| Bool::new(x != 0.0), |x| Bool::new(x != 0);
    |x: Bool| i64::from(x.0 != 0) => from_i64; |x: Bool, y: Bool| Bool::new(x.0 != 0 || y.0 != 0));

/// Its source is never a splat, unless the length is one.
pub fn convert(from: DType, to: DType) -> Routine {
    let run = match (from, to) {
        (DType::F16, DType::F32) => widen_halves,
        (DType::F32, DType::F16) => narrow_to_halves,
        (DType::F32, DType::I64) => truncate_floats::<i64>,
        (DType::F32, DType::I32) => truncate_floats::<i32>,
        (DType::F32, DType::U8) => truncate_floats::<u8>,
        (DType::F32, DType::I8) => truncate_floats::<i8>,
        _ => with_element!(from, |From| with_element!(to, |To| convert_each::<From, To>)),
    };
    Routine { run, cost: 3 }
}

/// # Safety
/// As for [`Routine::run`].
unsafe fn convert_each<From: Element, To: Element>(
    isa: Isa,
    target: *mut u8,
    sources: &[Source; 3],
    len: usize,
    _: Span,
) {
    let (source, target) = (sources[0].start.cast::<From>(), target.cast::<To>());
    isa.vectorize(
        // By reference, a store of bytes might change the pointers.
        #[inline(always)]
        move || {
            for index in 0..len {
                // SAFETY: both runs are this long.
                unsafe { target.add(index).write(source.add(index).read().cast()) }
            }
        },
    );
}

/// Converting to `i32` is one instruction for a whole vector, where the numbers are known to fit.
///
/// # Safety
/// As for [`Routine::run`].
unsafe fn truncate_floats<To: Element>(
    isa: Isa,
    target: *mut u8,
    sources: &[Source; 3],
    len: usize,
    _: Span,
) {
    const GROUP: usize = 16;
    let (source, mut done) = (sources[0].start.cast::<f32>(), 0);
    isa.vectorize(
        #[inline(always)]
        || {
            while done + GROUP <= len {
                // SAFETY: the source is this long.
                let group = unsafe { source.add(done).cast::<[f32; GROUP]>().read() };
                if !group.iter().fold(true, |fit, x| fit & (x.abs() < 2_147_483_648.0)) {
                    break;
                }
                for (index, x) in group.iter().enumerate() {
                    // SAFETY: the target is this long, and the number is in the range of `i32`.
                    unsafe {
                        let converted = To::from_i64(x.to_int_unchecked::<i32>().into());
                        target.cast::<To>().add(done + index).write(converted);
                    }
                }
                done += GROUP;
            }
        },
    );
    // SAFETY: both runs are this long.
    unsafe {
        let rest = [Source::run(source.add(done).cast()); 3];
        convert_each::<f32, To>(isa, target.add(done * size_of::<To>()), &rest, len - done, Span::default());
    }
}

/// # Safety
/// As for [`Routine::run`]. Elements of two sizes are never the same elements, so the runs do not overlap.
unsafe fn widen_halves(_: Isa, target: *mut u8, sources: &[Source; 3], len: usize, _: Span) {
    // SAFETY: see above.
    let (halves, floats) = unsafe { (run::<f16>(sources[0], len), zeroed_run::<f32>(target, len)) };
    halves.convert_to_f32_slice(floats);
}

/// # Safety
/// As for [`widen_halves`].
unsafe fn narrow_to_halves(_: Isa, target: *mut u8, sources: &[Source; 3], len: usize, _: Span) {
    // SAFETY: see above.
    let (floats, halves) = unsafe { (run::<f32>(sources[0], len), zeroed_run::<f16>(target, len)) };
    halves.convert_from_f32_slice(floats);
}

/// # Safety
/// The source must hold `len` elements, which nothing writes meanwhile.
unsafe fn run<'a, T>(source: Source, len: usize) -> &'a [T] {
    // SAFETY: passed on.
    unsafe { std::slice::from_raw_parts(source.start.cast(), len) }
}

/// A register may be uninitialised, which a slice may not.
///
/// # Safety
/// The target must have room for `len` elements, which nothing else touches meanwhile.
unsafe fn zeroed_run<'a, T: bytemuck::Zeroable>(target: *mut u8, len: usize) -> &'a mut [T] {
    // SAFETY: passed on.
    unsafe {
        target.cast::<T>().write_bytes(0, len);
        std::slice::from_raw_parts_mut(target.cast(), len)
    }
}
