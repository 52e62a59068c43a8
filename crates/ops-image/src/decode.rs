//! Decoding, whose result's shape depends on the data.

use std::sync::Arc;

use mxrs_core::prelude::*;
use mxrs_core::{Context, Op};
use mxrs_image::{Colors, Image, Orientation, decode};
use mxrs_runtime::{Arrays, Interpreter, NDArray, NodeState, interpreted};

/// Decodes the bytes of an image file into a uint8 array of height, width and channel.
#[derive(Params)]
struct Decode {
    /// 0 for one grey channel, 1 for three of colour.
    #[param(default = 1)]
    flag: usize,
    /// Whether the channels are red, green and blue, and not the reverse.
    #[param(default = true)]
    to_rgb: bool,
}

/// Reads an image file into a uint8 array of height, width and channel.
#[derive(Params)]
struct Read {
    /// Its path.
    filename: String,
    #[param(flatten)]
    decode: Decode,
}

/// OpenCV's flag to leave a photo as it is stored.
const IGNORE_ORIENTATION: usize = 128;

pub(crate) fn array_of(image: &Image) -> Result<Arc<NDArray>> {
    let ty = TensorType::new(DType::U8, [image.height(), image.width(), image.channels()]);
    let array = NDArray::empty(ty, Context::CPU)?;
    array.write(image.pixels())?;
    Ok(array)
}

impl Decode {
    fn infer_image(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.set_dtype(Out(0), DType::U8)?;
        facts.set_shape(Out(0), [None, None, Some(if self.flag == 0 { 1 } else { 3 })])
    }

    fn image(&self, file: &[u8]) -> Result<Image> {
        // MXNet turns a photo upright only when it has not taken the size from a leading JFIF header. People's
        // boxes and masks were drawn on what it gave.
        let is_jfif = file.starts_with(&[0xFF, 0xD8, 0xFF, 0xE0]) && file.get(6..11) == Some(b"JFIF\0");
        let is_left = is_jfif || self.flag & IGNORE_ORIENTATION != 0;
        let orientation = if is_left { Orientation::AsStored } else { Orientation::Upright };
        let mut image = decode(file, if self.flag == 0 { Colors::Grey } else { Colors::Rgb }, orientation)?;
        if self.flag != 0 && !self.to_rgb {
            image.pixels_mut().as_chunks_mut::<3>().0.iter_mut().for_each(|pixel| pixel.swap(0, 2));
        }
        Ok(image)
    }
}

impl Interpreter for Decode {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        facts.set_dtype(In(0), DType::U8)?;
        self.infer_image(facts)
    }

    fn run(&self, _op: &Op, inputs: &[Arc<NDArray>], _state: &NodeState) -> Result<Arrays> {
        let image = inputs[0].read(|file| self.image(file))??;
        Ok([array_of(&image)?].into_iter().collect())
    }
}

impl Interpreter for Read {
    fn infer(&self, facts: &mut Facts<'_>) -> Result<()> {
        self.decode.infer_image(facts)
    }

    fn run(&self, _op: &Op, _inputs: &[Arc<NDArray>], _state: &NodeState) -> Result<Arrays> {
        // Reading may block, and a fork must not wait for it.
        let image = mxrs_engine::gate::outside(|| {
            let file = std::fs::read(&self.filename).map_err(|error| Error::new(error.to_string()))?;
            self.decode.image(&file)
        });
        let image = image.map_err(|error| error.within(format_args!("cannot read '{}'", self.filename)))?;
        Ok([array_of(&image)?].into_iter().collect())
    }
}

pub(crate) fn rows() -> Vec<OpDef> {
    vec![interpreted::<Decode>("_cvimdecode", &["buf"]), interpreted::<Read>("_cvimread", &[])]
}
