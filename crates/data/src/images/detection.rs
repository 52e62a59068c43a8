//! `det_aug_default`: the augmenter that moves boxes with the image.

use mxrs_core::{Choice, Params, Result, bail, ensure, read_params};
use mxrs_image::{Margins, Rect, Size};

use super::boxes::{Boxes, Region};
use super::canvas::{Augmenter, Canvas, Method, Output, fill, shorter_edge};
use super::color;
use crate::Attrs;
use crate::random::Random;

/// Padding by a smaller factor is not worth the copy.
const LEAST_PAD_SCALE: f32 = 1.05;
const MOST_SAMPLERS: usize = 1024;

#[derive(Params)]
pub(super) struct DetectionAugmentation {
    /// First resize the image so that its shorter edge has this length; -1 leaves it.
    #[param(default = -1)]
    resize: i64,
    /// The probability of cropping. The crop comes from a random sampler, and each tuple below has an item
    /// for each sampler, or one for all.
    #[param(default = 0)]
    rand_crop_prob: f64,
    /// The smallest square root of the fraction of the area that is kept.
    #[param(default = "(0,)")]
    min_crop_scales: Vec<f64>,
    /// The largest square root of the fraction of the area that is kept.
    #[param(default = "(1,)")]
    max_crop_scales: Vec<f64>,
    /// The smallest aspect ratio of the crop.
    #[param(default = "(1,)")]
    min_crop_aspect_ratios: Vec<f64>,
    /// The largest aspect ratio of the crop.
    #[param(default = "(1,)")]
    max_crop_aspect_ratios: Vec<f64>,
    /// The smallest intersection over union. Some box must meet this limit and the next five.
    #[param(default = "(0,)")]
    min_crop_overlaps: Vec<f64>,
    /// The largest intersection over union.
    #[param(default = "(1,)")]
    max_crop_overlaps: Vec<f64>,
    /// The smallest fraction of the crop that the box covers.
    #[param(default = "(0,)")]
    min_crop_sample_coverages: Vec<f64>,
    /// The largest fraction of the crop that the box covers.
    #[param(default = "(1,)")]
    max_crop_sample_coverages: Vec<f64>,
    /// The smallest fraction of the box that the crop keeps.
    #[param(default = "(0,)")]
    min_crop_object_coverages: Vec<f64>,
    /// The largest fraction of the box that the crop keeps.
    #[param(default = "(1,)")]
    max_crop_object_coverages: Vec<f64>,
    /// The number of samplers.
    #[param(default = 1)]
    num_crop_sampler: usize,
    /// Which boxes a crop keeps: those whose centre it holds, or those that it overlaps enough.
    #[param(default = "center")]
    crop_emit_mode: Keeping,
    /// The fraction of a box that is enough.
    #[param(default = 0.3)]
    emit_overlap_thresh: f64,
    /// How many crops a sampler tries before the next one takes over.
    #[param(default = "(25,)")]
    max_crop_trials: Vec<usize>,
    /// The probability of padding.
    #[param(default = 0)]
    rand_pad_prob: f64,
    /// The largest factor by which padding lengthens the edges.
    #[param(default = 1)]
    max_pad_scale: f64,
    /// The largest shift of the hue, which runs to 180.
    #[param(default = 0)]
    max_random_hue: i64,
    /// The probability of shifting the hue.
    #[param(default = 0)]
    random_hue_prob: f64,
    /// The largest shift of the saturation, which runs to 255.
    #[param(default = 0)]
    max_random_saturation: i64,
    /// The probability of shifting the saturation.
    #[param(default = 0)]
    random_saturation_prob: f64,
    /// The largest shift of the lightness, which runs to 255.
    #[param(default = 0)]
    max_random_illumination: i64,
    /// The probability of shifting the lightness.
    #[param(default = 0)]
    random_illumination_prob: f64,
    /// The most that a factor on all levels differs from 1.
    #[param(default = 0)]
    max_random_contrast: f64,
    /// The probability of applying that factor.
    #[param(default = 0)]
    random_contrast_prob: f64,
    /// The probability of mirroring.
    #[param(default = 0)]
    rand_mirror_prob: f64,
    /// The level of the pixels that padding adds.
    #[param(default = 127)]
    fill_value: i64,
    /// 0 nearest, 1 linear, 2 cubic, 3 area, 4 Lanczos, 9 whichever suits the sizes, 10 a random one.
    #[param(default = 1)]
    inter_method: i64,
    /// (channels, height, width), with 1, 3 or 4 channels.
    data_shape: Vec<usize>,
    /// 'force' stretches the image to data_shape. 'fit' keeps its aspect ratio, and fills the rest with
    /// black. 'shrink' does so too, but never enlarges.
    #[param(default = "force")]
    resize_mode: Fitting,
}

