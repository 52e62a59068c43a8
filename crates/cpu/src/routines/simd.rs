//! The vectorised routines, on `f32`: one source for every instruction set.

use std::hint::select_unpredictable;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

use mxrs_core::prefetch::{Pacer, Span};
use mxrs_core::{BinaryOp, UnaryOp};
use rten_simd::SimdOp;

use super::vector::{Mask, Vector};
use super::{LONGEST_TURN, Routine, Source, functions, prefetch_ahead};
use crate::isa::Isa;

/// The registers that one turn of a loop works on.
const GROUP: usize = 4;

/// A closure that is generic over the instruction set.
trait Formula<const N: usize> {
    fn apply<I: rten_simd::Isa, const R: usize>(arguments: [Vector<I, R>; N]) -> Vector<I, R>;
}

/// The routine that applies a closure's body to vectors.
macro_rules! lanes {
    (|$($argument:ident),+| $body:expr) => {{
        const ARITY: usize = [$(stringify!($argument)),+].len();
        struct Body;
        impl Formula<ARITY> for Body {
            #[inline(always)]
            fn apply<I: rten_simd::Isa, const R: usize>([$($argument),+]: [Vector<I, R>; ARITY]) -> Vector<I, R> {
                $body
            }
        }
        Routine { run: run::<Body, ARITY>, cost: 1 }
    }};
}

pub fn unary(op: UnaryOp) -> Option<Routine> {
    Some(match op {
        UnaryOp::Neg => lanes!(|x| -x),
        UnaryOp::Abs => lanes!(|x| x.abs()),
        UnaryOp::Sign => lanes!(|x| x.gt(0.0).select(1.0, x.lt(0.0).select(-1.0, 0.0))),
        UnaryOp::Relu => lanes!(|x| x.le(0.0).select(0.0, x)),
        UnaryOp::Floor => lanes!(|x| x.each(f32::floor)),
        UnaryOp::Ceil => lanes!(|x| x.each(f32::ceil)),
        UnaryOp::Trunc => lanes!(|x| x.each(f32::trunc)),
        UnaryOp::Round => lanes!(|x| x.each(f32::round)),
        UnaryOp::RoundEven => lanes!(|x| x.each(f32::round_ties_even)),
        UnaryOp::Sqrt => lanes!(|x| x.each(f32::sqrt)).costing(3),
        UnaryOp::Exp => lanes!(|x| functions::exp(x)).costing(4),
        UnaryOp::Expm1 => lanes!(|x| functions::expm1(x)).costing(4),
        UnaryOp::Log => lanes!(|x| functions::log(x)).costing(5),
        UnaryOp::Log1p => lanes!(|x| functions::log1p(x)).costing(7),
        UnaryOp::Sigmoid => lanes!(|x| functions::sigmoid(x)).costing(5),
        UnaryOp::Sin => lanes!(|x| functions::sin(x)).costing(6),
        UnaryOp::Cos => lanes!(|x| functions::cos(x)).costing(6),
        UnaryOp::Tanh => lanes!(|x| functions::tanh(x)).costing(5),
        UnaryOp::Erf => lanes!(|x| functions::erf(x)).costing(5),
        _ => return None,
    })
}

pub fn binary(op: BinaryOp) -> Option<Routine> {
    Some(match op {
        BinaryOp::Add => lanes!(|x, y| x + y),
        BinaryOp::Sub => lanes!(|x, y| x - y),
        BinaryOp::Mul => lanes!(|x, y| x * y),
        BinaryOp::Div => lanes!(|x, y| x / y).costing(2),
        BinaryOp::Max => lanes!(|x, y| x.max(y)),
        BinaryOp::Min => lanes!(|x, y| x.min(y)),
        BinaryOp::Equal => lanes!(|x, y| x.eq(y).select(1.0, 0.0)),
        BinaryOp::NotEqual => lanes!(|x, y| x.eq(y).select(0.0, 1.0)),
        BinaryOp::Less => lanes!(|x, y| x.lt(y).select(1.0, 0.0)),
        BinaryOp::LessEqual => lanes!(|x, y| x.le(y).select(1.0, 0.0)),
        BinaryOp::Mod | BinaryOp::Pow | BinaryOp::Hypot | BinaryOp::Polygamma => return None,
    })
}

/// `second(first(x, y), z)` in one pass, or `second(z, first(x, y))` if `swapped`. It still rounds twice.
pub fn chain(first: BinaryOp, second: BinaryOp, swapped: bool) -> Option<Routine> {
    use BinaryOp::{Add, Mul, Sub};
    Some(match (first, second) {
        (Mul, Add) => lanes!(|x, y, z| x * y + z),
        (Mul, Sub) if swapped => lanes!(|x, y, z| z - x * y),
        (Mul, Sub) => lanes!(|x, y, z| x * y - z),
        (Mul, Mul) => lanes!(|x, y, z| x * y * z),
        (Add, Add) => lanes!(|x, y, z| x + y + z),
        (Add, Mul) => lanes!(|x, y, z| (x + y) * z),
        (Sub, Mul) => lanes!(|x, y, z| (x - y) * z),
        _ => return None,
    })
}

