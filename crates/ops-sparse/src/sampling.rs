//! Sampling the neighbourhoods of a graph's vertices.

use mxrs_core::StorageType::{self, Csr, Dense};
use mxrs_core::prelude::*;
use mxrs_core::{Op, Pattern, zeroed_indices};
use mxrs_runtime::sparse::kernels::{self, MISSING};
use mxrs_runtime::{Arrays, Interpreter, NDArray, NodeState, call, interpreted};
use rand::rngs::Xoshiro256PlusPlus as Generator;
use rand::{RngExt, SeedableRng};
use rustc_hash::FxHashSet;

use crate::Array;
use crate::graph::{Graph, check_storage, require_graphs};

/// Samples a neighbourhood of each list of seed vertices in a csr graph, breadth first. The non-uniform form
/// chooses neighbours in proportion to `probability`.
///
/// The outputs come by kind, with one of each for every list: the sorted vertices, padded to `max_num_vertices`
/// and followed by their number; a csr graph with a row of sampled edges for each of them; in the non-uniform
/// form, their probabilities; and the hop at which each was reached.
#[derive(Params)]
struct Sample<const WEIGHTED: bool> {
    /// How many inputs there are.
    num_args: usize,
    /// How far from the seeds to go.
    #[param(default = 1)]
    num_hops: usize,
    /// The most edges to follow from one vertex.
    #[param(default = 2)]
    num_neighbor: usize,
    /// The most vertices in one sample.
    #[param(default = 100)]
    max_num_vertices: usize,
}

/// A vertex of a sample, with the entries of its sampled edges.
struct Visit {
    vertex: usize,
    hop: usize,
    entries: Vec<usize>,
}

fn read_floats(array: &Array) -> Result<Vec<f64>> {
    kernels::converted(array, DType::F64)?
        .read(|bytes| bytes.as_chunks().0.iter().map(|&bytes| f64::from_ne_bytes(bytes)).collect())
}

impl<const WEIGHTED: bool> Sample<WEIGHTED> {
    const FIRST_SEEDS: usize = 1 + WEIGHTED as usize;
    const KINDS: usize = 3 + WEIGHTED as usize;

    fn lists(&self) -> usize {
        self.num_args.saturating_sub(Self::FIRST_SEEDS)
    }

    /// Some of a vertex's entries, in order, none twice.
    fn choose(&self, graph: &Graph, vertex: usize, weights: &[f64], generator: &mut Generator) -> Vec<usize> {
        let row = graph.pattern.row(vertex);
        let mut chosen: Vec<usize> = if row.len() <= self.num_neighbor {
            row.collect()
        } else if WEIGHTED {
            // The first to ring, of exponential clocks whose rates are the weights.
            let mut ring =
                |entry| -(1.0 - generator.random::<f64>()).ln() / weights[graph.pattern.indices[entry]];
            let mut times: Vec<(f64, usize)> = row.map(|entry| (ring(entry).abs(), entry)).collect();
            times.select_nth_unstable_by(self.num_neighbor, |a, b| a.0.total_cmp(&b.0));
            times[..self.num_neighbor].iter().map(|&(_, entry)| entry).collect()
        } else {
            rand::seq::index::sample(generator, row.len(), self.num_neighbor)
                .iter()
                .map(|i| row.start + i)
                .collect()
        };
        chosen.sort_unstable();
        chosen
    }

    /// The sample's vertices, sorted.
    fn explore(
        &self,
        graph: &Graph,
        seeds: &[usize],
        weights: &[f64],
        generator: &mut Generator,
    ) -> Vec<Visit> {
        let (mut seen, mut is_truncated) = (FxHashSet::default(), false);
        let visit = |vertex, hop| Visit { vertex, hop, entries: Vec::new() };
        let mut visits: Vec<Visit> =
            seeds.iter().filter(|&&seed| seen.insert(seed)).map(|&seed| visit(seed, 0)).collect();
        let mut next = 0;
        while let Some(&Visit { vertex, hop, .. }) =
            visits.get(next).filter(|visit| visit.hop < self.num_hops)
        {
            let mut entries = self.choose(graph, vertex, weights, generator);
            entries.retain(|&entry| {
                let neighbour = graph.pattern.indices[entry];
                if seen.len() < self.max_num_vertices && seen.insert(neighbour) {
                    visits.push(visit(neighbour, hop + 1));
                }
                is_truncated |= !seen.contains(&neighbour);
                seen.contains(&neighbour)
            });
            visits[next].entries = entries;
            next += 1;
        }
        if is_truncated {
            log::warn!("a sampled neighbourhood was cut off at max_num_vertices, {}", self.max_num_vertices);
        }
        visits.sort_unstable_by_key(|visit| visit.vertex);
        visits
    }

