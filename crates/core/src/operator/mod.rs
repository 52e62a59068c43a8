//! Operators: a parameter struct, an inference rule and a lowering to primitives.

mod axes;
mod call;
mod facts;
mod params;
mod ports;
mod registry;
mod standalone;
mod value;

use std::any::Any;
use std::fmt;
use std::sync::Arc;

pub use axes::{resolve_axes, resolve_axis};
pub use call::Call;
pub use facts::{Facts, In, Out, Slot};
pub use params::{ParamInfo, ParamReader, Params};
pub use ports::{PortName, Ports};
pub use registry::{OpDef, OpEntry, Registry};
pub use standalone::read_params;
pub use value::{ParamValue, Scalar, ScalarValues, choices};

use crate::{Builder, Error, Fact, Result, TensorType, Value, Values, ensure};

pub trait Operator: Any + Send + Sync {
    /// Checks the parameters, and adjusts the ports where they depend on them. The ports start as the inputs
    /// in the operator's table row, and one output.
    fn configure(&self, _ports: &mut Ports) -> Result<()> {
        Ok(())
    }

    /// Adjusts the ports where they depend on the graphs that [`Ports::subgraphs`] asks for.
    fn configure_for(&self, _subgraphs: &[Subgraph], _ports: &mut Ports) -> Result<()> {
        Ok(())
    }

    /// Passes on whatever is known of shapes and dtypes, in both directions, and refuses what cannot work.
    /// It is called again until it learns nothing more.
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()>;

    /// Gives every output, hidden ones too, from inputs that `infer` has accepted.
    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>>;
}

/// The thread's settings that change what an operator does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Mode {
    pub training: bool,
    /// NumPy's shapes: a length of zero in a parameter means empty, not unknown.
    pub numpy_shape: bool,
}

/// Where a lowering gets the values of its [`Scalar`] parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScalarSource {
    /// From the [`Op`], as constants.
    Fixed,
    /// From each launch.
    Launch,
}

/// A graph that a control-flow operator runs. This crate does not know its type.
pub type Subgraph = Arc<dyn Any + Send + Sync>;

/// An operator with its parameters parsed.
pub struct Op {
    entry: &'static OpEntry,
    attrs: Vec<(String, String)>,
    operator: Box<dyn Operator>,
    scalars: ScalarValues,
    ports: Ports,
    subgraphs: Vec<Subgraph>,
}

impl Op {
    pub fn entry(&self) -> &'static OpEntry {
        self.entry
    }

    /// The canonical name.
    pub fn name(&self) -> &'static str {
        self.entry.name
    }

    /// The parameters, as they were given.
    pub fn attrs(&self) -> &[(String, String)] {
        &self.attrs
    }

    pub fn ports(&self) -> &Ports {
        &self.ports
    }

    /// The implementation, if it has this type.
    pub fn operator<T: Operator>(&self) -> Option<&T> {
        (&*self.operator as &dyn Any).downcast_ref()
    }

    pub fn subgraphs(&self) -> &[Subgraph] {
        &self.subgraphs
    }

    /// Gives the operator the graphs that [`Ports::subgraphs`] asks for.
    pub fn with_subgraphs(mut self, subgraphs: Vec<Subgraph>) -> Result<Self> {
        let (wanted, given) = (self.ports.subgraphs, subgraphs.len());
        ensure!(wanted == given, "{} takes {wanted} subgraphs, but got {given}", self.name());
        self.operator.configure_for(&subgraphs, &mut self.ports)?;
        Ok(Self { subgraphs, ..self })
    }

    /// Refines the facts of the inputs and of all outputs, and says whether any changed. Errors do not name
    /// the operator: the caller knows the node, too.
    pub fn infer(&self, inputs: &mut [Fact], outputs: &mut [Fact], numpy_shape: bool) -> Result<bool> {
        let names = &self.ports.inputs;
        ensure!(
            inputs.len() == names.len(),
            "takes {} inputs ({}), but got {}",
            names.len(),
            names.join(", "),
            inputs.len()
        );
        let mut facts = Facts::new(self, inputs, outputs, numpy_shape);
        let mut learnt = false;
        loop {
            self.operator.infer(&mut facts)?;
            if !facts.take_progress() {
                return Ok(learnt);
            }
            learnt = true;
        }
    }

    /// Adds the operator to a program. `outputs` are the types that inference gave.
    pub fn lower<'b>(
        &self,
        builder: &'b Builder,
        inputs: &[Value<'b>],
        outputs: &[TensorType],
        mode: Mode,
        scalars: ScalarSource,
    ) -> Result<Values<'b>> {
        // No lowering needs to think about empty results.
        if !outputs.is_empty() && outputs.iter().all(|output| output.shape.contains(&0)) {
            return Ok(outputs.iter().map(|output| builder.full(0, output)).collect());
        }
        let fixed_scalars = (scalars == ScalarSource::Fixed).then_some(&self.scalars[..]);
        let values = self.operator.lower(&Call { builder, inputs, outputs, mode, fixed_scalars })?;
        let types: Vec<TensorType> = values.iter().map(|value| value.tensor_type()).collect();
        if types != outputs {
            return Err(Error::internal(format!("lowering gave {types:?}, but inference gave {outputs:?}")));
        }
        Ok(values)
    }
}

impl fmt::Debug for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.name(), self.attrs)
    }
}
