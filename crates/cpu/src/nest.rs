//! Nested loops that step through two operands at once.

use std::ops::Range;

/// An offset into each of two operands, in elements.
pub type Offsets = [isize; 2];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loop {
    pub count: usize,
    pub strides: Offsets,
}

impl Loop {
    pub const ONCE: Self = Self::new(1, [0, 0]);

    pub const fn new(count: usize, strides: Offsets) -> Self {
        Self { count, strides }
    }
}

/// Up to four loops, outermost first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Nest([Loop; 4]);

impl Nest {
    /// Joins loops wherever it can, so that the innermost is long.
    #[inline]
    pub fn new<const N: usize>(loops: [Loop; N]) -> Self {
        const { assert!(N <= 4) };
        let (mut joined, mut level) = ([Loop::ONCE; 4], 3);
        for outer in loops.into_iter().rev().filter(|outer| outer.count != 1) {
            let inner = &mut joined[level];
            if inner.count == 1 {
                *inner = outer;
            } else if outer.strides == inner.strides.map(|stride| stride.wrapping_mul(inner.count as isize)) {
                inner.count *= outer.count;
            } else {
                level -= 1;
                joined[level] = outer;
            }
        }
        Self(joined)
    }

    pub fn steps(&self) -> usize {
        self.0.iter().map(|level| level.count).product()
    }

    /// The strides, if there is only one loop.
    pub fn as_line(&self) -> Option<Offsets> {
        self.0[..3].iter().all(|outer| outer.count == 1).then_some(self.0[3].strides)
    }

    /// Calls `body`, which should be `#[inline(always)]`, with the offsets of each step.
    #[inline(always)]
    pub fn for_each(&self, mut body: impl FnMut(Offsets)) {
        let [first, second, third, fourth] = self.0;
        let mut in_first = [0, 0];
        for _ in 0..first.count {
            let mut in_second = in_first;
            for _ in 0..second.count {
                let mut in_third = in_second;
                for _ in 0..third.count {
                    let mut in_fourth = in_third;
                    for _ in 0..fourth.count {
                        body(in_fourth);
                        in_fourth = advanced(in_fourth, 1, fourth.strides);
                    }
                    in_third = advanced(in_third, 1, third.strides);
                }
                in_second = advanced(in_second, 1, second.strides);
            }
            in_first = advanced(in_first, 1, first.strides);
        }
    }

    /// Appends the offsets of some of the steps, counted from `start`.
    pub fn list(&self, start: Offsets, steps: Range<usize>, list: &mut impl Extend<Offsets>) {
        let inner = self.0[3];
        let mut step = steps.start;
        while step < steps.end {
            let (mut offsets, mut rest) = (start, step);
            for level in self.0.iter().rev().filter(|level| level.count > 1) {
                offsets = advanced(offsets, rest % level.count, level.strides);
                rest /= level.count;
            }
            let run = (inner.count - step % inner.count).min(steps.end - step);
            list.extend((0..run).map(|index| advanced(offsets, index, inner.strides)));
            step += run;
        }
    }
}

#[inline(always)]
fn advanced(offsets: Offsets, steps: usize, strides: Offsets) -> Offsets {
    [offsets[0] + steps as isize * strides[0], offsets[1] + steps as isize * strides[1]]
}
