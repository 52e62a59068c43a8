//! Places a plan's temporaries in one block, reusing the room of those that are dead.

use std::ops::Range;

use mxrs_core::{Error, Result};

use super::aliasing::works_in_place;
use super::{Place, Step, View};

const ALIGNMENT: usize = 64;

pub(super) struct Arena {
    /// Where each temporary starts.
    pub starts: Vec<usize>,
    pub bytes: usize,
}

fn temporaries(views: &[View]) -> impl Iterator<Item = (usize, &View)> {
    views.iter().filter_map(|view| match view.place {
        Place::Temporary(index) => Some((index, view)),
        _ => None,
    })
}

impl Arena {
    pub(super) fn place(steps: &[Step], sizes: &[usize]) -> Result<Self> {
        let mut last_use = vec![0; sizes.len()];
        for (position, step) in steps.iter().enumerate() {
            temporaries(&step.inputs)
                .chain(temporaries(&step.outputs))
                .for_each(|(i, _)| last_use[i] = position);
        }

        let (mut room, mut starts) = (Room::default(), vec![0; sizes.len()]);
        let mut held: Vec<Option<Range<usize>>> = vec![None; sizes.len()];
        for (position, step) in steps.iter().enumerate() {
            for (index, output) in temporaries(&step.outputs) {
                if held[index].is_some() {
                    continue;
                }
                // A map may overwrite an input that it reads for the last time, which is still in cache.
                let is_spent = |&(input, view): &(usize, &View)| {
                    let is_last = last_use[input] == position && held[input].is_some();
                    is_last && sizes[input] == sizes[index] && works_in_place(step, view.place, output)
                };
                let spent =
                    temporaries(&step.inputs).find(is_spent).and_then(|(input, _)| held[input].take());
                let range = spent.map_or_else(|| room.take(sizes[index]), Ok)?;
                starts[index] = range.start;
                held[index] = Some(range);
            }
            for (index, _) in temporaries(&step.inputs).chain(temporaries(&step.outputs)) {
                if let Some(range) = held[index].take_if(|_| last_use[index] == position) {
                    room.give_back(range);
                }
            }
        }
        Ok(Self { starts, bytes: room.end })
    }
}

#[derive(Default)]
struct Room {
    /// In order, and never adjacent.
    gaps: Vec<Range<usize>>,
    end: usize,
}

impl Room {
    fn take(&mut self, bytes: usize) -> Result<Range<usize>> {
        let bytes = bytes.next_multiple_of(ALIGNMENT);
        let fitting = self.gaps.iter_mut().filter(|gap| gap.len() >= bytes);
        if let Some(gap) = fitting.min_by_key(|gap| gap.len()) {
            gap.start += bytes;
            let taken = gap.start - bytes..gap.start;
            self.gaps.retain(|gap| !gap.is_empty());
            return Ok(taken);
        }
        let start = self.gaps.pop_if(|gap| gap.end == self.end).map_or(self.end, |gap| gap.start);
        let too_large = || Error::new("out of memory: the intermediate results are too large to address");
        self.end = start.checked_add(bytes).ok_or_else(too_large)?;
        Ok(start..self.end)
    }

    fn give_back(&mut self, range: Range<usize>) {
        self.gaps.insert(self.gaps.partition_point(|gap| gap.start < range.start), range);
        self.gaps.dedup_by(|next, gap| {
            let adjacent = gap.end == next.start;
            if adjacent {
                gap.end = next.end;
            }
            adjacent
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn freed_neighbours_join_and_the_last_gap_grows() {
        let mut room = Room::default();
        let [a, b, c, d] = [64, 100, 64, 64].map(|bytes| room.take(bytes).unwrap());
        assert_eq!((&b, room.end), (&(64..192), 320));
        [b, a, d].into_iter().for_each(|range| room.give_back(range));
        assert_eq!(room.take(192).unwrap(), 0..192);
        assert_eq!(room.take(128).unwrap(), c.end..384);
    }
}
