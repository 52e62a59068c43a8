//! Memory that other processes can map: a nameless file, which lives while anybody has it open or mapped.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::NonNull;

use super::block::{Block, HUGE_PAGE};
use super::{Owner, Storage};
use crate::{Error, Result, ensure};

pub(super) struct Mapping {
    start: NonNull<u8>,
    len: usize,
    file: Option<OwnedFd>,
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is exactly the range that was mapped.
        unsafe { libc::munmap(self.start.as_ptr().cast(), self.len) };
    }
}

fn failed(error: io::Error) -> Error {
    Error::new(format!("cannot get shared memory: {error}"))
}

/// Unlike a file in `/dev/shm`, which containers keep small, it is limited only by the memory.
fn nameless_file(len: usize) -> Result<File> {
    // The system promises such a file any size, so ask it whether it would grant as much ordinary memory.
    let is_possible =
        len < HUGE_PAGE || len.checked_next_multiple_of(HUGE_PAGE).and_then(Block::new).is_some();
    ensure!(is_possible, "out of memory for {len} bytes of shared memory");
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"mxnet-array".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(failed(io::Error::last_os_error()));
    }
    // SAFETY: it was opened just now, and has no other owner.
    let file = unsafe { File::from_raw_fd(descriptor) };
    file.set_len(len.max(1) as u64).map_err(failed)?;
    Ok(file)
}

/// The system gives out the lowest free number, so a high one means that most are taken.
fn descriptors_are_scarce(latest: &OwnedFd) -> bool {
    // SAFETY: it only reads a limit.
    let most = unsafe { libc::sysconf(libc::_SC_OPEN_MAX) };
    most > 0 && libc::c_long::from(latest.as_raw_fd()) > most / 2
}

impl Storage {
    /// Zeros in shared memory.
    pub fn allocate_shared(len: usize) -> Result<Self> {
        Self::map_shared(nameless_file(len)?.into(), len)
    }

    /// New shared memory with these contents, for [`Self::map_shared`].
    pub fn shared_copy(bytes: &[u8]) -> Result<OwnedFd> {
        let mut file = nameless_file(bytes.len())?;
        io::Write::write_all(&mut file, bytes).map_err(failed)?;
        Ok(file.into())
    }

    /// The first bytes of some shared memory.
    pub fn map_shared(file: OwnedFd, len: usize) -> Result<Self> {
        let file = File::from(file);
        let available = file.metadata().map_err(failed)?.len();
        ensure!(len as u64 <= available, "the shared memory has {available} bytes, not {len}");
        let (file, mapped_len) = (OwnedFd::from(file), len.max(1));
        let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_POPULATE);
        // SAFETY: a mapping at an address of the kernel's choice disturbs nothing.
        let start =
            unsafe { libc::mmap(std::ptr::null_mut(), mapped_len, access, kind, file.as_raw_fd(), 0) };
        let start = NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED);
        let start = start.ok_or_else(|| failed(io::Error::last_os_error()))?;
        // A program may keep more batches than it may have open files.
        let file = Some(file).filter(|file| !descriptors_are_scarce(file));
        let storage = Self::new(start, len, Owner::Shared(Mapping { start, len: mapped_len, file }));
        storage.expose();
        Ok(storage)
    }

    /// By which another process can map this storage, if it is shared and has kept one.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        let Owner::Shared(mapping) = &self.owner else { return None };
        mapping.file.as_ref().map(AsFd::as_fd)
    }
}
