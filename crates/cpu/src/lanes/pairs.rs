//! Pairs of `f64`, which the compiler maps to the vectors that every 64-bit processor has.

use super::{Lanes, Part};

#[derive(Clone, Copy)]
pub struct Pairs;

type Pair = [f64; 2];

impl Lanes for Pairs {
    type Item = f64;
    type Vector = Pair;
    type Mask = [bool; 2];
    const LEN: usize = 2;
    const TILE_VECTORS: usize = 2;

    #[inline(always)]
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        body()
    }

    fn splat(self, item: f64) -> Pair {
        [item; 2]
    }

    fn add(self, a: Pair, b: Pair) -> Pair {
        [a[0] + b[0], a[1] + b[1]]
    }

    fn sub(self, a: Pair, b: Pair) -> Pair {
        [a[0] - b[0], a[1] - b[1]]
    }

    fn mul(self, a: Pair, b: Pair) -> Pair {
        [a[0] * b[0], a[1] * b[1]]
    }

    fn mul_add(self, a: Pair, b: Pair, c: Pair) -> Pair {
        self.add(self.mul(a, b), c)
    }

    fn sum(self, a: Pair) -> f64 {
        a[0] + a[1]
    }

    fn less(self, a: Pair, b: Pair) -> [bool; 2] {
        [a[0] < b[0], a[1] < b[1]]
    }

    fn at_most(self, a: Pair, b: Pair) -> [bool; 2] {
        [a[0] <= b[0], a[1] <= b[1]]
    }

    fn equal(self, a: Pair, b: Pair) -> [bool; 2] {
        [a[0] == b[0], a[1] == b[1]]
    }

    fn select(self, mask: [bool; 2], set: Pair, clear: Pair) -> Pair {
        [if mask[0] { set[0] } else { clear[0] }, if mask[1] { set[1] } else { clear[1] }]
    }

    fn zip(self, a: Pair, b: Pair) -> [Pair; 2] {
        [[a[0], b[0]], [a[1], b[1]]]
    }

    fn part(self, len: usize) -> Part<Self> {
        Part((len < 2).then_some([len == 1, false]))
    }

    #[inline(always)]
    unsafe fn load_part(self, source: *const f64, part: Part<Self>) -> Pair {
        // SAFETY: the caller's promise.
        unsafe {
            match part.0 {
                None => source.cast::<Pair>().read(),
                Some([first, _]) => [if first { source.read() } else { 0.0 }, 0.0],
            }
        }
    }

    #[inline(always)]
    unsafe fn store_part(self, target: *mut f64, part: Part<Self>, vector: Pair) {
        // SAFETY: the caller's promise.
        unsafe {
            match part.0 {
                None => target.cast::<Pair>().write(vector),
                Some([true, _]) => target.write(vector[0]),
                Some(_) => {}
            }
        }
    }
}
