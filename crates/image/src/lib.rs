//! Decoding and resampling of images, by the conventions of OpenCV, on whose pixels people's models were trained.
//!
//! Everything here runs on the calling thread and takes no lock.

#![forbid(unsafe_code)]

mod border;
mod buffer;
mod decode;
mod interpolation;
mod resize;
mod sample;
mod warp;

pub use border::{Border, Margins, add_border};
pub use buffer::{Image, Rect, Size, View};
pub use decode::{Colors, MAX_PIXELS, Orientation, decode};
pub use interpolation::Interpolation;
pub use resize::{resize, resize_and_crop, resize_into};
pub use sample::Sample;
pub use warp::warp_affine;
