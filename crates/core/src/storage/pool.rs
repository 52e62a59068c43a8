//! Recycles large blocks, whose first touch costs more than most kernels do.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{LazyLock, Mutex};

use super::block::{Block, HUGE_PAGE};
use crate::{Error, Result, lock};

/// Smaller blocks are left to the system allocator.
const SMALLEST_POOLED: usize = 16 << 10;
const DEFAULT_LIMIT_MB: usize = 2048;
/// The pool may always hold this much beyond the most that was ever in use.
const HEADROOM: usize = 32 << 20;

static POOL: LazyLock<Mutex<Pool>> = LazyLock::new(|| {
    let megabytes = std::env::var("MXNET_CPU_POOL_LIMIT_MB").ok().and_then(|text| text.parse().ok());
    Mutex::new(Pool::new(megabytes.unwrap_or(DEFAULT_LIMIT_MB).saturating_mul(1 << 20)))
});
static RELEASERS: Mutex<Vec<fn()>> = Mutex::new(Vec::new());

/// Registers a function that drops a cache which holds storage. It is called from inside allocations, so it
/// must skip whatever is locked.
pub fn add_cache_releaser(release: fn()) {
    lock(&RELEASERS).push(release);
}

/// Empties the registered caches, and returns all idle memory to the system.
pub fn release_cached_memory() {
    let releasers = lock(&RELEASERS).clone();
    releasers.into_iter().for_each(|release| release());
    lock(&POOL).shrink_to(0);
}

pub(super) fn take(len: usize) -> Result<Block> {
    let attempt = || match len {
        ..SMALLEST_POOLED => Block::new(len),
        _ => lock(&POOL).take(size_class(len)?),
    };
    let retry = || {
        release_cached_memory();
        attempt()
    };
    attempt().or_else(retry).ok_or_else(|| Error::new(format!("out of memory: cannot allocate {len} bytes")))
}

pub(super) fn give_back(block: Block) {
    if block.size() >= SMALLEST_POOLED {
        lock(&POOL).give_back(block);
    }
}

/// Rounds up to one of four sizes per doubling; very large requests, only to a few huge pages.
fn size_class(len: usize) -> Option<usize> {
    len.checked_next_multiple_of(((1 << len.ilog2()) / 4).min(8 * HUGE_PAGE))
}

struct Pool {
    /// By size; each queue runs from the longest idle to the most recent, with the time of its return.
    idle: BTreeMap<usize, VecDeque<(u64, Block)>>,
    clock: u64,
    idle_bytes: usize,
    used_bytes: usize,
    peak_used_bytes: usize,
    limit: usize,
}

impl Pool {
    fn new(limit: usize) -> Self {
        Self { idle: BTreeMap::new(), clock: 0, idle_bytes: 0, used_bytes: 0, peak_used_bytes: 0, limit }
    }

    fn take(&mut self, size: usize) -> Option<Block> {
        let block = match self.idle.get_mut(&size).and_then(VecDeque::pop_back) {
            Some((_, block)) => {
                self.idle_bytes -= size;
                block
            }
            None => {
                let block = Block::new(size)?;
                // Sizes that nobody asks for any more must not pile up.
                let used = self.used_bytes + size;
                let peak = self.peak_used_bytes.max(used);
                self.shrink_to(peak + peak / 4 + HEADROOM - used);
                block
            }
        };
        self.used_bytes += size;
        self.peak_used_bytes = self.peak_used_bytes.max(self.used_bytes);
        Some(block)
    }

    fn give_back(&mut self, block: Block) {
        self.used_bytes -= block.size();
        if block.size() <= self.limit {
            self.idle_bytes += block.size();
            self.clock += 1;
            self.idle.entry(block.size()).or_default().push_back((self.clock, block));
            self.shrink_to(self.limit);
        }
    }

    fn shrink_to(&mut self, bytes: usize) {
        while self.idle_bytes > bytes {
            let queues = self.idle.values_mut().filter(|queue| !queue.is_empty());
            let oldest = queues.min_by_key(|queue| queue[0].0).and_then(VecDeque::pop_front);
            self.idle_bytes -= oldest.expect("idle bytes are in some queue").1.size();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MB: usize = 1 << 20;

    #[test]
    fn a_returned_block_is_used_again() {
        let mut pool = Pool::new(64 * MB);
        let block = pool.take(MB).unwrap();
        let start = block.start();
        pool.give_back(block);
        assert_eq!(pool.idle_bytes, MB);
        assert_eq!(pool.take(MB).unwrap().start(), start);
        assert_eq!(pool.idle_bytes, 0);
    }

    #[test]
    fn idle_memory_stays_within_the_limit() {
        let mut pool = Pool::new(3 * MB);
        let blocks: Vec<_> = (0..5).map(|_| pool.take(MB).unwrap()).collect();
        blocks.into_iter().for_each(|block| pool.give_back(block));
        assert_eq!(pool.idle_bytes, 3 * MB);
    }

    #[test]
    fn changing_sizes_do_not_accumulate() {
        let mut pool = Pool::new(usize::MAX);
        for size in (1..=64).map(|n| n * MB) {
            let block = pool.take(size).unwrap();
            pool.give_back(block);
        }
        assert!(pool.idle_bytes <= 80 * MB + HEADROOM);
    }
}
