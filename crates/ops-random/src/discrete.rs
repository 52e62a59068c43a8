//! Random integers, choices and permutations.

use mxrs_core::prelude::*;
use rand::RngExt;
use rand::seq::SliceRandom;
use rustc_hash::FxHashSet;

use crate::sampling::Output;
use crate::seeded;

/// Draws integers evenly from [low, high), as int32 or int64.
#[derive(Params)]
struct RandInt {
    /// The lower bound, which can be drawn.
    low: Scalar,
    /// The upper bound.
    high: Scalar,
    #[param(flatten)]
    output: Output,
}

impl Operator for RandInt {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        self.output.infer(facts, DType::I32)?;
        match facts.dtype(Out(0)) {
            None | Some(DType::I32 | DType::I64) => Ok(()),
            Some(other) => bail!("dtype is {other}, but must be int32 or int64"),
        }
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let TensorType { dtype, shape } = call.output().clone();
        let [low, high] = [self.low, self.high].map(|bound| call.scalar(bound, DType::I64));
        let inputs = [seeded::seeds_to_fill(**call, shape.elements()), low, high];
        let drawn = call.host(&inputs, &[TensorType::new(DType::I64, shape)], move |host| {
            let [low, high] = [1, 2].map(|bound| host.input::<i64>(bound)[0]);
            ensure!(low < high, "low is {low}, but must be less than high, which is {high}");
            let fits = dtype == DType::I64 || [low, high - 1].iter().all(|&n| i32::try_from(n).is_ok());
            ensure!(fits, "{dtype} cannot hold the integers from {low} to {high}");
            let output = host.output(0);
            seeded::fill(host, output, |_, generator| Ok(generator.random_range(low..high)))
        });
        Ok(values![drawn[0].cast(dtype)])
    }
}

/// Draws positions along the last axis, each with the probability that the input holds there.
#[derive(Params)]
struct Multinomial {
    /// The shape to draw from each distribution. It replaces the input's last axis.
    #[param(default = "()")]
    shape: Vec<usize>,
    /// Also give the logarithm of each drawn position's probability, which has a gradient.
    #[param(default = false)]
    get_prob: bool,
    /// The dtype of the positions.
    #[param(default = "int32")]
    dtype: DType,
}

/// For each number from [0, 1), the position whose share of the weights it falls in. `ends` is scratch space
/// as long as the weights.
pub fn choose(weights: &[f32], uniforms: &[f64], ends: &mut [f64], chosen: &mut [i64]) -> Result<()> {
    let mut total = 0.0;
    for (&weight, end) in weights.iter().zip(&mut *ends) {
        ensure!(weight >= 0.0, "a probability is {weight}, but must be at least 0");
        total += f64::from(weight);
        *end = total;
    }
    ensure!(total > 0.0 && total.is_finite(), "the probabilities add up to {total}, not to 1");
    for (position, uniform) in chosen.iter_mut().zip(uniforms) {
        *position = ends.partition_point(|&end| end <= uniform * total && end < total) as i64;
    }
    Ok(())
}

