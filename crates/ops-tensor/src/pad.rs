//! Padding.

use mxrs_core::prelude::*;

#[derive(Choice, Clone, Copy, PartialEq)]
enum Filling {
    Constant,
    Edge,
    Reflect,
}

/// Lengthens axes at both ends.
#[derive(Params)]
struct Pad {
    /// Whether to fill with a constant, the nearest element, or a mirror image that leaves out the edge.
    mode: Filling,
    /// How much to add before and after the first axis, then before and after the second, and so on.
    pad_width: Vec<usize>,
    /// The constant.
    #[param(default = 0)]
    constant_value: Scalar,
}

impl Pad {
    /// Each axis, with what is added before and after it.
    fn margins(&self) -> impl Iterator<Item = (usize, [usize; 2])> {
        self.pad_width.as_chunks().0.iter().copied().enumerate()
    }

    /// Pads one axis with the input's own elements.
    fn extend<'b>(&self, x: Value<'b>, axis: usize, [before, after]: [usize; 2]) -> Value<'b> {
        let last = x.dim(axis) - 1;
        let margin = |edge: usize, mirrored_start: usize, length: usize| match self.mode {
            Filling::Reflect => x.slice_axis(axis, Span { start: mirrored_start, length, step: -1 }),
            _ => x.slice_axis(axis, edge..edge + 1).broadcast_to(&x.shape().with(axis, length)),
        };
        let mut parts = values![x];
        if before > 0 {
            parts.insert(0, margin(0, before, before));
        }
        if after > 0 {
            parts.push(margin(last, last.saturating_sub(1), after));
        }
        Value::concat(&parts, axis)
    }
}

impl Operator for Pad {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.one_dtype()?;
        let Some(mut dims) = facts.dims(In(0)) else { return Ok(()) };
        let (given, wanted) = (self.pad_width.len(), 2 * dims.len());
        ensure!(given == wanted, "pad_width has {given} entries, but must have two for each axis: {wanted}");
        for (axis, [before, after]) in self.margins() {
            let Some(length) = dims[axis] else { continue };
            let widest = before.max(after);
            let is_possible = match self.mode {
                Filling::Constant => true,
                Filling::Edge => length > 0,
                Filling::Reflect => length > widest,
            };
            ensure!(
                is_possible || widest == 0,
                "pad_width adds {widest} to axis {axis}, whose length of {length} is too short for this mode"
            );
            dims[axis] = Some(length.saturating_add(before).saturating_add(after));
        }
        facts.set_shape(Out(0), dims)
    }

    fn lower<'b>(&self, call: &Call<'b, '_>) -> Result<Values<'b>> {
        let [x] = call.take();
        let padded = if self.mode == Filling::Constant {
            let inside = |(axis, [before, _]): (usize, [usize; 2])| (before..before + x.dim(axis)).into();
            let background = call.scalar(self.constant_value, x.dtype()).broadcast_to(&call.output().shape);
            background.overwrite(&self.margins().map(inside).collect::<Vec<_>>(), x)
        } else {
            let margins = self.margins().filter(|&(_, widths)| widths != [0, 0]);
            margins.fold(x, |x, (axis, widths)| self.extend(x, axis, widths))
        };
        Ok(values![padded])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![OpDef::of::<Pad>("Pad", &["data"])]
}
