//! From images to what a network takes, whose axes are channel, height and width.

use mxrs_core::prelude::*;

use crate::axes::Axes;
use crate::levels::table;

/// Moves the channels of an image, or of each in a batch, before its rows, and divides by 255 in float32.
#[derive(Params)]
struct ToTensor {}

impl Operator for ToTensor {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.set_dtype(Out(0), DType::F32)?;
        let Some(Axes { height, width, channel }) = Axes::infer(facts)? else { return Ok(()) };
        let sources = (0..height).chain([channel, height, width]);
        sources.enumerate().try_for_each(|(to, from)| facts.same_dim((In(0), from), (Out(0), to)))
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [image] = call.take();
        let axes = Axes::of_rank(image.rank());
        Ok(values![image.move_axis(axes.channel, axes.height).cast(DType::F32) / 255.0])
    }
}

/// `(data - mean) / std` for each channel of an image whose channels come first, or of a batch of them.
#[derive(Params)]
struct Normalize {
    /// A mean for each channel, or one for all.
    #[param(default = "[0,0,0,0]")]
    mean: Vec<f64>,
    /// A standard deviation for each channel, or one for all.
    #[param(default = "[1,1,1,1]")]
    std: Vec<f64>,
}

/// The defaults stand for one number.
fn given(numbers: &[f64], default: f64) -> &[f64] {
    if numbers == [default; 4] { &numbers[..1] } else { numbers }
}

impl Normalize {
    fn statistics(&self) -> [&[f64]; 2] {
        [given(&self.mean, 0.0), given(&self.std, 1.0)]
    }
}

impl Operator for Normalize {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.all_alike()?;
        let Some(channels) = Axes::infer(facts)?.and_then(|axes| facts.dim(In(0), axes.height)) else {
            return Ok(());
        };
        for (name, numbers) in ["mean", "std"].into_iter().zip(self.statistics()) {
            ensure!(
                [1, channels].contains(&numbers.len()),
                "{name} has {} entries, but data of shape {} has {channels} channels, which come before its rows",
                numbers.len(),
                facts.shape(In(0))
            );
        }
        Ok(())
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let dtype = if call.output().dtype == DType::F64 { DType::F64 } else { DType::F32 };
        let x = call.inputs[0].cast(dtype);
        let [mean, std] =
            self.statistics().map(|numbers| table(call, dtype, numbers).along(x.rank() - 3, x.rank()));
        Ok(values![((x - mean) / std).cast(call.output().dtype)])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        OpDef::of::<ToTensor>("_image_to_tensor", &["data"]),
        OpDef::of::<Normalize>("_image_normalize", &["data"]),
    ]
}
