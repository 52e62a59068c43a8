//! Pooling.

use mxrs_core::prelude::*;

use crate::spatial::{ImageAxes, ImageLayout, slack, window};

#[derive(Choice, Clone, Copy, PartialEq)]
enum PoolType {
    Avg,
    Lp,
    Max,
    Sum,
}

#[derive(Choice, Clone, Copy, PartialEq)]
enum Convention {
    Full,
    Same,
    Valid,
}

/// Summarises each window of an image with one, two or three spatial axes, channel by channel.
#[derive(Params)]
struct Pooling {
    /// The window's length on each spatial axis.
    #[param(default = "()")]
    kernel: Vec<usize>,
    /// The summary; lp is the p-th root of the sum of p-th powers.
    #[param(default = "max")]
    pool_type: PoolType,
    /// Use one window that covers the whole image.
    #[param(default = false)]
    global_pool: bool,
    /// Ignored.
    #[param(name = "cudnn_off", default = false)]
    _cudnn_off: bool,
    /// Whether a last window that does not fit is dropped (valid) or kept (full); with same, the output's
    /// length is the input's divided by the stride, rounded up.
    #[param(default = "valid")]
    pooling_convention: Convention,
    /// The distance between neighbouring windows; 1 by default.
    #[param(default = "()")]
    stride: Vec<usize>,
    /// The padding at both ends; none by default.
    #[param(default = "()")]
    pad: Vec<usize>,
    /// The power of lp pooling.
    p_value: Option<usize>,
    /// Whether padding counts towards an average; it does by default.
    count_include_pad: Option<bool>,
    /// The order of the axes; channels come second by default.
    layout: Option<ImageLayout>,
}

impl Pooling {
    fn window(&self) -> Result<Window> {
        // MXNet never reads the entries beyond the kernel's, and GluonCV's DropBlock gives four for `pad`.
        let [stride, pad] = [&self.stride, &self.pad].map(|list| &list[..list.len().min(self.kernel.len())]);
        window(&self.kernel, stride, &[], if self.pooling_convention == Convention::Same { &[] } else { pad })
    }

    fn output_length(&self, window: &Window, axis: usize, length: usize) -> Result<usize> {
        let (size, stride, padding) = (window.size[axis], window.stride[axis], window.padding[axis]);
        Ok(match self.pooling_convention {
            Convention::Valid => slack(window, axis, length)? / stride + 1,
            Convention::Full if size < length + 2 * padding + stride => {
                (length + 2 * padding).saturating_sub(size).div_ceil(stride) + 1
            }
            Convention::Full => slack(window, axis, length)?,
            Convention::Same => length.div_ceil(stride),
        })
    }

    fn sum<'b>(&self, x: Value<'b>, shape: &Shape) -> Result<Value<'b>> {
        if self.global_pool {
            return Ok(x.sum(&Vec::from_iter(2..x.rank())));
        }
        Ok(x.pool(None, Pool { role: PoolRole::Sum, window: self.window()? }, shape.clone()))
    }

    /// How many elements each window averages over.
    fn counts<'b>(&self, x: Value<'b>, shape: &Shape) -> Result<Value<'b>> {
        let (builder, window) = (x.builder(), self.window()?);
        let mut counts = builder.constant(1, x.dtype());
        for axis in 0..window.size.len() {
            let [size, stride, padding] =
                [&window.size, &window.stride, &window.padding].map(|list| list[axis] as f64);
            let counted = if self.count_include_pad == Some(false) { 0.0 } else { padding };
            let (first, end, windows) = (-counted, x.dim(axis + 2) as f64 + counted, shape[axis + 2]);
            if first <= -padding && (windows - 1) as f64 * stride - padding + size <= end {
                counts = counts * size;
            } else {
                let starts = builder.positions(&[windows].into(), 0) * stride - padding;
                let inside = ((starts + size).minimum(end) - starts.maximum(first)).maximum(1.0);
                counts = counts * inside.cast(x.dtype()).along(axis + 2, x.rank());
            }
        }
        Ok(counts)
    }
}

