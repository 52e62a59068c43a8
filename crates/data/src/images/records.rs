//! Reads the records of one part, in the order that the parameters ask for.

use std::sync::Arc;

use mxrs_core::{Error, Result, ensure};
use mxrs_io::recordio::Reader;

use super::lists::read_offsets;
use super::params::{Chunks, Shuffling};
use crate::batching::Examples;
use crate::files::{Files, Input, Span, Stream};
use crate::params::Shard;
use crate::random::{Random, mixed};

/// Without an index, this much is held, still encoded, and shuffled.
const WINDOW: usize = 64 << 20;
/// What a record costs to hold, beyond its bytes.
const OVERHEAD: usize = 64;
/// The original adds this to the seed of the chunks' order.
const CHUNK_SEED: u32 = 666;
/// `u32 label count, f32 label, u64 id, u64 second id`.
const HEADER: usize = 24;

#[derive(Clone)]
pub(super) struct Record {
    bytes: Arc<Vec<u8>>,
    input: Arc<Input>,
    offset: u64,
    /// Counted from the start of the pass, in the order of reading.
    number: u32,
    /// Differs from record to record and from pass to pass.
    seed: u32,
}

pub(super) struct Contents<'a> {
    pub labels: Vec<f32>,
    pub image: &'a [u8],
}

impl Record {
    pub fn id(&self) -> u64 {
        self.bytes.get(8..).and_then(<[u8]>::first_chunk).map_or(0, |&id| u64::from_le_bytes(id))
    }

    pub fn contents(&self) -> Result<Contents<'_>> {
        let length = self.bytes.len();
        ensure!(length >= HEADER, "it has {length} bytes, which is less than an image's header");
        let (header, rest) = self.bytes.split_at(HEADER);
        let words = header.as_chunks().0;
        let count = u32::from_le_bytes(words[0]) as usize;
        ensure!(count <= rest.len() / 4, "its header claims {count} labels, but it has only {length} bytes");
        let (labels, image) = rest.split_at(4 * count);
        let labels = if count == 0 { &words[1..2] } else { labels.as_chunks().0 };
        Ok(Contents { labels: labels.iter().copied().map(f32::from_le_bytes).collect(), image })
    }

    pub fn blame(&self, error: Error) -> Error {
        let (path, offset, id) = (self.input.path.display(), self.offset, self.id());
        error.within(format_args!("{path}: the record at byte {offset}, with id {id}"))
    }
}

/// Where an image's augmentation takes its seed from. It is never the thread, so timing changes nothing.
#[derive(Clone, Copy)]
pub(super) enum Seeding {
    Fresh,
    ByRowOfBatch(u32),
    ByPlaceInFile(u32),
}

impl Seeding {
    pub fn random(self, record: &Record, row: usize) -> Random {
        Random::new(match self {
            Self::Fresh => record.seed,
            Self::ByRowOfBatch(first) => first.wrapping_add(row as u32),
            Self::ByPlaceInFile(first) => first.wrapping_add(record.number),
        })
    }
}

#[derive(Clone, Copy)]
pub(super) struct Order {
    shuffle: bool,
    seed: u32,
    chunks: Chunks,
}

impl Order {
    pub const AS_STORED: Self =
        Self { shuffle: false, seed: 0, chunks: Chunks { shuffle_chunk_size: 0, shuffle_chunk_seed: 0 } };

    pub fn new(shuffling: Shuffling, seed_offset: u32, chunks: Chunks) -> Self {
        Self {
            shuffle: shuffling.shuffle,
            seed: (shuffling.seed.seed as u32).wrapping_add(seed_offset),
            chunks,
        }
    }

    /// With a fixed seed, each image gets the one that the original gives it.
    pub fn seeding(self, fixed: Option<u32>, has_index: bool, batch_size: usize) -> Seeding {
        match fixed {
            None => Seeding::Fresh,
            Some(seed) if has_index => Seeding::ByRowOfBatch(seed),
            Some(seed) if self.shuffle => Seeding::ByPlaceInFile(seed.wrapping_add(batch_size as u32)),
            Some(seed) => Seeding::ByPlaceInFile(seed),
        }
    }
}

type InputReader = Reader<Box<dyn Stream>>;

enum Route {
    /// Where the records start, in all the files together.
    Index(Vec<u64>),
    /// The files are cut into `total` chunks, of which these are read.
    Chunks { numbers: Vec<usize>, total: usize, random: Random },
}

pub(super) struct Records {
    name: String,
    files: Files,
    order: Order,
    route: Route,
    /// How far along the route this pass is.
    step: usize,
    /// What is left of the current chunk, with the next one last.
    spans: Vec<Span>,
    open: Option<(Arc<Input>, InputReader)>,
    is_in_span: bool,
    /// Shuffled records, with the next one last.
    window: Vec<Record>,
    random: Random,
    number: u32,
    pass_seed: u32,
    part_seed: u32,
}

impl Records {
    pub fn in_sequence(files: &Files, shard: Shard, order: Order) -> Result<Self> {
        let Shard { num_parts, part_index } = shard.checked()?;
        let mebibytes = files.len() as f64 / num_parts as f64 / 2f64.powi(20);
        let count = match order.chunks.shuffle_chunk_size {
            0 => 1,
            size => ((1.1 * mebibytes / size as f64).ceil() as usize).max(1),
        };
        let terms = [part_index, num_parts, count, order.chunks.shuffle_chunk_seed as usize];
        let random = Random::new(terms.iter().fold(CHUNK_SEED, |sum, &term| sum.wrapping_add(term as u32)));
        let numbers = (part_index * count..(part_index + 1) * count).collect();
        Self::new(files, shard, order, Route::Chunks { numbers, total: num_parts * count, random })
    }

