//! The engine is one per process, so these tests take turns.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;
use std::time::Duration;

use mxrs_engine::{
    Completion, Fault, Settings, Turn, Uses, Var, configure, gate, push, push_async, run, try_push, wait_all,
};

fn alone(test: impl FnOnce()) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    gate::enter(|| {
        configure(Settings::DEFAULT);
        test();
    });
}

fn lose_patience() {
    configure(Settings { timeout: Some(Duration::from_millis(20)), ..Settings::DEFAULT });
}

fn join<T>(handle: thread::JoinHandle<T>) -> T {
    gate::outside(|| handle.join().unwrap())
}

/// Takes a variable until the completion is finished.
fn hold(var: &Var) -> Completion {
    let (sender, receiver) = mpsc::channel();
    push_async(Uses::new().writing([var]), move |completion| sender.send(completion).unwrap());
    receiver.recv().unwrap()
}

fn fail(var: &Var, message: &'static str) {
    push(Uses::new().writing([var]), move |_| Err(Arc::new(std::io::Error::other(message)) as Fault));
}

fn counting(runs: &Arc<AtomicUsize>) -> impl FnOnce(Turn) -> Result<(), Fault> + use<> {
    let runs = runs.clone();
    move |_| {
        runs.fetch_add(1, SeqCst);
        Ok(())
    }
}

fn wait(var: &Var) -> Result<(), String> {
    run(Uses::new().reading([var]), || ()).map_err(|fault| fault.to_string())
}

#[test]
fn a_ready_job_runs_on_the_caller_and_a_blocked_one_later_in_order() {
    alone(|| {
        let (var, log) = (Var::new(), Arc::new(Mutex::new(Vec::new())));
        let note = |step| {
            let log = log.clone();
            push(Uses::new().reading([&var, &var]).writing([&var]), move |_| {
                log.lock().unwrap().push((step, thread::current().id()));
                Ok(())
            });
        };
        note(0);
        let held = hold(&var);
        (1..50).for_each(note);
        assert_eq!(*log.lock().unwrap(), [(0, thread::current().id())]);
        held.finish(Ok(()));
        wait(&var).unwrap();
        assert!(log.lock().unwrap().iter().map(|&(step, _)| step).eq(0..50));
    });
}

#[test]
fn readers_share_a_variable_and_a_writer_waits_for_them() {
    alone(|| {
        let (var, written) = (Var::new(), Arc::new(AtomicUsize::new(0)));
        let (sender, receiver) = mpsc::channel();
        push_async(Uses::new().reading([&var]), move |completion| sender.send(completion).unwrap());
        wait(&var).unwrap();
        push(Uses::new().writing([&var]), counting(&written));
        assert_eq!(written.load(SeqCst), 0);
        receiver.recv().unwrap().finish(Ok(()));
        assert_eq!(run(Uses::new().reading([&var]), || written.load(SeqCst)).unwrap(), 1);
    });
}

#[test]
fn threads_that_cross_their_variables_lose_no_update() {
    alone(|| {
        let (vars, count) = ([Var::new(), Var::new()], Arc::new(AtomicU64::new(0)));
        let threads = [0, 1, 0, 1].map(|side| {
            let (vars, count) = (vars.clone(), count.clone());
            thread::spawn(move || {
                for _ in 0..5000 {
                    let (uses, count) =
                        (Uses::new().reading([&vars[side]]).writing([&vars[1 - side]]), count.clone());
                    gate::enter(|| {
                        push(uses, move |_| {
                            count.store(count.load(SeqCst) + 1, SeqCst);
                            Ok(())
                        })
                    });
                }
            })
        });
        threads.into_iter().for_each(join);
        wait_all().unwrap();
        assert_eq!(count.load(SeqCst), 20_000);
    });
}

