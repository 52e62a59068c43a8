use std::io::Cursor;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Rich in magic numbers, aligned and not.
fn records() -> impl Strategy<Value = Vec<Vec<u8>>> {
    let piece = prop_oneof![Just(MAGIC.to_vec()), vec(any::<u8>(), 4), vec(any::<u8>(), 0..3)];
    vec(vec(piece, 0..8).prop_map(|pieces| pieces.concat()), 1..6)
}

/// The file, and the offsets at which its records start and it ends.
fn file_of(records: &[Vec<u8>]) -> (Vec<u8>, Vec<usize>) {
    let (mut file, mut offsets) = (Vec::new(), vec![0]);
    for record in records {
        file.extend(encode(record).unwrap());
        offsets.push(file.len());
    }
    (file, offsets)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_file_is_read_whole_or_refused_wherever_it_is_cut(records in records()) {
        let (file, offsets) = file_of(&records);
        for cut in 0..=file.len() {
            match offsets.binary_search(&cut) {
                Ok(count) => prop_assert_eq!(read_records(&file[..cut]).unwrap(), &records[..count]),
                Err(_) => prop_assert!(read_records(&file[..cut]).unwrap_err().message().contains("truncated")),
            }
        }
    }

    #[test]
    fn the_next_record_is_found_from_any_word(records in records()) {
        let (file, offsets) = file_of(&records);
        let mut reader = Reader::new(Cursor::new(&file));
        for from in (0..file.len()).step_by(4) {
            reader.find_record(from as u64).unwrap();
            let next = offsets.partition_point(|&offset| offset < from);
            prop_assert_eq!(reader.position(), offsets[next] as u64);
            prop_assert_eq!(reader.read().unwrap(), records.get(next).cloned());
        }
    }

    #[test]
    fn damage_never_gives_more_than_the_file_holds(records in records(), place: prop::sample::Index, byte: u8) {
        let (mut file, _) = file_of(&records);
        *place.get_mut(&mut file) = byte;
        prop_assert!(read_records(&file).unwrap_or_default().concat().len() <= file.len());
    }
}

#[test]
fn a_failure_is_repeated_until_a_seek() {
    let file = [encode(b"first").unwrap(), MAGIC.to_vec(), 500_000_000u32.to_le_bytes().to_vec()].concat();
    let mut reader = Reader::new(Cursor::new(file));
    reader.read().unwrap();
    let failure = reader.read().unwrap_err();
    assert!(failure.message().contains("at byte 16") && failure.message().contains("only 0 follow"));
    assert_eq!(reader.read(), Err(failure));
    reader.seek(0).unwrap();
    assert_eq!(reader.read(), Ok(Some(b"first".to_vec())));
}
