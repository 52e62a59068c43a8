"""CSVIter, LibSVMIter and MNISTIter, beside the original and on files as people save them."""

import gzip
import os
import re

import mxnet as mx
import numpy as np
import pytest

from datasets import assert_same_batches, batches, without_padding, write_idx

TABLE = np.random.RandomState(0).randint(-4000, 4000, (700, 6)) / 8


def saved(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return str(path)


def as_csv(table, form="%g"):
    return "".join(",".join(form % value for value in row) + "\n" for row in table)


def as_libsvm(labels, table):
    rows = (" ".join(f"{column}:{value:g}" for column, value in enumerate(row) if value) for row in table)
    return "".join(f"{label:g} {row}\n" for label, row in zip(labels, rows))


def read_csv(path, columns=2, **params):
    return without_padding(
        batches("CSVIter", data_csv=path, data_shape=(columns,), batch_size=2, **params)
    ).tolist()


def read_libsvm(path):
    found = batches("LibSVMIter", data_libsvm=path, data_shape=(3,), batch_size=2)
    return list(zip(without_padding(found, "label").tolist(), without_padding(found).tolist()))


@pytest.mark.parametrize("round_batch", [True, False])
@pytest.mark.parametrize("batch_size", [100, 300, 699])
def test_csv_batches_and_epochs(original, tmp_path, batch_size, round_batch):
    params = {
        "data_csv": saved(tmp_path / "données 表.csv", as_csv(TABLE)),
        "data_shape": (2, 3),
        "label_csv": saved(tmp_path / "labels.csv", as_csv(TABLE[::-1, :2])),
        "label_shape": (2,),
        "batch_size": batch_size,
        "round_batch": round_batch,
    }
    ours, theirs = batches("CSVIter", 4, **params), original(batches, "CSVIter", 4, **params)
    assert_same_batches(ours, theirs)
    assert [batch.index for batch in ours] == [batch.index for batch in theirs]


@pytest.mark.parametrize(("dtype", "factor"), [("int32", 1 << 18), ("int64", 1 << 48), ("float32", 1)])
def test_csv_dtypes_without_labels(original, tmp_path, dtype, factor):
    table = (TABLE[:10] * 8).astype("int64") * factor + 1
    path = saved(tmp_path / "t.csv", as_csv(table, "%d"))
    params = {"data_csv": path, "data_shape": (6,), "batch_size": 4, "dtype": dtype}
    assert_same_batches(batches("CSVIter", **params), original(batches, "CSVIter", **params))
    assert read_csv(path, 6, dtype=dtype) == table.tolist()


def test_csv_in_dtypes_that_the_original_lists_but_refuses(tmp_path):
    path = saved(tmp_path / "t.csv", "0.1,2\n")
    for dtype in ["float64", "float16"]:
        assert read_csv(path, dtype=dtype) == np.array([[0.1, 2]], dtype).tolist()
    with pytest.raises(mx.MXNetError, match=r'line 1: column 1: "0\.1" is not a whole number'):
        read_csv(path, dtype="uint8")


def test_a_folder_and_a_list_of_files(tmp_path):
    saved(tmp_path / "b.csv", "x;y\n5;6,5")
    saved(tmp_path / "a.csv", "x,y\n1,2\n3,4")
    saved(tmp_path / "c.csv", "")
    saved(tmp_path / ".DS_Store", b"\0\0\0\1")
    assert read_csv(str(tmp_path)) == [[1, 2], [3, 4], [5, 6.5]]
    assert read_csv(f"{tmp_path}/b.csv;file://{tmp_path}/a.csv") == [[5, 6.5], [1, 2], [3, 4]]


@pytest.mark.parametrize("batch_size", [4, 6, 16])
def test_a_file_shorter_than_a_batch_is_repeated(tmp_path, batch_size):
    path = saved(tmp_path / "t.csv", "0\n1\n2\n")
    first, second = batches("CSVIter", 2, data_csv=path, data_shape=(1,), batch_size=batch_size)
    assert (first.data.ravel().tolist(), first.pad) == ([i % 3 for i in range(batch_size)], batch_size - 3)
    assert second.pad < batch_size


CLEAN = "7,2.5\n-3,1234.5\n"
SPELLINGS = {
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank lines": "\n7,2.5\n \r\n,,\n-3,1234.5",
    "quotes and spaces": ' "7" , 2.5\n-3,\t"1,234.5" \n',
    "trailing commas": "7,2.5,\n-3,1234.5,,\n",
    "header": "height,age\n" + CLEAN,
    "title and header": "Survey, of 2021, by ward\n\nTable 1,\nheight,age\n" + CLEAN,
    "header in Latin-1": "größe,alter\n".encode("latin-1") + CLEAN.encode(),
    "header and units": "true,predicted\n-,kg\n" + CLEAN,
    "repeated header": "a,b\n7,2.5\na,b\n-3,1234.5\n",
    "comments": "# a,b\n7,2.5\n# more\n-3,1234.5\n",
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": "  7   2.5\n -3 1234.5 \n",
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";"),
    "decimal commas": "7;2,5\n-3;1.234,5\n",
    "quoted decimal commas": '7,"2,5"\n-3,"1234,5"\n',
    "NumPy's form": "7.000e+00,2.500e+00\n-3.000e+00,1.2345e+03\n",
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 from a spreadsheet": "Größe\t年齢\r\n7\t2,5\r\n-3\t1234,5\r\n".encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_csv_as_people_save_it(tmp_path, spelling):
    assert read_csv(saved(tmp_path / "t.csv", SPELLINGS[spelling])) == [[7, 2.5], [-3, 1234.5]]


def test_what_is_skipped_is_logged(tmp_path, capfd):
    read_csv(saved(tmp_path / "t.csv", "\nheight,age\n" + CLEAN))
    assert capfd.readouterr().err.count('t.csv, line 2: skipping the heading "height,age"') == 1


@pytest.mark.parametrize(
    ("content", "columns", "complaint"),
    [
        ("7,2.5\r\n\r\n3,unknown\r\n", 2, ', line 3: column 2: "unknown" is not a number'),
        ("7,unknown\n3,4\n", 2, ', line 1: column 2: "unknown" is not a number'),
        ("NA,NA\n3,4\n", 2, ', line 1: column 1: "NA" is not a number'),
        ("12kg,3kg,1\n3,4\n", 2, ', line 1: column 1: "12kg" is not a number'),
        ("12kg\n3\n", 1, ', line 1: column 1: "12kg" is not a number'),
        ("1,2\n#N/A,4\n", 2, ', line 2: column 1: "#N/A" is not a number'),
        ("1,2,3\n4,,6\n", 3, ", line 2: column 2: the value is missing"),
        ("7\n3,4\n", 2, ', line 1: the row "7" has a length of 1, but the shape needs 2'),
        ("1,2,3\n4,5,6\n", 2, ', line 1: the row "1,2,3" has a length of 3'),
        ("1 2\n3 4\n", 1, ', line 1: column 1: "1 2" is not a number'),
        (
            "2,5\n3,5\n",
            1,
            ', line 1: the row "2,5" has a length of 2, but the shape needs 1; if a comma is a decimal',
        ),
        ("7;1,234\n3;5,678\n", 2, ', line 1: column 2: "1,234" could have a decimal mark or a thousands'),
        ("1,2\n3,1e60\n", 2, ', line 2: column 2: "1e60" does not fit float32'),
        ("only\nwords\nhere\n", 1, ', line 1: column 1: "only" is not a number'),
        ("1,2\n3,4".encode("utf-16")[:-1], 2, ", line 2: column 2"),
        (gzip.compress(b"1,2\n", mtime=0), 2, ": the file is compressed with gzip"),
        ("a,b\n\n", 2, " holds no examples"),
    ],
)
def test_a_bad_table_names_the_file_the_line_and_the_cause(tmp_path, content, columns, complaint):
    with pytest.raises(mx.MXNetError, match=re.escape("bad.csv" + complaint)):
        read_csv(saved(tmp_path / "bad.csv", content), columns)


def test_labels_must_pair_up_with_rows(tmp_path):
    def labels(data, label):
        paths = {"data_csv": saved(tmp_path / "d.csv", data), "label_csv": saved(tmp_path / "l.csv", label)}
        return without_padding(batches("CSVIter", data_shape=(2,), batch_size=1, **paths), "label").tolist()

    assert labels("a;b\n1;2,5\n3;4\n", "price\n0,5\n2\n") == [0.5, 2]
    assert labels("1,2\n", "5\n6\n") == [5]
    with pytest.raises(mx.MXNetError, match=r"d\.csv, line 2: .*l\.csv has no label for this row"):
        labels("1,2\n3,4\n", "5\n")
    with pytest.raises(mx.MXNetError, match=r"l\.csv, line 3: .*an empty row was skipped"):
        labels("1,2\n,\n3,4\n", "5\n6\n7\n")


def test_a_pipe_is_refused_without_waiting_for_it(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(mx.MXNetError, match="pipe: not a regular file"):
        read_csv(str(tmp_path / "pipe"))


@pytest.fixture
def sparse_files(tmp_path):
    table, labels = np.where(TABLE > 100, TABLE, 0)[:90], np.where(TABLE < 0, TABLE, 0)[:90, :4]
    data = {"data_libsvm": saved(tmp_path / "d.txt", as_libsvm(range(90), table)), "data_shape": (6,)}
    label = {"label_libsvm": saved(tmp_path / "l.txt", as_libsvm(range(90), labels)), "label_shape": (4,)}
    return data, label, labels


@pytest.mark.parametrize("with_labels", [False, True])
def test_libsvm_batches_and_epochs(original, sparse_files, with_labels):
    data, label, _ = sparse_files
    params = data | (label if with_labels else {}) | {"batch_size": 32}
    assert_same_batches(batches("LibSVMIter", 3, **params), original(batches, "LibSVMIter", 3, **params))


@pytest.mark.parametrize("parts", [2, 7])
def test_libsvm_parts_are_the_originals_and_keep_their_labels(original, sparse_files, parts):
    data, label, labels = sparse_files
    shards = [data | {"batch_size": 4, "num_parts": parts, "part_index": part} for part in range(parts)]
    for params in shards:
        assert_same_batches(batches("LibSVMIter", 2, **params), original(batches, "LibSVMIter", 2, **params))
    found = [batch for params in shards for batch in batches("LibSVMIter", **params, **label)]
    np.testing.assert_array_equal(without_padding(found, "label"), labels)


def test_libsvm_without_rounding_starts_every_epoch_at_the_start(sparse_files):
    found = batches("LibSVMIter", 2, **sparse_files[0], batch_size=32, round_batch=False)
    assert without_padding(found, "label").tolist() == list(range(90)) * 2


SPARSE = "3 0:1.5 2:4\n-1 1:2\n0\n"
SPARSE_SPELLINGS = {
    "byte-order mark and CRLF": "\ufeff" + SPARSE.replace("\n", "\r\n"),
    "comments and blank lines": "# from 2021\n\n+3 0:1.5 2:4 # one\n-1 1:2#two\n\n0",
    "title": "Exported at 12:30 by hand\nlabel features\n" + SPARSE,
    "tabs": SPARSE.replace(" ", "\t"),
    "semicolons and decimal commas": "3;0:1,5;2:4\n-1,0;1:2;\n0;;\n",
    "quotes and spaces": '"3" "0:1.5" "2:4"\n -1  1 : 2 \n"0"\n',
    "weights and queries": "3:0.5 qid:7 0:1.5 2:4\n-1:2 qid:7 1:2\n0:1 qid:8\n",
    "unsorted": SPARSE.replace("0:1.5 2:4", "2:4 0:1.5"),
    "UTF-16": SPARSE.encode("utf-16"),
}
SPARSE_ROWS = [(3, [1.5, 0, 4]), (-1, [0, 2, 0]), (0, [0, 0, 0])]


@pytest.mark.parametrize("spelling", SPARSE_SPELLINGS)
def test_libsvm_as_people_save_it(tmp_path, spelling):
    assert read_libsvm(saved(tmp_path / "t.txt", SPARSE_SPELLINGS[spelling])) == SPARSE_ROWS


def test_libsvm_counted_from_one(tmp_path):
    path = saved(tmp_path / "t.txt", "3 1:1.5 3:4\n-1 2:2\n0\n")
    with pytest.raises(mx.MXNetError, match=r"line 1: the index 3 is outside .* add \?indexing_mode=1"):
        read_libsvm(path)
    assert read_libsvm(path + "?indexing_mode=1") == SPARSE_ROWS


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("1 0:1\n2 -1:3\n", 'line 2: "-1:3" is not index:value'),
        ("1 0:1\n2 1:3 2", 'line 2: "2" is not index:value'),
        ("1 0:1\n2 1:", "line 2: index 1: the value is missing"),
        ("1 0:one\n", 'line 1: index 0: "one" is not a number'),
        ("cat 0:1\n2 1:1\n", 'line 1: the label: "cat" is not a number'),
        ("1,2 0:1\n", 'line 1: the label: "1,2" could be several classes'),
        ("1 1:1 1:2\n", "line 1: the index 1 occurs twice"),
    ],
)
def test_a_bad_libsvm_file_names_the_line_and_the_cause(tmp_path, content, complaint):
    with pytest.raises(mx.MXNetError, match=re.escape("bad.txt, " + complaint)):
        read_libsvm(saved(tmp_path / "bad.txt", content))


