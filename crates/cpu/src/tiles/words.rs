//! Vectorised copies, fills and transposes of four-byte elements. They travel in `f32` lanes, untouched.

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::*;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::mem::transmute;

use mxrs_core::prefetch::{CACHE_LINE, prefetch};
#[cfg(target_arch = "aarch64")]
use rten_simd::isa::ArmNeonIsa;
use rten_simd::isa::GenericIsa;
#[cfg(target_arch = "x86_64")]
use rten_simd::isa::{Avx2Isa, Avx512Isa};
use rten_simd::ops::BitOps;

use super::block::Plane;
use super::grid::{Extent, LOOKAHEAD};
use crate::isa::{Isa, Target};
use crate::nest::opaque;

pub const SIZE: usize = size_of::<f32>();
/// How many elements ahead a transpose prefetches.
const SQUARE_AHEAD: isize = 64;

/// Whether [`copy`] takes this pattern: the target's rows are contiguous, and the source is contiguous along
/// either axis or constant along its rows.
#[inline]
pub fn suit(from: Plane, to: Plane, extent: Extent) -> bool {
    let unit = SIZE as isize;
    let transposes = from.steps.row == unit && extent.rows > 1;
    to.steps.column == unit && (from.steps.column == unit || from.steps.column == 0 || transposes)
}

/// How an output is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stores {
    Plain,
    /// Long rows are fetched before they are reached.
    Prefetched,
    /// Rows are prefetched, and transposed tiles are streamed.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    StreamedIfScattered,
    /// Past the caches.
    Streamed,
}

impl Stores {
    pub fn for_huge_output(isa: Isa) -> Self {
        match isa {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512(_) if streams_slowly() => Self::StreamedIfScattered,
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512(_) | Isa::Avx2(_) => Self::Streamed,
            _ => Self::Prefetched,
        }
    }

    pub fn may_stream(self) -> bool {
        matches!(self, Self::StreamedIfScattered | Self::Streamed)
    }
}

/// A Xeon core streams no faster than it reads a line and writes it back, and can do nothing else meanwhile. The
/// traffic that streaming saves counts only once there are cores enough to saturate the memory.
#[cfg(target_arch = "x86_64")]
fn streams_slowly() -> bool {
    const SATURATING_THREADS: usize = 8;
    crate::isa::is_intel_with_avx512() && crate::team::threads() < SATURATING_THREADS
}

/// Orders streamed stores before later ones.
pub fn fence() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE.
    unsafe {
        _mm_sfence();
    }
}

/// # Safety
/// As for [`super::Mover::copy`], and the pattern must [`suit`].
pub unsafe fn copy(isa: Isa, from: Plane, to: Plane, extent: Extent, stores: Stores) {
    // SAFETY: passed on.
    unsafe {
        match isa {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512(isa) => copy_on::<_, 16>(isa, from, to, extent, stores),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2(isa) => copy_on::<_, 8>(isa, from, to, extent, stores),
            #[cfg(target_arch = "aarch64")]
            Isa::Neon(isa) => copy_on::<_, 4>(isa, from, to, extent, stores),
            Isa::Portable(isa) => copy_on::<_, 4>(isa, from, to, extent, stores),
        }
    }
}

/// # Safety
/// As for [`copy`].
unsafe fn copy_on<I: Words<N>, const N: usize>(
    isa: I,
    from: Plane,
    to: Plane,
    extent: Extent,
    stores: Stores,
) {
    // SAFETY: passed on; `suit` has left only these patterns.
    unsafe {
        if from.steps.column == SIZE as isize || from.steps.column == 0 {
            isa.enable(
                #[inline(always)]
                || copy_rows(isa, from, to, extent, stores),
            );
        } else {
            isa.enable(
                #[inline(always)]
                || transpose(isa, from, to, extent, stores),
            );
        }
    }
}

