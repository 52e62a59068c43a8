//! The linear maps of Winograd's F(2,3) and F(4,3), on vectors of channels.
//!
//! F(2,3) interpolates at 0, ±1 and ∞. F(4,3) does at 0, ±A, ±B and ∞, where nearly reciprocal A and B give
//! half the rounding error, or less, of the textbook's 1 and 2.

use crate::lanes::Lanes;

/// The side of the largest patch.
pub const MOST_SIDE: usize = 6;

const A: f64 = 0.625;
const B: f64 = 1.5;
/// The Lagrange weights of 0, ±A and ±B.
const AT_0: f64 = 1.0 / (A * A * B * B);
const AT_A: f64 = 0.5 / (A * A * (A * A - B * B));
const AT_B: f64 = 0.5 / (B * B * (B * B - A * A));

/// With `y = Output(Input(x) ⊙ Filter(w))`, the gradient is `dw = FilterAdjoint(Input(x) ⊙
/// OutputAdjoint(dy))`.
#[derive(Clone, Copy)]
pub enum Transform {
    Input,
    Filter,
    Output,
    OutputAdjoint,
    FilterAdjoint,
}

impl Transform {
    /// The side of what it takes, and of what it gives.
    #[inline(always)]
    pub const fn sides(self, tile: usize) -> [usize; 2] {
        let patch = tile + 2;
        match self {
            Self::Input => [patch, patch],
            Self::Filter => [3, patch],
            Self::Output => [patch, tile],
            Self::OutputAdjoint => [tile, patch],
            Self::FilterAdjoint => [patch, 3],
        }
    }

    /// Transforms a square along both axes. `load` takes the row-major number of an element, and `store`
    /// takes the number of a row, and the row. Both must be `#[inline(always)]`, and `self` a constant.
    #[inline(always)]
    pub fn apply<L: Lanes, const TILE: usize>(
        self,
        lanes: L,
        load: impl Fn(usize) -> L::Vector,
        mut store: impl FnMut(usize, &[L::Vector]),
    ) {
        let [taken, given] = self.sides(TILE);
        let mut halfway = [[lanes.zero(); MOST_SIDE]; MOST_SIDE];
        for column in 0..taken {
            let mut line = [lanes.zero(); MOST_SIDE];
            for (row, vector) in line[..taken].iter_mut().enumerate() {
                *vector = load(row * taken + column);
            }
            let line = self.line::<L, TILE>(lanes, line);
            for (row, vector) in halfway[..given].iter_mut().zip(&line) {
                row[column] = *vector;
            }
        }
        for (row, line) in halfway[..given].iter().enumerate() {
            store(row, &self.line::<L, TILE>(lanes, *line)[..given]);
        }
    }

    #[inline(always)]
    fn line<L: Lanes, const TILE: usize>(self, lanes: L, line: [L::Vector; 6]) -> [L::Vector; 6] {
        if TILE == 2 { self.small_line(lanes, line) } else { self.large_line(lanes, line) }
    }

    #[inline(always)]
    fn small_line<L: Lanes>(self, l: L, [v0, v1, v2, v3, ..]: [L::Vector; 6]) -> [L::Vector; 6] {
        let unused = l.zero();
        let [r0, r1, r2, r3] = match self {
            Self::Input => [l.sub(v0, v2), l.add(v1, v2), l.sub(v2, v1), l.sub(v3, v1)],
            Self::Filter => {
                let [plus, minus] = both_signs(l, times(l, 0.5, l.add(v0, v2)), 0.5, v1);
                [v0, plus, minus, v2]
            }
            Self::Output => [l.add(v0, l.add(v1, v2)), l.add(l.sub(v1, v2), v3), unused, unused],
            Self::OutputAdjoint => [v0, l.add(v0, v1), l.sub(v0, v1), v1],
            Self::FilterAdjoint => {
                let even = times(l, 0.5, l.add(v1, v2));
                [l.add(v0, even), times(l, 0.5, l.sub(v1, v2)), l.add(even, v3), unused]
            }
        };
        [r0, r1, r2, r3, unused, unused]
    }

    #[inline(always)]
    fn large_line<L: Lanes>(self, l: L, [v0, v1, v2, v3, v4, v5]: [L::Vector; 6]) -> [L::Vector; 6] {
        let unused = l.zero();
        let ([even_a, odd_a], [even_b, odd_b]) =
            ([l.add(v1, v2), l.sub(v1, v2)], [l.add(v3, v4), l.sub(v3, v4)]);
        let (at_0, [plus_a, minus_a], [plus_b, minus_b], at_infinity) = match self {
            Self::Input => (
                plus(l, plus(l, v4, -A * A - B * B, v2), A * A * B * B, v0),
                both_signs(l, plus(l, v4, -B * B, v2), A, plus(l, v3, -B * B, v1)),
                both_signs(l, plus(l, v4, -A * A, v2), B, plus(l, v3, -A * A, v1)),
                plus(l, plus(l, v5, -A * A - B * B, v3), A * A * B * B, v1),
            ),
            Self::Filter => (
                times(l, AT_0, v0),
                both_signs(l, times(l, AT_A, plus(l, v0, A * A, v2)), AT_A * A, v1),
                both_signs(l, times(l, AT_B, plus(l, v0, B * B, v2)), AT_B * B, v1),
                v2,
            ),
            Self::OutputAdjoint => (
                v0,
                both_signs(l, plus(l, v0, A * A, v2), A, plus(l, v1, A * A, v3)),
                both_signs(l, plus(l, v0, B * B, v2), B, plus(l, v1, B * B, v3)),
                v3,
            ),
            Self::Output => {
                return [
                    l.add(v0, l.add(even_a, even_b)),
                    plus(l, times(l, A, odd_a), B, odd_b),
                    plus(l, times(l, A * A, even_a), B * B, even_b),
                    plus(l, plus(l, v5, A * A * A, odd_a), B * B * B, odd_b),
                    unused,
                    unused,
                ];
            }
            Self::FilterAdjoint => {
                return [
                    plus(l, plus(l, times(l, AT_0, v0), AT_A, even_a), AT_B, even_b),
                    plus(l, times(l, AT_A * A, odd_a), AT_B * B, odd_b),
                    plus(l, plus(l, v5, AT_A * A * A, even_a), AT_B * B * B, even_b),
                    unused,
                    unused,
                    unused,
                ];
            }
        };
        [at_0, plus_a, minus_a, plus_b, minus_b, at_infinity]
    }
}

#[inline(always)]
fn times<L: Lanes>(lanes: L, factor: f64, vector: L::Vector) -> L::Vector {
    lanes.mul(lanes.constant(factor), vector)
}

/// `base + factor * term`
#[inline(always)]
fn plus<L: Lanes>(lanes: L, base: L::Vector, factor: f64, term: L::Vector) -> L::Vector {
    lanes.mul_add(lanes.constant(factor), term, base)
}

/// `base ± factor * term`
#[inline(always)]
fn both_signs<L: Lanes>(lanes: L, base: L::Vector, factor: f64, term: L::Vector) -> [L::Vector; 2] {
    [plus(lanes, base, factor, term), plus(lanes, base, -factor, term)]
}
