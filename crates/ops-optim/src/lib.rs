//! Optimiser steps. Each gives the new weight, and updates its state inputs in place.

#![forbid(unsafe_code)]

mod adagrad;
mod adam;
mod adaptive;
mod lamb;
mod lists;
mod sgd;
mod step;

use mxrs_core::OpDef;

pub fn operators() -> Vec<OpDef> {
    [adagrad::rows(), adam::rows(), adaptive::rows(), lamb::rows(), lists::rows(), sgd::rows()]
        .into_iter()
        .flatten()
        .collect()
}
