//! The inner loops of maps and reductions: one operation over a contiguous run of elements.
//!
//! Arithmetic exists for `f32`, `f64` and `i64`, and only `f32` is written in vectors. A routine that one of them
//! lacks is done in `f64`, so that each rare function is compiled once.

mod element;
mod fold;
mod functions;
mod scalar;
mod simd;
mod special;
mod vector;
mod widened;
#[cfg(target_arch = "x86_64")]
mod x86;

use mxrs_core::{BinaryOp, DType, UnaryOp};

pub(crate) use self::element::with_element;
pub use self::element::{Bool, Element, convert};
pub use self::fold::{Fold, fold};
pub use self::simd::{chain, chain_unary, select_by_sign, softplus_excess};
use self::vector::Vector;
use crate::isa::Isa;
use mxrs_core::prefetch::{Span, prefetch_run};

/// An argument of a routine: a run of elements, or one that stands for them all.
#[derive(Clone, Copy)]
pub struct Source {
    pub start: *const u8,
    pub splat: bool,
    /// The bytes from each element to the one worth prefetching while it is read; zero for none.
    pub lookahead: isize,
    /// The run repeats itself after this many elements, a multiple of [`LONGEST_TURN`]; or zero. A routine that reads
    /// only those leaves more of the cache to the others.
    pub period: usize,
}

/// No loop takes more elements at a time.
pub const LONGEST_TURN: usize = 64;

impl Source {
    pub fn run(start: *const u8) -> Self {
        Self { start, splat: false, lookahead: 0, period: 0 }
    }

    /// # Safety
    /// The source must be a run of `f32` that has a whole vector from `index` on.
    #[inline(always)]
    unsafe fn load<I: rten_simd::Isa, const N: usize>(self, isa: I, index: usize) -> Vector<I, N> {
        let address = self.start.cast::<f32>().wrapping_add(index);
        prefetch_ahead(address, Vector::<I, N>::LANES, self.lookahead);
        // SAFETY: passed on.
        unsafe { Vector::load(isa, address) }
    }
}

/// Asks for what lies a source's lookahead beyond these elements.
#[inline(always)]
fn prefetch_ahead(start: *const f32, len: usize, lookahead: isize) {
    if lookahead != 0 {
        prefetch_run(start.wrapping_byte_offset(lookahead).cast(), len * size_of::<f32>());
    }
}

#[derive(Clone, Copy)]
pub struct Routine {
    /// Writes `len` elements to the target, from as many sources as the operation takes. Meanwhile it may
    /// prefetch `ahead`.
    ///
    /// # Safety
    /// The target and those sources must hold aligned elements of the routine's dtypes, `len` of them or one
    /// for a splat. A source may be the target itself, but may not overlap it otherwise.
    pub run: unsafe fn(isa: Isa, target: *mut u8, sources: &[Source; 3], len: usize, ahead: Span),
    /// For each element, in the units of [`crate::tiles::TASK_COST`].
    pub cost: usize,
}

impl Routine {
    fn costing(self, cost: usize) -> Self {
        Self { cost, ..self }
    }
}

/// The routine for an arithmetic type, and the dtype in which it works.
pub fn unary(op: UnaryOp, arithmetic: DType) -> (Routine, DType) {
    let native = match arithmetic {
        DType::F32 => simd::unary(op).or_else(|| widened::unary(op)),
        DType::I64 => scalar::unary_i64(op),
        _ => None,
    };
    native.map_or_else(|| (scalar::unary_f64(op), DType::F64), |routine| (routine, arithmetic))
}

/// The routine for a term's dtype, and the dtype in which it works.
pub fn binary(op: BinaryOp, dtype: DType) -> (Routine, DType) {
    if let Some(routine) = scalar::binary_narrow(op, dtype) {
        return (routine, dtype);
    }
    let arithmetic = dtype.arithmetic();
    let native = match arithmetic {
        DType::F32 => simd::binary(op).or_else(|| widened::binary(op)),
        DType::I64 => scalar::binary_i64(op),
        _ => None,
    };
    native.map_or_else(|| (scalar::binary_f64(op), DType::F64), |routine| (routine, arithmetic))
}

/// Takes a condition and two choices, all of this arithmetic type.
pub fn select(arithmetic: DType) -> Routine {
    if arithmetic == DType::F32 { simd::select() } else { scalar::select(arithmetic) }
}
