//! Hooks around `fork`.

pub type Hook = Option<unsafe extern "C" fn()>;

/// Runs the hooks at every later fork.
///
/// # Safety
/// `in_child` runs where the other threads have vanished, so it must not wait for anything that they held.
pub unsafe fn add_hooks(before: Hook, in_parent: Hook, in_child: Hook) {
    // SAFETY: the hooks are plain functions, and the library is never unloaded.
    unsafe { libc::pthread_atfork(before, in_parent, in_child) };
}
