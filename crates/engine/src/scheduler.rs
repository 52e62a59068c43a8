//! Admission, the queue of operations that are not ready, and waits.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use crate::failure::{Culprit, Failure, Fault, Panicked};
use crate::signal::Signal;
use crate::var::{Milestone, Uses};
use crate::{gate, lock, workers};

/// Pushing blocks while this many operations wait, which bounds the memory that they own.
const QUEUE_LIMIT: usize = 256;
/// The limit while an operation waits for something outside, which may be a peer that the pushing thread has
/// yet to reach: a whole network can queue behind its first `SyncBatchNorm`.
const QUEUE_LIMIT_BEHIND_PEERS: usize = 1 << 16;

/// Whether a job should do its work, or only leave its outputs defined because an input has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    Run,
    Skip,
}

type Job = Box<dyn FnOnce(Turn) -> Result<(), Fault> + Send>;

enum Work {
    Job(Job, Culprit),
    Async(Box<dyn FnOnce(Completion) + Send>, Culprit),
    /// A blocked thread, which does the work itself.
    Caller(Signal),
}

struct Operation {
    id: u64,
    uses: Uses,
}

struct Scheduler {
    last_id: u64,
    /// In ascending order.
    unfinished: Vec<u64>,
    /// By what each waits for, and then by id.
    blocked: BTreeMap<(Milestone, u64), (Uses, Work)>,
    /// Operations whose turn has come, but which end outside the gate, so that a fork can catch them midway.
    /// The asynchronous ones have a culprit.
    elsewhere: BTreeMap<u64, (Uses, Option<Culprit>)>,
    /// Threads that wait for every operation up to an id.
    barriers: Vec<(u64, Signal)>,
    /// Threads that wait for room in the queue.
    pushers: Vec<Signal>,
}

static SCHEDULER: Mutex<Scheduler> = Mutex::new(Scheduler {
    last_id: 0,
    unfinished: Vec::new(),
    blocked: BTreeMap::new(),
    elsewhere: BTreeMap::new(),
    barriers: Vec::new(),
    pushers: Vec::new(),
});
static JUST_FORKED: AtomicBool = AtomicBool::new(false);
/// Operations up to this id were admitted by an ancestor of this process.
static LAST_INHERITED: AtomicU64 = AtomicU64::new(0);

/// Runs `job` now if it is ready, and on a worker otherwise. Its error, or that of any variable that it
/// uses, is stored on the variables that it writes. The job must not block.
pub fn push(uses: Uses, job: impl FnOnce(Turn) -> Result<(), Fault> + Send + 'static) {
    let mut scheduler = scheduler_with_room();
    let operation = scheduler.admit(uses);
    if let Some(obstacle) = operation.uses.obstacle() {
        return scheduler.block(operation, obstacle, Work::Job(Box::new(job), Culprit::this_thread()));
    }
    drop(scheduler);
    run_job(operation, job, Culprit::this_thread);
}

/// For work that ends elsewhere: `start` is called outside the gate, and the variables stay taken until it
/// or anyone else finishes the [`Completion`]. It is not called if a variable has failed.
pub fn push_async(uses: Uses, start: impl FnOnce(Completion) + Send + 'static) {
    let mut scheduler = scheduler_with_room();
    let (operation, culprit) = (scheduler.admit(uses), Culprit::this_thread());
    if let Some(obstacle) = operation.uses.obstacle() {
        return scheduler.block(operation, obstacle, Work::Async(Box::new(start), culprit));
    }
    drop(scheduler);
    start_async(operation, start, culprit);
}

/// Waits for its turn, then calls `work` on this thread; or raises the error that a variable carries.
pub fn run<R>(uses: Uses, work: impl FnOnce() -> R) -> Result<R, Fault> {
    let operation = await_turn(uses)?;
    let result = catching(work);
    finish(operation);
    result
}

/// Like [`run`], for work that may block, such as writing a file. It runs outside the gate.
pub fn run_outside<R>(uses: Uses, work: impl FnOnce() -> R) -> Result<R, Fault> {
    let Operation { id, uses } = await_turn(uses)?;
    lock(&SCHEDULER).elsewhere.insert(id, (uses, None));
    let result = gate::outside(|| catching(work));
    Completion(Some(id)).finish(Ok(()));
    result
}