/// `second(first(x, y))` in one pass, for the pairs that softmax, activations and recurrent cells are made of.
pub fn chain_unary(first: BinaryOp, second: UnaryOp) -> Option<Routine> {
    let chained = match (first, second) {
        (BinaryOp::Sub, UnaryOp::Exp) => lanes!(|x, y| functions::exp(x - y)),
        (BinaryOp::Min, UnaryOp::Expm1) => lanes!(|x, y| functions::expm1(x.min(y))),
        (BinaryOp::Mul, UnaryOp::Erf) => lanes!(|x, y| functions::erf(x * y)),
        (BinaryOp::Add, UnaryOp::Sigmoid) => lanes!(|x, y| functions::sigmoid(x + y)),
        (BinaryOp::Add, UnaryOp::Tanh) => lanes!(|x, y| functions::tanh(x + y)),
        _ => return None,
    };
    Some(chained.costing(unary(second)?.cost + 1))
}

/// `log1p(exp(-|x|))` in one pass. Every stable softplus and logistic loss has it.
pub fn softplus_excess() -> Routine {
    lanes!(|x| functions::softplus_excess(x)).costing(8)
}

pub fn select() -> Routine {
    lanes!(|condition, x, y| condition.eq(0.0).select(y, x))
}

/// Chooses by how the first source compares with zero, which is the comparison's left side if `swapped`.
pub fn select_by_sign(comparison: BinaryOp, swapped: bool) -> Option<Routine> {
    Some(match (comparison, swapped) {
        (BinaryOp::Less, false) => lanes!(|sign, x, y| sign.lt(0.0).select(x, y)),
        (BinaryOp::Less, true) => lanes!(|sign, x, y| sign.gt(0.0).select(x, y)),
        (BinaryOp::LessEqual, false) => lanes!(|sign, x, y| sign.le(0.0).select(x, y)),
        (BinaryOp::LessEqual, true) => lanes!(|sign, x, y| sign.ge(0.0).select(x, y)),
        _ => return None,
    })
}

/// # Safety
/// As for [`Routine::run`].
unsafe fn run<F: Formula<N>, const N: usize>(
    isa: Isa,
    target: *mut u8,
    sources: &[Source; 3],
    len: usize,
    ahead: Span,
) {
    isa.run(Pass::<F, N> { target: target.cast(), sources, len, ahead, formula: PhantomData });
}

/// Made only by [`run`], whose caller vouches for the pointers.
struct Pass<'a, F, const N: usize> {
    target: *mut f32,
    sources: &'a [Source; 3],
    len: usize,
    ahead: Span,
    formula: PhantomData<F>,
}

impl<F: Formula<N>, const N: usize> SimdOp for Pass<'_, F, N> {
    type Output = ();

    #[inline(always)]
    fn eval<I: rten_simd::Isa>(self, isa: I) {
        const { assert!(LONGEST_TURN.is_multiple_of(Vector::<I, GROUP>::LANES)) };
        let (Self { target, len, sources, ahead, .. }, lanes) = (self, Vector::<I>::LANES);
        let (grouped, mut pacer) = (len - len % (GROUP * lanes), Pacer::new(ahead, len, GROUP * lanes));
        // A splat becomes a run with a short period, so that the loops need not tell them apart.
        let mut repeats = [MaybeUninit::<[I::F32; GROUP]>::uninit(); N];
        let mut starts = [std::ptr::null::<f32>(); N];
        let mut ends = starts;
        // SAFETY: a splat has one element, a run has `len`, and the mask covers no more than is left of it. Each
        // vector is read before it is written, in case a source is the target.
        unsafe {
            for k in 0..N {
                starts[k] = sources[k].start.cast();
                ends[k] = starts[k].wrapping_add(sources[k].period);
                if sources[k].splat {
                    let repeat = repeats[k].as_mut_ptr().cast();
                    Vector::<I, GROUP>::splat(isa, starts[k].read()).store(repeat);
                    (starts[k], ends[k]) = (repeat, repeat.add(GROUP * lanes));
                }
            }
            let mut places = starts;
            let lookaheads: [isize; N] = std::array::from_fn(|k| sources[k].lookahead);
            let prefetches = ahead.bytes > 0 || lookaheads != [0; N];
            for index in (0..grouped).step_by(GROUP * lanes) {
                if prefetches {
                    pacer.turn();
                    for k in 0..N {
                        prefetch_ahead(places[k], GROUP * lanes, lookaheads[k]);
                    }
                }
                let mut arguments = [Vector::<I, GROUP>::splat(isa, 0.0); N];
                for k in 0..N {
                    arguments[k] = Vector::load(isa, places[k]);
                    let next = places[k].add(GROUP * lanes);
                    places[k] = select_unpredictable(next == ends[k], starts[k], next);
                }
                F::apply(arguments).store(target.add(index));
            }
            for index in (grouped..len).step_by(lanes) {
                let mask = Mask::first(isa, lanes.min(len - index));
                let mut arguments = [Vector::splat(isa, 0.0); N];
                for k in 0..N {
                    arguments[k] = mask.load(places[k].add(index - grouped));
                }
                let (result, target) = (F::apply(arguments), target.add(index));
                // Some processors are slow at masked stores.
                if index + lanes <= len { result.store(target) } else { mask.store(result, target) }
            }
        }
    }
}
