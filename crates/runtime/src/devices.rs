//! The back end of each context, and the order of random draws.

use std::sync::{LazyLock, OnceLock};

use mxrs_core::{Backend, Context, Device, Error, Result, bail};
use mxrs_engine::{Uses, Var};

static CPU: OnceLock<&'static dyn Backend> = OnceLock::new();

/// Orders the draws from the one generator that all CPU contexts share.
pub(crate) static GENERATOR: LazyLock<Var> = LazyLock::new(Var::ordering_only);

/// Gives the runtime its back end. Later calls have no effect.
pub fn install(cpu: &'static dyn Backend) {
    CPU.get_or_init(|| cpu);
}

pub(crate) fn backend(context: Context) -> Result<&'static dyn Backend> {
    match context.device {
        Device::Gpu => bail!("cannot use {context}: this library has no GPU back end"),
        _ => CPU.get().copied().ok_or_else(|| Error::internal("no back end is installed")),
    }
}

/// Restarts the random numbers of one context, or of all, after the draws that are already queued.
pub fn seed(context: Option<Context>, seed: u32) -> Result<()> {
    let backend = backend(context.unwrap_or(Context::CPU))?;
    mxrs_engine::push(Uses::new().writing([&*GENERATOR]), move |_| {
        backend.seed(context.map(|context| context.id), seed);
        Ok(())
    });
    Ok(())
}
