//! Splits UTF-8 or UTF-16 into lines, which end with LF, CRLF or CR.

use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::sync::Arc;

use mxrs_core::{Error, Result};

use crate::files::{Input, Span, Stream, archive_kind};

const LONGEST_LINE: usize = 256 << 20;
const BUFFER: usize = 64 << 10;

#[derive(Clone)]
pub(crate) struct Line {
    pub text: String,
    pub input: Arc<Input>,
    pub offset: u64,
}

impl Line {
    /// The file and the line's number. A reader that starts in the middle cannot count, so this reads the
    /// file.
    pub fn place(&self) -> String {
        place(&self.input, self.offset)
    }

    pub fn blame(&self, error: Error) -> Error {
        error.within(self.place())
    }
}

fn place(input: &Arc<Input>, offset: u64) -> String {
    let number = || {
        let (mut lines, mut number) = (Lines::whole(input).ok()?, 1u64);
        while lines.position < offset {
            lines.read().ok()??;
            number += 1;
        }
        Some(number)
    };
    let spot = number().map_or_else(|| format!("byte {offset}"), |number| format!("line {number}"));
    format!("{}, {spot}", input.path.display())
}

#[derive(Clone, Copy)]
enum Encoding {
    /// Or any other that agrees with ASCII, since only headings and paths hold more.
    Utf8,
    Utf16(fn([u8; 2]) -> u16),
}

pub(crate) struct Lines {
    input: Arc<Input>,
    source: BufReader<Box<dyn Stream>>,
    encoding: Encoding,
    position: u64,
    /// No line starts after this.
    last_start: u64,
}

impl Lines {
    pub fn whole(input: &Arc<Input>) -> Result<Self> {
        let mut source = BufReader::with_capacity(BUFFER, input.open()?);
        let start = source.fill_buf().map_err(|error| input.error(error))?;
        if let Some(kind) = archive_kind(start) {
            return Err(input.error(format_args!("the file is {kind}, but must be plain text")));
        }
        let encoding = match start {
            [0xFF, 0xFE, 0, 0, ..] | [0, 0, ..] | [_, 0, 0, 0, ..] => {
                return Err(input.error("the file is not text in UTF-8 or UTF-16"));
            }
            [0xFF, 0xFE, ..] | [_, 0, ..] => Encoding::Utf16(u16::from_le_bytes),
            [0xFE, 0xFF, ..] | [0, _, ..] => Encoding::Utf16(u16::from_be_bytes),
            _ => Encoding::Utf8,
        };
        Ok(Self { input: input.clone(), source, encoding, position: 0, last_start: u64::MAX })
    }

    /// The lines whose preceding line break ends in the span. So neighbouring spans share no line, and miss
    /// none.
    pub fn within(span: &Span) -> Result<Self> {
        let mut lines = Self::whole(&span.input)?;
        let unit = if matches!(lines.encoding, Encoding::Utf8) { 1 } else { 2 };
        if span.bytes.end < span.input.len {
            lines.last_start = span.bytes.end.next_multiple_of(unit);
        }
        if span.bytes.start > 0 {
            lines.position = span.bytes.start.next_multiple_of(unit);
            let skipped = lines.source.seek(SeekFrom::Start(lines.position)).and_then(|_| lines.read());
            skipped.map_err(|error| span.input.error(error))?;
        }
        Ok(lines)
    }

    /// The next line that is not blank, without a byte-order mark or DOS's end-of-file mark.
    pub fn next(&mut self) -> Result<Option<Line>> {
        while self.position <= self.last_start {
            let offset = self.position;
            let read =
                self.read().map_err(|error| Error::new(error.to_string()).within(place(&self.input, offset)));
            let Some(mut text) = read? else { break };
            if text.starts_with('\u{FEFF}') {
                text.remove(0);
            }
            text.truncate(text.trim_end_matches('\u{1A}').len());
            if !text.trim_start().is_empty() {
                return Ok(Some(Line { text, input: self.input.clone(), offset }));
            }
        }
        Ok(None)
    }

    fn read(&mut self) -> io::Result<Option<String>> {
        if self.source.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        let is_after_return = loop {
            let buffer = self.source.fill_buf()?;
            let (found, unit) = find_break(self.encoding, buffer);
            let length = found.map_or(buffer.len(), |(length, _)| length);
            if bytes.len() + length > LONGEST_LINE {
                return Err(io::Error::other(format!("the line is longer than {} MiB", LONGEST_LINE >> 20)));
            }
            bytes.try_reserve(length)?;
            bytes.extend_from_slice(&buffer[..length]);
            self.skip(length + found.map_or(0, |_| unit));
            match found {
                Some((_, mark)) => break mark == b'\r',
                None if length == 0 => break false,
                None => {}
            }
        };
        if is_after_return {
            let buffer = self.source.fill_buf()?;
            if let (Some((0, b'\n')), unit) = find_break(self.encoding, &buffer[..buffer.len().min(2)]) {
                self.skip(unit);
            }
        }
        Ok(Some(match self.encoding {
            Encoding::Utf8 => String::from_utf8(bytes)
                .unwrap_or_else(|other| String::from_utf8_lossy(other.as_bytes()).into_owned()),
            Encoding::Utf16(unit) => {
                let (pairs, half) = bytes.as_chunks();
                let units = pairs.iter().copied().map(unit).chain(half.iter().map(|_| 0xFFFD));
                char::decode_utf16(units)
                    .map(|letter| letter.unwrap_or(char::REPLACEMENT_CHARACTER))
                    .collect()
            }
        }))
    }

    fn skip(&mut self, count: usize) {
        self.source.consume(count);
        self.position += count as u64;
    }
}

/// The place and kind of the first CR or LF, and its length in bytes.
fn find_break(encoding: Encoding, bytes: &[u8]) -> (Option<(usize, u8)>, usize) {
    match encoding {
        Encoding::Utf8 => (memchr::memchr2(b'\n', b'\r', bytes).map(|place| (place, bytes[place])), 1),
        Encoding::Utf16(unit) => {
            let mut units = bytes.as_chunks().0.iter().copied().map(unit).enumerate();
            (
                units
                    .find(|&(_, unit)| unit == 10 || unit == 13)
                    .map(|(place, unit)| (2 * place, unit as u8)),
                2,
            )
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::Files;

    #[test]
    fn a_cut_at_any_byte_leaves_each_line_on_one_side() {
        let text = "\u{FEFF}one\r\n\ntwo \u{10A}\rthree\n\u{A0A}";
        for bytes in [text.into(), text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>()] {
            let files = Files::of_bytes(&bytes);
            for cut in 0..=files.len() {
                let mut found = Vec::new();
                for span in [0..cut, cut..files.len()].into_iter().flat_map(|range| files.spans(range)) {
                    let mut lines = Lines::within(&span).unwrap();
                    found.extend(std::iter::from_fn(|| lines.next().unwrap()).map(|line| line.text));
                }
                assert_eq!(found, ["one", "two \u{10A}", "three", "\u{A0A}"], "cut at {cut}");
            }
        }
    }
}
