//! Sampling images on grids. A grid has the axes `(batch, 2, height, width)` and holds x, then y, each
//! running from -1 at the first pixel to 1 at the last.

use mxrs_core::prelude::*;

use crate::image::{
    HEIGHT, WIDTH, dims, infer_resized, lengths, one_float_dtype, require_images, set_hidden_outputs, sizes,
    with_unused_outputs,
};
use crate::interpolation::{Beyond, bilinear};

fn sample<'b>(images: Value<'b>, grid: Value<'b>) -> Value<'b> {
    let ([batch, channels, height, width], [_, _, rows, columns]) = (lengths(images), lengths(grid));
    let points = grid.reshape([batch, 2, rows * columns]);
    let in_pixels =
        |axis: usize, length| (points.slice_axis(1, axis..axis + 1) + 1.0) * ((length - 1) as f64 / 2.0);
    let planes = images.reshape([batch, channels, height * width]);
    let points = [in_pixels(1, height), in_pixels(0, width)];
    let samples = bilinear(points, [height, width], Beyond::Zeros, |index| planes.gather(2, index));
    samples.reshape([batch, channels, rows, columns])
}

/// Each pixel's column and row, with the axes `(2, height, width)`.
fn pixel_coordinates<'b>(call: &Call<'b, '_>, [height, width]: [usize; 2]) -> Value<'b> {
    let [plane, row, column] = [0, 1, 2].map(|axis| call.positions(&[2, height, width].into(), axis));
    plane.select(row, column).cast(call.output().dtype.arithmetic())
}

/// Turns coordinates in pixels into those of a grid. A lone pixel lies in the middle.
fn normalised<'b>(call: &Call<'b, '_>, pixels: Value<'b>, [height, width]: [usize; 2]) -> Value<'b> {
    let [x, y] = [width, height].map(|length| call.constant((length as f64 - 1.0) / 2.0, pixels.dtype()));
    let middle = call.positions(&[2, 1, 1].into(), 0).select(y, x);
    (pixels - middle) / middle.maximum(0.5)
}

/// The homogeneous coordinates of a regular grid, as three rows, and the grids that `maps` turn it into.
fn affine_grids<'b>(call: &Call<'b, '_>, maps: Value<'b>, size: [usize; 2]) -> (Value<'b>, Value<'b>) {
    let regular = normalised(call, pixel_coordinates(call, size), size).as_matrix(1);
    let regular = Value::concat(&[regular, regular.slice_axis(0, 0..1).filled(1.0)], 0);
    let batch = maps.dim(0);
    (regular, maps.reshape([2 * batch, 3]).matmul(regular).reshape([batch, 2, size[0], size[1]]))
}

/// Samples each image at the points of its grid, by bilinear interpolation, with zeros outside the image.
/// The grid has shape (batch, 2, height, width), and holds x and y from -1 to 1.
#[derive(Params)]
struct BilinearSampler {
    /// Ignored.
    #[param(name = "cudnn_off")]
    _cudnn_off: Option<bool>,
}

impl Operator for BilinearSampler {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        set_hidden_outputs(ports, &["tmp"]);
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        one_float_dtype(facts)?;
        require_images(facts, In(0))?;
        facts.set_shape(In(1), [facts.dim(In(0), 0), Some(2), None, None])?;
        let [batch, _, height, width] = dims(facts, In(1))?;
        facts.set_shape(Out(1), [batch, height, width, Some(2)])?;
        infer_resized(facts, [height, width])
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [data, grid] = call.take().map(Value::widen);
        Ok(with_unused_outputs(call, sample(data, grid)))
    }
}

#[derive(Choice)]
enum GridSource {
    Affine,
    Warp,
}

/// Makes grids for BilinearSampler.
#[derive(Params)]
struct GridGenerator {
    /// What the data is: affine maps of shape (batch, 6), or with warp each pixel's displacement in x and y,
    /// of shape (batch, 2, height, width).
    transform_type: GridSource,
    /// The height and width of an affine grid.
    #[param(default = "(0,0)")]
    target_shape: Vec<usize>,
}

impl Operator for GridGenerator {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        set_hidden_outputs(ports, &["grid_dst"]);
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        one_float_dtype(facts)?;
        match self.transform_type {
            GridSource::Affine => {
                let [height, width] = sizes("target_shape", &self.target_shape, 1)?;
                facts.set_shape(In(0), [None, Some(6)])?;
                facts.set_shape(Out(0), [facts.dim(In(0), 0), Some(2), Some(height), Some(width)])?;
                facts.set_shape(Out(1), [Some(3), Some(height * width)])
            }
            GridSource::Warp => {
                facts.set_shape(In(0), [None, Some(2), None, None])?;
                facts.same_shape([In(0), Out(0)])?;
                facts.set_shape(Out(1), [Some(2), facts.dim(In(0), HEIGHT), facts.dim(In(0), WIDTH)])
            }
        }
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let (data, output) = (call.inputs[0].widen(), call.output());
        let size = [output.shape[HEIGHT], output.shape[WIDTH]];
        let (regular, grids) = match self.transform_type {
            GridSource::Affine => affine_grids(call, data, size),
            GridSource::Warp => {
                let pixels = pixel_coordinates(call, size);
                (pixels, normalised(call, data + pixels, size))
            }
        };
        Ok(values![grids.cast(output.dtype), regular.cast(output.dtype)])
    }
}

#[derive(Choice)]
enum Transform {
    Affine,
}

#[derive(Choice)]
enum Sampler {
    Bilinear,
}

/// Resamples each image through its affine map, a row of loc, which has shape (batch, 6).
#[derive(Params)]
struct SpatialTransformer {
    /// The output's height and width.
    #[param(default = "(0,0)")]
    target_shape: Vec<usize>,
    /// The kind of map.
    #[param(name = "transform_type")]
    _transform_type: Transform,
    /// The kind of interpolation.
    #[param(name = "sampler_type")]
    _sampler_type: Sampler,
    /// Ignored.
    #[param(name = "cudnn_off")]
    _cudnn_off: Option<bool>,
}

impl Operator for SpatialTransformer {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        set_hidden_outputs(ports, &["grid_dst", "grid_src"]);
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        one_float_dtype(facts)?;
        require_images(facts, In(0))?;
        let ([height, width], batch) = (sizes("target_shape", &self.target_shape, 1)?, facts.dim(In(0), 0));
        facts.set_shape(In(1), [batch, Some(6)])?;
        facts.set_shape(Out(1), [Some(3), Some(height * width)])?;
        facts.set_shape(Out(2), [batch, Some(2), Some(height * width)])?;
        infer_resized(facts, [Some(height), Some(width)])
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let ([data, maps], output) = (call.take().map(Value::widen), call.output());
        let (regular, grids) = affine_grids(call, maps, [output.shape[HEIGHT], output.shape[WIDTH]]);
        let results = [sample(data, grids), regular, grids.reshape(call.outputs[2].shape.clone())];
        Ok(results.iter().map(|result| result.cast(output.dtype)).collect())
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![
        OpDef::of::<BilinearSampler>("BilinearSampler", &["data", "grid"]),
        OpDef::of::<GridGenerator>("GridGenerator", &["data"]),
        OpDef::of::<SpatialTransformer>("SpatialTransformer", &["data", "loc"]),
    ]
}
