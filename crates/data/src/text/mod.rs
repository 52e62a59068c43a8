//! Text files as people save them: what CSV, LibSVM, index and list files share.

mod lines;
mod numbers;
mod rows;

pub(crate) use self::numbers::{Decimal, is_number, is_placeholder, starts_like_number, unquoted};
pub(crate) use self::rows::{Format, Labelled, LabelledRows, MOST_HEADINGS, Row, Rows};

/// Some text from a file, short enough for a message.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((cut, _)) => format!("{:?}...", &text[..cut]),
        None => format!("{text:?}"),
    }
}
