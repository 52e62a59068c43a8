"""Shows that sparse work costs what is stored, whatever the dense shape.

    MXNET_LIBRARY_PATH=$PWD/target/release/libmxnet.so python benchmarks/sparse_scaling.py

Each operation runs on arrays with a hundred million rows or columns, at two numbers of stored values.
"""

from __future__ import annotations

import resource
import timeit
from typing import Any, Callable

import mxnet as mx
import numpy as np
from mxnet import nd

LENGTH, WIDTH = 100_000_000, 32
#: Both overflow the caches, so that the ratio shows the algorithm alone.
FEW, MANY = 300_000, 3_000_000
RNG = np.random.default_rng(0)


def positions(count: int) -> Any:
    return np.sort(RNG.choice(LENGTH, count, replace=False))


def table(rows: Any) -> Any:
    return nd.sparse.row_sparse_array(
        (RNG.random((len(rows), WIDTH), np.float32), rows), shape=(LENGTH, WIDTH)
    )


def operations(count: int) -> dict[str, Callable[[], Any]]:
    rows, store = positions(count), mx.kv.create("local")
    weight, gradient, other = table(rows), table(rows), table(positions(count))
    mean, variance, ids = table(rows), table(rows), nd.array(rows, dtype="int64")
    indptr = np.arange(0, count + 1, 10)
    matrix = nd.sparse.csr_matrix((RNG.random(count, np.float32), rows, indptr), shape=(count // 10, LENGTH))
    dense, out = nd.ones((count // 10, WIDTH)), nd.sparse.zeros("row_sparse", weight.shape)
    store.init(0, weight)
    return {
        "row_sparse * scalar": lambda: weight * 2,
        "row_sparse + row_sparse": lambda: weight + other,
        "norm(row_sparse)": lambda: nd.norm(weight),
        "dot(csr, row_sparse)": lambda: nd.dot(matrix, weight),
        "dot(csr.T, dense)": lambda: nd.dot(matrix, dense, transpose_a=True),
        "lazy Adam": lambda: nd.sparse.adam_update(weight, gradient, mean, variance, lr=0.1, out=weight),
        "row_sparse_pull": lambda: store.row_sparse_pull(0, out=out, row_ids=ids),
    }


def milliseconds(count: int) -> dict[str, float]:
    def best(operation: Callable[[], Any]) -> float:
        return 1e3 * min(timeit.repeat(lambda: (operation(), nd.waitall()), number=1, repeat=7))

    return {name: best(operation) for name, operation in operations(count).items()}


def growth_of_a_small_pull() -> float:
    """How many megabytes the process's peak grows while it pulls 100 rows."""
    store, out = mx.kv.create("local"), nd.sparse.zeros("row_sparse", (LENGTH, WIDTH))
    store.init(0, table(positions(1000)))
    ids = nd.array(positions(100), dtype="int64")
    nd.waitall()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    store.row_sparse_pull(0, out=out, row_ids=ids)
    nd.waitall()
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def main() -> None:
    print(f"library: {mx.base._LIB._name}")
    print(f"pulling 100 of {LENGTH:,} rows raised the peak memory by {growth_of_a_small_pull():.1f} MB")
    few, many = milliseconds(FEW), milliseconds(MANY)
    print(f"{'ms, by stored rows or values':28}{FEW:>10,}{MANY:>10,}{'ratio':>8}")
    for name in few:
        print(f"{name:28}{few[name]:10.2f}{many[name]:10.2f}{many[name] / few[name]:8.1f}")


if __name__ == "__main__":
    main()
