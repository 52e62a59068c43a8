//! Eager calls of operators. A repeated call finds its plan without parsing or inferring anything.

use std::sync::{Arc, LazyLock};

use mxrs_core::{
    Context, Error, Fact, Mode, Op, OpEntry, ParamValue, Result, ScalarValues, TensorType, ensure,
};
use mxrs_graph::{Cache, Function, lower_op};

use crate::apply::{Application, Arrays, deliver};
use crate::autograd::Origin;
use crate::interpreted::{Interpreter, NodeState, interpreter_of};
use crate::tensor::append_type;
use crate::{NDArray, devices, settings};

static FUNCTIONS: LazyLock<Cache<Vec<u8>, Arc<Function>>> = LazyLock::new(|| Cache::new(8192));

/// Calls an operator. `outputs` are the arrays of `out=`: the visible outputs, or all of them.
pub fn invoke(
    entry: &'static OpEntry,
    inputs: &[Arc<NDArray>],
    attrs: &[(&str, &str)],
    outputs: Option<&[Arc<NDArray>]>,
) -> Result<Arrays> {
    let request = Request { entry, inputs, attrs, outputs, mode: settings::mode() };
    entry.built()?;
    let context = request.context().map_err(|error| error.within(entry.name))?;
    let keyed = request.key(context);
    let function = match keyed.as_ref().and_then(|(key, _)| FUNCTIONS.get(&key[..])) {
        Some(function) => function,
        None => {
            let op = entry.instantiate(request.owned_attrs())?;
            let (types, facts) = request.types(&op).map_err(|error| error.within(entry.name))?;
            if let Some(interpreter) = interpreter_of(&op) {
                return request
                    .interpret(&op, interpreter, &types, facts)
                    .map_err(|error| error.within(entry.name));
            }
            let function = Arc::new(Function::new(
                lower_op(&op, &types, &facts, request.mode)?,
                devices::backend(context)?,
            ));
            keyed.iter().for_each(|(key, _)| FUNCTIONS.insert(key.clone(), function.clone()));
            function
        }
    };
    let (_, scalars) = keyed.ok_or_else(|| Error::internal("a valid call has no key"))?;
    let origin = settings::is_recording().then(|| Origin::Op(entry, request.owned_attrs()));
    let application = Application { function: &function, inputs, scalars, context };
    application.run(outputs, origin).map_err(|error| error.within(entry.name))
}

/// Calls an operator that has one output, by name.
pub fn call(name: &str, inputs: &[Arc<NDArray>], attrs: &[(&str, &str)]) -> Result<Arc<NDArray>> {
    Ok(invoke(devices::registry()?.find(name)?, inputs, attrs, None)?.remove(0))
}

struct Request<'a> {
    entry: &'static OpEntry,
    inputs: &'a [Arc<NDArray>],
    attrs: &'a [(&'a str, &'a str)],
    outputs: Option<&'a [Arc<NDArray>]>,
    mode: Mode,
}

impl Request<'_> {
    fn attr(&self, name: &str) -> Option<&str> {
        self.attrs.iter().rev().find(|(key, _)| *key == name).map(|&(_, text)| text)
    }

    fn context(&self) -> Result<Context> {
        if let Some(input) = self.inputs.first() {
            return Ok(input.tensor()?.context.for_results());
        }
        let given = self.outputs.and_then(|outputs| outputs.first()?.context());
        match (given, self.attr("ctx").filter(|text| !text.is_empty())) {
            (Some(context), _) => Ok(context),
            (None, Some(text)) => {
                Context::parse(text).ok_or_else(|| Error::new(format!("'{text}' is not a context")))
            }
            (None, None) => Ok(Context::CPU),
        }
    }

    /// `None` when the call is invalid.
    fn key(&self, context: Context) -> Option<(Vec<u8>, ScalarValues)> {
        let mut key = Vec::with_capacity(256);
        let given = self.outputs.unwrap_or_default();
        for number in [self.entry.index, self.inputs.len(), self.outputs.map_or(usize::MAX, <[_]>::len)] {
            key.extend(number.to_le_bytes());
        }
        key.extend([self.mode.training.into(), self.mode.numpy_shape.into(), context.device as u8]);
        for input in self.inputs {
            append_type(&mut key, input.tensor_type()?);
        }
        for output in given {
            match output.tensor_type() {
                Some(ty) => append_type(&mut key, ty),
                None => key.push(u8::MAX),
            }
        }
        let scalars = self.entry.split_attrs(self.attrs, &mut key)?;
        Some((key, scalars))
    }

    fn owned_attrs(&self) -> Vec<(String, String)> {
        let count =
            self.entry.def.as_ref().and_then(|def| def.count_param).filter(|key| self.attr(key).is_none());
        let attrs = self.attrs.iter().map(|&(key, text)| (key.into(), text.into()));
        attrs.chain(count.map(|key| (key.into(), self.inputs.len().to_string()))).collect()
    }

    fn interpret(
        &self,
        op: &Op,
        interpreter: &dyn Interpreter,
        types: &[TensorType],
        mut facts: Vec<Fact>,
    ) -> Result<Arrays> {
        ensure!(op.ports().subgraphs == 0, "it takes graphs, so it works on symbols alone");
        let count = facts.len();
        facts.resize(op.ports().outputs.len(), Fact::default());
        op.infer(&mut types.iter().map(Fact::from).collect::<Vec<_>>(), &mut facts, self.mode.numpy_shape)?;
        let read = self.outputs.filter(|_| interpreter.reads_outputs()).unwrap_or_default();
        let mut results = interpreter.run(op, &[self.inputs, read].concat(), &NodeState::default())?;
        results.truncate(count);
        deliver(results, self.inputs, self.outputs)
    }

    fn types(&self, op: &Op) -> Result<(Vec<TensorType>, Vec<Fact>)> {
        let inputs = self.inputs.iter().map(|input| Ok(input.tensor()?.ty.clone())).collect::<Result<_>>()?;
        let (visible, all) = (op.ports().visible_outputs, op.ports().outputs.len());
        let Some(given) = self.outputs else { return Ok((inputs, vec![Fact::default(); visible])) };
        ensure!(
            [visible, all].contains(&given.len()),
            "gives {visible} outputs, but `out` has {}",
            given.len()
        );
        Ok((
            inputs,
            given.iter().map(|output| output.tensor_type().map(Fact::from).unwrap_or_default()).collect(),
        ))
    }
}
