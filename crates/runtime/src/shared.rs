//! Passing arrays between processes.

use std::ffi::c_int;
use std::fs::File;
use std::sync::Arc;

use mxrs_core::{Context, Device, Result, Storage, TensorType};

use crate::NDArray;

/// The descriptor of some shared memory that starts with an array's elements.
pub enum Export {
    /// The array's own, which stays open while the array lives.
    Own(c_int),
    Copy(File),
}

impl Export {
    pub fn descriptor(&self) -> c_int {
        match self {
            Self::Own(descriptor) => *descriptor,
            Self::Copy(file) => mxrs_platform::shared::descriptor(file),
        }
    }
}

impl NDArray {
    /// Waits for the writes so far, which the other process cannot do.
    pub fn export(&self) -> Result<Export> {
        let buffer = self.tensor()?.region.buffer();
        match buffer.storage.descriptor().filter(|_| buffer.start == 0) {
            Some(descriptor) => self.wait_to_read().map(|()| Export::Own(descriptor)),
            None => self.read(Storage::shared_copy)?.map(Export::Copy),
        }
    }

    pub fn import(file: File, ty: TensorType) -> Result<Arc<Self>> {
        Self::from_storage(
            Storage::map_shared(file, ty.bytes())?,
            ty,
            Context { device: Device::CpuShared, id: 0 },
        )
    }
}
