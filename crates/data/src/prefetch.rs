//! Prepares batches ahead of the caller, on several threads.
//!
//! One thread at a time reads the examples of a batch, and then any thread decodes any piece of it. Each such
//! step happens inside the fork gate, and a thread sleeps outside it. So a forked child finds no step half
//! done, and only has to start its own threads. The caller takes steps too, so nothing depends on there being
//! any.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, Thread};

use mxrs_core::{Context, Error, Result, lock};
use mxrs_engine::{Panicked, gate};

use crate::DataIter;
use crate::batch::{Array, Batch};
use crate::batching::{Batcher, Examples, Group, Restart};
use crate::params::{Batching, Prefetching};

const MOST_AHEAD: usize = 16;

/// Turns examples into arrays.
pub(crate) trait Decoder: Send + Sync + 'static {
    type Example;
    /// A batch while its pieces are being decoded.
    type Draft: Into<(Array, Array)> + Send + Sync;

    /// How many examples make a piece.
    const PIECE: usize;

    fn draft(&self, rows: usize) -> Result<Self::Draft>;

    fn decode(&self, draft: &Self::Draft, first_row: usize, examples: &[Self::Example]) -> Result<()>;

    fn index(example: &Self::Example) -> u64;

    fn context(&self) -> Context {
        Context::CPU
    }
}

pub(crate) fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

pub(crate) struct Prefetcher<E: Examples, D: Decoder>(Arc<Shared<E, D>>);

struct Shared<E: Examples, D: Decoder> {
    decoder: D,
    threads: usize,
    ahead: usize,
    state: Mutex<State<E, D>>,
}

struct State<E: Examples, D: Decoder> {
    /// `None` while a thread is reading.
    batcher: Option<Box<Batcher<E>>>,
    /// What the batcher has yet to be told.
    restart: Option<Restart>,
    epoch: u32,
    queue: VecDeque<Slot<D>>,
    /// What follows the queue, once reading has stopped.
    end: Option<Result<()>>,
    caller_reached_end: bool,
    /// Numbers the batches of all epochs.
    batches_read: u64,
    /// The process that has the workers.
    process: Option<u32>,
    idle_workers: Vec<Thread>,
    waiting_callers: Vec<Thread>,
    is_closed: bool,
}

struct Job<D: Decoder> {
    group: Group<D::Example>,
    draft: D::Draft,
}

struct Slot<D: Decoder> {
    number: u64,
    job: Arc<Job<D>>,
    pieces: usize,
    started: usize,
    finished: usize,
    /// That of the earliest piece, so that the error does not depend on timing.
    failure: Option<(usize, Error)>,
}

impl<E: Examples, D: Decoder<Example = E::Example>> Prefetcher<E, D> {
    pub fn new(
        source: E,
        decoder: D,
        batching: Batching,
        prefetching: Prefetching,
        threads: usize,
    ) -> Result<Self> {
        let state = Mutex::new(State {
            batcher: Some(Box::new(Batcher::new(source, batching)?)),
            restart: None,
            epoch: 0,
            queue: VecDeque::new(),
            end: None,
            caller_reached_end: false,
            batches_read: 0,
            process: None,
            idle_workers: Vec::new(),
            waiting_callers: Vec::new(),
            is_closed: false,
        });
        let ahead = prefetching.prefetch_buffer.clamp(1, MOST_AHEAD);
        let threads = threads.min(cores()).min(batching.batch_size.div_ceil(D::PIECE).saturating_mul(ahead));
        Ok(Self(Arc::new(Shared { decoder, threads, ahead, state })))
    }

    fn lock_with_workers(&self) -> MutexGuard<'_, State<E, D>> {
        let mut state = lock(&self.0.state);
        let process = Some(std::process::id());
        if std::mem::replace(&mut state.process, process) != process {
            state.idle_workers.clear();
            state.waiting_callers.clear();
            for _ in 0..self.0.threads {
                let shared = self.0.clone();
                let worker = move || gate::enter(move || shared.work());
                if let Err(error) = thread::Builder::new().name("mxnet-data".into()).spawn(worker) {
                    log::warn!("a thread for reading data could not start: {error}");
                }
            }
        }
        state
    }

    fn deliver(&self, slot: Slot<D>) -> Result<Batch> {
        if let Some((_, error)) = slot.failure {
            return Err(error);
        }
        let Job { group, draft } = Arc::into_inner(slot.job).expect("no piece is still being decoded");
        let (data, label) = draft.into();
        let index = group.examples.iter().map(D::index).collect();
        Ok(Batch { data, label, context: self.0.decoder.context(), index, pad: group.pad })
    }
}

impl<E: Examples, D: Decoder<Example = E::Example>> DataIter for Prefetcher<E, D> {
    fn next(&self) -> Result<Option<Batch>> {
        loop {
            let mut state = self.lock_with_workers();
            if let Some(slot) = state.queue.pop_front_if(|slot| slot.finished == slot.pieces) {
                state.caller_reached_end = slot.job.group.pad > 0;
                if state.end.is_none() {
                    wake(&mut state.idle_workers, 1);
                }
                drop(state);
                return self.deliver(slot).map(Some);
            }
            if let (true, Some(end)) = (state.queue.is_empty(), state.end.clone()) {
                state.caller_reached_end = end.is_ok();
                return end.map(|()| None);
            }
            self.0.step(state, 1, |state| &mut state.waiting_callers);
        }
    }

