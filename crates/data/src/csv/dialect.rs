//! Finds out how a table is spelled. The number of columns is known, which leaves little doubt.

use std::cmp::Ordering;

use mxrs_core::{DType, Result, bail};

use crate::text::{
    Decimal, Format, MOST_HEADINGS, excerpt, is_number, is_placeholder, starts_like_number, unquoted,
};

/// In the order in which they are tried. A space stands for any run of spaces and tabs.
const DELIMITERS: [u8; 5] = *b",;\t| ";

#[derive(Clone, Copy)]
pub(crate) struct Table {
    pub columns: usize,
    /// Whether a lone `2,5` is one number. It could be two columns, so only another file can tell.
    pub has_decimal_commas: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Dialect {
    delimiter: u8,
    pub decimal: Decimal,
}

fn cells(line: &str, delimiter: u8) -> impl Iterator<Item = &str> {
    let is_spaced = delimiter == b' ';
    let mut rest = Some(line);
    std::iter::from_fn(move || {
        let text = if is_spaced { rest?.trim_start() } else { rest? };
        let mut is_quoted = false;
        let end = text.bytes().position(|byte| {
            is_quoted ^= byte == b'"';
            !is_quoted && (byte == delimiter || (is_spaced && byte == b'\t'))
        });
        rest = end.map(|end| &text[end + 1..]);
        Some(unquoted(&text[..end.unwrap_or(text.len())]))
    })
}

/// Spreadsheets add empty cells to make every row as long as the longest.
fn filled_cells(line: &str, delimiter: u8) -> Vec<&str> {
    let mut cells: Vec<&str> = cells(line, delimiter).collect();
    while cells.pop_if(|cell| cell.is_empty()).is_some() {}
    cells
}

impl Table {
    /// The delimiter that makes a good row of a line.
    fn delimiter_of(&self, line: &str) -> Option<u8> {
        DELIMITERS.into_iter().find(|&delimiter| {
            let cells = filled_cells(line, delimiter);
            self.could_use(delimiter, line) && cells.len() == self.columns && cells.into_iter().all(is_number)
        })
    }

    /// One column has no delimiter to show, and is read with commas so that `2,5` is not taken for a number.
    fn could_use(&self, delimiter: u8, line: &str) -> bool {
        match delimiter {
            b',' => self.columns == 1 || line.contains(','),
            b' ' => self.columns > 1,
            other => line.contains(char::from(other)),
        }
    }

    /// A row with a bad value is no heading, and must get its error.
    fn is_heading(&self, line: &str, delimiter: u8) -> bool {
        let holds_numbers = |delimiter| filled_cells(line, delimiter).into_iter().all(is_number);
        let cells = filled_cells(line, delimiter);
        if DELIMITERS.into_iter().any(holds_numbers) || cells.iter().copied().all(is_placeholder) {
            return false;
        }
        // A title, which has another length than a row, may hold a year.
        let first = cells.iter().copied().find(|cell| !is_placeholder(cell)).unwrap_or_default();
        match cells.len().cmp(&self.columns) {
            Ordering::Less => !is_number(first),
            Ordering::Equal => !cells.into_iter().any(starts_like_number),
            Ordering::Greater => !starts_like_number(first),
        }
    }
}

impl Format for Table {
    type Layout = Dialect;

    fn survey(&self, sample: &[&str]) -> (Dialect, usize) {
        let found = if self.columns == 1 && self.has_decimal_commas {
            Some(b';')
        } else {
            sample.iter().take(MOST_HEADINGS + 1).find_map(|line| self.delimiter_of(line))
        };
        // Without one good row, the likeliest delimiter gives the clearest error.
        let last = sample.last().copied().unwrap_or_default().trim();
        let likeliest = || b"\t;|, ".iter().copied().find(|&delimiter| self.could_use(delimiter, last));
        let delimiter = found.or_else(likeliest).unwrap_or(b',');
        let headings = sample.iter().take_while(|line| self.is_heading(line, delimiter)).count();
        let decimal =
            match Decimal::shown_by(sample[headings..].iter().flat_map(|line| cells(line, delimiter))) {
                Decimal::Unknown if self.has_decimal_commas => Decimal::Comma,
                shown => shown,
            };
        (Dialect { delimiter, decimal }, headings)
    }
}

impl Dialect {
    /// One pass over a row of bare numbers.
    fn append_clean_row(self, mut line: &[u8], columns: usize, bytes: &mut Vec<u8>) -> Option<()> {
        for column in 0..columns {
            if column > 0 {
                line = line.strip_prefix(&[self.delimiter])?;
            }
            let (number, rest) = self.decimal.leading_float(line)?;
            bytes.extend_from_slice(&number.to_le_bytes());
            line = rest;
        }
        line.is_empty().then_some(())
    }

    /// Appends the bytes of a row's numbers.
    pub fn append_row(self, line: &str, columns: usize, dtype: DType, bytes: &mut Vec<u8>) -> Result<()> {
        let start = bytes.len();
        if dtype == DType::F32 && self.append_clean_row(line.as_bytes(), columns, bytes).is_some() {
            return Ok(());
        }
        bytes.truncate(start);
        let mut cells = cells(line, self.delimiter);
        let mut count = 0;
        let failure = cells.by_ref().take(columns).find_map(|cell| {
            count += 1;
            self.decimal.append(cell, dtype, bytes).err()
        });
        if let Some(error) = failure {
            return Err(error.within(format_args!("column {count}")));
        }
        if count < columns || cells.any(|cell| !cell.is_empty()) {
            let found = filled_cells(line, self.delimiter).len();
            let advice = if self.delimiter == b',' && found > columns && !line.contains('.') {
                "; if a comma is a decimal mark, save the file with decimal points"
            } else {
                ""
            };
            bail!("the row {} has a length of {found}, but the shape needs {columns}{advice}", excerpt(line));
        }
        Ok(())
    }
}