fn await_turn(uses: Uses) -> Result<Operation, Fault> {
    let mut scheduler = scheduler();
    let mut operation = scheduler.admit(uses);
    if let Some(obstacle) = operation.uses.obstacle() {
        let (id, signal) = (operation.id, Signal::new());
        scheduler.block(operation, obstacle, Work::Caller(signal.clone()));
        drop(scheduler);
        signal.wait();
        let (uses, _) = lock(&SCHEDULER).elsewhere.remove(&id).expect("a woken caller holds its turn");
        operation = Operation { id, uses };
    } else {
        drop(scheduler);
    }
    if let Some(Err(fault)) = operation.uses.live_failure().map(|failure| failure.raise()) {
        finish(operation);
        return Err(fault);
    }
    Ok(operation)
}

/// Waits for every operation admitted so far, then raises the first error that this thread has caused.
pub fn wait_all() -> Result<(), Fault> {
    let mut scheduler = scheduler();
    let barrier = scheduler.unfinished.last().map(|&last| (last, Signal::new()));
    scheduler.barriers.extend(barrier.clone());
    drop(scheduler);
    if let Some((_, signal)) = barrier {
        signal.wait();
    }
    Culprit::this_thread().take_unreported().map_or(Ok(()), |failure| failure.raise())
}

/// Ends an asynchronous operation, from any thread. Dropping it unfinished is a failure.
pub struct Completion(Option<u64>);

impl Completion {
    pub fn finish(mut self, result: Result<(), Fault>) {
        self.end(result);
    }

    fn end(&mut self, result: Result<(), Fault>) {
        let Some(id) = self.0.take() else { return };
        gate::enter(|| {
            // After a fork, the child has already given the operation up.
            let Some((uses, culprit)) = scheduler().elsewhere.remove(&id) else { return };
            if let Err(fault) = result {
                uses.fail_written(&Failure::new(fault, culprit.unwrap_or_default()));
            }
            finish(Operation { id, uses });
        });
    }
}

impl Drop for Completion {
    fn drop(&mut self) {
        if self.0.is_some() {
            self.end(Err(fault("an asynchronous operation was dropped before it finished")));
        }
    }
}

impl Scheduler {
    fn has_room(&self) -> bool {
        let awaits_peer = || self.elsewhere.values().any(|(_, culprit)| culprit.is_some());
        self.unfinished.len() < QUEUE_LIMIT
            || (self.unfinished.len() < QUEUE_LIMIT_BEHIND_PEERS && awaits_peer())
    }

    fn admit(&mut self, mut uses: Uses) -> Operation {
        self.last_id += 1;
        self.unfinished.push(self.last_id);
        uses.admit(self.last_id);
        Operation { id: self.last_id, uses }
    }

    fn block(&mut self, operation: Operation, obstacle: Milestone, work: Work) {
        self.blocked.insert((obstacle, operation.id), (operation.uses, work));
    }

    /// Ends an operation, and gives the work that a worker can now do.
    fn release(&mut self, operation: &Operation) -> Vec<(Operation, Work)> {
        let mut unblocked = Vec::new();
        operation.uses.finish(|milestone| {
            if !self.blocked.is_empty() {
                unblocked
                    .extend(self.blocked.extract_if((milestone, 0)..=(milestone, u64::MAX), |_, _| true));
            }
        });
        let mut ready = Vec::new();
        for ((_, id), (uses, work)) in unblocked {
            match (uses.obstacle(), work) {
                (Some(obstacle), work) => self.block(Operation { id, uses }, obstacle, work),
                (None, Work::Caller(signal)) if !is_inherited(id) => {
                    self.elsewhere.insert(id, (uses, None));
                    signal.raise();
                }
                (None, work) => ready.push((Operation { id, uses }, work)),
            }
        }

        if let Ok(position) = self.unfinished.binary_search(&operation.id) {
            self.unfinished.remove(position);
        }
        let oldest = self.unfinished.first().copied().unwrap_or(u64::MAX);
        self.barriers.extract_if(.., |(last, _)| *last < oldest).for_each(|(_, signal)| signal.raise());
        if self.unfinished.len() <= QUEUE_LIMIT / 2 {
            self.pushers.drain(..).for_each(|signal| signal.raise());
        }
        ready
    }
}

