//! The threads that share the tasks of one kernel.
//!
//! The caller works too, and waits only for tasks that a worker has begun: a worker that the system does not
//! schedule delays nobody. Each thread starts on its own contiguous share of the tasks, so that consecutive
//! kernels find their data in the same core's cache, and then helps with the shares of the others.

use std::any::Any;
use std::num::NonZero;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Mutex, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use std::{hint, ptr};

use mxrs_core::lock;

const MOST_THREADS: usize = 512;
/// After this long, a waiting thread offers its core to others between looks.
const SPIN_TIME: Duration = Duration::from_micros(20);
/// After this long an idle worker parks. It bridges the gap between two calls from Python.
const IDLE_TIME: Duration = Duration::from_micros(200);

/// Zero until first asked for.
static THREADS: AtomicUsize = AtomicUsize::new(0);
/// Null until first needed, and again in the child of a fork. Teams are never freed.
static TEAM: AtomicPtr<Team> = AtomicPtr::new(ptr::null_mut());

/// The most threads that one kernel may use, the caller included.
pub fn threads() -> usize {
    if THREADS.load(Relaxed) == 0 {
        let default = default_threads().min(MOST_THREADS);
        // Losing the race means that a number has been set meanwhile.
        let _ = THREADS.compare_exchange(0, default, Relaxed, Relaxed);
    }
    THREADS.load(Relaxed)
}

pub fn set_threads(threads: usize) {
    THREADS.store(threads.clamp(1, MOST_THREADS), Relaxed);
}

fn default_threads() -> usize {
    let requested = std::env::var("OMP_NUM_THREADS").ok().filter(|text| !text.is_empty()).and_then(|text| {
        let threads = parse_threads(&text);
        if threads.is_none() {
            log::warn!("ignoring OMP_NUM_THREADS={text}: it is not a positive number");
        }
        threads
    });
    requested.or_else(|| thread::available_parallelism().ok()).map_or(1, NonZero::get)
}

/// OpenMP allows a list, with an item for each level of nesting.
fn parse_threads(text: &str) -> Option<NonZero<usize>> {
    text.split(',').next()?.trim().parse().ok()
}

/// Calls `work(task)` once for each task in `0..tasks`, and returns when all are done.
///
/// While the team is busy, as it is in a nested call, the caller does all the work. A panic in a task
/// continues in the caller.
pub fn for_each(tasks: usize, work: &(dyn Fn(usize) + Sync)) {
    for_each_on(threads(), tasks, &|_, task| work(task));
}

/// Like [`for_each`] on at most `threads` threads, and calls `work(seat, task)`. The seat is below `threads`
/// and no two tasks run on one seat at once, so it can choose scratch memory.
pub fn for_each_on(threads: usize, tasks: usize, work: &(dyn Fn(usize, usize) + Sync)) {
    let wanted = threads.min(tasks).min(MOST_THREADS);
    let Some(team) = (wanted > 1 && tasks as u64 <= Share::MOST_TASKS).then(Team::acquire).flatten() else {
        return (0..tasks).for_each(|task| work(0, task));
    };
    let job = Job { work, tasks, seats: team.recruit(wanted), panic: Mutex::new(None) };
    team.run(&job);
    team.busy.store(false, Release);
    if let Some(payload) = lock(&job.panic).take() {
        panic::resume_unwind(payload);
    }
}

struct Job<'a> {
    work: &'a (dyn Fn(usize, usize) + Sync),
    tasks: usize,
    seats: usize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Job<'_> {
    /// The first task of a seat's share.
    fn share_start(&self, seat: usize) -> usize {
        (self.tasks as u64 * seat as u64 / self.seats as u64) as usize
    }
}

/// A job's number and how many seats it has, in one word, so that a worker never sees half of each.
#[derive(Clone, Copy, PartialEq)]
struct Round(u64);

impl Round {
    const SEAT_BITS: u32 = MOST_THREADS.ilog2() + 1;

    fn next(self, seats: usize) -> Self {
        Self(((self.0 >> Self::SEAT_BITS) + 1) << Self::SEAT_BITS | seats as u64)
    }

    fn seats(self) -> usize {
        (self.0 & ((1 << Self::SEAT_BITS) - 1)) as usize
    }
}

/// The number of unclaimed tasks of one seat. The same word holds the low bits of the round, so that a worker
/// that is late for one job cannot join a later one, without a seat there or without waking its followers.
#[derive(Default)]
struct Share(AtomicU64);

impl Share {
    const TASK_BITS: u32 = 32;
    const MOST_TASKS: u64 = (1 << Self::TASK_BITS) - 1;

    fn fill(&self, tasks: usize, round: Round) {
        self.0.store(round.0 << Self::TASK_BITS | tasks as u64, Release);
    }

    /// Takes a task of that round, and says how many there were before.
    fn claim(&self, round: Round) -> Option<usize> {
        let open =
            |word: u64| word & Self::MOST_TASKS > 0 && word & !Self::MOST_TASKS == round.0 << Self::TASK_BITS;
        let word = self.0.fetch_update(Acquire, Relaxed, |word| open(word).then(|| word - 1)).ok()?;
        Some((word & Self::MOST_TASKS) as usize)
    }
}

