//! Random programs from several threads give what they would give one step at a time.
//!
//! Steps note what they saw as they end. Replaying them in that order must give the same, and no step may have
//! overtaken an earlier one of its thread with which it conflicts.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use mxrs_engine::{Uses, Var, gate, push, push_async, run, try_push, wait_all};

const THREADS: usize = 4;
const VARIABLES: usize = 6;
const STEPS: usize = 400;

#[derive(Clone, Debug)]
struct Step {
    thread: usize,
    position: usize,
    read: Vec<usize>,
    written: Vec<usize>,
}

impl Step {
    /// Mixes everything that it uses into what it writes, and gives that mixture.
    fn apply(&self, values: &[AtomicU64], midway: impl FnOnce()) -> u64 {
        let start = (self.thread * STEPS + self.position) as u64;
        let mix = |sum: u64, &index: &usize| {
            (sum ^ values[index].load(SeqCst)).wrapping_mul(0x9E37_79B9).rotate_left(23)
        };
        let mixture = self.read.iter().chain(&self.written).fold(start, mix);
        midway();
        self.written.iter().for_each(|&index| values[index].store(mixture, SeqCst));
        mixture
    }

    fn conflicts_with(&self, other: &Self) -> bool {
        let disturbs =
            |a: &Self, b: &Self| a.written.iter().any(|v| b.read.contains(v) || b.written.contains(v));
        disturbs(self, other) || disturbs(other, self)
    }
}

#[derive(Default)]
struct World {
    vars: [Var; VARIABLES],
    values: [AtomicU64; VARIABLES],
    /// The steps in the order of their ends, with what they saw.
    history: Mutex<Vec<(Step, u64)>>,
}

impl World {
    fn perform(&self, step: Step) {
        let seen = step.apply(&self.values, thread::yield_now);
        self.history.lock().unwrap().push((step, seen));
    }

    fn count_of(&self, thread: usize) -> usize {
        self.history.lock().unwrap().iter().filter(|(step, _)| step.thread == thread).count()
    }
}

type Errand = Box<dyn FnOnce() + Send>;

fn run_program(world: &Arc<World>, thread: usize, seed: u64, courier: &mpsc::Sender<Errand>) {
    let mut random = fastrand::Rng::with_seed(seed);
    for position in 0..STEPS {
        let mut some = || (0..random.usize(..3)).map(|_| random.usize(..VARIABLES)).collect();
        let step = Step { thread, position, read: some(), written: some() };
        let vars = |indices: &[usize]| indices.iter().map(|&index| &world.vars[index]).collect::<Vec<_>>();
        let uses = Uses::new().reading(vars(&step.read)).writing(vars(&step.written));
        let (shared, courier) = (world.clone(), courier.clone());
        let perform = move || shared.perform(step);
        gate::enter(|| match random.u8(..10) {
            0 => run(uses, perform).unwrap(),
            1 => push_async(uses, move |completion| {
                let errand = || {
                    perform();
                    completion.finish(Ok(()));
                };
                courier.send(Box::new(errand)).unwrap();
            }),
            kind => {
                let job = |_| {
                    perform();
                    Ok(())
                };
                if kind < 5 {
                    try_push(uses.owning(random.usize(..20 << 20)), job).unwrap()
                } else {
                    push(uses, job)
                }
            }
        });
        if random.u8(..100) == 0 || position + 1 == STEPS {
            gate::enter(wait_all).unwrap();
            assert_eq!(world.count_of(thread), position + 1, "wait_all returned early");
        }
    }
}

#[test]
fn random_programs_agree_with_a_sequential_model() {
    for seed in 0..25 {
        let (world, (courier, errands)) = (Arc::new(World::default()), mpsc::channel::<Errand>());
        thread::scope(|scope| {
            scope.spawn(|| errands.into_iter().for_each(|errand| errand()));
            for (thread, courier) in vec![courier; THREADS].into_iter().enumerate() {
                let world = &world;
                scope.spawn(move || run_program(world, thread, seed * 100 + thread as u64, &courier));
            }
        });

        let (history, values) = (world.history.lock().unwrap(), <[AtomicU64; VARIABLES]>::default());
        assert_eq!(history.len(), THREADS * STEPS);
        for (index, (step, seen)) in history.iter().enumerate() {
            assert_eq!(step.apply(&values, || ()), *seen, "seed {seed}: {step:?} was not alone");
            let overtook = |(other, _): &(Step, u64)| {
                other.thread == step.thread && other.position > step.position && other.conflicts_with(step)
            };
            assert!(!history[..index].iter().any(overtook), "seed {seed}: {step:?} was overtaken");
        }
    }
}
