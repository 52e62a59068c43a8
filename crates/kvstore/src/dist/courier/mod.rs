//! The thread that moves a process's data. It never blocks inside MPI: it polls, ever more lazily while nothing happens.

mod drift;
mod gpus;
mod rounds;

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use mxrs_cluster::settings::within;
use mxrs_cluster::{Group, Letter, Post, Request, Role, decode, encode};
use mxrs_core::{Bytes, Error, Result, bail, lock};
use mxrs_engine::gate;
use mxrs_runtime::{deliver, on_host};
use rustc_hash::{FxHashMap, FxHashSet};

use self::drift::Drift;
use self::gpus::Gpus;
pub use self::rounds::{AtServer, Shares, Work};
use super::agenda::Agenda;
use super::codec::compress;
use super::collectives::Collectives;
use super::job::Job;
use super::message::{Action, Message, Motion, Offer, Route, StoreId, Ticket, Topic};
use super::server::Event;
use crate::Key;

const CHAIR: usize = 0;
/// The chair says who is late, so it gets this much longer than the time limit before it is called late itself.
const CHAIR_GRACE: Duration = Duration::from_secs(2);
const CLOCK_PERIOD: Duration = Duration::from_millis(100);

pub enum Task {
    /// Something to do with all the workers. There is no work if this one's array has failed.
    Offer(Offer, Option<(Ticket, Work)>),
    Ask(Question),
    Answer {
        to: usize,
        ticket: Ticket,
        outcome: Result<Option<Bytes>>,
    },
    Move(Motion),
    /// No new work will be started in one store, or in any.
    Finish(Option<StoreId>),
    /// Passes requests on to a server in this process.
    Serve(Sender<Event>),
}

pub struct Question {
    /// `None` for the courier's own questions, whose refusal fails the job.
    pub ticket: Option<Ticket>,
    pub server: usize,
    pub store: StoreId,
    pub action: Action,
    /// It is compressed here, if the action says so.
    pub payload: Option<Bytes>,
    /// Where the answer's payload goes.
    pub target: Option<Bytes>,
}

struct Asked {
    ticket: Option<Ticket>,
    server: usize,
    target: Option<Bytes>,
    since: Instant,
}

struct Offered {
    offer: Offer,
    work: Option<(Ticket, Work)>,
    since: Instant,
}

/// Something that every worker has agreed to.
struct Agreed {
    offer: Offer,
    route: Route,
    ticket: Ticket,
    work: Work,
}

pub struct Courier {
    job: &'static Job,
    tasks: Receiver<Task>,
    post: Post,
    workers: Group,
    /// Only the chair has one.
    agenda: Option<Agenda>,
    unsent: Vec<Offer>,
    offered: FxHashMap<Topic, VecDeque<Offered>>,
    rounds: VecDeque<Vec<Agreed>>,
    /// By a number from the top of the tickets' range.
    asked: FxHashMap<Ticket, Asked>,
    last_question: Ticket,
    server: Option<Sender<Event>>,
    /// Requests that came before the server did.
    unserved: Vec<Event>,
    /// Keys whose server has missed a sum, which had no optimizer to go to.
    outdated: FxHashSet<(StoreId, Key)>,
    drift: Drift,
    gpus: Gpus,
    buckets: usize,
    has_left: bool,
    has_ended: bool,
    last_activity: Instant,
    last_clock_check: Instant,
}

impl Courier {
    pub fn new(job: &'static Job, tasks: Receiver<Task>, everyone: Group, workers: Group) -> Self {
        Self {
            job,
            tasks,
            post: Post::new(everyone),
            workers,
            agenda: (everyone.rank() == CHAIR).then(|| Agenda::new(workers.size(), everyone.size())),
            unsent: Vec::new(),
            offered: FxHashMap::default(),
            rounds: VecDeque::new(),
            asked: FxHashMap::default(),
            last_question: Ticket::MAX,
            server: None,
            unserved: Vec::new(),
            outdated: FxHashSet::default(),
            drift: Drift::default(),
            gpus: Gpus::Untried,
            buckets: 0,
            has_left: false,
            has_ended: false,
            last_activity: Instant::now(),
            last_clock_check: Instant::now(),
        }
    }