/// Aligned so that seats share no cache line.
#[derive(Default)]
#[repr(align(128))]
struct Seat {
    share: Share,
    worker: OnceLock<Thread>,
}

#[derive(Default)]
struct Team {
    /// Held by the one caller, who sits on seat zero.
    busy: AtomicBool,
    workers: AtomicUsize,
    /// The latest [`Round`]; idle workers watch it.
    round: AtomicU64,
    /// Valid while `unfinished` is not zero.
    job: AtomicPtr<Job<'static>>,
    unfinished: AtomicUsize,
    seats: Box<[Seat]>,
}

impl Team {
    fn acquire() -> Option<&'static Self> {
        if TEAM.load(Acquire).is_null() {
            forget_team_after_fork();
            let seats = (0..MOST_THREADS).map(|_| Seat::default()).collect();
            let team = Box::into_raw(Box::new(Self { seats, ..Self::default() }));
            if TEAM.compare_exchange(ptr::null_mut(), team, AcqRel, Acquire).is_err() {
                // SAFETY: the box was made above, and never published.
                drop(unsafe { Box::from_raw(team) });
            }
        }
        // SAFETY: a published team is never freed.
        let team = unsafe { TEAM.load(Acquire).as_ref() }?;
        (!team.busy.swap(true, Acquire)).then_some(team)
    }

    /// Starts workers until `wanted` seats are taken or the system refuses, and says how many are.
    fn recruit(&'static self, wanted: usize) -> usize {
        for seat in self.workers.load(Relaxed) + 1..wanted {
            let builder = thread::Builder::new().name(format!("mxnet-cpu-{seat}"));
            let Ok(worker) = builder.spawn(move || self.serve(seat)) else {
                return seat;
            };
            self.seats[seat].worker.get_or_init(|| worker.thread().clone());
            self.workers.store(seat, Relaxed);
        }
        wanted
    }

    fn run(&self, job: &Job<'_>) {
        self.job.store(ptr::from_ref(job).cast_mut().cast(), Relaxed);
        self.unfinished.store(job.tasks, Relaxed);
        let round = self.round().next(job.seats);
        for (index, seat) in self.seats[..job.seats].iter().enumerate() {
            seat.share.fill(job.share_start(index + 1) - job.share_start(index), round);
        }
        self.round.store(round.0, Release);
        self.take_part(0, round);
        while !wait_briefly(|| self.unfinished.load(Acquire) == 0) {}
    }

    fn round(&self) -> Round {
        Round(self.round.load(Acquire))
    }

    fn serve(&self, seat: usize) {
        let mut last_round = Round(0);
        loop {
            let invitation =
                || Some(self.round()).filter(|&round| round != last_round && seat < round.seats());
            if !wait_briefly(|| invitation().is_some()) {
                while invitation().is_none() {
                    thread::park();
                }
            }
            if let Some(round) = invitation() {
                last_round = round;
                self.take_part(seat, round);
            }
        }
    }

    fn take_part(&self, seat: usize, round: Round) {
        let seats = round.seats();
        // Waking spreads as a binary tree, so that no thread makes many system calls.
        for follower in self.seats[..seats].iter().skip(2 * seat + 1).take(2) {
            if let Some(worker) = follower.worker.get() {
                worker.unpark();
            }
        }
        let mut finished = 0;
        for owner in (seat..seat + seats).map(|owner| owner % seats) {
            while let Some(left) = self.seats[owner].share.claim(round) {
                // SAFETY: the claimed task counts as unfinished, so its caller keeps the job alive.
                let job = unsafe { &*self.job.load(Relaxed) };
                let task = job.share_start(owner + 1) - left;
                if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| (job.work)(seat, task))) {
                    lock(&job.panic).get_or_insert(payload);
                }
                finished += 1;
            }
        }
        if finished > 0 {
            self.unfinished.fetch_sub(finished, Release);
        }
    }
}

/// Whether the condition came true within [`IDLE_TIME`].
fn wait_briefly(condition: impl Fn() -> bool) -> bool {
    let mut start = None;
    loop {
        for _ in 0..32 {
            if condition() {
                return true;
            }
            hint::spin_loop();
        }
        let waited = start.get_or_insert_with(Instant::now).elapsed();
        if waited > IDLE_TIME {
            return false;
        } else if waited > SPIN_TIME {
            thread::yield_now();
        }
    }
}

/// The child of a fork has none of the workers, and the team may have been busy.
fn forget_team_after_fork() {
    extern "C" fn forget() {
        TEAM.store(ptr::null_mut(), Relaxed);
    }
    static REGISTERED: AtomicBool = AtomicBool::new(false);
    if !REGISTERED.swap(true, Relaxed) {
        // SAFETY: the hook only stores to an atomic, which the child of a fork may do.
        unsafe { mxrs_platform::fork::add_hooks(None, None, Some(forget)) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thread_counts_are_read_as_openmp_reads_them() {
        let parsed =
            ["4", " 3 ,2", "0", "-1", "many", ",2"].map(|text| parse_threads(text).map(NonZero::get));
        assert_eq!(parsed, [Some(4), Some(3), None, None, None, None]);
    }
}
