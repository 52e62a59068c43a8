//! RecordIO files: byte strings, one after another.
//!
//! A record is `u32 magic, u32 part << 29 | length, payload`, little-endian and padded to four bytes. A
//! payload that holds the magic at an aligned place is split there, and the magic left out. So every aligned
//! magic in a file starts a part, and a reader can find a record from any offset.

mod cursor;
mod read;
#[cfg(test)]
mod tests;
mod write;

pub use self::cursor::FileCursor;
pub use self::read::{Reader, read_records};
pub use self::write::{Writer, encode};

const MAGIC: [u8; 4] = 0xCED7_230A_u32.to_le_bytes();
const LENGTH_BITS: u32 = 29;
const HEADER: usize = 8;

/// The most bytes in one record.
pub const LONGEST_RECORD: usize = (1 << LENGTH_BITS) - 1;

/// The kinds of part.
const WHOLE: u32 = 0;
const FIRST: u32 = 1;
const MIDDLE: u32 = 2;
const LAST: u32 = 3;
