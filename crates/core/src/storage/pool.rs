//! Recycles large blocks, whose first touch costs more than most kernels do.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{LazyLock, Mutex, OnceLock};

use super::block::{Block, HUGE_PAGE, trim_heap};
use super::limits::{Limits, machine_memory};
use crate::{Error, Result, lock};

/// Smaller blocks are left to the system allocator.
const SMALLEST_POOLED: usize = 16 << 10;
/// The pool may always hold this much beyond the most that was ever in use.
const HEADROOM: usize = 32 << 20;

static POOL: LazyLock<Mutex<Pool>> = LazyLock::new(|| Mutex::new(Pool::new(Limits::of_this_process())));
static RELEASERS: Mutex<Vec<fn()>> = Mutex::new(Vec::new());
static WATCHER: OnceLock<fn()> = OnceLock::new();

/// Registers a function that drops a cache which holds storage. It is called from inside allocations, so it
/// must skip whatever is locked.
pub fn add_cache_releaser(release: fn()) {
    lock(&RELEASERS).push(release);
}

/// Empties the registered caches.
pub fn release_caches() {
    let releasers = lock(&RELEASERS).clone();
    releasers.into_iter().for_each(|release| release());
}

/// Empties the registered caches, and returns all idle memory to the system.
pub fn release_cached_memory() {
    release_caches();
    lock(&POOL).shrink_to(0);
    trim_heap();
}

/// Names the function to call whenever memory becomes idle. It should have [`release_stale_memory`] called later.
pub fn watch_idle_memory(watcher: fn()) {
    WATCHER.get_or_init(|| watcher);
}

/// Returns to the system what has been idle since before the previous call, and says whether any idle memory is
/// left.
pub fn release_stale_memory() -> bool {
    let mut pool = lock(&POOL);
    let (released, is_any_left) = (pool.release_stale(), pool.idle_bytes > 0);
    drop(pool);
    if released {
        trim_heap();
    }
    is_any_left
}

/// Fails for a size that no allocation could ever have.
pub(super) fn check_possible(len: usize) -> Result<()> {
    static LARGEST: LazyLock<usize> = LazyLock::new(|| machine_memory().min(lock(&POOL).limits.total));
    if len <= *LARGEST { Ok(()) } else { Err(lock(&POOL).refusal(len)) }
}

pub(super) fn take(len: usize) -> Result<Block> {
    static IS_OFF: LazyLock<bool> = LazyLock::new(|| lock(&POOL).limits.idle == 0);
    let attempt = || match len {
        ..SMALLEST_POOLED if *IS_OFF => Block::on_heap(len),
        ..SMALLEST_POOLED => Block::small(len),
        _ => lock(&POOL).take(len),
    };
    let retry = || {
        release_cached_memory();
        attempt()
    };
    attempt().or_else(retry).ok_or_else(|| lock(&POOL).refusal(len))
}

