//! Keeps `fork` apart from the library's work.
//!
//! A thread takes the library's locks only while it is inside the gate, and it steps outside, holding none,
//! to block or to call foreign code. A fork waits until nobody is inside. So the child inherits no held lock
//! and no half-finished operation, and the forking thread, which may hold Python's lock, never waits for
//! anything that needs it.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use crate::sync::{AtomicUsize, global, pause, per_thread};

const CLOSED: usize = 1 << (usize::BITS - 1);

// How many threads are inside, and whether the gate is closed. Forks are rare and short, so those who wait on
// one poll: that leaves no lock for the child to inherit.
global!(STATE: AtomicUsize = AtomicUsize::new(0));

type Deferred = Vec<Box<dyn FnOnce()>>;

// Neither has a destructor, so both work while the thread exits.
per_thread!(const IS_INSIDE: Cell<bool> = Cell::new(false));
per_thread!(const DEFERRED: RefCell<ManuallyDrop<Deferred>> = RefCell::new(ManuallyDrop::new(Vec::new())));

fn is_inside() -> bool {
    IS_INSIDE.with(Cell::get)
}

fn with_deferred<R>(change: impl FnOnce(&mut Deferred) -> R) -> R {
    DEFERRED.with(|deferred| change(&mut deferred.borrow_mut()))
}

/// Runs `work` inside the gate, and then whatever it deferred. Calls may nest.
pub fn enter<R>(work: impl FnOnce() -> R) -> R {
    if is_inside() {
        return work();
    }
    crate::fork::install_hooks();
    step_in();
    let _leave = OnDrop(|| {
        step_out();
        for callback in with_deferred(std::mem::take) {
            callback();
        }
    });
    work()
}

/// Runs `work`, which may block or call foreign code, outside the gate. The caller must hold no lock.
pub fn outside<R>(work: impl FnOnce() -> R) -> R {
    if !is_inside() {
        return work();
    }
    // A call that re-enters the library must not run what its caller deferred.
    let mut deferred = with_deferred(std::mem::take);
    step_out();
    let _return = OnDrop(|| {
        step_in();
        with_deferred(|slot| slot.append(&mut deferred));
    });
    work()
}

/// Runs foreign code, such as a deleter, once this thread has left the gate. It is safe under any lock, and
/// so in destructors.
pub fn defer(callback: impl FnOnce() + 'static) {
    if is_inside() {
        with_deferred(|deferred| deferred.push(Box::new(callback)));
    } else {
        callback();
    }
}

fn step_in() {
    while STATE.fetch_add(1, Acquire) & CLOSED != 0 {
        STATE.fetch_sub(1, Release);
        while STATE.load(Acquire) & CLOSED != 0 {
            pause();
        }
    }
    IS_INSIDE.with(|inside| inside.set(true));
}

fn step_out() {
    IS_INSIDE.with(|inside| inside.set(false));
    STATE.fetch_sub(1, Release);
}

/// Returns once no other thread is inside, and keeps them out.
pub(crate) fn close() {
    while STATE.fetch_or(CLOSED, AcqRel) & CLOSED != 0 {
        pause();
    }
    while STATE.load(Acquire) & !CLOSED > usize::from(is_inside()) {
        pause();
    }
}

pub(crate) fn open() {
    STATE.fetch_and(!CLOSED, Release);
}

/// In a forked child: a thread that was just turning back from the closed gate may still be counted.
pub(crate) fn forget_other_threads() {
    STATE.store(CLOSED | usize::from(is_inside()), Release);
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

#[cfg(all(test, not(feature = "loom")))]
mod tests {
    use std::rc::Rc;

    use super::*;

    #[test]
    fn deferred_work_runs_outside_after_the_outermost_call() {
        let seen = Rc::new(Cell::new(None));
        enter(|| {
            let note = seen.clone();
            enter(|| defer(move || note.set(Some(is_inside()))));
            outside(|| enter(|| ()));
            assert_eq!(seen.get(), None);
        });
        assert_eq!(seen.get(), Some(false));
    }

    #[test]
    fn a_panic_leaves_the_gate() {
        assert!(std::panic::catch_unwind(|| enter(|| outside(|| panic!("on purpose")))).is_err());
        assert!(!is_inside());
    }
}
