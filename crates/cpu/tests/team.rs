//! The thread team. The tests take turns, because a busy team would leave the others to run serially.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Barrier, Mutex};
use std::{panic, thread};

use mxrs_core::lock;
use mxrs_cpu::team;

static TURN: Mutex<()> = Mutex::new(());

/// Returns only if so many threads work at once.
fn meet(threads: usize) {
    let barrier = Barrier::new(threads);
    team::for_each_on(threads, threads, &|_, _| {
        barrier.wait();
    });
}

fn runs_each_task_once(threads: usize, tasks: usize) -> bool {
    let runs: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
    let seats: Vec<_> = (0..threads).map(|_| AtomicBool::new(false)).collect();
    team::for_each_on(threads, tasks, &|seat, task| {
        assert!(!seats[seat].swap(true, SeqCst), "two tasks on seat {seat}");
        runs[task].fetch_add(1, SeqCst);
        seats[seat].store(false, SeqCst);
    });
    runs.iter().all(|runs| runs.load(SeqCst) == 1)
}

#[test]
fn every_task_runs_once_on_a_free_seat_as_jobs_change_size() {
    let _turn = lock(&TURN);
    for round in 0..20_000 {
        assert!(runs_each_task_once(1 + round % 7, round % 23));
    }
}

#[test]
fn parked_workers_come_back() {
    let _turn = lock(&TURN);
    for threads in [9, 2, 9, 5] {
        meet(threads);
        thread::sleep(std::time::Duration::from_millis(5));
    }
    assert!(runs_each_task_once(9, 100));
}

#[test]
fn nested_and_concurrent_callers_finish() {
    let _turn = lock(&TURN);
    let nest = || (0..200).for_each(|_| team::for_each_on(3, 5, &|_, _| assert!(runs_each_task_once(4, 9))));
    thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(nest))));
}

#[test]
fn a_worker_s_panic_reaches_the_caller_and_the_team_survives() {
    let _turn = lock(&TURN);
    let outcome = panic::catch_unwind(|| {
        let barrier = Barrier::new(2);
        team::for_each_on(2, 2, &|seat, _| {
            barrier.wait();
            if seat == 1 {
                panic::resume_unwind(Box::new("from the worker"));
            }
        });
    });
    assert_eq!(outcome.unwrap_err().downcast_ref(), Some(&"from the worker"));
    meet(2);
}

#[test]
fn the_child_of_a_fork_gets_a_new_team_even_if_the_old_one_was_busy() {
    let _turn = lock(&TURN);
    let (begun, forked) = (Barrier::new(3), Barrier::new(3));
    let mut status = -1;
    thread::scope(|scope| {
        scope.spawn(|| team::for_each_on(2, 2, &|_, _| _ = (begun.wait(), forked.wait())));
        begun.wait();
        // SAFETY: the child only uses the team, and leaves without unwinding. The alarm ends it if it hangs.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                libc::alarm(60);
                meet(3);
                libc::_exit(0);
            }
            forked.wait();
            libc::waitpid(child, &raw mut status, 0);
        }
    });
    assert_eq!(status, 0);
}
