//! `LibSVMIter`.

mod row;

use std::sync::OnceLock;

use mxrs_core::{DType, Params, Result, bail, ensure};

use self::row::{Columns, SparseText, check_single_label};
use crate::batch::{Array, Csr, Dense};
use crate::files::{Files, local_path};
use crate::params::{Batching, Prefetching, Shard, elements};
use crate::prefetch::{Decoder, Prefetcher, cores};
use crate::text::{Decimal, Labelled, LabelledRows, Row, Rows};
use crate::{DataIter, NO_FILE};

/// Iterates over LibSVM files, and gives the data as `csr` arrays.
///
/// Each line is one example: a label, and then `index:value` for each feature that is not zero. Indices count
/// from 0, or from 1 if the path ends with `?indexing_mode=1`. Titles, comments and blank lines are skipped.
#[derive(Params)]
pub(crate) struct LibSvmIter {
    /// A file, a folder of files, or several of those between semicolons.
    data_libsvm: String,
    /// The number of features, as a tuple of one item.
    data_shape: Vec<usize>,
    /// Like `data_libsvm`. The features of its lines become the labels, as `csr` arrays. With 'NULL', each
    /// example's label is the first number on its line.
    #[param(default = "NULL")]
    label_libsvm: String,
    /// The number of labels of one example, as a tuple of one item. It is more than 1 just with
    /// `label_libsvm`.
    #[param(default = "(1,)")]
    label_shape: Vec<usize>,
    #[param(flatten)]
    shard: Shard,
    #[param(flatten)]
    batching: Batching,
    #[param(flatten)]
    prefetching: Prefetching,
}

impl LibSvmIter {
    pub fn open(self) -> Result<Box<dyn DataIter>> {
        let shard = self.shard.checked()?;
        let (files, data) = find(&self.data_libsvm, "data_shape", &self.data_shape)?;
        let labels = (self.label_libsvm != NO_FILE)
            .then(|| find(&self.label_libsvm, "label_shape", &self.label_shape));
        let (label_files, labels) = labels.transpose()?.unzip();
        ensure!(
            labels.is_some() == (elements("label_shape", &self.label_shape)? > 1),
            "label_shape must be (1,) without label_libsvm, and larger with it"
        );
        let bytes = shard.of(files.len(), 1);
        let (earlier, is_last) = (Rows::new(SparseText, &files, 0..bytes.start), bytes.end == files.len());
        let label_rows = label_files.map(|files| Rows::all(SparseText, &files));
        let rows = LabelledRows::new(Rows::new(SparseText, &files, bytes), label_rows).into_part(
            shard.naming(&files.name),
            earlier,
            is_last,
        )?;
        let decoder = SparseDecoder { data, labels, dtype: self.prefetching.dtype() };
        Ok(Box::new(Prefetcher::new(rows, decoder, self.batching, self.prefetching, cores())?))
    }
}

/// The files and their columns, by a path that may end with options.
fn find(given: &str, shape_name: &str, shape: &[usize]) -> Result<(Files, Columns)> {
    ensure!(shape.len() == 1, "{shape_name} must have one axis, but has {}", shape.len());
    let mut columns = Columns { count: elements(shape_name, shape)?, first: 0 };
    let is_plain = local_path(given)?.exists();
    let (path, options) = given.rsplit_once('?').filter(|_| !is_plain).unwrap_or((given, ""));
    let files = Files::find(path)?;
    for option in options.split_terminator('&') {
        match option {
            "indexing_mode=1" => columns.first = 1,
            "indexing_mode=0" | "format=libsvm" => {}
            _ => bail!("{path}: the option {option} is not supported; indexing_mode may be 0 or 1"),
        }
    }
    Ok((files, columns))
}

struct SparseDecoder {
    data: Columns,
    labels: Option<Columns>,
    dtype: DType,
}

/// Rows as they are gathered.
struct Gathered {
    columns: Columns,
    dtype: DType,
    /// `None` when the first number on each line is not wanted.
    labels: Option<Vec<u8>>,
    values: Vec<u8>,
    indptr: Vec<i64>,
    indices: Vec<i64>,
}

impl Gathered {
    fn new(columns: Columns, dtype: DType, wants_labels: bool) -> Self {
        let labels = wants_labels.then(Vec::new);
        Self { columns, dtype, labels, values: Vec::new(), indptr: vec![0], indices: Vec::new() }
    }

