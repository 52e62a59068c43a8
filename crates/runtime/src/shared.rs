//! Passing arrays between processes.

use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::Arc;

use mxrs_core::{Context, Device, Result, Storage, TensorType};

use crate::NDArray;

/// The descriptor of some shared memory that starts with an array's elements.
pub enum Export {
    /// The array's own, which stays open while the array lives.
    Own(RawFd),
    Copy(OwnedFd),
}

impl AsRawFd for Export {
    fn as_raw_fd(&self) -> RawFd {
        match self {
            Self::Own(descriptor) => *descriptor,
            Self::Copy(file) => file.as_raw_fd(),
        }
    }
}

impl NDArray {
    /// Waits for the writes so far, which the other process cannot do.
    pub fn export(&self) -> Result<Export> {
        let buffer = self.tensor()?.region.buffer();
        match buffer.storage.descriptor().filter(|_| buffer.start == 0) {
            Some(descriptor) => self.wait_to_read().map(|()| Export::Own(descriptor.as_raw_fd())),
            None => self.read(Storage::shared_copy)?.map(Export::Copy),
        }
    }

    pub fn import(file: OwnedFd, ty: TensorType) -> Result<Arc<Self>> {
        Self::from_storage(
            Storage::map_shared(file, ty.bytes())?,
            ty,
            Context { device: Device::CpuShared, id: 0 },
        )
    }
}
