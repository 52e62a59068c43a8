//! Decoding and resampling of images.

#![forbid(unsafe_code)]
