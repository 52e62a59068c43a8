//! Storage types, and where a sparse array keeps its values.

use std::fmt;
use std::ops::Range;

use crate::{Choice, Error, Result, Shape, bail, ensure};

/// The discriminants are the codes of the C API and of saved files.
#[derive(Choice, Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum StorageType {
    #[default]
    #[param(name = "default")]
    Dense = 0,
    /// Some positions of the first axis are stored, and the others are zero.
    #[param(name = "row_sparse")]
    RowSparse = 1,
    /// A matrix in compressed sparse rows.
    Csr = 2,
}

impl StorageType {
    pub fn from_code(code: i32) -> Result<Self> {
        let known = [Self::Dense, Self::RowSparse, Self::Csr].into_iter().find(|kind| kind.code() == code);
        known.ok_or_else(|| Error::new(format!("{code} is not the code of a storage type")))
    }

    pub fn code(self) -> i32 {
        self as i32
    }

    pub fn is_sparse(self) -> bool {
        self != Self::Dense
    }

    /// Fails unless an array of this shape can be stored in this way.
    pub fn check_shape(self, shape: &Shape) -> Result<()> {
        ensure!(
            self != Self::Csr || shape.rank() == 2,
            "a csr array is a matrix, so it cannot have shape {shape}"
        );
        ensure!(self != Self::RowSparse || shape.rank() > 0, "a row_sparse array needs at least one axis");
        Ok(())
    }

    /// The shape of the values, when there are `count` indices.
    pub fn stored_shape(self, shape: &Shape, count: usize) -> Shape {
        if self == Self::Csr { [count].into() } else { shape.with(0, count) }
    }
}

impl fmt::Display for StorageType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["default", "row_sparse", "csr"][*self as usize])
    }
}

/// The index arrays of a sparse array. A negative index from outside is kept as its bits.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pattern {
    /// Where each row of a CSR matrix starts among `indices`, and where the last ends. Otherwise empty.
    pub indptr: Vec<usize>,
    /// The stored rows; or, in a CSR matrix, the column of each stored value.
    pub indices: Vec<usize>,
}

/// A list of zeros whose length comes from a shape, and so may not fit in memory.
pub fn zeroed_indices(length: usize) -> Result<Vec<usize>> {
    let mut list = Vec::new();
    list.try_reserve_exact(length).map_err(|_| Error::new(format!("out of memory for {length} indices")))?;
    list.resize(length, 0);
    Ok(list)
}

impl Pattern {
    pub fn of_rows(indices: Vec<usize>) -> Self {
        Self { indptr: Vec::new(), indices }
    }

    /// The index arrays, in the order of the C API and of files.
    pub fn arrays(&self, storage: StorageType) -> Vec<&[usize]> {
        if storage == StorageType::Csr { vec![&self.indptr, &self.indices] } else { vec![&self.indices] }
    }

    /// The positions among `indices` of a CSR matrix's row.
    pub fn row(&self, row: usize) -> Range<usize> {
        self.indptr[row]..self.indptr[row + 1]
    }

    /// The row and the column of each stored value of a CSR matrix.
    pub fn coordinates(&self) -> impl Iterator<Item = (usize, usize)> {
        let rows = self.indptr.windows(2).enumerate();
        rows.flat_map(|(row, ends)| self.indices[ends[0]..ends[1]].iter().map(move |&column| (row, column)))
    }

    /// Fails unless the lengths of the index arrays suit the array's shape and that of its values.
    pub fn check_lengths(&self, storage: StorageType, shape: &Shape, stored: &Shape) -> Result<()> {
        let (count, expected) = (self.indices.len(), storage.stored_shape(shape, self.indices.len()));
        ensure!(
            *stored == expected,
            "a {storage} array of shape {shape} with {count} indices needs data of shape {expected}, not {stored}"
        );
        // MXNet leaves out the `indptr` of a matrix that has never held anything.
        let is_blank = self.indptr.is_empty() && count == 0;
        ensure!(
            storage != StorageType::Csr || is_blank || self.indptr.len() == shape[0] + 1,
            "a csr array of shape {shape} needs an indptr of length {}, not {}",
            shape[0] + 1,
            self.indptr.len()
        );
        Ok(())
    }

