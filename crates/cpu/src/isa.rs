//! The choice of instruction set, made at run time.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};

use rten_simd::SimdOp;
#[cfg(target_arch = "aarch64")]
use rten_simd::isa::ArmNeonIsa;
use rten_simd::isa::GenericIsa;
#[cfg(target_arch = "x86_64")]
use rten_simd::isa::{Avx2Isa, Avx512Isa};

/// An instruction set, with the proof that this processor has it.
#[derive(Clone, Copy)]
pub enum Isa {
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512Isa),
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2Isa),
    #[cfg(target_arch = "aarch64")]
    Neon(ArmNeonIsa),
    Portable(GenericIsa),
}

impl Isa {
    /// Those of this processor, best first.
    pub fn available() -> impl Iterator<Item = Self> {
        let sets = [
            #[cfg(target_arch = "x86_64")]
            Avx512Isa::new().map(Self::Avx512),
            #[cfg(target_arch = "x86_64")]
            Avx2Isa::new().map(Self::Avx2),
            #[cfg(target_arch = "aarch64")]
            ArmNeonIsa::new().map(Self::Neon),
            Some(Self::Portable(GenericIsa::new())),
        ];
        sets.into_iter().flatten()
    }

    /// The one that `MXNET_CPU_ISA` names, or else the best.
    pub fn chosen() -> Self {
        // Not a `OnceLock`, which the child of a fork could inherit half initialised.
        static RANK: AtomicUsize = AtomicUsize::new(usize::MAX);
        Self::available().nth(RANK.load(Ordering::Relaxed)).unwrap_or_else(|| {
            let rank = Self::rank_of(&std::env::var("MXNET_CPU_ISA").unwrap_or_default());
            RANK.store(rank, Ordering::Relaxed);
            Self::chosen()
        })
    }

    fn rank_of(name: &str) -> usize {
        Self::available().position(|isa| isa.name().eq_ignore_ascii_case(name)).unwrap_or_else(|| {
            if !name.is_empty() {
                let available: Vec<_> = Self::available().collect();
                log::warn!("ignoring MXNET_CPU_ISA={name}: this processor has {available:?}");
            }
            0
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => "neon",
            Self::Portable(_) => "portable",
        }
    }

    /// Calls `body`, which must be `#[inline(always)]`, as the compiler vectorises it for this set.
    #[inline(always)]
    pub fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(isa) => isa.enable(body),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(isa) => isa.enable(body),
            _ => body(),
        }
    }

    /// Evaluates `op` as compiled for this set. Only inlined code gets the instructions, so `eval`, and every
    /// function or closure of ours that it calls with vectors, must be `#[inline(always)]`.
    #[inline]
    pub fn run<Op: SimdOp>(self, op: Op) -> Op::Output {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(isa) => isa.enable(
                #[inline(always)]
                move || op.eval(isa),
            ),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(isa) => isa.enable(
                #[inline(always)]
                move || op.eval(isa),
            ),
            #[cfg(target_arch = "aarch64")]
            Self::Neon(isa) => op.eval(isa),
            Self::Portable(isa) => op.eval(isa),
        }
    }
}

impl fmt::Debug for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[cfg(target_arch = "x86_64")]
pub fn is_intel_with_avx512() -> bool {
    Avx512Isa::new().is_some() && std::arch::x86_64::__cpuid(0).ebx.to_le_bytes() == *b"Genu"
}

#[cfg(not(target_arch = "x86_64"))]
pub fn is_intel_with_avx512() -> bool {
    false
}

/// An instruction set as a type.
pub trait Target: rten_simd::Isa + Send + Sync + 'static {
    /// Calls `body`, which must be `#[inline(always)]`, with this set's instructions enabled.
    #[inline(always)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        body()
    }
}

impl Target for GenericIsa {}

#[cfg(target_arch = "aarch64")]
impl Target for ArmNeonIsa {}

#[cfg(target_arch = "x86_64")]
impl Target for Avx512Isa {
    #[inline(always)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512vl,avx512bw,avx512dq,f16c")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: a value of this type exists only if the processor has these features.
        unsafe { enabled(body) }
    }
}

#[cfg(target_arch = "x86_64")]
impl Target for Avx2Isa {
    #[inline(always)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma,f16c")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: a value of this type exists only if the processor has these features.
        unsafe { enabled(body) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_chooses_its_set_and_anything_else_the_best() {
        for (rank, isa) in Isa::available().enumerate() {
            assert_eq!(Isa::rank_of(&isa.name().to_uppercase()), rank);
        }
        assert_eq!(["", "mmx"].map(Isa::rank_of), [0, 0]);
    }
}
