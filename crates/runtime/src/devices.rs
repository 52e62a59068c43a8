//! The back end of each context, and the order of its random draws.

use std::sync::{LazyLock, Mutex, OnceLock};

use mxrs_core::{Backend, Context, Device, Error, Result, bail, lock};
use mxrs_engine::{Uses, Var};
use rustc_hash::FxHashMap;

static CPU: OnceLock<&'static dyn Backend> = OnceLock::new();

/// A draw reads this, and seeding writes it.
static ALL_GENERATORS: LazyLock<Var> = LazyLock::new(Var::ordering_only);
static GENERATORS: LazyLock<Mutex<FxHashMap<Context, Var>>> = LazyLock::new(Mutex::default);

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

pub(crate) fn drawing_from(context: Context, uses: Uses) -> Uses {
    let mut generators = lock(&GENERATORS);
    let generator = generators.entry(context.for_results()).or_insert_with(Var::ordering_only);
    uses.reading([&*ALL_GENERATORS]).writing([&*generator])
}

/// Restarts the random numbers of one context, or of all, after the draws that are already queued.
pub fn seed(context: Option<Context>, seed: u32) -> Result<()> {
    let backend = backend(context.unwrap_or(Context::CPU))?;
    mxrs_engine::push(Uses::new().writing([&*ALL_GENERATORS]), move |_| {
        backend.seed(context.map(|context| context.id), seed);
        Ok(())
    });
    Ok(())
}
