//! Blocking a thread, outside the gate and holding no lock.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, Thread};

use crate::gate;

/// Wakes the thread that made it, once.
#[derive(Clone)]
pub(crate) struct Signal(Arc<(Thread, AtomicBool)>);

impl Signal {
    pub(crate) fn new() -> Self {
        Self(Arc::new((thread::current(), AtomicBool::new(false))))
    }

    pub(crate) fn raise(&self) {
        let (thread, raised) = &*self.0;
        raised.store(true, Ordering::Release);
        thread.unpark();
    }

    pub(crate) fn wait(&self) {
        let (_, raised) = &*self.0;
        gate::outside(|| {
            while !raised.load(Ordering::Acquire) {
                thread::park();
            }
        });
    }
}
