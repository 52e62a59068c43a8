//! The `f32` vectors of each instruction set.

use rten_simd::isa::GenericIsa;
use rten_simd::ops::{BitOps, NumOps};

use super::{Lanes, MOST_LANES, Order, Part, clamp_by_selection};
use crate::isa::Target;

/// What `rten_simd` does not say about an instruction set.
pub trait Registers: Target {
    const COUNT: usize;
    /// Whether `min` and `max` give NaN when their second operand is.
    const PASSES_NAN: bool = true;
    const SHUFFLES: bool = false;

    fn zip(self, a: Self::F32, b: Self::F32) -> [Self::F32; 2];

    fn shuffle(self, _vector: Self::F32, _order: &Order) -> Self::F32 {
        unreachable!("these registers have no shuffle")
    }
}

impl Registers for GenericIsa {
    const COUNT: usize = 16;
    const PASSES_NAN: bool = false;

    #[inline(always)]
    fn zip(self, a: Self::F32, b: Self::F32) -> [Self::F32; 2] {
        use rten_simd::{Isa, Simd};
        let (a, b) = (a.to_array(), b.to_array());
        [self.f32().load(&[a[0], b[0], a[1], b[1]]), self.f32().load(&[a[2], b[2], a[3], b[3]])]
    }
}

#[cfg(target_arch = "x86_64")]
impl Registers for rten_simd::isa::Avx512Isa {
    const COUNT: usize = 32;
    const SHUFFLES: bool = true;

    #[inline(always)]
    fn shuffle(self, vector: Self::F32, order: &Order) -> Self::F32 {
        use std::arch::x86_64::*;
        // SAFETY: as for `zip`, and an order has an item for every lane.
        unsafe {
            let vector = std::mem::transmute::<Self::F32, __m512>(vector);
            _mm512_permutexvar_ps(_mm512_loadu_si512(order.as_ptr().cast()), vector).into()
        }
    }

    #[inline(always)]
    fn zip(self, a: Self::F32, b: Self::F32) -> [Self::F32; 2] {
        use std::arch::x86_64::*;
        // SAFETY: `self` proves that the processor has AVX-512, and both types are sixteen floats.
        unsafe {
            let [a, b] = std::mem::transmute::<[Self::F32; 2], [__m512; 2]>([a, b]);
            let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
            [_mm512_permutex2var_ps(a, low, b).into(), _mm512_permutex2var_ps(a, high, b).into()]
        }
    }
}

#[cfg(target_arch = "x86_64")]
impl Registers for rten_simd::isa::Avx2Isa {
    const COUNT: usize = 16;
    const SHUFFLES: bool = true;

    #[inline(always)]
    fn shuffle(self, vector: Self::F32, order: &Order) -> Self::F32 {
        use std::arch::x86_64::*;
        // SAFETY: as for `zip`, and an order has an item for every lane.
        unsafe {
            let vector = std::mem::transmute::<Self::F32, __m256>(vector);
            _mm256_permutevar8x32_ps(vector, _mm256_loadu_si256(order.as_ptr().cast())).into()
        }
    }

    #[inline(always)]
    fn zip(self, a: Self::F32, b: Self::F32) -> [Self::F32; 2] {
        use std::arch::x86_64::*;
        // SAFETY: `self` proves that the processor has AVX2, and both types are eight floats.
        unsafe {
            let [a, b] = std::mem::transmute::<[Self::F32; 2], [__m256; 2]>([a, b]);
            let (low, high) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
            [
                _mm256_permute2f128_ps::<0x20>(low, high).into(),
                _mm256_permute2f128_ps::<0x31>(low, high).into(),
            ]
        }
    }
}

#[cfg(target_arch = "aarch64")]
impl Registers for rten_simd::isa::ArmNeonIsa {
    const COUNT: usize = 32;

