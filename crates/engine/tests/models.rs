//! Loom runs each of these under every interleaving with a few preemptions, and fails on a deadlock, on a race for
//! a variable's data, or on an assertion. The engine has one worker here, and a queue of two.

use std::sync::Arc;
use std::time::Duration;

use loom::cell::UnsafeCell;
use loom::thread;
use mxrs_engine::modelling::{after_fork, allow_threads, before_fork, join_threads};
use mxrs_engine::{
    Completion, Fault, Settings, Turn, Uses, Var, configure, gate, push, push_async, run, shut_down,
    try_push, wait_all,
};

/// Otherwise `LOOM_MAX_PREEMPTIONS` says how many.
const PREEMPTIONS: usize = 2;
const PATIENT: Settings = Settings { warn_after: None, timeout: None, is_naive: false };

/// The engine may start `threads` threads of its own.
fn check(settings: Settings, threads: usize, model: fn()) {
    let mut checker = loom::model::Builder::new();
    checker.preemption_bound.get_or_insert(PREEMPTIONS);
    checker.max_branches = 10_000;
    checker.check(move || {
        allow_threads(threads);
        configure(settings);
        gate::enter(model);
        join_threads();
        // Nothing may be left in the queue: with no patience, this would fail.
        configure(Settings { timeout: Some(Duration::from_secs(1)), ..PATIENT });
        gate::enter(wait_all).unwrap();
    });
}

/// A number that only the engine protects.
#[derive(Clone)]
struct Number {
    var: Var,
    cell: Arc<Unguarded>,
}

struct Unguarded(UnsafeCell<u32>);

// SAFETY: loom fails the model if two accesses race.
unsafe impl Sync for Unguarded {}

impl Number {
    fn new(value: u32) -> Self {
        Self { var: Var::new(), cell: Arc::new(Unguarded(UnsafeCell::new(value))) }
    }

    fn get(&self) -> u32 {
        // SAFETY: loom checks the access.
        self.cell.0.with(|value| unsafe { *value })
    }

    fn set(&self, new: u32) {
        // SAFETY: loom checks the access.
        self.cell.0.with_mut(|value| unsafe { *value = new });
    }

    fn writing(&self) -> Uses {
        Uses::new().writing([&self.var])
    }

    fn addition(&self, other: &Self) -> (Uses, impl FnOnce(Turn) -> Result<(), Fault> + use<>) {
        let (target, source) = (self.clone(), other.clone());
        (self.writing().reading([&other.var]), move |turn| {
            target.set(if turn == Turn::Run { target.get() + source.get() } else { 0 });
            Ok(())
        })
    }

    fn add(&self, other: &Self) {
        let (uses, job) = self.addition(other);
        push(uses, job);
    }

    fn fetch(&self) -> Result<u32, String> {
        run(Uses::new().reading([&self.var]), || self.get()).map_err(|fault| fault.to_string())
    }

    /// Takes the number, which must be free, until the completion is finished.
    fn hold(&self) -> Completion {
        let (sender, receiver) = std::sync::mpsc::channel();
        push_async(self.writing(), move |completion| sender.send(completion).unwrap());
        receiver.try_recv().unwrap()
    }
}

fn beside<T: 'static>(work: impl FnOnce() -> T + 'static) -> impl FnOnce() -> T {
    let handle = thread::spawn(|| gate::enter(work));
    || gate::outside(|| handle.join().unwrap())
}

fn boom() -> Fault {
    Arc::new(std::io::Error::other("boom"))
}

fn crossed_writes() {
    let (a, b) = (Number::new(1), Number::new(10));
    let (their_a, their_b) = (a.clone(), b.clone());
    let other = beside(move || their_b.add(&their_a));
    a.add(&b);
    let seen = a.fetch().unwrap();
    other();
    assert!([(11, 21), (12, 11)].contains(&(seen, b.fetch().unwrap())));
}

#[test]
fn crossed_writes_happen_in_one_order_or_the_other() {
    check(PATIENT, 1, crossed_writes);
}

#[test]
fn work_is_done_when_the_system_has_no_thread_to_give() {
    check(PATIENT, 0, crossed_writes);
}

#[test]
fn a_writer_waits_for_every_reader() {
    check(PATIENT, 1, || {
        let number = Number::new(1);
        let readers = [number.clone(), number.clone()].map(|number| beside(move || number.fetch()));
        run(number.writing(), || number.set(2)).unwrap();
        readers.into_iter().for_each(|reader| assert!(matches!(reader(), Ok(1 | 2))));
    });
}

#[test]
fn wait_all_covers_what_was_pushed_before_it() {
    check(PATIENT, 2, || {
        let (held, sum) = (Number::new(1), Number::new(10));
        let completion = held.hold();
        sum.add(&held);
        let other = beside(move || {
            held.set(5);
            completion.finish(Ok(()));
        });
        wait_all().unwrap();
        assert_eq!(sum.get(), 15);
        other();
    });
}

