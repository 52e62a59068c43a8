//! Operators on graphs, for DGL. A graph is a CSR matrix whose values number its edges.

use std::sync::Arc;

use mxrs_core::StorageType::{self, Csr, Dense};
use mxrs_core::prelude::*;
use mxrs_core::{Context, Op, Pattern};
use mxrs_runtime::sparse::kernels::{self, MISSING};
use mxrs_runtime::{Arrays, Interpreter, NDArray, NodeState, call, interpreted};
use rustc_hash::FxHashMap;

use crate::Array;

/// A graph as it was given: a vertex's edges may be in any order, and may repeat a neighbour.
pub(crate) struct Graph {
    pub pattern: Arc<Pattern>,
    pub shape: Shape,
    edges: Array,
    pub context: Context,
}

impl Graph {
    pub(crate) fn of(array: &Array) -> Result<Self> {
        let (parts, (ty, context)) = (array.parts()?, array.describe()?);
        parts.pattern.check(Csr, &ty.shape, &parts.values.describe()?.0.shape)?;
        let pattern = if parts.pattern.indptr.is_empty() { array.sparse()?.pattern } else { parts.pattern };
        Ok(Self { pattern, shape: ty.shape.clone(), edges: parts.values, context: context.for_results() })
    }

    pub(crate) fn check_vertices(&self, vertices: &[usize]) -> Result<()> {
        match vertices.iter().find(|&&vertex| vertex >= self.shape[0]) {
            Some(&vertex) => {
                bail!("vertex {} is not in a graph of {} vertices", vertex as i64, self.shape[0])
            }
            None => Ok(()),
        }
    }

    /// A graph whose edges have the values of these entries.
    pub(crate) fn with_entries(&self, shape: Shape, pattern: Pattern, entries: Vec<usize>) -> Result<Array> {
        let values = kernels::select(&self.edges, entries, [pattern.indices.len()].into())?;
        NDArray::from_parts(Csr, shape, pattern, values)
    }

    /// A graph whose edges are numbered afresh, and one that has the values of `entries` instead.
    fn renumbered(&self, vertices: usize, pattern: Pattern, entries: Vec<usize>) -> Result<[Array; 2]> {
        let numbers = NDArray::from_indices(&Vec::from_iter(0..entries.len()), self.context)?;
        let numbers = kernels::converted(&numbers, self.edges.describe()?.0.dtype)?;
        let shape = Shape::from([vertices, vertices]);
        Ok([
            NDArray::from_parts(Csr, shape.clone(), pattern.clone(), numbers)?,
            self.with_entries(shape, pattern, entries)?,
        ])
    }
}

/// The first `graphs` inputs are CSR and the others dense.
pub(crate) fn require_graphs(op: &Op, inputs: &[StorageType], graphs: usize) -> Result<()> {
    for (index, (name, &given)) in op.ports().inputs.iter().zip(inputs).enumerate() {
        let expected = if index < graphs { Csr } else { Dense };
        ensure!(given == expected, "input '{name}' has storage type {given}, but must have {expected}");
    }
    Ok(())
}

/// Checks the storage types for an eager call too, which asks for them only if some input is sparse.
pub(crate) fn check_storage(interpreter: &dyn Interpreter, op: &Op, inputs: &[Array]) -> Result<()> {
    interpreter.storage(op, &Vec::from_iter(inputs.iter().map(|input| input.storage_type()))).map(drop)
}

fn numbers_of(vertices: &[usize]) -> FxHashMap<usize, usize> {
    vertices.iter().copied().zip(0..).collect()
}

/// All first results, and then the mappings if they are wanted.
fn by_kind(pairs: Vec<[Array; 2]>, return_mapping: bool) -> Arrays {
    (0..=usize::from(return_mapping))
        .flat_map(|kind| pairs.iter().map(move |pair| pair[kind].clone()))
        .collect()
}

fn set_graph_outputs(ports: &mut Ports, graphs: usize, return_mapping: bool) -> Result<()> {
    if graphs > 1 || return_mapping {
        ports.set_outputs(Ports::numbered("output", graphs * (1 + usize::from(return_mapping)))?);
    }
    Ok(())
}

