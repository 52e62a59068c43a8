//! The predictor API.

mod array_list;
mod create;
mod request;
mod run;

use std::sync::{Arc, Mutex};

use mxrs_core::{Error, Result, Shape};
use mxrs_runtime::Predictor;

use self::create::PredictorHandle;
use crate::abi::{HandleKind, Table};

static PREDICTORS: Table<Arc<Entry>> = Table::new(HandleKind::Predictor);

struct Entry {
    predictor: Predictor,
    /// One for each output, because programs ask for several before they read any.
    returned_shapes: Mutex<Vec<Vec<u32>>>,
}

fn register(predictor: Predictor) -> PredictorHandle {
    let returned_shapes = vec![Vec::new(); predictor.output_count()].into();
    PREDICTORS.insert(Arc::new(Entry { predictor, returned_shapes }))
}

fn narrowed(shape: &Shape) -> Result<Vec<u32>> {
    let lengths: Option<_> = shape.iter().map(|&length| length.try_into().ok()).collect();
    lengths.ok_or_else(|| Error::new(format!("the shape {shape} does not fit 32 bits")))
}
