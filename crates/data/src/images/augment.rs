//! `aug_default`: the augmenter for classification.
//!
//! Random numbers are drawn in the original's order, even where a range has no width, so that `seed_aug`
//! gives the same images.

use mxrs_core::{Params, Result, ensure, read_params};
use mxrs_image::{Margins, Rect, Size, warp_affine};

use super::canvas::{Augmenter, Canvas, Method, Output, fill, shorter_edge};
use super::color;
use crate::Attrs;
use crate::random::Random;

const NO_SIZE_LIMIT: f64 = 1e10;
const RESIZED_CROP_TRIES: usize = 10;

#[derive(Params)]
pub(super) struct Augmentation {
    /// First resize the image so that its shorter edge has this length; -1 leaves it.
    #[param(default = -1)]
    resize: i64,
    /// Crop at a random place, and not in the centre.
    #[param(default = false)]
    rand_crop: bool,
    /// Crop a region of random area and aspect ratio, and resize it to data_shape.
    #[param(default = false)]
    random_resized_crop: bool,
    /// Rotate by up to this many degrees, either way.
    #[param(default = 0)]
    max_rotate_angle: i64,
    /// The largest aspect ratio. Without min_aspect_ratio, the most that the ratio differs from 1.
    #[param(default = 0)]
    max_aspect_ratio: f64,
    /// The smallest aspect ratio.
    min_aspect_ratio: Option<f64>,
    /// Shear sideways by up to this factor, either way.
    #[param(default = 0)]
    max_shear_ratio: f64,
    /// The largest edge of a square that is cropped and then resized to data_shape.
    #[param(default = -1)]
    max_crop_size: i64,
    /// The smallest edge of that square.
    #[param(default = -1)]
    min_crop_size: i64,
    /// The largest factor that the image is scaled by.
    #[param(default = 1)]
    max_random_scale: f64,
    /// The smallest factor that the image is scaled by.
    #[param(default = 1)]
    min_random_scale: f64,
    /// The largest fraction of the area that random_resized_crop keeps.
    #[param(default = 1)]
    max_random_area: f64,
    /// The smallest fraction of the area that random_resized_crop keeps.
    #[param(default = 1)]
    min_random_area: f64,
    /// After scaling and rotating, cut edges down to this length.
    #[param(default = "1e+10")]
    max_img_size: f64,
    /// After scaling and rotating, pad edges up to this length.
    #[param(default = 0)]
    min_img_size: f64,
    /// Scale the brightness by a factor that differs from 1 by up to this.
    #[param(default = 0)]
    brightness: f64,
    /// Scale the contrast by a factor that differs from 1 by up to this.
    #[param(default = 0)]
    contrast: f64,
    /// Scale the saturation by a factor that differs from 1 by up to this.
    #[param(default = 0)]
    saturation: f64,
    /// The standard deviation of noise along the principal components of ImageNet's colours.
    #[param(default = 0)]
    pca_noise: f64,
    /// Shift the hue, which runs to 180, by up to this.
    #[param(default = 0)]
    random_h: i64,
    /// Shift the saturation, which runs to 255, by up to this.
    #[param(default = 0)]
    random_s: i64,
    /// Shift the lightness, which runs to 255, by up to this.
    #[param(default = 0)]
    random_l: i64,
    /// If positive, rotate by just this many degrees.
    #[param(default = -1)]
    rotate: i64,
    /// The level of the pixels that padding and warping add.
    #[param(default = 255)]
    fill_value: i64,
    /// (channels, height, width), with 1, 3 or 4 channels.
    data_shape: Vec<usize>,
    /// 0 nearest, 1 linear, 2 cubic, 3 area, 4 Lanczos, 9 whichever suits the sizes, 10 a random one.
    #[param(default = 1)]
    inter_method: i64,
    /// Add this many pixels on each side before cropping.
    #[param(default = 0)]
    pad: i64,
}

/// The original takes this without listing it.
#[derive(Params)]
struct Unlisted {
    /// Rotate by one of these angles.
    #[param(default = "()")]
    rotate_list: Vec<i64>,
}

struct Classification {
    given: Augmentation,
    angles: Vec<i64>,
    edge: Option<usize>,
    aspect_ratios: [f32; 2],
    method: Method,
    output: Size,
}

