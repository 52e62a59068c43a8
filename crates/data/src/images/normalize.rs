//! The last step: one pass that splits the channels, normalises, mirrors, and writes into the batch.

use mxrs_core::{DType, Params};
use mxrs_image::View;

use crate::batch::Dense;
use crate::random::Random;

/// Values are gathered in the first-level cache, about this many at a time.
const TILE: usize = 4096;

#[derive(Params)]
pub(super) struct Normalization {
    /// Mirror every image, left to right.
    #[param(default = false)]
    mirror: bool,
    /// Mirror half the images.
    #[param(default = false)]
    rand_mirror: bool,
    #[param(flatten)]
    means: Means,
    /// What red, or grey, is divided by.
    #[param(default = 1)]
    std_r: f64,
    /// What green is divided by.
    #[param(default = 1)]
    std_g: f64,
    /// What blue is divided by.
    #[param(default = 1)]
    std_b: f64,
    /// What alpha is divided by.
    #[param(default = 1)]
    std_a: f64,
    /// A factor on the result.
    #[param(default = 1)]
    scale: f64,
    /// After subtracting the mean, multiply by a factor that differs from 1 by up to this.
    #[param(default = 0)]
    max_random_contrast: f64,
    /// After that, add or subtract up to this.
    #[param(default = 0)]
    max_random_illumination: f64,
}

#[derive(Params)]
pub(super) struct DetectionNormalization {
    #[param(flatten)]
    means: Means,
    /// If positive, what red, or grey, is divided by.
    #[param(default = 0)]
    std_r: f64,
    /// If positive, what green is divided by.
    #[param(default = 0)]
    std_g: f64,
    /// If positive, what blue is divided by.
    #[param(default = 0)]
    std_b: f64,
    /// If positive, what alpha is divided by.
    #[param(default = 0)]
    std_a: f64,
    /// A factor on the result.
    #[param(default = 1)]
    scale: f64,
}

#[derive(Params)]
struct Means {
    /// A file with an image to subtract. If there is no such file, the mean of the data is saved there first.
    #[param(default = "")]
    mean_img: String,
    /// What is subtracted from red, or from grey.
    #[param(default = 0)]
    mean_r: f64,
    /// What is subtracted from green.
    #[param(default = 0)]
    mean_g: f64,
    /// What is subtracted from blue.
    #[param(default = 0)]
    mean_b: f64,
    /// What is subtracted from alpha.
    #[param(default = 0)]
    mean_a: f64,
}

impl Means {
    fn of_channels(&self) -> [f32; 4] {
        [self.mean_r, self.mean_g, self.mean_b, self.mean_a].map(|mean| mean as f32)
    }
}

pub(super) struct Normalizer {
    mirror: bool,
    rand_mirror: bool,
    means: [f32; 4],
    mean_file: String,
    /// Takes the place of `means`. It has the layout of an image in the batch.
    mean_image: Option<Vec<f32>>,
    rounds_means: bool,
    deviations: [f32; 4],
    scale: f32,
    contrast: f32,
    illumination: f32,
}

impl Normalizer {
    pub const PLAIN: Self = Self {
        mirror: false,
        rand_mirror: false,
        means: [0.0; 4],
        mean_file: String::new(),
        mean_image: None,
        rounds_means: false,
        deviations: [1.0; 4],
        scale: 1.0,
        contrast: 0.0,
        illumination: 0.0,
    };

    pub fn for_classification(given: Normalization, dtype: DType) -> Self {
        let mirroring = Self { mirror: given.mirror, rand_mirror: given.rand_mirror, ..Self::PLAIN };
        let (means, mean_file) = (given.means.of_channels(), given.means.mean_img);
        match dtype {
            DType::U8 => mirroring,
            DType::I8 => Self { means: means.map(f32::round), mean_file, rounds_means: true, ..mirroring },
            _ => Self {
                means,
                mean_file,
                deviations: [given.std_r, given.std_g, given.std_b, given.std_a].map(|std| std as f32),
                scale: given.scale as f32,
                contrast: given.max_random_contrast as f32,
                illumination: given.max_random_illumination as f32,
                ..mirroring
            },
        }
    }

    /// Here the channels' means, if any is positive, take the place of the file.
    pub fn for_detection(given: DetectionNormalization) -> Self {
        let deviations = [given.std_r, given.std_g, given.std_b, given.std_a];
        let deviations = deviations.map(|std| if std > 0.0 { std as f32 } else { 1.0 });
        let scaling = Self { deviations, scale: given.scale as f32, ..Self::PLAIN };
        match given.means.of_channels() {
            means if means.iter().any(|&mean| mean > 0.0) => Self { means, ..scaling },
            _ => Self { mean_file: given.means.mean_img, ..scaling },
        }
    }

    pub fn mean_file(&self) -> Option<&str> {
        Some(self.mean_file.as_str()).filter(|path| !path.is_empty())
    }

    pub fn set_mean_image(&mut self, mut image: Vec<f32>) {
        if self.rounds_means {
            image.iter_mut().for_each(|mean| *mean = mean.round());
        }
        self.mean_image = Some(image);
    }

    /// The image must have the shape of a row of the batch.
    pub fn write(&self, image: View<'_>, random: &mut Random, batch: &Dense, row: usize) {
        let is_mirrored = (self.rand_mirror && random.coin()) || self.mirror;
        let (mut contrast, mut illumination) = (1.0, 0.0);
        if self.contrast != 0.0 || self.illumination != 0.0 {
            contrast += random.around_zero(self.contrast);
            illumination = random.around_zero(self.illumination);
        }
        let (width, height, channels) = (image.width(), image.height(), image.channels());
        let lines = TILE.div_ceil(width).min(height);
        let mut tile = vec![0.0; lines * width];
        for top in (0..height).step_by(lines) {
            let tile = &mut tile[..lines.min(height - top) * width];
            for channel in 0..channels {
                let [factor, offset] =
                    [contrast, illumination].map(|term| term * self.scale / self.deviations[channel]);
                let start = (channel * height + top) * width;
                for (y, line) in tile.chunks_exact_mut(width).enumerate() {
                    take_channel(image.row(top + y), channels, channel, line);
                    if let Some(means) = &self.mean_image {
                        let pairs = line.iter_mut().zip(&means[start + y * width..]);
                        pairs.for_each(|(value, mean)| *value = (*value - mean) * factor + offset);
                    } else {
                        let mean = self.means[channel];
                        line.iter_mut().for_each(|value| *value = (*value - mean) * factor + offset);
                    }
                    if is_mirrored {
                        line.reverse();
                    }
                }
                batch.write_floats(row * channels * height * width + start, tile);
            }
        }
    }
}

fn take_channel(pixels: &[u8], channels: usize, channel: usize, line: &mut [f32]) {
    fn strided<const STEP: usize>(pixels: &[u8], channel: usize, line: &mut [f32]) {
        assert!(channel < STEP);
        let pairs = line.iter_mut().zip(pixels.as_chunks::<STEP>().0);
        pairs.for_each(|(value, pixel)| *value = f32::from(pixel[channel]));
    }
    match channels {
        1 => strided::<1>(pixels, channel, line),
        3 => strided::<3>(pixels, channel, line),
        _ => strided::<4>(pixels, channel, line),
    }
}
