//! The threads that run operations which were not ready when they were pushed.

use std::cell::Cell;
use std::collections::VecDeque;
use std::time::Duration;

use crate::gate;
use crate::signal::Signal;
use crate::sync::{self, Mutex, MutexGuard, global, lock, per_thread};

/// Kernels are parallel inside, so more workers would only compete with them.
const MOST_WORKERS: usize = if cfg!(feature = "loom") { 1 } else { 4 };
/// A worker retires after this long without a task.
const IDLE_TIME: Duration = Duration::from_secs(10);

type Task = Box<dyn FnOnce() + Send>;

struct Workers {
    tasks: VecDeque<Task>,
    idle: Vec<Signal>,
    /// All but those whose callback is waiting for the engine.
    available: usize,
}

global!(WORKERS: Mutex<Workers> = Mutex::new(Workers { tasks: VecDeque::new(), idle: Vec::new(), available: 0 }));
per_thread!(const IS_WORKER: Cell<bool> = Cell::new(false));

fn set_worker(is_worker: bool) -> bool {
    IS_WORKER.with(|flag| flag.replace(is_worker))
}

pub(crate) fn submit(task: Task) {
    let mut workers = lock(&WORKERS);
    workers.tasks.push_back(task);
    find_thread(workers);
}

/// Finds a thread for the waiting tasks, if there are any.
pub(crate) fn wake() {
    find_thread(lock(&WORKERS));
}

fn find_thread(mut workers: MutexGuard<'_, Workers>) {
    if workers.tasks.is_empty() {
        return;
    }
    if let Some(idle) = workers.idle.pop() {
        return idle.raise();
    }
    if workers.available >= MOST_WORKERS {
        return;
    }
    if sync::spawn("mxnet-engine", serve) {
        workers.available += 1;
    } else if workers.available == 0 {
        stand_in(workers);
    }
}

/// The system has no thread to give, and the work must not wait for ever.
fn stand_in(mut workers: MutexGuard<'_, Workers>) {
    let was_worker = set_worker(true);
    workers.available += 1;
    while let Some(task) = workers.tasks.pop_front() {
        drop(workers);
        task();
        workers = lock(&WORKERS);
    }
    workers.available = workers.available.saturating_sub(1);
    set_worker(was_worker);
}

fn serve() {
    set_worker(true);
    // Leaving the gate after each task lets deferred callbacks and forks through.
    while gate::enter(run_one_or_sleep) {}
}

/// Whether the worker stays.
fn run_one_or_sleep() -> bool {
    let mut workers = lock(&WORKERS);
    if let Some(task) = workers.tasks.pop_front() {
        find_thread(workers);
        task();
        return true;
    }
    let signal = Signal::new();
    workers.idle.push(signal.clone());
    drop(workers);
    if signal.wait(Some(IDLE_TIME)) {
        return true;
    }
    let mut workers = lock(&WORKERS);
    let stays = signal.is_raised();
    if !stays {
        workers.idle.retain(|idle| *idle != signal);
        workers.available -= 1;
    }
    stays
}

/// A worker that waits, from inside a callback, may be waiting for a task. So another takes its place.
pub(crate) fn while_blocked<R>(wait: impl FnOnce() -> R) -> R {
    if !set_worker(false) {
        return wait();
    }
    let mut workers = lock(&WORKERS);
    workers.available -= 1;
    find_thread(workers);
    let result = wait();
    lock(&WORKERS).available += 1;
    set_worker(true);
    result
}

/// In a forked child, which has none of the other threads.
pub(crate) fn forget_threads() {
    let mut workers = lock(&WORKERS);
    workers.idle.clear();
    workers.available = IS_WORKER.with(Cell::get).into();
}