/// The value of the edge from `u[i]` to `v[i]` in a csr graph, or -1 where there is none.
#[derive(Params)]
struct EdgeId {}

impl Interpreter for EdgeId {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.same_dtype([In(0), Out(0)])?;
        facts.set_rank(In(0), 2)?;
        facts.set_rank(In(1), 1)?;
        facts.same_shape([In(1), In(2), Out(0)])
    }

    fn storage(&self, op: &Op, inputs: &[StorageType]) -> Result<Option<Vec<StorageType>>> {
        require_graphs(op, inputs, 1).map(|()| Some(vec![Dense]))
    }

    fn run(&self, op: &Op, inputs: &[Array], _state: &NodeState) -> Result<Arrays> {
        check_storage(self, op, inputs)?;
        let (graph, sources, targets) =
            (Graph::of(&inputs[0])?, inputs[1].read_indices()?, inputs[2].read_indices()?);
        graph.check_vertices(&sources)?;
        let find = |(&source, &target): (&usize, &usize)| {
            graph.pattern.row(source).find(|&entry| graph.pattern.indices[entry] == target).unwrap_or(MISSING)
        };
        let entries: Vec<usize> = sources.iter().zip(&targets).map(find).collect();
        let absent: Vec<usize> = entries.iter().map(|&entry| usize::from(entry == MISSING)).collect();
        let found = kernels::select(&graph.edges, entries, [sources.len()].into())?;
        let absent =
            kernels::converted(&NDArray::from_indices(&absent, graph.context)?, found.describe()?.0.dtype)?;
        Ok([call("elemwise_sub", &[found, absent], &[])?].into_iter().collect())
    }
}

/// A csr graph with the float32 value one on each edge.
#[derive(Params)]
struct Adjacency {}

impl Interpreter for Adjacency {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.set_dtype(Out(0), DType::F32)?;
        facts.same_shape(facts.all())
    }

    fn storage(&self, op: &Op, inputs: &[StorageType]) -> Result<Option<Vec<StorageType>>> {
        require_graphs(op, inputs, 1).map(|()| Some(vec![Csr]))
    }

    fn run(&self, op: &Op, inputs: &[Array], _state: &NodeState) -> Result<Arrays> {
        check_storage(self, op, inputs)?;
        let Graph { pattern, shape, edges, .. } = Graph::of(&inputs[0])?;
        let ones = call("ones_like", &[kernels::converted(&edges, DType::F32)?], &[])?;
        Ok([NDArray::from_parts(Csr, shape, Arc::unwrap_or_clone(pattern), ones)?].into_iter().collect())
    }
}

/// For each sorted list of vertices, the csr graph of the edges between them, numbered from zero.
#[derive(Params)]
struct Subgraph {
    /// How many inputs there are, the graph among them.
    num_args: usize,
    /// Then give each subgraph again, with the values that its edges have in `graph`.
    return_mapping: bool,
}

impl Interpreter for Subgraph {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.inputs.truncate(1);
        ports.inputs.extend(Ports::numbered("varray", self.num_args.saturating_sub(1))?);
        set_graph_outputs(ports, self.num_args - 1, self.return_mapping)
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.set_rank(In(0), 2)?;
        facts.same_dtype(facts.outputs().chain([In(0)]))?;
        for (output, vertices) in facts.outputs().zip(facts.inputs().skip(1).cycle()) {
            facts.set_rank(vertices, 1)?;
            facts.set_shape(output, [facts.dim(vertices, 0); 2])?;
        }
        Ok(())
    }

    fn storage(&self, op: &Op, inputs: &[StorageType]) -> Result<Option<Vec<StorageType>>> {
        require_graphs(op, inputs, 1).map(|()| Some(vec![Csr; op.ports().outputs.len()]))
    }

    fn run(&self, op: &Op, inputs: &[Array], _state: &NodeState) -> Result<Arrays> {
        check_storage(self, op, inputs)?;
        let graph = Graph::of(&inputs[0])?;
        let induced = |vertices: &Array| {
            let vertices = vertices.read_indices()?;
            graph.check_vertices(&vertices)?;
            ensure!(vertices.is_sorted(), "a list of vertices must be sorted");
            let (numbers, mut entries) = (numbers_of(&vertices), Vec::new());
            let mut pattern = Pattern { indptr: vec![0], indices: Vec::new() };
            for &vertex in &vertices {
                for entry in graph.pattern.row(vertex) {
                    let Some(&number) = numbers.get(&graph.pattern.indices[entry]) else { continue };
                    pattern.indices.push(number);
                    entries.push(entry);
                }
                pattern.indptr.push(entries.len());
            }
            graph.renumbered(vertices.len(), pattern, entries)
        };
        Ok(by_kind(inputs[1..].iter().map(induced).collect::<Result<_>>()?, self.return_mapping))
    }
}

