//! Where an image's labels come from, and how they lie in a batch.

use mxrs_core::{Error, Result, ensure};
use mxrs_engine::gate;
use mxrs_image::View;
use rustc_hash::FxHashMap;

use super::lists::read_labels;
use super::records::Records;
use crate::batching::Examples;
use crate::files::Files;

/// The image's channels, height and width, and the label's length.
const PADDED_PREFIX: usize = 4;

pub(super) struct LabelList {
    name: String,
    by_id: FxHashMap<u64, Vec<f32>>,
}

impl LabelList {
    /// `None` for an empty path.
    pub fn read(path: &str, width: Option<usize>) -> Result<Option<Self>> {
        if path.is_empty() {
            return Ok(None);
        }
        let mut by_id = FxHashMap::default();
        read_labels(&Files::find(path)?, width, |id, labels| drop(by_id.insert(id, labels)))?;
        Ok(Some(Self { name: path.to_owned(), by_id }))
    }
}

pub(super) struct Labels {
    list: Option<LabelList>,
    /// The length that every stored label must have.
    width: Option<usize>,
    /// The length of a row in a batch.
    pub row: usize,
    /// What detection labels are padded with.
    filler: Option<f32>,
}

impl Labels {
    pub fn fixed(list: Option<LabelList>, width: usize) -> Self {
        Self { list, width: Some(width), row: width, filler: None }
    }

    /// Without a list, this reads all the records to find the longest label.
    pub fn padded(
        list: Option<LabelList>,
        width: Option<usize>,
        (room, filler): (Option<usize>, f32),
        mut records: Records,
    ) -> Result<Self> {
        let mut longest = list.as_ref().and_then(|list| list.by_id.values().map(Vec::len).max()).unwrap_or(0);
        // A fork need not wait for the whole file.
        while list.is_none()
            && let Some(record) = gate::outside(|| records.next())?
        {
            longest = longest.max(record.contents().map_err(|error| record.blame(error))?.labels.len());
        }
        let room = room.unwrap_or(longest);
        ensure!(room >= longest, "label_pad_width is {room}, but a label has {longest} numbers");
        Ok(Self { list, width, row: PADDED_PREFIX + room, filler: Some(filler) })
    }

    pub fn are_boxes(&self) -> bool {
        self.filler.is_some()
    }

    pub fn choose(&self, id: u64, stored: Vec<f32>) -> Result<Vec<f32>> {
        if let Some(LabelList { name, by_id }) = &self.list {
            return by_id
                .get(&id)
                .cloned()
                .ok_or_else(|| Error::new(format!("{name} has no line for this id")));
        }
        let (found, width) = (stored.len(), self.width.unwrap_or(stored.len()));
        ensure!(found == width, "it has {found} labels, but label_width is {width}");
        Ok(stored)
    }

    pub fn row_of(&self, mut labels: Vec<f32>, image: View<'_>) -> Result<Vec<f32>> {
        if self.are_boxes() {
            let prefix: [_; PADDED_PREFIX] = [image.channels(), image.height(), image.width(), labels.len()];
            labels.splice(..0, prefix.map(|number| number as f32));
        }
        ensure!(labels.len() <= self.row, "its label is longer than it was when the file was opened");
        labels.resize(self.row, self.filler.unwrap_or(-1.0));
        Ok(labels)
    }
}