pub(super) fn give_back(mut block: Block) {
    if block.size() >= SMALLEST_POOLED {
        block.is_new = false;
        lock(&POOL).give_back(block);
        WATCHER.get().into_iter().for_each(|watcher| watcher());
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
    /// The time of the last [`Self::release_stale`].
    last_sweep: u64,
    idle_bytes: usize,
    used_bytes: usize,
    peak_used_bytes: usize,
    limits: Limits,
}

impl Pool {
    fn new(limits: Limits) -> Self {
        let idle = BTreeMap::new();
        Self { idle, clock: 0, last_sweep: 0, idle_bytes: 0, used_bytes: 0, peak_used_bytes: 0, limits }
    }

    fn take(&mut self, len: usize) -> Option<Block> {
        let is_off = self.limits.idle == 0;
        let size = if is_off { len } else { size_class(len)? };
        let used = self.used_bytes.checked_add(size).filter(|&used| used <= self.limits.total)?;
        let peak = self.peak_used_bytes.max(used);
        let block = match self.idle.get_mut(&size).and_then(VecDeque::pop_back) {
            Some((_, block)) => {
                self.idle_bytes -= size;
                block
            }
            None if is_off => Block::on_heap(size)?,
            None => {
                let block = Block::new(size)?;
                // Sizes that nobody asks for any more must not pile up.
                self.shrink_to(self.limits.idle_beside(used).min(peak + peak / 4 + HEADROOM - used));
                block
            }
        };
        (self.used_bytes, self.peak_used_bytes) = (used, peak);
        Some(block)
    }

    fn refusal(&self, len: usize) -> Error {
        let (used, total) = (self.used_bytes, self.limits.total);
        let mut message = format!("out of memory: cannot allocate {len} bytes");
        if total < usize::MAX
            && used.saturating_add(size_class(len.max(SMALLEST_POOLED)).unwrap_or(len)) > total
        {
            message += &format!(", with {} MB in use and a limit of {} MB", used >> 20, total >> 20);
        }
        Error::new(message)
    }

    fn give_back(&mut self, block: Block) {
        self.used_bytes -= block.size();
        let room = self.limits.idle_beside(self.used_bytes);
        if block.size() <= room {
            self.idle_bytes += block.size();
            self.clock += 1;
            self.idle.entry(block.size()).or_default().push_back((self.clock, block));
            self.shrink_to(room);
        }
    }

    /// Whether anything was stale.
    fn release_stale(&mut self) -> bool {
        let (before, last_sweep) = (self.idle_bytes, std::mem::replace(&mut self.last_sweep, self.clock));
        self.idle.values_mut().for_each(|queue| queue.retain(|&(returned, _)| returned > last_sweep));
        self.idle.retain(|_, queue| !queue.is_empty());
        self.idle_bytes = self.idle.iter().map(|(size, queue)| size * queue.len()).sum();
        self.idle_bytes < before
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

    fn pool(idle: usize, total: usize) -> Pool {
        Pool::new(Limits { idle, total })
    }

    #[test]
    fn only_what_nobody_has_used_for_a_whole_period_is_released() {
        let mut pool = pool(64 * MB, usize::MAX);
        [MB, 2 * MB].map(|size| pool.take(size).unwrap()).into_iter().for_each(|block| pool.give_back(block));
        assert!(!pool.release_stale());
        let busy = pool.take(MB).unwrap();
        pool.give_back(busy);
        assert!(pool.release_stale());
        assert_eq!(pool.idle_bytes, MB);
        assert!(pool.release_stale());
        assert_eq!(pool.idle_bytes, 0);
    }

    #[test]
    fn idle_memory_gives_way_as_the_total_limit_nears() {
        let mut pool = pool(usize::MAX, 64 * MB);
        let block = pool.take(16 * MB).unwrap();
        pool.give_back(block);
        assert_eq!(pool.idle_bytes, 16 * MB);
        let _held = pool.take(48 * MB).unwrap();
        assert_eq!(pool.idle_bytes, 0);
        assert!(pool.take(20 * MB).is_none());
        assert!(pool.refusal(20 * MB).message().ends_with("with 48 MB in use and a limit of 64 MB"));
        assert!(pool.take(16 * MB).is_some());
    }

    #[test]
    fn without_a_pool_a_block_is_as_long_as_was_asked() {
        assert_eq!(pool(0, usize::MAX).take(MB + 3).unwrap().size(), MB + 3);
    }

    #[test]
    fn a_returned_block_is_used_again() {
        let mut pool = pool(64 * MB, usize::MAX);
        let block = pool.take(MB).unwrap();
        let start = block.start();
        pool.give_back(block);
        assert_eq!(pool.idle_bytes, MB);
        assert_eq!(pool.take(MB).unwrap().start(), start);
        assert_eq!(pool.idle_bytes, 0);
    }

    #[test]
    fn idle_memory_stays_within_the_limit() {
        let mut pool = pool(3 * MB, usize::MAX);
        let blocks: Vec<_> = (0..5).map(|_| pool.take(MB).unwrap()).collect();
        blocks.into_iter().for_each(|block| pool.give_back(block));
        assert_eq!(pool.idle_bytes, 3 * MB);
    }

    #[test]
    fn changing_sizes_do_not_accumulate() {
        let mut pool = pool(usize::MAX, usize::MAX);
        for size in (1..=64).map(|n| n * MB) {
            let block = pool.take(size).unwrap();
            pool.give_back(block);
        }
        assert!(pool.idle_bytes <= 80 * MB + HEADROOM);
    }
}
