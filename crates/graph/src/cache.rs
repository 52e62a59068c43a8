//! A bounded cache of functions.

use std::borrow::Borrow;
use std::hash::Hash;
use std::sync::Mutex;

use mxrs_core::{Result, lock};
use rustc_hash::FxHashMap;

/// Keeps two generations: when the young one is full it replaces the old, so whatever was not used during a
/// whole generation is dropped. A hit costs one lookup.
pub struct Cache<K, V> {
    generations: Mutex<Generations<K, V>>,
    generation_size: usize,
}

struct Generations<K, V> {
    young: FxHashMap<K, V>,
    old: FxHashMap<K, V>,
}

impl<K: Hash + Eq, V: Clone> Cache<K, V> {
    pub fn new(capacity: usize) -> Self {
        let generations = Generations { young: FxHashMap::default(), old: FxHashMap::default() };
        Self { generations: Mutex::new(generations), generation_size: capacity.div_ceil(2) }
    }

    pub fn get<Q>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let mut generations = lock(&self.generations);
        if let Some(value) = generations.young.get(key) {
            return Some(value.clone());
        }
        let (key, value) = generations.old.remove_entry(key)?;
        drop(generations);
        self.insert(key, value.clone());
        Some(value)
    }

    pub fn insert(&self, key: K, value: V) {
        let mut generations = lock(&self.generations);
        if generations.young.len() >= self.generation_size {
            generations.old = std::mem::take(&mut generations.young);
        }
        generations.young.insert(key, value);
    }

    /// `make` runs without the lock, so two threads may both make a missing value.
    pub fn get_or_make<Q>(&self, key: &Q, make: impl FnOnce() -> Result<V>) -> Result<V>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        self.get(key).map_or_else(|| make().inspect(|value| self.insert(key.to_owned(), value.clone())), Ok)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_in_use_survives_and_the_rest_are_dropped() {
        let cache = Cache::new(8);
        let is_made = |key: u32| {
            let mut made = false;
            let make = || {
                made = true;
                Ok(key * 2)
            };
            assert_eq!(cache.get_or_make(&key, make), Ok(key * 2));
            made
        };
        assert!(is_made(0));
        assert!((1..100).all(|key| is_made(key) && !is_made(0)));
        assert!(is_made(1));
        let generations = lock(&cache.generations);
        assert!(generations.young.len() + generations.old.len() <= 8);
    }
}
