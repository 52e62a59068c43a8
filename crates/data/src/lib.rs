//! Data iterators.
//!
//! An iterator is a reader of undecoded examples and a decoder. The rest is shared: `batching` makes batches
//! and epochs, and `prefetch` spreads the work over threads. Every function here must be called inside the
//! fork gate.

#![forbid(unsafe_code)]

mod batch;
mod batching;
mod csv;
mod files;
mod images;
mod libsvm;
mod mnist;
mod params;
mod prefetch;
mod random;
mod text;

use mxrs_core::{ParamInfo, Params, Result, read_params};

pub use self::batch::{Array, Batch, Csr, Dense};
use self::csv::CsvIter;
pub use self::csv::parse_csv;
use self::libsvm::LibSvmIter;
pub use self::libsvm::{SparseRow, parse_libsvm};
use self::mnist::MnistIter;

/// What a path parameter says when there is no such file.
const NO_FILE: &str = "NULL";

pub trait DataIter: Send + Sync {
    /// `None` at the end of the epoch. A bad example fails its batch, and the next call goes on after it. A
    /// file that cannot be read any further fails every call until a reset.
    fn next(&self) -> Result<Option<Batch>>;

    /// Starts another epoch.
    fn reset(&self);
}

/// Parameters, as the caller spelled them.
type Attrs = [(String, String)];

/// A kind of iterator.
pub struct Kind {
    pub name: &'static str,
    pub doc: &'static str,
    groups: &'static [Group],
    open: Open,
}

/// Lists some parameters.
type Group = fn(&mut Vec<ParamInfo>);
type Open = fn(&Attrs) -> Result<Box<dyn DataIter>>;

pub static KINDS: [Kind; 9] = [
    Kind::of::<CsvIter>("CSVIter", |attrs| read_params::<CsvIter>(attrs)?.open()),
    images::DETECTION,
    images::INT8,
    images::FLOAT,
    images::FLOAT_V1,
    images::UINT8,
    images::UINT8_V1,
    Kind::of::<LibSvmIter>("LibSVMIter", |attrs| read_params::<LibSvmIter>(attrs)?.open()),
    Kind::of::<MnistIter>("MNISTIter", |attrs| read_params::<MnistIter>(attrs)?.open()),
];

impl Kind {
    const fn of<P: Params>(name: &'static str, open: Open) -> Self {
        Self { name, doc: P::DOC, groups: &[P::describe], open }
    }

    /// In MXNet's order, in which some occur twice.
    pub fn params(&self) -> Vec<ParamInfo> {
        let mut params = Vec::new();
        self.groups.iter().for_each(|describe| describe(&mut params));
        params
    }

    /// Unknown parameters are ignored, because the frontend passes its own, such as `data_name`, along.
    pub fn open(&self, attrs: &Attrs) -> Result<Box<dyn DataIter>> {
        (self.open)(attrs).map_err(|error| error.within(self.name))
    }
}
