//! Images as matrices with a column for each position of a sliding window.

use mxrs_core::Builder;
use mxrs_core::prelude::*;

use crate::spatial::{slack, window, zero_padded};

#[derive(Params)]
struct Sliding {
    /// The window's length on each spatial axis.
    kernel: Vec<usize>,
    /// The distance between neighbouring windows; 1 by default.
    #[param(default = "()")]
    stride: Vec<usize>,
    /// The distance between a window's taps; 1 by default.
    #[param(default = "()")]
    dilate: Vec<usize>,
    /// The zeros added at both ends; none by default.
    #[param(default = "()")]
    pad: Vec<usize>,
}

fn product(lengths: &[usize]) -> usize {
    lengths.iter().copied().fold(1, usize::saturating_mul)
}

impl Sliding {
    fn window(&self) -> Result<Window> {
        window(&self.kernel, &self.stride, &self.dilate, &self.pad)
    }

    /// How many windows fit along each spatial axis.
    fn counts(&self, image: &[usize]) -> Result<Vec<usize>> {
        let window = self.window()?;
        let count = |axis: usize| Ok(slack(&window, axis, image[axis])? / window.stride[axis] + 1);
        (0..image.len()).map(count).collect()
    }

    /// For each tap of each window, its place in the flattened image after one leading zero, which stands for
    /// all the padding.
    fn places<'b>(&self, builder: &'b Builder, image: &[usize]) -> Result<Value<'b>> {
        let (window, rank) = (self.window()?, image.len());
        let grid: Shape = self.kernel.iter().copied().chain(self.counts(image)?).collect();
        let (mut place, mut is_inside) = (builder.constant(0, DType::I64), builder.constant(1, DType::I64));
        for (axis, &length) in image.iter().enumerate() {
            let [tap, start] = [axis, rank + axis].map(|axis| builder.positions(&grid, axis));
            let position = start * window.stride[axis] as f64 + tap * window.dilation[axis] as f64
                - window.padding[axis] as f64;
            is_inside = is_inside * position.greater_equal(0.0) * position.less(length as f64);
            place = place * length as f64 + position;
        }
        Ok(is_inside.select(place + 1.0, 0.0).along(2, 3))
    }
}

/// Copies each window of images with one, two or three spatial axes into a column.
///
/// The output has shape (batch, channels * taps, windows).
#[derive(Params)]
struct ImageToColumns {
    #[param(flatten)]
    sliding: Sliding,
}

impl Operator for ImageToColumns {
    fn configure(&self, _ports: &mut Ports) -> Result<()> {
        self.sliding.window().map(drop)
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        facts.set_rank(In(0), self.sliding.kernel.len() + 2)?;
        let dims = facts.dims(In(0)).unwrap_or_default();
        let rows = dims[1].map(|channels| channels.saturating_mul(product(&self.sliding.kernel)));
        let image: Option<Vec<usize>> = dims[2..].iter().copied().collect();
        let counts = image.map(|image| self.sliding.counts(&image)).transpose()?;
        facts.set_shape(Out(0), [dims[0], rows, counts.as_deref().map(product)])
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let ([x], shape) = (call.take(), call.inputs[0].shape());
        let lines = zero_padded(x.widen().reshape([shape[0], shape[1], product(&shape[2..])]), 2, 1, 0);
        let columns = lines.gather(2, self.sliding.places(call, &shape[2..])?);
        Ok(values![columns.cast(x.dtype()).reshape(call.output().shape.clone())])
    }
}

/// Adds each column onto its window of an image: the transpose of `im2col`.
#[derive(Params)]
struct ColumnsToImage {
    /// The image's spatial shape.
    output_size: Vec<usize>,
    #[param(flatten)]
    sliding: Sliding,
}

impl Operator for ColumnsToImage {
    fn configure(&self, _ports: &mut Ports) -> Result<()> {
        let (size, rank) = (&self.output_size, self.sliding.kernel.len());
        ensure!(size.len() == rank, "output_size is {size:?}, but kernel has {rank} entries");
        self.sliding.counts(size).map(drop)
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        facts.set_shape(In(0), [None, None, Some(product(&self.sliding.counts(&self.output_size)?))])?;
        let (rows, taps) = (facts.dim(In(0), 1), product(&self.sliding.kernel));
        if let Some(rows) = rows {
            ensure!(rows % taps == 0, "the data has {rows} rows, but must have a multiple of {taps} taps");
        }
        let leading = [facts.dim(In(0), 0), rows.map(|rows| rows / taps)];
        facts.set_shape(
            Out(0),
            leading.into_iter().chain(self.output_size.iter().copied().map(Some)).collect::<Dims>(),
        )
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let ([x], TensorType { dtype, shape }) = (call.take().map(Value::widen), call.output());
        let (places, pixels) = (self.sliding.places(call, &self.output_size)?, product(&self.output_size));
        let zeros = call.full(0, &TensorType::new(x.dtype(), [shape[0], shape[1], 1 + pixels]));
        let sums = zeros.scatter(2, places, x.reshape([shape[0], shape[1], places.dim(2)]), true);
        Ok(values![sums.slice_axis(2, 1..1 + pixels).cast(*dtype).reshape(shape.clone())])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![OpDef::of::<ImageToColumns>("im2col", &["data"]), OpDef::of::<ColumnsToImage>("col2im", &["data"])]
}
