//! The text parsers, on every spelling of generated tables, and on noise.

use mxrs_data::{SparseRow, parse_csv, parse_libsvm};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

const COLUMNS: usize = 3;

/// Quarters never have three decimals, which could be taken for thousands.
fn number() -> impl Strategy<Value = f32> + Clone {
    (-40_000..40_000).prop_map(|quarters| quarters as f32 / 4.0)
}

#[derive(Clone, Debug)]
struct Saving {
    heading: &'static str,
    line_break: &'static str,
    ends_with_break: bool,
    encoding: usize,
}

fn saving() -> impl Strategy<Value = Saving> {
    let headings = select(&["", "\u{FEFF}", "Größe\n", "# notes\n\nTable 1\nname;of,each\tcolumn\n"][..]);
    (headings, select(&["\n", "\r\n", "\r", "\n \n"][..]), any::<bool>(), 0..3usize).prop_map(
        |(heading, line_break, ends_with_break, encoding)| Saving {
            heading,
            line_break,
            ends_with_break,
            encoding,
        },
    )
}

impl Saving {
    fn bytes(&self, lines: impl Iterator<Item = String>) -> Vec<u8> {
        let body = lines.collect::<Vec<_>>().join("\n") + if self.ends_with_break { "\n" } else { "" };
        let text = (self.heading.to_owned() + &body).replace('\n', self.line_break);
        match self.encoding {
            0 => text.into_bytes(),
            1 => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            _ => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        }
    }
}

fn noise() -> impl Strategy<Value = Vec<u8>> {
    let likely = select(&b"0123456789..,,;:\t \"'\n\n\r#-e\0\xFF\xFE"[..]);
    vec(prop_oneof![9 => likely, 1 => any::<u8>()], 0..40)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_spelling_of_a_table_gives_its_numbers(
        table in vec(vec(number(), COLUMNS), 1..5),
        (delimiter, mark) in select(&[(",", "."), (" , ", "."), (";", "."), (";", ","), ("\t", ","), (" ", ".")][..]),
        quote in select(&["", "\""][..]),
        saving in saving(),
    ) {
        let cell = |value: &f32| format!("{quote}{value}{quote}").replace('.', mark);
        let lines = table.iter().map(|row| row.iter().map(cell).collect::<Vec<_>>().join(delimiter));
        prop_assert_eq!(parse_csv(&saving.bytes(lines), COLUMNS), Ok(table.concat()));
    }

    #[test]
    fn a_word_in_any_cell_is_refused_with_its_line(table in vec(number(), 4 * COLUMNS), place in 0..4 * COLUMNS) {
        let mut cells: Vec<String> = table.iter().map(f32::to_string).collect();
        cells[place] = "word".into();
        let text: String = cells.chunks(COLUMNS).map(|row| row.join(",") + "\n").collect();
        let expected = format!("line {}: column {}: \"word\"", place / COLUMNS + 1, place % COLUMNS + 1);
        prop_assert!(parse_csv(text.as_bytes(), COLUMNS).unwrap_err().message().contains(&expected));
    }

    #[test]
    fn every_spelling_of_sparse_rows_gives_their_numbers(
        rows in vec((number(), btree_map(0..COLUMNS, number(), 0..=COLUMNS)), 1..5),
        gap in select(&[" ", "\t", "  ", ";"][..]),
        saving in saving(),
    ) {
        let lines = rows.iter().map(|(label, features)| {
            features.iter().fold(label.to_string(), |line, (index, value)| format!("{line}{gap}{index}:{value}"))
        });
        let bytes = saving.bytes(lines);
        let rows = rows.into_iter().map(|(label, features)| SparseRow { label, features: Vec::from_iter(features) });
        prop_assert_eq!(parse_libsvm(&bytes, COLUMNS), Ok(rows.collect()));
    }

    #[test]
    fn noise_gives_whole_rows_or_an_error(bytes in noise(), columns in 1..4usize) {
        prop_assert_eq!(parse_csv(&bytes, columns).unwrap_or_default().len() % columns, 0);
        for row in parse_libsvm(&bytes, columns).unwrap_or_default() {
            prop_assert!(row.features.is_sorted_by(|left, right| left.0 < right.0));
            prop_assert!(row.features.iter().all(|&(column, _)| column < columns));
        }
    }
}