/// # Safety
/// As for [`copy`], with source rows that are contiguous or constant.
#[inline(always)]
unsafe fn copy_rows<I: Words<N>, const N: usize>(
    isa: I,
    from: Plane,
    to: Plane,
    extent: Extent,
    stores: Stores,
) {
    let ops = isa.f32();
    let (fills, whole, tail) = (from.steps.column == 0, extent.columns / N * N, extent.columns % N);
    let mask = ops.first_n_mask(tail);
    let prefetches = matches!(stores, Stores::Prefetched | Stores::StreamedIfScattered) && whole >= LOOKAHEAD;
    for row in 0..extent.rows {
        let (source, target) = (from.at::<f32>(row, 0), to.at::<f32>(row, 0));
        let streams = stores == Stores::Streamed && target.addr().is_multiple_of(N * SIZE);
        // SAFETY: whole vectors end at `whole`, and the mask covers the rest of the row.
        unsafe {
            let first = ops.splat(source.read());
            for column in (0..whole).step_by(N) {
                if prefetches && (column * SIZE).is_multiple_of(CACHE_LINE) {
                    prefetch(target.wrapping_add(column + LOOKAHEAD));
                    prefetch(if fills { source } else { source.wrapping_add(column + LOOKAHEAD) });
                }
                let vector = if fills { first } else { ops.load_ptr(source.add(column)) };
                if streams {
                    isa.stream(vector, target.add(column))
                } else {
                    ops.store_ptr(vector, target.add(column))
                }
            }
            if tail != 0 {
                let vector = if fills { first } else { ops.load_ptr_mask(source.add(whole), mask) };
                ops.store_ptr_mask(vector, target.add(whole), mask);
            }
        }
    }
}

/// # Safety
/// As for [`copy`], with contiguous source columns.
#[inline(always)]
unsafe fn transpose<I: Words<N>, const N: usize>(
    isa: I,
    from: Plane,
    to: Plane,
    extent: Extent,
    stores: Stores,
) {
    let ops = isa.f32();
    // Streaming pays only when each store is a whole cache line.
    let streams =
        stores.may_stream() && N * SIZE == 64 && (to.start.addr() | to.steps.row as usize).is_multiple_of(64);
    // The processor follows few of so many streams, so a later square along the longer side is prefetched.
    let (down, across) = if extent.rows >= extent.columns { (SQUARE_AHEAD, 0) } else { (0, SQUARE_AHEAD) };
    let ahead = |plane: Plane| down * plane.steps.row + across * plane.steps.column;
    let (fetches_source, fetches_target) = (stores != Stores::Plain, stores != Stores::Plain && !streams);
    for top in (0..extent.rows).step_by(N) {
        for left in (0..extent.columns).step_by(N) {
            let (rows, columns) = ((extent.rows - top).min(N), (extent.columns - left).min(N));
            let sources = Lines::new(from, top, left, from.steps.column);
            let targets = Lines::new(to, top, left, to.steps.row);
            if fetches_source {
                sources.prefetch(N, ahead(from));
            }
            if fetches_target {
                targets.prefetch(N, ahead(to));
            }
            let (mut square, mut sources, mut targets) = ([ops.zero(); N], sources, targets);
            // SAFETY: a square at the edge touches only its `rows` by `columns` corner.
            unsafe {
                if rows == N && columns == N {
                    for vector in &mut square {
                        *vector = ops.load_ptr(sources.take());
                    }
                    for vector in transposed(isa, square) {
                        let target = targets.take();
                        if streams { isa.stream(vector, target) } else { ops.store_ptr(vector, target) }
                    }
                } else {
                    let (row_mask, column_mask) = (ops.first_n_mask(rows), ops.first_n_mask(columns));
                    // Fixed trip counts keep the square in registers.
                    for (column, vector) in square.iter_mut().enumerate() {
                        if column < columns {
                            *vector = ops.load_ptr_mask(sources.take(), row_mask);
                        }
                    }
                    for (row, &vector) in transposed(isa, square).iter().enumerate() {
                        if row < rows {
                            ops.store_ptr_mask(vector, targets.take(), column_mask);
                        }
                    }
                }
            }
        }
    }
}

/// The vectors of a square, one after another.
#[derive(Clone, Copy)]
struct Lines {
    plane: *mut u8,
    offset: isize,
    step: isize,
}

impl Lines {
    #[inline(always)]
    fn new(plane: Plane, top: usize, left: usize, step: isize) -> Self {
        let offset = top as isize * plane.steps.row + left as isize * plane.steps.column;
        Self { plane: plane.start, offset, step }
    }

