//! This process's part in the job. There is one job at most, which all distributed stores share.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use mxrs_cluster::{Layout, Member, News, Node, Seal, is_from_mpi, settings, spawn};
use mxrs_core::{Bytes, Error, Result, ensure, lock};
use mxrs_engine::{Panicked, Uses, Var, gate};
use mxrs_runtime::{Access, Loan, NDArray, await_turn, lend_until_finished};
use rustc_hash::FxHashMap;

use super::courier::{Courier, Task};
use super::message::{Motion, Ticket, Topic};

/// Starting and ending MPI get this long, beyond any wait for peers.
const GRACE: Duration = Duration::from_secs(10);
/// The hub reports a process that has ended within this time.
const NEWS_TIME: Duration = Duration::from_secs(3);

static JOB: OnceLock<Job> = OnceLock::new();

/// Known once every process has joined.
pub struct Seat {
    pub layout: Layout,
    pub node: Node,
    pub seal: Seal,
    pub member: Option<Arc<Member>>,
}

pub struct Job {
    /// A forked child has none of the job's threads.
    process: u32,
    pub time_limit: Option<Duration>,
    tasks: Sender<Task>,
    seat: OnceLock<Seat>,
    failure: OnceLock<Error>,
    lost: Mutex<Vec<Node>>,
    last_ticket: AtomicU64,
    /// They are kept here so that a failure ends them, whatever the courier is doing.
    unfinished: Mutex<FxHashMap<Ticket, Loan>>,
    /// How many operations on each topic have been started, and not yet offered.
    pub promised: Mutex<FxHashMap<Topic, usize>>,
    /// How many of this worker's stores exist.
    pub stores: AtomicUsize,
    /// Every operation reads it, so writing it waits for them all.
    operations: Var,
    /// The GPU on which this worker sums.
    pub gpu: OnceLock<i32>,
    is_leaving: AtomicBool,
    /// Every worker has left, so no loss matters any more.
    is_over: AtomicBool,
    /// The failure is only that a worker has ended without leaving, after all had freed their stores.
    pub is_dissolved: AtomicBool,
    has_ended: AtomicBool,
}

