//! Housekeeping on a timer.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use crate::{gate, sync};

/// One more in a forked child than in its parent, so that it disowns the parent's threads.
static GENERATION: AtomicU64 = AtomicU64::new(1);

/// Work that is repeated, inside the gate, for as long as it says that more is left. It has a thread only
/// during that time.
pub struct Chore {
    period: Duration,
    work: fn() -> bool,
    /// The generation that has a thread for it, or zero.
    attended_in: AtomicU64,
}

impl Chore {
    pub const fn new(period: Duration, work: fn() -> bool) -> Self {
        Self { period, work, attended_in: AtomicU64::new(0) }
    }

    /// Has the work done within a period. It is cheap to call often, and safe under any lock.
    pub fn schedule(&'static self) {
        if self.claim() && !sync::spawn("mxnet-chore", || self.attend()) {
            self.attended_in.store(0, SeqCst);
        }
    }

    fn claim(&self) -> bool {
        let now = GENERATION.load(Relaxed);
        self.attended_in.load(SeqCst) != now && self.attended_in.swap(now, SeqCst) != now
    }

    fn attend(&self) {
        let is_finished = || {
            if (self.work)() {
                return false;
            }
            // Work may have come up just before the claim was dropped.
            self.attended_in.store(0, SeqCst);
            !((self.work)() && self.claim())
        };
        loop {
            std::thread::sleep(self.period);
            if gate::enter(is_finished) {
                return;
            }
        }
    }
}

pub(crate) fn forget_threads() {
    GENERATION.fetch_add(1, Relaxed);
}
