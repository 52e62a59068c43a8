//! Explaining a long wait.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::queue::Queue;
use crate::var::{Use, Uses, VarId};
use crate::waiting::Goal;

/// A longer chain of waits has its middle left out.
const MOST_LINES: usize = 12;

pub(crate) struct Stall {
    pub(crate) report: String,
    /// Whether the chain of waits ends at an operation that waits for a peer.
    pub(crate) lacks_peer: bool,
}

impl Queue {
    /// Follows the chain from a waiting thread to whatever holds it up.
    pub(crate) fn explain(&self, goal: Goal, waited: Duration) -> Stall {
        let known = self.known_uses();
        let mut first_users: BTreeMap<VarId, (u64, &Use)> = BTreeMap::new();
        for (&id, uses) in &known {
            for entry in &uses.entries {
                first_users.entry(entry.var.id()).or_insert((id, entry));
            }
        }

        let mut lines = Vec::new();
        let oldest = self.unfinished.front().map_or(0, |&(id, _)| id);
        let (mut id, mut opening) = match goal {
            Goal::Turn(id) => (id, format!("waited {waited:?}")),
            Goal::AllUpTo(_) | Goal::Room => {
                let what = if matches!(goal, Goal::Room) { "room behind" } else { "all of" };
                let (count, name) = (self.unfinished.len(), self.name(oldest));
                lines.push(format!("waited {waited:?} for {what} {count} operations; the oldest is {name},"));
                (oldest, "which waits".into())
            }
        };
        while let Some(wanted) = known.get(&id).and_then(|uses| uses.waiting()) {
            let wish =
                format!("{opening} to {} {}", if wanted.writes { "write" } else { "read" }, wanted.var);
            let (first, entry) = first_users[&wanted.var.id()];
            if !entry.has_turn() {
                lines.push(format!("{wish}, held by {},", self.running_before(first, &known)));
                break;
            }
            lines.push(format!("{wish}, held by {},", self.name(first)));
            (id, opening) = (first, "which waits".into());
        }

        let away = self.away.get(&id);
        let lacks_peer = away.is_some_and(|away| away.give_up.is_some());
        lines.push(match away {
            _ if lacks_peer => "which waits for peers that have not come".into(),
            Some(away) if away.culprit.is_some() => {
                "which has started, and has not reported its completion".into()
            }
            _ => "which is still running".into(),
        });
        if lines.len() > MOST_LINES {
            let middle = MOST_LINES / 2..lines.len() - MOST_LINES / 2;
            lines.splice(middle.clone(), [format!("and so on through {} more,", middle.len())]);
        }
        Stall { report: lines.join("\n  "), lacks_peer }
    }

    fn name(&self, id: u64) -> &str {
        let name = self.position(id).and_then(|position| self.unfinished[position].1.as_deref());
        name.filter(|name| !name.is_empty()).unwrap_or("a copy or a save")
    }

    /// A running operation keeps its variables to itself, so any of them may be the holder.
    fn running_before(&self, later: u64, known: &BTreeMap<u64, &Uses>) -> String {
        let running = self.unfinished.iter().filter(|(id, _)| *id < later && !known.contains_key(id));
        running.take(MOST_LINES).map(|&(id, _)| self.name(id)).collect::<Vec<_>>().join(" or ")
    }
}
