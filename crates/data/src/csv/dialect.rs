//! Finds out how a table is spelled. The number of columns is known, which leaves little doubt.

use mxrs_core::{DType, Result, bail};

use crate::text::{Decimal, Format, MOST_HEADINGS, excerpt, is_number, starts_like_number, unquoted};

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
    fn delimiter_of(&self, line: &str) -> Option<u8> {
        DELIMITERS
            .into_iter()
            .filter(|&delimiter| delimiter == b',' || line.contains(char::from(delimiter)))
            .find(|&delimiter| {
                let cells = filled_cells(line.trim_end_matches(' '), delimiter);
                let is_doubtful = self.columns == 1 && delimiter == b' ';
                !is_doubtful && cells.len() == self.columns && cells.into_iter().all(is_number)
            })
    }

    /// A row with a bad value is no heading, and must get its error.
    fn is_heading(&self, line: &str, delimiter: u8) -> bool {
        let cells = filled_cells(line, delimiter);
        let is_as_wide_as_a_row = cells.len() >= self.columns;
        let is_value =
            |cell: &&str| if is_as_wide_as_a_row { starts_like_number(cell) } else { is_number(cell) };
        let is_title = cells.len() != self.columns
            && cells.first().is_some_and(|cell| !cell.is_empty() && !is_value(cell));
        let is_spelled_otherwise =
            DELIMITERS.into_iter().any(|other| filled_cells(line, other).into_iter().all(is_number));
        (is_title || !cells.iter().any(is_value)) && !is_spelled_otherwise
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
        let delimiter = found.unwrap_or_else(|| {
            let last = sample.last().copied().unwrap_or_default();
            b"\t;|, "
                .iter()
                .copied()
                .find(|&delimiter| last.trim().contains(char::from(delimiter)))
                .unwrap_or(b',')
        });
        let delimiter =
            if found.is_none() && self.columns == 1 && delimiter == b' ' { b',' } else { delimiter };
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
    /// Appends the bytes of a row's numbers.
    pub fn append_row(self, line: &str, columns: usize, dtype: DType, bytes: &mut Vec<u8>) -> Result<()> {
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
            bail!("the shape needs {columns} values, but the row {} has {found}{advice}", excerpt(line));
        }
        Ok(())
    }
}
