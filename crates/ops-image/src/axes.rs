//! The last three axes of an image, or of a batch of them.

use mxrs_core::prelude::*;
use mxrs_image::Size;

#[derive(Clone, Copy)]
pub(crate) struct Axes {
    pub height: usize,
    pub width: usize,
    pub channel: usize,
}

impl Axes {
    pub fn of_rank(rank: usize) -> Self {
        Self { height: rank - 3, width: rank - 2, channel: rank - 1 }
    }

    /// Those of the first input, once its rank is known.
    pub fn infer(facts: &mut Facts<'_>) -> Result<Option<Self>> {
        let Some(rank) = facts.same_rank([In(0), Out(0)])? else { return Ok(None) };
        ensure!(
            matches!(rank, 3 | 4),
            "{} has shape {}, but must be an image of three axes or a batch of four",
            facts.name(In(0)),
            facts.shape(In(0))
        );
        Ok(Some(Self::of_rank(rank)))
    }

    pub fn size(self, shape: &Shape) -> Size {
        Size { width: shape[self.width], height: shape[self.height] }
    }

    pub fn known_size(self, facts: &Facts<'_>) -> Option<Size> {
        Some(Size { width: facts.dim(In(0), self.width)?, height: facts.dim(In(0), self.height)? })
    }

    /// The output is the input at another size.
    pub fn infer_resized(self, facts: &mut Facts<'_>, size: Option<Size>) -> Result<()> {
        facts.one_dtype()?;
        facts.set_dim(Out(0), self.height, size.map(|size| size.height))?;
        facts.set_dim(Out(0), self.width, size.map(|size| size.width))?;
        (0..self.height)
            .chain([self.channel])
            .try_for_each(|axis| facts.same_dim((In(0), axis), (Out(0), axis)))
    }
}