    #[inline(always)]
    fn take(&mut self) -> *mut f32 {
        let line = self.plane.wrapping_offset(self.offset);
        self.offset = opaque(self.offset.wrapping_add(self.step));
        line.cast()
    }

    /// Fetches what lies so many bytes beyond each.
    #[inline(always)]
    fn prefetch(self, count: usize, distance: isize) {
        let mut later = Self { offset: self.offset.wrapping_add(distance), ..self };
        (0..count).for_each(|_| prefetch(later.take()));
    }
}

/// A perfect shuffle rotates the bits of each index by one, so `log2 N` of them swap row and column.
#[inline(always)]
fn transposed<I: Words<N>, const N: usize>(isa: I, mut square: [I::F32; N]) -> [I::F32; N] {
    for _ in 0..N.ilog2() {
        let before = square;
        for pair in 0..N / 2 {
            [square[2 * pair], square[2 * pair + 1]] = isa.zip([before[pair], before[pair + N / 2]]);
        }
    }
    square
}

/// What `rten_simd` lacks, for a set whose vectors have `N` lanes.
trait Words<const N: usize>: Target {
    /// Alternates the lanes of two vectors.
    fn zip(self, pair: [Self::F32; 2]) -> [Self::F32; 2];

    /// Stores past the caches, where the processor can.
    ///
    /// # Safety
    /// `target` must be writable, and aligned to a whole vector.
    #[inline(always)]
    unsafe fn stream(self, vector: Self::F32, target: *mut f32) {
        // SAFETY: passed on.
        unsafe { self.f32().store_ptr(vector, target) }
    }
}

impl Words<4> for GenericIsa {
    #[inline(always)]
    fn zip(self, pair: [Self::F32; 2]) -> [Self::F32; 2] {
        let ([a, b], ops) = (pair.map(rten_simd::Simd::to_array), rten_simd::Isa::f32(self));
        [ops.load(&[a[0], b[0], a[1], b[1]]), ops.load(&[a[2], b[2], a[3], b[3]])]
    }
}

#[cfg(target_arch = "aarch64")]
impl Words<4> for ArmNeonIsa {
    #[inline(always)]
    fn zip(self, pair: [Self::F32; 2]) -> [Self::F32; 2] {
        // SAFETY: `self` proves the instructions, and the vector types are the same registers.
        unsafe {
            let [a, b] = transmute::<[Self::F32; 2], [float32x4_t; 2]>(pair);
            transmute([vzip1q_f32(a, b), vzip2q_f32(a, b)])
        }
    }
}

#[cfg(target_arch = "x86_64")]
impl Words<8> for Avx2Isa {
    #[inline(always)]
    fn zip(self, pair: [Self::F32; 2]) -> [Self::F32; 2] {
        // SAFETY: `self` proves the instructions, and the vector types are the same registers.
        unsafe {
            let [a, b] = transmute::<[Self::F32; 2], [__m256; 2]>(pair);
            let (low, high) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
            transmute([_mm256_permute2f128_ps::<0x20>(low, high), _mm256_permute2f128_ps::<0x31>(low, high)])
        }
    }

    #[inline(always)]
    unsafe fn stream(self, vector: Self::F32, target: *mut f32) {
        // SAFETY: as for `zip`; the caller vouches for the address.
        unsafe { _mm256_stream_ps(target, transmute::<Self::F32, __m256>(vector)) }
    }
}

#[cfg(target_arch = "x86_64")]
impl Words<16> for Avx512Isa {
    #[inline(always)]
    fn zip(self, pair: [Self::F32; 2]) -> [Self::F32; 2] {
        // SAFETY: `self` proves the instructions, and the vector types are the same registers.
        unsafe {
            let [a, b] = transmute::<[Self::F32; 2], [__m512; 2]>(pair);
            let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
            transmute([_mm512_permutex2var_ps(a, low, b), _mm512_permutex2var_ps(a, high, b)])
        }
    }

    #[inline(always)]
    unsafe fn stream(self, vector: Self::F32, target: *mut f32) {
        // SAFETY: as for `zip`; the caller vouches for the address.
        unsafe { _mm512_stream_ps(target, transmute::<Self::F32, __m512>(vector)) }
    }
}
