//! The one way from a launch's buffers to raw pointers.

use mxrs_core::{Buffer, Error, Layout, Result};

/// The bytes that a layout reaches. Made once when a kernel is compiled, and checked against the buffer at
/// every launch.
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    /// Where the element at position zero starts.
    origin: usize,
    /// Where the last element in memory ends; `usize::MAX` if no buffer can hold the layout.
    end: usize,
    alignment: usize,
}

impl Operand {
    pub fn new(layout: &Layout) -> Self {
        let size = layout.dtype.size();
        if layout.shape.contains(&0) {
            return Self { origin: 0, end: 0, alignment: 1 };
        }
        let end = last_element(layout).and_then(|last| last.checked_add(1)?.checked_mul(size));
        Self { origin: layout.offset.wrapping_mul(size), end: end.unwrap_or(usize::MAX), alignment: size }
    }

    /// The address of the element at position zero. Every element of the layout is then inside the buffer,
    /// and aligned for its dtype.
    #[inline]
    pub fn locate<T>(&self, buffer: &Buffer<'_>) -> Result<Shared<T>> {
        let start = buffer.storage.as_ptr().wrapping_add(buffer.start);
        let fits = self.end <= buffer.storage.len().saturating_sub(buffer.start);
        if !fits || start.addr() & (self.alignment - 1) != 0 {
            return Err(self.refusal(buffer, fits));
        }
        Ok(Shared(start.wrapping_add(self.origin).cast()))
    }

    #[cold]
    fn refusal(&self, buffer: &Buffer<'_>, fits: bool) -> Error {
        if fits {
            return Error::new(format!("an array's data must be aligned to {} bytes", self.alignment));
        }
        let (start, len) = (buffer.start, buffer.storage.len());
        Error::internal(format!("an operand that starts at byte {start} does not fit in {len} bytes"))
    }
}

/// The offset of the last element in memory, unless it overflows or the first one's is negative.
fn last_element(layout: &Layout) -> Option<usize> {
    let (mut first, mut last) = (layout.offset, layout.offset);
    for (&length, &stride) in layout.shape.iter().zip(&layout.strides) {
        let reach = (length - 1).checked_mul(stride.unsigned_abs())?;
        if stride < 0 {
            first = first.checked_sub(reach)?;
        } else {
            last = last.checked_add(reach)?;
        }
    }
    Some(last)
}

/// A raw pointer that the team's threads may share. Whoever dereferences it keeps their writes apart.
#[derive(Debug)]
pub struct Shared<T>(*mut T);

// SAFETY: it is only an address; each dereference needs its own `unsafe` and its own reason.
unsafe impl<T> Send for Shared<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Shared<T> {}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Shared<T> {}

impl<T> Shared<T> {
    pub fn new(pointer: *mut T) -> Self {
        Self(pointer)
    }

    #[inline(always)]
    pub fn get(self) -> *mut T {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use mxrs_core::{DType, ErrorKind, Span, Storage, TensorType};

    use super::*;

    #[test]
    fn an_operand_must_be_aligned_and_inside_its_buffer() {
        let storage = Storage::allocate(48).unwrap();
        let locate = |layout: &Layout, start| {
            let found = Operand::new(layout).locate::<u8>(&Buffer { storage: &storage, start });
            found.map(|at| at.get().addr() - storage.as_ptr().addr()).map_err(|error| error.kind())
        };
        let dense = Layout::row_major(&TensorType::new(DType::F32, [10]));
        let reversed = dense.sliced(&[Span { start: 9, length: 10, step: -1 }]);
        assert_eq!(locate(&dense, 8), Ok(8));
        assert_eq!(locate(&reversed, 8), Ok(44));
        assert_eq!(locate(&dense, 2), Err(ErrorKind::Mxnet));
        assert_eq!(locate(&dense, 12), Err(ErrorKind::Internal));
        assert_eq!(locate(&Layout { offset: 8, ..reversed }, 8), Err(ErrorKind::Internal));
    }
}
