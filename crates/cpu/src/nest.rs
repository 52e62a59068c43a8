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

    #[inline(always)]
    pub fn at(&self, start: Offsets, step: usize) -> Offsets {
        advanced(start, step, self.strides)
    }

    /// From just past the end of this loop to the next step of the one around it.
    #[inline(always)]
    fn carry(&self, offsets: Offsets, outer: Self) -> Offsets {
        advanced(advanced(offsets, self.count, self.strides.map(|stride| -stride)), 1, outer.strides)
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
        self.for_each_line(
            #[inline(always)]
            |start, line| {
                for step in 0..line.count {
                    body(line.at(start, step));
                }
            },
        );
    }

    /// The same for each pass of the innermost loop, which `body` gets with its first offsets.
    ///
    /// The outer loops are written as one. For nested ones the compiler prepares every address that the body
    /// uses at every level, which costs as much as a short inner loop.
    #[inline(always)]
    pub fn for_each_line(&self, mut body: impl FnMut(Offsets, Loop)) {
        let [first, second, third, inner] = self.0;
        let (mut start, mut in_second, mut in_third) = ([0, 0], 0, 0);
        for _ in 0..first.count * second.count * third.count {
            body(start, inner);
            (start, in_third) = (advanced(start, 1, third.strides), in_third + 1);
            if in_third == third.count {
                (start, in_third, in_second) = (third.carry(start, second), 0, in_second + 1);
                if in_second == second.count {
                    (start, in_second) = (second.carry(start, first), 0);
                }
            }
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

/// Keeps the compiler from giving each step of an unrolled loop its own addresses, for which there are too few
/// registers.
#[inline(always)]
pub fn opaque(mut offset: isize) -> isize {
    // SAFETY: there is no instruction.
    unsafe {
        std::arch::asm!("/* {0} */", inout(reg) offset, options(pure, nomem, nostack, preserves_flags))
    };
    offset
}
