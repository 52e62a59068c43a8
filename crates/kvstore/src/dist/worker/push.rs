//! The ways that a push can go.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use mxrs_core::{Bytes, DType, Result, lock};
use mxrs_engine::{Uses, Var};
use mxrs_runtime::{Access, NDArray, await_turn, can_sum_on_gpus};

use super::{Entry, Worker, form_of};
use crate::dist::codec::{decode, encode};
use crate::dist::courier::{AtServer, Work};
use crate::dist::message::{Action, Form, Push, Terms};
use crate::entries::{Entries, Key, grouped, unrecorded};

/// A program waits when it is this many pushes of one key ahead of its peers, since its queued steps take memory.
const MOST_PUSHES_AHEAD: usize = 2;

impl Entry {
    fn uses_for_push(&self) -> Result<Uses> {
        let (this, mut pushes) = (Var::ordering_only("an earlier push"), lock(&self.pushes));
        pushes.push_back(this.clone());
        let oldest = if pushes.len() > MOST_PUSHES_AHEAD { pushes.pop_front() } else { None };
        drop(pushes);
        oldest.iter().try_for_each(await_turn)?;
        Ok(self.uses("push").writing([&this]))
    }
}

/// What this worker pushes for one key. Sparse terms are copied at once, and dense ones are lent when they are ready.
struct Term {
    array: Arc<NDArray>,
    form: Form,
    copy: Option<Bytes>,
}

impl Term {
    fn new(array: Arc<NDArray>, form: Form) -> Result<Self> {
        Ok(Self { copy: (form == Form::Rows).then(|| encode(&array)).transpose()?, array, form })
    }

    /// It goes last among an operation's arrays.
    fn lent(&self) -> Option<(Arc<NDArray>, Access)> {
        self.copy.is_none().then(|| (self.array.clone(), Access::Read))
    }

    fn bytes(self, memory: &mut Vec<Bytes>) -> Bytes {
        self.copy.or_else(|| memory.pop()).expect("a term is copied or lent")
    }
}

impl Worker {
    pub fn push(&self, entries: &Entries) -> Result<()> {
        self.check(entries)?;
        // Every key is pushed or said to have failed, so that the workers' steps stay matched.
        let push =
            |(key, arrays): (&Key, Vec<Arc<NDArray>>)| self.push_one(&*self.entry(key, &arrays[0])?, arrays);
        unrecorded(|| Vec::from_iter(grouped(entries)?.into_iter().map(push)).into_iter().collect())
    }

    fn push_one(&self, entry: &Entry, arrays: Vec<Arc<NDArray>>) -> Result<()> {
        let offers = entry.offers.load(Ordering::Relaxed);
        let outcome = self.term(entry, arrays).and_then(|term| self.push_term(entry, term));
        if outcome.is_err() && !self.is_asynchronous && entry.offers.load(Ordering::Relaxed) == offers {
            return self.offer_failure(entry).and(outcome);
        }
        outcome
    }

    fn push_term(&self, entry: &Entry, term: Term) -> Result<()> {
        match entry.home {
            Some(home) if self.is_asynchronous => self.push_alone(entry, term, home),
            Some(home) if entry.is_remote || term.form == Form::Rows => {
                self.push_to_server(entry, term, home)
            }
            _ if term.form == Form::Rows => self.push_rows(entry, term),
            _ => self.push_dense(entry, term),
        }
    }

    /// The sum of this worker's own arrays, in the key's dtype.
    fn term(&self, entry: &Entry, arrays: Vec<Arc<NDArray>>) -> Result<Term> {
        let (mut sum, dtype) = (self.copies.sum(arrays)?, entry.ty.dtype);
        if sum.describe()?.0.dtype != dtype {
            sum = sum.copy_in(sum.storage_type(), dtype)?;
        }
        let (form, compression) = (form_of(&sum), lock(&self.compression).clone());
        match compression.filter(|_| form == Form::Dense) {
            Some(compression) => {
                let form =
                    if dtype == DType::F32 { Form::TwoBit(compression.threshold() as f32) } else { form };
                Term::new(compression.apply(&entry.key, 0, &sum)?, form)
            }
            None => Term::new(sum, form),
        }
    }