fn scheduler() -> MutexGuard<'static, Scheduler> {
    if JUST_FORKED.load(Ordering::Relaxed) && JUST_FORKED.swap(false, Ordering::Relaxed) {
        adopt_inherited_work();
    }
    lock(&SCHEDULER)
}

fn scheduler_with_room() -> MutexGuard<'static, Scheduler> {
    loop {
        let mut scheduler = scheduler();
        if scheduler.has_room() {
            return scheduler;
        }
        let signal = Signal::new();
        scheduler.pushers.push(signal.clone());
        drop(scheduler);
        signal.wait();
    }
}

fn finish(operation: Operation) {
    let ready = lock(&SCHEDULER).release(&operation);
    for (operation, work) in ready {
        workers::submit(Box::new(move || match work {
            Work::Job(job, culprit) => run_job(operation, job, || culprit),
            Work::Async(start, culprit) if !is_inherited(operation.id) => {
                start_async(operation, start, culprit)
            }
            Work::Async(..) => abandon(operation, true),
            Work::Caller(_) => abandon(operation, false),
        }));
    }
}

fn run_job(
    operation: Operation,
    job: impl FnOnce(Turn) -> Result<(), Fault>,
    culprit: impl FnOnce() -> Culprit,
) {
    let inherited = operation.uses.live_failure();
    let result = catching(|| job(if inherited.is_some() { Turn::Skip } else { Turn::Run })).flatten();
    if let Some(failure) = inherited.or_else(|| result.err().map(|fault| Failure::new(fault, culprit()))) {
        operation.uses.fail_written(&failure);
    }
    finish(operation);
}

fn start_async(operation: Operation, start: impl FnOnce(Completion), culprit: Culprit) {
    if let Some(failure) = operation.uses.live_failure() {
        operation.uses.fail_written(&failure);
        return finish(operation);
    }
    let id = operation.id;
    let mut scheduler = lock(&SCHEDULER);
    scheduler.elsewhere.insert(id, (operation.uses, Some(culprit)));
    // The queue's limit has just risen.
    scheduler.pushers.drain(..).for_each(|signal| signal.raise());
    drop(scheduler);
    // A panic drops the completion, which reports it.
    let _ = gate::outside(|| catching(|| start(Completion(Some(id)))));
}

fn catching<R>(work: impl FnOnce() -> R) -> Result<R, Fault> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| Arc::new(Panicked::new(&*payload)) as Fault)
}

fn fault(message: &str) -> Fault {
    Box::<dyn std::error::Error + Send + Sync>::from(message).into()
}

/// Called in the child, inside `fork`, where starting threads is unwise. The next call picks the work up.
pub(crate) fn mark_forked() {
    let mut scheduler = lock(&SCHEDULER);
    scheduler.barriers.clear();
    scheduler.pushers.clear();
    LAST_INHERITED.store(scheduler.last_id, Ordering::Relaxed);
    JUST_FORKED.store(true, Ordering::Relaxed);
}

fn is_inherited(id: u64) -> bool {
    id <= LAST_INHERITED.load(Ordering::Relaxed)
}

/// Queued jobs run in the child as they do in the parent. What belonged to another thread never will.
fn adopt_inherited_work() {
    let orphans: Vec<_> = lock(&SCHEDULER).elsewhere.extract_if(.., |&id, _| is_inherited(id)).collect();
    for (id, (uses, culprit)) in orphans {
        abandon(Operation { id, uses }, culprit.is_some());
    }
    workers::wake();
}

fn abandon(operation: Operation, owes_results: bool) {
    if owes_results {
        let fault = fault("the process forked while this result was being computed by another thread");
        operation.uses.fail_written(&Failure::new(fault, Culprit::default()));
    }
    finish(operation);
}
