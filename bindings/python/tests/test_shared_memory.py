"""Arrays that pass between processes, as the batches of Gluon's DataLoader do."""

import gc
import multiprocessing
import os
import resource
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import mxnet as mx
import numpy as np
import pytest
from mxnet.gluon.data import ArrayDataset, DataLoader

from libraries import OURS, Process

SHARED = mx.Context("cpu_shared", 0)


def mapped_again(array):
    pid, descriptor, shape, dtype = array._to_shared_mem()
    return mx.nd.NDArray(mx.nd.ndarray._new_from_shared_mem(pid, os.dup(descriptor), shape, dtype))


def held():
    """How many descriptors and mappings of shared arrays this process has."""
    gc.collect()
    links = [os.readlink(entry) for entry in Path("/proc/self/fd").iterdir() if entry.is_symlink()]
    return sum("mxnet-array" in line for line in links + Path("/proc/self/maps").read_text().splitlines())


def test_a_write_in_another_process_is_seen():
    array = mx.nd.zeros(5, SHARED)
    child = multiprocessing.get_context("fork").Process(target=array.__iadd__, args=(3,))
    child.start()
    child.join()
    assert array.asnumpy().tolist() == [3] * 5


@pytest.mark.parametrize("dtype", ["float16", "float64", "uint8", "int64"])
def test_a_second_mapping_is_the_same_memory_and_outlives_the_first(dtype):
    first = mx.nd.ones((2, 3), SHARED, dtype)
    second = mapped_again(first)
    first[1] = 7
    del first
    assert (second.context, second.dtype, (second + 1).context) == (SHARED, np.dtype(dtype), mx.cpu())
    assert second.asnumpy().tolist() == [[1] * 3, [7] * 3]


def test_a_view_an_empty_array_and_a_private_one_arrive_whole():
    rows = mx.nd.arange(4, ctx=SHARED)
    for array in [rows[2:4], rows[:2], rows[1:1], mx.nd.arange(3)]:
        with mx.np_shape():
            assert mapped_again(array).asnumpy().tolist() == array.asnumpy().tolist()
    assert ForkingPickler.loads(ForkingPickler.dumps(rows[3:])).asscalar() == 3


def test_a_wrong_descriptor_or_size_is_refused():
    array = mx.nd.zeros(4, SHARED)
    pid, descriptor, _, dtype = array._to_shared_mem()
    with pytest.raises(mx.MXNetError, match="has 16 bytes, not 4000"):
        mx.nd.ndarray._new_from_shared_mem(pid, os.dup(descriptor), (1000,), dtype)
    with pytest.raises(mx.MXNetError, match="-1 is not a file descriptor"):
        mx.nd.ndarray._new_from_shared_mem(pid, -1, (4,), dtype)


def loader(count, batch_size):
    data = mx.nd.arange(count * 6).reshape(count, 2, 3)
    return DataLoader(ArrayDataset(data, np.arange(count)), batch_size, num_workers=2)


def test_workers_leave_nothing_open_after_an_epoch():
    batches, before = loader(22, 4), held()
    for _ in range(10):
        kept = list(batches)
        assert held() > before
        data, labels = (np.concatenate([part.asnumpy() for part in parts]) for parts in zip(*kept))
        assert (data.ravel().tolist(), labels.tolist()) == (list(range(132)), list(range(22)))
        del kept
        assert held() <= before


def labels_of_more_batches_than_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
    kept = list(loader(200, 1))
    return [mapped_again(labels).asscalar() for _, labels in kept]


def test_more_batches_can_be_kept_than_files_can_be_open():
    with Process(OURS) as ours:
        assert ours(labels_of_more_batches_than_descriptors) == list(range(200))
