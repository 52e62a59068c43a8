//! `MNISTIter`.

use std::fs::File;
use std::io::Read;

use mxrs_core::{DType, Params, Result, ensure};

use crate::DataIter;
use crate::batch::{Dense, DensePair};
use crate::batching::Examples;
use crate::files::{Input, archive_kind, local_path};
use crate::params::{Batching, Prefetching, Shard};
use crate::prefetch::{Decoder, Prefetcher};
use crate::random::Random;

/// Iterates over images and labels in MNIST's file format. Pixels are divided by 256, and a last batch that
/// would be short is left out.
#[derive(Params)]
pub(crate) struct MnistIter {
    /// The file of images, uncompressed.
    #[param(default = "./train-images-idx3-ubyte")]
    image: String,
    /// The file of labels, uncompressed.
    #[param(default = "./train-labels-idx1-ubyte")]
    label: String,
    /// The number of images in a batch.
    #[param(default = 128)]
    batch_size: usize,
    /// Put the images in a random order, which is the same in every epoch.
    #[param(default = true)]
    shuffle: bool,
    /// Give each image as a vector, and not as (1, height, width).
    #[param(default = false)]
    flat: bool,
    /// The seed of the order.
    #[param(default = 0)]
    seed: i64,
    /// Do not log what was found.
    #[param(default = false)]
    silent: bool,
    #[param(flatten)]
    shard: Shard,
    #[param(flatten)]
    prefetching: Prefetching,
}

impl MnistIter {
    pub fn open(self) -> Result<Box<dyn DataIter>> {
        let (shard, batch_size) = (self.shard.checked()?, self.batch_size);
        let (images, labels) = (IdxFile::open(&self.image, 3)?, IdxFile::open(&self.label, 1)?);
        let count = images.shape[0];
        ensure!(
            labels.shape[0] == count,
            "{} has {count} images, but {} has {} labels",
            self.image,
            self.label,
            labels.shape[0]
        );
        let start = |part: usize| match part == shard.num_parts {
            true => count as u32,
            false => (count as f64 / shard.num_parts as f64 * part as f64) as u32,
        };
        let mut order: Vec<u32> = (start(shard.part_index)..start(shard.part_index + 1)).collect();
        let (name, found) = (shard.naming(&self.image), order.len());
        ensure!(found >= batch_size, "{name} has {found} images, which is less than a batch of {batch_size}");
        if self.shuffle {
            Random::new(self.seed as u32).shuffle(&mut order);
        }
        order.truncate(found - found % batch_size.max(1));
        if !self.silent {
            log::info!("{name}: {found} images");
        }
        let shape = if self.flat { vec![images.item] } else { vec![1, images.shape[1], images.shape[2]] };
        let decoder = Digits { images, labels, shape, dtype: self.prefetching.dtype() };
        let (order, batching) = (Order { name, order, next: 0 }, Batching { batch_size, round_batch: false });
        Ok(Box::new(Prefetcher::new(order, decoder, batching, self.prefetching, 2)?))
    }
}

/// `0, 0, type, rank`, a big-endian `u32` for each axis, and then the bytes.
struct IdxFile {
    input: Input,
    file: File,
    shape: Vec<usize>,
    /// The bytes in one image or label.
    item: usize,
}

impl IdxFile {
    fn open(path: &str, rank: usize) -> Result<Self> {
        let input = Input::new(local_path(path)?)?;
        let file = File::open(&input.path).map_err(|error| input.error(error))?;
        let (mut header, header_len) = (Vec::new(), 4 * (rank + 1));
        (&file).take(header_len as u64).read_to_end(&mut header).map_err(|error| input.error(error))?;
        if let Some(kind) = archive_kind(&header) {
            return Err(input.error(format_args!("the file is {kind}; unpack it first")));
        }
        ensure!(header.len() == header_len, "{path}: the file is truncated: it ends inside its header");
        let shape: Vec<usize> =
            header.as_chunks().0[1..].iter().map(|&word| u32::from_be_bytes(word) as usize).collect();
        let (claimed, present) = (
            shape.iter().map(|&length| length as u128).product(),
            u128::from(input.len) - header_len as u128,
        );
        // Converters often get the first word wrong, which does no harm if the sizes are exactly right.
        let content = if rank == 1 { "labels" } else { "images" };
        ensure!(
            header[..4] == [0, 0, 8, rank as u8] || present == claimed,
            "{path}: not an MNIST file of {content}"
        );
        ensure!(
            present >= claimed,
            "{path}: the file is truncated: its header claims {claimed} bytes, but {present} follow"
        );
        ensure!(claimed > 0, "{path}: the file holds no {content}");
        Ok(Self { input, file, item: shape[1..].iter().product(), shape })
    }

    fn read(&self, numbers: &[u32], factor: f32) -> Result<Vec<f32>> {
        let mut bytes = vec![0; numbers.len() * self.item];
        for (item, &number) in bytes.chunks_mut(self.item).zip(numbers) {
            let offset = 4 * (self.shape.len() + 1) + number as usize * self.item;
            mxrs_platform::read_exact_at(&self.file, item, offset as u64)
                .map_err(|error| self.input.error(error))?;
        }
        Ok(bytes.into_iter().map(|byte| f32::from(byte) * factor).collect())
    }
}

struct Order {
    name: String,
    order: Vec<u32>,
    next: usize,
}

impl Examples for Order {
    type Example = u32;

    fn name(&self) -> String {
        self.name.clone()
    }

    fn next(&mut self) -> Result<Option<u32>> {
        self.next += 1;
        Ok(self.order.get(self.next - 1).copied())
    }

    fn rewind(&mut self) {
        self.next = 0;
    }
}

struct Digits {
    images: IdxFile,
    labels: IdxFile,
    shape: Vec<usize>,
    dtype: DType,
}

impl Decoder for Digits {
    type Example = u32;
    type Draft = DensePair;

    const PIECE: usize = 128;

    fn draft(&self, rows: usize) -> Result<DensePair> {
        let data = Dense::with_rows(self.dtype, rows, &self.shape)?;
        Ok(DensePair { data, label: Dense::for_labels(self.dtype, rows, &[1])? })
    }

    fn decode(&self, draft: &DensePair, first_row: usize, numbers: &[u32]) -> Result<()> {
        let factor = if self.dtype.is_float() { 1.0 / 256.0 } else { 1.0 };
        draft.data.write_floats(first_row * self.images.item, &self.images.read(numbers, factor)?);
        draft.label.write_floats(first_row, &self.labels.read(numbers, 1.0)?);
        Ok(())
    }

    fn index(number: &u32) -> u64 {
        u64::from(*number)
    }
}
