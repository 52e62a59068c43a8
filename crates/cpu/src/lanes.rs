//! The vectors in which products, convolutions and pooling are written once for every instruction set, and
//! for `f64` too.

mod pairs;
#[cfg(target_arch = "x86_64")]
mod quads;
mod singles;

use std::ops::{Add, Mul};

use mxrs_core::{Compiled, DType, Error, Result};

use self::pairs::Pairs;
use self::singles::Singles;
use crate::isa::Isa;

/// No vector has more lanes.
pub const MOST_LANES: usize = 16;

/// For each lane of a vector, the lane that it comes from.
pub type Order = [u32; MOST_LANES];

pub trait Float: Copy + Add<Output = Self> + Mul<Output = Self> + Send + Sync + 'static {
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
    /// Whether there is a [`Self::shuffle`].
    const SHUFFLES: bool = false;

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

    fn shuffle(self, _vector: Self::Vector, _order: &Order) -> Self::Vector {
        unreachable!("these vectors have no shuffle")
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
            #[cfg(target_arch = "x86_64")]
            (DType::F64, Isa::Avx512(_) | Isa::Avx2(_)) => match quads::Quads::new() {
                Some(lanes) => self.compile(lanes),
                None => self.compile(Pairs),
            },
            (DType::F64, _) => self.compile(Pairs),
            _ => Err(Error::internal(format!("this kernel has no {} variant", dtype.name()))),
        }
    }
}
