use mxrs_core::{DType, Result};

use super::*;

fn words(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn record_of(tensor: Option<&TensorType>, semantics: Semantics) -> Result<Vec<u8>> {
    let elements = vec![5; tensor.map_or(0, TensorType::bytes)];
    let array = tensor.map(|tensor| Saved { tensor, context: Context::CPU, bytes: &elements, sparse: None });
    record_bytes(array, semantics)
}

fn two_named_arrays() -> Vec<u8> {
    let tensor = TensorType::new(DType::U8, [2, 3]);
    let mut bytes = Vec::new();
    let weight = Saved { tensor: &tensor, context: Context::CPU, bytes: b"abcdef", sparse: None };
    write_list(&mut bytes, &[Some(weight), None], &["weight", "größe"], Semantics::Legacy).unwrap();
    bytes
}

fn list_in(bytes: &[u8]) -> Result<List> {
    read_list(bytes, bytes.len() as u64, Semantics::Legacy)
}

fn refusal(record: &[u32]) -> mxrs_core::Error {
    read_record(&words(record), Semantics::Legacy).err().expect("the record is damaged")
}

#[test]
fn a_list_comes_back() {
    let List { arrays, names } = list_in(&two_named_arrays()).unwrap();
    assert_eq!(names, ["weight", "größe"]);
    let [Some(weight), None] = &arrays[..] else { panic!("expected an array and a gap") };
    assert_eq!(weight.tensor, TensorType::new(DType::U8, [2, 3]));
    assert_eq!(weight.storage.bytes(), b"abcdef");
}

#[test]
fn a_record_has_the_documented_layout() {
    let record = record_of(Some(&TensorType::new(DType::I32, [1])), Semantics::Legacy).unwrap();
    assert_eq!(record, words(&[LEGACY_MAGIC, 0, 1, 1, 0, 1, 0, 4, 0x0505_0505]));
}

#[test]
fn records_of_older_versions_and_from_a_gpu_load() {
    let (on_gpu_3, int32) = ([2, 3], [4]);
    for shape in [&[2, 1, 2][..], &[DENSE_ONLY_MAGIC, 2, 1, 0, 2, 0]] {
        let record = words(&[shape, &on_gpu_3, &int32, &[70, 80]].concat());
        let array = read_record(&record, Semantics::Legacy).unwrap().unwrap();
        assert_eq!(array.tensor, TensorType::new(DType::I32, [1, 2]));
        assert_eq!(array.storage.bytes(), words(&[70, 80]));
    }
}

#[test]
fn a_record_loads_only_under_its_own_semantics() {
    use Semantics::*;
    let tensor = TensorType::new(DType::F32, [0, 2]);
    for (saved, other) in [(Legacy, Numpy), (Numpy, Legacy)] {
        let record = record_of(Some(&tensor), saved).unwrap();
        assert!(read_record(&record, other).err().unwrap().message().contains("np_shape"));
        for accepted in [saved, NumpyEverywhere] {
            assert_eq!(read_record(&record, accepted).unwrap().unwrap().tensor, tensor);
        }
        assert!(read_record(&record_of(None, saved).unwrap(), saved).unwrap().is_none());
    }
}

#[test]
fn a_scalar_needs_numpy_semantics() {
    let scalar = TensorType::new(DType::F64, []);
    let record = record_of(Some(&scalar), Semantics::Numpy).unwrap();
    assert_eq!(read_record(&record, Semantics::Numpy).unwrap().unwrap().tensor, scalar);
    assert!(record_of(Some(&scalar), Semantics::Legacy).unwrap_err().message().contains("without axes"));
}

#[test]
fn a_list_cut_at_any_byte_is_refused() {
    let whole = two_named_arrays();
    for length in 0..whole.len() {
        let error = list_in(&whole[..length]).err().unwrap();
        assert!(error.message().contains("truncated"), "{length} bytes: {error}");
    }
}

#[test]
fn no_damaged_byte_causes_a_panic_or_a_huge_allocation() {
    for (position, value) in (0..two_named_arrays().len()).flat_map(|at| [(at, 0x7f), (at, 0xff)]) {
        let mut bytes = two_named_arrays();
        bytes[position] = value;
        match list_in(&bytes) {
            Ok(list) => assert_eq!(list.arrays.len(), 2),
            Err(error) => assert!(!error.message().contains("out of memory"), "byte {position}: {error}"),
        }
    }
}

#[test]
fn damage_is_named() {
    let damaged: [(&[u32], &str); 6] = [
        (&[LEGACY_MAGIC, 9], "storage type"),
        (&[LEGACY_MAGIC, 0, -2i32 as u32], "-2 axes"),
        (&[LEGACY_MAGIC, 0, 1, u32::MAX, u32::MAX], "length -1"),
        (&[LEGACY_MAGIC, 0, 1, 1, 0, 1, 0, 99], "99 is not the code of a supported dtype"),
        (&[LEGACY_MAGIC, 0, 1, 0, 256, 1, 0, 0], "left for the elements"),
        (&[LEGACY_MAGIC, 0, 2, 0, 256, 0, 256, 1, 0, 0], "too large"),
    ];
    for (record, cause) in damaged {
        assert!(refusal(record).message().contains(cause), "{}", refusal(record));
    }
    assert!(refusal(&[LEGACY_MAGIC, 2]).message().contains("truncated"));
    assert!(list_in(&[b'{'; 64]).err().unwrap().message().contains("not a file of MXNet"));
}
