//! Keeps `fork` apart from the library's work.
//!
//! A thread takes the library's locks only while it is inside the gate, and it steps outside, holding none,
//! to block or to call foreign code. A fork waits until nobody is inside. So the child inherits no held lock
//! and no half-finished operation, and the forking thread, which may hold Python's lock, never waits for
//! anything that needs it.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

/// Forks are rare and short, so those who wait on one poll: that leaves no lock for the child to inherit.
const POLL: Duration = Duration::from_micros(100);

static INSIDE: AtomicUsize = AtomicUsize::new(0);
static CLOSED: AtomicBool = AtomicBool::new(false);

type Deferred = Vec<Box<dyn FnOnce()>>;

// Neither has a destructor, so both work while the thread exits.
thread_local! {
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
    static DEFERRED: RefCell<ManuallyDrop<Deferred>> = const { RefCell::new(ManuallyDrop::new(Vec::new())) };
}

/// Runs `work` inside the gate, and then whatever it deferred. Calls may nest.
pub fn enter<R>(work: impl FnOnce() -> R) -> R {
    if IS_INSIDE.get() {
        return work();
    }
    crate::fork::install_hooks();
    step_in();
    let _leave = OnDrop(|| {
        step_out();
        for callback in DEFERRED.with_borrow_mut(|deferred| std::mem::take(&mut **deferred)) {
            callback();
        }
    });
    work()
}

/// Runs `work`, which may block or call foreign code, outside the gate. The caller must hold no lock.
pub fn outside<R>(work: impl FnOnce() -> R) -> R {
    if !IS_INSIDE.get() {
        return work();
    }
    // A call that re-enters the library must not run what its caller deferred.
    let mut deferred = DEFERRED.with_borrow_mut(|deferred| std::mem::take(&mut **deferred));
    step_out();
    let _return = OnDrop(|| {
        step_in();
        DEFERRED.with_borrow_mut(|slot| slot.append(&mut deferred));
    });
    work()
}

/// Runs foreign code, such as a deleter, once this thread has left the gate. It is safe under any lock, and
/// so in destructors.
pub fn defer(callback: impl FnOnce() + 'static) {
    if IS_INSIDE.get() {
        DEFERRED.with_borrow_mut(|deferred| deferred.push(Box::new(callback)));
    } else {
        callback();
    }
}

fn step_in() {
    loop {
        INSIDE.fetch_add(1, SeqCst);
        if !CLOSED.load(SeqCst) {
            return IS_INSIDE.set(true);
        }
        INSIDE.fetch_sub(1, SeqCst);
        while CLOSED.load(SeqCst) {
            std::thread::sleep(POLL);
        }
    }
}

fn step_out() {
    IS_INSIDE.set(false);
    INSIDE.fetch_sub(1, SeqCst);
}

/// Returns once no other thread is inside, and keeps them out.
pub(crate) fn close() {
    while CLOSED.swap(true, SeqCst) {
        std::thread::sleep(POLL);
    }
    while INSIDE.load(SeqCst) > usize::from(IS_INSIDE.get()) {
        std::thread::sleep(POLL);
    }
}

pub(crate) fn open() {
    CLOSED.store(false, SeqCst);
}

/// In a forked child: a thread that was just turning back from the closed gate may still be counted.
pub(crate) fn forget_other_threads() {
    INSIDE.store(IS_INSIDE.get().into(), SeqCst);
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use super::*;

    #[test]
    fn deferred_work_runs_outside_after_the_outermost_call() {
        let seen = Rc::new(Cell::new(None));
        enter(|| {
            let note = seen.clone();
            enter(|| defer(move || note.set(Some(IS_INSIDE.get()))));
            outside(|| enter(|| ()));
            assert_eq!(seen.get(), None);
        });
        assert_eq!(seen.get(), Some(false));
    }

    #[test]
    fn a_panic_leaves_the_gate() {
        assert!(std::panic::catch_unwind(|| enter(|| outside(|| panic!("on purpose")))).is_err());
        assert!(!IS_INSIDE.get());
    }
}
