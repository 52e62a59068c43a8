//! The one way in which a thread waits for operations: it says why when that takes long, and it can give up.

use std::time::Duration;

use crate::failure::{Fault, fault};
use crate::queue::{self, Locked, Queue};
use crate::settings::Settings;
use crate::signal::Signal;
use crate::workers;

/// How often a program that is ending looks whether only missing peers hold it up.
const PEER_CHECK_PERIOD: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub(crate) enum Goal {
    Turn(u64),
    AllUpTo(u64),
    Room,
}

/// Waits for a signal that the queue raises at the goal.
pub(crate) fn wait(queue: Locked, goal: Goal, signal: &Signal) -> Result<(), Fault> {
    wait_checking(queue, goal, signal, None)
}

/// Like [`wait`], when no further peer is to be expected.
pub(crate) fn wait_without_peers(queue: Locked, goal: Goal, signal: &Signal) -> Result<(), Fault> {
    wait_checking(queue, goal, signal, Some(PEER_CHECK_PERIOD))
}

fn wait_checking(
    queue: Locked,
    goal: Goal,
    signal: &Signal,
    peer_check: Option<Duration>,
) -> Result<(), Fault> {
    let Settings { warn_after: mut warn_at, timeout: mut fail_at, .. } = queue.settings;
    let (mut waited, last_earlier) = (Duration::ZERO, queue.last_id);
    drop(queue);
    workers::while_blocked(|| {
        loop {
            let alarm =
                [warn_at, fail_at, peer_check.map(|period| waited + period)].into_iter().flatten().min();
            if signal.wait(alarm.map(|alarm| alarm - waited)) {
                return Ok(());
            }
            waited = alarm.unwrap_or(waited);
            let mut queue = queue::locked();
            if signal.is_raised() {
                return Ok(());
            }
            let stall = queue.explain(goal, waited);
            if stall.lacks_peer && (alarm == fail_at || (peer_check.is_some() && queue.is_at_rest())) {
                // The wait then ends in the usual way, and nothing stays stuck behind it.
                give_up_on_peers(queue, last_earlier, &fault(stall.report));
                fail_at = fail_at.map(|at| at.saturating_mul(2));
            } else if alarm == fail_at {
                queue.withdraw(goal, signal);
                return Err(fault(stall.report));
            } else if alarm == warn_at {
                drop(queue);
                log::warn!("{}", stall.report);
                warn_at = warn_at.map(|at| at.saturating_mul(2));
            }
        }
    })
}

fn give_up_on_peers(mut queue: Locked, last: u64, reason: &Fault) {
    let stalled: Vec<_> = queue.away.range_mut(..=last).filter_map(|(_, away)| away.give_up.take()).collect();
    drop(queue);
    stalled.into_iter().for_each(|give_up| give_up(reason.clone()));
}

impl Queue {
    /// Whether every operation waits, for another or for a peer.
    fn is_at_rest(&self) -> bool {
        let meetings = self.away.values().filter(|away| away.give_up.is_some()).count();
        self.callbacks.is_empty() && self.unfinished.len() == self.blocked.len() + meetings
    }

    pub(crate) fn withdraw(&mut self, goal: Goal, signal: &Signal) {
        match goal {
            Goal::Turn(operation) => {
                self.withdraw_callers(|id| id == operation);
                self.note_awaited(None);
            }
            Goal::AllUpTo(last) => self.barriers.retain(|barrier| (barrier.0, &barrier.1) != (last, signal)),
            Goal::Room => self.pushers.retain(|pusher| pusher != signal),
        }
    }
}