pub(super) fn augmenter(attrs: &Attrs) -> Result<Box<dyn Augmenter>> {
    let given: Augmentation = read_params(attrs)?;
    let most = given.max_aspect_ratio as f32;
    let aspect_ratios = given.min_aspect_ratio.map_or([1.0 - most, 1.0 + most], |least| [least as f32, most]);
    let crop_sizes = [given.min_crop_size, given.max_crop_size];
    if given.random_resized_crop {
        let scales = [given.min_random_scale, given.max_random_scale];
        ensure!(
            scales == [1.0; 2] && crop_sizes == [-1; 2] && !given.rand_crop,
            "random_resized_crop cannot be combined with rand_crop, min_random_scale, max_random_scale, \
             min_crop_size or max_crop_size"
        );
        ensure!(
            0.0 < aspect_ratios[0] && aspect_ratios[0] <= aspect_ratios[1],
            "min_aspect_ratio and max_aspect_ratio give {aspect_ratios:?}, which is no range of positive ratios"
        );
        ensure!(given.min_random_area <= given.max_random_area, "min_random_area exceeds max_random_area");
    }
    ensure!(
        crop_sizes == [-1; 2] || (0 < crop_sizes[0] && crop_sizes[0] <= crop_sizes[1]),
        "min_crop_size and max_crop_size are {crop_sizes:?}, which is no range of lengths"
    );
    ensure!(given.pad.max(given.max_rotate_angle) <= i32::MAX.into(), "pad or max_rotate_angle is too large");
    Ok(Box::new(Classification {
        angles: read_params::<Unlisted>(attrs)?.rotate_list,
        edge: shorter_edge(given.resize)?,
        aspect_ratios,
        method: Method::new(given.inter_method)?,
        output: Output::new(&given.data_shape)?.size,
        given,
    }))
}

impl Augmenter for Classification {
    fn apply(&self, canvas: &mut Canvas, _labels: &mut Vec<f32>, random: &mut Random) -> Result<()> {
        if let Some(edge) = self.edge {
            canvas.resize_shorter_edge(edge, self.method, random)?;
        }
        if self.warps() {
            self.warp(canvas, random)?;
        }
        if let Ok(pad @ 1..) = usize::try_from(self.given.pad) {
            canvas.pad(
                Margins { top: pad, bottom: pad, left: pad, right: pad },
                &fill(self.given.fill_value),
            )?;
        }
        match self.region(canvas.size(), random)? {
            Some(region) => {
                canvas.crop(region)?;
                canvas.resize_by(self.output, self.method, random)?;
            }
            None => {
                self.enlarge_to_output(canvas, random)?;
                canvas.crop(place(self.output, canvas.size(), self.given.rand_crop, random))?;
            }
        }
        self.change_colors(canvas, random)
    }
}

fn place(crop: Size, image: Size, is_random: bool, random: &mut Random) -> Rect {
    let slack = [image.height - crop.height, image.width - crop.width];
    let [y, x] = slack.map(|slack| if is_random { random.up_to(slack) } else { slack / 2 });
    Rect { x, y, width: crop.width, height: crop.height }
}

impl Classification {
    fn warps(&self) -> bool {
        let given = &self.given;
        let turns = given.max_rotate_angle > 0 || given.rotate > 0 || !self.angles.is_empty();
        let stretches = !given.random_resized_crop && self.aspect_ratios != [1.0; 2];
        let scales = [given.min_random_scale, given.max_random_scale] != [1.0; 2];
        let is_limited = [given.min_img_size, given.max_img_size] != [0.0, NO_SIZE_LIMIT];
        turns || stretches || scales || is_limited || given.max_shear_ratio > 0.0
    }

    fn warp(&self, canvas: &mut Canvas, random: &mut Random) -> Result<()> {
        let given = &self.given;
        let shear = random.around_zero(given.max_shear_ratio as f32);
        let reach = given.max_rotate_angle.max(0);
        let drawn = random.up_to(2 * reach as usize) as i64 - reach;
        let degrees = match self.angles.len() {
            0 if given.rotate > 0 => given.rotate,
            0 => drawn,
            count => self.angles[random.up_to(count - 1)],
        };
        let ranges = [[given.min_random_scale as f32, given.max_random_scale as f32], self.aspect_ratios];
        let [scale, ratio] = ranges
            .map(|[least, most]| if given.random_resized_crop { 1.0 } else { random.between(least, most) });
        let (sin, cos) = (degrees as f64).to_radians().sin_cos();
        let (sin, cos, across) = (sin as f32, cos as f32, 2.0 * scale / (1.0 + ratio));
        let down = [-sin * (ratio * across), cos * (ratio * across)];
        let linear = [[across * cos + shear * down[0], across * sin + shear * down[1]], down];

        let from = canvas.size();
        let old = [from.width as f32, from.height as f32];
        let new =
            old.map(|length| (scale * length).min(given.max_img_size as f32).max(given.min_img_size as f32));
        // The centre stays the centre.
        let matrix = [0, 1].map(|axis| {
            let [x, y] = linear[axis];
            [x, y, (new[axis] - (x * old[0] + y * old[1])) / 2.0].map(f64::from)
        });
        let [width, height] = new.map(|length| (length as usize).max(1));
        let size = Size { width, height };
        let interpolation = self.method.choose(from, size, random);
        *canvas = warp_affine(canvas.view()?, matrix, size, interpolation, &fill(given.fill_value))?.into();
        Ok(())
    }