impl Operator for Multinomial {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        if self.get_prob {
            ports.set_outputs(Ports::numbered("output", 2)?);
        }
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.require_float(In(0))?;
        facts.set_dtype(Out(0), self.dtype)?;
        if self.get_prob {
            facts.same_dtype([In(0), Out(1)])?;
        }
        let Some(mut dims) = facts.dims(In(0)) else { return Ok(()) };
        let has_outcomes = dims.pop().is_some_and(|outcomes| outcomes != Some(0));
        ensure!(has_outcomes, "the input, of shape {}, has nothing to choose from", facts.shape(In(0)));
        dims.extend(self.shape.iter().copied().map(Some));
        if dims.is_empty() {
            dims.push(Some(1));
        }
        facts.outputs().try_for_each(|output| facts.set_shape(output, dims.clone()))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let ([data], shape) = (call.take(), &call.output().shape);
        let weights = data.as_matrix(data.rank() - 1);
        let (outcomes, draws) = (weights.dim(1), shape.elements() / weights.dim(0));
        let matrix = |dtype| TensorType::new(dtype, [weights.dim(0), draws]);
        let inputs = [weights.cast(DType::F32), call.random(Distribution::Uniform, &matrix(DType::F64))];
        let chosen = call.host(&inputs, &[matrix(DType::I64)], move |host| {
            let rows = seeded::ELEMENTS_PER_TASK.div_ceil(outcomes + draws);
            let inputs = host.input(0).chunks(rows * outcomes).zip(host.input(1).chunks(rows * draws));
            let tasks = inputs.zip(host.output(0).chunks_mut(rows * draws));
            host.for_each(tasks, |((weights, uniforms), chosen)| {
                let mut ends = vec![0.0; outcomes];
                let mut rows =
                    weights.chunks(outcomes).zip(uniforms.chunks(draws)).zip(chosen.chunks_mut(draws));
                rows.try_for_each(|((weights, uniforms), chosen)| {
                    choose(weights, uniforms, &mut ends, chosen)
                })
            })
        })[0];
        let mut results = values![chosen.cast(self.dtype)];
        if self.get_prob {
            results.push(weights.widen().gather(1, chosen).log().cast(data.dtype()));
        }
        Ok(results.iter().map(|result| result.reshape(shape.clone())).collect())
    }
}

/// Puts the slices along the first axis in a random order.
#[derive(Params)]
struct Shuffle {}

impl Operator for Shuffle {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.all_alike()
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [x] = call.take();
        let Some(&length) = x.shape().first() else { return Ok(values![x]) };
        let order =
            call.host(&[seeded::seeds(**call, 1)], &[TensorType::new(DType::I64, [length])], |host| {
                let order: &mut [i64] = host.output(0);
                order.iter_mut().zip(0..).for_each(|(slot, position)| *slot = position);
                order.shuffle(&mut seeded::generator(host.input(0)[0]));
                Ok(())
            });
        Ok(values![x.take(0, order[0])])
    }
}

/// Draws rows of distinct classes from [0, range_max), where a class's probability falls as one over its
/// number. Also gives the number of draws that each row took.
#[derive(Params)]
struct UniqueZipfian {
    /// The number of classes.
    range_max: usize,
    /// The number of rows, and of classes in each.
    shape: Option<Vec<usize>>,
}

/// Fills a row with distinct classes, and counts the draws.
fn distinct_classes(classes: usize, seed: f64, row: &mut [i64]) -> i64 {
    let (mut generator, mut seen, mut draws) = (seeded::generator(seed), FxHashSet::default(), 0);
    let log_classes = (classes as f64).ln();
    while seen.len() < row.len() {
        let class = (generator.random::<f64>() * log_classes).exp().round() as i64 - 1;
        row[seen.len()] = class;
        seen.insert(class);
        draws += 1;
    }
    draws
}

impl Operator for UniqueZipfian {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.set_outputs(Ports::numbered("output", 2)?);
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.outputs().try_for_each(|output| facts.set_dtype(output, DType::I64))?;
        if let Some(shape) = &self.shape {
            facts.set_shape(Out(0), shape.iter().copied().map(Some).collect::<Dims>())?;
        }
        facts.set_rank(Out(0), 2)?;
        let (wanted, classes) = (facts.dim(Out(0), 1).unwrap_or(0), self.range_max);
        ensure!(wanted <= classes, "shape asks for {wanted} distinct classes, but range_max is {classes}");
        facts.set_shape(Out(1), [facts.dim(Out(0), 0)])
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let (shape, classes) = (&call.output().shape, self.range_max);
        let columns = shape[1].max(1);
        Ok(call.host(&[seeded::seeds(**call, shape[0])], call.outputs, move |host| {
            let rows = host.output(0).chunks_mut(columns).zip(host.output::<i64>(1)).zip(host.input(0));
            host.for_each(rows, |((row, draws), &seed)| {
                *draws = distinct_classes(classes, seed, row);
                Ok(())
            })
        }))
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        OpDef::of::<RandInt>("_random_randint", &[]),
        OpDef::of::<Multinomial>("_sample_multinomial", &["data"]),
        OpDef::of::<Shuffle>("_shuffle", &["data"]),
        OpDef::of::<UniqueZipfian>("_sample_unique_zipfian", &[]),
    ]
}
