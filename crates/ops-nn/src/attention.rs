//! The two products of multi-head attention, on interleaved projections.
//!
//! A projection has shape `(length, batch, heads * parts * width)`: each head's query, key and value, or
//! those of them that it holds, lie side by side.

use mxrs_core::prelude::*;

#[derive(Params)]
struct Heads {
    /// The number of attention heads.
    heads: usize,
}

/// Where the queries, the keys or the values are: which input, and which of how many parts.
#[derive(Clone, Copy)]
struct Part {
    input: usize,
    index: usize,
    parts: usize,
}

impl Part {
    const fn new(input: usize, index: usize, parts: usize) -> Self {
        Self { input, index, parts }
    }

    /// The length, the batch size, and the width of all heads together.
    fn infer(self, facts: &mut Facts<'_>, heads: usize) -> Result<[Dim; 3]> {
        let (slot, parts) = (In(self.input), self.parts);
        facts.set_rank(slot, 3)?;
        let [length, batch, features] = [0, 1, 2].map(|axis| facts.dim(slot, axis));
        ensure!(
            features.is_none_or(|features| features % parts == 0 && features / parts % heads == 0),
            "{} has shape {}, but its last axis must be a multiple of {parts} times {heads} heads",
            facts.name(slot),
            facts.shape(slot)
        );
        Ok([length, batch, features.map(|features| features / parts)])
    }

    /// A view of shape `(batch * heads, length, width)`.
    fn of<'b>(self, call: &Call<'b, '_>, heads: usize) -> Value<'b> {
        let x = call.inputs[self.input].widen();
        let width = x.dim(2) / heads / self.parts;
        let by_head = x.reshape([x.dim(0), x.dim(1) * heads, self.parts * width]);
        by_head.slice_axis(2, self.index * width..(self.index + 1) * width).move_axis(0, 1)
    }
}

#[derive(Clone, Copy)]
enum Product {
    Scores {
        queries: Part,
        keys: Part,
    },
    /// The attention weights are the second input.
    Mixture {
        values: Part,
    },
}

struct Attention(usize, Product);

impl Operator for Attention {
    fn configure(&self, _ports: &mut Ports) -> Result<()> {
        ensure!(self.0 > 0, "heads must be positive");
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        facts.require_float(In(0))?;
        let heads = self.0;
        let matrices = |batch: Dim| batch.map(|batch| batch.saturating_mul(heads));
        match self.1 {
            Product::Scores { queries, keys } => {
                let [rows, batch, width] = queries.infer(facts, heads)?;
                let [columns, ..] = keys.infer(facts, heads)?;
                facts.set_shape(In(keys.input), [columns, batch, width.map(|width| width * keys.parts)])?;
                facts.set_shape(Out(0), [matrices(batch), rows, columns])
            }
            Product::Mixture { values } => {
                let [columns, batch, width] = values.infer(facts, heads)?;
                // A sequence that holds its own queries attends to itself.
                let rows = if values.parts == 3 { columns } else { None };
                facts.set_shape(In(1), [matrices(batch), rows, columns])?;
                facts.set_shape(Out(0), [facts.dim(In(1), 1), batch, width])
            }
        }
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let product = match self.1 {
            Product::Scores { queries, keys } => {
                let [queries, keys] = [queries, keys].map(|part| part.of(call, self.0));
                (queries * (queries.dim(2) as f64).sqrt().recip()).matmul(keys.transpose())
            }
            Product::Mixture { values } => {
                call.inputs[1].widen().matmul(values.of(call, self.0)).move_axis(0, 1)
            }
        };
        Ok(values![product.cast(call.output().dtype).reshape(call.output().shape.clone())])
    }
}

fn row(name: &'static str, inputs: &'static [&'static str], doc: &'static str, product: Product) -> OpDef {
    OpDef::family(name, inputs, doc, move |Heads { heads }| Attention(heads, product))
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        row(
            "_contrib_interleaved_matmul_selfatt_qk",
            &["queries_keys_values"],
            "Self-attention scores: each query times each key, over the root of their width.\n\n\
             The input has shape (length, batch, heads * 3 * width), and the output (batch * heads, length, \
             length).",
            Product::Scores { queries: Part::new(0, 0, 3), keys: Part::new(0, 1, 3) },
        ),
        row(
            "_contrib_interleaved_matmul_selfatt_valatt",
            &["queries_keys_values", "attention"],
            "Mixes the values by self-attention weights.\n\n\
             The inputs have shapes (length, batch, heads * 3 * width) and (batch * heads, length, length), \
             and the output (length, batch, heads * width).",
            Product::Mixture { values: Part::new(0, 2, 3) },
        ),
        row(
            "_contrib_interleaved_matmul_encdec_qk",
            &["queries", "keys_values"],
            "Cross-attention scores: each query times each key, over the root of their width.\n\n\
             The inputs have shapes (queries, batch, heads * width) and (keys, batch, heads * 2 * width), \
             and the output (batch * heads, queries, keys).",
            Product::Scores { queries: Part::new(0, 0, 1), keys: Part::new(1, 0, 2) },
        ),
        row(
            "_contrib_interleaved_matmul_encdec_valatt",
            &["keys_values", "attention"],
            "Mixes the values by cross-attention weights.\n\n\
             The inputs have shapes (keys, batch, heads * 2 * width) and (batch * heads, queries, keys), and \
             the output (queries, batch, heads * width).",
            Product::Mixture { values: Part::new(0, 1, 2) },
        ),
    ]
}
