//! Routines that reduce each row of a dense tile to one number.

use std::marker::PhantomData;
use std::ops::IndexMut;

use mxrs_core::prefetch::{Pacer, Span};
use mxrs_core::{BinaryOp, DType};
use rten_simd::SimdOp;

use super::Source;
use super::scalar::{larger, smaller};
use super::vector::{Mask, Vector};
use crate::isa::Isa;
use crate::tiles::Extent;

/// # Safety
/// `tile` must hold `extent` elements of the routine's type, and `target` have room for one for each row.
pub type Fold = unsafe fn(isa: Isa, target: *mut u8, tile: Source, extent: Extent, ahead: Span);

/// Independent partial results hide the latency of each step, and shorten the chain of roundings.
const CHAINS: usize = 4;
/// The same for the types that the compiler vectorises.
const SCALAR_CHAINS: usize = 16;
/// The chains start anew after this many elements, so that a long row rounds little more than a short one.
const PIECE: usize = 1024;

/// The fold that combines elements of an arithmetic type with `Add`, `Mul`, `Max` or `Min`.
pub fn fold(op: BinaryOp, arithmetic: DType) -> Option<Fold> {
    macro_rules! scalar {
        ($identity:expr, $combine:expr) => {
            // SAFETY: `fold_scalars` asks what `Fold` does.
            |isa, target, tile, extent, _| unsafe {
                isa.vectorize(
                    #[inline(always)]
                    move || fold_scalars(target.cast(), tile.start.cast(), extent, $identity, $combine),
                )
            }
        };
    }
    Some(match (arithmetic, op) {
        (DType::F32, BinaryOp::Add) => fold_vectors::<Sum>,
        (DType::F32, BinaryOp::Mul) => fold_vectors::<Product>,
        (DType::F32, BinaryOp::Max) => fold_vectors::<Largest>,
        (DType::F32, BinaryOp::Min) => fold_vectors::<Smallest>,
        (DType::F64, BinaryOp::Add) => scalar!(0.0_f64, |x, y| x + y),
        (DType::F64, BinaryOp::Mul) => scalar!(1.0_f64, |x, y| x * y),
        (DType::F64, BinaryOp::Max) => scalar!(f64::NEG_INFINITY, larger),
        (DType::F64, BinaryOp::Min) => scalar!(f64::INFINITY, smaller),
        (DType::I64, BinaryOp::Add) => scalar!(0, i64::wrapping_add),
        (DType::I64, BinaryOp::Mul) => scalar!(1, i64::wrapping_mul),
        (DType::I64, BinaryOp::Max) => scalar!(i64::MIN, i64::max),
        (DType::I64, BinaryOp::Min) => scalar!(i64::MAX, i64::min),
        _ => return None,
    })
}

/// # Safety
/// As for [`Fold`].
#[inline(always)]
unsafe fn fold_scalars<T: Copy>(
    target: *mut T,
    tile: *const T,
    extent: Extent,
    identity: T,
    combine: impl Fn(T, T) -> T,
) {
    // SAFETY: the tile is this long.
    let tile = unsafe { std::slice::from_raw_parts(tile, extent.elements()) };
    for (index, row) in tile.chunks_exact(extent.columns).enumerate() {
        let (groups, rest) = row.as_chunks::<SCALAR_CHAINS>();
        let mut total = identity;
        if !groups.is_empty() {
            let mut chains = [identity; SCALAR_CHAINS];
            for group in groups {
                for (chain, &item) in chains.iter_mut().zip(group) {
                    *chain = combine(*chain, item);
                }
            }
            total = halve(chains, SCALAR_CHAINS, &combine);
        }
        let total = rest.iter().copied().fold(total, &combine);
        // SAFETY: the target has room for each row.
        unsafe { target.add(index).write(total) };
    }
}

trait Monoid {
    const IDENTITY: f32;

    fn combine<I: rten_simd::Isa>(x: Vector<I>, y: Vector<I>) -> Vector<I>;

