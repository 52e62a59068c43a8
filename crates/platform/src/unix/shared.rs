//! Nameless files, which other processes can map.

use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr::NonNull;

#[cfg(target_os = "linux")]
use in_memory as nameless;
#[cfg(not(target_os = "linux"))]
use unlinked as nameless;

pub use nameless::create;

/// Unlike a file in `/dev/shm`, which containers keep small, this kind is limited only by the memory.
#[cfg(target_os = "linux")]
mod in_memory {
    use super::*;

    pub const MAP_FLAGS: c_int = libc::MAP_SHARED | libc::MAP_POPULATE;

    /// An empty file.
    pub fn create() -> io::Result<File> {
        // The C library has had a function for this only since glibc 2.27.
        // SAFETY: the name is a C string.
        let descriptor =
            unsafe { libc::syscall(libc::SYS_memfd_create, c"mxnet-array".as_ptr(), libc::MFD_CLOEXEC) };
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: it was opened just now, and has no other owner.
        Ok(unsafe { File::from_raw_fd(descriptor as c_int) })
    }

    pub fn is_one(descriptor: c_int) -> bool {
        // SAFETY: it only reads flags, which nothing but a file in memory has.
        unsafe { libc::fcntl(descriptor, libc::F_GET_SEALS) >= 0 }
    }
}

#[cfg(not(target_os = "linux"))]
mod unlinked {
    use super::*;

    pub const MAP_FLAGS: c_int = libc::MAP_SHARED;

    /// An empty file.
    pub fn create() -> io::Result<File> {
        tempfile::tempfile()
    }

    pub fn is_one(descriptor: c_int) -> bool {
        // SAFETY: zeros are a valid `stat`, and the call checks the descriptor.
        unsafe {
            let mut status: libc::stat = std::mem::zeroed();
            libc::fstat(descriptor, &raw mut status) == 0
                && status.st_mode & libc::S_IFMT == libc::S_IFREG
                && status.st_nlink == 0
        }
    }
}

/// Takes over a descriptor, if it is one of a nameless file.
///
/// # Safety
/// The caller gives such a descriptor up.
pub unsafe fn adopt(descriptor: c_int) -> Option<File> {
    // SAFETY: it is open, and the caller gives it up.
    nameless::is_one(descriptor).then(|| unsafe { File::from_raw_fd(descriptor) })
}

/// The number that the C API passes around.
pub fn descriptor(file: &File) -> c_int {
    file.as_raw_fd()
}

/// The system gives out the lowest free number, so a high one means that most are taken.
pub fn descriptors_are_scarce(latest: &File) -> bool {
    // SAFETY: it only reads a limit.
    let most = unsafe { libc::sysconf(libc::_SC_OPEN_MAX) };
    most > 0 && libc::c_long::from(latest.as_raw_fd()) > most / 2
}

/// Maps a file's first bytes, until [`super::memory::unmap`].
pub fn map(file: &File, len: usize) -> io::Result<NonNull<u8>> {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: a mapping at an address of the kernel's choice disturbs nothing.
    let start =
        unsafe { libc::mmap(std::ptr::null_mut(), len, access, nameless::MAP_FLAGS, file.as_raw_fd(), 0) };
    NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED).ok_or_else(io::Error::last_os_error)
}
