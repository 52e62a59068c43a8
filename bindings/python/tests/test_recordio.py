"""RecordIO files go both ways between the libraries, and damaged ones are refused."""

import os
import struct
import threading

import mxnet as mx
import pytest

MAGIC = struct.pack("<I", 0xCED7230A)
RECORDS = [
    b"",
    b"a",
    b"abc\0de",
    MAGIC,
    MAGIC * 3,
    b"head" + MAGIC + b"body" + MAGIC + b"z",
    b"x" + MAGIC + b"unaligned",
    bytes(range(256)) * 9000,
]


def write(prefix, records):
    writer = mx.recordio.MXIndexedRecordIO(f"{prefix}.idx", f"{prefix}.rec", "w")
    for key, record in enumerate(records):
        writer.write_idx(key, record)
    writer.close()


def read_in_order(path):
    return list(iter(mx.recordio.MXRecordIO(str(path), "r").read, None))


def read_backwards(prefix):
    reader = mx.recordio.MXIndexedRecordIO(f"{prefix}.idx", f"{prefix}.rec", "r")
    return [reader.read_idx(key) for key in reversed(reader.keys)]


def test_files_go_both_ways(original, tmp_path):
    ours, theirs = tmp_path / "наши записи", tmp_path / "theirs"
    write(ours, RECORDS)
    original(write, theirs, RECORDS)
    for suffix in [".rec", ".idx"]:
        assert ours.with_suffix(suffix).read_bytes() == theirs.with_suffix(suffix).read_bytes()
    assert read_in_order(f"{theirs}.rec") == RECORDS == original(read_in_order, f"{ours}.rec")
    assert read_backwards(theirs) == RECORDS[::-1] == original(read_backwards, ours)


def test_records_beyond_four_gigabytes(original, tmp_path):
    far, prefix = 5 << 30, tmp_path / "sparse"
    write(prefix, [b"far away"])
    record = prefix.with_suffix(".rec").read_bytes()
    with open(f"{prefix}.rec", "r+b") as file:
        file.seek(far)
        file.write(record.replace(b"far", b"FAR"))
    prefix.with_suffix(".idx").write_text(f"0\t0\n1\t{far}\n")
    assert read_backwards(prefix) == [b"FAR away", b"far away"] == original(read_backwards, prefix)


@pytest.mark.parametrize(
    ("tail", "cause"),
    [
        (MAGIC[:3], "ends inside a header"),
        (MAGIC + struct.pack("<I", 500_000_000) + b"abcd", "claims 500000000 bytes, but only 4 follow"),
        (MAGIC + struct.pack("<I", 1 << 29 | 4) + b"abcd", "truncated"),
        (MAGIC + struct.pack("<I", 3 << 29 | 4) + b"abcd", "out of order"),
        (b"not a record", "is not RecordIO"),
    ],
)
def test_a_damaged_record_is_refused_by_name(tmp_path, tail, cause):
    write(tmp_path / "damaged", [b"good"])
    with open(tmp_path / "damaged.rec", "ab") as file:
        file.write(tail)
    reader = mx.recordio.MXRecordIO(str(tmp_path / "damaged.rec"), "r")
    assert reader.read() == b"good"
    for _ in range(2):
        with pytest.raises(mx.MXNetError, match=f"damaged.rec: the record at byte 12: .*{cause}"):
            reader.read()


def test_a_file_that_cannot_be_used_is_named(tmp_path):
    with pytest.raises(mx.MXNetError, match=r"absent\.rec: No such file"):
        mx.recordio.MXRecordIO(str(tmp_path / "absent.rec"), "r")
    with pytest.raises(mx.MXNetError, match="is a directory"):
        mx.recordio.MXRecordIO(str(tmp_path), "r")
    with pytest.raises(mx.MXNetError, match="/dev/full: No space"):
        mx.recordio.MXRecordIO("/dev/full", "w").write(b"lost")


def test_records_pass_through_a_pipe(tmp_path):
    def feed():
        writer = mx.recordio.MXRecordIO(str(tmp_path / "pipe"), "w")
        for record in RECORDS:
            writer.write(record)
        writer.close()

    os.mkfifo(tmp_path / "pipe")
    feeder = threading.Thread(target=feed)
    feeder.start()
    assert read_in_order(tmp_path / "pipe") == RECORDS
    feeder.join()


def test_a_forked_child_disturbs_neither_reader_nor_writer(tmp_path):
    records = [bytes([i]) * 5000 for i in range(20)]
    write(tmp_path / "read", records)
    reader = mx.recordio.MXRecordIO(str(tmp_path / "read.rec"), "r")
    writer = mx.recordio.MXRecordIO(str(tmp_path / "written.rec"), "w")
    first = reader.read()
    writer.write(b"once")
    child = os.fork()
    if child == 0:
        try:
            reader.close()
            writer.close()
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    writer.close()
    assert [first, *iter(reader.read, None)] == records
    assert read_in_order(tmp_path / "written.rec") == [b"once"]