@pytest.fixture
def digits(tmp_path):
    random = np.random.RandomState(1)
    return {
        "image": write_idx(tmp_path / "images", random.randint(0, 256, (500, 5, 7), dtype=np.uint8)),
        "label": write_idx(tmp_path / "labels", random.randint(0, 10, 500, dtype=np.uint8)),
    }


@pytest.mark.parametrize(
    "params",
    [{}, {"seed": 7, "flat": True, "batch_size": 200}, {"shuffle": False}, {"num_parts": 3, "part_index": 1}],
    ids=str,
)
def test_mnist(original, digits, params):
    params = digits | params
    assert_same_batches(batches("MNISTIter", 2, **params), original(batches, "MNISTIter", 2, **params))


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda whole: whole[:10], "ends inside its header"),
        (lambda whole: whole[:-1], "claims 17500 bytes, but 17499 follow"),
        (lambda whole: whole[:4] + b"\xff" * 12 + whole[16:], "the file is truncated"),
        (gzip.compress, "compressed with gzip"),
        (lambda whole: b"<html>Not found</html>", "not an MNIST file of images"),
    ],
)
def test_a_damaged_mnist_file_is_refused_by_name(digits, tmp_path, damage, complaint):
    path = tmp_path / "images"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(mx.MXNetError, match=f"images: .*{complaint}"):
        mx.io.MNISTIter(**digits)
