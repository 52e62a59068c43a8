//! `_contrib_SyncBatchNorm`.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use mxrs_core::prelude::*;
use mxrs_core::{Op, lock};
use mxrs_runtime::{Arrays, Interpreter, Meeting, NDArray, NodeState, autograd, call, settings};

type Array = Arc<NDArray>;

/// Batch normalisation whose batch is spread over several contexts. In training, each call's results are ready
/// once there have been `ndev` calls with the same key, from one thread or from several; likewise its gradients.
#[derive(Params)]
pub(crate) struct SyncBatchNorm {
    /// Added to the variance, to keep the division safe.
    #[param(default = 0.001)]
    eps: f64,
    /// The share of the moving statistics that each update keeps.
    #[param(default = 0.9)]
    momentum: f64,
    /// Use one in place of `gamma`.
    #[param(default = true)]
    fix_gamma: bool,
    /// Use the moving statistics in training too, and leave them unchanged.
    #[param(default = false)]
    use_global_stats: bool,
    /// Also give the mean and the variance that were used.
    #[param(default = false)]
    output_mean_var: bool,
    /// How many contexts share the batch.
    #[param(default = 1)]
    ndev: usize,
    /// Names the layer, so that its calls find each other.
    key: String,
}

/// The meetings of a forward pass and of its backward pass.
type Meetings = [Arc<Meeting>; 2];

/// By key and size, the meetings that still lack members, and how many they have.
static OPEN: Mutex<BTreeMap<(String, usize), (Meetings, usize)>> = Mutex::new(BTreeMap::new());

fn binary(name: &str, a: &Array, b: &Array) -> Result<Array> {
    call(name, &[a.clone(), b.clone()], &[])
}

fn unary(name: &str, x: &Array, attrs: &[(&str, &str)]) -> Result<Array> {
    call(name, std::slice::from_ref(x), attrs)
}

fn cast(x: &Array, dtype: DType) -> Result<Array> {
    unary("Cast", x, &[("dtype", dtype.name())])
}

fn with_scalar(name: &str, x: &Array, scalar: f64) -> Result<Array> {
    unary(name, x, &[("scalar", &scalar.to_string())])
}

impl SyncBatchNorm {
    fn join(&self) -> Meetings {
        let (mut open, size) = (lock(&OPEN), self.ndev.max(1));
        let name = (self.key.clone(), size);
        let fresh = || ([(); 2].map(|()| Meeting::new(&format!("SyncBatchNorm '{}'", self.key), size)), 0);
        let (meetings, members) =
            open.remove(&name).filter(|([forward, _], _)| !forward.is_given_up()).unwrap_or_else(fresh);
        if members + 1 < size {
            open.insert(name, (meetings.clone(), members + 1));
        }
        meetings
    }

    /// The mean and the variance of the whole batch.
    fn batch_statistics(&self, data: &Array, dtype: DType) -> Result<[Array; 2]> {
        // In float64, the mean of squares less the squared mean keeps enough digits.
        let (wide, per_channel) = (cast(data, DType::F64)?, [("axis", "1"), ("exclude", "1")]);
        let own = [
            unary("mean", &wide, &per_channel)?,
            unary("mean", &unary("square", &wide, &[])?, &per_channel)?,
        ];
        let own = call("stack", &own, &[])?;
        let [forward, backward] = self.join();
        let shared = forward.mean(&own)?;
        if settings::is_recording() {
            autograd::record_custom(None, &[own], std::slice::from_ref(&shared), move |seeds| {
                Ok(vec![backward.mean(&seeds[0])?])
            })?;
        }
        let (mean, squares) = (shared.at(0)?, shared.at(1)?);
        let variance = binary("elemwise_sub", &squares, &unary("square", &mean, &[])?)?;
        Ok([cast(&mean, dtype)?, cast(&unary("relu", &variance, &[])?, dtype)?])
    }

    /// An alias of the output whose backward pass moves the statistics, whichever input it is for.
    fn updating(&self, output: &Array, moving: [Array; 2], statistics: [Array; 2]) -> Result<Array> {
        let (alias, momentum) = (output.detach(), self.momentum);
        if settings::is_recording() {
            autograd::record_custom(
                None,
                std::slice::from_ref(output),
                std::slice::from_ref(&alias),
                move |seeds| {
                    for (old, new) in moving.iter().zip(&statistics) {
                        let parts = [
                            with_scalar("_mul_scalar", old, momentum)?,
                            with_scalar("_mul_scalar", new, 1.0 - momentum)?,
                        ];
                        old.copy_from(&call("elemwise_add", &parts, &[])?)?;
                    }
                    Ok(seeds.to_vec())
                },
            )?;
        }
        Ok(alias)
    }
}

impl Interpreter for SyncBatchNorm {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.set_outputs(["output", "mean", "var"]);
        ports.visible_outputs = if self.output_mean_var { 3 } else { 1 };
        ports.mutated = vec![3, 4];
        ports.input_attrs = vec![(3, "__init__", r#"["zero", {}]"#), (4, "__init__", r#"["one", {}]"#)];
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.require_float(In(0))?;
        facts.same_dtype([In(0), Out(0)])?;
        facts.same_shape([In(0), Out(0)])?;
        ensure!(
            facts.rank(In(0)).is_none_or(|rank| rank >= 2),
            "the data needs a batch axis and a channel axis"
        );
        facts.all().filter(|slot| ![In(0), Out(0)].contains(slot)).try_for_each(|slot| {
            facts.dtype(In(0)).map_or(Ok(()), |dtype| facts.set_dtype(slot, dtype.arithmetic()))?;
            facts.set_shape(slot, [facts.dim(In(0), 1)])
        })
    }

    fn run(&self, _op: &Op, inputs: &[Array], _state: &NodeState) -> Result<Arrays> {
        let ([data, gamma, beta, moving @ ..], Some(ty)) = (inputs, inputs[0].tensor_type()) else {
            bail!("the data is undefined");
        };
        let moving = [moving[0].detach(), moving[1].detach()];
        if !settings::is_training() || self.use_global_stats {
            let attrs = [
                ("eps", &*self.eps.to_string()),
                ("fix_gamma", &self.fix_gamma.to_string()),
                ("use_global_stats", "1"),
            ];
            return Ok([call("BatchNorm", inputs, &attrs)?].into_iter().chain(moving).collect());
        }

        let dtype = ty.dtype.arithmetic();
        let [mean, variance] = self.batch_statistics(data, dtype)?;
        let gamma = if self.fix_gamma { unary("ones_like", gamma, &[])? } else { gamma.clone() };
        let scale = binary(
            "elemwise_mul",
            &gamma,
            &unary("rsqrt", &with_scalar("_plus_scalar", &variance, self.eps)?, &[])?,
        )?;
        let spread = |vector: &Array| {
            vector.reshape(
                ty.shape.iter().enumerate().map(|(axis, &n)| if axis == 1 { n } else { 1 }).collect(),
            )
        };
        let centred = binary("broadcast_sub", &cast(data, dtype)?, &spread(&mean)?)?;
        let output =
            binary("broadcast_add", &binary("broadcast_mul", &centred, &spread(&scale)?)?, &spread(beta)?)?;
        let statistics = [mean.detach(), variance.detach()];
        let output = self.updating(&cast(&output, ty.dtype)?, moving, statistics.clone())?;
        Ok([output].into_iter().chain(statistics).collect())
    }
}