#[derive(Choice, Clone, Copy)]
enum Keeping {
    Center,
    Overlap,
}

#[derive(Choice, Clone, Copy)]
enum Fitting {
    Force,
    Shrink,
    Fit,
}

/// Each pair is the least and the most.
struct Sampler {
    scale: [f32; 2],
    aspect_ratio: [f32; 2],
    /// For the shared area over the union, over the crop, and over the box.
    overlaps: [[f32; 2]; 3],
    tries: usize,
}

struct Detection {
    given: DetectionAugmentation,
    samplers: Vec<Sampler>,
    edge: Option<usize>,
    method: Method,
    output: Size,
}

pub(super) fn augmenter(attrs: &Attrs) -> Result<Box<dyn Augmenter>> {
    let given: DetectionAugmentation = read_params(attrs)?;
    ensure!(given.num_crop_sampler <= MOST_SAMPLERS, "num_crop_sampler must be at most {MOST_SAMPLERS}");
    ensure!(given.emit_overlap_thresh >= 0.0, "emit_overlap_thresh must not be negative");
    Ok(Box::new(Detection {
        samplers: (0..given.num_crop_sampler).map(|number| given.sampler(number)).collect::<Result<_>>()?,
        edge: shorter_edge(given.resize)?,
        method: Method::new(given.inter_method)?,
        output: Output::new(&given.data_shape)?.size,
        given,
    }))
}

impl DetectionAugmentation {
    fn item<T: Copy>(&self, name: &str, items: &[T], number: usize) -> Result<T> {
        match items.len() {
            1 => Ok(items[0]),
            count if count == self.num_crop_sampler => Ok(items[number]),
            count => bail!("{name} has {count} items, but num_crop_sampler is {}", self.num_crop_sampler),
        }
    }

    fn sampler(&self, number: usize) -> Result<Sampler> {
        let range = |name: &str, least: &[f64], most: &[f64]| {
            let least = self.item(&format!("min_crop_{name}"), least, number)?;
            let most = self.item(&format!("max_crop_{name}"), most, number)?;
            ensure!(
                (0.0..=most).contains(&least),
                "min_crop_{name} has {least}, but must be from 0 to {most}"
            );
            Ok([least as f32, most as f32])
        };
        let scale = range("scales", &self.min_crop_scales, &self.max_crop_scales)?;
        ensure!(scale[1] <= 1.0, "max_crop_scales has {}, but must be at most 1", scale[1]);
        Ok(Sampler {
            scale,
            aspect_ratio: range("aspect_ratios", &self.min_crop_aspect_ratios, &self.max_crop_aspect_ratios)?,
            overlaps: [
                range("overlaps", &self.min_crop_overlaps, &self.max_crop_overlaps)?,
                range("sample_coverages", &self.min_crop_sample_coverages, &self.max_crop_sample_coverages)?,
                range("object_coverages", &self.min_crop_object_coverages, &self.max_crop_object_coverages)?,
            ],
            tries: self.item("max_crop_trials", &self.max_crop_trials, number)?,
        })
    }
}

impl Sampler {
    fn draw(&self, image: Size, random: &mut Random) -> Region {
        let scale = random.between(self.scale[0], self.scale[1]).max(f32::EPSILON);
        let [least, most] = self.aspect_ratio.map(|ratio| ratio * image.height as f32 / image.width as f32);
        let stretch = random.between(least.max(scale * scale), most.min(1.0 / (scale * scale))).sqrt();
        let (width, height) = ((scale * stretch).min(1.0), (scale / stretch).min(1.0));
        Region { x: random.between(0.0, 1.0 - width), y: random.between(0.0, 1.0 - height), width, height }
    }

    fn allows(&self, crop: Region, object: Region) -> bool {
        let shared = crop.shared_area(object);
        // Rounding may put a fraction just above 1.
        let fractions = [crop.area() + object.area() - shared, crop.area(), object.area()]
            .map(|whole| (shared / whole).min(1.0));
        fractions.iter().zip(self.overlaps).all(|(fraction, [least, most])| (least..=most).contains(fraction))
    }
}

fn happens(probability: f64, random: &mut Random) -> bool {
    probability > 0.0 && f64::from(random.fraction()) <= probability
}

