//! What an operator does with sparse arrays, beside its dense definition.

use std::sync::{Arc, OnceLock};

use mxrs_core::{Context, Op, Registry, Result, StorageType, TensorType};

use crate::NDArray;
use crate::autograd::differentiate;
use crate::invoke::invoke_dense;

static RULES: OnceLock<Vec<Option<Box<dyn Rule>>>> = OnceLock::new();

/// The sparse kernels of an operator with one output. Its dense definition gives the result's shape and dtype.
pub trait Rule: Send + Sync {
    /// The storage type of the result, if a kernel takes these inputs. Otherwise they are made dense. `out` is
    /// that of the array which the caller gave for the result.
    fn storage(
        &self,
        op: &Op,
        inputs: &[StorageType],
        out: Option<StorageType>,
    ) -> Result<Option<StorageType>>;

    /// The result, which shares no memory with an input unless it is `call.out`. Nothing is recorded.
    fn run(&self, call: &SparseCall<'_>) -> Result<Arc<NDArray>>;

    /// The storage type of an input's gradient, when that of the result is dense.
    fn gradient_storage(&self, _op: &Op, _inputs: &[StorageType], _input: usize) -> StorageType {
        StorageType::Dense
    }

    /// An input's gradient. Without one, the dense definition is differentiated.
    fn gradient(
        &self,
        _call: &SparseCall<'_>,
        _seed: &Arc<NDArray>,
        _input: usize,
    ) -> Result<Option<Arc<NDArray>>> {
        Ok(None)
    }
}

pub struct SparseCall<'a> {
    pub op: &'a Op,
    pub inputs: &'a [Arc<NDArray>],
    pub out: Option<&'a Arc<NDArray>>,
    /// These three describe the result.
    pub storage: StorageType,
    pub ty: &'a TensorType,
    pub context: Context,
}

impl SparseCall<'_> {
    /// The operator's dense definition, on other arrays.
    pub fn dense(&self, inputs: &[Arc<NDArray>]) -> Result<Arc<NDArray>> {
        Ok(invoke_dense(self.op, inputs, None)?.remove(0))
    }

    /// The gradient of [`Self::dense`] with respect to one input.
    pub fn dense_gradient(
        &self,
        inputs: &[Arc<NDArray>],
        seed: &Arc<NDArray>,
        input: usize,
    ) -> Result<Arc<NDArray>> {
        let seeds = std::slice::from_ref(seed);
        Ok(differentiate(inputs, &[input], seeds, |inputs| invoke_dense(self.op, inputs, None))?.remove(0))
    }

    pub fn dense_inputs(&self) -> Result<Vec<Arc<NDArray>>> {
        self.inputs.iter().map(|input| input.as_dense()).collect()
    }

    /// Whether the result is to replace this input.
    pub fn overwrites(&self, input: usize) -> bool {
        self.out.is_some_and(|out| out.is_alias_of(&self.inputs[input]))
    }
}

/// Gives operators, by name, their sparse kernels. Later calls have no effect.
///
/// # Panics
/// If there is no operator of some name.
pub fn install_rules(registry: &Registry, rules: impl IntoIterator<Item = (&'static str, Box<dyn Rule>)>) {
    let mut table: Vec<_> = registry.entries().iter().map(|_| None).collect();
    for (name, rule) in rules {
        table[registry.find(name).expect("a rule names an operator").index] = Some(rule);
    }
    RULES.get_or_init(|| table);
}

pub(super) fn rule_of(op: &Op) -> Option<&'static dyn Rule> {
    RULES.get()?.get(op.entry().index)?.as_deref()
}