#[test]
fn a_full_queue_makes_room() {
    check(PATIENT, 1, || {
        let number = Number::new(1);
        let theirs = number.clone();
        let other = beside(move || theirs.add(&theirs));
        (0..2).for_each(|_| number.add(&number));
        other();
        assert_eq!(number.fetch(), Ok(8));
    });
}

#[test]
fn a_heavy_job_is_done_before_its_push_returns() {
    check(PATIENT, 1, || {
        let (source, sum) = (Number::new(1), Number::new(10));
        let theirs = source.clone();
        let other = beside(move || theirs.add(&theirs));
        let (uses, job) = sum.addition(&source);
        try_push(uses.owning(1 << 30), job).unwrap();
        assert!(matches!(sum.get(), 11 | 12));
        other();
    });
}

#[test]
fn an_error_is_raised_to_exactly_one_of_those_who_wait() {
    check(PATIENT, 1, || {
        let (bad, dependant) = (Number::new(1), Number::new(1));
        let completion = bad.hold();
        dependant.add(&bad);
        let other = beside(move || {
            completion.finish(Err(boom()));
            bad.fetch()
        });
        let outcomes = [dependant.fetch(), other()];
        assert_eq!(outcomes.iter().filter(|outcome| outcome.is_err()).count(), 1);
    });
}

#[test]
fn wait_all_leaves_another_threads_error_alone() {
    check(PATIENT, 1, || {
        let bad = Number::new(1);
        let other = beside(wait_all);
        push(bad.writing(), |_| Err(boom()));
        assert!(wait_all().is_err());
        assert!(other().is_ok());
        assert_eq!(bad.fetch(), Ok(1));
    });
}

#[test]
fn a_callback_on_the_only_worker_may_wait_for_a_job() {
    check(PATIENT, 2, || {
        let (gatekeeper, result, inner) = (Number::new(1), Number::new(0), Number::new(10));
        let completion = gatekeeper.hold();
        let (target, source) = (result.clone(), inner.clone());
        push_async(result.writing().reading([&gatekeeper.var]), move |completion| {
            let value = gate::enter(|| source.fetch().unwrap() + target.fetch().unwrap());
            target.set(value);
            completion.finish(gate::enter(wait_all));
        });
        inner.add(&gatekeeper);
        completion.finish(Ok(()));
        assert_eq!(result.fetch(), Ok(11));
    });
}

#[test]
fn callbacks_that_wait_for_each_other_do_not_deadlock() {
    check(PATIENT, 1, || {
        let (a, b) = (Number::new(1), Number::new(2));
        let hold_and_fetch = |held: &Number, wanted: Number| {
            push_async(held.writing(), move |completion| {
                let outcome = gate::enter(|| wanted.fetch());
                assert!(
                    outcome.is_ok() || outcome.is_err_and(|message| message.contains("its own operation"))
                );
                completion.finish(Ok(()));
            });
        };
        let (their_a, their_b) = (a.clone(), b.clone());
        let other = beside(move || hold_and_fetch(&their_b, their_a));
        hold_and_fetch(&a, b);
        other();
        wait_all().unwrap();
    });
}

#[test]
fn a_wait_that_times_out_gives_its_turn_up() {
    check(Settings { timeout: Some(Duration::from_secs(1)), ..PATIENT }, 1, || {
        let number = Number::new(1);
        let (completion, theirs) = (number.hold(), number.clone());
        let other = beside(move || {
            theirs.set(2);
            completion.finish(Ok(()));
        });
        let seen = number.fetch();
        assert!(seen == Ok(2) || seen.is_err_and(|report| report.starts_with("waited 1s to read")));
        configure(PATIENT);
        number.add(&number);
        assert_eq!(number.fetch(), Ok(4));
        other();
    });
}

#[test]
fn shutdown_finishes_what_can_be_finished_and_fails_what_lacks_a_peer() {
    check(PATIENT, 1, || {
        let (lonely, dependant, busy) = (Number::new(1), Number::new(1), Number::new(1));
        let (completion, (sender, kept)) = (lonely.hold(), std::sync::mpsc::channel::<Completion>());
        completion.awaits_peer(move |reason| kept.try_recv().unwrap().finish(Err(reason)));
        sender.send(completion).unwrap();
        dependant.add(&lonely);
        let theirs = busy.clone();
        let other = beside(move || theirs.add(&theirs));
        assert!(shut_down().unwrap_err().to_string().contains("peers"));
        assert_eq!(dependant.get(), 0);
        other();
        assert_eq!(busy.fetch(), Ok(2));
    });
}

#[test]
fn a_fork_never_sees_half_an_operation() {
    check(PATIENT, 0, || {
        let number = Number::new(1);
        let theirs = number.clone();
        let other = beside(move || theirs.add(&theirs));
        gate::outside(|| {
            before_fork();
            assert!(matches!(number.get(), 1 | 2));
            after_fork();
        });
        other();
    });
}
