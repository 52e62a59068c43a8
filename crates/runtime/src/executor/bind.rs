//! Executors that allocate their own arrays, or take them over from another.

use std::sync::Arc;

use mxrs_core::{Context, DType, Fact, PartialShape, Result, StorageType, TensorType, ensure};
use mxrs_graph::{Graph, GraphNode, Inputs};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Binding, Executor, Placement};
use crate::autograd::GradReq;
use crate::sparse::dispatch::GraphStorage;
use crate::{NDArray, settings};

type ByName<'a, T> = FxHashMap<&'a str, T>;

pub struct SimpleBind<'a> {
    pub shapes: ByName<'a, PartialShape>,
    pub dtypes: ByName<'a, DType>,
    pub storage_types: ByName<'a, StorageType>,
    /// One for each argument.
    pub requests: Vec<GradReq>,
    /// An executor whose auxiliary states are used, and its arguments that have `shared_names`.
    pub shared: Option<&'a Executor>,
    /// Arguments that stay out of the pool, with or without such an executor.
    pub shared_names: FxHashSet<&'a str>,
    /// Arrays, by name, whose memory is used where it is large enough. New ones are added.
    pub pool: Option<&'a mut FxHashMap<String, Arc<NDArray>>>,
}

pub struct Reshaping<'a> {
    pub shapes: ByName<'a, PartialShape>,
    /// Whether variables that `shapes` does not name may change too.
    pub allows_others: bool,
    /// Whether an array may grow, and so stop sharing its memory with the old executor.
    pub allows_growth: bool,
}

/// The type of every variable. Those that nothing gives a dtype are `F32`.
fn infer_variables(
    graph: &Graph,
    shapes: &ByName<'_, PartialShape>,
    dtypes: Vec<Option<DType>>,
) -> Result<Vec<TensorType>> {
    let (variables, numpy_shape) = (graph.inputs(Inputs::All), settings::is_numpy_shape());
    let mut facts = graph.blank_facts();
    for (&index, dtype) in variables.iter().zip(dtypes) {
        let node = &graph.nodes[index];
        let shape = shapes.get(&*node.name).cloned().map_or_else(|| node.declared_shape(numpy_shape), Ok)?;
        facts[index][0] = Fact { shape, dtype: dtype.or(node.declared_dtype()?) };
    }
    graph.infer(&mut facts, numpy_shape)?;
    while let Some(&index) = variables.iter().find(|&&index| facts[index][0].dtype.is_none()) {
        facts[index][0].dtype = Some(DType::F32);
        graph.infer(&mut facts, numpy_shape)?;
    }
    variables
        .iter()
        .map(|&index| facts[index][0].complete().map_err(|error| graph.nodes[index].blame(error)))
        .collect()
}

fn variables(graph: &Graph) -> impl Iterator<Item = (usize, &GraphNode)> {
    graph.nodes.iter().enumerate().filter(|(_, node)| node.op.is_none())
}

/// A view of a dense array's first elements, if it has enough of this dtype; or a sparse array of this very type.
pub(super) fn reused(array: &Arc<NDArray>, storage: StorageType, ty: &TensorType) -> Option<Arc<NDArray>> {
    if storage.is_sparse() {
        return (array.storage_type() == storage && array.tensor_type() == Some(ty)).then(|| array.detach());
    }
    let tensor = array.dense()?;
    let fits = tensor.ty.dtype == ty.dtype && tensor.ty.bytes() >= ty.bytes();
    fits.then(|| NDArray::of(tensor.part(0, ty.clone()), None))
}