    fn push_terms(&self, entry: &Entry, form: Form) -> Terms {
        Terms::Push { value: entry.value(form), has_own_optimizer: self.copies.updater().is_some() }
    }

    /// This worker's copy of a value, made dense and moved beside `array` if need be.
    fn copy_beside(&self, key: &Key, array: &NDArray) -> Result<Arc<NDArray>> {
        let copy = self.copies.stored(key, array)?.as_dense()?.on(array.describe()?.1)?;
        self.copies.put(key, copy.clone());
        Ok(copy)
    }

    /// This worker's own optimizer is called at once, and its work waits in the engine for the sum.
    fn push_dense(&self, entry: &Entry, term: Term) -> Result<()> {
        let (context, home, is_updated) =
            (term.array.describe()?.1, entry.home, self.copies.updater().is_some());
        let (value, access) = match is_updated {
            true => (NDArray::empty(entry.ty.clone(), context.for_results())?, Access::Fill),
            false => (self.copy_beside(&entry.key, &term.array)?, Access::Update),
        };
        let is_for_nccl = |gpu: i32| {
            let is_there = term.array.is_on_gpu() && value.is_on_gpu() && entry.ty.bytes() > 0;
            is_there
                && term.form == Form::Dense
                && *self.job.gpu.get_or_init(|| gpu) == gpu
                && can_sum_on_gpus(entry.ty.dtype)
        };
        let terms = (self.push_terms(entry, term.form), context.gpu_id().is_some_and(is_for_nccl));
        let copy = Some(self.copies.stored(&entry.key, &value)?)
            .filter(|copy| is_updated && form_of(copy) == Form::Dense);
        let arrays = [(value.clone(), access)].into_iter().chain(copy.map(|copy| (copy, Access::Update)));
        let arrays = Vec::from_iter(arrays.chain(term.lent()));
        self.offer(entry, (entry.uses_for_push()?, &arrays), terms, move |mut memory| Work::Sum {
            term: term.bytes(&mut memory),
            value: memory.remove(0),
            home,
            copy: memory.pop(),
        })?;
        if is_updated { self.copies.push(&[(entry.key.clone(), value)]) } else { Ok(()) }
    }

    /// It waits for the other workers, since the rows of a sparse array must be known when it is made.
    fn push_rows(&self, entry: &Entry, term: Term) -> Result<()> {
        let context = term.array.describe()?.1;
        let shares = self.share(entry, self.push_terms(entry, Form::Rows), term.bytes(&mut Vec::new()))?;
        let decoded = |share| Ok((entry.key.clone(), decode(share, &entry.ty, Form::Rows)?.on(context)?));
        self.copies.push(&shares.iter().map(decoded).collect::<Result<Vec<_>>>()?)
    }

    fn push_to_server(&self, entry: &Entry, term: Term, home: AtServer) -> Result<()> {
        let value = (!entry.is_remote).then(|| self.copy_beside(&entry.key, &term.array)).transpose()?;
        let arrays =
            Vec::from_iter(value.map(|value| (value, Access::Update)).into_iter().chain(term.lent()));
        let terms = (self.push_terms(entry, term.form), false);
        self.offer(entry, (entry.uses_for_push()?, &arrays), terms, move |mut memory| Work::Send {
            term: term.bytes(&mut memory),
            value: memory.pop(),
            home,
        })
    }

    fn push_alone(&self, entry: &Entry, term: Term, home: AtServer) -> Result<()> {
        let expects_optimizer = self.has_optimizer.load(Ordering::Relaxed);
        let push = Push {
            value: entry.value(term.form),
            terms: 1,
            is_asynchronous: true,
            expects_optimizer,
            wants_value: false,
        };
        let question = self.question(home, Action::Push(push));
        let (outcome, mut outcomes) = (Var::of(entry.key.clone()), lock(&entry.outcomes));
        outcomes.retain(|outcome| !outcome.is_spent());
        outcomes.push(outcome.clone());
        drop(outcomes);
        self.job.start(
            entry.uses_for_push()?.writing([&outcome]),
            &Vec::from_iter(term.lent()),
            move |started| {
                let (ticket, mut memory) = started?;
                Some(question(ticket, Some(term.bytes(&mut memory)), None))
            },
        )
    }
}
