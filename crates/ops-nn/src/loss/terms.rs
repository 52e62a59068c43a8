//! Losses and penalties that need no labels.

use mxrs_core::prelude::*;

use super::{Normalization, count_at_least_one};
use crate::spatial::require_axes;

/// Marks the data as a loss: its gradient is `grad_scale`, whatever the gradient of the output.
#[derive(Params, Clone, Copy)]
struct MakeLoss {
    /// The gradient, before normalisation.
    #[param(default = 1)]
    grad_scale: f64,
    /// Elements above this count as valid.
    #[param(default = 0)]
    valid_thresh: f64,
    /// Divide the gradient by the number of lines along the last axis (batch), by the number of valid
    /// elements, or by nothing.
    #[param(default = "null")]
    normalization: Normalization,
}

impl Operator for MakeLoss {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.all_alike()?;
        facts.require_float(In(0))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let ([data], head) = (call.take(), *self);
        Ok(values![data.with_gradient(&[data], &[], move |back| {
            let (data, shape) = (back.result, back.result.shape());
            let lines: usize = shape.iter().rev().skip(1).product();
            values![match head.normalization {
                Normalization::Null => data.filled(head.grad_scale),
                Normalization::Batch => data.filled(head.grad_scale / lines as f64),
                Normalization::Valid => {
                    let valid = count_at_least_one(data.widen().greater(head.valid_thresh));
                    (head.grad_scale / valid).cast(data.dtype()).broadcast_to(&shape)
                }
            }]
        })])
    }
}

/// `0.5 * (scalar * x) ** 2` where `abs(x) < 1 / scalar ** 2`, and `abs(x) - 0.5 / scalar ** 2` elsewhere.
#[derive(Params)]
struct SmoothL1 {
    /// The larger it is, the narrower the quadratic part.
    #[param(default = 1)]
    scalar: Scalar,
}

impl Operator for SmoothL1 {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.all_alike()
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [data] = call.take();
        let x = if data.dtype().is_float() { data.widen() } else { data.cast(DType::F64) };
        let curvature = call.scalar(self.scalar, x.dtype()).square();
        let (bend, distance) = (1.0 / curvature, x.abs());
        let loss = distance.greater(bend).select(distance - 0.5 * bend, 0.5 * x * x * curvature);
        let loss = loss.with_gradient(&[x], &[curvature], |back| {
            values![back.gradient * (back.inputs[0] * back.saved[0]).clamp(-1.0, 1.0)]
        });
        Ok(values![loss.cast(data.dtype())])
    }
}

/// The data, with a gradient that also draws the mean of each unit towards `sparseness_target`.
///
/// The penalty is a Kullback-Leibler divergence, so the data should come from a sigmoid. The backward pass
/// blends each batch's means into the auxiliary state `moving_avg`.
#[derive(Params, Clone, Copy)]
struct SparsenessPenalty {
    /// The mean that each unit should have.
    #[param(default = 0.1)]
    sparseness_target: f64,
    /// The weight of the penalty.
    #[param(default = 0.001)]
    penalty: f64,
    /// The share of the moving mean that each update keeps.
    #[param(default = 0.9)]
    momentum: f64,
}

impl Operator for SparsenessPenalty {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        for (name, share) in [("sparseness_target", self.sparseness_target), ("momentum", self.momentum)] {
            ensure!((0.0..=1.0).contains(&share), "{name} is {share}, but must be between 0 and 1");
        }
        ports.inputs.push("moving_avg".into());
        ports.mutated = vec![1];
        ports.input_attrs = vec![(1, "__init__", r#"["zero", {}]"#)];
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        facts.require_float(In(0))?;
        facts.same_shape([In(0), Out(0)])?;
        let Some(dims) = facts.dims(In(0)) else { return Ok(()) };
        require_axes(facts, 2)?;
        facts.set_shape(In(1), [dims[1]])
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let ([data, moving_mean], Self { sparseness_target: target, penalty, momentum }) =
            (call.take(), *self);
        Ok(values![data.with_gradient(&[data], &[moving_mean], move |back| {
            let (x, [moving_mean]) = (back.result.widen(), back.saved());
            let batch: Vec<usize> = (0..x.rank()).filter(|&axis| axis != 1).collect();
            let mean = moving_mean.widen() * momentum + x.mean(&batch).flatten() * (1.0 - momentum);
            moving_mean.update(|old| mean.cast(old.dtype()));
            let pull = penalty * ((1.0 - target) / (1.0 - mean) - target / mean);
            values![(back.gradient.widen() + pull.along(1, x.rank())).cast(back.result.dtype())]
        })])
    }
}

pub(super) fn rows() -> Vec<OpDef> {
    vec![
        OpDef::of::<MakeLoss>("MakeLoss", &["data"]),
        OpDef::of::<SmoothL1>("smooth_l1", &["data"]),
        OpDef::of::<SparsenessPenalty>("IdentityAttachKLSparseReg", &["data"]),
    ]
}