    /// What to crop and then resize, if the parameters ask for that and a region is found.
    fn region(&self, image: Size, random: &mut Random) -> Result<Option<Rect>> {
        let given = &self.given;
        if let [Ok(least), Ok(most)] = [given.min_crop_size, given.max_crop_size].map(usize::try_from) {
            let Size { width, height } = image;
            ensure!(
                most <= width.min(height),
                "the image is {width} by {height}, but max_crop_size is {most}"
            );
            let edge = least + random.up_to(most - least);
            return Ok(Some(place(Size { width: edge, height: edge }, image, given.rand_crop, random)));
        }
        let ranges = [[given.min_random_area as f32, given.max_random_area as f32], self.aspect_ratios];
        if !given.random_resized_crop || ranges == [[1.0; 2]; 2] {
            return Ok(None);
        }
        Ok((0..RESIZED_CROP_TRIES).find_map(|_| {
            let [fraction, ratio] = ranges.map(|[least, most]| random.between(least, most));
            let area = (image.width * image.height) as f32 * fraction;
            let mut edges =
                [area * ratio, area / ratio].map(|square| (square.sqrt().round() as usize).max(1));
            if random.fraction() > 0.5 {
                edges.reverse();
            }
            let [width, height] = edges;
            let fits = width <= image.width && height <= image.height;
            fits.then(|| place(Size { width, height }, image, true, random))
        }))
    }

    fn enlarge_to_output(&self, canvas: &mut Canvas, random: &mut Random) -> Result<()> {
        let interpolation = self.method.choose(canvas.size(), self.output, random);
        let scaled =
            |length: usize, from: usize, to: usize| (to as f32 / from as f32 * length as f32) as usize;
        let (Size { width, height }, wanted) = (canvas.size(), self.output);
        if height < wanted.height {
            canvas.resize(Size { width: scaled(width, height, wanted.height), ..wanted }, interpolation)?;
        }
        let Size { width, height } = canvas.size();
        if width < wanted.width {
            canvas.resize(Size { height: scaled(height, width, wanted.width), ..wanted }, interpolation)?;
        }
        Ok(())
    }

    fn change_colors(&self, canvas: &mut Canvas, random: &mut Random) -> Result<()> {
        let given = &self.given;
        let reaches = [given.brightness, given.contrast, given.saturation];
        if reaches.iter().any(|&reach| reach > 0.0) {
            let factors = reaches.map(|reach| 1.0 + random.around_zero(reach as f32));
            let mut order = [0, 1, 2];
            random.shuffle(&mut order);
            for change in order.into_iter().filter(|&change| factors[change] != 1.0) {
                let apply = [color::scale_brightness, color::scale_contrast, color::scale_saturation][change];
                apply(canvas.image_mut()?, factors[change]);
            }
        }
        let reaches = [given.random_h, given.random_s, given.random_l];
        if reaches != [0; 3] {
            // The sum of two draws makes extreme shifts rare.
            let [hue, saturation, lightness] = reaches.map(|reach| {
                let fraction = (random.fraction() + 4.0 * random.fraction()) / 5.0;
                (fraction * reach as f32 * 2.0 - reach as f32) as i32
            });
            color::shift_hsl(canvas.image_mut()?, hue, saturation, lightness);
        }
        if given.pca_noise > 0.0 {
            let ([first, second], [third, _]) = (random.normal_pair(), random.normal_pair());
            let amounts = [first, second, third].map(|normal| normal * given.pca_noise as f32);
            color::add_principal_components(canvas.image_mut()?, amounts);
        }
        Ok(())
    }
}
