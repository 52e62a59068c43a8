//! Padding.

use mxrs_core::ParamValue;
use mxrs_core::prelude::*;

use crate::formula::{Formula, Trace, addressable, row};

#[derive(Choice, Clone, Copy, PartialEq)]
enum Filling {
    Constant,
    Edge,
    Maximum,
    Minimum,
    Reflect,
    Symmetric,
}

/// Pairs of what comes before and after. A lone number stands for both.
struct Widths(Vec<[usize; 2]>);

impl ParamValue for Widths {
    fn type_name() -> String {
        "tuple of <Shape(tuple)>".into()
    }

    fn parse(text: &str) -> Option<Self> {
        let pair = |text: &str| match Vec::<usize>::parse(text.trim())?[..] {
            [both] => Some([both; 2]),
            [before, after] => Some([before, after]),
            _ => None,
        };
        let inside = text.get(1..text.len().saturating_sub(1)).unwrap_or_default().trim();
        if !inside.starts_with(['(', '[']) {
            return Some(Self(vec![pair(text)?]));
        }
        let (mut pairs, mut start, mut depth) = (Vec::new(), 0, 0i64);
        for (position, letter) in inside.char_indices() {
            match letter {
                '(' | '[' => depth += 1,
                ')' | ']' => depth -= 1,
                ',' if depth == 0 => {
                    pairs.push(pair(&inside[start..position])?);
                    start = position + 1;
                }
                _ => {}
            }
        }
        if start < inside.len() {
            pairs.push(pair(&inside[start..])?);
        }
        Some(Self(pairs))
    }
}

/// Lengthens axes at both ends.
#[derive(Params)]
struct Pad {
    /// How much to add before and after: one pair for each axis, or one for all.
    pad_width: Widths,
    /// What to fill with. Reflect mirrors the array without its edge, and symmetric with it.
    #[param(default = "constant")]
    mode: Filling,
    /// The constant.
    #[param(default = 0)]
    constant_value: Scalar,
    /// Must be even.
    #[param(default = "even")]
    reflect_type: String,
}

impl Pad {
    /// Pads one axis with the input's own elements.
    fn extend<'b>(&self, x: Value<'b>, axis: usize, [before, after]: [usize; 2]) -> Value<'b> {
        let length = x.dim(axis);
        let last = (length - 1) as f64;
        let margin = |start: f64, count: usize| {
            let places = x.builder().positions(&[count].into(), 0) + start;
            let mirrored = |period: f64, turn: f64| {
                let phase = places.binary(BinaryOp::Mod, period.max(1.0));
                x.take(axis, phase.minimum(turn - phase))
            };
            let repeated = |op| x.reduce(op, &[axis]).broadcast_to(&x.shape().with(axis, count));
            match self.mode {
                Filling::Maximum => repeated(ReduceOp::Max),
                Filling::Minimum => repeated(ReduceOp::Min),
                Filling::Reflect => mirrored(2.0 * last, 2.0 * last),
                Filling::Symmetric => mirrored(2.0 * last + 2.0, 2.0 * last + 1.0),
                Filling::Edge | Filling::Constant => x.take(axis, places.clamp(0.0, last)),
            }
        };
        Value::concat(&[margin(-(before as f64), before), x, margin(length as f64, after)], axis)
    }
}

impl Formula for Pad {
    fn apply<'b>(&self, trace: &Trace<'b, '_>) -> Result<Values<'b>> {
        ensure!(self.reflect_type == "even", "reflect_type is '{}', but must be 'even'", self.reflect_type);
        let ([x], pairs) = (trace.take(), &self.pad_width.0);
        let fits = [1, x.rank()].contains(&pairs.len());
        ensure!(fits, "pad_width has {} pairs, but the input has {} axes", pairs.len(), x.rank());
        let mut margins = (0..x.rank()).zip(pairs.iter().copied().cycle());
        let padded = |(axis, [before, after]): (usize, [usize; 2])| {
            x.dim(axis).saturating_add(before).saturating_add(after)
        };
        let shape = addressable(margins.clone().map(padded).collect::<Shape>())?;
        if self.mode == Filling::Constant {
            let inside: Vec<Span> =
                margins.map(|(axis, [before, _])| (before..before + x.dim(axis)).into()).collect();
            let background = trace.scalar(self.constant_value, x.dtype()).broadcast_to(&shape);
            return Ok(values![if shape == x.shape() { x } else { background.overwrite(&inside, x) }]);
        }
        let extended = margins.try_fold(x, |x, (axis, widths)| match widths {
            [0, 0] => Ok(x),
            _ if x.dim(axis) == 0 => bail!("axis {axis} is empty, so only a constant can pad it"),
            _ => Ok(self.extend(x, axis, widths)),
        });
        Ok(values![extended?])
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![row::<Pad>("_npi_pad", &["data"])]
}
