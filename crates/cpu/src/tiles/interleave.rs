//! Transposes between a few planes and pixels of as many channels, which would leave most of a square empty.

use super::block::{Plane, Steps};
use super::grid::Extent;
use crate::isa::Isa;

/// Makes the copy if it is one of those, and says whether it was.
///
/// # Safety
/// As for [`super::Mover::copy`].
#[inline]
pub unsafe fn interleave<T: Copy>(isa: Isa, from: Plane, to: Plane, extent: Extent) -> bool {
    let size = size_of::<T>();
    if from.steps.row != size as isize || to.steps.column != size as isize {
        return false;
    }
    // SAFETY: passed on; the pixels are dense, and so is each plane.
    unsafe {
        if to.steps == Steps::dense(extent.columns, size) && extent.columns <= extent.rows {
            by_channels::<T, true>(isa, from.transposed(), to.start.cast(), extent.columns, extent.rows)
        } else {
            from.transposed().steps == Steps::dense(extent.rows, size)
                && by_channels::<T, false>(isa, to, from.start.cast(), extent.rows, extent.columns)
        }
    }
}

/// # Safety
/// As for [`transfer`].
unsafe fn by_channels<T: Copy, const TO_PIXELS: bool>(
    isa: Isa,
    planes: Plane,
    pixels: *mut T,
    channels: usize,
    len: usize,
) -> bool {
    let transfer = match channels {
        2 => transfer::<T, TO_PIXELS, 2>,
        3 => transfer::<T, TO_PIXELS, 3>,
        4 => transfer::<T, TO_PIXELS, 4>,
        _ => return false,
    };
    // SAFETY: passed on.
    unsafe { transfer(isa, planes, pixels, len) };
    true
}

/// # Safety
/// `planes` must have a contiguous row of `len` for each channel, and `pixels` as many elements elsewhere.
unsafe fn transfer<T: Copy, const TO_PIXELS: bool, const CHANNELS: usize>(
    isa: Isa,
    planes: Plane,
    pixels: *mut T,
    len: usize,
) {
    let planes: [*mut T; CHANNELS] = std::array::from_fn(|channel| planes.at(channel, 0));
    isa.vectorize(
        #[inline(always)]
        move || {
            for index in 0..len {
                for (channel, plane) in planes.iter().enumerate() {
                    // SAFETY: passed on.
                    unsafe {
                        let (in_plane, in_pixel) = (plane.add(index), pixels.add(index * CHANNELS + channel));
                        if TO_PIXELS {
                            in_pixel.write(in_plane.read())
                        } else {
                            in_plane.write(in_pixel.read())
                        }
                    }
                }
            }
        },
    );
}
