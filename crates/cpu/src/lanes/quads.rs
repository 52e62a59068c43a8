//! Four `f64` in an AVX2 register. `rten_simd` has no such vector.

use std::arch::x86_64::*;

use rten_simd::isa::Avx2Isa;

use super::{Lanes, Part};
use crate::isa::Target;

#[derive(Clone, Copy)]
pub struct Quads(Avx2Isa);

impl Quads {
    pub fn new() -> Option<Self> {
        Avx2Isa::new().map(Self)
    }
}

/// For intrinsics that touch no memory, in methods of [`Quads`].
macro_rules! avx2 {
    ($body:expr) => {
        // SAFETY: a `Quads` exists only if the processor has AVX2 and FMA.
        unsafe { $body }
    };
}

impl Lanes for Quads {
    type Item = f64;
    type Vector = __m256d;
    type Mask = __m256d;
    const LEN: usize = 4;
    const TILE_VECTORS: usize = 2;

    #[inline(always)]
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        self.0.enable(body)
    }

    #[inline(always)]
    fn splat(self, item: f64) -> __m256d {
        avx2!(_mm256_set1_pd(item))
    }

    #[inline(always)]
    fn add(self, a: __m256d, b: __m256d) -> __m256d {
        avx2!(_mm256_add_pd(a, b))
    }

    #[inline(always)]
    fn sub(self, a: __m256d, b: __m256d) -> __m256d {
        avx2!(_mm256_sub_pd(a, b))
    }

    #[inline(always)]
    fn mul(self, a: __m256d, b: __m256d) -> __m256d {
        avx2!(_mm256_mul_pd(a, b))
    }

    #[inline(always)]
    fn mul_add(self, a: __m256d, b: __m256d, c: __m256d) -> __m256d {
        avx2!(_mm256_fmadd_pd(a, b, c))
    }

    #[inline(always)]
    fn sum(self, a: __m256d) -> f64 {
        let [w, x, y, z]: [f64; 4] = bytemuck::cast(a);
        (w + y) + (x + z)
    }

    #[inline(always)]
    fn less(self, a: __m256d, b: __m256d) -> __m256d {
        avx2!(_mm256_cmp_pd::<_CMP_LT_OQ>(a, b))
    }

    #[inline(always)]
    fn at_most(self, a: __m256d, b: __m256d) -> __m256d {
        avx2!(_mm256_cmp_pd::<_CMP_LE_OQ>(a, b))
    }

    #[inline(always)]
    fn equal(self, a: __m256d, b: __m256d) -> __m256d {
        avx2!(_mm256_cmp_pd::<_CMP_EQ_OQ>(a, b))
    }

    #[inline(always)]
    fn select(self, mask: __m256d, set: __m256d, clear: __m256d) -> __m256d {
        avx2!(_mm256_blendv_pd(clear, set, mask))
    }

    #[inline(always)]
    fn zip(self, a: __m256d, b: __m256d) -> [__m256d; 2] {
        let (low, high) = avx2!((_mm256_unpacklo_pd(a, b), _mm256_unpackhi_pd(a, b)));
        avx2!([_mm256_permute2f128_pd::<0x20>(low, high), _mm256_permute2f128_pd::<0x31>(low, high)])
    }

    #[inline(always)]
    fn part(self, len: usize) -> Part<Self> {
        if len >= Self::LEN {
            return Part::WHOLE;
        }
        Part(Some(self.less(bytemuck::cast([0.0_f64, 1.0, 2.0, 3.0]), self.splat(f64::from(len as u8)))))
    }

    #[inline(always)]
    unsafe fn load_part(self, source: *const f64, part: Part<Self>) -> __m256d {
        // SAFETY: the caller's promise, and `self` proves the instructions.
        unsafe {
            match part.0 {
                None => _mm256_loadu_pd(source),
                Some(mask) => _mm256_maskload_pd(source, _mm256_castpd_si256(mask)),
            }
        }
    }

    #[inline(always)]
    unsafe fn store_part(self, target: *mut f64, part: Part<Self>, vector: __m256d) {
        // SAFETY: as for `load_part`.
        unsafe {
            match part.0 {
                None => _mm256_storeu_pd(target, vector),
                Some(mask) => _mm256_maskstore_pd(target, _mm256_castpd_si256(mask), vector),
            }
        }
    }
}