#[test]
fn the_queue_is_bounded() {
    alone(|| {
        let (var, pushed, ran) = (Var::new(), Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
        let held = hold(&var);
        let (counter, progress) = (pushed.clone(), ran.clone());
        let pusher = thread::spawn(move || {
            for _ in 0..70_000 {
                gate::enter(|| push(Uses::new().writing([&var]), counting(&progress)));
                assert!(counter.fetch_add(1, SeqCst) < progress.load(SeqCst) + (1 << 16));
            }
        });
        while pushed.load(SeqCst) < (1 << 16) - 1 {
            thread::yield_now();
        }
        held.finish(Ok(()));
        join(pusher);
        wait_all().unwrap();
        assert_eq!(ran.load(SeqCst), 70_000);
    });
}

#[test]
fn an_error_reaches_dependants_alone_and_is_raised_once() {
    alone(|| {
        let (bad, dependant, bystander, generator) =
            (Var::new(), Var::new(), Var::new(), Var::ordering_only("a generator"));
        fail(&bad, "boom");
        let uses = Uses::new().reading([&bad, &bystander]).writing([&dependant, &generator]);
        let (sender, receiver) = mpsc::channel();
        push(uses, move |turn| {
            sender.send(turn).unwrap();
            Ok(())
        });
        assert_eq!(receiver.recv(), Ok(Turn::Skip));
        assert_eq!((wait(&bystander), wait(&generator)), (Ok(()), Ok(())));
        assert_eq!(wait(&dependant), Err("boom".into()));
        assert_eq!((wait(&dependant), wait(&bad)), (Ok(()), Ok(())));
        assert!(wait_all().is_ok());
    });
}

#[test]
fn wait_all_reports_to_the_thread_at_fault() {
    alone(|| {
        let (first, second) = (Var::new(), Var::new());
        fail(&first, "first");
        fail(&second, "second");
        assert!(join(thread::spawn(|| gate::enter(wait_all))).is_ok());
        assert_eq!(wait_all().unwrap_err().to_string(), "first");
        assert!(wait_all().is_ok());
        assert_eq!((wait(&first), wait(&second)), (Ok(()), Err("second".into())));
    });
}

#[test]
fn a_panic_or_a_dropped_completion_frees_the_variable() {
    alone(|| {
        let var = Var::new();
        push(Uses::new().writing([&var]), |_| panic!("on purpose"));
        assert_eq!(wait(&var), Err("on purpose".into()));
        drop(hold(&var));
        assert!(wait(&var).unwrap_err().contains("dropped"));
        assert_eq!(wait(&var), Ok(()));
    });
}

#[test]
fn a_callback_may_push_and_wait() {
    alone(|| {
        let (outer, inner) = (Var::new(), Var::new());
        push_async(Uses::new().writing([&outer]), move |completion| {
            completion.finish(gate::enter(|| {
                fail(&inner, "inner");
                run(Uses::new().reading([&inner]), || ())
            }));
        });
        assert_eq!(wait(&outer), Err("inner".into()));
    });
}

#[test]
fn a_callback_uses_what_it_holds_but_cannot_wait_behind_itself() {
    alone(|| {
        let (held, ran) = (Var::new(), Arc::new(AtomicUsize::new(0)));
        let (var, job, (sender, outcomes)) = (held.clone(), counting(&ran), mpsc::channel());
        push_async(Uses::new().writing([&held]), move |completion| {
            gate::enter(|| {
                let before = (wait(&var), wait_all().is_ok());
                push(Uses::new().writing([&var]), job);
                sender.send((before, wait(&var), wait_all().is_ok())).unwrap();
            });
            completion.finish(Ok(()));
        });
        let (before, behind, has_waited_for_all) = outcomes.recv().unwrap();
        assert_eq!((before, has_waited_for_all), ((Ok(()), true), false));
        assert!(behind.unwrap_err().contains("behind its own operation"));
        wait_all().unwrap();
        assert_eq!(ran.load(SeqCst), 1);
    });
}

#[test]
fn a_timeout_names_each_link_and_loses_nothing() {
    alone(|| {
        let (first, second, ran) = (Var::of("A"), Var::of("B"), Arc::new(AtomicUsize::new(0)));
        let (sender, receiver) = mpsc::channel();
        push_async(Uses::new().named("slow").writing([&first]), move |done| sender.send(done).unwrap());
        push(Uses::new().named("next").reading([&first]).writing([&second]), counting(&ran));
        lose_patience();
        let ending = "which has started, and has not reported its completion";
        let chain = ["waited 20ms to read B, held by next,", "which waits to read A, held by slow,", ending];
        assert_eq!(wait(&second), Err(chain.join("\n  ")));
        assert!(wait_all().unwrap_err().to_string().ends_with(&format!("the oldest is slow,\n  {ending}")));

        configure(Settings::DEFAULT);
        receiver.recv().unwrap().finish(Ok(()));
        assert_eq!((wait(&second), ran.load(SeqCst)), (Ok(()), 1));
        wait_all().unwrap();
    });
}

#[test]
fn a_running_holder_is_named_and_a_full_queue_times_out() {
    alone(|| {
        let (var, ran) = (Var::of("A"), Arc::new(AtomicUsize::new(0)));
        let ((started, has_started), (release, released)) = (mpsc::channel(), mpsc::channel());
        let uses = Uses::new().named("long kernel").writing([&var]);
        let job = move |_| {
            started.send(()).unwrap();
            released.recv().map_err(|error| Arc::new(error) as Fault)
        };
        let runner = thread::spawn(|| gate::enter(|| push(uses, job)));
        has_started.recv().unwrap();
        lose_patience();
        let write = |bytes| try_push(Uses::new().writing([&var]).owning(bytes), counting(&ran));
        let heavy = write(1 << 30).unwrap_err().to_string();
        assert_eq!(heavy, "waited 20ms to write A, held by long kernel,\n  which is still running");
        (0..254).for_each(|_| write(0).unwrap());
        assert!(write(0).unwrap_err().to_string().starts_with("waited 20ms for room behind 256 operations"));

        configure(Settings::DEFAULT);
        release.send(()).unwrap();
        join(runner);
        wait_all().unwrap();
        assert_eq!(ran.load(SeqCst), 254);
    });
}

#[test]
fn a_forked_child_finishes_queued_jobs_and_fails_foreign_work() {
    alone(|| {
        let (pending, dependant, read) = (Var::new(), Var::new(), Var::new());
        let held = hold(&pending);
        push(Uses::new().reading([&pending]).writing([&dependant]), |_| Ok(()));
        let (sender, receiver) = mpsc::channel();
        push_async(Uses::new().reading([&read]), move |completion| sender.send(completion).unwrap());
        let ran = Arc::new(AtomicUsize::new(0));
        push(Uses::new().writing([&read]), counting(&ran));
        let waiter = dependant.clone();
        let waiter = thread::spawn(move || gate::enter(|| wait(&waiter)));

        // SAFETY: the child only uses the engine, and leaves by `_exit`.
        let child = gate::outside(|| unsafe { libc::fork() });
        if child == 0 {
            let failed = wait(&dependant).is_err_and(|message| message.contains("forked"));
            let right = failed && wait(&read).is_ok() && ran.load(SeqCst) == 1 && wait_all().is_ok();
            // SAFETY: it ends the child without running the test harness's code.
            unsafe { libc::_exit(i32::from(!right)) };
        }
        let mut status = -1;
        // SAFETY: `status` is a valid place for the result.
        unsafe { libc::waitpid(child, &mut status, 0) };
        assert_eq!(status, 0);

        held.finish(Ok(()));
        receiver.recv().unwrap().finish(Ok(()));
        assert_eq!(join(waiter), Ok(()));
        wait_all().unwrap();
    });
}
