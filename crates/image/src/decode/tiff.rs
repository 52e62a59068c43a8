//! TIFF: the first page, with samples of up to 16 bits.

use std::borrow::Cow;
use std::io::Cursor;

use mxrs_core::{Error, Result, bail, ensure};
use tiff::decoder::{Decoder, Limits};
use tiff::tags::{ByteOrder, Tag};
use tiff::{ColorType, TiffError};

use super::colors::{luma, map_pixels};
use super::orientation::upright;
use super::{Colors, Orientation, claimed_size, refused};
use crate::buffer::zeros;
use crate::{Image, Size};

const UNCOMPRESSED: u16 = 1;
const GROUP_4_FAX: u16 = 4;
const BLACK_IS_ZERO: u16 = 1;
const PALETTE: u16 = 3;
const LOW_BITS_FIRST: u16 = 2;
const UNSIGNED: u16 = 1;
const UNASSOCIATED_ALPHA: u16 = 2;

type File<'a> = Decoder<Cursor<&'a [u8]>>;

fn explain(error: TiffError) -> Error {
    match error {
        TiffError::IoError(_) => refused("it is truncated or damaged"),
        _ => refused(error),
    }
}

fn open(bytes: &[u8]) -> Result<File<'_>> {
    let mut limits = Limits::default();
    limits.intermediate_buffer_size = limits.intermediate_buffer_size.max(bytes.len());
    Ok(Decoder::new(Cursor::new(bytes)).map_err(explain)?.with_limits(limits))
}

/// Empty if the file lacks the tag.
fn numbers(file: &mut File<'_>, tag: Tag) -> Result<Vec<u16>> {
    Ok(file.find_tag_unsigned_vec(tag).map_err(explain)?.unwrap_or_default())
}

/// Fax software stores each byte's bits in reverse, which the decoder does not heed.
fn with_high_bits_first(bytes: &[u8]) -> Result<Cow<'_, [u8]>> {
    let mut file = open(bytes)?;
    if numbers(&mut file, Tag::FillOrder)? != [LOW_BITS_FIRST] {
        return Ok(bytes.into());
    }
    let mut copy = bytes.to_vec();
    for tags in [[Tag::StripOffsets, Tag::StripByteCounts], [Tag::TileOffsets, Tag::TileByteCounts]] {
        let [starts, lengths] = tags.map(|tag| file.find_tag_unsigned_vec::<usize>(tag).map_err(explain));
        let mut done = 0;
        let mut chunks: Vec<_> = starts?.into_iter().flatten().zip(lengths?.into_iter().flatten()).collect();
        chunks.sort_unstable();
        for (start, length) in chunks {
            let end = start.saturating_add(length).clamp(done, copy.len());
            copy[start.clamp(done, end)..end].iter_mut().for_each(|byte| *byte = byte.reverse_bits());
            done = end;
        }
    }
    Ok(copy.into())
}

pub(super) fn decode(bytes: &[u8], colors: Colors, _: Orientation) -> Result<Image> {
    let bytes = &*with_high_bits_first(bytes)?;
    let mut file = open(bytes)?;
    let (width, height) = file.dimensions().map_err(explain)?;
    let density = match numbers(&mut file, Tag::Compression)?[..] {
        [] | [UNCOMPRESSED] => 8,
        // A blank row takes one bit.
        [GROUP_4_FAX] => 8 * width as usize,
        // No LZW code stands for more than 4,096 bytes, and the other methods shrink less.
        _ => 8 * 4096,
    };
    let size = claimed_size(width, height, bytes, density)?;
    ensure!(
        numbers(&mut file, Tag::SampleFormat)?.iter().all(|&format| format == UNSIGNED),
        "its samples are signed or floating-point, which have no scale of 0 to 255"
    );
    let image = if numbers(&mut file, Tag::PhotometricInterpretation)? == [PALETTE] {
        read_indexed(&mut file, bytes, size)?
    } else {
        read_direct(&mut file, size)?
    };
    let tag = numbers(&mut file, Tag::Orientation)?.first().map_or(1, |&tag| tag as u8);
    upright(colors.convert(image, luma)?, tag)
}