    fn push(&mut self, row: &Row<Decimal>) -> Result<()> {
        let start = self.indices.len();
        if self.dtype != DType::F32 || self.push_clean(row).is_none() {
            self.indices.truncate(start);
            self.values.truncate(start * self.dtype.size());
            self.push_any(row).map_err(|error| row.line.blame(error))?;
        }
        self.indptr.push(self.indices.len() as i64);
        Ok(())
    }

    fn push_clean(&mut self, row: &Row<Decimal>) -> Option<()> {
        let label = self.columns.read_clean(&row.line.text, row.layout, |column, value| {
            self.indices.push(column as i64);
            self.values.extend_from_slice(&value.to_le_bytes());
        })?;
        self.labels.iter_mut().for_each(|labels| labels.extend(label.to_le_bytes()));
        Some(())
    }

    fn push_any(&mut self, row: &Row<Decimal>) -> Result<()> {
        let (decimal, dtype) = (row.layout, self.dtype);
        let read_label = |label: &str| match &mut self.labels {
            Some(labels) => {
                check_single_label(label, decimal).and_then(|()| decimal.append(label, dtype, labels))
            }
            None => label.split(',').try_for_each(|class| decimal.float(class).map(drop)),
        };
        let read_feature = |column: usize, value: &str| {
            self.indices.push(column as i64);
            decimal.append(value, dtype, &mut self.values)
        };
        self.columns.read(&row.line.text, decimal, read_label, read_feature)
    }

    fn to_csr(&self) -> Result<Array> {
        Ok(Array::Csr(Box::new(Csr {
            shape: [self.indptr.len() - 1, self.columns.count].into(),
            values: Dense::vector(self.dtype, &self.values)?,
            indptr: Dense::vector(DType::I64, bytemuck::cast_slice(&self.indptr))?,
            indices: Dense::vector(DType::I64, bytemuck::cast_slice(&self.indices))?,
        })))
    }
}

#[derive(Default)]
struct SparseDraft(OnceLock<(Array, Array)>);

impl From<SparseDraft> for (Array, Array) {
    fn from(draft: SparseDraft) -> Self {
        draft.0.into_inner().expect("the one piece was decoded")
    }
}

impl Decoder for SparseDecoder {
    type Example = Labelled<Decimal>;
    type Draft = SparseDraft;

    /// A row's place depends on the rows before it, so threads take whole batches.
    const PIECE: usize = usize::MAX;

    fn draft(&self, _rows: usize) -> Result<SparseDraft> {
        Ok(SparseDraft::default())
    }

    fn decode(&self, draft: &SparseDraft, _first_row: usize, examples: &[Self::Example]) -> Result<()> {
        let mut data = Gathered::new(self.data, self.dtype, self.labels.is_none());
        let mut labels = self.labels.map(|columns| Gathered::new(columns, self.dtype, false));
        for example in examples {
            data.push(&example.data)?;
            if let (Some(labels), Some(row)) = (&mut labels, &example.label) {
                labels.push(row)?;
            }
        }
        let labels = match labels {
            Some(labels) => labels.to_csr()?,
            None => Array::Dense(Dense::vector(self.dtype, data.labels.as_deref().unwrap_or_default())?),
        };
        let arrays = (data.to_csr()?, labels);
        draft.0.get_or_init(|| arrays);
        Ok(())
    }

    fn index(example: &Self::Example) -> u64 {
        example.number
    }
}

/// A line of a LibSVM file.
#[derive(Clone, Debug, PartialEq)]
pub struct SparseRow {
    pub label: f32,
    /// Columns, in ascending order, and their values.
    pub features: Vec<(usize, f32)>,
}

/// The rows in a LibSVM file, as `LibSVMIter` reads them.
pub fn parse_libsvm(bytes: &[u8], columns: usize) -> Result<Vec<SparseRow>> {
    let floats =
        |bytes: &[u8]| bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect::<Vec<_>>();
    let (mut rows, mut parsed) = (Rows::all(SparseText, &Files::of_bytes(bytes)), Vec::new());
    while let Some(row) = rows.next()? {
        let mut one = Gathered::new(Columns { count: columns, first: 0 }, DType::F32, true);
        one.push(&row)?;
        let features = one.indices.iter().map(|&column| column as usize).zip(floats(&one.values)).collect();
        parsed.push(SparseRow { label: floats(&one.labels.unwrap_or_default())[0], features });
    }
    Ok(parsed)
}
