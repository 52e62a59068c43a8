//! What maps, reductions and indexing share: a walk over strided operands in cache-sized tiles, and a
//! register program that evaluates an expression on each tile.

mod block;
mod dataflow;
mod grid;
mod interleave;
mod operands;
mod program;
mod scratch;
mod words;

use std::ops::Range;

pub use self::block::{Mover, Plane};
pub use self::grid::{Axes, Cursor, Extent, Grid};
pub use self::operands::{Operands, Origins};
pub use self::program::{Destination, Program};
pub use self::scratch::with_scratch;
use crate::team;

/// The least work that is worth handing to another thread. The unit is one cheap vector operation on one
/// element, or one element moved.
pub const TASK_COST: usize = 1 << 16;
/// The bytes that arrive from memory during one unit of that work.
pub const FETCHED_PER_COST: usize = 1;
/// More tasks than threads, so that a thread that starts late holds nobody up.
const TASKS_PER_THREAD: usize = 8;

/// Calls `work` on ranges that make up `0..items`: on the team if their total `cost` repays that.
#[inline]
pub fn share_out(items: usize, cost: usize, work: &(dyn Fn(Range<usize>) + Sync)) {
    let most = items.min(cost / TASK_COST);
    if most <= 1 {
        return work(0..items);
    }
    let tasks = most.min(team::threads() * TASKS_PER_THREAD);
    team::for_each(tasks, &|task| work(share(items, tasks, task)));
}

/// One of `shares` nearly equal ranges that make up `0..items`.
pub fn share(items: usize, shares: usize, index: usize) -> Range<usize> {
    let start = |index: usize| items / shares * index + index.min(items % shares);
    start(index)..start(index + 1)
}
