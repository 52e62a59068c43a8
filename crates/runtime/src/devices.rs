//! The operators, the back end of each context, and the order of random draws.

use std::sync::{LazyLock, OnceLock};

use mxrs_core::{Backend, Context, Device, Error, Registry, Result, bail};
use mxrs_engine::{Uses, Var};

static INSTALLED: OnceLock<(&'static Registry, &'static dyn Backend)> = OnceLock::new();

/// Orders the draws from the one generator that all CPU contexts share.
pub(crate) static GENERATOR: LazyLock<Var> = LazyLock::new(|| Var::ordering_only("the random generator"));

/// Gives the runtime its operators and its back end. Later calls have no effect.
pub fn install(registry: &'static Registry, cpu: &'static dyn Backend) {
    INSTALLED.get_or_init(|| (registry, cpu));
}

fn installed() -> Result<(&'static Registry, &'static dyn Backend)> {
    INSTALLED.get().copied().ok_or_else(|| Error::internal("the runtime is not installed"))
}

pub fn registry() -> Result<&'static Registry> {
    Ok(installed()?.0)
}

pub(crate) fn backend(context: Context) -> Result<&'static dyn Backend> {
    match context.device {
        Device::Gpu => bail!("cannot use {context}: this library has no GPU back end"),
        _ => Ok(installed()?.1),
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
