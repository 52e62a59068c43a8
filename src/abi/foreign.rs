//! Calling back into the host program.

use std::ffi::{c_int, c_void};

use mxrs_core::{Result, ensure};
use mxrs_engine::gate;

use super::slice;
use crate::c_api::types::{CustomOpDelFunc, MXCallbackList, MXGenericCallback};
use crate::library;

/// What a callback is passed last. Only the host program knows what it points to.
#[derive(Clone, Copy)]
pub struct State(*mut c_void);

// SAFETY: the API lets any thread make a callback, and the library never follows the pointer.
unsafe impl Send for State {}
// SAFETY: as above.
unsafe impl Sync for State {}

impl State {
    pub fn new(pointer: *mut c_void) -> Self {
        Self(pointer)
    }

    pub fn get(self) -> *mut c_void {
        self.0
    }
}

/// A copy of an `MXCallbackList`, whose deleter is called when it is dropped.
pub struct Callbacks {
    entries: Vec<(MXGenericCallback, State)>,
    deleter: usize,
}

impl Callbacks {
    /// # Safety
    /// The list's pointers keep the pointer contract, and its callbacks stay valid until the one at `deleter`,
    /// a `CustomOpDelFunc`, is called.
    pub unsafe fn copy(list: &MXCallbackList, deleter: usize) -> Result<Self> {
        // SAFETY: by the pointer contract.
        let (callbacks, states) = unsafe {
            (
                slice(list.callbacks, list.num_callbacks, "callbacks")?,
                slice(list.contexts, list.num_callbacks, "contexts")?,
            )
        };
        Ok(Self {
            entries: callbacks.iter().copied().zip(states.iter().copied().map(State)).collect(),
            deleter,
        })
    }

    /// Calls a function that fills in a list.
    ///
    /// # Safety
    /// If `create` returns nonzero, the list must be as [`Self::copy`] asks.
    pub unsafe fn created(what: &str, create: impl FnOnce(*mut MXCallbackList) -> c_int) -> Result<Self> {
        let mut list = MXCallbackList {
            num_callbacks: 0,
            callbacks: std::ptr::null_mut(),
            contexts: std::ptr::null_mut(),
        };
        // Python's `ctypes` returns an arbitrary value after an exception, and leaves the list empty.
        ensure!(gate::outside(|| create(&raw mut list)) != 0 && list.num_callbacks > 0, "{what} failed");
        // SAFETY: passed on. Such lists start with their deleter.
        unsafe { Self::copy(&list, 0) }
    }

    pub fn has(&self, index: usize) -> bool {
        self.entries.get(index).is_some_and(|(callback, _)| callback.is_some())
    }

    /// Makes a callback outside the gate. The caller must hold no lock.
    ///
    /// # Safety
    /// `Option<F>` must be the type of the callback at `index`.
    pub unsafe fn call<F>(
        &self,
        index: usize,
        what: &str,
        call: impl FnOnce(F, *mut c_void) -> c_int,
    ) -> Result<()> {
        const { assert!(size_of::<F>() == size_of::<MXGenericCallback>()) };
        ensure!(self.has(index), "there is no callback for {what}");
        let (callback, state) = &self.entries[index];
        // SAFETY: it is a function pointer that is not null, and the caller knows its type.
        let callback: F = unsafe { std::mem::transmute_copy(callback) };
        ensure!(gate::outside(|| call(callback, state.get())) != 0, "the callback for {what} failed");
        Ok(())
    }
}

impl Drop for Callbacks {
    fn drop(&mut self) {
        // An interpreter that is shutting down frees its callbacks in no particular order.
        let Some(&(deleter, state)) = self.entries.get(self.deleter).filter(|_| !library::is_shut_down())
        else {
            return;
        };
        // SAFETY: the maker of this value vouched for the deleter's type.
        if let Some(deleter) = unsafe { std::mem::transmute::<MXGenericCallback, CustomOpDelFunc>(deleter) } {
            // SAFETY: it is called once, and no callback after it.
            gate::defer(move || _ = unsafe { deleter(state.get()) });
        }
    }
}
