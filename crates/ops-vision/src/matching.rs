//! Greedy matching of rows with columns.

use mxrs_core::prelude::*;

use crate::boxes::{as_batch, require_matrices};
use crate::image::{constant_inputs, lengths, one_float_dtype};

/// In each matrix of a batch, pairs the free row and column with the best score, until there are `most` pairs
/// or no score above the threshold is left. Gives each row's column and each column's row as `I64`, or -1.
pub(crate) fn match_greedily(scores: Value<'_>, threshold: f64, most: usize) -> [Value<'_>; 2] {
    let [batch, rows, columns] = lengths(scores);
    let results = [rows, columns].map(|length| TensorType::new(DType::I64, [batch, length]));
    if rows == 0 || columns == 0 {
        return results.map(|result| scores.builder().full(-1, &result));
    }
    // The threshold is compared in the scores' own precision.
    let eligible = scores.greater(threshold).select(scores, f64::NAN).cast(DType::F64);
    let partners = scores.builder().host(&[eligible], &results, move |host| {
        let partners = host.output::<i64>(0).chunks_mut(rows).zip(host.output::<i64>(1).chunks_mut(columns));
        host.for_each(
            host.input::<f64>(0).chunks(rows * columns).zip(partners),
            |(scores, (of_rows, of_columns))| {
                match_matrix(scores, of_rows, of_columns, most.min(rows).min(columns));
                Ok(())
            },
        )
    });
    [partners[0], partners[1]]
}

fn match_matrix(scores: &[f64], of_rows: &mut [i64], of_columns: &mut [i64], mut room: usize) {
    of_rows.fill(-1);
    of_columns.fill(-1);
    // Adding zero makes -0 tie with 0.
    let eligible = scores.iter().map(|score| score + 0.0).enumerate().filter(|(_, score)| !score.is_nan());
    let mut pairs: Vec<(usize, f64)> = eligible.collect();
    pairs.sort_by(|a, b| b.1.total_cmp(&a.1));
    for (position, _) in pairs {
        if room == 0 {
            break;
        }
        let (row, column) = (position / of_columns.len(), position % of_columns.len());
        if of_rows[row] < 0 && of_columns[column] < 0 {
            (of_rows[row], of_columns[column], room) = (column as i64, row as i64, room - 1);
        }
    }
}

/// Pairs the rows of each matrix of scores with its columns, best score first. Gives each row's column and
/// each column's row, or -1 where there is none.
#[derive(Params)]
struct BipartiteMatching {
    /// Take low scores to be the good ones.
    #[param(default = false)]
    is_ascend: bool,
    /// A pair's score must be better than this.
    threshold: f64,
    /// If positive, the most pairs in one matrix.
    #[param(default = -1)]
    topk: i64,
}

impl Operator for BipartiteMatching {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ports.set_outputs(Ports::numbered("output", 2)?);
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        one_float_dtype(facts)?;
        let Some(dims) = require_matrices(facts, In(0))? else { return Ok(()) };
        let (batch, matrix) = dims.split_at(dims.len() - 2);
        let mut outputs = facts.outputs().zip(matrix);
        outputs.try_for_each(|(slot, length)| {
            facts.set_shape(slot, batch.iter().chain([length]).copied().collect::<Dims>())
        })
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [scores] = constant_inputs(call).map(as_batch);
        let (scores, threshold) =
            if self.is_ascend { (-scores, -self.threshold) } else { (scores, self.threshold) };
        let most = if self.topk > 0 { self.topk as usize } else { usize::MAX };
        let partners = match_greedily(scores, threshold, most).into_iter().zip(call.outputs);
        Ok(partners
            .map(|(partners, output)| partners.cast(output.dtype).reshape(output.shape.clone()))
            .collect())
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![OpDef::of::<BipartiteMatching>("_contrib_bipartite_matching", &["data"])]
}
