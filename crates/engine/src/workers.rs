//! The threads that run operations which were not ready when they were pushed.

use std::collections::VecDeque;
use std::sync::Mutex;

use crate::signal::Signal;
use crate::{gate, lock};

/// Kernels are parallel inside, so more workers would only compete with them.
const MOST_WORKERS: usize = 4;

type Task = Box<dyn FnOnce() + Send>;

struct Workers {
    tasks: VecDeque<Task>,
    idle: Vec<Signal>,
    started: usize,
}

static WORKERS: Mutex<Workers> = Mutex::new(Workers { tasks: VecDeque::new(), idle: Vec::new(), started: 0 });

pub(crate) fn submit(task: Task) {
    lock(&WORKERS).tasks.push_back(task);
    wake();
}

/// Finds a thread for the waiting tasks, if there are any.
pub(crate) fn wake() {
    let mut workers = lock(&WORKERS);
    if workers.tasks.is_empty() {
        return;
    }
    if let Some(idle) = workers.idle.pop() {
        return idle.raise();
    }
    if workers.started == MOST_WORKERS {
        return;
    }
    let spawned = std::thread::Builder::new().name("mxnet-engine".into()).spawn(|| {
        loop {
            // Leaving the gate after each task lets deferred callbacks and forks through.
            gate::enter(run_one_or_sleep);
        }
    });
    workers.started += usize::from(spawned.is_ok());
    if workers.started == 0 {
        // The system has no thread to give, and the work must not wait for ever.
        let task = workers.tasks.pop_front();
        drop(workers);
        task.into_iter().for_each(|task| task());
        wake();
    }
}

fn run_one_or_sleep() {
    let mut workers = lock(&WORKERS);
    if let Some(task) = workers.tasks.pop_front() {
        let more = !workers.tasks.is_empty();
        drop(workers);
        if more {
            wake();
        }
        task();
    } else {
        let signal = Signal::new();
        workers.idle.push(signal.clone());
        drop(workers);
        signal.wait();
    }
}

/// In a forked child, which has none of the threads.
pub(crate) fn forget_threads() {
    let mut workers = lock(&WORKERS);
    workers.idle.clear();
    workers.started = 0;
}
