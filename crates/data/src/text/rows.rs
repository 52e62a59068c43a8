//! The lines of some files that hold data: without headings and comments, and paired with their labels.

use std::ops::Range;

use mxrs_core::{Error, Result, ensure};

use super::excerpt;
use super::lines::{Line, Lines};
use crate::batching::Examples;
use crate::files::{Files, Span};

/// How many lines of titles and headers may come before the data.
pub(crate) const MOST_HEADINGS: usize = 32;
/// A file's layout is judged by this much of its start.
const SAMPLE_LINES: usize = 1000;
const SAMPLE_BYTES: usize = 1 << 20;

pub(crate) trait Format: Send + 'static {
    /// How one file spells its rows.
    type Layout: Copy + Send + Sync;

    /// The layout of a file that starts with these lines, and how many of them are headings.
    fn survey(&self, sample: &[&str]) -> (Self::Layout, usize);
}

#[derive(Clone)]
pub(crate) struct Row<L> {
    pub line: Line,
    pub layout: L,
}

struct Survey<L> {
    layout: L,
    headings: Vec<String>,
}

pub(crate) struct Rows<F: Format> {
    format: F,
    name: String,
    spans: Vec<Span>,
    /// One for each span that has been opened.
    surveys: Vec<Survey<F::Layout>>,
    current: usize,
    lines: Option<Lines>,
    /// Whether a line was left out that could have been meant as a row.
    has_skipped: bool,
}

/// A spreadsheet's errors start with `#` too, and are bad values.
fn is_comment(text: &str) -> bool {
    let errors = ["N/A", "DIV/0!", "VALUE!", "REF!", "NAME?", "NUM!", "NULL!"];
    let Some(rest) = text.trim_start().strip_prefix('#') else { return false };
    let is_too_narrow = rest.starts_with("##") && rest.trim_start_matches('#').starts_with([',', ';', '\t']);
    !is_too_narrow && !errors.iter().any(|error| rest.starts_with(error))
}

/// How a spreadsheet saves an empty row.
fn is_empty_row(text: &str) -> bool {
    text.bytes().all(|byte| b",;\t \"".contains(&byte))
}

impl<F: Format> Rows<F> {
    pub fn new(format: F, files: &Files, bytes: Range<u64>) -> Self {
        let (name, spans) = (files.name.clone(), files.spans(bytes));
        Self { format, name, spans, surveys: Vec::new(), current: 0, lines: None, has_skipped: false }
    }

    pub fn all(format: F, files: &Files) -> Self {
        Self::new(format, files, 0..files.len())
    }

    pub fn rewind(&mut self) {
        (self.current, self.lines) = (0, None);
    }

    pub fn next(&mut self) -> Result<Option<Row<F::Layout>>> {
        while let Some(span) = self.spans.get(self.current) {
            if self.surveys.len() == self.current {
                self.surveys.push(self.survey(span)?);
            }
            let lines = match &mut self.lines {
                Some(lines) => lines,
                closed => closed.insert(Lines::within(span)?),
            };
            let Survey { layout, headings } = &self.surveys[self.current];
            match lines.next()? {
                None => (self.current, self.lines) = (self.current + 1, None),
                Some(line) if is_comment(&line.text) => {}
                // Files that were joined together repeat their headings.
                Some(line) if headings.contains(&line.text) => self.has_skipped = true,
                Some(line) if is_empty_row(&line.text) => {
                    if !std::mem::replace(&mut self.has_skipped, true) {
                        log::warn!("{}: skipping rows with only empty cells, such as this one", line.place());
                    }
                }
                Some(line) => return Ok(Some(Row { line, layout: *layout })),
            }
        }
        Ok(None)
    }

    fn survey(&self, span: &Span) -> Result<Survey<F::Layout>> {
        let (mut lines, mut sample) = (Lines::whole(&span.input)?, Vec::new());
        let mut bytes = 0;
        while sample.len() < SAMPLE_LINES
            && (bytes < SAMPLE_BYTES || sample.len() < 4)
            && let Some(line) = lines.next()?
        {
            if !is_comment(&line.text) && !is_empty_row(&line.text) {
                bytes += line.text.len();
                sample.push(line);
            }
        }
        let (layout, headings) =
            self.format.survey(&sample.iter().map(|line| &*line.text).collect::<Vec<_>>());
        // Where there is only text, the first line gets the error.
        let is_only_text = headings > MOST_HEADINGS || (headings > 1 && headings == sample.len());
        sample.truncate(if is_only_text { 0 } else { headings });
        for line in &sample {
            log::warn!("{}: skipping the heading {}", line.place(), excerpt(&line.text));
        }
        Ok(Survey { layout, headings: sample.into_iter().map(|line| line.text).collect() })
    }
}

#[derive(Clone)]
pub(crate) struct Labelled<L> {
    /// Counted from the start of the pass.
    pub number: u64,
    pub data: Row<L>,
    pub label: Option<Row<L>>,
}

pub(crate) struct LabelledRows<F: Format> {
    name: String,
    data: Rows<F>,
    labels: Option<Rows<F>>,
    /// How many labels belong to the parts before this one.
    earlier_labels: u64,
    /// Whether labels that are left over belong to no row.
    is_last_part: bool,
    number: u64,
}

impl<F: Format> LabelledRows<F> {
    pub fn new(data: Rows<F>, labels: Option<Rows<F>>) -> Self {
        Self { name: data.name.clone(), data, labels, earlier_labels: 0, is_last_part: true, number: 0 }
    }

    /// For data that is one part of several. `earlier` holds the rows of the parts before it.
    pub fn into_part(self, name: String, mut earlier: Rows<F>, is_last_part: bool) -> Result<Self> {
        let mut earlier_labels = 0;
        while self.labels.is_some() && earlier.next()?.is_some() {
            earlier_labels += 1;
        }
        Ok(Self { name, earlier_labels, is_last_part, ..self })
    }

    fn check_no_label_is_left(&mut self) -> Result<()> {
        let Some(labels) = self.labels.as_mut().filter(|_| self.is_last_part && self.number > 0) else {
            return Ok(());
        };
        if let Some(spare) = labels.next()? {
            let complaint = format!("{}: {} has no row for this label", spare.line.place(), self.data.name);
            ensure!(
                !self.data.has_skipped,
                "{complaint}, perhaps because a heading or an empty row was skipped"
            );
            log::warn!("{complaint}");
            self.is_last_part = false;
        }
        Ok(())
    }
}

impl<F: Format> Examples for LabelledRows<F> {
    type Example = Labelled<F::Layout>;

    fn name(&self) -> String {
        self.name.clone()
    }

    fn next(&mut self) -> Result<Option<Self::Example>> {
        let Some(data) = self.data.next()? else { return self.check_no_label_is_left().map(|()| None) };
        let mut label = None;
        if let Some(labels) = &mut self.labels {
            for _ in 0..=if self.number == 0 { self.earlier_labels } else { 0 } {
                label = labels.next()?;
            }
            if label.is_none() {
                return Err(data
                    .line
                    .blame(Error::new(format!("{} has no label for this row", labels.name))));
            }
        }
        self.number += 1;
        Ok(Some(Labelled { number: self.number - 1, data, label }))
    }

    fn rewind(&mut self) {
        self.data.rewind();
        self.labels.iter_mut().for_each(Rows::rewind);
        self.number = 0;
    }
}
