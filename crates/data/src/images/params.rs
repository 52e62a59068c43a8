//! The parameters that say where images come from, and in what order.

use mxrs_core::Params;

use crate::params::Shard;

#[derive(Params)]
pub(super) struct Source {
    /// A .lst file whose labels replace those in the records. A line holds a record's id, labels and a path.
    #[param(default = "")]
    pub path_imglist: String,
    /// A .rec file, a folder of them, or several of those between semicolons.
    #[param(default = "")]
    pub path_imgrec: String,
    /// The .idx file of the records. With it, `shuffle` mixes all of them, and parts go by count.
    #[param(default = "")]
    pub path_imgidx: String,
    /// The augmenters to apply, between commas.
    #[param(default = "aug_default")]
    pub aug_seq: String,
    /// The number of labels of one image.
    #[param(default = 1)]
    pub label_width: usize,
    /// (channels, height, width), with 1, 3 or 4 channels.
    pub data_shape: Vec<usize>,
    /// The most threads that decode in the background.
    #[param(default = 4)]
    pub preprocess_threads: usize,
    #[param(flatten)]
    pub verbosity: Verbosity,
    #[param(flatten)]
    pub shard: Shard,
    /// Batches are in the context cpu_pinned(device_id), or with -1 in cpu(0).
    #[param(default = 0)]
    pub device_id: i64,
    #[param(flatten)]
    pub chunks: Chunks,
    /// A seed that makes the augmentation depend on an image's position alone, so that every epoch repeats
    /// it.
    pub seed_aug: Option<i64>,
}

#[derive(Params)]
pub(super) struct DetectionSource {
    /// A .lst file whose labels replace those in the records. A line holds a record's id, labels and a path.
    #[param(default = "")]
    pub path_imglist: String,
    /// A .rec file, a folder of them, or several of those between semicolons.
    #[param(default = "./data/imgrec.rec")]
    pub path_imgrec: String,
    /// The augmenters to apply, between commas. Only det_aug_default moves the boxes.
    #[param(default = "det_aug_default")]
    pub aug_seq: String,
    /// The length of every stored label, or -1 if they differ.
    #[param(default = -1)]
    pub label_width: i64,
    /// (channels, height, width), with 1, 3 or 4 channels.
    pub data_shape: Vec<usize>,
    /// The most threads that decode in the background.
    #[param(default = 4)]
    pub preprocess_threads: usize,
    #[param(flatten)]
    pub verbosity: Verbosity,
    #[param(flatten)]
    pub shard: Shard,
    #[param(flatten)]
    pub chunks: Chunks,
    /// The length that labels are padded to. With 0 or -1, that of the longest.
    #[param(default = 0)]
    pub label_pad_width: i64,
    /// What labels are padded with.
    #[param(default = -1)]
    pub label_pad_value: f64,
}

#[derive(Params, Clone, Copy)]
pub(super) struct Chunks {
    /// Unless 0, read chunks of about this many MiB in a random order. It has no effect with an index.
    #[param(default = 0)]
    pub shuffle_chunk_size: usize,
    /// The seed of the chunks' order.
    #[param(default = 0)]
    pub shuffle_chunk_seed: i64,
}

#[derive(Params)]
pub(super) struct Shuffling {
    /// Give the images another order in each epoch. Without an index, they mix within 64 MiB of the file.
    #[param(default = false)]
    pub shuffle: bool,
    #[param(flatten)]
    pub seed: Seed,
}

#[derive(Params)]
pub(super) struct Seed {
    /// The seed of the order and of the augmentation.
    #[param(default = 0)]
    pub seed: i64,
}

#[derive(Params, Clone, Copy)]
pub(super) struct Verbosity {
    /// Log the number of threads, if MXNET_LOG is info.
    #[param(default = true)]
    pub verbose: bool,
}