impl SimpleBind<'_> {
    /// New arrays hold zeros.
    pub fn bind(mut self, graph: Arc<Graph>, placement: &Placement) -> Result<Executor> {
        let dtypes = variables(&graph).map(|(_, node)| self.dtypes.get(&*node.name).copied()).collect();
        let types = infer_variables(&graph, &self.shapes, dtypes)?;
        let requests: FxHashMap<usize, GradReq> =
            graph.inputs(Inputs::Arguments).into_iter().zip(self.requests.clone()).collect();
        let offered: ByName<'_, &Binding> = match self.shared {
            Some(other) => {
                variables(other.graph()).map(|(_, node)| &*node.name).zip(&other.bindings).collect()
            }
            None => ByName::default(),
        };

        let given = |node: &GraphNode| self.storage_types.get(&*node.name).copied();
        let kinds =
            variables(&graph).map(|(_, node)| given(node).map_or_else(|| node.declared_storage(), Ok));
        let kinds = kinds.collect::<Result<Vec<_>>>()?;
        let kinds = kinds.iter().copied().zip(GraphStorage::infer(&graph, &kinds)?.of_gradients());

        let mut bindings = Vec::new();
        for (((index, node), ty), (storage, gradient_storage)) in variables(&graph).zip(&types).zip(kinds) {
            let (name, request, context) = (&*node.name, requests.get(&index).copied(), placement.of(node));
            let is_shared = request.is_none() || self.shared_names.contains(name);
            let offer = offered.get(name).filter(|_| is_shared);
            let array = match offer {
                Some(Binding { array, .. }) => {
                    let (offered, _) = array.describe()?;
                    ensure!(
                        offered == ty,
                        "'{name}' is {ty}, but {offered} in the executor that it is shared with"
                    );
                    array.clone()
                }
                None if is_shared => NDArray::zeros_in(storage, ty, context)?,
                None => self.pooled(name, storage, ty, context)?,
            };
            let gradient = request.filter(|&request| request != GradReq::Null).map(|request| {
                let gradient = match offer.and_then(|binding| binding.gradient.as_ref()) {
                    Some((gradient, _)) => gradient.clone(),
                    None if is_shared => NDArray::zeros_in(gradient_storage, ty, context)?,
                    None => self.pooled(&format!("grad of {name}"), gradient_storage, ty, context)?,
                };
                Ok((gradient, request))
            });
            bindings.push(Binding { array, gradient: gradient.transpose()? });
        }
        Executor::new(graph, placement, bindings, &[])
    }

    fn pooled(
        &mut self,
        name: &str,
        storage: StorageType,
        ty: &TensorType,
        context: Context,
    ) -> Result<Arc<NDArray>> {
        let Some(pool) = &mut self.pool else { return NDArray::zeros_in(storage, ty, context) };
        if let Some(array) = pool.get(name).and_then(|array| reused(array, storage, ty)) {
            return Ok(array);
        }
        let array = NDArray::zeros_in(storage, ty, context)?;
        pool.insert(name.into(), array.detach());
        Ok(array)
    }
}

impl Reshaping<'_> {
    /// An executor for other shapes that shares the old one's memory.
    pub fn apply(&self, old: &Executor, placement: &Placement) -> Result<Executor> {
        let dtypes =
            old.bindings.iter().map(|binding| binding.array.tensor_type().map(|ty| ty.dtype)).collect();
        let types = infer_variables(old.graph(), &self.shapes, dtypes)?;
        let bindings =
            variables(old.graph()).zip(&old.bindings).zip(&types).map(|(((_, node), binding), ty)| {
                let (name, before) = (&*node.name, binding.array.describe()?.0);
                let may_change = before == ty || self.allows_others || self.shapes.contains_key(name);
                ensure!(
                    may_change,
                    "'{name}' would change from {before} to {ty}; set partial_shaping=True to allow that"
                );
                let may_grow = self.allows_growth || ty.bytes() <= before.bytes();
                ensure!(
                    may_grow,
                    "'{name}' would grow from {before} to {ty}; set allow_up_sizing=True to allow that"
                );
                let carry = |array: &Arc<NDArray>| {
                    let storage = array.storage_type();
                    reused(array, storage, ty)
                        .map_or_else(|| NDArray::zeros_in(storage, ty, array.describe()?.1), Ok)
                };
                let gradient =
                    binding.gradient.as_ref().map(|(gradient, request)| Ok((carry(gradient)?, *request)));
                Ok(Binding { array: carry(&binding.array)?, gradient: gradient.transpose()? })
            });
        Executor::new(old.graph().clone(), placement, bindings.collect::<Result<_>>()?, &old.outputs())
    }
}