    fn reset(&self) {
        let mut state = self.lock_with_workers();
        state.epoch = state.epoch.wrapping_add(1);
        let reached_end = std::mem::take(&mut state.caller_reached_end);
        state.restart =
            Some(if reached_end { Restart::AfterTheEnd } else { Restart::Early { epoch: state.epoch } });
        state.end = None;
        state.queue.clear();
        wake(&mut state.idle_workers, 1);
        wake(&mut state.waiting_callers, usize::MAX);
    }
}

impl<E: Examples, D: Decoder> Drop for Prefetcher<E, D> {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        state.is_closed = true;
        state.queue.clear();
        state.batcher = None;
        wake(&mut state.idle_workers, usize::MAX);
    }
}

impl<E: Examples, D: Decoder<Example = E::Example>> Shared<E, D> {
    fn work(&self) {
        loop {
            let state = lock(&self.state);
            if state.is_closed {
                return;
            }
            self.step(state, self.ahead, |state| &mut state.idle_workers);
        }
    }

    /// Does something for one of the next `reach` batches, or else sleeps. Either way, it lets a fork
    /// through.
    fn step(
        &self,
        mut state: MutexGuard<'_, State<E, D>>,
        reach: usize,
        sleepers: fn(&mut State<E, D>) -> &mut Vec<Thread>,
    ) {
        // Reading comes first, because it is the one step that cannot be shared.
        if state.end.is_none()
            && state.queue.len() < reach
            && let Some(mut batcher) = state.batcher.take()
        {
            let (epoch, restart) = (state.epoch, state.restart.take());
            drop(state);
            let job = catching(|| self.read(&mut batcher, restart));
            lock(&self.state).accept(batcher, epoch, job);
        } else if let Some(slot) = state.queue.iter_mut().take(reach).find(|slot| slot.started < slot.pieces)
        {
            let (number, job, piece) = (slot.number, slot.job.clone(), slot.started);
            slot.started += 1;
            drop(state);
            let examples = job.group.examples.chunks(D::PIECE).nth(piece).unwrap_or_default();
            let outcome = catching(|| self.decoder.decode(&job.draft, piece * D::PIECE, examples));
            drop(job);
            lock(&self.state).finish(number, piece, outcome);
        } else {
            let (sleepers, this) = (sleepers(&mut state), thread::current());
            sleepers.retain(|sleeper| sleeper.id() != this.id());
            sleepers.push(this);
            drop(state);
            return gate::outside(thread::park);
        }
        gate::outside(|| ());
    }

    fn read(&self, batcher: &mut Batcher<E>, restart: Option<Restart>) -> Result<Option<Job<D>>> {
        if let Some(how) = restart {
            batcher.restart(how);
        }
        let Some(group) = batcher.next()? else { return Ok(None) };
        Ok(Some(Job { draft: self.decoder.draft(group.examples.len())?, group }))
    }
}

impl<E: Examples, D: Decoder> State<E, D> {
    fn accept(&mut self, batcher: Box<Batcher<E>>, epoch: u32, job: Result<Option<Job<D>>>) {
        self.batcher = Some(batcher);
        let mut steps = 1;
        match job {
            _ if epoch != self.epoch => {}
            Ok(Some(job)) => {
                self.batches_read += 1;
                let (number, pieces) = (self.batches_read, job.group.examples.len().div_ceil(D::PIECE));
                let job = Arc::new(job);
                self.queue.push_back(Slot { number, job, pieces, started: 0, finished: 0, failure: None });
                steps = pieces;
            }
            stopped => self.end = Some(stopped.map(drop)),
        }
        wake(&mut self.idle_workers, steps);
        if self.queue.len() <= 1 {
            wake(&mut self.waiting_callers, usize::MAX);
        }
    }

    fn finish(&mut self, number: u64, piece: usize, outcome: Result<()>) {
        // A reset may have dropped the batch.
        let Some(slot) = self.queue.iter_mut().find(|slot| slot.number == number) else { return };
        if let Err(error) = outcome
            && slot.failure.as_ref().is_none_or(|&(earlier, _)| piece < earlier)
        {
            slot.failure = Some((piece, error));
        }
        slot.finished += 1;
        if slot.finished == slot.pieces {
            wake(&mut self.waiting_callers, usize::MAX);
        }
    }
}

fn wake(sleepers: &mut Vec<Thread>, most: usize) {
    sleepers.drain(sleepers.len().saturating_sub(most)..).for_each(|sleeper| sleeper.unpark());
}

/// A step that unwound would leave the caller waiting for it.
fn catching<T>(step: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(step))
        .unwrap_or_else(|payload| Err(Error::internal(Panicked::new(&*payload).to_string())))
}
