//! The operators that change an image's colours.

use mxrs_core::prelude::*;

use crate::color::{self, as_pixels, as_real};

type Change = for<'b> fn(Value<'b>, Value<'b>) -> Value<'b>;

fn infer_recolored(facts: &mut Facts<'_>) -> Result<()> {
    facts.all_alike()?;
    facts.set_rank(In(0), 3)?;
    ensure!(
        matches!(facts.dim(In(0), 2), None | Some(1 | 3)),
        "data has shape {}, but its last axis must have 1 or 3 channels",
        facts.shape(In(0))
    );
    Ok(())
}

fn draw<'b>(call: &Call<'b, '_>, distribution: Distribution) -> Value<'b> {
    call.random(distribution, &TensorType::new(DType::F32, [1; 3]))
}

fn between<'b>(call: &Call<'b, '_>, low: f64, high: f64) -> Value<'b> {
    draw(call, Distribution::Uniform) * f64::from(high as f32 - low as f32) + low
}

fn changed<'b>(image: Value<'b>, change: Change, amount: Value<'b>) -> Value<'b> {
    let real = as_real(image);
    as_pixels(change(real, amount.cast(real.dtype())), image.dtype())
}

#[derive(Params)]
struct Factors {
    /// The least amount.
    min_factor: f64,
    /// The greatest amount.
    max_factor: f64,
}

struct RandomChange(Factors, Change);

impl Operator for RandomChange {
    fn configure(&self, _ports: &mut Ports) -> Result<()> {
        let Factors { min_factor, max_factor } = self.0;
        ensure!(
            min_factor >= 0.0 && max_factor >= 0.0,
            "min_factor and max_factor are {min_factor} and {max_factor}, but must not be negative"
        );
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        infer_recolored(facts)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let Self(factors, change) = self;
        Ok(values![changed(call.inputs[0], *change, between(call, factors.min_factor, factors.max_factor))])
    }
}

/// Changes an image's brightness, contrast, saturation and hue by random amounts, in a random order.
#[derive(Params)]
struct ColorJitter {
    /// How far the brightness's factor may be from one.
    brightness: f64,
    /// How far the contrast's factor may be from one.
    contrast: f64,
    /// How far the saturation's factor may be from one.
    saturation: f64,
    /// How far the hue may turn either way, in whole turns.
    hue: f64,
}

impl Operator for ColorJitter {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        infer_recolored(facts)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let all: [(Change, f64, f64); 4] = [
            (color::brightness, 1.0, self.brightness),
            (color::contrast, 1.0, self.contrast),
            (color::saturation, 1.0, self.saturation),
            (color::hue, 0.0, self.hue),
        ];
        let wanted: Vec<_> = all.into_iter().filter(|&(.., spread)| spread > 0.0).collect();
        let amounts: Vec<_> = wanted
            .iter()
            .map(|&(_, neutral, spread)| between(call, neutral - spread, neutral + spread))
            .collect();
        let lots = call.random(Distribution::Uniform, &TensorType::new(DType::F32, [wanted.len().max(1)]));
        let order = lots.arg_sort(0, false, lots.dim(0));
        let mut image = call.inputs[0];
        for turn in 0..wanted.len() {
            let (chosen, before) = (order.slice_axis(0, turn..turn + 1).reshape([1; 3]), image);
            for (index, (&(change, ..), &amount)) in wanted.iter().zip(&amounts).enumerate() {
                image = chosen.equal(index as f64).select(changed(before, change, amount), image);
            }
        }
        Ok(values![image])
    }
}

fn lit<'b>(call: &Call<'b, '_>, amount: impl Fn(usize, DType) -> Value<'b>) -> Values<'b> {
    let real = as_real(call.inputs[0]);
    let amounts = [0, 1, 2].map(|component| amount(component, real.dtype()).reshape([1]));
    values![as_pixels(color::lighting(real, amounts), call.output().dtype)]
}

/// Adds the principal components of ImageNet's colours to an RGB image, as AlexNet's training did.
#[derive(Params)]
struct AdjustLighting {
    /// How much of each of the three.
    alpha: Vec<Scalar>,
}

impl Operator for AdjustLighting {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        ensure!(self.alpha.len() == 3, "alpha has {} entries, but must have 3", self.alpha.len());
        infer_recolored(facts)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        Ok(lit(call, |component, dtype| call.scalar(self.alpha[component], dtype)))
    }
}

/// `adjust_lighting` by normally distributed amounts.
#[derive(Params)]
struct RandomLighting {
    /// Their standard deviation.
    #[param(default = 0.05)]
    alpha_std: f64,
}

impl Operator for RandomLighting {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        infer_recolored(facts)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        Ok(lit(call, |_, dtype| draw(call, Distribution::Normal).cast(dtype) * self.alpha_std))
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    let random = |name, doc, change: Change| {
        OpDef::family(name, &["data"], doc, move |factors| RandomChange(factors, change))
    };
    vec![
        random("_image_random_brightness", "Multiplies an image by a random factor.", color::brightness),
        random(
            "_image_random_contrast",
            "Multiplies an image's distance from its mean grey by a random factor.",
            color::contrast,
        ),
        random(
            "_image_random_saturation",
            "Multiplies each pixel's distance from its grey by a random factor.",
            color::saturation,
        ),
        random("_image_random_hue", "Turns an image's hue by a random number of whole turns.", color::hue),
        OpDef::of::<ColorJitter>("_image_random_color_jitter", &["data"]),
        OpDef::of::<AdjustLighting>("_image_adjust_lighting", &["data"]),
        OpDef::of::<RandomLighting>("_image_random_lighting", &["data"]),
    ]
}
