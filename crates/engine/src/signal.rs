//! Blocking a thread, outside the gate and holding no lock.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crate::gate;
use crate::sync::{self, AtomicBool, Thread};

/// Wakes the thread that made it, once.
#[derive(Clone)]
pub(crate) struct Signal(Arc<(Thread, AtomicBool)>);

impl PartialEq for Signal {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Signal {
    pub(crate) fn new() -> Self {
        Self(Arc::new((sync::current(), AtomicBool::new(false))))
    }

    pub(crate) fn raise(&self) {
        let (thread, raised) = &*self.0;
        raised.store(true, Ordering::Release);
        thread.unpark();
    }

    pub(crate) fn is_raised(&self) -> bool {
        let (_, raised) = &*self.0;
        raised.load(Ordering::Acquire)
    }

    /// Whether it was raised within the limit.
    pub(crate) fn wait(&self, limit: Option<Duration>) -> bool {
        gate::outside(|| sync::park_until(|| self.is_raised(), limit))
    }
}
