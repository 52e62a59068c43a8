//! Small operators that MXNet inserts into its own graphs. Nothing here inserts them, but graphs may name them.

use mxrs_core::prelude::*;

/// A copy of its input. MXNet puts it between the nodes of two contexts.
#[derive(Params)]
struct CrossDeviceCopy {}

impl Operator for CrossDeviceCopy {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.inputs = vec!["data".into()];
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.all_alike()
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        Ok(call.inputs.into())
    }
}

/// Zeros, of the shape and dtype that their reader needs. It stands for a gradient that does not exist.
#[derive(Params)]
struct NoGradient {}

impl Operator for NoGradient {
    fn infer(&self, _facts: &mut Facts<'_>) -> Result<()> {
        Ok(())
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        Ok(values![call.full(0, call.output())])
    }
}

/// The gradient of a broadcast: sums its input down to the shape of its output, which `out` or a graph gives.
#[derive(Params)]
struct SumToOutput {}

impl Operator for SumToOutput {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.inputs = vec!["out_grad".into()];
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        let Some((wide, narrow)) = facts.known_shape(In(0)).zip(facts.known_shape(Out(0))) else {
            return Ok(());
        };
        ensure!(narrow.broadcast(&wide).as_ref() == Some(&wide), "{narrow} does not broadcast to {wide}");
        Ok(())
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        Ok(values![call.inputs[0].sum_to(&call.output().shape)])
    }
}

/// Stands for an `autograd.Function` on MXNet's tape. It has no meaning elsewhere, so it refuses to be used.
#[derive(Params)]
struct CustomFunction {}

impl Operator for CustomFunction {
    fn configure(&self, _ports: &mut Ports) -> Result<()> {
        bail!("an autograd.Function cannot be part of a graph; write it as a CustomOp")
    }

    fn infer(&self, _facts: &mut Facts<'_>) -> Result<()> {
        Ok(())
    }

    fn lower<'b>(&self, _call: &Call<'b, '_>) -> Result<Values<'b>> {
        Err(Error::internal("it cannot be configured"))
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        OpDef::of::<CrossDeviceCopy>("_CrossDeviceCopy", &[]),
        OpDef::of::<NoGradient>("_NoGradient", &[]),
        OpDef::of::<SumToOutput>("_broadcast_backward", &[]),
        OpDef::of::<CustomFunction>("_CustomFunction", &[]),
    ]
}
