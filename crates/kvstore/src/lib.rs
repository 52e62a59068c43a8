//! Key-value stores, which sum and share parameters between contexts. These live in one process.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use mxrs_core::{Error, Result, TensorType, bail, ensure, lock};
use mxrs_runtime::{NDArray, call, settings};
use rustc_hash::FxHashMap;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Key {
    Number(i32),
    Name(String),
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "key {number}"),
            Self::Name(name) => write!(f, "key '{name}'"),
        }
    }
}

/// Takes a key, the sum of what was pushed, and the stored array to change. No lock is held.
pub type Updater = dyn Fn(&Key, Arc<NDArray>, Arc<NDArray>) -> Result<()> + Send + Sync;

/// A key may appear several times, once for each context.
pub type Entries = [(Key, Arc<NDArray>)];

/// Each step checks all its entries first, so a refused one changes nothing.
pub struct Store {
    kind: String,
    values: Mutex<FxHashMap<Key, Arc<NDArray>>>,
    updater: Mutex<Option<Arc<Updater>>>,
}

fn type_of<'a>(key: &Key, array: &'a NDArray) -> Result<&'a TensorType> {
    array.tensor_type().ok_or_else(|| Error::new(format!("the array for {key} is undefined")))
}

fn unrecorded<R>(work: impl FnOnce() -> R) -> R {
    settings::with(false, settings::is_training(), work)
}

impl Store {
    /// As in MXNet, any kind that names no other sort of store is a local one.
    pub fn new(kind: &str) -> Result<Self> {
        let kind = kind.to_lowercase();
        if ["dist", "nccl"].iter().any(|word| kind.contains(word)) {
            return Err(Error::not_implemented(format!("a store of kind '{kind}'")));
        }
        Ok(Self { kind, values: Mutex::default(), updater: Mutex::default() })
    }

    pub fn kind(&self) -> &str {
        &self.kind
    }

    pub fn set_updater(&self, updater: Arc<Updater>) {
        *lock(&self.updater) = Some(updater);
    }

    pub fn init(&self, entries: &Entries) -> Result<()> {
        let copy =
            |(key, array): &(Key, Arc<NDArray>)| Ok((key.clone(), call("_copy", &[array.detach()], &[])?));
        let copies: FxHashMap<Key, Arc<NDArray>> =
            unrecorded(|| entries.iter().map(copy).collect::<Result<_>>())?;
        ensure!(copies.len() == entries.len(), "a key can be initialised only once");
        let mut values = lock(&self.values);
        let uses_names = values.keys().chain(copies.keys()).next().map(|key| matches!(key, Key::Name(_)));
        for key in copies.keys() {
            ensure!(!values.contains_key(key), "{key} is already initialised");
            ensure!(
                Some(matches!(key, Key::Name(_))) == uses_names,
                "{key}: a store's keys are all numbers or all names"
            );
        }
        values.extend(copies);
        Ok(())
    }

    /// The stored array, which must have the shape of `array`.
    fn stored(&self, key: &Key, array: &NDArray) -> Result<Arc<NDArray>> {
        let Some(stored) = lock(&self.values).get(key).cloned() else { bail!("{key} is not initialised") };
        let (held, given) = (&type_of(key, &stored)?.shape, &type_of(key, array)?.shape);
        ensure!(held == given, "{key} holds an array of shape {held}, not {given}");
        Ok(stored)
    }

    /// Sums each key's arrays in the order given. The sum goes to the updater, or else replaces the value.
    pub fn push(&self, entries: &Entries) -> Result<()> {
        let mut groups: BTreeMap<&Key, (Arc<NDArray>, Vec<Arc<NDArray>>)> = BTreeMap::new();
        for (key, array) in entries {
            let (_, arrays) = groups.entry(key).or_insert((self.stored(key, array)?, Vec::new()));
            arrays.push(array.detach());
            let (first, this) = (type_of(key, &arrays[0])?, type_of(key, array)?);
            ensure!(first == this, "{key}: cannot add an array of {this} to one of {first}");
        }
        let updater = lock(&self.updater).clone();
        groups.into_iter().try_for_each(|(key, (stored, mut arrays))| {
            unrecorded(|| {
                let sum = if arrays.len() == 1 { arrays.remove(0) } else { call("add_n", &arrays, &[])? };
                match &updater {
                    Some(updater) => updater(key, sum, stored.detach()),
                    None if stored.tensor_type() == sum.tensor_type() => stored.copy_from(&sum),
                    None => call("_copy", &[sum], &[])
                        .map(|copy| drop(lock(&self.values).insert(key.clone(), copy))),
                }
            })
        })
    }

    pub fn pull(&self, entries: &Entries) -> Result<()> {
        self.sources(entries)?
            .iter()
            .zip(entries)
            .try_for_each(|(stored, (_, target))| target.copy_from(stored))
    }

    pub fn broadcast(&self, initial: &Entries, pulled: &Entries) -> Result<()> {
        self.init(initial)?;
        self.pull(pulled)
    }

    pub fn push_pull(&self, pushed: &Entries, pulled: &Entries) -> Result<()> {
        self.sources(pulled)?;
        self.push(pushed)?;
        self.pull(pulled)
    }

    fn sources(&self, entries: &Entries) -> Result<Vec<Arc<NDArray>>> {
        entries.iter().map(|(key, target)| self.stored(key, target)).collect()
    }
}