    /// One output of each kind.
    fn outputs(
        &self,
        graph: &Graph,
        visits: &[Visit],
        probability: &Array,
        dtype: DType,
    ) -> Result<Vec<Array>> {
        let most = self.max_num_vertices;
        let (mut vertices, mut hops, mut indptr) =
            (zeroed_indices(most + 1)?, zeroed_indices(most)?, zeroed_indices(most + 1)?);
        for row in 0..most {
            (vertices[row], hops[row]) = visits.get(row).map_or((0, 0), |visit| (visit.vertex, visit.hop));
            indptr[row + 1] = indptr[row] + visits.get(row).map_or(0, |visit| visit.entries.len());
        }
        vertices[most] = visits.len();
        let entries: Vec<usize> = visits.iter().flat_map(|visit| &visit.entries).copied().collect();
        let pattern =
            Pattern { indptr, indices: entries.iter().map(|&entry| graph.pattern.indices[entry]).collect() };
        let vector =
            |numbers: &[usize]| kernels::converted(&NDArray::from_indices(numbers, graph.context)?, dtype);
        let mut outputs =
            vec![vector(&vertices)?, graph.with_entries(graph.shape.with(0, most), pattern, entries)?];
        if WEIGHTED {
            vertices.truncate(visits.len());
            vertices.resize(most, MISSING);
            outputs.push(kernels::select(probability, vertices, [most].into())?);
        }
        outputs.push(vector(&hops)?);
        Ok(outputs)
    }
}

impl<const WEIGHTED: bool> Interpreter for Sample<WEIGHTED> {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ensure!(self.max_num_vertices < i64::MAX as usize, "max_num_vertices is too large");
        ports.inputs.truncate(Self::FIRST_SEEDS);
        ports.inputs.extend(Ports::numbered("seed_arrays", self.lists())?);
        ports.set_outputs(Ports::numbered("output", self.lists() * Self::KINDS)?);
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.set_rank(In(0), 2)?;
        facts.same_dim((In(0), 0), (In(0), 1))?;
        facts.inputs().skip(1).try_for_each(|vector| facts.set_rank(vector, 1))?;
        let (most, vertices) = (Some(self.max_num_vertices), facts.dim(In(0), 1));
        for list in 0..self.lists() {
            let of_kind = |kind: usize| Out(kind * self.lists() + list);
            facts.same_dtype([In(Self::FIRST_SEEDS), of_kind(0), of_kind(Self::KINDS - 1)])?;
            facts.same_dtype([In(0), of_kind(1)])?;
            facts.set_shape(of_kind(0), [Some(self.max_num_vertices + 1)])?;
            facts.set_shape(of_kind(1), [most, vertices])?;
            (2..Self::KINDS).try_for_each(|kind| facts.set_shape(of_kind(kind), [most]))?;
            if WEIGHTED {
                facts.set_dim(In(1), 0, vertices)?;
                facts.same_dtype([In(1), of_kind(2)])?;
            }
        }
        Ok(())
    }

    fn storage(&self, op: &Op, inputs: &[StorageType]) -> Result<Option<Vec<StorageType>>> {
        let kinds =
            (0..op.ports().outputs.len()).map(|output| if output / self.lists() == 1 { Csr } else { Dense });
        require_graphs(op, inputs, 1).map(|()| Some(kinds.collect()))
    }

    fn run(&self, op: &Op, inputs: &[Array], _state: &NodeState) -> Result<Arrays> {
        check_storage(self, op, inputs)?;
        let (graph, dtype) = (Graph::of(&inputs[0])?, inputs[Self::FIRST_SEEDS].describe()?.0.dtype);
        let weights = if WEIGHTED { read_floats(&inputs[1])? } else { Vec::new() };
        ensure!(weights.iter().all(|&weight| weight >= 0.0), "a probability is negative or NaN");
        let draw = call(
            "_random_uniform",
            &[],
            &[("shape", "1"), ("dtype", "float64"), ("ctx", &graph.context.to_string())],
        )?;
        let mut generator = Generator::seed_from_u64(read_floats(&draw)?[0].to_bits());
        let sample = |seeds: &Array| {
            let (seeds, most) = (seeds.read_indices()?, self.max_num_vertices);
            graph.check_vertices(&seeds)?;
            ensure!(seeds.len() <= most, "there are {} seeds, but max_num_vertices is {most}", seeds.len());
            self.outputs(&graph, &self.explore(&graph, &seeds, &weights, &mut generator), &inputs[1], dtype)
        };
        let samples = inputs[Self::FIRST_SEEDS..].iter().map(sample).collect::<Result<Vec<_>>>()?;
        Ok((0..Self::KINDS).flat_map(|kind| samples.iter().map(move |sample| sample[kind].clone())).collect())
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    let rows = [
        interpreted::<Sample<false>>(
            "_contrib_dgl_csr_neighbor_uniform_sample",
            &["csr_matrix", "seed_arrays"],
        ),
        interpreted::<Sample<true>>(
            "_contrib_dgl_csr_neighbor_non_uniform_sample",
            &["csr_matrix", "probability", "seed_arrays"],
        ),
    ];
    rows.into_iter().map(|row| row.variadic(Some("num_args"))).collect()
}
