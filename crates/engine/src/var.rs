//! Variables, and the turns that operations take on them.
//!
//! A variable counts the operations admitted and finished. A writer's turn comes when all before it have
//! finished; a reader's, when all up to the last writer have.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use crate::failure::Failure;
use crate::sync::{AtomicBool, AtomicU64, Mutex, lock};

/// Something with many readers or one writer. It displays as its subject.
#[derive(Clone)]
pub struct Var(Arc<State<dyn fmt::Display + Send + Sync>>);

/// The counters change only under the queue's lock, which orders them.
struct State<Subject: ?Sized> {
    admitted: AtomicU64,
    admitted_to_last_write: AtomicU64,
    finished: AtomicU64,
    /// The last operation admitted, so that one that names a variable twice takes one turn.
    last_operation: AtomicU64,
    ignores_failures: bool,
    has_failed: AtomicBool,
    failure: Mutex<Option<Arc<Failure>>>,
    subject: Subject,
}

impl Default for Var {
    fn default() -> Self {
        Self::of("a variable")
    }
}

impl fmt::Display for Var {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.subject.fmt(f)
    }
}

impl Var {
    pub fn new() -> Self {
        Self::default()
    }

    /// `subject` is what the report of a stall calls it.
    pub fn of(subject: impl fmt::Display + Send + Sync + 'static) -> Self {
        Self::with(subject, false)
    }

    /// A variable that orders its users but passes no error between them, such as a random generator's.
    pub fn ordering_only(subject: &'static str) -> Self {
        Self::with(subject, true)
    }

    fn with(subject: impl fmt::Display + Send + Sync + 'static, ignores_failures: bool) -> Self {
        Self(Arc::new(State {
            admitted: AtomicU64::new(0),
            admitted_to_last_write: AtomicU64::new(0),
            finished: AtomicU64::new(0),
            last_operation: AtomicU64::new(0),
            ignores_failures,
            has_failed: AtomicBool::new(false),
            failure: Mutex::new(None),
            subject,
        }))
    }

    /// Whether a new variable would do as well: nobody else has this one, and it carries no error.
    pub fn is_spent(&self) -> bool {
        Arc::strong_count(&self.0) == 1 && self.live_failure().is_none()
    }

    #[inline]
    pub(crate) fn id(&self) -> VarId {
        Arc::as_ptr(&self.0).addr()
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

pub(crate) struct Use {
    pub(crate) var: Var,
    pub(crate) writes: bool,
    /// How many of the variable's operations must finish first.
    turn: u64,
}

impl Use {
    pub(crate) fn has_turn(&self) -> bool {
        self.var.0.finished.load(Relaxed) >= self.turn
    }
}

/// Unique among the variables that exist.
pub(crate) type VarId = usize;

/// A variable, and how many of its operations have finished or must.
pub(crate) type Milestone = (VarId, u64);

/// What the queue counts an operation as, until it finishes.
#[derive(Clone, Copy, Default)]
pub(crate) enum Charge {
    #[default]
    Nothing,
    Bytes,
    Asynchronous,
}

/// The variables of one operation. Naming one twice, or for both reading and writing, is fine.
#[derive(Default)]
pub struct Uses {
    pub(crate) entries: SmallVec<[Use; 4]>,
    pub(crate) name: Option<Arc<str>>,
    pub(crate) bytes: usize,
    pub(crate) charge: Charge,
}

impl Uses {
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// What the report of a stall calls the operation.
    #[inline]
    pub fn named(mut self, name: impl Into<Arc<str>>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// How much memory the operation keeps alive while it waits.
    #[inline]
    pub fn owning(mut self, bytes: usize) -> Self {
        self.bytes = bytes;
        self
    }

    pub fn reading<'a>(self, vars: impl IntoIterator<Item = &'a Var>) -> Self {
        self.with(vars, false)
    }

    pub fn writing<'a>(self, vars: impl IntoIterator<Item = &'a Var>) -> Self {
        self.with(vars, true)
    }

    #[inline]
    fn with<'a>(mut self, vars: impl IntoIterator<Item = &'a Var>, writes: bool) -> Self {
        // For the usual one or two, pushing costs less than `extend` does.
        vars.into_iter().for_each(|var| self.entries.push(Use { var: var.clone(), writes, turn: 0 }));
        self
    }

    /// Takes a turn on every variable. Operations are numbered from one.
    pub(crate) fn admit(&mut self, operation: u64) {
        self.entries.sort_by_key(|entry| !entry.writes);
        self.entries.retain(|entry| {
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

    /// The first variable that the operation still waits for.
    #[inline]
    pub(crate) fn waiting(&self) -> Option<&Use> {
        self.entries.iter().find(|entry| !entry.has_turn())
    }

    #[inline]
    pub(crate) fn obstacle(&self) -> Option<Milestone> {
        self.waiting().map(|entry| (entry.var.id(), entry.turn))
    }

    pub(crate) fn find(&self, var: &Var) -> Option<&Use> {
        self.entries.iter().find(|entry| entry.var.id() == var.id())
    }

    pub(crate) fn finish(&self, mut reached: impl FnMut(Milestone)) {
        for Use { var, .. } in &self.entries {
            let finished = var.0.finished.load(Relaxed) + 1;
            var.0.finished.store(finished, Relaxed);
            reached((var.id(), finished));
        }
    }

    pub(crate) fn live_failure(&self) -> Option<Arc<Failure>> {
        self.entries.iter().find_map(|entry| entry.var.live_failure())
    }

    pub(crate) fn fail_written(&self, failure: &Arc<Failure>) {
        self.entries.iter().filter(|entry| entry.writes).for_each(|entry| entry.var.fail(failure));
    }
}
