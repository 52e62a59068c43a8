//! Variables, and the turns that operations take on them.
//!
//! A variable counts the operations admitted and finished. A writer's turn comes when all before it have
//! finished; a reader's, when all up to the last writer have.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

use smallvec::SmallVec;

use crate::failure::Failure;
use crate::lock;

/// Something with many readers or one writer.
#[derive(Clone, Default)]
pub struct Var(Arc<State>);

/// The counters change only under the scheduler's lock, which orders them.
#[derive(Default)]
struct State {
    admitted: AtomicU64,
    admitted_to_last_write: AtomicU64,
    finished: AtomicU64,
    /// The last operation admitted, so that one that names a variable twice takes one turn.
    last_operation: AtomicU64,
    ignores_failures: bool,
    has_failed: AtomicBool,
    failure: Mutex<Option<Arc<Failure>>>,
}

impl Var {
    pub fn new() -> Self {
        Self::default()
    }

    /// A variable that orders its users but passes no error between them, such as a random generator's.
    pub fn ordering_only() -> Self {
        Self(Arc::new(State { ignores_failures: true, ..State::default() }))
    }

    fn live_failure(&self) -> Option<Arc<Failure>> {
        if !self.0.has_failed.load(Relaxed) {
            return None;
        }
        lock(&self.0.failure).clone().filter(|failure| failure.is_live())
    }

    fn fail(&self, failure: &Arc<Failure>) {
        if !self.0.ignores_failures && self.live_failure().is_none() {
            *lock(&self.0.failure) = Some(failure.clone());
            self.0.has_failed.store(true, Relaxed);
        }
    }
}

struct Use {
    var: Var,
    writes: bool,
    /// How many of the variable's operations must finish first.
    turn: u64,
}

/// A variable, and how many of its operations have finished or must.
pub(crate) type Milestone = (usize, u64);

/// The variables of one operation. Naming one twice, or for both reading and writing, is fine.
#[derive(Default)]
pub struct Uses(SmallVec<[Use; 6]>);

impl Uses {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn reading<'a>(self, vars: impl IntoIterator<Item = &'a Var>) -> Self {
        self.with(vars, false)
    }

    pub fn writing<'a>(self, vars: impl IntoIterator<Item = &'a Var>) -> Self {
        self.with(vars, true)
    }

    fn with<'a>(mut self, vars: impl IntoIterator<Item = &'a Var>, writes: bool) -> Self {
        self.0.extend(vars.into_iter().map(|var| Use { var: var.clone(), writes, turn: 0 }));
        self
    }

    /// Takes a turn on every variable. Operations are numbered from one.
    pub(crate) fn admit(&mut self, operation: u64) {
        self.0.sort_by_key(|entry| !entry.writes);
        self.0.retain(|entry| {
            let state = &entry.var.0;
            if state.last_operation.load(Relaxed) == operation {
                return false;
            }
            let earlier = state.admitted.load(Relaxed);
            state.last_operation.store(operation, Relaxed);
            state.admitted.store(earlier + 1, Relaxed);
            if entry.writes {
                state.admitted_to_last_write.store(earlier + 1, Relaxed);
            }
            entry.turn = if entry.writes { earlier } else { state.admitted_to_last_write.load(Relaxed) };
            true
        });
    }

    /// The first thing that the operation still waits for.
    pub(crate) fn obstacle(&self) -> Option<Milestone> {
        let waiting = self.0.iter().find(|entry| entry.var.0.finished.load(Relaxed) < entry.turn)?;
        Some((Arc::as_ptr(&waiting.var.0) as usize, waiting.turn))
    }

    pub(crate) fn finish(&self, mut reached: impl FnMut(Milestone)) {
        for Use { var: Var(state), .. } in &self.0 {
            let finished = state.finished.load(Relaxed) + 1;
            state.finished.store(finished, Relaxed);
            reached((Arc::as_ptr(state) as usize, finished));
        }
    }

    pub(crate) fn live_failure(&self) -> Option<Arc<Failure>> {
        self.0.iter().find_map(|entry| entry.var.live_failure())
    }

    pub(crate) fn fail_written(&self, failure: &Arc<Failure>) {
        self.0.iter().filter(|entry| entry.writes).for_each(|entry| entry.var.fail(failure));
    }
}
