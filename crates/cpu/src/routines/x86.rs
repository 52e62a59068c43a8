//! What `rten_simd` lacks of AVX. A register's width tells its instruction set, and having one proves that the
//! processor has that set.

use std::arch::asm;
use std::arch::x86_64::{__m256, __m512, _mm512_scalef_ps};
use std::mem::transmute_copy;

use rten_simd::Isa;

pub const fn is_avx512<I: Isa>() -> bool {
    size_of::<I::F32>() == size_of::<__m512>()
}

/// `x * 2^exponent`, with AVX-512 alone.
#[inline(always)]
pub fn scaled<I: Isa>(x: I::F32, exponent: I::F32) -> I::F32 {
    assert!(is_avx512::<I>());
    // SAFETY: both types are the same register.
    unsafe { transmute_copy(&_mm512_scalef_ps(transmute_copy(&x), transmute_copy(&exponent))) }
}

/// The compiler keeps calls of this in their order, and with them what leads from one to the next.
#[inline(always)]
pub fn pinned<I: Isa>(x: I::F32) -> I::F32 {
    macro_rules! pinned {
        ($feature:literal, $class:ident, $register:ty) => {{
            #[target_feature(enable = $feature)]
            #[inline]
            fn pin(mut x: $register) -> $register {
                // SAFETY: there is no instruction.
                unsafe { asm!("/* {0} */", inout($class) x, options(nomem, nostack, preserves_flags)) };
                x
            }
            // SAFETY: both types are the same register.
            unsafe { transmute_copy(&pin(transmute_copy(&x))) }
        }};
    }
    if is_avx512::<I>() {
        pinned!("avx512f", zmm_reg, __m512)
    } else if size_of::<I::F32>() == size_of::<__m256>() {
        pinned!("avx", ymm_reg, __m256)
    } else {
        x
    }
}