    pub fn by_index(files: &Files, index: &Files, shard: Shard, order: Order) -> Result<Self> {
        let mut offsets = read_offsets(index, files)?;
        offsets.sort_unstable();
        let part = shard.checked()?.of(offsets.len() as u64, 1);
        Self::new(files, shard, order, Route::Index(offsets[part.start as usize..part.end as usize].to_vec()))
    }

    fn new(files: &Files, shard: Shard, order: Order, route: Route) -> Result<Self> {
        if let Some(span) = files.spans(0..files.len()).iter().find(|span| span.input.len % 4 != 0) {
            return Err(span
                .input
                .error("the file is truncated or is not RecordIO: 4 does not divide its length"));
        }
        let part_seed = mixed(order.seed, shard.part_index as u32);
        let mut records = Self {
            name: shard.naming(&files.name),
            files: files.clone(),
            order,
            route,
            step: 0,
            spans: Vec::new(),
            open: None,
            is_in_span: false,
            window: Vec::new(),
            random: Random::new(order.seed),
            number: 0,
            pass_seed: part_seed,
            part_seed,
        };
        records.rewind();
        Ok(records)
    }

    fn reader(&mut self, input: &Arc<Input>) -> Result<&mut InputReader> {
        self.open.take_if(|(open, _)| !Arc::ptr_eq(open, input));
        Ok(match &mut self.open {
            Some((_, reader)) => reader,
            closed => &mut closed.insert((input.clone(), Reader::new(input.open()?))).1,
        })
    }

    fn read_at(&mut self, input: Arc<Input>, offset: u64) -> Result<Record> {
        let reader = self.reader(&input)?;
        let bytes =
            reader.seek(offset).and_then(|()| reader.read()).map_err(|error| input.error(error.message()))?;
        let bytes = bytes.ok_or_else(|| input.error("the file has become shorter since it was opened"))?;
        let number = self.number;
        self.number = number.wrapping_add(1);
        Ok(Record { bytes: Arc::new(bytes), input, offset, number, seed: mixed(self.pass_seed, number) })
    }

    fn next_in_chunk(&mut self) -> Result<Option<Record>> {
        while let Some(Span { input, bytes }) = self.spans.last().cloned() {
            let is_entering = !std::mem::replace(&mut self.is_in_span, true);
            let reader = self.reader(&input)?;
            if is_entering {
                // A search would pass over damage at the start of a file.
                let entered = if bytes.start == 0 { reader.seek(0) } else { reader.find_record(bytes.start) };
                entered.map_err(|error| input.error(error.message()))?;
            }
            let offset = reader.position();
            if offset < bytes.end {
                return self.read_at(input, offset).map(Some);
            }
            self.spans.pop();
            self.is_in_span = false;
        }
        Ok(None)
    }

    fn fill_window(&mut self) -> Result<()> {
        let mut held = 0;
        while held < WINDOW
            && let Some(record) = self.next_in_chunk()?
        {
            held += record.bytes.len() + OVERHEAD;
            self.window.push(record);
        }
        self.random.shuffle(&mut self.window);
        self.window.reverse();
        Ok(())
    }
}

impl Examples for Records {
    type Example = Record;

    fn name(&self) -> String {
        self.name.clone()
    }

    fn next(&mut self) -> Result<Option<Record>> {
        loop {
            if self.order.shuffle && self.window.is_empty() {
                self.fill_window()?;
            }
            let found = if self.order.shuffle { self.window.pop() } else { self.next_in_chunk()? };
            if found.is_some() {
                return Ok(found);
            }
            self.step += 1;
            match &self.route {
                Route::Index(offsets) => {
                    let Some(&offset) = offsets.get(self.step - 1) else { return Ok(None) };
                    let (input, offset) = self.files.locate(offset).expect("the index was checked");
                    return self.read_at(input, offset).map(Some);
                }
                Route::Chunks { numbers, total, .. } => {
                    let Some(&part_index) = numbers.get(self.step - 1) else { return Ok(None) };
                    self.spans =
                        self.files.spans(Shard { num_parts: *total, part_index }.of(self.files.len(), 4));
                    self.spans.reverse();
                }
            }
        }
    }

    fn rewind(&mut self) {
        (self.step, self.number, self.is_in_span) = (0, 0, false);
        self.spans.clear();
        self.window.clear();
        self.pass_seed = mixed(self.pass_seed, u32::MAX);
        match &mut self.route {
            Route::Index(offsets) if self.order.shuffle => {
                offsets.sort_unstable();
                self.random.shuffle(offsets);
            }
            Route::Index(_) => {}
            Route::Chunks { numbers, random, .. } => random.shuffle(numbers),
        }
    }

    fn reseed(&mut self, salt: u32) {
        self.pass_seed = mixed(self.part_seed, salt);
        self.random = Random::new(mixed(self.order.seed, salt));
        if let Route::Chunks { numbers, random, .. } = &mut self.route {
            numbers.sort_unstable();
            *random = Random::new(mixed(self.order.chunks.shuffle_chunk_seed as u32, self.pass_seed));
        }
    }
}