    /// Returns when every worker has left, or the job has failed.
    pub fn run(mut self) -> Result<()> {
        let outcome = self.run_rounds();
        // This frees a stream that waits for a lost peer.
        self.gpus = Gpus::Apart;
        // A server that is stopped must find the failure.
        outcome.clone().unwrap_or_else(|error| self.job.fail_in_transit(error));
        self.server.iter().for_each(|server| drop(server.send(Event::Stop)));
        outcome
    }

    fn run_rounds(&mut self) -> Result<()> {
        while !self.has_ended || self.post.is_busy() {
            self.attend()?;
            match self.rounds.pop_front() {
                Some(round) => self.carry_out(round)?,
                None => self.pause(false)?,
            }
        }
        Ok(())
    }

    /// Does whatever has come, but for rounds.
    fn attend(&mut self) -> Result<()> {
        self.job.failure()?;
        while let Ok(task) = self.tasks.try_recv() {
            self.begin(task)?;
        }
        self.send_offers()?;
        if self.post.advance()? {
            self.last_activity = Instant::now();
        }
        while let Some(letter) = self.post.take() {
            self.open(letter)?;
        }
        if self.last_clock_check.elapsed() > CLOCK_PERIOD {
            self.check_time()?;
        }
        for (recipients, message) in self.agenda.as_mut().map(Agenda::take_messages).unwrap_or_default() {
            let header = encode(&message);
            recipients.into_iter().try_for_each(|to| self.post.send(to, &header, None))?;
        }
        Ok(())
    }

    /// Data moves only while MPI is polled, so a transfer is watched more keenly than a wait for a peer.
    fn pause(&mut self, is_transferring: bool) -> Result<()> {
        let idle = self.last_activity.elapsed();
        let keenness =
            Duration::from_micros(if is_transferring || self.post.is_busy() { 20_000 } else { 200 });
        if idle < keenness {
            gate::outside(std::thread::yield_now);
            return Ok(());
        }
        let is_awaiting =
            is_transferring || self.post.is_busy() || !self.offered.is_empty() || !self.asked.is_empty();
        let longest = Duration::from_millis(if is_awaiting || self.server.is_some() { 1 } else { 20 });
        let task = gate::outside(|| self.tasks.recv_timeout((idle / 16).min(longest)));
        task.map_or(Ok(()), |task| self.begin(task))
    }

    fn await_state(
        &mut self,
        mut has_come: impl FnMut(&mut Self) -> Result<bool>,
        is_transferring: bool,
    ) -> Result<()> {
        let start = Instant::now();
        while !has_come(self)? {
            self.attend()?;
            if let Some(limit) =
                self.job.time_limit.filter(|&limit| start.elapsed() > limit.saturating_add(CHAIR_GRACE))
            {
                bail!("a worker stopped in the middle of a sum, and did not go on {}", within(limit));
            }
            self.pause(is_transferring)?;
        }
        self.last_activity = Instant::now();
        Ok(())
    }

    fn check_time(&mut self) -> Result<()> {
        let (now, limit) = (Instant::now(), self.job.time_limit);
        self.last_clock_check = now;
        self.agenda.as_mut().map_or(Ok(()), |agenda| agenda.check_time(limit, now))?;
        let Some(limit) = limit else { return Ok(()) };
        if let Some(asked) = self.asked.values().find(|asked| now - asked.since > limit) {
            bail!("{} did not answer {}", self.job.seat().layout.node(asked.server), within(limit));
        }
        let is_late = |offered: &&Offered| now - offered.since > limit.saturating_add(CHAIR_GRACE);
        match self.offered.values().flat_map(VecDeque::front).find(is_late) {
            Some(offered) => {
                bail!("worker {CHAIR} did not {} {}", offered.offer.terms.errand(), within(limit))
            }
            None => Ok(()),
        }
    }

