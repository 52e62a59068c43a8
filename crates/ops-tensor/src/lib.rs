//! Operators on plain tensors: arithmetic, shapes, indexing, reductions and random numbers.

#![forbid(unsafe_code)]

mod binary;
mod broadcast;
mod compare;
mod convert;
mod dot;
mod formulas;
mod index;
mod init;
mod join;
mod random;
mod reduce;
mod reorder;
mod reshape;
mod slice;
mod storage;
mod unary;

use mxrs_core::OpDef;

pub fn operators() -> Vec<OpDef> {
    let families = [
        binary::rows(),
        broadcast::rows(),
        compare::rows(),
        convert::rows(),
        dot::rows(),
        formulas::rows(),
        index::rows(),
        init::rows(),
        join::rows(),
        random::rows(),
        reduce::rows(),
        reorder::rows(),
        reshape::rows(),
        slice::rows(),
        storage::rows(),
        unary::rows(),
    ];
    families.into_iter().flatten().collect()
}
