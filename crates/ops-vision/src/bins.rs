//! Pooling in which each bin of each region is a weighted sum of pixels.
//!
//! How many pixels a bin reads depends on the region, so the sum and its adjoint are host functions. Each is
//! the other's gradient. Both work with the channels innermost, where one weight serves a whole row.

use mxrs_core::prelude::*;

use crate::image::lengths;
use crate::regions::Real;

/// Says which pixels a region's bins read.
pub(crate) trait Bins: Copy + Send + Sync + 'static {
    /// Calls `add(bin, pixel, weight)` for each term. `place` is the region's row, after the image's index.
    /// Pixels are numbered in row-major order, through one group of channels after another.
    fn terms<T: Real>(&self, place: &[T], size: [usize; 2], add: impl FnMut(usize, usize, T)) -> Result<()>;
}

#[derive(Clone, Copy)]
struct WeightedSums<B> {
    bins: B,
    bin_count: usize,
    images: usize,
    size: [usize; 2],
    /// Of one image, in all its groups.
    pixels: usize,
    channels: usize,
    row_length: usize,
}

/// Gives a tensor of the `output` shape. Each of its channels reads a run of neighbouring input channels, its
/// groups. A region with a negative index gives zeros.
pub(crate) fn pool<'b>(bins: impl Bins, data: Value<'b>, regions: Value<'b>, output: &Shape) -> Value<'b> {
    let ([images, input_channels, height, width], channels) = (lengths(data), output[1]);
    let pixels = input_channels / channels * height * width;
    let (bin_count, size, row_length) = (output[2] * output[3], [height, width], regions.dim(1));
    let sums = WeightedSums { bins, bin_count, images, size, pixels, channels, row_length };
    let pooled = sums.forward(data.widen().reshape([images, channels, pixels]).transpose(), regions.widen());
    pooled.transpose().reshape(output.clone()).cast(data.dtype())
}

fn add_scaled<T: Real>(sums: &mut [T], terms: &[T], weight: T) {
    sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum = *sum + weight * term);
}

impl<B: Bins> WeightedSums<B> {
    /// `(image, pixel, channel) → (region, bin, channel)`
    fn forward<'b>(self, pixels: Value<'b>, regions: Value<'b>) -> Value<'b> {
        let result = TensorType::new(pixels.dtype(), [regions.dim(0), self.bin_count, self.channels]);
        let body = if result.dtype == DType::F32 { Self::collect::<f32> } else { Self::collect::<f64> };
        let sums = pixels.builder().host(&[pixels, regions], &[result], move |host| body(&self, host))[0];
        sums.with_gradient(&[pixels], &[regions], move |back| {
            values![self.adjoint(back.gradient, back.saved[0])]
        })
    }

    fn adjoint<'b>(self, bins: Value<'b>, regions: Value<'b>) -> Value<'b> {
        let result = TensorType::new(bins.dtype(), [self.images, self.pixels, self.channels]);
        let body = if result.dtype == DType::F32 { Self::spread::<f32> } else { Self::spread::<f64> };
        let sums = bins.builder().host(&[bins, regions], &[result], move |host| body(&self, host))[0];
        sums.with_gradient(&[bins], &[regions], move |back| {
            values![self.forward(back.gradient, back.saved[0])]
        })
    }

    fn image_of<T: Real>(&self, region: &[T]) -> Result<Option<usize>> {
        let image = (region[0] > -T::one()).then(|| region[0].to_index());
        if let Some(image) = image {
            ensure!(
                image < self.images,
                "a region is in image {image}, but the batch has {} images",
                self.images
            );
        }
        Ok(image)
    }

    fn collect<T: Real>(&self, host: &mut Host<'_>) -> Result<()> {
        let (data, regions, channels) = (host.input::<T>(0), host.input::<T>(1), self.channels);
        let tasks =
            regions.chunks(self.row_length).zip(host.output::<T>(0).chunks_mut(self.bin_count * channels));
        host.for_each(tasks, |(region, bins)| {
            let Some(image) = self.image_of(region)? else { return Ok(()) };
            let pixels = &data[image * self.pixels * channels..];
            self.bins.terms(&region[1..], self.size, |bin, pixel, weight| {
                add_scaled(&mut bins[bin * channels..][..channels], &pixels[pixel * channels..], weight);
            })
        })
    }

    fn spread<T: Real>(&self, host: &mut Host<'_>) -> Result<()> {
        let (pooled, regions, channels) = (host.input::<T>(0), host.input::<T>(1), self.channels);
        let tasks = host.output::<T>(0).chunks_mut(self.pixels * channels).enumerate();
        host.for_each(tasks, |(image, pixels)| {
            for (region, bins) in
                regions.chunks(self.row_length).zip(pooled.chunks(self.bin_count * channels))
            {
                if self.image_of(region)? == Some(image) {
                    self.bins.terms(&region[1..], self.size, |bin, pixel, weight| {
                        add_scaled(
                            &mut pixels[pixel * channels..][..channels],
                            &bins[bin * channels..],
                            weight,
                        );
                    })?;
                }
            }
            Ok(())
        })
    }
}
