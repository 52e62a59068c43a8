//! The text files that go with records: `.idx` (key, offset) and `.lst` (id, labels, path).

use mxrs_core::{Result, bail, ensure};

use crate::files::Files;
use crate::text::{Decimal, Format, Rows, excerpt, is_number, starts_like_number, unquoted};

const DELIMITERS: [char; 4] = ['\t', ';', ',', '|'];

struct List;

impl Format for List {
    type Layout = Decimal;

    fn survey(&self, sample: &[&str]) -> (Decimal, usize) {
        let is_row = |line: &str| match fields(line)[..] {
            [_key, second, ..] if line.contains('\t') && is_number(second) => true,
            ref fields => starts_like_number(fields[0]),
        };
        let headings = sample.iter().take_while(|line| !is_row(line)).count();
        (Decimal::shown_by(sample[headings..].iter().flat_map(|line| fields(line))), headings)
    }
}

/// At least one. Without a tab, what follows the first field is the delimiter, since a path may hold any.
fn fields(line: &str) -> Vec<&str> {
    let line = line.trim();
    let gap = line.trim_start_matches(|letter| letter != ' ' && !DELIMITERS.contains(&letter));
    let delimiter = if line.contains('\t') { Some('\t') } else { gap.trim_start().chars().next() };
    let mut is_quoted = false;
    let mut fields: Vec<&str> = match delimiter.filter(|mark| DELIMITERS.contains(mark)) {
        Some(delimiter) => {
            let ends_field = |letter| {
                is_quoted ^= letter == '"';
                !is_quoted && letter == delimiter
            };
            line.split(ends_field).map(unquoted).collect()
        }
        None => line.split_whitespace().map(unquoted).collect(),
    };
    while fields.len() > 1 && fields.pop_if(|field| field.is_empty()).is_some() {}
    fields
}

fn for_each_row(files: &Files, mut visit: impl FnMut(&[&str], Decimal) -> Result<()>) -> Result<()> {
    let mut rows = Rows::all(List, files);
    while let Some(row) = rows.next()? {
        visit(&fields(&row.line.text), row.layout).map_err(|error| row.line.blame(error))?;
    }
    Ok(())
}

fn whole(field: &str, decimal: Decimal, what: &str) -> Result<u64> {
    field.parse().or_else(|_| {
        let number = decimal.integer(field).map_err(|error| error.within(what))?;
        ensure!(number >= 0, "{what} is {number}, but must not be negative");
        Ok(number as u64)
    })
}

/// Keys are not needed, and may be any text.
pub(super) fn read_offsets(index: &Files, records: &Files) -> Result<Vec<u64>> {
    let (mut offsets, length) = (Vec::new(), records.len());
    for_each_row(index, |fields, decimal| {
        let [_key, offset] = fields else {
            bail!("a line must hold a key and an offset, but this has {} fields", fields.len());
        };
        let offset = whole(offset, decimal, "the offset")?;
        ensure!(
            offset < length && offset % 4 == 0,
            "no record can start at byte {offset} of {}, which has {length}: that file is truncated, or this \
             is another's index",
            records.name
        );
        offsets.push(offset);
        Ok(())
    })?;
    ensure!(!offsets.is_empty(), "{} lists no records", index.name);
    Ok(offsets)
}

/// Without a width, the labels are all that comes between the id and the path.
pub(super) fn read_labels(
    list: &Files,
    width: Option<usize>,
    mut keep: impl FnMut(u64, Vec<f32>),
) -> Result<()> {
    for_each_row(list, |fields, decimal| {
        let (id, rest) = (whole(fields[0], decimal, "the id")?, &fields[1..]);
        // Where spaces separate the fields, a path may make several.
        let before_path = || rest.iter().rev().skip(1).skip_while(|field| !starts_like_number(field)).count();
        let count = width.unwrap_or_else(before_path).max(1);
        ensure!(
            rest.len() >= count,
            "the id needs {count} labels after it, not {}",
            excerpt(&rest.join(" "))
        );
        let labels = rest[..count].iter().map(|field| decimal.float(field)).collect::<Result<_>>();
        keep(id, labels.map_err(|error| error.within("a label"))?);
        Ok(())
    })
}
