//! Operators on plain tensors: arithmetic, shapes, indexing, reductions and sorting.

#![forbid(unsafe_code)]

mod binary;
mod blocks;
mod broadcast;
mod compare;
mod convert;
mod coordinates;
mod diagonal;
mod dot;
mod formulas;
mod fourier;
mod histogram;
mod index;
mod init;
mod internal;
mod join;
mod order;
mod pad;
mod reduce;
mod reorder;
mod reshape;
mod row_index;
mod slice;
mod storage;
mod unary;

use mxrs_core::OpDef;

pub fn operators() -> Vec<OpDef> {
    let families = [
        binary::rows(),
        blocks::rows(),
        broadcast::rows(),
        compare::rows(),
        convert::rows(),
        coordinates::rows(),
        diagonal::rows(),
        dot::rows(),
        formulas::rows(),
        fourier::rows(),
        histogram::rows(),
        index::rows(),
        init::rows(),
        internal::rows(),
        join::rows(),
        order::rows(),
        pad::rows(),
        reduce::rows(),
        reorder::rows(),
        reshape::rows(),
        row_index::rows(),
        slice::rows(),
        storage::rows(),
        unary::rows(),
    ];
    families.into_iter().flatten().collect()
}
