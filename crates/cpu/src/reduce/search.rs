//! The position of the first largest, or smallest, element along one axis.

use std::marker::PhantomData;
use std::ops::Range;

use mxrs_core::prefetch::Upcoming;
use mxrs_core::{DType, Error, Executable, Launch, Number, Result};

use super::Walk;
use crate::tiles::{Origins, share_out, with_scratch};

/// Elements are first tested this many at a time, without branches, since few of them set a record.
const CHUNK: usize = 32;

pub fn compile<const LARGEST: bool>(walk: Walk) -> Result<Box<dyn Executable>> {
    if walk.output_dtype != DType::I64 {
        return Err(Error::internal(format!("positions are int64, not {}", walk.output_dtype)));
    }
    Ok(match walk.arithmetic {
        DType::F32 => Box::new(Search::<f32, LARGEST> { walk, element: PhantomData }),
        DType::F64 => Box::new(Search::<f64, LARGEST> { walk, element: PhantomData }),
        _ => Box::new(Search::<i64, LARGEST> { walk, element: PhantomData }),
    })
}

struct Search<T, const LARGEST: bool> {
    walk: Walk,
    element: PhantomData<T>,
}

/// The best of the elements seen so far for one output.
#[derive(Clone, Copy, Default)]
struct Record<T, const LARGEST: bool> {
    best: T,
    position: usize,
    seen: usize,
}

impl<T: Copy + PartialOrd, const LARGEST: bool> Record<T, LARGEST> {
    #[inline(always)]
    fn is_beaten_by(&self, value: T) -> bool {
        let is_nan = |value: T| value.partial_cmp(&value).is_none();
        let is_better = if LARGEST { value > self.best } else { value < self.best };
        is_better | (is_nan(value) & !is_nan(self.best))
    }

    #[inline(always)]
    fn see(&mut self, value: T) {
        if self.seen == 0 || self.is_beaten_by(value) {
            (self.best, self.position) = (value, self.seen);
        }
        self.seen += 1;
    }

    fn see_all(&mut self, values: &[T]) {
        for chunk in values.chunks(CHUNK) {
            if chunk.iter().fold(self.seen == 0, |any, &value| any | self.is_beaten_by(value)) {
                chunk.iter().for_each(|&value| self.see(value));
            } else {
                self.seen += chunk.len();
            }
        }
    }
}

impl<T: Copy + Default + PartialOrd + Send + Sync, const LARGEST: bool> Executable for Search<T, LARGEST> {
    fn run(&self, launch: &Launch<'_>) -> Result<()> {
        let mut origins = Origins::new();
        self.walk.operands.locate(launch, &mut origins)?;
        let (scalars, cost) = (launch.scalars, self.walk.cost().saturating_mul(2));
        share_out(self.walk.groups, cost, &|groups| self.search(&origins, scalars, groups));
        Ok(())
    }
}

impl<T: Copy + Default + PartialOrd, const LARGEST: bool> Search<T, LARGEST> {
    fn search(&self, origins: &Origins, scalars: &[Number], groups: Range<usize>) {
        let walk = &self.walk;
        let mut cursor = walk.grid.cursor(origins, groups.start * walk.tiles_per_group);
        let mut records = Vec::<Record<T, LARGEST>>::new();
        with_scratch(walk.program.scratch_bytes, |scratch| {
            for _ in groups {
                let (output, kept) = (cursor.plane(walk.output), walk.kept(cursor.extent));
                records.clear();
                records.resize(kept.elements(), Record::default());
                for _ in 0..walk.tiles_per_group {
                    // SAFETY: the operands are located, and the result is a dense tile of `T`.
                    let tile = unsafe {
                        walk.program.evaluate(scratch, &cursor, scalars, &mut Upcoming::default());
                        let start = walk.program.tile(0, scratch, &cursor).start;
                        std::slice::from_raw_parts(start.cast::<T>(), cursor.extent.elements())
                    };
                    for (index, row) in tile.chunks_exact(cursor.extent.columns).enumerate() {
                        let records = &mut records[if walk.keeps_rows { index * kept.columns } else { 0 }..];
                        if walk.keeps_columns {
                            records.iter_mut().zip(row).for_each(|(record, &value)| record.see(value));
                        } else {
                            records[0].see_all(row);
                        }
                    }
                    cursor.advance();
                }
                for (row, records) in records.chunks_exact(kept.columns).enumerate() {
                    for (column, record) in records.iter().enumerate() {
                        // SAFETY: these outputs belong to this group alone.
                        unsafe { output.at::<i64>(row, column).write(record.position as i64) };
                    }
                }
            }
        });
    }
}