impl Augmenter for Detection {
    fn apply(&self, canvas: &mut Canvas, labels: &mut Vec<f32>, random: &mut Random) -> Result<()> {
        let mut boxes = Boxes::parse(labels)?;
        if let Some(edge) = self.edge {
            canvas.resize_shorter_edge(edge, self.method, random)?;
        }
        self.change_colors(canvas, random)?;
        if happens(self.given.rand_mirror_prob, random) {
            canvas.image_mut()?.mirror();
            boxes.mirror();
        }
        if happens(self.given.rand_pad_prob, random) {
            self.pad(canvas, &mut boxes, random)?;
        }
        if happens(self.given.rand_crop_prob, random) {
            self.crop(canvas, &mut boxes, random)?;
        }
        *labels = boxes.into_label();
        canvas.resize_by(self.fitted(canvas.size()), self.method, random)
    }
}

impl Detection {
    fn change_colors(&self, canvas: &mut Canvas, random: &mut Random) -> Result<()> {
        let given = &self.given;
        let [hue, saturation, lightness, contrast] = [
            (given.random_hue_prob, given.max_random_hue as f32),
            (given.random_saturation_prob, given.max_random_saturation as f32),
            (given.random_illumination_prob, given.max_random_illumination as f32),
            (given.random_contrast_prob, given.max_random_contrast as f32),
        ]
        .map(
            |(probability, reach)| if happens(probability, random) { random.around_zero(reach) } else { 0.0 },
        );
        let shifts = [hue, saturation, lightness].map(|shift| shift as i32);
        if shifts != [0; 3] {
            color::shift_hsl(canvas.image_mut()?, shifts[0], shifts[1], shifts[2]);
        }
        if contrast != 0.0 {
            color::scale_brightness(canvas.image_mut()?, 1.0 + contrast);
        }
        Ok(())
    }

    fn pad(&self, canvas: &mut Canvas, boxes: &mut Boxes, random: &mut Random) -> Result<()> {
        let scale = random.between(1.0, self.given.max_pad_scale as f32);
        if scale < LEAST_PAD_SCALE {
            return Ok(());
        }
        let (extra, Size { width, height }) = (scale - 1.0, canvas.size());
        let (x, y) = (random.between(0.0, extra), random.between(0.0, extra));
        boxes.reframe(Region { x: -x, y: -y, width: scale, height: scale });
        let [left, right] = [x, extra - x].map(|fraction| (fraction * width as f32) as u32 as usize);
        let [top, bottom] = [y, extra - y].map(|fraction| (fraction * height as f32) as u32 as usize);
        canvas.pad(Margins { top, bottom, left, right }, &fill(self.given.fill_value))
    }

    /// Leaves the image whole if no sampler finds a crop that keeps a box.
    fn crop(&self, canvas: &mut Canvas, boxes: &mut Boxes, random: &mut Random) -> Result<()> {
        let keeps = |crop: Region, object: Region| match self.given.crop_emit_mode {
            Keeping::Center => crop.holds_centre_of(object),
            Keeping::Overlap => {
                crop.shared_area(object) / object.area() > self.given.emit_overlap_thresh as f32
            }
        };
        let (image, mut samplers) = (canvas.size(), self.samplers.iter().collect::<Vec<_>>());
        random.shuffle(&mut samplers);
        let mut tries = samplers.into_iter().flat_map(|sampler| std::iter::repeat_n(sampler, sampler.tries));
        let found = tries.find_map(|sampler| {
            let crop = sampler.draw(image, random);
            let is_good = boxes.regions().any(|object| sampler.allows(crop, object))
                && boxes.regions().any(|object| keeps(crop, object));
            (is_good || boxes.regions().len() == 0).then_some(crop)
        });
        let Some(crop) = found else { return Ok(()) };
        boxes.retain(|object| keeps(crop, object));
        boxes.reframe(crop);
        let pixels = |start: f32, length: f32, whole: usize| {
            let start = ((start * whole as f32) as usize).min(whole - 1);
            (start, ((length * whole as f32) as usize).clamp(1, whole - start))
        };
        let (x, width) = pixels(crop.x, crop.width, image.width);
        let (y, height) = pixels(crop.y, crop.height, image.height);
        canvas.crop(Rect { x, y, width, height })
    }

    fn fitted(&self, image: Size) -> Size {
        let output = self.output;
        let ratio =
            (output.height as f32 / image.height as f32).min(output.width as f32 / image.width as f32);
        let scaled = |length: usize, most: usize| ((ratio * length as f32) as usize).clamp(1, most);
        match self.given.resize_mode {
            Fitting::Force => output,
            Fitting::Shrink if ratio >= 1.0 => image,
            _ => {
                Size { width: scaled(image.width, output.width), height: scaled(image.height, output.height) }
            }
        }
    }
}
