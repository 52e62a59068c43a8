//! Reads a whole cell as a number, or not at all.

use std::str::FromStr;

use half::{bf16, f16};
use mxrs_core::{DType, Error, Result, bail, ensure};

use super::excerpt;

/// Marks that can only group digits: spaces of three widths, and the Swiss apostrophe.
const GROUPING: [char; 6] = [' ', '\u{A0}', '\u{202F}', '\u{2009}', '\'', '\u{2019}'];

/// The decimal mark that a file's numbers show. It settles the cells that do not show their own: `1,234`,
/// `1.234`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Decimal {
    Unknown,
    Point,
    Comma,
    Both,
}

/// Without spaces or quotes around it.
pub(crate) fn unquoted(cell: &str) -> &str {
    let cell = cell.trim();
    let inside = |quote| cell.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or_else(|| inside('\'')).map_or(cell, str::trim)
}

/// Under either decimal mark.
pub(crate) fn is_number(cell: &str) -> bool {
    Decimal::Point.parse::<f64>(cell).is_ok()
}

/// Whether some text, such as `12kg` or `$5`, is more likely a bad value than a heading.
pub(crate) fn starts_like_number(cell: &str) -> bool {
    let digits = cell.trim_start_matches(['+', '-', '\u{2212}', '.', '(', '<', '>', '$', '€', '£', '"']);
    digits.starts_with(char::is_numeric) || is_number(cell)
}

/// Whether some text is what programs write in place of a number.
pub(crate) fn is_placeholder(cell: &str) -> bool {
    let words = ["", "na", "n/a", "#n/a", "null", "none", "?", "-", "true", "false"];
    words.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

impl Decimal {
    pub fn shown_by<'a>(cells: impl Iterator<Item = &'a str>) -> Self {
        cells.fold(Self::Unknown, |seen, cell| match own_mark(cell) {
            None => seen,
            Some(mark) if seen == mark || !is_number(cell) => seen,
            Some(mark) if seen == Self::Unknown => mark,
            Some(_) => Self::Both,
        })
    }

    /// The float32 that some bytes start with, if it is spelled in the usual way, and what follows it. It
    /// serves the fast paths, which leave anything else to the general ones.
    #[inline]
    pub fn leading_float(self, bytes: &[u8]) -> Option<(f32, &[u8])> {
        if let [digit @ b'0'..=b'9', b',' | b' ', ..] = bytes {
            return Some((f32::from(digit - b'0'), &bytes[1..]));
        }
        let (number, length) = fast_float2::parse_partial::<f32, _>(bytes).ok()?;
        (number.is_finite() && matches!(self, Self::Unknown | Self::Point))
            .then(|| (number, &bytes[length..]))
    }

    fn parse<T: FromStr>(self, cell: &str) -> Result<T> {
        if matches!(self, Self::Unknown | Self::Point)
            && let Ok(number) = cell.parse()
        {
            return Ok(number);
        }
        ensure!(!cell.is_empty(), "the value is missing; write a number, or nan");
        let mark = match own_mark(cell).unwrap_or(self) {
            Self::Comma => ',',
            Self::Point => '.',
            Self::Unknown if !cell.contains(',') => '.',
            _ if !cell.contains([',', '.']) => '.',
            _ => bail!(
                "{} could have a decimal mark or a thousands separator; save the file with decimal points, and \
                 without separators",
                excerpt(cell)
            ),
        };
        let number = plain(cell, mark).and_then(|text| text.parse().ok());
        number.ok_or_else(|| Error::new(format!("{} is not a number", excerpt(cell))))
    }

    pub fn float(self, cell: &str) -> Result<f32> {
        let number: f32 = self.parse(cell)?;
        fits(cell, DType::F32, number.is_infinite()).map(|()| number)
    }

    /// Takes `3.0` and `1e3` too, which NumPy writes for whole numbers.
    pub fn integer(self, cell: &str) -> Result<i64> {
        if let Ok(number) = self.parse(cell) {
            return Ok(number);
        }
        let number: f64 = self.parse(cell)?;
        ensure!(number.fract() == 0.0, "{} is not a whole number", excerpt(cell));
        ensure!(number.abs() < 2f64.powi(53), "{} is too large to be read exactly", excerpt(cell));
        Ok(number as i64)
    }

    /// Appends the bytes of the cell's number.
    pub fn append(self, cell: &str, dtype: DType, bytes: &mut Vec<u8>) -> Result<()> {
        let range = match dtype {
            DType::F32 => return self.float(cell).map(|number| bytes.extend(number.to_le_bytes())),
            DType::F64 => {
                let number: f64 = self.parse(cell)?;
                return fits(cell, dtype, number.is_infinite()).map(|()| bytes.extend(number.to_le_bytes()));
            }
            DType::F16 => {
                let number = f16::from_f64(self.parse(cell)?);
                return fits(cell, dtype, number.is_infinite()).map(|()| bytes.extend(number.to_le_bytes()));
            }
            DType::BF16 => {
                let number = bf16::from_f64(self.parse(cell)?);
                return fits(cell, dtype, number.is_infinite()).map(|()| bytes.extend(number.to_le_bytes()));
            }
            DType::Bool => 0..=1,
            DType::U8 => 0..=u8::MAX.into(),
            DType::I8 => i8::MIN.into()..=i8::MAX.into(),
            DType::I32 => i32::MIN.into()..=i32::MAX.into(),
            DType::I64 => i64::MIN..=i64::MAX,
        };
        let number = self.integer(cell)?;
        fits(cell, dtype, !range.contains(&number))?;
        bytes.extend(&number.to_le_bytes()[..dtype.size()]);
        Ok(())
    }
}

