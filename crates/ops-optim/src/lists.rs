//! Helpers that work on all of a model's arrays at once.

use mxrs_core::prelude::*;

/// A float32 vector that holds the sum of each array's squares.
#[derive(Params)]
struct SumsOfSquares {
    /// How many arrays there are.
    num_arrays: usize,
}

impl Operator for SumsOfSquares {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.inputs = Ports::numbered("array_", self.num_arrays)?;
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.same_dtype(facts.inputs())?;
        facts.require_float(In(0))?;
        facts.set_dtype(Out(0), DType::F32)?;
        facts.set_shape(Out(0), [Some(self.num_arrays)])
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let sums: Vec<_> =
            call.inputs.iter().map(|x| x.flatten().widen().square().sum(&[0]).cast(DType::F32)).collect();
        Ok(values![Value::concat(&sums, 0)])
    }
}

/// Sets every element of each array to zero.
#[derive(Params)]
struct Reset {
    /// How many arrays there are.
    num_arrays: usize,
}

impl Operator for Reset {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.inputs = Ports::numbered("array_", self.num_arrays)?;
        ports.mutated = (0..self.num_arrays).collect();
        ports.set_outputs(Vec::<String>::new());
        Ok(())
    }

    fn infer(&self, _facts: &mut Facts<'_>) -> Result<()> {
        Ok(())
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        call.inputs.iter().for_each(|x| x.update(|old| old.filled(0.0)));
        Ok(values![])
    }
}

/// The learning rates of LARS: `lr * eta * w / (rescale_grad * g + wd * w + eps)`, where w and g are the norms
/// of a weight and of its gradient. A rate stays as it is if either norm is zero.
#[derive(Params)]
struct Lars {
    /// The trust coefficient.
    eta: Scalar,
    /// Keeps the division safe.
    eps: Scalar,
    /// Multiplies the gradients' norms.
    #[param(default = 1)]
    rescale_grad: Scalar,
}

impl Operator for Lars {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.require_float(In(0))?;
        facts.all_alike()
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [rates, weight_squares, gradient_squares, decays] = call.take();
        let [eta, eps, scale] =
            [self.eta, self.eps, self.rescale_grad].map(|scalar| call.scalar(scalar, rates.dtype()));
        let (w, g) = (weight_squares.sqrt(), gradient_squares.sqrt());
        Ok(values![
            (w.greater(0.0) * g.greater(0.0)).select(rates * eta * w / (g * scale + decays * w + eps), rates)
        ])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        OpDef::of::<SumsOfSquares>("multi_sum_sq", &["data"]).variadic(None),
        OpDef::of::<Reset>("reset_arrays", &["data"]).variadic(None),
        OpDef::of::<Lars>("multi_lars", &["lrs", "weights_sum_sq", "grads_sum_sq", "wds"]),
    ]
}