impl Job {
    /// The first call waits for every process of the job.
    pub fn join() -> Result<&'static Self> {
        let mut inbox = None;
        let job = JOB.get_or_init(|| {
            let (tasks, receiver) = channel();
            inbox = Some(receiver);
            Self::new(tasks)
        });
        if let Some(inbox) = inbox
            && let Err(error) = spawn("mxnet-courier", || job.run(inbox))
        {
            job.fail(error);
        }
        let has_joined = || job.seat.get().is_some() || job.check().is_err();
        if let Some(limit) =
            job.time_limit.filter(|&limit| !await_state(has_joined, Some(limit.saturating_add(GRACE))))
        {
            job.fail(Error::new(format!(
                "a process of the job did not create its store {}",
                settings::within(limit)
            )));
        }
        await_state(has_joined, None);
        job.check().map(|()| job)
    }

    fn new(tasks: Sender<Task>) -> Self {
        Self {
            process: std::process::id(),
            time_limit: settings::time_limit(),
            tasks,
            seat: OnceLock::new(),
            failure: OnceLock::new(),
            lost: Mutex::default(),
            last_ticket: 0.into(),
            unfinished: Mutex::default(),
            promised: Mutex::default(),
            stores: 0.into(),
            operations: Var::ordering_only("the distributed stores"),
            gpu: OnceLock::new(),
            is_leaving: false.into(),
            is_over: false.into(),
            is_dissolved: false.into(),
            has_ended: false.into(),
        }
    }

    /// The courier's thread, which alone calls MPI.
    fn run(&'static self, inbox: Receiver<Task>) {
        let serve = || {
            let cluster = mxrs_cluster::join(|news| {
                gate::enter(|| match news {
                    News::Lost(node) => lock(&self.lost).push(node),
                    News::Failed(reason) => self.fail(Error::new(reason)),
                    News::Dissolved => self.is_dissolved.store(true, Ordering::Relaxed),
                });
            })?;
            let (layout, everyone) = (cluster.layout, cluster.everyone);
            let seat = Seat {
                layout,
                node: layout.node(everyone.rank()),
                seal: cluster.seal,
                member: cluster.member,
            };
            self.seat.get_or_init(|| seat);
            mxrs_platform::at_exit(leave_at_exit);
            gate::enter(|| Courier::new(self, inbox, everyone, cluster.workers).run())?;
            self.is_over.store(true, Ordering::Relaxed);
            everyone.finish()
        };
        let outcome = catch_unwind(AssertUnwindSafe(serve))
            .unwrap_or_else(|payload| Err(Error::internal(Panicked::new(&*payload).to_string())));
        gate::enter(|| outcome.unwrap_or_else(|error| self.fail(error)));
        self.has_ended.store(true, Ordering::Relaxed);
    }

    pub fn seat(&self) -> &Seat {
        self.seat.get().expect("a store has joined its job")
    }

    pub fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    pub fn failure(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Fails if no new work can be done.
    pub fn check(&self) -> Result<()> {
        ensure!(
            !self.is_inherited(),
            "a forked child cannot use distributed stores: its parent is the job's process"
        );
        ensure!(!self.is_leaving.load(Ordering::Relaxed), "this process has left its distributed job");
        self.failure()
    }

    /// Ends the job, here and in every other process.
    pub fn fail(&self, error: Error) {
        if self.is_over.load(Ordering::Relaxed) || self.failure.set(error.clone()).is_err() {
            return;
        }
        if let Some(Seat { member: Some(member), node, .. }) = self.seat.get() {
            gate::outside(|| member.fail(&format!("{} (says {node})", error.message())));
        }
        let unfinished = std::mem::take(&mut *lock(&self.unfinished));
        unfinished.into_values().for_each(|loan| loan.finish(Err(error.clone())));
    }

    /// [`Self::fail`] for the courier. MPI may stumble over a dead peer before the hub can say who it was, so its
    /// own account is used only if no better one arrives.
    pub fn fail_in_transit(&self, error: Error) {
        if is_from_mpi(&error) && self.seat().member.is_some() {
            await_state(|| self.failure.get().is_some(), Some(NEWS_TIME));
        }
        self.fail(error);
    }

    /// While a worker rests, its end is no loss. One in Python's `multiprocessing` ends without leaving.
    pub fn set_resting(&self, is_resting: bool) {
        self.seat().member.iter().for_each(|member| gate::outside(|| member.set_resting(is_resting)));
    }

    /// How many of the processes that one of MXNet's node ids covers are known to be lost.
    pub fn count_lost(&self, id: i32) -> usize {
        lock(&self.lost).iter().filter(|node| node.has_id(id)).count()
    }

    pub fn send(&self, task: Task) {
        // Without a courier the job has failed or ended, and so has every operation.
        let _ = self.tasks.send(task);
    }

    /// Starts an operation once its arrays are ready. `task` gets their memory and the ticket that finishes it, or
    /// `None` if one of them carries an error. Only the courier may use the ticket; see [`Self::tell`].
    pub fn start(
        &'static self,
        uses: Uses,
        arrays: &[(Arc<NDArray>, Access)],
        task: impl FnOnce(Option<(Ticket, Vec<Bytes>)>) -> Option<Task> + Send + 'static,
    ) -> Result<()> {
        lend_until_finished(uses.reading([&self.operations]), arrays, move |lent| {
            let started = lent.map(|(loan, memory)| (self.keep(loan), memory));
            task(started).into_iter().for_each(|task| self.send(task));
        })
    }

    /// Sends a task that has no answer, in its turn. The turn ends afterwards, or a later task could overtake it.
    pub fn tell(&'static self, uses: Uses, task: Task) -> Result<()> {
        lend_until_finished(uses.reading([&self.operations]), &[], move |lent| {
            self.send(task);
            lent.into_iter().for_each(|(loan, _)| loan.finish(Ok(())));
        })
    }

    fn keep(&'static self, loan: Loan) -> Ticket {
        let ticket = self.last_ticket.fetch_add(1, Ordering::Relaxed);
        loan.awaits_peer(|reason| self.fail(reason));
        lock(&self.unfinished).insert(ticket, loan);
        if self.failure.get().is_some() || self.has_ended.load(Ordering::Relaxed) {
            self.finish(ticket, self.check());
        }
        ticket
    }

    pub fn finish(&self, ticket: Ticket, outcome: Result<()>) {
        let loan = lock(&self.unfinished).remove(&ticket);
        loan.into_iter().for_each(|loan| loan.finish(outcome.clone()));
    }

    /// Starts an operation that has no arrays, and waits for it.
    pub fn call(
        &'static self,
        name: String,
        task: impl FnOnce(Ticket) -> Task + Send + 'static,
    ) -> Result<()> {
        let answer = Var::of("an answer");
        self.start(Uses::new().named(name).writing([&answer]), &[], |started| Some(task(started?.0)))?;
        await_turn(&answer)
    }

    /// Waits for every operation so far. Their errors stay where they are.
    pub fn settle(&self) -> Result<()> {
        await_turn(&self.operations)
    }

    /// Waits for the courier to end, which it does when every worker has left, and tells the hub.
    pub fn await_end(&self) {
        await_state(|| self.is_over.load(Ordering::Relaxed) || self.failure.get().is_some(), None);
        // The process must not exit while the courier is inside MPI. After a failure it may be stuck there.
        let patience = if self.failure.get().is_some() { GRACE / 10 } else { GRACE };
        await_state(|| self.has_ended.load(Ordering::Relaxed), Some(patience));
        self.is_leaving.store(true, Ordering::Relaxed);
        self.failure.get().into_iter().for_each(|_| mxrs_cluster::remove_shared_memory());
        self.seat().member.iter().for_each(|member| gate::outside(|| member.leave()));
    }
}

/// Says whether the state came in time. It polls, since these waits come once in a process.
fn await_state(has_come: impl Fn() -> bool, limit: Option<Duration>) -> bool {
    let start = Instant::now();
    while !has_come() && limit.is_none_or(|limit| start.elapsed() < limit) {
        gate::outside(|| {
            std::thread::sleep(
                (start.elapsed() / 16).clamp(Duration::from_millis(1), Duration::from_millis(50)),
            )
        });
    }
    has_come()
}

/// Whether this process is a worker in a job that has no servers.
pub fn is_without_servers() -> bool {
    JOB.get().and_then(|job| job.seat.get()).is_some_and(|seat| seat.layout.servers == 0)
}

/// For a program that is ending. It finishes this worker's pushes, tells the others that no more will come, and waits
/// until they have ended too or the job has failed.
pub fn leave() {
    let is_present = |job: &&Job| job.seat.get().is_some() && !job.is_inherited();
    let Some(job) = JOB.get().filter(is_present).filter(|job| !job.is_leaving.swap(true, Ordering::Relaxed))
    else {
        return;
    };
    job.send(Task::Finish(None));
    job.settle().unwrap_or_else(|error| job.fail(error));
    job.send(Task::Move(Motion::Left));
    job.await_end();
}

/// A C program need not call `MXNotifyShutdown`.
extern "C" fn leave_at_exit() {
    // This thread's own storage may be gone by now.
    let leaving = std::thread::Builder::new().spawn(|| gate::enter(leave));
    let _ = leaving.map(std::thread::JoinHandle::join);
}
