//! Counting the elements in bins.

use mxrs_core::prelude::*;

/// The int64 number of elements in each bin, and the bins' edges: either `bins`, which must ascend, or
/// `bin_cnt` equal parts of `range`. A bin includes its lower edge, and the last its upper edge too.
#[derive(Params)]
struct Histogram {
    /// The number of bins.
    bin_cnt: Option<usize>,
    /// The first and the last edge.
    range: Option<Vec<f64>>,
}

/// `count + 1` evenly spaced edges, and the bin of each element that lies within them.
fn even_bins(x: Value<'_>, count: usize, low: f64, high: f64) -> (Value<'_>, Value<'_>) {
    let (low, high) = if low == high { (low - 0.5, high + 0.5) } else { (low, high) };
    let (steps, count) = (x.builder().positions(&[count + 1].into(), 0).cast(DType::F64), count as f64);
    let edges = ((steps * high + (count - steps) * low) / count).cast(x.dtype());
    let guess =
        ((x.cast(DType::F64) - low) * (count / (high - low))).clamp(0.0, count - 1.0).cast(DType::I64);
    // Rounding may have put an element on the other side of an edge.
    let reaches = |edge| edges.gather(0, edge).less_equal(x).cast(DType::I64);
    (edges, (guess - 1.0 + reaches(guess) + reaches(guess + 1.0)).clamp(0.0, count - 1.0))
}

/// The last of the first `count` edges that each element reaches, by a binary search.
fn bin_of<'b>(x: Value<'b>, edges: Value<'b>, count: usize) -> Value<'b> {
    let first = x.builder().full(0, &TensorType::new(DType::I64, x.shape()));
    (0..count.next_power_of_two().ilog2()).rev().fold(first, |bin, bit| {
        let further = (bin + (1_u64 << bit) as f64).minimum((count - 1) as f64);
        edges.gather(0, further).less_equal(x).select(further, bin)
    })
}

impl Operator for Histogram {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        match (self.bin_cnt, self.range.as_deref()) {
            (None, None) => {}
            (Some(0), _) => bail!("bin_cnt must be positive"),
            (Some(_), Some([low, high])) if low <= high && (high - low).is_finite() => {}
            (Some(_), Some(range)) => bail!("range is {range:?}, but must be two finite numbers in order"),
            _ => bail!("bin_cnt and range must be given together"),
        }
        ports.drop_input_if(self.bin_cnt.is_some(), "bins");
        ports.set_outputs(Ports::numbered("output", 2)?);
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.set_dtype(Out(0), DType::I64)?;
        facts.same_dtype(facts.inputs().chain([Out(1)]))?;
        match self.bin_cnt {
            Some(count) => facts.set_shape(Out(1), [Some(count + 1)])?,
            None => facts.set_rank(In(1), 1).and_then(|()| facts.same_shape([In(1), Out(1)]))?,
        }
        let Some(edges) = facts.dim(Out(1), 0) else { return Ok(()) };
        ensure!(edges >= 2, "bins must hold at least two edges, but holds {edges}");
        facts.set_shape(Out(0), [Some(edges - 1)])
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let (x, count) = (call.inputs[0].flatten(), call.output().shape[0]);
        let (edges, bins) = match &self.range {
            Some(range) => even_bins(x, count, range[0], range[1]),
            None => (call.inputs[1], bin_of(x, call.inputs[1], count)),
        };
        let edge = |position| edges.slice_axis(0, position..position + 1);
        let is_inside = (x.greater_equal(edge(0)) * x.less_equal(edge(count))).cast(DType::I64);
        Ok(values![call.full(0, call.output()).scatter(0, bins, is_inside, true), edges])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![OpDef::of::<Histogram>("_histogram", &["data", "bins"])]
}
