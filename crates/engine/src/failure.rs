//! Deferred errors.

use std::any::Any;
use std::error::Error;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use crate::sync::{AtomicBool, Mutex, lock, per_thread};

/// Whatever an operation failed with.
pub type Fault = Arc<dyn Error + Send + Sync>;

pub(crate) fn fault(message: impl Into<String>) -> Fault {
    Box::<dyn Error + Send + Sync>::from(message.into()).into()
}

pub(crate) fn catching<R>(work: impl FnOnce() -> R) -> Result<R, Fault> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| Arc::new(Panicked::new(&*payload)) as Fault)
}

/// The fault of an operation that panicked.
#[derive(Debug)]
pub struct Panicked(String);

impl Panicked {
    pub fn new(payload: &(dyn Any + Send)) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied());
        Self(text.unwrap_or("a panic without a message").into())
    }
}

impl fmt::Display for Panicked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error for Panicked {}

/// One fault, shared by every variable that it has reached. It is raised once.
pub(crate) struct Failure {
    fault: Fault,
    raised: AtomicBool,
    culprit: Culprit,
}

/// The first failure that a thread has caused and not yet heard of. Later ones need no place here, because
/// raising any of them empties it.
type Unreported = Mutex<Option<Arc<Failure>>>;

per_thread!(UNREPORTED: Arc<Unreported> = Arc::default());

/// The thread that pushed an operation.
#[derive(Clone, Default)]
pub(crate) struct Culprit(Weak<Unreported>);

impl Culprit {
    pub(crate) fn this_thread() -> Self {
        Self(UNREPORTED.try_with(Arc::downgrade).unwrap_or_default())
    }

    pub(crate) fn take_unreported(&self) -> Option<Arc<Failure>> {
        lock(&*self.0.upgrade()?).take()
    }
}

impl Failure {
    pub(crate) fn new(fault: Fault, culprit: Culprit) -> Arc<Self> {
        let failure = Arc::new(Self { fault, raised: AtomicBool::new(false), culprit });
        if let Some(unreported) = failure.culprit.0.upgrade() {
            lock(&unreported).get_or_insert_with(|| failure.clone());
        }
        failure
    }

    pub(crate) fn is_live(&self) -> bool {
        !self.raised.load(Ordering::Relaxed)
    }

    /// Gives the fault to the first who asks, which clears it everywhere.
    pub(crate) fn raise(&self) -> Result<(), Fault> {
        if self.raised.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        self.culprit.take_unreported();
        Err(self.fault.clone())
    }
}
