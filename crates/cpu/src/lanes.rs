//! The vectors in which products, convolutions and pooling are written once for every instruction set, and
//! for `f64` too.

use std::ops::Add;

use mxrs_core::{Compiled, DType, Error, Result};
use rten_simd::isa::GenericIsa;
use rten_simd::ops::{BitOps, NumOps};

use crate::isa::{Isa, Target};

/// No vector has more lanes.
pub const MOST_LANES: usize = 16;

pub trait Float: Copy + Add<Output = Self> + Send + Sync + 'static {
    const ZERO: Self;
    fn from_f64(value: f64) -> Self;
}

impl Float for f32 {
    const ZERO: Self = 0.0;

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value as Self
    }
}

impl Float for f64 {
    const ZERO: Self = 0.0;

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value
    }
}

/// The first lanes of a vector.
#[derive(Clone, Copy)]
pub struct Part<L: Lanes>(Option<L::Mask>);

impl<L: Lanes> Part<L> {
    pub const WHOLE: Self = Self(None);
}

/// Vector operations. They compile to single instructions only in code that is inlined into
/// [`Lanes::vectorize`].
pub trait Lanes: Copy + Send + Sync + 'static {
    type Item: Float;
    type Vector: Copy;
    type Mask: Copy;
    const LEN: usize;
    /// How many vectors wide a tile of a product can be without leaving the registers.
    const TILE_VECTORS: usize;

    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R;
    fn splat(self, item: Self::Item) -> Self::Vector;
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `a * b + c`
    fn mul_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;
    fn sum(self, a: Self::Vector) -> Self::Item;
    fn less(self, a: Self::Vector, b: Self::Vector) -> Self::Mask;
    fn at_most(self, a: Self::Vector, b: Self::Vector) -> Self::Mask;
    fn equal(self, a: Self::Vector, b: Self::Vector) -> Self::Mask;
    fn select(self, mask: Self::Mask, set: Self::Vector, clear: Self::Vector) -> Self::Vector;
    /// `a[0], b[0], a[1], b[1], …` in two vectors.
    fn zip(self, a: Self::Vector, b: Self::Vector) -> [Self::Vector; 2];
    /// The first `len` lanes, or all if there are fewer.
    fn part(self, len: usize) -> Part<Self>;

    /// The other lanes are zero.
    ///
    /// # Safety
    /// The part's lanes must be readable.
    unsafe fn load_part(self, source: *const Self::Item, part: Part<Self>) -> Self::Vector;

    /// # Safety
    /// The part's lanes must be writable.
    unsafe fn store_part(self, target: *mut Self::Item, part: Part<Self>, vector: Self::Vector);

    /// # Safety
    /// A whole vector must be readable.
    #[inline(always)]
    unsafe fn load(self, source: *const Self::Item) -> Self::Vector {
        // SAFETY: the caller's promise.
        unsafe { self.load_part(source, Part::WHOLE) }
    }

    /// # Safety
    /// A whole vector must be writable.
    #[inline(always)]
    unsafe fn store(self, target: *mut Self::Item, vector: Self::Vector) {
        // SAFETY: the caller's promise.
        unsafe { self.store_part(target, Part::WHOLE, vector) }
    }

    /// Passes NaN on.
    #[inline(always)]
    fn clamp(self, vector: Self::Vector, lowest: Self::Vector, highest: Self::Vector) -> Self::Vector {
        clamp_by_selection(self, vector, lowest, highest)
    }

    #[inline(always)]
    fn constant(self, value: f64) -> Self::Vector {
        self.splat(Self::Item::from_f64(value))
    }

    #[inline(always)]
    fn zero(self) -> Self::Vector {
        self.splat(Self::Item::ZERO)
    }
}

#[inline(always)]
fn clamp_by_selection<L: Lanes>(
    lanes: L,
    vector: L::Vector,
    lowest: L::Vector,
    highest: L::Vector,
) -> L::Vector {
    let raised = lanes.select(lanes.less(vector, lowest), lowest, vector);
    lanes.select(lanes.less(highest, raised), highest, raised)
}

/// Compiles a kernel for whichever vectors it is given.
pub trait ForLanes: Sized {
    fn compile<L: Lanes>(self, lanes: L) -> Result<Compiled>;

    fn compile_for(self, isa: Isa, dtype: DType) -> Result<Compiled> {
        match (dtype, isa) {
            #[cfg(target_arch = "x86_64")]
            (DType::F32, Isa::Avx512(isa)) => self.compile(Singles(isa)),
            #[cfg(target_arch = "x86_64")]
            (DType::F32, Isa::Avx2(isa)) => self.compile(Singles(isa)),
            #[cfg(target_arch = "aarch64")]
            (DType::F32, Isa::Neon(isa)) => self.compile(Singles(isa)),
            (DType::F32, Isa::Portable(isa)) => self.compile(Singles(isa)),
            (DType::F64, _) => self.compile(Doubles),
            _ => Err(Error::internal(format!("this kernel has no {} variant", dtype.name()))),
        }
    }
}

/// Asks for a line to be brought into the second-level cache. Any address will do.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 processor has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults, and changes nothing that a program can see.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}

/// What `rten_simd` does not say about an instruction set.
trait Registers: Target {
    const COUNT: usize;
    /// Whether `min` and `max` give NaN when their second operand is.
    const PASSES_NAN: bool = true;
    fn zip(self, a: Self::F32, b: Self::F32) -> [Self::F32; 2];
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

/// The `f32` vectors of an instruction set.
#[derive(Clone, Copy)]
struct Singles<I>(I);

impl<I: Registers> Lanes for Singles<I> {
    type Item = f32;
    type Vector = I::F32;
    type Mask = I::M32;
    const LEN: usize = size_of::<I::F32>() / size_of::<f32>();
    const TILE_VECTORS: usize = I::COUNT / 8;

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

/// Pairs of `f64`, which the compiler maps to the vectors that every 64-bit processor has.
#[derive(Clone, Copy)]
struct Doubles;

type Pair = [f64; 2];

impl Lanes for Doubles {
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
