//! The correlation layer of FlowNet.

use mxrs_core::prelude::*;

use crate::image::{
    HEIGHT, WIDTH, dims, lengths, one_float_dtype, set_hidden_outputs, size, with_unused_outputs,
};

/// Each displacement adds instructions to the program.
const MOST_STEPS: usize = 64;

/// Compares each patch of data1 with the patches around the same place in data2. The output has a channel for
/// each displacement, which holds the mean over a patch's pixels and channels.
#[derive(Params)]
struct Correlation {
    /// The odd height and width of a patch.
    #[param(default = 1)]
    kernel_size: usize,
    /// The furthest displacement, on each axis.
    #[param(default = 1)]
    max_displacement: usize,
    /// The distance between neighbouring patches of data1.
    #[param(default = 1)]
    stride1: usize,
    /// The distance between neighbouring displacements.
    #[param(default = 1)]
    stride2: usize,
    /// The zeros added on every side.
    #[param(default = 0)]
    pad_size: usize,
    /// Compare by products, and not by absolute differences.
    #[param(default = true)]
    is_multiply: bool,
}

impl Correlation {
    /// How many displacements there are in each direction.
    fn steps(&self) -> usize {
        self.max_displacement / self.stride2
    }

    fn patches(&self, padded: usize) -> Result<usize> {
        let needed = 2 * self.max_displacement + self.kernel_size;
        ensure!(
            needed <= padded,
            "the displaced patches cover {needed} positions, but the padded input has {padded}"
        );
        Ok((padded - needed) / self.stride1 + 1)
    }

    fn padded<'b>(&self, images: Value<'b>) -> Value<'b> {
        let ([batch, channels, height, width], pad) = (lengths(images), self.pad_size);
        let larger = TensorType::new(images.dtype(), [batch, channels, height + 2 * pad, width + 2 * pad]);
        let inside = [0..batch, 0..channels, pad..pad + height, pad..pad + width].map(Span::from);
        images.builder().full(0, &larger).overwrite(&inside, images)
    }

    fn compare<'b>(&self, first: Value<'b>, second: Value<'b>) -> Value<'b> {
        // Unlike `abs`, this has MXNet's gradient where the two are equal.
        if self.is_multiply {
            first * second
        } else {
            first.less(second).select(second - first, first - second)
        }
    }
}

impl Operator for Correlation {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        set_hidden_outputs(ports, &["tmp1", "tmp2"]);
        let kernel = size("kernel_size", self.kernel_size, 1)?;
        ensure!(kernel % 2 == 1, "kernel_size is {kernel}, but must be odd");
        size("max_displacement", self.max_displacement, 0)?;
        size("stride1", self.stride1, 1)?;
        size("stride2", self.stride2, 1)?;
        size("pad_size", self.pad_size, 0)?;
        let steps = self.steps();
        ensure!(
            steps <= MOST_STEPS,
            "max_displacement / stride2 is {steps}, but may be at most {MOST_STEPS}"
        );
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        one_float_dtype(facts)?;
        facts.same_shape(facts.inputs())?;
        let [batch, channels, height, width] = dims(facts, In(0))?;
        let [height, width] = [height, width].map(|length| length.map(|length| length + 2 * self.pad_size));
        let [rows, columns] =
            [height, width].map(|padded| padded.map(|padded| self.patches(padded)).transpose());
        facts.set_shape(Out(0), [batch, Some((2 * self.steps() + 1).pow(2)), rows?, columns?])?;
        facts.outputs().skip(1).try_for_each(|slot| facts.set_shape(slot, [batch, height, width, channels]))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [first, second] = call.take().map(|images| self.padded(images.widen()));
        let (kernel, reach, steps) = (self.kernel_size, self.max_displacement, self.steps());
        // Patches of one pixel need no pooling, so the pixels between them are skipped at once.
        let step = if kernel == 1 { self.stride1 } else { 1 };
        let window = |images: Value<'b>, row, column| {
            let span = |axis, start| Span {
                start,
                length: (images.dim(axis) - 2 * reach).div_ceil(step),
                step: step as isize,
            };
            images.slice_axis(HEIGHT, span(HEIGHT, row)).slice_axis(WIDTH, span(WIDTH, column))
        };
        let centre = window(first, reach, reach);
        let starts = || (reach - steps * self.stride2..=2 * reach).step_by(self.stride2);
        let displaced = starts().flat_map(|row| starts().map(move |column| (row, column)));
        let planes =
            displaced.map(|(row, column)| self.compare(centre, window(second, row, column)).sum(&[1]));
        let mut sums = Value::concat(&planes.collect::<Vec<_>>(), 1);
        if kernel > 1 {
            let [size, stride, dilation, padding] =
                [kernel, self.stride1, 1, 0].map(|n| PerAxis::from_elem(n, 2));
            let pool = Pool { role: PoolRole::Sum, window: Window { size, stride, dilation, padding } };
            sums = sums.pool(None, pool, call.output().shape.clone());
        }
        Ok(with_unused_outputs(call, sums / (kernel * kernel * first.dim(1)) as f64))
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![OpDef::of::<Correlation>("Correlation", &["data1", "data2"])]
}
