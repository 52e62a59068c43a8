//! This process's memory.

use std::ptr::NonNull;

use crate::HUGE_PAGE;

/// Zeroed pages, huge ones where possible. `size` must be a whole number of pages.
pub fn map(size: usize) -> Option<NonNull<u8>> {
    // Huge pages need an aligned range, so map one more and trim both ends.
    let slack = if size >= HUGE_PAGE { HUGE_PAGE } else { 0 };
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: an anonymous mapping at an address of the kernel's choice disturbs nothing.
    let mapped = unsafe { libc::mmap(std::ptr::null_mut(), size.checked_add(slack)?, access, kind, -1, 0) };
    if mapped == libc::MAP_FAILED {
        return None;
    }
    if slack == 0 {
        return NonNull::new(mapped.cast());
    }
    let lead = (mapped as usize).next_multiple_of(HUGE_PAGE) - mapped as usize;
    // SAFETY: all three ranges are whole pages of the mapping made above.
    unsafe {
        let start = mapped.byte_add(lead);
        if lead > 0 {
            libc::munmap(mapped, lead);
        }
        libc::munmap(start.byte_add(size), slack - lead);
        #[cfg(target_os = "linux")]
        libc::madvise(start, size, libc::MADV_HUGEPAGE);
        NonNull::new(start.cast())
    }
}

/// # Safety
/// Exactly this range came from [`map`] or [`super::shared::map`], and nothing uses it any more.
pub unsafe fn unmap(start: NonNull<u8>, size: usize) {
    // SAFETY: the caller's promise.
    unsafe { libc::munmap(start.as_ptr().cast(), size) };
}

/// Has the heap return its free pages, which glibc does not do for those between blocks in use.
pub fn trim_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Whether this process can read `len` bytes at an address; nothing, where the system will not say.
#[cfg(target_os = "linux")]
pub fn is_readable(address: usize, len: usize) -> Option<bool> {
    let mut copy = vec![0_u8; len];
    let [local, remote] = [copy.as_mut_ptr().cast(), address as *mut libc::c_void]
        .map(|iov_base| libc::iovec { iov_base, iov_len: len });
    // SAFETY: the call writes no more than `copy` holds, and checks the other address itself.
    let read =
        unsafe { libc::process_vm_readv(libc::getpid(), &raw const local, 1, &raw const remote, 1, 0) };
    let is_forbidden = read < 0 && std::io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT);
    (!is_forbidden).then_some(read == len as isize)
}

#[cfg(not(target_os = "linux"))]
pub fn is_readable(_address: usize, _len: usize) -> Option<bool> {
    None
}