    fn across_lanes<I: rten_simd::Isa>(x: Vector<I>) -> f32;
}

macro_rules! monoid {
    ($name:ident, $identity:expr, |$x:ident, $y:ident| $combine:expr, |$lanes:ident| $across:expr) => {
        struct $name;

        impl Monoid for $name {
            const IDENTITY: f32 = $identity;

            #[inline(always)]
            fn combine<I: rten_simd::Isa>($x: Vector<I>, $y: Vector<I>) -> Vector<I> {
                $combine
            }

            #[inline(always)]
            fn across_lanes<I: rten_simd::Isa>($lanes: Vector<I>) -> f32 {
                $across
            }
        }
    };
}

monoid!(Sum, 0.0, |x, y| x + y, |x| x.sum());
monoid!(Product, 1.0, |x, y| x * y, |x| halve_lanes(x, |a, b| a * b));
// The receiver is the one that is tested for NaN, which a chain's next step would have to wait for.
monoid!(Largest, f32::NEG_INFINITY, |x, y| y.max(x), |x| halve_lanes(x, larger));
monoid!(Smallest, f32::INFINITY, |x, y| y.min(x), |x| halve_lanes(x, smaller));

#[inline(always)]
fn halve_lanes<I: rten_simd::Isa>(vector: Vector<I>, combine: impl Fn(f32, f32) -> f32) -> f32 {
    halve(vector.to_array(), Vector::<I>::LANES, combine)
}

/// Combines a power of two of items, in pairs.
#[inline(always)]
fn halve<T: Copy>(mut items: impl IndexMut<usize, Output = T>, len: usize, combine: impl Fn(T, T) -> T) -> T {
    for round in (0..len.ilog2()).rev() {
        for index in 0..1 << round {
            items[index] = combine(items[index], items[index + (1 << round)]);
        }
    }
    items[0]
}

/// # Safety
/// As for [`Fold`].
unsafe fn fold_vectors<M: Monoid>(isa: Isa, target: *mut u8, tile: Source, extent: Extent, ahead: Span) {
    isa.run(Rows::<M> { target: target.cast(), tile, extent, ahead, monoid: PhantomData });
}

/// Made only by [`fold_vectors`], whose caller vouches for the pointers.
struct Rows<M> {
    target: *mut f32,
    tile: Source,
    extent: Extent,
    ahead: Span,
    monoid: PhantomData<M>,
}

impl<M: Monoid> SimdOp for Rows<M> {
    type Output = ();

    #[inline(always)]
    fn eval<I: rten_simd::Isa>(self, isa: I) {
        let (Extent { rows, columns }, lanes) = (self.extent, Vector::<I>::LANES);
        let (grouped, whole) = (columns - columns % (CHAINS * lanes), columns - columns % lanes);
        let tail = Mask::first(isa, columns - whole);
        let mut pacer = Pacer::new(self.ahead, rows * grouped, CHAINS * lanes);
        for index in 0..rows {
            // SAFETY: whole vectors end at `whole`, and the mask covers the rest of the row.
            unsafe {
                let row = index * columns;
                let mut total =
                    tail.select(tail.load(self.tile.start.cast::<f32>().add(row + whole)), M::IDENTITY);
                for piece in (0..grouped).step_by(PIECE) {
                    let mut chains = [Vector::splat(isa, M::IDENTITY); CHAINS];
                    for start in (piece..grouped.min(piece + PIECE)).step_by(CHAINS * lanes) {
                        pacer.turn();
                        for (k, chain) in chains.iter_mut().enumerate() {
                            *chain = M::combine(*chain, self.tile.load(isa, row + start + k * lanes));
                        }
                    }
                    let [a, b, c, d] = chains;
                    total = M::combine(total, M::combine(M::combine(a, b), M::combine(c, d)));
                }
                for start in (grouped..whole).step_by(lanes) {
                    total = M::combine(total, self.tile.load(isa, row + start));
                }
                self.target.add(index).write(M::across_lanes(total));
            }
        }
    }
}
