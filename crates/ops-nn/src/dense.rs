//! Layers that are one matrix: fully connected, and embedding.

use mxrs_core::prelude::*;

/// A linear layer: `dot(data, weight.T) + bias`.
#[derive(Params)]
struct FullyConnected {
    /// The number of outputs.
    num_hidden: usize,
    /// Leave out the bias.
    #[param(default = false)]
    no_bias: bool,
    /// Join all axes but the first into the features; otherwise the last axis alone holds them.
    #[param(default = true)]
    flatten: bool,
}

impl FullyConnected {
    /// The first axis of the features.
    fn feature_axis(&self, rank: usize) -> usize {
        if self.flatten { 1 } else { rank - 1 }
    }
}

impl Operator for FullyConnected {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ensure!(self.num_hidden > 0, "num_hidden must be positive");
        ports.drop_input_if(self.no_bias, "bias");
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        facts.require_float(In(0))?;
        let (Some(data), hidden) = (facts.dims(In(0)), Some(self.num_hidden)) else { return Ok(()) };
        if !self.no_bias {
            // The bias may also be a column.
            let rank = if facts.rank(In(2)) == Some(2) { 2 } else { 1 };
            facts.set_shape(In(2), Dims::from_slice(&[hidden, Some(1)][..rank]))?;
        }
        ensure!(!data.is_empty(), "the data must have at least one axis");
        let (batch, features) = data.split_at(self.feature_axis(data.len()));
        facts.set_shape(In(1), [hidden, features.iter().copied().product()])?;
        facts.set_shape(Out(0), batch.iter().copied().chain([hidden]).collect::<Dims>())?;
        (0..batch.len()).try_for_each(|axis| facts.same_dim((Out(0), axis), (In(0), axis)))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [data, weight] = call.take().map(Value::widen);
        let product = data.as_matrix(self.feature_axis(data.rank())).matmul(weight.transpose());
        let sum = call.inputs.get(2).map_or(product, |bias| product + bias.widen().flatten());
        Ok(values![sum.cast(call.output().dtype).reshape(call.output().shape.clone())])
    }
}

/// Looks up a row of `weight` for each index in `data`. Indices outside the table are clipped.
#[derive(Params)]
struct Embedding {
    /// The number of rows.
    input_dim: usize,
    /// The length of a row.
    output_dim: usize,
    /// The dtype of the weight, when nothing else decides it.
    #[param(default = "float32")]
    dtype: DType,
    /// Whether the weight's gradient is row-sparse. That of SparseEmbedding always is.
    #[param(name = "sparse_grad", default = false)]
    _sparse_grad: bool,
}

impl Operator for Embedding {
    fn configure(&self, _ports: &mut Ports) -> Result<()> {
        ensure!(self.input_dim > 0 && self.output_dim > 0, "input_dim and output_dim must be positive");
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.same_dtype([In(1), Out(0)])?;
        facts.default_dtype(In(1), self.dtype)?;
        facts.set_shape(In(1), [Some(self.input_dim), Some(self.output_dim)])?;
        let Some(mut dims) = facts.dims(In(0)) else { return Ok(()) };
        dims.push(Some(self.output_dim));
        facts.set_shape(Out(0), dims)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [indices, weight] = call.take();
        let rows = indices.cast(DType::I64).clamp(0.0, self.input_dim as f64 - 1.0);
        Ok(values![weight.take(0, rows).reshape(call.output().shape.clone())])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        OpDef::of::<FullyConnected>("FullyConnected", &["data", "weight", "bias"]),
        OpDef::of::<Embedding>("Embedding", &["data", "weight"]),
        // It also takes `deterministic`, which MXNet does not list. Gradients here always are.
        OpDef::of::<Embedding>("_contrib_SparseEmbedding", &["data", "weight"]).taking_any_key(),
    ]
}
