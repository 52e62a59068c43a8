"""What all iterators share: their descriptions, and reading ahead on other threads."""

import ctypes
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mxnet as mx
import numpy as np
import pytest
from mxnet.base import _LIB, check_call

from datasets import encoded, picture, write_images

COUNT = 60


def described():
    """For each kind of iterator, its parameters' names and their defaults."""

    def default(type_text):
        text = type_text.decode().partition("default=")[2].strip("'[](),")
        try:
            return round(float(text), 6)
        except ValueError:
            return text if b"optional" in type_text else "required"

    count, creators, kinds = ctypes.c_uint(), ctypes.POINTER(ctypes.c_void_p)(), {}
    check_call(_LIB.MXListDataIters(ctypes.byref(count), ctypes.byref(creators)))
    for creator in creators[: count.value]:
        name, doc, size = ctypes.c_char_p(), ctypes.c_char_p(), ctypes.c_uint()
        names, types, docs = (ctypes.POINTER(ctypes.c_char_p)() for _ in range(3))
        outputs = map(ctypes.byref, [name, doc, size, names, types, docs])
        check_call(_LIB.MXDataIterGetIterInfo(ctypes.c_void_p(creator), *outputs))
        kinds[name.value] = [(names[i], default(types[i])) for i in range(size.value)]
    return kinds


def test_parameters_have_the_originals_names_order_and_defaults(original):
    assert described() == original(described)


@pytest.fixture(scope="module")
def open_images(tmp_path_factory):
    images = [encoded(picture(i, 64, 48), "JPEG") for i in range(COUNT)]
    path = write_images(tmp_path_factory.mktemp("images") / "images", images)
    return lambda **params: mx.io.ImageRecordIter(path_imgrec=path, data_shape=(3, 40, 40), **params)


def labels_of(batches):
    return [int(label) for batch in batches for label in batch.label[0].asnumpy()]


def test_batches_that_are_kept_are_not_overwritten(open_images):
    assert labels_of(list(open_images(batch_size=2, prefetch_buffer=1))) == list(range(COUNT))


def test_an_early_reset_gives_the_same_epoch_however_far_reading_had_got(open_images):
    def after_reset(prefetch_buffer, pause):
        iterator = open_images(batch_size=25, shuffle=True, rand_crop=True, prefetch_buffer=prefetch_buffer)
        time.sleep(pause)
        iterator.reset()
        batches = list(iterator)
        return labels_of(batches), np.concatenate([batch.data[0].asnumpy() for batch in batches])

    (labels, pixels), (later_labels, later_pixels) = after_reset(1, 0), after_reset(16, 0.2)
    assert sorted(labels[:COUNT]) == list(range(COUNT))
    assert labels == later_labels
    np.testing.assert_array_equal(pixels, later_pixels)


def test_threads_share_an_iterator_through_resets(open_images):
    iterator = open_images(batch_size=4)

    def churn(resets_every):
        for step in range(150):
            if step % resets_every == 0:
                iterator.reset()
            if iterator.iter_next():
                first, *rest = iterator.getlabel().asnumpy()
                assert rest == [first + 1, first + 2, first + 3]

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(churn, [3, 7, 50]))
    iterator.reset()
    assert labels_of(iterator) == list(range(COUNT))


def test_a_forked_child_and_its_parent_both_finish_the_epoch(open_images):
    iterator = open_images(batch_size=4)
    for taken in range(12):
        iterator.reset()
        before = labels_of(iterator.next() for _ in range(taken))
        child = os.fork()
        is_whole = False
        try:
            is_whole = before + labels_of(iterator) == list(range(COUNT))
        finally:
            if child == 0:
                os._exit(0 if is_whole else 1)
        assert is_whole
        assert os.waitpid(child, 0)[1] == 0


def test_freed_iterators_leave_no_threads_or_descriptors(open_images):
    def workers():
        names = []
        for task in Path("/proc/self/task").iterdir():
            try:
                names.append((task / "comm").read_text())
            except OSError:
                continue
        return names.count("mxnet-data\n")

    def settles(condition):
        return any(condition() or threading.Event().wait(0.01) for _ in range(3000))

    threads, descriptors = workers(), len(os.listdir("/proc/self/fd"))
    iterators = [open_images(batch_size=4) for _ in range(10)]
    assert settles(lambda: workers() >= 10)
    iterators.clear()
    assert settles(lambda: workers() <= threads and len(os.listdir("/proc/self/fd")) <= descriptors)


def test_reading_ahead_is_bounded(tmp_path):
    """Rows that change after the iterator has had time to read ahead are seen, so it had not read them."""
    path, rows = tmp_path / "long.csv", 2_000_000
    path.write_bytes(b"1\n" * rows)
    iterator = mx.io.CSVIter(data_csv=path, data_shape=(1,), batch_size=10_000, prefetch_buffer=2)
    time.sleep(0.3)
    with open(path, "r+b") as file:
        file.write(b"2\n" * rows)
    values = [iterator.next().data[0].asnumpy().min() for _ in range(10)]
    assert values[0] == 1
    assert values[-1] == 2