/// Only a cell that says `inf` may be beyond the range.
fn fits(cell: &str, dtype: DType, is_beyond: bool) -> Result<()> {
    ensure!(!is_beyond || cell.contains(['i', 'I']), "{} does not fit {dtype}", excerpt(cell));
    Ok(())
}

/// The decimal mark that a number's spelling leaves no doubt about.
fn own_mark(cell: &str) -> Option<Decimal> {
    let (before, after) = cell.rsplit_once([',', '.'])?;
    let last = if cell[before.len()..].starts_with(',') { ',' } else { '.' };
    let digits = before.trim_start_matches(['+', '-', '\u{2212}']);
    let could_group = is_group(digits, 1) && !digits.starts_with('0') && is_group(after, 3);
    let is_comma = (last == ',') != before.contains(last);
    (!could_group).then_some(if is_comma { Decimal::Comma } else { Decimal::Point })
}

fn is_group(digits: &str, fewest: usize) -> bool {
    (fewest..=3).contains(&digits.len()) && digits.bytes().all(|digit| digit.is_ascii_digit())
}

/// The number as Rust spells it. Digits may be grouped in threes alone.
fn plain(cell: &str, mark: char) -> Option<String> {
    let cell = cell.replace('\u{2212}', "-");
    let (whole, fraction) = cell.split_once(mark).map_or((&*cell, None), |(whole, rest)| (whole, Some(rest)));
    let groups: Vec<&str> =
        whole.split(|letter| matches!(letter, ',' | '.') || GROUPING.contains(&letter)).collect();
    if let [first, rest @ ..] = &groups[..]
        && !rest.is_empty()
    {
        let first = first.trim_start_matches(['+', '-']);
        (is_group(first, 1) && !first.starts_with('0') && rest.iter().all(|group| is_group(group, 3)))
            .then_some(())?;
    }
    Some(fraction.map_or_else(|| groups.concat(), |fraction| format!("{}.{fraction}", groups.concat())))
}

#[cfg(test)]
mod tests {
    use super::Decimal::*;
    use super::*;

    #[test]
    fn a_cell_that_shows_its_mark_is_read_in_any_file() {
        let cells = [
            ("2,5", 2.5),
            ("-0,125", -0.125),
            ("1,5e3", 1500.0),
            ("1.234,5", 1234.5),
            ("1,234.5", 1234.5),
            ("1,234,567", 1234567.0),
            ("1\u{A0}234,5", 1234.5),
            ("\u{2212}3", -3.0),
            ("+.5", 0.5),
            ("-Inf", f32::NEG_INFINITY),
        ];
        for decimal in [Unknown, Point, Comma, Both] {
            for (cell, number) in cells {
                assert_eq!(decimal.float(cell), Ok(number), "{cell} under {decimal:?}");
            }
            for cell in [
                "",
                "12kg",
                "1,2,3",
                "1.2.3",
                "12,34.5",
                "0x10",
                "5%",
                "1 2",
                "2021-03-04",
                "1e40",
                "-",
                "1_0",
            ] {
                assert!(decimal.float(cell).is_err(), "{cell} under {decimal:?}");
            }
        }
    }

    #[test]
    fn the_file_settles_the_others() {
        let read = |cell| [Unknown, Point, Comma, Both].map(|decimal| decimal.float(cell).ok());
        assert_eq!(read("1,234"), [None, Some(1234.0), Some(1.234), None]);
        assert_eq!(read("1.234"), [Some(1.234), Some(1.234), Some(1234.0), None]);
        assert_eq!(Decimal::shown_by(["7", "1,234", "a.b", "2,5"].into_iter()), Comma);
    }

    #[test]
    fn integers_are_exact() {
        assert_eq!(Point.integer("9007199254740993"), Ok(9007199254740993));
        assert_eq!(Point.integer("1.200000000000000000e+02"), Ok(120));
        for cell in ["1.5", "nan", "inf", "9223372036854775808"] {
            assert!(Point.integer(cell).is_err(), "{cell}");
        }
        assert!(Point.append("128", DType::I8, &mut Vec::new()).unwrap_err().message().contains("int8"));
    }
}