fn read_direct(file: &mut File<'_>, size: Size) -> Result<Image> {
    let stored = file.colortype().map_err(explain)?;
    let most = (1u32 << stored.bit_depth().min(16)) - 1;
    let image = read_samples(file, size, |sample| match stored {
        ColorType::Gray(16) => (sample >> 8) as u8,
        _ => ((u32::from(sample) * 255 + most / 2) / most) as u8,
    })?;
    let times = |a: u8, b: u8, bias: u16| ((u16::from(a) * u16::from(b) + bias) / 255) as u8;
    match stored {
        ColorType::RGBA(_) if numbers(file, Tag::ExtraSamples)? == [UNASSOCIATED_ALPHA] => {
            // libtiff blends with black, unlike every other decoder.
            map_pixels(&image, |[r, g, b, a]| [times(r, a, 127), times(g, a, 127), times(b, a, 127), a])
        }
        ColorType::Gray(_) | ColorType::GrayA(_) | ColorType::RGB(_) | ColorType::RGBA(_) => Ok(image),
        ColorType::Multiband { num_samples: 2, .. } => Ok(image),
        ColorType::CMYK(_) | ColorType::CMYKA(_) => {
            map_pixels(&image, |[c, m, y, black]| [c, m, y].map(|ink| times(!ink, !black, 0)))
        }
        ColorType::YCbCr(_) => map_pixels(&image, rgb_of_ycbcr),
        _ => bail!("its colours are {stored:?}, which is not supported"),
    }
}

fn rgb_of_ycbcr(pixel: [u8; 3]) -> [u8; 3] {
    let [luma, blue, red] = pixel.map(f32::from);
    let (blue, red) = (blue - 128.0, red - 128.0);
    [1.402 * red, -0.344136 * blue - 0.714136 * red, 1.772 * blue].map(|shift| (luma + shift + 0.5) as u8)
}

/// The decoder refuses palettes, so it reads the indices from a copy of the file that claims to be grey.
fn read_indexed(file: &mut File<'_>, bytes: &[u8], size: Size) -> Result<Image> {
    let palette = numbers(file, Tag::ColorMap)?;
    let copy = relabelled_as_grey(file, bytes).ok_or_else(|| refused("its directory is damaged"))?;
    let mut grey = open(&copy)?;
    let count = palette.len() / 3;
    ensure!(
        matches!(grey.colortype(), Ok(ColorType::Gray(bits @ ..=8)) if count >= 1 << bits),
        "its palette of {count} colours does not suit its pixels"
    );
    // Some programs wrote palettes of eight bits.
    let shift = if palette.iter().all(|&level| level < 256) { 0 } else { 8 };
    let level = |channel: usize, index: u8| (palette[channel * count + usize::from(index)] >> shift) as u8;
    let indices = read_samples(&mut grey, size, |index| index as u8)?;
    map_pixels(&indices, |[index]| [0, 1, 2].map(|channel| level(channel, index)))
}

fn relabelled_as_grey(file: &mut File<'_>, bytes: &[u8]) -> Option<Vec<u8>> {
    let little = file.byte_order() == ByteOrder::LittleEndian;
    let short = if little { u16::to_le_bytes } else { u16::to_be_bytes };
    let is_big_tiff = bytes[2..4] == short(43);
    let (count_bytes, entry_bytes, value_start) = if is_big_tiff { (8, 20, 12) } else { (2, 12, 8) };
    let mut copy = bytes.to_vec();
    let entries = copy.get_mut(file.ifd_pointer()?.0 as usize + count_bytes..)?;
    let tag = short(Tag::PhotometricInterpretation.to_u16());
    let entry = entries.chunks_exact_mut(entry_bytes).find(|entry| entry[..2] == tag)?;
    entry[value_start..][..2].copy_from_slice(&short(BLACK_IS_ZERO));
    Some(copy)
}

/// Unpacks the samples, and interleaves them if they lie in planes.
fn read_samples(file: &mut File<'_>, size: Size, to_byte: impl Fn(u16) -> u8) -> Result<Image> {
    let stored = file.colortype().map_err(explain)?;
    let (bits, channels) = (usize::from(stored.bit_depth()), usize::from(stored.num_samples()));
    ensure!(
        matches!(bits, 1 | 2 | 4 | 8 | 16),
        "its samples have {bits} bits, but must have 1, 2, 4, 8 or 16"
    );
    let layout = file.image_buffer_layout().map_err(explain)?;
    let mut packed = zeros(layout.complete_len)?;
    file.read_image_bytes(&mut packed).map_err(explain)?;
    let row_bytes = layout.row_stride.map_or(layout.len, usize::from);
    let planes = layout.planes.clamp(1, channels);
    let levels: Vec<_> = (0..=u16::MAX >> (16 - bits)).map(to_byte).collect();
    let mut image = Image::black(size, channels)?;
    for plane in 0..planes {
        let packed_rows = packed[plane * layout.plane_stride.map_or(0, usize::from)..].chunks(row_bytes);
        for (row, packed) in image.rows_mut().zip(packed_rows) {
            for (i, sample) in row[plane..].iter_mut().step_by(planes).enumerate() {
                *sample = levels[unpack(packed, i, bits)];
            }
        }
    }
    Ok(image)
}

#[inline]
fn unpack(row: &[u8], index: usize, bits: usize) -> usize {
    match bits {
        16 => u16::from_ne_bytes([row[2 * index], row[2 * index + 1]]).into(),
        8 => row[index].into(),
        _ => usize::from(row[index * bits / 8] << (index * bits % 8)) >> (8 - bits),
    }
}
