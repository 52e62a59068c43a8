"""Runs a mixed load from several threads for some seconds, and checks every result and the memory.

    MXNET_LIBRARY_PATH=/path/to/libmxnet.so python soak.py SECONDS

It fails on a wrong result, on a job that makes no progress for a minute, and on memory that ends more than 5%
above its level after warming up.
"""

import faulthandler
import itertools
import os
import signal
import statistics
import sys
import threading
import time
import traceback
from collections import Counter
from pathlib import Path

from libraries import OURS, load

STALL_SECONDS = 60
MOST_GROWTH = 0.05

os.environ.setdefault("MXNET_WAIT_TIMEOUT", str(STALL_SECONDS))
load(OURS)

import mxnet as mx  # noqa: E402
import numpy as np  # noqa: E402
from mxnet.gluon import nn  # noqa: E402


def network():
    net = nn.HybridSequential()
    net.add(nn.Conv2D(32, 3, padding=1), nn.BatchNorm(), nn.Activation("relu"), nn.Conv2D(32, 3, padding=1))
    net.add(nn.GlobalAvgPool2D(), nn.Dense(4))
    net.initialize(mx.init.Xavier())
    net(mx.nd.ones((1, 3, 8, 8)))
    return net


def inference():
    """One hybridized network, on more shapes than it keeps plans for. Several threads share this job."""
    net, rng = network(), np.random.default_rng(0)
    inputs = [mx.nd.array(rng.normal(size=(1 + size % 3, 3, 8 + size // 3, 24))) for size in range(150)]
    right = [net(x).asnumpy() for x in inputs]
    net.hybridize()
    net(inputs[0])

    def step(number):
        which = number * 7 % len(inputs)
        np.testing.assert_allclose(net(inputs[which]).asnumpy(), right[which], atol=1e-4)

    return step


def training():
    """The same few steps from the same weights must give the same losses, which fall."""
    net, loss = network(), mx.gluon.loss.SoftmaxCrossEntropyLoss()
    images, labels = mx.nd.random.normal(shape=(8, 3, 12, 12)), mx.nd.arange(8) % 4
    start = {parameter: parameter.data().copy() for parameter in net.collect_params().values()}

    def train():
        for parameter, values in start.items():
            parameter.set_data(values)
        trainer = mx.gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.05, "momentum": 0.5})
        for _ in range(5):
            with mx.autograd.record():
                losses = loss(net(images), labels)
            losses.backward()
            trainer.step(8)
            yield losses.mean().asscalar()

    right = list(train())
    assert right[-1] < right[0]
    return lambda _: np.testing.assert_allclose(list(train()), right, rtol=1e-3)


def crossed_copies():
    """Threads that share this job read what the others write. No copy may see half a write."""
    arrays = [mx.nd.zeros(100_000) for _ in range(2)]

    def step(number):
        source, target = arrays[number % 2], arrays[1 - number % 2]
        mx.nd.elemwise_sub(mx.nd.ones_like(source), source, out=target)
        values = source.asnumpy()
        assert values.min() == values.max() in (0, 1)

    return step


def store_traffic():
    def step(number):
        store, devices = mx.kv.create("local"), [mx.cpu(device) for device in range(4)]
        store.init("key", mx.nd.zeros((64, 64)))
        parts = [mx.nd.full((64, 64), number % 100 + device.device_id, device) for device in devices]
        store.push("key", parts)
        store.pull("key", out=parts)
        del store
        assert all((part.asnumpy() == 4 * (number % 100) + 6).all() for part in parts)

    return step


def errors():
    def message_of(call):
        try:
            call()
        except (mx.MXNetError, IndexError) as error:
            return str(error)
        return ""

    def step(_):
        assert "scale" in message_of((mx.nd.random.normal(0, -1, shape=(1000,)) + 1).asnumpy)
        assert "bounds" in message_of(mx.nd.take(mx.nd.ones(3), mx.nd.array([7]), mode="raise").asnumpy)
        assert "shape" in message_of(lambda: mx.nd.elemwise_add(mx.nd.ones(3), mx.nd.ones(4)))
        assert "memory" in message_of(lambda: mx.nd.ones((1 << 20, 1 << 20)))
        mx.nd.waitall()

    return step


def forks():
    identity = mx.nd.eye(100)

    def step(_):
        child = os.fork()
        if child == 0:
            try:
                signal.alarm(STALL_SECONDS)
                total = mx.nd.dot(identity, identity).sum()
                mx.nd.waitall()
                os._exit(int(total.asscalar() != 100))
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0
        time.sleep(0.2)

    return step


def short_lived_threads():
    def step(number):
        results = []
        thread = threading.Thread(
            target=lambda: results.append(mx.nd.ones(1 + number % 5000).sum().asscalar())
        )
        thread.start()
        thread.join()
        assert results == [1 + number % 5000]

    return step


#: How many threads run each job.
JOBS = {
    inference: 3,
    training: 1,
    crossed_copies: 2,
    store_traffic: 1,
    errors: 1,
    forks: 1,
    short_lived_threads: 1,
}


def resident_mb():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


def fail(reason):
    print(f"FAILED: {reason}", flush=True)
    os._exit(1)


def soak(seconds):
    done, progress, counts = threading.Event(), {}, Counter()

    def repeat(name, step, first):
        try:
            for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count(first)):
                step(number)
                progress[name, first] = time.monotonic()
                counts[name] += 1
        except Exception:
            fail(f"{name}\n{traceback.format_exc()}")

    threads, steps = [], {job: job() for job in JOBS}
    for job, count in JOBS.items():
        for first in range(count):
            progress[job.__name__, first] = time.monotonic()
            threads.append(threading.Thread(target=repeat, args=(job.__name__, steps[job], first)))
    for thread in threads:
        thread.start()

    samples = []
    for _ in range(100):
        # This works even if a stalled thread holds Python's lock.
        faulthandler.dump_traceback_later(seconds / 100 + 2 * STALL_SECONDS, exit=True)
        time.sleep(seconds / 100)
        samples.append(resident_mb())
        if stalled := [
            name for name, last in list(progress.items()) if time.monotonic() - last > STALL_SECONDS
        ]:
            faulthandler.dump_traceback()
            fail(f"no progress in {stalled}")
    done.set()
    for thread in threads:
        thread.join()
    faulthandler.cancel_dump_traceback_later()

    warm, last = statistics.median(samples[20:30]), statistics.median(samples[90:])
    print("steps:", ", ".join(f"{counts[job.__name__]} {job.__name__}" for job in JOBS))
    print(f"memory: {warm:.0f} MB after warming up, {last:.0f} MB at the end ({last / warm - 1:+.1%})")
    if last > warm * (1 + MOST_GROWTH):
        fail("memory grew")


if __name__ == "__main__":
    soak(float(sys.argv[1]))
