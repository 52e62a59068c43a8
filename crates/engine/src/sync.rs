//! The threads, locks and statics that the engine is written on: the standard library's, or loom's, so that the
//! models check the very code that ships.

use std::sync::PoisonError;

#[cfg(feature = "loom")]
pub use self::modelled::*;
#[cfg(not(feature = "loom"))]
pub(crate) use self::real::*;

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(not(feature = "loom"))]
mod real {
    pub(crate) use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
    pub(crate) use std::sync::{Mutex, MutexGuard};
    pub(crate) use std::thread::{Thread, ThreadId, current};
    use std::time::{Duration, Instant};

    macro_rules! global {
        ($name:ident: $type:ty = $value:expr) => {
            static $name: $type = $value;
        };
    }

    macro_rules! per_thread {
        (const $name:ident: $type:ty = $value:expr) => {
            thread_local!(static $name: $type = const { $value });
        };
        ($name:ident: $type:ty = $value:expr) => {
            thread_local!(static $name: $type = $value);
        };
    }

    pub(crate) use {global, per_thread};

    /// Whether the system gave a thread.
    pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> bool {
        std::thread::Builder::new().name(name.into()).spawn(work).is_ok()
    }

    /// One round of a polling loop.
    pub(crate) fn pause() {
        std::thread::sleep(Duration::from_micros(100));
    }

    /// Whether `is_done` came true within the limit. Whoever makes it true must unpark this thread.
    pub(crate) fn park_until(is_done: impl Fn() -> bool, limit: Option<Duration>) -> bool {
        let deadline = limit.and_then(|limit| Instant::now().checked_add(limit));
        while !is_done() {
            match deadline.map(|deadline| deadline.checked_duration_since(Instant::now())) {
                None => std::thread::park(),
                Some(Some(left)) => std::thread::park_timeout(left),
                Some(None) => return false,
            }
        }
        true
    }
}

#[cfg(feature = "loom")]
mod modelled {
    use std::cell::{Cell, RefCell};
    use std::time::Duration;

    pub(crate) use loom::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
    pub(crate) use loom::sync::{Mutex, MutexGuard};
    pub(crate) use loom::thread::{Thread, ThreadId, current, yield_now as pause};

    macro_rules! global {
        ($name:ident: $type:ty = $value:expr) => {
            loom::lazy_static! { static ref $name: $type = $value; }
        };
    }

    macro_rules! per_thread {
        (const $name:ident: $type:ty = $value:expr) => {
            loom::thread_local!(static $name: $type = $value);
        };
        ($name:ident: $type:ty = $value:expr) => {
            loom::thread_local!(static $name: $type = $value);
        };
    }

    pub(crate) use {global, per_thread};

    // All of a model's threads run on one real one.
    thread_local! {
        static ALLOWED: Cell<usize> = const { Cell::new(0) };
        static SPAWNED: RefCell<Vec<loom::thread::JoinHandle<()>>> = const { RefCell::new(Vec::new()) };
    }

    /// After this many, the engine finds that the system has no thread to give.
    pub fn allow_threads(count: usize) {
        ALLOWED.set(count);
    }

    /// Waits for the engine's threads to retire.
    pub fn join_threads() {
        while let Some(thread) = SPAWNED.with_borrow_mut(Vec::pop) {
            thread.join().expect("the engine's threads do not panic");
        }
    }

    pub(crate) fn spawn(_name: &str, work: impl FnOnce() + Send + 'static) -> bool {
        let is_allowed = ALLOWED.replace(ALLOWED.get().saturating_sub(1)) > 0;
        if is_allowed {
            let thread = loom::thread::spawn(work);
            SPAWNED.with_borrow_mut(|spawned| spawned.push(thread));
        }
        is_allowed
    }

    /// A model has no clock: a limit may run out at any moment.
    pub(crate) fn park_until(is_done: impl Fn() -> bool, limit: Option<Duration>) -> bool {
        while !is_done() {
            if limit.is_some() {
                pause();
                return false;
            }
            loom::thread::park();
        }
        true
    }
}