    #[inline(always)]
    fn zip(self, a: Self::F32, b: Self::F32) -> [Self::F32; 2] {
        use std::arch::aarch64::{vzip1q_f32, vzip2q_f32};
        // SAFETY: every AArch64 processor has NEON.
        unsafe { [vzip1q_f32(a, b), vzip2q_f32(a, b)] }
    }
}

#[derive(Clone, Copy)]
pub struct Singles<I>(pub I);

impl<I: Registers> Lanes for Singles<I> {
    type Item = f32;
    type Vector = I::F32;
    type Mask = I::M32;
    const LEN: usize = size_of::<I::F32>() / size_of::<f32>();
    const TILE_VECTORS: usize = I::COUNT / 8;
    const SHUFFLES: bool = I::SHUFFLES;

    #[inline(always)]
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        self.0.enable(body)
    }

    #[inline(always)]
    fn splat(self, item: f32) -> I::F32 {
        self.0.f32().splat(item)
    }

    #[inline(always)]
    fn add(self, a: I::F32, b: I::F32) -> I::F32 {
        self.0.f32().add(a, b)
    }

    #[inline(always)]
    fn sub(self, a: I::F32, b: I::F32) -> I::F32 {
        self.0.f32().sub(a, b)
    }

    #[inline(always)]
    fn mul(self, a: I::F32, b: I::F32) -> I::F32 {
        self.0.f32().mul(a, b)
    }

    #[inline(always)]
    fn mul_add(self, a: I::F32, b: I::F32, c: I::F32) -> I::F32 {
        self.0.f32().mul_add(a, b, c)
    }

    #[inline(always)]
    fn sum(self, a: I::F32) -> f32 {
        self.0.f32().sum(a)
    }

    #[inline(always)]
    fn less(self, a: I::F32, b: I::F32) -> I::M32 {
        self.0.f32().lt(a, b)
    }

    #[inline(always)]
    fn at_most(self, a: I::F32, b: I::F32) -> I::M32 {
        self.0.f32().le(a, b)
    }

    #[inline(always)]
    fn equal(self, a: I::F32, b: I::F32) -> I::M32 {
        self.0.f32().eq(a, b)
    }

    #[inline(always)]
    fn select(self, mask: I::M32, set: I::F32, clear: I::F32) -> I::F32 {
        self.0.f32().select(set, clear, mask)
    }

    #[inline(always)]
    fn clamp(self, vector: I::F32, lowest: I::F32, highest: I::F32) -> I::F32 {
        if I::PASSES_NAN {
            self.0.f32().min(highest, self.0.f32().max(lowest, vector))
        } else {
            clamp_by_selection(self, vector, lowest, highest)
        }
    }

    #[inline(always)]
    fn zip(self, a: I::F32, b: I::F32) -> [I::F32; 2] {
        self.0.zip(a, b)
    }

    #[inline(always)]
    fn shuffle(self, vector: I::F32, order: &Order) -> I::F32 {
        self.0.shuffle(vector, order)
    }

    #[inline(always)]
    fn part(self, len: usize) -> Part<Self> {
        const NUMBERS: [f32; MOST_LANES] =
            [0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.];
        if len >= Self::LEN {
            return Part::WHOLE;
        }
        Part(Some(self.less(self.0.f32().load(&NUMBERS), self.splat(f32::from(len as u8)))))
    }

    #[inline(always)]
    unsafe fn load_part(self, source: *const f32, part: Part<Self>) -> I::F32 {
        // SAFETY: the caller's promise.
        unsafe {
            match part.0 {
                None => self.0.f32().load_ptr(source),
                Some(mask) => self.0.f32().load_ptr_mask(source, mask),
            }
        }
    }

    #[inline(always)]
    unsafe fn store_part(self, target: *mut f32, part: Part<Self>, vector: I::F32) {
        // SAFETY: the caller's promise.
        unsafe {
            match part.0 {
                None => self.0.f32().store_ptr(vector, target),
                Some(mask) => self.0.f32().store_ptr_mask(vector, target, mask),
            }
        }
    }
}
