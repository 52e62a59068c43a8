"""Ways to hand arbitrary bytes to each of the library's parsers, and good inputs to start from.

A reader returns, or raises the library's refusal. Anything else is a fault. Files go in the current folder.
"""

import contextlib
import ctypes
import itertools
import struct
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Callable

import mxnet as mx
from mxnet.base import _LIB, check_call

from . import registry
from .surviving import refusal_allowed

MOST_BATCHES = 20


@dataclass(frozen=True)
class Parser:
    read: Callable[[bytes], None]
    seeds: Callable[[], list]

    def __call__(self, data):
        with refusal_allowed():
            self.read(data)
        with refusal_allowed():
            mx.nd.waitall()


def in_file(data):
    Path("input").write_bytes(data)
    return "input"


def symbol_from(function, *arguments):
    handle = ctypes.c_void_p()
    check_call(function(*arguments, ctypes.byref(handle)))
    return mx.sym.Symbol(handle)


def read_parameters(data):
    """The bytes are lines: an operator's name, and then `key=value`."""
    name, *lines = data.split(b"\n")
    operator = ctypes.c_void_p()
    check_call(_LIB.NNGetOpHandle(name, ctypes.byref(operator)))
    keys, values = (
        (ctypes.c_char_p * len(lines))(*[line.partition(b"=")[at] for line in lines]) for at in (0, 2)
    )
    symbol_from(_LIB.MXSymbolCreateAtomicSymbol, operator, len(lines), keys, values)


@cache
def parameter_seeds():
    from records import RECORDS

    calls = [
        max((x for x in calls if not x.failure), key=lambda x: len(x.params)) for calls in RECORDS.values()
    ]
    texts = ["\n".join([x.operator, *(f"{key}={value}" for key, value in x.params.items())]) for x in calls]
    # The frontend adds the number of inputs.
    return [
        text.encode() for text, x in zip(texts, calls) if x.params and not registry.describe(x.operator)[2]
    ]


def read_arrays(data):
    count, names = ctypes.c_uint(), ctypes.POINTER(ctypes.c_char_p)()
    handles = ctypes.POINTER(ctypes.c_void_p)()
    results = map(ctypes.byref, (count, handles, ctypes.c_uint(), names))
    check_call(_LIB.MXNDArrayLoadFromBuffer(data, ctypes.c_size_t(len(data)), *results))
    for array in [
        mx.nd.sparse._ndarray_cls(ctypes.c_void_p(handle), stype=0) for handle in handles[: count.value]
    ]:
        # A sparse array's structure is first trusted when it is used.
        mx.nd.op.sum(array).wait_to_read()


def array_seeds():
    dense = mx.nd.array([[0, 1, 0], [0, 0, 0], [2, 0, 3]])
    lists = [[dense], {"arg:w": dense.astype("float16"), "aux:n": mx.nd.ones(2, dtype="int64")}]
    seeds = []
    for arrays in [*lists, [dense.tostype("csr")], [dense.tostype("row_sparse")]]:
        mx.nd.save("seed", arrays)
        seeds.append(Path("seed").read_bytes())
    oldest_record = struct.pack("<3I3i2f", 2, 1, 2, 1, 0, 0, 0.5, 1.5)
    return [*seeds, struct.pack("<3Q", 0x112, 0, 1) + oldest_record + struct.pack("<Q", 0)]


def json_of(symbol):
    text = ctypes.c_char_p()
    check_call(_LIB.MXSymbolSaveToJSON(symbol.handle, ctypes.byref(text)))
    return text.value


def read_symbol(data):
    symbol = symbol_from(_LIB.MXSymbolCreateFromJSON, data)
    written = json_of(symbol)
    try:
        again = json_of(symbol_from(_LIB.MXSymbolCreateFromJSON, written))
    except mx.MXNetError as error:
        raise AssertionError("what was written cannot be read") from error
    assert again == written, "writing and reading changed the symbol"
    results = [ctypes.byref(ctypes.c_void_p()) for _ in range(10)]
    check_call(
        _LIB.MXSymbolInferShapePartialEx64(symbol.handle, 0, None, (ctypes.c_int64 * 1)(), None, *results)
    )