/// Drops the unused rows and columns of sampled graphs, and numbers their edges from zero. The inputs are all
/// the graphs, and then the list of vertices that was sampled with each.
#[derive(Params)]
struct Compact {
    /// How many inputs there are.
    num_args: usize,
    /// Then give each graph again, with the values that its edges had.
    return_mapping: bool,
    /// How many vertices each graph has.
    graph_sizes: Vec<usize>,
}

impl Interpreter for Compact {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        let (graphs, inputs) = (self.graph_sizes.len(), self.num_args);
        ensure!(
            inputs == 2 * graphs,
            "graph_sizes has {graphs} entries, so there must be {} inputs, not {inputs}",
            2 * graphs
        );
        ports.inputs = [Ports::numbered("graph", graphs)?, Ports::numbered("varray", graphs)?].concat();
        set_graph_outputs(ports, graphs, self.return_mapping)
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        for (output, (graph, &size)) in facts.outputs().zip(self.graph_sizes.iter().enumerate().cycle()) {
            facts.set_rank(In(graph), 2)?;
            facts.set_rank(In(graph + self.graph_sizes.len()), 1)?;
            facts.same_dtype([In(graph), output])?;
            facts.set_shape(output, [Some(size); 2])?;
        }
        Ok(())
    }

    fn storage(&self, op: &Op, inputs: &[StorageType]) -> Result<Option<Vec<StorageType>>> {
        require_graphs(op, inputs, self.graph_sizes.len()).map(|()| Some(vec![Csr; op.ports().outputs.len()]))
    }

    fn run(&self, op: &Op, inputs: &[Array], _state: &NodeState) -> Result<Arrays> {
        check_storage(self, op, inputs)?;
        let compact = |(index, &size): (usize, &usize)| {
            let (graph, listed) =
                (Graph::of(&inputs[index])?, inputs[index + self.graph_sizes.len()].read_indices()?);
            let fits = listed.last() == Some(&size) && size < listed.len() && size <= graph.shape[0];
            ensure!(fits, "graph {index} was not sampled with {size} vertices, which its list must end in");
            let (numbers, indptr) = (numbers_of(&listed[..size]), graph.pattern.indptr[..=size].to_vec());
            let number = |vertex: &usize| {
                let unlisted = || {
                    Error::new(format!(
                        "graph {index} has an edge to vertex {vertex}, which is not in its list"
                    ))
                };
                numbers.get(vertex).copied().ok_or_else(unlisted)
            };
            let indices: Vec<usize> =
                graph.pattern.indices[..indptr[size]].iter().map(number).collect::<Result<_>>()?;
            let entries = (0..indices.len()).collect();
            graph.renumbered(size, Pattern { indptr, indices }, entries)
        };
        Ok(by_kind(
            self.graph_sizes.iter().enumerate().map(compact).collect::<Result<_>>()?,
            self.return_mapping,
        ))
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        interpreted::<EdgeId>("_contrib_edge_id", &["data", "u", "v"]),
        interpreted::<Adjacency>("_contrib_dgl_adjacency", &["data"]),
        interpreted::<Subgraph>("_contrib_dgl_subgraph", &["graph", "data"]).variadic(Some("num_args")),
        interpreted::<Compact>("_contrib_dgl_graph_compact", &["graph_data"]).variadic(Some("num_args")),
    ]
}