    /// Fails unless every index is in range, and says whether they strictly ascend (in each row, for CSR).
    pub fn check(&self, storage: StorageType, shape: &Shape, stored: &Shape) -> Result<bool> {
        self.check_lengths(storage, shape, stored)?;
        let (axis, what) = if storage == StorageType::Csr { (1, "column") } else { (0, "row") };
        if let Some(&index) = self.indices.iter().find(|&&index| index >= shape[axis]) {
            bail!("{what} index {} is out of range for a {storage} array of shape {shape}", index as i64);
        }
        let ascend = |indices: &[usize]| indices.is_sorted_by(|a, b| a < b);
        let Some((&first, &last)) = self.indptr.first().zip(self.indptr.last()) else {
            return Ok(ascend(&self.indices));
        };
        ensure!(
            first == 0 && last == self.indices.len() && self.indptr.is_sorted(),
            "the indptr of a csr array must rise from 0 to the number of stored values, {}",
            self.indices.len()
        );
        Ok((0..shape[0]).all(|row| ascend(&self.indices[self.row(row)])))
    }
}

/// Items sorted by a key. Those with equal keys keep their order.
pub struct Groups {
    /// Ascending.
    pub keys: Vec<usize>,
    /// A row for each key, which lists the positions of its items.
    pub members: Pattern,
}

impl Groups {
    /// Every key is below `bound`.
    pub fn of(keys: &[usize], bound: usize) -> Self {
        let order = if bound <= 4 * keys.len() {
            let (mut next, mut order) = (vec![0; bound + 1], vec![0; keys.len()]);
            keys.iter().for_each(|&key| next[key + 1] += 1);
            (0..bound).for_each(|key| next[key + 1] += next[key]);
            for (position, &key) in keys.iter().enumerate() {
                order[next[key]] = position;
                next[key] += 1;
            }
            order
        } else {
            let mut pairs: Vec<(usize, usize)> = keys.iter().copied().zip(0..).collect();
            pairs.sort_by_key(|&(key, _)| key);
            pairs.into_iter().map(|(_, position)| position).collect()
        };
        let (mut distinct, mut indptr) = (Vec::new(), vec![0]);
        for group in order.chunk_by(|&a, &b| keys[a] == keys[b]) {
            distinct.push(keys[group[0]]);
            indptr.push(indptr[indptr.len() - 1] + group.len());
        }
        Self { keys: distinct, members: Pattern { indptr, indices: order } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ways_of_grouping_keep_the_order_of_equal_keys() {
        for bound in [8, 1 << 40] {
            let Groups { keys, members } = Groups::of(&[7, 2, 7, 0, 2], bound);
            assert_eq!(keys, [0, 2, 7]);
            assert_eq!(members, Pattern { indptr: vec![0, 1, 3, 5], indices: vec![3, 1, 4, 0, 2] });
        }
    }

    #[test]
    fn a_csr_pattern_is_checked_before_any_row_is_read() {
        let check = |indptr: &[usize], indices: &[usize]| {
            let pattern = Pattern { indptr: indptr.into(), indices: indices.into() };
            pattern.check(StorageType::Csr, &[2, 3].into(), &[indices.len()].into())
        };
        assert_eq!(check(&[0, 2, 3], &[0, 2, 1]), Ok(true));
        assert_eq!(check(&[0, 2, 3], &[2, 0, 1]), Ok(false));
        assert_eq!(check(&[], &[]), Ok(true));
        assert!(check(&[0, 3], &[0, 2, 1]).unwrap_err().message().contains("indptr of length 3, not 2"));
        assert!(check(&[0, 9, 3], &[0, 2, 1]).unwrap_err().message().contains("must rise"));
        assert!(check(&[0, 1, 1], &[usize::MAX]).unwrap_err().message().contains("column index -1"));
    }
}
