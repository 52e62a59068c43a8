//! The hooks that run around `fork`.

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, Ordering};

use crate::{chore, gate, scheduler, workers};

/// Not a `Once`: a child forked while that ran would wait on it for ever.
static INSTALLED: AtomicBool = AtomicBool::new(false);

pub(crate) fn install_hooks() {
    if !cfg!(feature = "loom")
        && !INSTALLED.load(Ordering::Relaxed)
        && !INSTALLED.swap(true, Ordering::Relaxed)
    {
        // SAFETY: the gate is closed at the fork, so no other thread holds a lock.
        unsafe { mxrs_platform::fork::add_hooks(Some(before), Some(in_parent), Some(in_child)) };
    }
}

pub extern "C" fn before() {
    gate::close();
}

pub extern "C" fn in_parent() {
    gate::open();
}

extern "C" fn in_child() {
    gate::forget_other_threads();
    workers::forget_threads();
    chore::forget_threads();
    scheduler::mark_forked();
    gate::open();
}
