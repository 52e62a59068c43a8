//! Key-value stores, which sum and share parameters between contexts. These live in one process.

#![forbid(unsafe_code)]

mod compression;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, Once};

use mxrs_core::{Error, Result, StorageType, TensorType, bail, ensure, lock};
use mxrs_runtime::sparse::kernels::converted;
use mxrs_runtime::{NDArray, call, invoke, registry, settings};
use rustc_hash::FxHashMap;

use self::compression::Compression;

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
    compression: Mutex<Option<Arc<Compression>>>,
}

fn type_of<'a>(key: &Key, array: &'a NDArray) -> Result<&'a TensorType> {
    array.tensor_type().ok_or_else(|| Error::new(format!("the array for {key} is undefined")))
}

fn check_kind(key: &Key, other: Option<&Key>) -> Result<()> {
    let is_alike = other.is_none_or(|other| std::mem::discriminant(other) == std::mem::discriminant(key));
    ensure!(is_alike, "{key}: a store's keys are all numbers or all names");
    Ok(())
}

fn check_shape(key: &Key, stored: &NDArray, array: &NDArray) -> Result<()> {
    let (held, given) = (&type_of(key, stored)?.shape, &type_of(key, array)?.shape);
    ensure!(held == given, "{key} holds an array of shape {held}, not {given}");
    Ok(())
}

