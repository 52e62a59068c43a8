//! Orders operations by the variables that they read and write. It knows nothing of tensors.
//!
//! Operations are admitted one at a time, each with all its variables, so waits can never form a cycle. One
//! that is ready runs at once on the calling thread; one that is not waits in a bounded queue for a worker.
//!
//! Every function here must be called inside the [`gate`], with no lock held.

#![deny(unsafe_code)]

mod failure;
mod fork;
pub mod gate;
mod scheduler;
mod signal;
mod var;
mod workers;

pub use failure::{Fault, Panicked};
pub use scheduler::{Completion, Turn, push, push_async, run, run_outside, wait_all};
pub use var::{Uses, Var};

use std::sync::{Mutex, MutexGuard, PoisonError};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
