//! Trading an image's channels for blocks of pixels, and back.

use mxrs_core::prelude::*;

#[derive(Params)]
struct Block {
    /// The height and width of a block.
    block_size: usize,
}

#[derive(Clone, Copy)]
enum Towards {
    Space,
    Depth,
}

struct Rearrange(Block, Towards);

impl Operator for Rearrange {
    fn configure(&self, _ports: &mut Ports) -> Result<()> {
        ensure!(self.0.block_size > 0, "block_size must be positive");
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        let Some(dims) = facts.dims(In(0)) else { return Ok(()) };
        facts.set_rank(In(0), 4)?;
        let shape = facts.shape(In(0));
        ensure!(facts.numpy_shape() || !dims.contains(&Some(0)), "the input, of shape {shape}, is empty");
        let (side, area) = (self.0.block_size, self.0.block_size.saturating_mul(self.0.block_size));
        let times = |axis: usize, factor| dims[axis].map(|length| length.saturating_mul(factor));
        let over = |axis: usize, factor| {
            let divides = dims[axis].is_none_or(|length| length.is_multiple_of(factor));
            ensure!(divides, "with block_size {side}, axis {axis} of {shape} must be a multiple of {factor}");
            Ok(dims[axis].map(|length| length / factor))
        };
        let result = match self.1 {
            Towards::Space => [dims[0], over(1, area)?, times(2, side), times(3, side)],
            Towards::Depth => [dims[0], times(1, area), over(2, side)?, over(3, side)?],
        };
        facts.set_shape(Out(0), result)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let ([x], shape, side) = (call.take(), &call.output().shape, self.0.block_size);
        let moved = match self.1 {
            Towards::Space => {
                x.reshape([shape[0], side, side, shape[1], x.dim(2), x.dim(3)]).permute(&[0, 3, 4, 1, 5, 2])
            }
            Towards::Depth => {
                x.reshape([shape[0], x.dim(1), shape[2], side, shape[3], side]).permute(&[0, 3, 5, 1, 2, 4])
            }
        };
        Ok(values![moved.reshape(shape.clone())])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    let row =
        |name, doc, towards| OpDef::family(name, &["data"], doc, move |block| Rearrange(block, towards));
    vec![
        row("depth_to_space", "Turns (N, C * b * b, H, W) into (N, C, H * b, W * b).", Towards::Space),
        row("space_to_depth", "Turns (N, C, H * b, W * b) into (N, C * b * b, H, W).", Towards::Depth),
    ]
}
