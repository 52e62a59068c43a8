//! What users may choose.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    /// A wait logs what it is waiting for after this long, and again each time that its length doubles.
    pub warn_after: Option<Duration>,
    /// A wait fails after this long.
    pub timeout: Option<Duration>,
    /// [`try_push`](crate::try_push) finishes its job before it returns, and raises its error.
    pub is_naive: bool,
}

impl Settings {
    pub const DEFAULT: Self =
        Self { warn_after: Some(Duration::from_secs(60)), timeout: None, is_naive: false };
}

/// Applies to the waits and pushes that start afterwards.
pub fn configure(settings: Settings) {
    crate::queue::locked().settings = settings;
}
