//! The iterators over images in RecordIO files. The six differ only in their settings.

mod augment;
mod boxes;
mod canvas;
mod color;
mod decoder;
mod detection;
mod labels;
mod lists;
mod mean;
mod normalize;
mod params;
mod records;

use std::sync::Arc;

use mxrs_core::{Context, DType, Device, Params, Result, bail, ensure, read_params};

use self::augment::Augmentation;
use self::canvas::{Augmenter, Output};
use self::decoder::{ImageDecoder, Pictures};
use self::detection::DetectionAugmentation;
use self::labels::{LabelList, Labels};
use self::normalize::{DetectionNormalization, Normalization, Normalizer};
use self::params::{DetectionSource, Seed, Shuffling, Source, Verbosity};
use self::records::{Order, Records};
use crate::files::Files;
use crate::params::{Batching, Prefetching, Target};
use crate::prefetch::{Prefetcher, cores};
use crate::{Attrs, DataIter, Group, Kind};

const WITH_NORMALIZATION: &[Group] = &[
    Source::describe,
    Shuffling::describe,
    Verbosity::describe,
    Batching::describe,
    Prefetching::describe,
    Augmentation::describe,
    Seed::describe,
    Normalization::describe,
    Verbosity::describe,
];
const WITHOUT_NORMALIZATION: &[Group] = WITH_NORMALIZATION.split_at(6).0;

pub(crate) const FLOAT: Kind = Kind {
    name: "ImageRecordIter",
    doc: "Iterates over the images in RecordIO files, such as im2rec.py writes.\n\n\
          Each image is decoded, resized, warped, padded, cropped to data_shape, changed in colour, normalised\n\
          and mirrored, in that order, as far as the parameters ask. Channels are red, green, blue and alpha.",
    groups: WITH_NORMALIZATION,
    open: |attrs| open(attrs, None),
};
pub(crate) const UINT8: Kind = Kind {
    name: "ImageRecordUInt8Iter",
    doc: "ImageRecordIter with dtype='uint8', which does not normalise.",
    groups: WITHOUT_NORMALIZATION,
    open: |attrs| open(attrs, Some(DType::U8)),
};
pub(crate) const INT8: Kind = Kind {
    name: "ImageRecordInt8Iter",
    doc: "ImageRecordIter with dtype='int8', which subtracts the rounded mean and saturates.",
    groups: WITHOUT_NORMALIZATION,
    open: |attrs| open(attrs, Some(DType::I8)),
};
pub(crate) const FLOAT_V1: Kind = Kind {
    name: "ImageRecordIter_v1",
    doc: "The older name of ImageRecordIter. It ignores path_imgidx and device_id.",
    groups: WITH_NORMALIZATION,
    open: |attrs| open(&as_older(attrs, &[]), None),
};
pub(crate) const UINT8_V1: Kind = Kind {
    name: "ImageRecordUInt8Iter_v1",
    doc: "The older name of ImageRecordUInt8Iter. It ignores path_imgidx and device_id, and does not mirror.",
    groups: WITHOUT_NORMALIZATION,
    open: |attrs| open(&as_older(attrs, &["mirror", "rand_mirror"]), Some(DType::U8)),
};
pub(crate) const DETECTION: Kind = Kind {
    name: "ImageDetRecordIter",
    doc: "Iterates over images with boxes, in RecordIO files.\n\n\
          A stored label is a header, whose first two numbers are its own width and an object's, and then the\n\
          objects: class, left, top, right, bottom and anything more, in fractions of the image. In a batch it\n\
          follows the image's channels, height and width and its own length, and is padded.",
    groups: &[
        DetectionSource::describe,
        Shuffling::describe,
        Verbosity::describe,
        Batching::describe,
        Prefetching::describe,
        DetectionAugmentation::describe,
        Seed::describe,
        DetectionNormalization::describe,
        Verbosity::describe,
    ],
    open: open_detection,
};

/// The original adds these to the user's seed.
const CLASSIFICATION_SEED: u32 = 111;
const DETECTION_SEED: u32 = 233;

/// The parameters as the older iterators see them.
fn as_older(attrs: &Attrs, ignored: &[&str]) -> Vec<(String, String)> {
    let kept = attrs.iter().filter(|(name, _)| name != "path_imgidx" && !ignored.contains(&name.as_str()));
    kept.cloned().chain([("device_id".into(), "-1".into())]).collect()
}