    fn begin(&mut self, task: Task) -> Result<()> {
        self.last_activity = Instant::now();
        match task {
            Task::Offer(offer, work) => {
                let mut promised = lock(&self.job.promised);
                if let Some(count @ 2..) = promised.remove(&offer.topic) {
                    promised.insert(offer.topic.clone(), count - 1);
                }
                self.unsent.push(offer.clone());
                let queue = self.offered.entry(offer.topic.clone()).or_default();
                queue.push_back(Offered { offer, work, since: self.last_activity });
            }
            Task::Ask(question) => self.ask(question)?,
            Task::Answer { to, ticket, outcome } => {
                let refusal = outcome.as_ref().err().map(|error| error.message().into());
                self.post.send(to, &encode(&Message::Reply { ticket, refusal }), outcome.ok().flatten())?;
            }
            Task::Move(_) if self.has_left || self.job.seat().node.role != Role::Worker => {}
            Task::Move(motion) => {
                self.has_left = matches!(motion, Motion::Left);
                self.send_offers()?;
                self.post.send(CHAIR, &encode(&Message::ToChair(motion)), None)?;
            }
            Task::Finish(store) => {
                let promised = lock(&self.job.promised).clone().into_iter();
                let promised = promised.filter(|(topic, _)| store.is_none_or(|store| store == topic.store));
                self.begin(Task::Move(Motion::Finish(store, promised.collect())))?;
            }
            Task::Serve(server) => {
                self.unserved.drain(..).for_each(|event| drop(server.send(event)));
                self.server = Some(server);
            }
        }
        Ok(())
    }

    fn send_offers(&mut self) -> Result<()> {
        if self.unsent.is_empty() {
            return Ok(());
        }
        self.post.send(
            CHAIR,
            &encode(&Message::ToChair(Motion::Offers(std::mem::take(&mut self.unsent)))),
            None,
        )
    }

    fn ask(&mut self, Question { ticket, server, store, action, payload, target }: Question) -> Result<()> {
        let payload = payload.map(|payload| match &action {
            Action::Push(push) => compress(on_host(&payload)?, push.value.form),
            _ => on_host(&payload),
        });
        self.last_question -= 1;
        self.asked.insert(self.last_question, Asked { ticket, server, target, since: Instant::now() });
        let request = Message::Request { ticket: self.last_question, store, action };
        self.post.send(server, &encode(&request), payload.transpose()?)
    }

    fn open(&mut self, Letter { from, header, payload }: Letter) -> Result<()> {
        match decode(header.contents())? {
            Message::ToChair(motion) => {
                let agenda =
                    self.agenda.as_mut().ok_or_else(|| Error::internal("a motion missed the chair"))?;
                agenda.hear(from, motion, Instant::now());
            }
            Message::Round(topics) => {
                let agreed = |(topic, route)| {
                    let Offered { offer, work, .. } = self.withdraw(&topic)?;
                    let (ticket, work) =
                        work.ok_or_else(|| Error::internal("a failed push was agreed to"))?;
                    Ok(Agreed { offer, route, ticket, work })
                };
                let round = topics.into_iter().map(agreed).collect::<Result<_>>()?;
                self.rounds.push_back(round);
            }
            Message::Refusal(topic, reason) => {
                let work = self.withdraw(&topic)?.work;
                work.into_iter().for_each(|(ticket, _)| self.job.finish(ticket, Err(Error::new(&reason))));
            }
            Message::End => self.has_ended = true,
            Message::Request { ticket, store, action } => {
                let event = Event::Request { from, ticket, store, action, payload };
                match &self.server {
                    Some(server) => drop(server.send(event)),
                    None => self.unserved.push(event),
                }
            }
            Message::Reply { ticket, refusal } => self.hear_reply(ticket, refusal, &payload)?,
        }
        Ok(())
    }

    fn withdraw(&mut self, topic: &Topic) -> Result<Offered> {
        let offered = self.offered.get_mut(topic).and_then(VecDeque::pop_front);
        if self.offered.get(topic).is_some_and(VecDeque::is_empty) {
            self.offered.remove(topic);
        }
        offered.ok_or_else(|| Error::internal("the chair ruled on something that was not offered"))
    }

    fn hear_reply(&mut self, number: Ticket, refusal: Option<String>, payload: &Bytes) -> Result<()> {
        // The chair answers the closing of a store under the operation's own ticket.
        let Some(Asked { ticket, server, target, .. }) = self.asked.remove(&number) else {
            self.job.finish(number, Ok(()));
            return Ok(());
        };
        let outcome = match refusal {
            Some(reason) => Err(Error::new(reason).within(self.job.seat().layout.node(server))),
            None => target.map_or(Ok(()), |target| deliver(payload, &target)),
        };
        let Some(ticket) = ticket else { return outcome };
        self.job.finish(ticket, outcome);
        Ok(())
    }
}

impl Collectives for Courier {
    fn workers(&self) -> Group {
        self.workers
    }

    fn complete(&mut self, mut request: Request) -> Result<()> {
        self.await_state(|_| request.is_done(), true)
    }
}
