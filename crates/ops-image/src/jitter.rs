//! The operators that change an image's colours.

use mxrs_core::prelude::*;

use crate::color::{Change, Level, light};
use crate::levels::working_dtype;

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

fn draws<'b>(call: &Call<'b, '_>, distribution: Distribution, count: usize) -> Value<'b> {
    call.random(distribution, &TensorType::new(DType::F32, [count]))
}

/// What is done to an image, given some numbers.
enum Recipe {
    /// Each change with its least and greatest amount. The numbers are uniform draws: one for each amount, and
    /// then, if there are several changes, one for each place in their order.
    Changes(Vec<(Change, f32, f32)>),
    /// The numbers are the amounts.
    Lighting,
}

impl Recipe {
    fn run<T: Level>(&self, host: &mut Host<'_>, is_grey: bool) {
        let (levels, numbers) = (host.output::<T>(0), host.input::<f32>(1));
        levels.copy_from_slice(host.input(0));
        let Self::Changes(changes) = self else { return light(numbers, levels, is_grey) };
        let (shares, lots) = numbers.split_at(changes.len());
        let mut order: Vec<_> = (0..changes.len()).collect();
        order.sort_by_key(|&index| lots.get(index).map(|lot| lot.to_bits()));
        for index in order {
            let (change, least, greatest) = changes[index];
            change.apply(shares[index] * (greatest - least) + least, levels, is_grey);
        }
    }

    /// As in MXNet, the gradient passes straight through.
    fn lower<'b>(self, call: &Call<'b, '_>, numbers: Value<'b>) -> Values<'b> {
        let [image] = call.take();
        let (working, is_grey) = (working_dtype(image.dtype()), image.dim(2) == 1);
        let run = move |host: &mut Host<'_>| {
            match working {
                DType::U8 => self.run::<u8>(host, is_grey),
                DType::F32 => self.run::<f32>(host, is_grey),
                _ => self.run::<f64>(host, is_grey),
            }
            Ok(())
        };
        let changed =
            call.host(&[image.cast(working), numbers], &[TensorType::new(working, image.shape())], run)[0];
        values![
            changed.cast(image.dtype()).with_gradient(&[image], &[], |backward| values![backward.gradient])
        ]
    }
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
        let Self(Factors { min_factor, max_factor }, change) = *self;
        let recipe = Recipe::Changes(vec![(change, min_factor as f32, max_factor as f32)]);
        Ok(recipe.lower(call, draws(call, Distribution::Uniform, 1)))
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
        let all = [
            (Change::Brightness, 1.0, self.brightness),
            (Change::Contrast, 1.0, self.contrast),
            (Change::Saturation, 1.0, self.saturation),
            (Change::Hue, 0.0, self.hue),
        ];
        let wanted = all.into_iter().filter(|&(.., spread)| spread > 0.0);
        let changes = wanted
            .map(|(change, neutral, spread)| (change, neutral - spread as f32, neutral + spread as f32));
        Ok(Recipe::Changes(changes.collect()).lower(call, draws(call, Distribution::Uniform, 2 * all.len())))
    }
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
        let amounts: Vec<_> =
            self.alpha.iter().map(|&alpha| call.scalar(alpha, DType::F32).reshape([1])).collect();
        Ok(Recipe::Lighting.lower(call, Value::concat(&amounts, 0)))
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
        Ok(Recipe::Lighting.lower(call, draws(call, Distribution::Normal, 3) * self.alpha_std))
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    let random = |name, doc, change: Change| {
        OpDef::family(name, &["data"], doc, move |factors| RandomChange(factors, change))
    };
    vec![
        random("_image_random_brightness", "Multiplies an image by a random factor.", Change::Brightness),
        random(
            "_image_random_contrast",
            "Multiplies an image's distance from its mean grey by a random factor.",
            Change::Contrast,
        ),
        random(
            "_image_random_saturation",
            "Multiplies each pixel's distance from its grey by a random factor.",
            Change::Saturation,
        ),
        random("_image_random_hue", "Turns an image's hue by a random number of whole turns.", Change::Hue),
        OpDef::of::<ColorJitter>("_image_random_color_jitter", &["data"]),
        OpDef::of::<AdjustLighting>("_image_adjust_lighting", &["data"]),
        OpDef::of::<RandomLighting>("_image_random_lighting", &["data"]),
    ]
}
