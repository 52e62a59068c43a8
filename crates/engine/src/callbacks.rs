//! Callbacks that call the engine while their own operation holds its variables.
//!
//! Only they can close a cycle of waits. So a callback uses the variables that it holds without waiting for them,
//! and any other wait that could never end is refused.

use std::collections::{BTreeMap, BTreeSet};

use crate::queue::Queue;
use crate::sync::{self, ThreadId};
use crate::var::{Use, Uses, Var};

pub(crate) struct Callback {
    thread: ThreadId,
    operation: u64,
    /// Read by every operation that it starts, so that it can wait for those alone.
    pub(crate) own_work: Var,
    /// The operation for whose turn its thread last waited.
    awaited: Option<u64>,
}

impl Callback {
    fn is_on_this_thread(&self) -> bool {
        self.thread == sync::current().id()
    }
}

impl Queue {
    pub(crate) fn enter_callback(&mut self, operation: u64) {
        let (thread, own_work) = (sync::current().id(), Var::ordering_only("the callback's own work"));
        self.callbacks.push(Callback { thread, operation, own_work, awaited: None });
    }

    pub(crate) fn leave_callback(&mut self, operation: u64) {
        self.callbacks.retain(|callback| callback.operation != operation);
    }

    /// The innermost one of this thread.
    #[inline]
    pub(crate) fn callback(&self) -> Option<&Callback> {
        self.callbacks.iter().rfind(|callback| callback.is_on_this_thread())
    }

    /// Leaves out the variables that this thread's callback holds, unless it has itself queued work on them.
    pub(crate) fn drop_held(&self, uses: &mut Uses) {
        let Some(callback) = self.callback() else { return };
        let Some(away) = self.away.get(&callback.operation) else { return };
        let is_held =
            |wanted: &Use| away.uses.find(&wanted.var).is_some_and(|held| held.writes >= wanted.writes);
        let is_overtaking = |wanted: &Use| {
            let mut own = self.blocked.values().filter(|(uses, _)| uses.find(&callback.own_work).is_some());
            own.any(|(uses, _)| uses.find(&wanted.var).is_some_and(|queued| queued.writes || wanted.writes))
        };
        uses.entries.retain(|wanted| !is_held(wanted) || is_overtaking(wanted));
    }

    pub(crate) fn note_awaited(&mut self, operation: Option<u64>) {
        for callback in self.callbacks.iter_mut().filter(|callback| callback.is_on_this_thread()) {
            callback.awaited = operation;
        }
    }

    /// Whether a blocked operation cannot have its turn until this thread returns from its callbacks.
    pub(crate) fn depends_on_this_thread(&self, operation: u64) -> bool {
        if self.callback().is_none() {
            return false;
        }
        let known = self.known_uses();
        let ours = self.callbacks.iter().filter(|callback| callback.is_on_this_thread());
        let mut stuck: BTreeSet<u64> = ours.map(|callback| callback.operation).collect();
        loop {
            add_dependants(&mut stuck, &known);
            let count = stuck.len();
            for callback in &self.callbacks {
                if callback.awaited.is_some_and(|awaited| stuck.contains(&awaited)) {
                    stuck.insert(callback.operation);
                }
            }
            if stuck.len() == count {
                return stuck.contains(&operation);
            }
        }
    }
}

fn add_dependants(stuck: &mut BTreeSet<u64>, known: &BTreeMap<u64, &Uses>) {
    // The variables of the stuck operations so far, and whether any of those writes them.
    let mut taken = BTreeMap::new();
    for (id, uses) in known {
        let conflicts =
            |entry: &Use| taken.get(&entry.var.id()).is_some_and(|&written| written || entry.writes);
        if stuck.contains(id) || uses.entries.iter().any(conflicts) {
            stuck.insert(*id);
            for entry in &uses.entries {
                *taken.entry(entry.var.id()).or_default() |= entry.writes;
            }
        }
    }
}
