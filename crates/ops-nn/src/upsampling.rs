//! Enlarging images by a whole factor.

use mxrs_core::prelude::*;

use crate::spatial::window;

const SCALES: std::ops::RangeInclusive<usize> = 1..=1 << 20;

#[derive(Choice, PartialEq)]
enum Method {
    Bilinear,
    Nearest,
}

#[derive(Choice, PartialEq)]
enum Merging {
    Concat,
    Sum,
}

/// Enlarges images of shape (batch, channels, height, width).
///
/// With nearest, every input is brought to the enlarged size of the first by repeating its pixels. With
/// bilinear, the inputs are the data and the weight of a transposed convolution of each channel, of shape
/// (channels, 1, k, k) with `k = 2 * scale - scale % 2`.
#[derive(Params)]
struct UpSampling {
    /// The factor for height and width.
    scale: usize,
    /// Ignored: the number of filters is that of the channels.
    #[param(name = "num_filter", default = 0)]
    _num_filter: i64,
    /// The method.
    sample_type: Method,
    /// Whether several enlarged inputs are joined along the channels, or added.
    #[param(default = "concat")]
    multi_input_mode: Merging,
    /// How many inputs nearest takes.
    num_args: usize,
    /// Ignored.
    #[param(name = "workspace", default = 512)]
    _workspace: usize,
}

impl UpSampling {
    fn kernel(&self) -> usize {
        2 * self.scale - self.scale % 2
    }

    fn infer_nearest(&self, facts: &mut Facts<'_>) -> Result<()> {
        for input in facts.inputs() {
            facts.set_rank(input, 4)?;
            facts.same_dim((Out(0), 0), (input, 0))?;
            if self.multi_input_mode == Merging::Sum {
                facts.same_dim((Out(0), 1), (input, 1))?;
            }
            let mut lengths = (2..4).filter_map(|axis| facts.dim(Out(0), axis).zip(facts.dim(input, axis)));
            ensure!(
                lengths.all(|(enlarged, length)| enlarged.is_multiple_of(length)),
                "{} has shape {}, which no whole factor enlarges to {}",
                facts.name(input),
                facts.shape(input),
                facts.shape(Out(0))
            );
        }
        if self.multi_input_mode == Merging::Sum {
            return Ok(());
        }
        let total =
            facts.inputs().try_fold(0usize, |sum, input| Some(sum.saturating_add(facts.dim(input, 1)?)));
        facts.set_dim(Out(0), 1, total)
    }
}

impl Operator for UpSampling {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ensure!(SCALES.contains(&self.scale), "scale is {}, but must be within {SCALES:?}", self.scale);
        match self.sample_type {
            Method::Nearest => ports.inputs = Ports::numbered("arg", self.num_args)?,
            Method::Bilinear => {
                ports.inputs = vec!["data".into(), "weight".into()];
                ports.input_attrs = vec![(1, "__init__", r#"["bilinear", {}]"#)];
            }
        }
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        facts.set_rank(In(0), 4)?;
        let [batch, channels, height, width] = [0, 1, 2, 3].map(|axis| facts.dim(In(0), axis));
        let enlarged = |length: Dim| length.map(|length| length.saturating_mul(self.scale));
        facts.set_shape(Out(0), [batch, None, enlarged(height), enlarged(width)])?;
        if self.sample_type == Method::Nearest {
            return self.infer_nearest(facts);
        }
        facts.require_float(In(0))?;
        facts.set_dim(Out(0), 1, channels)?;
        facts.set_shape(In(1), [channels, Some(1), Some(self.kernel()), Some(self.kernel())])
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let TensorType { dtype, shape } = call.output();
        if self.sample_type == Method::Bilinear {
            let window = window(&[self.kernel(); 2], &[self.scale; 2], &[], &[self.scale / 2; 2])?;
            let conv = Conv { role: ConvRole::Data, window, groups: shape[1] };
            return Ok(values![call.inputs[0].conv(call.inputs[1], conv, shape.clone())]);
        }
        let enlarged = |x: Value<'b>| {
            let pixels = x.expand(4).expand(3);
            let blocks = pixels.shape().with(3, shape[2] / x.dim(2)).with(5, shape[3] / x.dim(3));
            pixels.broadcast_to(&blocks).reshape(shape.with(1, x.dim(1)))
        };
        let parts: Vec<_> = call.inputs.iter().copied().map(enlarged).collect();
        Ok(values![match (&parts[..], &self.multi_input_mode) {
            ([only], _) => *only,
            (_, Merging::Concat) => Value::concat(&parts, 1),
            (_, Merging::Sum) =>
                parts[1..].iter().fold(parts[0].widen(), |sum, x| sum + x.widen()).cast(*dtype),
        }])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![OpDef::of::<UpSampling>("UpSampling", &["data"]).variadic(Some("num_args"))]
}
