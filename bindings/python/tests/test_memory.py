"""Memory is given back, stays within its limits, and may run out at any allocation."""

import ctypes
import itertools
import os
import subprocess
import threading
import time
from functools import cache
from pathlib import Path

import mxnet as mx
import numpy as np
import pytest
from mxnet.gluon import nn

from libraries import OURS, Process

MB = 1 << 20


def resident_mb(field="VmRSS"):
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def fill_the_pool():
    """Leaves 160 MB idle, in mapped blocks and on the heap, and gives the size of the process before."""
    before = resident_mb()
    arrays = [mx.nd.ones(size // 4) for size in [8 * MB] * 10 + [MB // 8] * 640]
    del arrays
    return before


def pool_before_and_after_emptying():
    start = fill_the_pool()
    kept = resident_mb() - start
    mx.cpu().empty_cache()
    return kept, resident_mb() - start


def pool_after_idling():
    start, deadline = fill_the_pool(), time.monotonic() + 60
    while resident_mb() - start > 30 and time.monotonic() < deadline:
        time.sleep(0.05)
    return resident_mb() - start


def pool_after_idling_in_a_child():
    fill_the_pool()
    mx.cpu().empty_cache()
    child = os.fork()
    if child == 0:
        os._exit(min(255, max(0, int(pool_after_idling()))))
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def test_emptying_the_cache_returns_the_pool():
    with Process(OURS, MXNET_CPU_POOL_IDLE_TIME="0") as process:
        kept, left = process(pool_before_and_after_emptying)
    assert kept > 150
    assert left < 30


def test_idle_memory_returns_by_itself_and_so_it_does_after_a_fork():
    with Process(OURS, MXNET_CPU_POOL_IDLE_TIME="0.2") as process:
        assert process(pool_after_idling) < 30
        assert 0 <= process(pool_after_idling_in_a_child) < 30


def exceed_the_limit():
    held = [mx.nd.ones(8 * MB) for _ in range(3)]
    with pytest.raises(mx.MXNetError) as caught:
        mx.nd.ones(8 * MB)
    held.pop()
    return str(caught.value), mx.nd.ones(8 * MB).max().asscalar()


def test_the_limit_on_memory_is_an_error_and_not_a_kill():
    with Process(OURS, MXNET_CPU_MEMORY_LIMIT_MB="100") as process:
        message, afterwards = process(exceed_the_limit)
    assert "with 96 MB in use and a limit of 100 MB" in message
    assert afterwards == 1


def small_network():
    net = nn.HybridSequential()
    net.add(
        nn.Conv2D(32, 3, padding=1), nn.BatchNorm(), nn.Activation("relu"), nn.Conv2D(32, 3), nn.MaxPool2D()
    )
    net.add(nn.Dense(64, activation="relu"), nn.Dense(10))
    mx.random.seed(1)
    net.initialize(mx.init.Xavier())
    return net


@cache
def convolutions():
    net = small_network()[:5]
    net.hybridize()
    return net


def changing_shapes(round_):
    """The first round fills the cache of plans."""
    heights = range(44 - 8 * round_, 52 - 8 * round_) if round_ else range(44, 80)
    for height, width in itertools.product(heights, range(8, 40)):
        convolutions()(mx.nd.ones((1, 3, height, width)))


def short_lived_threads(_):
    def work():
        (mx.nd.ones(100_000) * 2).asnumpy()
        mx.sym.relu(mx.sym.var("x" * 100_000)).list_arguments()
        with pytest.raises(mx.MXNetError):
            mx.nd.random.normal(0, -1, shape=4).asnumpy()

    for _ in range(150):
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()


def loops_that_never_wait(_):
    """Two threads take turns on one array, so that most of their calls find it busy."""
    shared = mx.nd.zeros(MB)

    def work():
        total = mx.nd.zeros(MB)
        for _ in range(60):
            total = total + mx.nd.sqrt(mx.nd.exp(shared, out=shared))

    threads = [threading.Thread(target=work) for _ in range(2)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]


def growth_mb(work, field):
    """The growth over four rounds, after one to warm up."""
    work(0)
    start = resident_mb()
    for round_ in range(1, 5):
        work(round_)
    return resident_mb(field) - start


@pytest.mark.parametrize(
    ("work", "field", "most_mb"),
    [
        (changing_shapes, "VmRSS", 10),
        (short_lived_threads, "VmRSS", 10),
        (loops_that_never_wait, "VmHWM", 100),
    ],
)
def test_memory_stays_flat(work, field, most_mb):
    with Process(OURS) as process:
        assert process(growth_mb, work, field) < most_mb


def image_task():
    return small_network(), mx.nd.random.normal(shape=(8, 3, 24, 24)), "sgd", {"momentum": 0.9}


def text_task():
    net = nn.HybridSequential()
    net.add(
        nn.Embedding(2000, 64),
        mx.gluon.rnn.LSTM(96, layout="NTC"),
        nn.LayerNorm(),
        nn.Dropout(0.1),
        nn.Dense(10),
    )
    net.initialize()
    return net, mx.nd.arange(8 * 12).reshape(8, 12), "adam", {}


def fail_each_allocation(task, hybridize):
    """How many large allocations a training step makes."""
    shim = ctypes.CDLL(None)
    (net, inputs, optimizer, options), loss = task(), mx.gluon.loss.SoftmaxCrossEntropyLoss()
    net(inputs)
    net.hybridize(hybridize)
    parameters = [parameter for parameter in net.collect_params().values() if parameter.grad_req != "null"]
    start = [parameter.data().copy() for parameter in parameters]

    def step():
        for parameter, values in zip(parameters, start):
            parameter.set_data(values)
        trainer = mx.gluon.Trainer(parameters, optimizer, dict(options))
        mx.random.seed(1)
        with mx.autograd.record():
            losses = loss(net(inputs), mx.nd.arange(8))
        losses.backward()
        trainer.step(8)
        mx.nd.waitall()
        return [parameter.data().asnumpy() for parameter in parameters]

    right = step()
    for count in itertools.count():
        shim.fail_after(count)
        try:
            step()
            message = ""
        except mx.MXNetError as error:
            message = str(error)
        if not shim.fail_after(-1):
            return count
        assert "out of memory" in message
        for found, wanted in zip(step(), right):
            np.testing.assert_array_equal(found, wanted)


def test_any_large_allocation_of_a_training_step_may_fail(tmp_path):
    source, shim = Path(__file__).with_name("failing_allocator.c"), tmp_path / "failing_allocator.so"
    subprocess.run([os.environ.get("CC", "cc"), "-shared", "-fPIC", "-O", "-o", shim, source], check=True)
    with Process(OURS, LD_PRELOAD=str(shim), MXNET_CPU_POOL_LIMIT_MB="0") as process:
        for task, hybridize in itertools.product([image_task, text_task], [False, True]):
            assert process(fail_each_allocation, task, hybridize) > 5
