//! Random choices among a number of outcomes.

use mxrs_core::prelude::*;
use mxrs_ops_random::{choose, seeded};
use rand_distr::Distribution as _;

use crate::formula::{Formula, OrNone, Trace, addressable, row};

/// Probabilities in single precision may add up to this much more than one.
const ROUNDING: f64 = 1e-5;

/// Draws positions below `a`, or along the first input's first axis.
#[derive(Params)]
struct ChoiceOfPositions {
    /// The number of positions; with None, the first input has them.
    a: OrNone<usize>,
    /// The result's shape.
    size: OrNone<Vec<usize>>,
    /// The context, such as cpu(0). Only eager calls use it.
    #[param(name = "ctx", default = "cpu")]
    _context: String,
    /// Whether a position may be drawn more than once.
    #[param(default = true)]
    replace: bool,
    /// Whether the last input has each position's probability.
    #[param(default = false)]
    weighted: bool,
}

impl Formula for ChoiceOfPositions {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.inputs.truncate(usize::from(self.a.0.is_none()) + usize::from(self.weighted));
        Ok(())
    }

    fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.set_dtype(Out(0), DType::I64)
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let Some(outcomes) = self.a.0.or_else(|| trace.inputs[0].shape().first().copied()) else {
            bail!("the array to choose from must have an axis")
        };
        let shape = addressable(self.size.0.as_deref().unwrap_or_default())?;
        let draws = shape.elements();
        let needed = if self.replace { draws.min(1) } else { draws };
        ensure!(
            needed <= outcomes,
            "cannot draw {draws} samples from {outcomes} with replace={}",
            self.replace
        );
        let weights = trace.inputs.last().filter(|_| self.weighted).map(|weights| weights.cast(DType::F32));
        if let Some(shape) = weights.map(Value::shape) {
            ensure!(*shape == [outcomes], "p has shape {shape}, but must have ({outcomes},)");
        }
        let count = addressable([if self.replace { draws } else { outcomes }])?;
        let uniforms = trace.random(Distribution::Uniform, &TensorType::new(DType::F64, count));
        let chosen = match (weights, self.replace) {
            (None, true) => (uniforms * outcomes as f64).cast(DType::I64),
            (None, false) => uniforms.arg_sort(0, false, draws),
            (Some(weights), true) => {
                trace.host(&[weights, uniforms], &[TensorType::new(DType::I64, [draws])], move |host| {
                    let chosen = host.output(0);
                    choose(host.input(0), host.input(1), &mut vec![0.0; outcomes], chosen)
                })[0]
            }
            // The outcomes arrive after exponential waits, with their weights as rates.
            (Some(weights), false) => {
                let weights = weights.cast(DType::F64);
                let is_possible =
                    weights.greater_equal(0.0) * weights.greater(0.0).sum(&[0]).greater_equal(draws as f64);
                let message = "p must not be negative, and needs a positive entry for each sample";
                let waits = -(1.0 - uniforms).log() / weights.checked(is_possible, ErrorKind::Mxnet, message);
                waits.arg_sort(0, false, draws)
            }
        };
        Ok(values![chosen.reshape(shape)])
    }
}

/// Counts how often each outcome occurs in `n` trials. The last outcome takes whatever probability remains.
#[derive(Params)]
struct Multinomial {
    /// The number of trials.
    n: usize,
    /// The outcomes' probabilities, in place of the input.
    pvals: Option<Vec<f64>>,
    /// The shape of the experiments. The outcomes' axis follows it.
    size: Option<Vec<usize>>,
}

fn experiment(mut trials: u64, probabilities: &[f64], seed: f64, counts: &mut [i64]) -> Result<()> {
    let Some((last, counts)) = counts.split_last_mut() else { return Ok(()) };
    let (mut generator, mut rest) = (seeded::generator(seed), 1.0);
    for (count, &probability) in counts.iter_mut().zip(probabilities) {
        let is_valid = (0.0..=rest + ROUNDING).contains(&probability);
        ensure!(is_valid, "pvals must not be negative, and sum(pvals[:-1]) must not exceed 1");
        let share = if probability < rest { probability / rest } else { 1.0 };
        let hits = rand_distr::Binomial::new(trials, share).map_or(0, |law| law.sample(&mut generator));
        (*count, trials, rest) = (hits as i64, trials - hits, rest - probability);
    }
    *last = trials as i64;
    Ok(())
}

impl Formula for Multinomial {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ensure!(i32::try_from(self.n).is_ok(), "n is {}, but must fit 32 bits", self.n);
        ports.drop_input_if(self.pvals.is_some(), "a");
        Ok(())
    }

    fn dtypes(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.set_dtype(Out(0), DType::I64)
    }

    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        let outcomes = match &self.pvals {
            Some(listed) => listed.len(),
            None if trace.inputs[0].rank() == 1 => trace.inputs[0].dim(0),
            None => bail!("pvals has shape {}, but must be a vector", trace.inputs[0].shape()),
        };
        let shape = addressable(&[self.size.as_deref().unwrap_or_default(), &[outcomes]].concat()[..])?;
        let mut inputs = values![seeded::seeds(**trace, shape.elements() / outcomes.max(1))];
        inputs.extend(trace.inputs.iter().map(|given| given.cast(DType::F64)));
        let (trials, listed) = (self.n as u64, self.pvals.clone());
        Ok(trace.host(&inputs, &[TensorType::new(DType::I64, shape)], move |host| {
            let probabilities = listed.as_deref().unwrap_or_else(|| host.input(1));
            let mut experiments = host.output(0).chunks_mut(outcomes).zip(host.input(0));
            experiments.try_for_each(|(counts, &seed)| experiment(trials, probabilities, seed, counts))
        }))
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        row::<ChoiceOfPositions>("_npi_choice", &["input1", "input2"]),
        row::<Multinomial>("_npi_multinomial", &["a"]),
    ]
}
