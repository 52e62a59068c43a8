//! The switches that each thread has. Every setter returns the previous setting.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};

use mxrs_core::Mode;

thread_local! {
    static RECORDING: Cell<bool> = const { Cell::new(false) };
    static TRAINING: Cell<bool> = const { Cell::new(false) };
    static NUMPY_SHAPE: Cell<bool> = const { Cell::new(false) };
}
static NUMPY_SHAPE_EVERYWHERE: AtomicBool = AtomicBool::new(false);

/// Where shapes follow NumPy. The discriminants are the codes of the C API.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NumpyShape {
    Off = 0,
    ThisThread = 1,
    Everywhere = 2,
}

pub fn is_recording() -> bool {
    RECORDING.get()
}

pub fn set_recording(recording: bool) -> bool {
    RECORDING.replace(recording)
}

pub fn is_training() -> bool {
    TRAINING.get()
}

pub fn set_training(training: bool) -> bool {
    TRAINING.replace(training)
}

/// Runs `work` with these settings, and then restores the thread's own.
pub fn with<R>(recording: bool, training: bool, work: impl FnOnce() -> R) -> R {
    struct Restore(bool, bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            set_recording(self.0);
            set_training(self.1);
        }
    }
    let _restore = Restore(set_recording(recording), set_training(training));
    work()
}

pub fn numpy_shape() -> NumpyShape {
    match (NUMPY_SHAPE_EVERYWHERE.load(Ordering::Relaxed), NUMPY_SHAPE.get()) {
        (true, _) => NumpyShape::Everywhere,
        (false, true) => NumpyShape::ThisThread,
        (false, false) => NumpyShape::Off,
    }
}

pub fn is_numpy_shape() -> bool {
    numpy_shape() != NumpyShape::Off
}

pub fn set_numpy_shape(scope: NumpyShape) -> NumpyShape {
    let previous = numpy_shape();
    NUMPY_SHAPE.set(scope != NumpyShape::Off);
    if scope != NumpyShape::ThisThread {
        NUMPY_SHAPE_EVERYWHERE.store(scope == NumpyShape::Everywhere, Ordering::Relaxed);
    }
    previous
}

pub(crate) fn mode() -> Mode {
    Mode { training: is_training(), numpy_shape: is_numpy_shape() }
}
