//! From a record to a row of a batch.

use std::sync::Arc;

use mxrs_core::{Context, DType, Result, ensure};
use mxrs_image::{Colors, Margins, Orientation, Size};

use super::canvas::{Augmenter, Canvas, Output};
use super::labels::Labels;
use super::normalize::Normalizer;
use super::records::{Contents, Record, Seeding};
use crate::batch::{Dense, DensePair};
use crate::prefetch::Decoder;

/// All that comes before normalising, which computing the mean image needs too.
pub(super) struct Pictures {
    pub output: Output,
    pub augmenters: Vec<Box<dyn Augmenter>>,
    pub labels: Labels,
    pub seeding: Seeding,
}

pub(super) struct ImageDecoder {
    pub pictures: Arc<Pictures>,
    pub normalizer: Normalizer,
    pub dtype: DType,
    pub context: Context,
}

impl ImageDecoder {
    pub fn unnormalized(&self) -> Self {
        Self { pictures: self.pictures.clone(), normalizer: Normalizer::PLAIN, dtype: DType::F32, ..*self }
    }

    fn decode_one(&self, draft: &DensePair, row: usize, record: &Record) -> Result<()> {
        let Pictures { output, augmenters, labels, seeding } = &*self.pictures;
        let Contents { labels: stored, image } = record.contents()?;
        let mut label = labels.choose(record.id(), stored)?;
        let image = match output.channels {
            1 => mxrs_image::decode(image, Colors::Grey, Orientation::Upright),
            3 => mxrs_image::decode(image, Colors::Rgb, Orientation::Upright),
            _ => mxrs_image::decode(image, Colors::AsStored, Orientation::AsStored),
        }?;
        let (found, wanted) = (image.channels(), output.channels);
        ensure!(found == wanted, "the image has {found} channels, but data_shape has {wanted}");

        let (mut canvas, mut random) = (Canvas::from(image), seeding.random(record, row));
        for augmenter in augmenters {
            augmenter.apply(&mut canvas, &mut label, &mut random)?;
        }
        draft.label.write_floats(row * labels.row, &labels.row_of(label, canvas.view()?)?);
        if canvas.size() != output.size {
            let (Size { width, height }, room) = (canvas.size(), output.size);
            // Only a detection label says how much of the row the image fills.
            ensure!(
                labels.are_boxes() && width <= room.width && height <= room.height,
                "the augmenters leave an image that is {width} by {height}, which does not fit data_shape"
            );
            canvas.pad(
                Margins { top: 0, left: 0, bottom: room.height - height, right: room.width - width },
                &[],
            )?;
        }
        self.normalizer.write(canvas.view()?, &mut random, &draft.data, row);
        Ok(())
    }
}

impl Decoder for ImageDecoder {
    type Example = Record;
    type Draft = DensePair;

    const PIECE: usize = 1;

    fn draft(&self, rows: usize) -> Result<DensePair> {
        let data = Dense::with_rows(self.dtype, rows, &self.pictures.output.shape())?;
        Ok(DensePair { data, label: Dense::for_labels(DType::F32, rows, &[self.pictures.labels.row])? })
    }

    fn decode(&self, draft: &DensePair, first_row: usize, records: &[Record]) -> Result<()> {
        let mut rows = (first_row..).zip(records);
        rows.try_for_each(|(row, record)| {
            self.decode_one(draft, row, record).map_err(|error| record.blame(error))
        })
    }

    fn index(record: &Record) -> u64 {
        record.id()
    }

    fn context(&self) -> Context {
        self.context
    }
}
