//! Cropping.

use mxrs_core::prelude::*;

use crate::image::{HEIGHT, WIDTH, infer_resized, sizes};

/// Cuts a window out of each image. The window has the size of the second input's images, if there is one.
#[derive(Params)]
struct Crop {
    /// The number of inputs: 1 or 2.
    num_args: usize,
    /// The window's first row and column.
    #[param(default = "(0,0)")]
    offset: Vec<usize>,
    /// The window's height and width, when there is one input.
    #[param(default = "(0,0)")]
    h_w: Vec<usize>,
    /// Put the window in the middle, and ignore offset.
    #[param(default = false)]
    center_crop: bool,
}

impl Crop {
    fn span(&self, axis: usize, old: usize, new: usize) -> Result<Span> {
        let offset = sizes("offset", &self.offset, 0)?[axis - HEIGHT];
        let start = if self.center_crop { old.saturating_sub(new) / 2 } else { offset };
        ensure!(
            start + new <= old,
            "a window of {new} at offset {start} does not fit an axis of length {old}"
        );
        Ok((start..start + new).into())
    }
}

impl Operator for Crop {
    fn configure(&self, ports: &mut Ports) -> Result<()> {
        ensure!((1..=2).contains(&self.num_args), "num_args is {}, but must be 1 or 2", self.num_args);
        ports.inputs = Ports::numbered("arg", self.num_args)?;
        Ok(())
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        facts.inputs().try_for_each(|slot| facts.set_rank(slot, 4))?;
        let size = match self.num_args {
            1 => sizes("h_w", &self.h_w, 1)?.map(Some),
            _ => [HEIGHT, WIDTH].map(|axis| facts.dim(In(1), axis)),
        };
        infer_resized(facts, size)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let crop = |images: Value<'b>, axis| {
            self.span(axis, images.dim(axis), call.output().shape[axis])
                .map(|span| images.slice_axis(axis, span))
        };
        Ok(values![[HEIGHT, WIDTH].into_iter().try_fold(call.inputs[0], crop)?])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![OpDef::of::<Crop>("Crop", &["data"]).variadic(Some("num_args"))]
}
