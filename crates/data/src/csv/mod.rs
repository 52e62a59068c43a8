//! `CSVIter`.

mod dialect;

use mxrs_core::{DType, Params, Result};

use self::dialect::{Dialect, Table};
use crate::batch::{Dense, DensePair};
use crate::files::Files;
use crate::params::{Batching, Prefetching, elements};
use crate::prefetch::{Decoder, Prefetcher, cores};
use crate::text::{Decimal, Labelled, LabelledRows, Row, Rows};
use crate::{DataIter, NO_FILE};

/// Iterates over the rows of CSV files, each of which is one example.
///
/// Values may be separated by commas, semicolons, tabs, bars or spaces, and may be quoted. Titles, headers,
/// comments and blank lines are skipped. A cell that is not a number is an error.
#[derive(Params)]
pub(crate) struct CsvIter {
    /// A file, a folder of files, or several of those between semicolons.
    data_csv: String,
    /// The shape of one example, which takes a row's values in order.
    data_shape: Vec<usize>,
    /// Like `data_csv`, with a row for each example. With 'NULL', all labels are zero.
    #[param(default = "NULL")]
    label_csv: String,
    /// The shape of one label.
    #[param(default = "(1,)")]
    label_shape: Vec<usize>,
    #[param(flatten)]
    batching: Batching,
    #[param(flatten)]
    prefetching: Prefetching,
}

impl CsvIter {
    pub fn open(mut self) -> Result<Box<dyn DataIter>> {
        if self.label_csv == NO_FILE {
            self.label_shape = vec![1];
        }
        let (columns, label_columns) =
            (elements("data_shape", &self.data_shape)?, elements("label_shape", &self.label_shape)?);
        let mut data = Rows::all(Table { columns, has_decimal_commas: false }, &Files::find(&self.data_csv)?);
        let has_decimal_commas = data.next()?.is_some_and(|row| row.layout.decimal == Decimal::Comma);
        data.rewind();
        let labels = (self.label_csv != NO_FILE).then(|| Files::find(&self.label_csv)).transpose()?;
        let labels =
            labels.map(|files| Rows::all(Table { columns: label_columns, has_decimal_commas }, &files));
        let (batching, prefetching) = (self.batching, self.prefetching);
        Ok(Box::new(Prefetcher::new(LabelledRows::new(data, labels), self, batching, prefetching, cores())?))
    }
}

impl Decoder for CsvIter {
    type Example = Labelled<Dialect>;
    type Draft = DensePair;

    const PIECE: usize = 256;

    fn draft(&self, rows: usize) -> Result<DensePair> {
        let dtype = self.prefetching.dtype();
        let data = Dense::with_rows(dtype, rows, &self.data_shape)?;
        Ok(DensePair { data, label: Dense::for_labels(dtype, rows, &self.label_shape)? })
    }

    fn decode(&self, draft: &DensePair, first_row: usize, examples: &[Self::Example]) -> Result<()> {
        let dtype = self.prefetching.dtype();
        let (mut data, mut labels) = (Vec::new(), Vec::new());
        for example in examples {
            append(&example.data, self.data_shape.iter().product(), dtype, &mut data)?;
            match &example.label {
                Some(label) => append(label, self.label_shape.iter().product(), dtype, &mut labels)?,
                None => labels.resize(labels.len() + dtype.size(), 0),
            }
        }
        draft.data.write_rows(first_row, &data);
        draft.label.write_rows(first_row, &labels);
        Ok(())
    }

    fn index(example: &Self::Example) -> u64 {
        example.number
    }
}

fn append(row: &Row<Dialect>, columns: usize, dtype: DType, bytes: &mut Vec<u8>) -> Result<()> {
    row.layout.append_row(&row.line.text, columns, dtype, bytes).map_err(|error| row.line.blame(error))
}

/// The values in a CSV file, row after row, as `CSVIter` reads them.
pub fn parse_csv(bytes: &[u8], columns: usize) -> Result<Vec<f32>> {
    let mut rows = Rows::all(Table { columns, has_decimal_commas: false }, &Files::of_bytes(bytes));
    let mut values = Vec::new();
    while let Some(row) = rows.next()? {
        append(&row, columns, DType::F32, &mut values)?;
    }
    Ok(values.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
}
