//! MXNet's file formats.