fn copy_of(key: &Key, array: &NDArray) -> Result<Arc<NDArray>> {
    array.copy_in(array.storage_type(), type_of(key, array)?.dtype).map_err(|error| error.within(key))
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
        Ok(Self { kind, values: Mutex::default(), updater: Mutex::default(), compression: Mutex::default() })
    }

    pub fn kind(&self) -> &str {
        &self.kind
    }

    pub fn set_updater(&self, updater: Arc<Updater>) {
        *lock(&self.updater) = Some(updater);
    }

    /// As in MXNet, only a store that sums on devices compresses; the others check the parameters.
    pub fn set_compression(&self, params: &[(&str, &str)]) -> Result<()> {
        let compression = Compression::parse(params)?;
        *lock(&self.compression) = self.kind.contains("device").then(|| Arc::new(compression));
        Ok(())
    }

    pub fn init(&self, entries: &Entries) -> Result<()> {
        let copy = |(key, array): &(Key, Arc<NDArray>)| Ok((key.clone(), copy_of(key, array)?));
        let copies: FxHashMap<Key, Arc<NDArray>> =
            unrecorded(|| entries.iter().map(copy).collect::<Result<_>>())?;
        ensure!(copies.len() == entries.len(), "a key can be initialised only once");
        let mut values = lock(&self.values);
        for key in copies.keys() {
            ensure!(!values.contains_key(key), "{key} is already initialised");
            check_kind(key, values.keys().chain(copies.keys()).next())?;
        }
        values.extend(copies);
        Ok(())
    }

    /// The stored array, which must have the shape of `array`.
    fn stored(&self, key: &Key, array: &NDArray) -> Result<Arc<NDArray>> {
        let values = lock(&self.values);
        let Some(stored) = values.get(key) else {
            check_kind(key, values.keys().next())?;
            bail!("{key} is not initialised");
        };
        check_shape(key, stored, array).map(|()| stored.clone())
    }

    /// Sums each key's arrays in the order given. The sum goes to the updater, or else replaces the value.
    pub fn push(&self, entries: &Entries) -> Result<()> {
        let mut groups: BTreeMap<&Key, (Arc<NDArray>, Vec<Arc<NDArray>>)> = BTreeMap::new();
        for (key, array) in entries {
            let (_, arrays) = groups.entry(key).or_insert((self.stored(key, array)?, Vec::new()));
            arrays.push(array.detach());
            let (first, this) = (type_of(key, &arrays[0])?, type_of(key, array)?);
            ensure!(first == this, "{key}: cannot add an array of {this} to one of {first}");
            match array.storage_type() {
                StorageType::Dense => {}
                StorageType::RowSparse => drop(array.sparse().map_err(|error| error.within(key))?),
                StorageType::Csr => bail!("{key}: a pushed array must be dense or row_sparse, not csr"),
            }
        }
        let updater = lock(&self.updater).clone();
        groups.into_iter().try_for_each(|(key, (stored, arrays))| {
            unrecorded(|| {
                let mut terms = self.compressed(key, arrays)?;
                let Some(updater) = &updater else { return self.replace(key, &stored, &terms) };
                let sum = if terms.len() == 1 { terms.remove(0) } else { call("add_n", &terms, &[])? };
                updater(key, sum, stored.detach())
            })
        })
    }

    fn compressed(&self, key: &Key, arrays: Vec<Arc<NDArray>>) -> Result<Vec<Arc<NDArray>>> {
        let Some(compression) = lock(&self.compression).clone() else { return Ok(arrays) };
        let compress = |(sender, array): (usize, &Arc<NDArray>)| match array.storage_type() {
            StorageType::Dense => compression.apply(key, sender, array),
            _ => Ok(array.clone()),
        };
        arrays.iter().enumerate().map(compress).collect()
    }

    /// Makes the sum of `terms` the key's value. The stored array is reused if it is of their kind.
    fn replace(&self, key: &Key, stored: &Arc<NDArray>, terms: &[Arc<NDArray>]) -> Result<()> {
        let is_alike = |term: &Arc<NDArray>| {
            (term.tensor_type(), term.storage_type()) == (stored.tensor_type(), stored.storage_type())
        };
        let out = terms.iter().all(is_alike).then_some(std::slice::from_ref(stored));
        let sum = invoke(registry()?.find("add_n")?, terms, &[], out)?.remove(0);
        let _dropped_after_unlocking = lock(&self.values).insert(key.clone(), sum);
        Ok(())
    }

    /// Fills the dense arrays among `entries`.
    pub fn pull(&self, entries: &Entries) -> Result<()> {
        let sources = self.sources(entries)?;
        let mut dense = sources.iter().zip(entries).filter(|(_, (key, target))| {
            let is_skipped = target.storage_type().is_sparse();
            if is_skipped {
                static WARNED: Once = Once::new();
                WARNED.call_once(|| {
                    log::warn!("{key}: pull skips sparse arrays; use row_sparse_pull, or ignore_sparse=False")
                });
            }
            !is_skipped
        });
        dense.try_for_each(|(stored, (_, target))| target.copy_from(stored))
    }

    /// Fills arrays of any storage type.
    pub fn pull_all(&self, entries: &Entries) -> Result<()> {
        self.sources(entries)?
            .iter()
            .zip(entries)
            .try_for_each(|(stored, (_, target))| target.copy_from(stored))
    }

    /// Fills each row-sparse array with the rows that its own array in `row_ids` names.
    pub fn pull_rows(&self, entries: &Entries, row_ids: &[Arc<NDArray>]) -> Result<()> {
        let check = |((key, target), ids): (&(Key, Arc<NDArray>), &Arc<NDArray>)| {
            let (storage, id_storage) = (target.storage_type(), ids.storage_type());
            ensure!(
                storage == StorageType::RowSparse,
                "{key}: rows are pulled into a row_sparse array, not a {storage} one"
            );
            ensure!(!id_storage.is_sparse(), "{key}: row_ids must be dense, not {id_storage}");
            ids.read_rows(&type_of(key, target)?.shape).map_err(|error| error.within(key))
        };
        let sources = self.sources(entries)?;
        let rows = entries.iter().zip(row_ids).map(check).collect::<Result<Vec<_>>>()?;
        for (((key, target), stored), rows) in entries.iter().zip(sources).zip(rows) {
            let pulled = stored.retain(rows)?;
            target.assign(pulled.with_values(converted(&pulled.values, type_of(key, target)?.dtype)?))?;
        }
        Ok(())
    }

    pub fn broadcast(&self, initial: &Entries, pulled: &Entries) -> Result<()> {
        for (key, target) in pulled {
            match initial.iter().find(|(new, _)| new == key) {
                Some((_, value)) => check_shape(key, value, target)?,
                None => drop(self.stored(key, target)?),
            }
        }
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