impl Operator for Pooling {
    fn configure(&self, _ports: &mut Ports) -> Result<()> {
        ensure!(
            self.pool_type != PoolType::Lp || self.p_value > Some(0),
            "lp pooling needs a positive p_value"
        );
        if self.global_pool {
            return Ok(());
        }
        let is_padded = self.pad.iter().any(|&padding| padding > 0);
        ensure!(
            self.pooling_convention != Convention::Same || !is_padded,
            "the convention 'same' takes no pad"
        );
        self.window().map(drop)
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        if self.pool_type != PoolType::Max {
            facts.require_float(In(0))?;
        }
        let Some(rank) = facts.same_rank(facts.all())? else { return Ok(()) };
        let axes = ImageAxes::new(self.layout, rank)?;
        [0, axes.channel].into_iter().try_for_each(|axis| facts.same_dim((In(0), axis), (Out(0), axis)))?;
        if self.global_pool {
            return axes.spatial().try_for_each(|axis| facts.set_dim(Out(0), axis, Some(1)));
        }
        let window = self.window()?;
        facts.set_rank(In(0), window.size.len() + 2)?;
        axes.spatial().enumerate().try_for_each(|(index, axis)| {
            let length = facts.dim(In(0), axis).map(|length| self.output_length(&window, index, length));
            facts.set_dim(Out(0), axis, length.transpose()?)
        })
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [data] = call.take();
        let axes = ImageAxes::new(self.layout, data.rank())?;
        let x =
            axes.channels_first(if data.dtype().is_float() { data.widen() } else { data.cast(DType::F64) });
        let shape = axes.channels_first_shape(&call.output().shape);
        let pooled = match self.pool_type {
            PoolType::Max => {
                let window =
                    if self.global_pool { window(&x.shape()[2..], &[], &[], &[]) } else { self.window() };
                x.pool(None, Pool { role: PoolRole::Max, window: window? }, shape)
            }
            PoolType::Sum => self.sum(x, &shape)?,
            PoolType::Avg if self.global_pool => x.mean(&Vec::from_iter(2..x.rank())),
            PoolType::Avg => self.sum(x, &shape)? / self.counts(x, &shape)?,
            PoolType::Lp => match self.p_value.unwrap_or(1) {
                1 => self.sum(x, &shape)?,
                2 => root(self.sum(x.square(), &shape)?, Value::sqrt),
                3 => root(self.sum(x.square() * x, &shape)?, |sum| sum.unary(UnaryOp::Cbrt)),
                power => root(self.sum(x.pow(power as f64), &shape)?, |sum| sum.pow(1.0 / power as f64)),
            },
        };
        Ok(values![axes.restore(pooled.cast(data.dtype()))])
    }
}

/// The first version of `Pooling`. Its padding is zeros even for max, and avg always divides by the
/// kernel's size.
#[derive(Params)]
struct PoolingV1 {
    /// The window's length on each spatial axis.
    #[param(default = "()")]
    kernel: Vec<usize>,
    /// The summary: max, avg or sum.
    #[param(default = "max")]
    pool_type: PoolType,
    /// Use one window that covers the whole image.
    #[param(default = false)]
    global_pool: bool,
    /// Whether a last window that does not fit is dropped (valid) or kept (full).
    #[param(default = "valid")]
    pooling_convention: Convention,
    /// The distance between neighbouring windows; 1 by default.
    #[param(default = "()")]
    stride: Vec<usize>,
    /// The padding at both ends; none by default.
    #[param(default = "()")]
    pad: Vec<usize>,
}

impl PoolingV1 {
    /// The pooling that does all but the last step.
    fn current(&self) -> Pooling {
        let is_scaled_sum = self.pool_type == PoolType::Avg && !self.global_pool;
        Pooling {
            kernel: self.kernel.clone(),
            pool_type: if is_scaled_sum { PoolType::Sum } else { self.pool_type },
            global_pool: self.global_pool,
            _cudnn_off: false,
            pooling_convention: self.pooling_convention,
            stride: self.stride.clone(),
            pad: self.pad.clone(),
            p_value: None,
            count_include_pad: None,
            layout: None,
        }
    }
}

impl Operator for PoolingV1 {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ensure!(self.pool_type != PoolType::Lp, "pool_type is 'lp', but must be 'avg', 'max' or 'sum'");
        self.current().configure(ports)
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.require_float(In(0))?;
        self.current().infer(facts)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let (current, [data]) = (self.current(), call.take());
        let mut pooled = current.lower(call)?[0];
        match self.pool_type {
            _ if self.global_pool => {}
            PoolType::Avg => pooled = pooled / self.kernel.iter().map(|&size| size as f64).product::<f64>(),
            PoolType::Max => {
                let Window { size, stride, padding, .. } = current.window()?;
                for axis in (0..size.len()).filter(|&axis| padding[axis] > 0) {
                    let starts = call.positions(&pooled.shape(), axis + 2) * stride[axis] as f64
                        - padding[axis] as f64;
                    let is_inside = starts.greater_equal(0.0)
                        * (starts + size[axis] as f64).less_equal(data.dim(axis + 2) as f64);
                    pooled = is_inside.select(pooled, pooled.maximum(0.0));
                }
            }
            PoolType::Sum | PoolType::Lp => {}
        }
        Ok(values![pooled])
    }
}

/// A root's slope at zero is infinite, so a window of zeros, common after a ReLU, must go around it.
fn root<'b>(sum: Value<'b>, formula: impl FnOnce(Value<'b>) -> Value<'b>) -> Value<'b> {
    let is_nonzero = sum.not_equal(0.0);
    is_nonzero.select(formula(is_nonzero.select(sum, 1.0)), 0.0)
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![OpDef::of::<Pooling>("Pooling", &["data"]), OpDef::of::<PoolingV1>("Pooling_v1", &["data"])]
}
