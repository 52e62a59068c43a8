//! The few functions that the runtime itself needs.

use std::sync::{Arc, LazyLock};

use mxrs_core::{Builder, Context, DType, Result, ScalarValues, Shape, TensorType};
use mxrs_graph::{Cache, Function};

use crate::apply::Application;
use crate::autograd::{Origin, Recording};
use crate::{NDArray, devices};

type Key = (Builtin, TensorType, Context);

static FUNCTIONS: LazyLock<Cache<Key, Arc<Function>>> = LazyLock::new(|| Cache::new(1024));

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Builtin {
    /// Of two inputs.
    Add,
    Convert(DType),
    /// Of no input.
    Fill(i64),
    /// The elements from `first` on, under another shape.
    View {
        first: usize,
        shape: Shape,
    },
}

impl Builtin {
    /// The function for operands of one type.
    fn function(&self, ty: &TensorType, context: Context) -> Result<Arc<Function>> {
        FUNCTIONS.get_or_make(&(self.clone(), ty.clone(), context), || {
            let builder = Builder::default();
            let input = || builder.input(ty.clone());
            let result = match self {
                Self::Add => input() + input(),
                Self::Convert(dtype) => input().cast(*dtype),
                Self::Fill(number) => builder.full(*number, ty),
                Self::View { first, shape } => {
                    let flat = input().reshape([ty.shape.elements()]);
                    flat.slice_axis(0, *first..first + shape.elements()).reshape(shape.clone())
                }
            };
            let outputs = vec![result.id()];
            Ok(Arc::new(Function::new(builder.finish(outputs), devices::backend(context)?)))
        })
    }

    pub(crate) fn apply(
        self,
        inputs: &[Arc<NDArray>],
        output: Option<&Arc<NDArray>>,
        record: bool,
    ) -> Result<Arc<NDArray>> {
        let model = inputs[0].tensor()?;
        let (function, context) = (&*self.function(&model.ty, model.context)?, model.context.for_results());
        let application = Application { function, inputs, scalars: ScalarValues::new(), context };
        Ok(application.run(output.map(std::slice::from_ref), record.then_some(Origin::Opaque))?.remove(0))
    }

    pub(crate) fn filled(number: i64, ty: &TensorType, context: Context) -> Result<Arc<NDArray>> {
        let function = &*Self::Fill(number).function(ty, context)?;
        Ok(Application { function, inputs: &[], scalars: ScalarValues::new(), context }
            .run(None, None)?
            .remove(0))
    }

    /// Puts a view, which needs no computing, on the tape.
    pub(crate) fn record(self, whole: &Arc<NDArray>, view: &Arc<NDArray>) -> Result<()> {
        let (tensor, inputs) = (whole.tensor()?, std::slice::from_ref(whole));
        let recording = Recording::start(&*self.function(&tensor.ty, tensor.context)?, inputs)?;
        let Self::View { first, shape } = self else {
            unreachable!("only a view is recorded without running")
        };
        let origin = Origin::View { first, shape, whole: tensor.ty.shape.elements() };
        let context = tensor.context.for_results();
        recording.finish(origin, Vec::new(), std::slice::from_ref(view), ScalarValues::new(), context)
    }
}
