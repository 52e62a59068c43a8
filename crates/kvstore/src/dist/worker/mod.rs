//! A worker's distributed store.
//!
//! A synchronous store keeps a copy of each value in the worker, so a pull sends nothing. Row-sparse values in a job
//! with servers, and all the values of an asynchronous store, are *remote*: only their server has them.

mod init;
mod pull;
mod push;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use mxrs_core::{Bytes, Error, Result, TensorType, bail, ensure, lock};
use mxrs_engine::{Uses, Var, gate};
use mxrs_runtime::{Access, NDArray, await_turn};
use rustc_hash::FxHashMap;

use super::courier::{AtServer, Question, Shares, Task, Work};
use super::hosting;
use super::job::Job;
use super::message::{Action, Form, Motion, Offer, Route, StoreId, Terms, Ticket, Topic, Type, Value};
use super::server::{SET_OPTIMIZER, signed};
use crate::compression::Compression;
use crate::entries::{Entries, Key, Updater, check_kind, type_of};
use crate::local::Local;

static LAST_STORE: AtomicU32 = AtomicU32::new(0);

pub struct Worker {
    job: &'static Job,
    id: StoreId,
    is_asynchronous: bool,
    /// MPI's ranks of the processes that hold keys.
    holders: std::ops::Range<usize>,
    copies: Local,
    keys: Mutex<Keys>,
    compression: Mutex<Option<Arc<Compression>>>,
    /// How many of each command have been sent.
    commands: Mutex<FxHashMap<i32, u64>>,
    has_optimizer: AtomicBool,
}

#[derive(Default)]
struct Keys {
    entries: FxHashMap<Key, Arc<Entry>>,
    /// The bytes that each holder has.
    loads: FxHashMap<usize, usize>,
}

struct Entry {
    key: Key,
    ty: TensorType,
    home: Option<AtServer>,
    is_remote: bool,
    /// Keeps the key's operations in order.
    order: Var,
    /// How many have been promised.
    offers: AtomicU64,
    /// The latest pushes.
    pushes: Mutex<VecDeque<Var>>,
    /// The errors of asynchronous pushes, which the next pull carries. They must not stop later pushes.
    outcomes: Mutex<Vec<Var>>,
}

impl Entry {
    fn value(&self, form: Form) -> Value {
        Value { key: self.key.clone(), ty: Type::of(&self.ty), form }
    }

    fn uses(&self, what: &str) -> Uses {
        Uses::new().named(format!("the {what} of {} among the workers", self.key)).writing([&self.order])
    }
}

fn form_of(array: &NDArray) -> Form {
    if array.storage_type().is_sparse() { Form::Rows } else { Form::Dense }
}

impl Worker {
    /// `kind` is in lower case.
    pub fn new(kind: &str) -> Result<Self> {
        let (job, is_asynchronous) = (Job::join()?, kind.contains("_async"));
        let layout = job.seat().layout;
        let holders = match layout.servers {
            0 if is_asynchronous => 0..hosting::hosts(layout.workers),
            _ => layout.workers..layout.size(),
        };
        if holders.contains(&job.seat().node.rank) {
            hosting::start(job)?;
        }
        if job.stores.fetch_add(1, Ordering::Relaxed) == 0 {
            job.set_resting(false);
        }
        Ok(Self {
            job,
            id: LAST_STORE.fetch_add(1, Ordering::Relaxed),
            is_asynchronous,
            holders,
            copies: Local::new(kind)?,
            keys: Mutex::default(),
            compression: Mutex::default(),
            commands: Mutex::default(),
            has_optimizer: false.into(),
        })
    }

