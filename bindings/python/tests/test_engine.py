"""Deferred errors, threads, fork and memory, as a Python program meets them."""

import os
import resource
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import mxnet as mx
import numpy as np
import pytest
from mxnet.gluon import nn

from libraries import OURS, Process


def failing():
    return mx.nd.random.normal(0, -1, shape=(4,))


def raises_the_failure():
    return pytest.raises(mx.MXNetError, match="scale must be positive")


def in_threads(*jobs):
    with ThreadPoolExecutor(len(jobs)) as pool:
        return [future.result() for future in [pool.submit(job) for job in jobs]]


def test_an_error_reaches_dependants_alone_and_is_raised_once():
    bad = failing()
    dependant = bad + 1
    assert mx.nd.random.uniform(2, 3, shape=(4,)).asnumpy().min() >= 2
    with raises_the_failure():
        dependant.asnumpy()
    assert dependant.asnumpy().tolist() == bad.asnumpy().tolist() == [0] * 4
    mx.nd.waitall()


def test_waitall_reports_to_the_thread_at_fault():
    failing() + 1
    in_threads(mx.nd.waitall)
    with raises_the_failure():
        mx.nd.waitall()
    mx.nd.waitall()


def test_a_failed_gradient_leaves_the_weights_as_they_were():
    weight = mx.nd.ones(4)
    mx.nd.sgd_update(weight, failing(), lr=0.1, out=weight)
    with raises_the_failure():
        weight.wait_to_read()
    assert weight.asnumpy().tolist() == [1] * 4


def test_threads_that_cross_their_arrays_lose_no_update():
    counts = [mx.nd.zeros(5000) for _ in range(2)]

    def count(side):
        for step in range(1500):
            mx.nd.add_n(counts[side], mx.nd.ones_like(counts[1 - side]), out=counts[side])
            if step % 100 == 0:
                assert len(set(counts[1 - side].asnumpy())) == 1, "a copy saw half a write"

    in_threads(*[lambda side=side: count(side) for side in (0, 1, 0, 1)])
    assert [set(array.asnumpy()) for array in counts] == [{3000}, {3000}]


def test_threads_share_one_hybridized_network():
    net = nn.HybridSequential()
    net.add(nn.Conv2D(16, 3, activation="relu"), nn.Conv2D(16, 3), nn.Dense(5))
    net.initialize(mx.init.Xavier())
    net.hybridize(static_alloc=True, static_shape=True)
    inputs = [mx.nd.random.normal(shape=(1 + i % 2, 3, 10, 10)) for i in range(4)]
    alone = [net(x).asnumpy() for x in inputs]

    def serve(i):
        for _ in range(100):
            np.testing.assert_allclose(net(inputs[i]).asnumpy(), alone[i], atol=1e-5)

    in_threads(*[lambda i=i: serve(i) for i in range(4)])


def fork_beside_busy_threads():
    """The exit status of each child."""
    shared, identity, done = mx.nd.ones((150, 150)), mx.nd.eye(150), threading.Event()

    def compute():
        while not done.is_set():
            mx.nd.dot(shared, identity, out=shared)

    def fork():
        child = os.fork()
        if child == 0:
            try:
                signal.alarm(60)
                mx.nd.dot(shared, identity, out=shared)
                mx.nd.waitall()
                os._exit(int((shared.asnumpy() != 1).any()))
            finally:
                os._exit(2)
        return os.waitpid(child, 0)[1]

    def fork_often():
        try:
            return [fork() for _ in range(20)]
        finally:
            done.set()

    return in_threads(compute, compute, fork_often)[-1]


def differentiate_a_deep_chain(depth):
    def work():
        x = mx.nd.zeros(2)
        x.attach_grad()
        with mx.autograd.record():
            y, dropped, symbol = x, x, mx.sym.var("x")
            for _ in range(depth):
                y, dropped, symbol = y + 1, dropped * 1, symbol + 1
            y = y + mx.nd.CachedOp(symbol)(x)
        del dropped
        y.backward()
        return y.asnumpy().tolist(), x.grad.asnumpy().tolist()

    threading.stack_size(1 << 19)
    return in_threads(work)[0]


def run_out_of_memory():
    """The error, and then the result of ordinary work."""
    tall = mx.nd.ones((40_000, 1))
    resource.setrlimit(resource.RLIMIT_AS, (5 << 30, resource.RLIM_INFINITY))
    with pytest.raises(mx.MXNetError) as caught:
        mx.nd.dot(tall, tall.T).wait_to_read()
    return str(caught.value), mx.nd.dot(tall.T, tall).asscalar()


@pytest.fixture
def fresh():
    """A process of its own, for what might crash or changes the whole process."""
    with Process(OURS) as process:
        yield process


def test_a_child_forked_beside_busy_threads_can_compute(fresh):
    assert fresh(fork_beside_busy_threads) == [0] * 20


def test_deep_graphs_need_no_deep_stack(fresh):
    assert fresh(differentiate_a_deep_chain, 20_000) == ([40_000] * 2, [2] * 2)


def test_work_goes_on_after_memory_runs_out(fresh):
    message, total = fresh(run_out_of_memory)
    assert "out of memory" in message
    assert total == 40_000
