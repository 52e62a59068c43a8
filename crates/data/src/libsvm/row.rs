//! One line of a LibSVM file: `label[:weight] [qid:n] index:value ... [# comment]`.

use std::borrow::Cow;

use mxrs_core::{Error, Result, bail, ensure};

use crate::text::{Decimal, Format, excerpt, is_number, starts_like_number, unquoted};

pub(crate) struct SparseText;

impl Format for SparseText {
    type Layout = Decimal;

    fn survey(&self, sample: &[&str]) -> (Decimal, usize) {
        let lines: Vec<_> = sample.iter().map(|line| tidied(line)).collect();
        let is_feature = |word: &str| {
            word.split_once(':').is_some_and(|(index, value)| is_number(index) && is_number(value))
        };
        let is_heading = |line: &str| {
            let mut words = words(line);
            let first = words.next().unwrap_or_default();
            // A title may hold a time of day, but a row with a bad label holds nothing but features.
            !starts_like_number(first)
                && !words.map(is_feature).reduce(|all, this| all && this).unwrap_or(false)
        };
        let headings = lines.iter().take_while(|line| is_heading(line)).count();
        let mut labels = lines[headings..].iter().filter_map(|line| words(line).next());
        if let Some(weighted) = labels.find(|label| label.contains(':')) {
            // A line without a label looks just the same.
            log::warn!(
                "reading {} at the start of a LibSVM line as a label and its weight",
                excerpt(weighted)
            );
        }
        let values =
            lines[headings..].iter().flat_map(|line| words(line)).filter_map(|word| word.split_once(':'));
        (Decimal::shown_by(values.map(|(_, value)| value)), headings)
    }
}

/// Without a comment, quotes, or spaces beside a colon.
fn tidied(line: &str) -> Cow<'_, str> {
    let line = line.split_once('#').filter(|(row, _)| !row.trim().is_empty()).map_or(line, |(row, _)| row);
    if !line.contains('"') && !line.contains(": ") && !line.contains(" :") {
        return line.into();
    }
    line.replace('"', "").split(':').map(str::trim).collect::<Vec<_>>().join(":").into()
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    let words = line.split(|letter: char| letter.is_whitespace() || letter == ';');
    words.map(|word| unquoted(word.trim_end_matches(','))).filter(|word| !word.is_empty())
}

/// The columns that rows may have.
#[derive(Clone, Copy)]
pub(super) struct Columns {
    pub count: usize,
    /// The index that the file gives the first one.
    pub first: u64,
}

impl Columns {
    /// One pass over a row of bare numbers in order of their columns. It gives the label, or else `None`,
    /// after which the features so far do not count.
    pub fn read_clean(self, line: &str, decimal: Decimal, mut keep: impl FnMut(usize, f32)) -> Option<f32> {
        let (label, mut rest) = decimal.leading_float(line.trim_ascii_end().as_bytes())?;
        let mut least = 0;
        while !rest.is_empty() {
            let feature = rest.strip_prefix(b" ")?;
            let digits = feature.iter().take(18).take_while(|byte| byte.is_ascii_digit()).count();
            let index = feature[..digits].iter().fold(0, |index, digit| 10 * index + u64::from(digit - b'0'));
            let column = index.checked_sub(self.first)? as usize;
            (digits > 0 && (least..self.count).contains(&column)).then_some(())?;
            let (value, after) = decimal.leading_float(feature[digits..].strip_prefix(b":")?)?;
            keep(column, value);
            (least, rest) = (column + 1, after);
        }
        Some(label)
    }

    /// Shows the label to `read_label`, and the features, in order of their columns, to `read_feature`.
    pub fn read(
        self,
        line: &str,
        decimal: Decimal,
        read_label: impl FnOnce(&str) -> Result<()>,
        mut read_feature: impl FnMut(usize, &str) -> Result<()>,
    ) -> Result<()> {
        let line = tidied(line);
        let mut words = words(&line).peekable();
        let first = words.next().unwrap_or_default();
        let (label, weight) = first.split_once(':').unwrap_or((first, "1"));
        read_label(label).and_then(|()| decimal.float(weight)).map_err(|error| error.within("the label"))?;
        words.next_if(|word| word.starts_with("qid:"));

        let mut features = words.map(|word| self.feature(word)).collect::<Result<Vec<_>>>()?;
        features.sort_by_key(|&(column, _)| column);
        let in_file = |column: usize| column as u64 + self.first;
        if let Some(twice) = features.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            bail!("the index {} occurs twice", in_file(twice[0].0));
        }
        features.into_iter().try_for_each(|(column, value)| {
            read_feature(column, value)
                .map_err(|error| error.within(format_args!("index {}", in_file(column))))
        })
    }

    fn feature(self, word: &str) -> Result<(usize, &str)> {
        let Self { count, first } = self;
        let parsed =
            word.split_once(':').and_then(|(index, value)| Some((index.parse::<u64>().ok()?, value)));
        let (index, value) = parsed.ok_or_else(|| {
            Error::new(format!("{} is not index:value with an index from 0 on", excerpt(word)))
        })?;
        let advice = if first == 0 && index == count as u64 {
            "; if the file counts from 1, add ?indexing_mode=1 to its path"
        } else {
            ""
        };
        let column = index.wrapping_sub(first);
        ensure!(
            column < count as u64,
            "the index {index} is outside the shape's {count} columns, counted from {first}{advice}"
        );
        Ok((column as usize, value))
    }
}

/// `1,2` could also be a list of classes.
pub(super) fn check_single_label(label: &str, decimal: Decimal) -> Result<()> {
    ensure!(
        decimal == Decimal::Comma || !label.contains(','),
        "{} could be several classes or one number; put classes in label_libsvm, or use a decimal point",
        excerpt(label)
    );
    Ok(())
}
