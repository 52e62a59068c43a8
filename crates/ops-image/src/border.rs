//! `_cvcopyMakeBorder`.

use bytemuck::Pod;
use mxrs_core::prelude::*;
use mxrs_image::{Border, Margins, Size, View, add_border};

use crate::axes::Axes;
use crate::levels::table;

/// An image with margins around it.
#[derive(Params)]
struct MakeBorder {
    /// The rows above it.
    top: usize,
    /// The rows below it.
    bot: usize,
    /// The columns on its left.
    left: usize,
    /// The columns on its right.
    right: usize,
    /// What fills them: 0 for a constant, 1 for the edge, 2 for a reflection with the edge, 3 for the opposite
    /// side, 4 for a reflection without the edge.
    #[param(name = "type", default = 0)]
    kind: i64,
    /// The constant for the first three channels, unless `values` is given.
    #[param(default = 0)]
    value: f64,
    /// The constant for each channel. Those that it lacks are zero.
    #[param(default = "[]")]
    values: Vec<f64>,
}

/// OpenCV's flag that a view's surroundings are not to be read. Here they never are.
const ISOLATED: i64 = 16;

fn border<T>(kind: i64, fill: &[T]) -> Result<Border<'_, T>> {
    Ok(match kind & !ISOLATED {
        0 => Border::Constant(fill),
        1 => Border::Replicate,
        2 => Border::Reflect,
        3 => Border::Wrap,
        4 => Border::Reflect101,
        _ => bail!("type is {kind}, but must be from 0 to 4"),
    })
}

impl MakeBorder {
    fn margins(&self) -> Margins {
        Margins { top: self.top, bottom: self.bot, left: self.left, right: self.right }
    }
}

impl Operator for MakeBorder {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        border::<u8>(self.kind, &[])?;
        let axes = Axes::of_rank(3);
        [In(0), Out(0)].into_iter().try_for_each(|slot| facts.set_rank(slot, 3))?;
        let inner = axes.known_size(facts);
        inner.map(|size| size.samples(1)).transpose()?;
        axes.infer_resized(facts, inner.map(|size| self.margins().around(size)))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [image] = call.take();
        let (axes, dtype) = (Axes::of_rank(3), image.dtype());
        let numbers = if self.values.is_empty() { &[self.value; 3] } else { &self.values[..] };
        let exact = table(call, DType::F64, numbers);
        let fill = match dtype {
            DType::U8 => exact.unary(UnaryOp::Round).clamp(0.0, 255.0),
            _ if dtype.is_float() => exact,
            _ => exact.unary(UnaryOp::Round),
        }
        .cast(dtype);
        let job = Job {
            size: axes.size(&image.shape()),
            channels: image.dim(axes.channel),
            margins: self.margins(),
            kind: self.kind,
        };
        Ok(call.host(&[image, fill], std::slice::from_ref(call.output()), move |host| match dtype.size() {
            1 => job.run::<u8>(host),
            2 => job.run::<u16>(host),
            4 => job.run::<u32>(host),
            _ => job.run::<u64>(host),
        }))
    }
}

struct Job {
    size: Size,
    channels: usize,
    margins: Margins,
    kind: i64,
}

impl Job {
    fn run<Bits: Pod>(&self, host: &mut Host<'_>) -> Result<()> {
        let source = View::new(self.size, self.channels, host.input::<Bits>(0))?;
        let image = add_border(source, self.margins, border(self.kind, host.input(1))?)?;
        host.output(0).copy_from_slice(image.pixels());
        Ok(())
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![OpDef::of::<MakeBorder>("_cvcopyMakeBorder", &["src"])]
}
