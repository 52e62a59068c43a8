//! Groups a stream of examples into batches and epochs.

use std::sync::Arc;

use mxrs_core::{Result, bail, ensure};

use crate::params::Batching;

/// Reads examples in order, without decoding them.
pub(crate) trait Examples: Send + 'static {
    type Example: Clone + Send + Sync;

    /// The files, for errors.
    fn name(&self) -> String;

    /// `None` at the end of a pass.
    fn next(&mut self) -> Result<Option<Self::Example>>;

    /// Starts another pass.
    fn rewind(&mut self);

    /// Makes the random choices from now on depend on the user's seed and `salt` alone.
    fn reseed(&mut self, _salt: u32) {}
}

/// How the caller left an epoch.
#[derive(Clone, Copy)]
pub(crate) enum Restart {
    AfterTheEnd,
    /// Reading is ahead by an amount that depends on timing, and that must not show in later epochs.
    Early {
        epoch: u32,
    },
}

pub(crate) struct Group<T> {
    pub examples: Arc<Vec<T>>,
    pub pad: usize,
}

pub(crate) struct Batcher<E: Examples> {
    source: E,
    batching: Batching,
    previous: Arc<Vec<E::Example>>,
    has_ended: bool,
    /// Whether the last batch took its padding from the pass that the next epoch continues.
    is_in_next_pass: bool,
}

impl<E: Examples> Batcher<E> {
    pub fn new(source: E, batching: Batching) -> Result<Self> {
        ensure!(batching.batch_size > 0, "batch_size must be at least 1");
        Ok(Self { source, batching, previous: Arc::default(), has_ended: false, is_in_next_pass: false })
    }

    pub fn restart(&mut self, how: Restart) {
        if let Restart::Early { epoch } = how {
            self.source.reseed(epoch);
            self.is_in_next_pass = false;
        }
        if !self.is_in_next_pass {
            self.source.rewind();
        }
        (self.previous, self.has_ended) = (Arc::default(), false);
    }

    pub fn next(&mut self) -> Result<Option<Group<E::Example>>> {
        if self.has_ended {
            return Ok(None);
        }
        let size = self.batching.batch_size;
        let mut examples = Vec::new();
        ensure!(examples.try_reserve_exact(size).is_ok(), "out of memory for a batch of {size} examples");
        self.fill(&mut examples)?;
        if std::mem::take(&mut self.is_in_next_pass) && examples.is_empty() {
            // The padding used the whole pass up.
            self.source.rewind();
            self.fill(&mut examples)?;
        }
        let found = examples.len();
        self.has_ended = found < size;
        if found == 0 {
            if self.previous.is_empty() {
                bail!("{} holds no examples", self.source.name());
            }
            return Ok(None);
        }
        if found < size && self.batching.round_batch {
            self.source.rewind();
            self.fill(&mut examples)?;
            self.is_in_next_pass = examples.len() == size;
        } else if found < size {
            examples.extend(self.previous.iter().skip(found).cloned());
        }
        // The data is shorter than the batch.
        for position in 0..size - examples.len() {
            examples.push(examples[position].clone());
        }
        self.previous = Arc::new(examples);
        Ok(Some(Group { examples: self.previous.clone(), pad: size - found }))
    }

    fn fill(&mut self, examples: &mut Vec<E::Example>) -> Result<()> {
        while examples.len() < self.batching.batch_size
            && let Some(example) = self.source.next()?
        {
            examples.push(example);
        }
        Ok(())
    }
}
