//! The operators behind `mx.np` and `mx.npx`.

#![forbid(unsafe_code)]

mod binary;
mod creation;
mod diagonal;
mod dtypes;
mod einsum;
mod formula;
mod join;
mod linalg;
mod masking;
mod norm;
mod pad;
mod product;
mod random;
mod reduce;
mod reorder;
mod reshape;
mod running;
mod search;
mod selection;
mod splice;
mod statistics;
mod twins;
mod unary;

use mxrs_core::OpDef;
use mxrs_ops_flow::gradient_row;

pub fn operators() -> Vec<OpDef> {
    let gradients = vec![
        gradient_row("_npi_backward_ediff1d", "_npi_ediff1d"),
        gradient_row("_npi_backward_nan_to_num", "_npi_nan_to_num"),
        gradient_row("_npi_backward_polyval", "_npi_polyval"),
    ];
    let families = [
        binary::rows(),
        creation::rows(),
        diagonal::rows(),
        einsum::rows(),
        gradients,
        join::rows(),
        linalg::rows(),
        masking::rows(),
        norm::rows(),
        pad::rows(),
        product::rows(),
        random::rows(),
        reduce::rows(),
        reorder::rows(),
        reshape::rows(),
        running::rows(),
        search::rows(),
        selection::rows(),
        splice::rows(),
        statistics::rows(),
        twins::rows(),
        unary::rows(),
    ];
    families.into_iter().flatten().collect()
}
