//! `_imdecode`, behind the deprecated `mx.nd.imdecode`.

use std::sync::Arc;

use mxrs_core::Op;
use mxrs_core::prelude::*;
use mxrs_image::{Colors, Orientation, Rect, decode};
use mxrs_runtime::{Arrays, Interpreter, NDArray, NodeState, call, interpreted};

use crate::decode::array_of;

/// Decodes the file in `str_img`, a Python bytes literal, crops it, puts the channels first, in the order blue,
/// green, red, and subtracts `mean`.
#[derive(Params)]
struct LegacyDecode {
    /// Where the image goes, if `out` is a batch.
    index: usize,
    /// The first column.
    x0: usize,
    /// The first row.
    y0: usize,
    /// The column after the last.
    x1: usize,
    /// The row after the last. If it equals `y0`, the whole image is kept.
    y1: usize,
    /// The number of channels, 1 or 3.
    c: usize,
    /// The file's length in bytes.
    size: usize,
}

/// The value of what Python's `repr` gives for bytes.
fn bytes_of_literal(literal: &str) -> Option<Vec<u8>> {
    let [b'b', b'\'' | b'"', body @ .., b'\'' | b'"'] = literal.as_bytes() else { return None };
    let (mut rest, mut bytes) = (body.iter().copied(), Vec::new());
    while let Some(byte) = rest.next() {
        bytes.push(match byte {
            b'\\' => match rest.next()? {
                b'x' => u8::from_str_radix(str::from_utf8(&[rest.next()?, rest.next()?]).ok()?, 16).ok()?,
                b'n' => b'\n',
                b'r' => b'\r',
                b't' => b'\t',
                escaped => escaped,
            },
            _ => byte,
        });
    }
    Some(bytes)
}

impl LegacyDecode {
    fn planes(&self, file: &[u8]) -> Result<Arc<NDArray>> {
        let Self { x0: x, y0: y, x1, y1, .. } = *self;
        let image =
            decode(file, if self.c == 1 { Colors::Grey } else { Colors::Rgb }, Orientation::AsStored)?;
        let given = Rect { x, y, width: x1.saturating_sub(x), height: y1.saturating_sub(y) };
        let cropped = image.view().crop(if y == y1 { image.size().whole() } else { given })?.to_image()?;
        let planes = call("transpose", &[array_of(&cropped)?], &[("axes", "(2, 0, 1)")])?;
        call("reverse", &[planes], &[("axis", "0")])
    }
}

impl Interpreter for LegacyDecode {
    fn reads_outputs(&self) -> bool {
        true
    }

    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        ensure!(matches!(self.c, 1 | 3), "c is {}, but must be 1 or 3", self.c);
        facts.one_dtype()
    }

    fn run(&self, op: &Op, inputs: &[Arc<NDArray>], _state: &NodeState) -> Result<Arrays> {
        let literal = op.attrs().iter().find(|(key, _)| key == "str_img");
        let file =
            literal.and_then(|(_, text)| bytes_of_literal(text)).filter(|file| file.len() == self.size);
        let Some(file) = file else { bail!("str_img must be a Python bytes literal of {} bytes", self.size) };
        let dtype = inputs[0].tensor_type().map_or(DType::F32, |mean| mean.dtype).to_string();
        let planes = call("Cast", &[self.planes(&file)?], &[("dtype", &dtype)])?;
        let centred = call("broadcast_sub", &[planes, inputs[0].clone()], &[])?;
        let batch = inputs.get(1).filter(|out| out.tensor_type().is_some_and(|ty| ty.shape.rank() == 4));
        let Some(batch) = batch else { return Ok([centred].into_iter().collect()) };
        batch.at(self.index)?.copy_from(&centred)?;
        Ok([batch.clone()].into_iter().collect())
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![interpreted::<LegacyDecode>("_imdecode", &["mean"]).taking_any_key()]
}