    pub fn job(&self) -> &'static Job {
        self.job
    }

    fn rank(&self) -> usize {
        self.job.seat().node.rank
    }

    pub fn has_servers(&self) -> bool {
        self.job.seat().layout.servers > 0
    }

    pub fn set_updater(&self, updater: Arc<Updater>) {
        if self.has_servers() {
            return log::warn!(
                "a worker's updater is ignored in a job with servers; call set_optimizer instead"
            );
        }
        self.has_optimizer.store(true, Ordering::Relaxed);
        if self.holders.contains(&self.rank()) {
            hosting::set_updater(self.id, updater);
        } else {
            self.copies.set_updater(updater);
        }
    }

    pub fn set_compression(&self, params: &[(&str, &str)]) -> Result<()> {
        *lock(&self.compression) = Some(Arc::new(Compression::parse(params)?));
        Ok(())
    }

    /// Returns when every server has obeyed, after this worker's pushes so far.
    pub fn command(&self, id: i32, body: &str) -> Result<()> {
        self.job.check()?;
        ensure!(
            self.has_servers(),
            "this job has no servers to send a command to; its workers run the optimizer"
        );
        self.job.settle()?;
        let (store, count) =
            (self.id, *lock(&self.commands).entry(id).and_modify(|count| *count += 1).or_insert(1));
        let signature = self.job.seat().seal.sign(&[&signed(store, id, count, body)]);
        for server in self.holders.clone() {
            self.ask_now(server, Action::Command { id, body: body.into(), count, signature }, None)?;
        }
        self.has_optimizer.fetch_or(id == SET_OPTIMIZER, Ordering::Relaxed);
        Ok(())
    }

    fn ask_now(&self, server: usize, action: Action, payload: Option<Bytes>) -> Result<()> {
        let (store, name) = (self.id, format!("a request to {}", self.job.seat().layout.node(server)));
        let ask = move |ticket| {
            Task::Ask(Question { ticket: Some(ticket), server, store, action, payload, target: None })
        };
        self.job.call(name, ask)
    }

    /// An asynchronous store has by then applied every push that any worker made before.
    pub fn barrier(&self) -> Result<()> {
        self.job.check()?;
        if self.is_asynchronous {
            self.job.settle()?;
        }
        self.meet(Terms::Barrier)
    }

    fn meet(&self, terms: Terms) -> Result<()> {
        let name = format!("the wait for every worker to {}", terms.errand());
        let offer = Offer { topic: Topic { store: self.id, key: None }, terms, route: Route::default() };
        self.job.call(name, |ticket| Task::Offer(offer, Some((ticket, Work::Meet))))
    }

    /// Starts some work on a key, which runs when every worker has offered the same terms.
    fn offer(
        &self,
        entry: &Entry,
        (uses, arrays): (Uses, &[(Arc<NDArray>, Access)]),
        (terms, on_gpus): (Terms, bool),
        work: impl FnOnce(Vec<Bytes>) -> Work + Send + 'static,
    ) -> Result<()> {
        let route =
            Route { to_servers: self.has_servers() && self.has_optimizer.load(Ordering::Relaxed), on_gpus };
        let (key, topic) = (entry.key.clone(), self.promise(entry));
        self.job.start(uses, arrays, move |started| {
            let work = started.map(|(ticket, memory)| (ticket, work(memory)));
            let terms = if work.is_some() { terms } else { Terms::Failed(key) };
            Some(Task::Offer(Offer { topic, terms, route }, work))
        })
    }

    /// Takes the place of a push whose error the caller gets.
    fn offer_failure(&self, entry: &Entry) -> Result<()> {
        let terms = Terms::Failed(entry.key.clone());
        let offer = Offer { topic: self.promise(entry), terms, route: Route::default() };
        self.job.tell(entry.uses("push"), Task::Offer(offer, None))
    }

    /// Counts an offer that is yet to be made.
    fn promise(&self, entry: &Entry) -> Topic {
        let topic = Topic { store: self.id, key: Some(entry.key.clone()) };
        entry.offers.fetch_add(1, Ordering::Relaxed);
        *lock(&self.job.promised).entry(topic.clone()).or_default() += 1;
        topic
    }

    /// Waits for every worker's bytes.
    fn share(&self, entry: &Entry, terms: Terms, own: Bytes) -> Result<Vec<Bytes>> {
        let filled = Shares::default();
        let shares = Arc::clone(&filled);
        self.offer(entry, (entry.uses("exchange"), &[]), (terms, false), |_| Work::Share(own, filled))?;
        await_turn(&entry.order)?;
        shares.get().cloned().ok_or_else(|| Error::new(format!("{} was not exchanged", entry.key)))
    }

    fn entry(&self, key: &Key, array: &NDArray) -> Result<Arc<Entry>> {
        let keys = lock(&self.keys);
        let Some(entry) = keys.entries.get(key) else {
            check_kind(key, keys.entries.keys().next())?;
            bail!("{key} is not initialised");
        };
        let (held, given) = (&entry.ty.shape, &type_of(key, array)?.shape);
        ensure!(held == given, "{key} holds an array of shape {held}, not {given}");
        Ok(entry.clone())
    }

    pub fn check(&self, entries: &Entries) -> Result<()> {
        self.job.check()?;
        entries.iter().try_for_each(|(key, array)| self.entry(key, array).map(drop))
    }

    /// Takes a ticket, a payload and a target.
    fn question(
        &self,
        home: AtServer,
        action: Action,
    ) -> impl FnOnce(Ticket, Option<Bytes>, Option<Bytes>) -> Task + use<> {
        let (store, server) = (self.id, home.server);
        move |ticket, payload, target| {
            Task::Ask(Question { ticket: Some(ticket), server, store, action, payload, target })
        }
    }

    /// For a store that is being freed. It waits until no other worker needs it, if this one serves some of its keys or
    /// has no other store; as in MXNet, the process may then end in any way.
    pub fn close(&self) {
        let (job, store, is_host) = (self.job, self.id, self.holders.contains(&self.rank()));
        if job.is_inherited() {
            return;
        }
        let is_last = job.stores.fetch_sub(1, Ordering::Relaxed) == 1;
        job.send(Task::Finish(Some(store)));
        let mut has_waited = false;
        if job.check().is_ok() && !hosting::is_this_thread() && (is_host || is_last) {
            let close = move |ticket| Task::Move(Motion::Close(store, Some(ticket)));
            has_waited = job
                .settle()
                .and_then(|()| job.call("the wait for every worker to free a store".into(), close))
                .is_ok();
            job.set_resting(job.stores.load(Ordering::Relaxed) == 0);
        }
        if !has_waited && job.check().is_ok() {
            // It waits in the engine for the store's pushes.
            let keys = Vec::from_iter(lock(&self.keys).entries.values().map(|entry| entry.order.clone()));
            let _ = job.tell(Uses::new().reading(&keys), Task::Move(Motion::Close(store, None)));
        }
        if is_host {
            let done = hosting::close(store);
            let _ = gate::outside(|| done.map(|done| done.recv()));
        }
    }
}