fn open(attrs: &Attrs, dtype: Option<DType>) -> Result<Box<dyn DataIter>> {
    let (source, prefetching): (Source, Prefetching) = (read_params(attrs)?, read_params(attrs)?);
    ensure!(source.label_width > 0, "label_width must be at least 1");
    let order = Order::new(read_params(attrs)?, CLASSIFICATION_SEED, source.chunks);
    let records = || match source.path_imgidx.as_str() {
        "" => Records::in_sequence(&find(&source.path_imgrec)?, source.shard, order),
        index => Records::by_index(&find(&source.path_imgrec)?, &Files::find(index)?, source.shard, order),
    };
    let seed = source.seed_aug.map(|seed| (seed as u32).wrapping_add(CLASSIFICATION_SEED));
    let (dtype, batching) = (dtype.unwrap_or(prefetching.dtype()), read_params::<Batching>(attrs)?);
    let list = LabelList::read(&source.path_imglist, Some(source.label_width))?;
    let pictures = Pictures {
        output: Output::new(&source.data_shape)?,
        augmenters: augmenters(&source.aug_seq, attrs)?,
        labels: Labels::fixed(list, source.label_width),
        seeding: order.seeding(seed, !source.path_imgidx.is_empty(), batching.batch_size),
    };
    let normalizer = Normalizer::for_classification(read_params(attrs)?, dtype);
    let context = match source.device_id {
        -1 => Context::CPU,
        id => Context { device: Device::CpuPinned, id: id as i32 },
    };
    let threads = if prefetching.ctx == Target::Cpu { cores() } else { source.preprocess_threads };
    let decoder = ImageDecoder { pictures: Arc::new(pictures), normalizer, dtype, context };
    start(attrs, &records, decoder, threads, source.verbosity)
}

fn open_detection(attrs: &Attrs) -> Result<Box<dyn DataIter>> {
    let (source, prefetching): (DetectionSource, Prefetching) = (read_params(attrs)?, read_params(attrs)?);
    let files = find(&source.path_imgrec)?;
    let order = Order::new(read_params(attrs)?, DETECTION_SEED, source.chunks);
    let width = usize::try_from(source.label_width).ok().filter(|&width| width > 0);
    let room = usize::try_from(source.label_pad_width).ok().filter(|&room| room > 0);
    let (output, augmenters) = (Output::new(&source.data_shape)?, augmenters(&source.aug_seq, attrs)?);
    let labels = Labels::padded(
        LabelList::read(&source.path_imglist, width)?,
        width,
        (room, source.label_pad_value as f32),
        Records::in_sequence(&files, source.shard, Order::AS_STORED)?,
    )?;
    let decoder = ImageDecoder {
        pictures: Arc::new(Pictures { output, augmenters, labels, seeding: records::Seeding::Fresh }),
        normalizer: Normalizer::for_detection(read_params(attrs)?),
        dtype: prefetching.dtype(),
        context: Context::CPU,
    };
    let records = || Records::in_sequence(&files, source.shard, order);
    start(attrs, &records, decoder, source.preprocess_threads, source.verbosity)
}

fn start(
    attrs: &Attrs,
    records: &dyn Fn() -> Result<Records>,
    mut decoder: ImageDecoder,
    threads: usize,
    verbosity: Verbosity,
) -> Result<Box<dyn DataIter>> {
    ensure!(threads > 0, "preprocess_threads must be at least 1");
    let (batching, prefetching) = (read_params(attrs)?, read_params(attrs)?);
    if let Some(path) = decoder.normalizer.mean_file().map(str::to_owned) {
        let mean = mean::load_or_make(&path, decoder.pictures.output, || {
            let batching = Batching { batch_size: 16, round_batch: false };
            Ok(Box::new(Prefetcher::new(records()?, decoder.unnormalized(), batching, prefetching, threads)?))
        })?;
        decoder.normalizer.set_mean_image(mean);
    }
    if verbosity.verbose {
        log::info!("decoding images on {} threads", threads.min(cores()));
    }
    Ok(Box::new(Prefetcher::new(records()?, decoder, batching, prefetching, threads)?))
}

fn find(path_imgrec: &str) -> Result<Files> {
    ensure!(!path_imgrec.is_empty(), "path_imgrec must name a RecordIO file");
    Files::find(path_imgrec)
}

fn augmenters(names: &str, attrs: &Attrs) -> Result<Vec<Box<dyn Augmenter>>> {
    let make = |name: &str| match name.trim() {
        "aug_default" => augment::augmenter(attrs),
        "det_aug_default" => detection::augmenter(attrs),
        other => bail!("aug_seq names '{other}', but the augmenters are aug_default and det_aug_default"),
    };
    names.split_terminator(',').map(make).collect()
}