def symbol_seeds():
    x = mx.sym.var("x", shape=(2, 3, 8, 8), dtype="float32", lr_mult=2)
    net = mx.sym.BatchNorm(mx.sym.Convolution(x, kernel=(3, 3), num_filter=4, pad=(1, 1)))
    parts = mx.sym.split(mx.sym.Pooling(net, kernel=(2, 2)), num_outputs=2)
    net = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(mx.sym.concat(*parts).reshape((0, -1)), num_hidden=3))
    loop, _ = mx.sym.contrib.foreach(lambda row, state: (row + state, state * 2), x, mx.sym.var("state"))
    versionless = b"""{"nodes": [{"op": "null", "name": "x", "inputs": [], "attr": {"lr_mult": "2"}},
        {"op": "argmax", "name": "y", "param": {"axis": "-1"}, "inputs": [[0, 0]]}],
        "arg_nodes": [0], "heads": [[1, 0]]}"""
    return [b"".join(text.split()) for text in (json_of(net), json_of(loop), json_of(x + 1), versionless)]


def read_records(data):
    with contextlib.closing(mx.recordio.MXRecordIO(in_file(data), "r")) as reader:
        total = sum(map(len, iter(reader.read, None)))
    assert total <= len(data), "the records are longer than their file"


def records_of(payloads):
    with contextlib.closing(mx.recordio.MXRecordIO("seed", "w")) as writer:
        for payload in payloads:
            writer.write(payload)
    return Path("seed").read_bytes()


def record_seeds():
    magic = struct.pack("<I", 0xCED7230A)
    return [records_of([b"one", b"four", b"x" * 30]), records_of([b"abcd" + magic + b"efgh" + magic, magic])]


def exhaust(iterator):
    for batch in itertools.islice(iterator, MOST_BATCHES):
        for array in batch.data + batch.label:
            array.asnumpy()


def read_csv(data):
    exhaust(mx.io.CSVIter(data_csv=in_file(data), data_shape=(2,), batch_size=2))


def read_libsvm(data):
    exhaust(mx.io.LibSVMIter(data_libsvm=in_file(data), data_shape=(5,), batch_size=2))


def read_image(data):
    mx.image.imdecode(data or b"x").wait_to_read()


def read_image_records(data):
    exhaust(
        mx.io.ImageRecordIter(path_imgrec=in_file(data), data_shape=(3, 4, 4), batch_size=2, verbose=False)
    )


def image_seeds():
    from PIL import Image

    picture = Image.frombytes("RGB", (9, 7), bytes(range(9 * 7 * 3)))
    seeds = []
    for kind, options in [("png", {}), ("bmp", {}), ("jpeg", {}), ("jpeg", {"progressive": True})]:
        picture.save("seed", kind, **options)
        seeds.append(Path("seed").read_bytes())
    return seeds


def image_record_seeds():
    headers = [mx.recordio.IRHeader(0, 1, 0, 0), mx.recordio.IRHeader(0, [2], 1, 0)]
    return [records_of(mx.recordio.pack(header, image) for header in headers) for image in image_seeds()[:2]]


PARSERS = {
    "parameters": Parser(read_parameters, parameter_seeds),
    "arrays": Parser(read_arrays, array_seeds),
    "symbol": Parser(read_symbol, symbol_seeds),
    "recordio": Parser(read_records, record_seeds),
    "csv": Parser(read_csv, lambda: [b"7,2.5\n-3,4e1\n", b"\xef\xbb\xbf 7 , 2.5\r\n\r\n-3,.5\r\n1,2"]),
    "libsvm": Parser(
        read_libsvm, lambda: [b"3 0:1.5 2:4\n-1 1:2\n", b"# note\n+3\t0:1e3 4:4 # row\r\n0\n1 3:1"]
    ),
    "image": Parser(read_image, image_seeds),
    "image_records": Parser(read_image_records, image_record_seeds),
}
