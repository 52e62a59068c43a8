"""What distributed stores compute, under each way of launching."""

import json
import os
import signal

import mxnet as mx
import numpy as np
import pytest
from mxnet import autograd, gluon, nd

from jobs import STORES, Job, error_of

JOBS = [
    ("scheduler", 2, 2),
    ("mpich", 2, 0),
    pytest.param(("scheduler", 4, 1), marks=pytest.mark.slow),
    pytest.param(("scheduler", 3, 0), marks=pytest.mark.slow),
    pytest.param(("mpich", 4, 0), marks=pytest.mark.slow),
    pytest.param(("openmpi", 2, 0), marks=pytest.mark.slow),
    pytest.param(("openmpi", 4, 0), marks=pytest.mark.slow),
]
BATCH, STEPS, WORDS = 24, 4, 30


@pytest.fixture(scope="module", params=JOBS, ids=lambda job: "{}-{}-{}".format(*job))
def job(request):
    launcher, workers, servers = request.param
    with Job(workers, servers) as job:
        yield job.launch(launcher)
        assert set(job.end()) == {0}


def term(rank, length, dtype="float32"):
    return (np.random.default_rng([rank, length]).standard_normal(length) * 20).astype(dtype)


def assert_all_equal(results, expected):
    for result in results:
        np.testing.assert_array_equal(result, expected)


def identity(kind):
    store = mx.kv.create(kind)
    return store.type, store.rank, store.num_workers


@pytest.mark.parametrize("kind", ["dist_sync", "dist_device_sync", "dist_sync_device", "dist_async"])
def test_a_store_knows_its_place(job, kind):
    assert job.all(identity, kind) == [(kind, rank, job.size) for rank in range(job.size)]


def first_values(kind):
    store, outs = mx.kv.create(kind), [nd.zeros(3), nd.zeros((2, 2)), nd.sparse.zeros("row_sparse", (2, 2))]
    store.init("table", (nd.eye(2) * (store.rank + 1)).tostype("row_sparse"))
    store.broadcast("bias", nd.full(3, store.rank + 7), out=outs[0])
    store.pull("table", out=outs[1])
    store.row_sparse_pull("table", out=outs[2], row_ids=nd.array([1, 1]))
    return [out.asnumpy().tolist() for out in outs]


@pytest.mark.parametrize("kind", ["dist_sync", "dist_async"])
def test_first_values_are_worker_0s(job, kind):
    assert job.all(first_values, kind) == [[[7, 7, 7], [[1, 0], [0, 1]], [[0, 0], [0, 1]]]] * job.size


def sums(types):
    store = mx.kv.create("dist_sync")
    terms = [nd.array(term(store.rank, *kind), dtype=kind[1]) for kind in types]
    outs = [nd.zeros_like(array) for array in terms]
    store.init(list(range(len(types))), outs)
    for key in np.random.default_rng(store.rank).permutation(len(types)).tolist():
        store.pushpull(key, terms[key], out=outs[key])
    return [out.asnumpy() for out in outs], [array.asnumpy() for array in terms]


def test_sums_are_added_by_rank_whatever_order_keys_come_in(job):
    types = [(length, "float32") for length in [1, 63, 64, 65, 1000, 70_000, 1_100_001]]
    types += [(999, dtype) for dtype in ["float16", "float64", "int8", "uint8", "int32", "int64"]]
    for rank, (totals, terms) in enumerate(job.all(sums, types)):
        for (length, dtype), total, pushed in zip(types, totals, terms):
            wide = "float32" if dtype == "float16" else dtype
            expected = sum(term(other, length, dtype).astype(wide) for other in range(job.size))
            np.testing.assert_array_equal(total, expected.astype(dtype))
            np.testing.assert_array_equal(pushed, term(rank, length, dtype))


def with_a_late_optimizer(sets_it_everywhere):
    store, out = mx.kv.create("dist_sync"), nd.zeros((2, 2))
    store.init([1, 2], [nd.zeros((2, 2))] * 2)
    for key in [1, 2]:
        store.push(key, [nd.ones((2, 2), mx.cpu(0)), nd.ones((2, 2), mx.cpu(1))])
    if sets_it_everywhere or store.rank == 0:
        store.set_optimizer(mx.optimizer.SGD(learning_rate=0.5))
    store.push(1, nd.ones((2, 2)))
    store.push(2, nd.ones((2, 2)).tostype("row_sparse"))
    return [store.pull(key, out=out) or out.asnumpy() for key in [1, 2]]


def test_an_optimizer_starts_from_the_last_sum(job):
    assert_all_equal(job.all(with_a_late_optimizer, True), np.full((2, 2, 2), 1.5 * job.size))


def test_one_worker_may_set_the_optimizer_for_all_only_where_there_are_servers(job):
    if job.servers:
        assert_all_equal(job.all(with_a_late_optimizer, False), np.full((2, 2, 2), 1.5 * job.size))
    else:
        with pytest.raises(
            mx.MXNetError, match=r"worker 1 pushes key . without an optimizer set, but worker 0"
        ):
            job.all(with_a_late_optimizer, False)
        job.all(error_of, nd.waitall)


def batches(store):
    """This worker's part of each."""
    rng = np.random.default_rng(0)
    for _ in range(STEPS):
        words, targets = rng.integers(WORDS, size=(BATCH, 3)), rng.standard_normal((BATCH, 1))
        yield [nd.array(array[store.rank :: store.num_workers]) for array in (words, targets)]


class Network(gluon.Block):
    def __init__(self, table):
        super().__init__()
        if table == "sparse":
            self.table = gluon.contrib.nn.SparseEmbedding(WORDS, 4)
        else:
            self.table = gluon.nn.Embedding(WORDS, 4, sparse_grad=table == "sparse gradient")
        self.hidden, self.last = gluon.nn.Dense(8, "tanh", in_units=12), gluon.nn.Dense(1, in_units=8)

    def forward(self, words):
        return self.last(self.hidden(self.table(words)))


def train_gluon(kind, table, update_on_kvstore):
    store, net = mx.kv.create(kind), Network(table)
    mx.random.seed(store.rank)
    net.initialize(mx.init.Normal(0.5))
    settings = {"learning_rate": 0.05, "wd": 0.01, "rescale_grad": 1 / BATCH}
    trainer = gluon.Trainer(
        net.collect_params(), "adam", settings, store, update_on_kvstore=update_on_kvstore
    )
    # Otherwise the first step's gradients would come from each worker's own first weights.
    trainer._init_kvstore()
    trainer._init_params()
    for words, targets in batches(store):
        with autograd.record():
            loss = nd.square(net(words) - targets)
        loss.backward()
        trainer.step(1)
    return np.concatenate(
        [parameter._reduce().asnumpy().ravel() for parameter in net.collect_params().values()]
    )


def assert_same_weights(weights, expected):
    assert_all_equal(weights, weights[0])
    np.testing.assert_allclose(weights[0], expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("table", "update_on_kvstore"),
    [("dense", True), ("dense", False), ("sparse gradient", True), ("sparse", True)],
)
def test_gluon_learns_as_one_process_on_the_whole_batch(job, table, update_on_kvstore):
    weights = job.all(train_gluon, "dist_sync", table, update_on_kvstore)
    assert_same_weights(weights, train_gluon("local", table, update_on_kvstore))


def train_module(kind):
    store = mx.kv.create(kind)
    hidden = mx.sym.tanh(mx.sym.FullyConnected(mx.sym.var("data") / WORDS, num_hidden=8, name="hidden"))
    last = mx.sym.FullyConnected(hidden, num_hidden=1, name="last")
    module = mx.mod.Module(
        mx.sym.LinearRegressionOutput(last, name="softmax"), context=[mx.cpu(0), mx.cpu(1)]
    )
    size = BATCH // store.num_workers
    module.bind([("data", (size, 3))], [("softmax_label", (size, 1))])
    mx.random.seed(store.rank)
    module.init_params(mx.init.Normal(0.5))
    module.init_optimizer(store, "sgd", {"learning_rate": 0.1, "momentum": 0.9, "wd": 0.1})
    for words, targets in batches(store):
        module.forward_backward(mx.io.DataBatch([words], [targets]))
        module.update()
    return np.concatenate([array.asnumpy().ravel() for _, array in sorted(module.get_params()[0].items())])


def test_module_learns_as_one_process_on_the_whole_batch(job):
    assert_same_weights(job.all(train_module, "dist_device_sync"), train_module("local"))


def small_steps(multi_precision):
    store, out = mx.kv.create("dist_sync"), nd.zeros(5, dtype="float16")
    store.set_optimizer(
        mx.optimizer.SGD(learning_rate=1 / store.num_workers, multi_precision=multi_precision)
    )
    store.init(0, nd.full(5, 2048, dtype="float16"))
    for _ in range(8):
        store.pushpull(0, nd.full(5, -0.5, dtype="float16"), out=out)
    return out.asnumpy()


@pytest.mark.parametrize(("multi_precision", "expected"), [(True, 2052), (False, 2048)])
def test_multi_precision_keeps_steps_that_float16_would_lose(job, multi_precision, expected):
    assert_all_equal(job.all(small_steps, multi_precision), expected)


def compressed(kind, lengths):
    store = mx.kv.create(kind)
    store.set_gradient_compression({"type": "2bit", "threshold": 16})
    store.set_optimizer(mx.optimizer.SGD(learning_rate=1))
    outs = [nd.ones(length) for length in lengths]
    store.init(lengths, outs)
    for _ in range(3):
        store.push(lengths, [nd.array(term(store.rank, length)) for length in lengths])
    store._barrier()
    store.pull(lengths, out=outs)
    return np.concatenate([out.asnumpy() for out in outs])


@pytest.mark.parametrize("kind", ["dist_sync", "dist_async"])
def test_compression_sends_signs_and_remembers_the_rest(job, kind):
    lengths, expected = [1, 7, 1001, 600_001], 1
    for rank in range(job.size):
        residual = 0
        for _ in range(3):
            residual = residual + np.concatenate([term(rank, length) for length in lengths])
            sent = np.sign(residual) * 16 * (abs(residual) >= 16)
            residual, expected = residual - sent, expected - sent
    assert_all_equal(job.all(compressed, kind, lengths), expected)


def summed_rows():
    store, shape = mx.kv.create("dist_sync"), (10**9, 2)
    out = nd.sparse.zeros("row_sparse", shape)
    store.init(0, out)
    rows = sorted({5, 10**9 - 1 - store.rank}) if store.rank else []
    store.push(0, nd.sparse.row_sparse_array((np.ones((len(rows), 2)), rows), shape=shape, dtype="float32"))
    store.row_sparse_pull(0, out=out, row_ids=nd.array([10**9 - 2, 5, 6], dtype="int64"))
    return out.indices.asnumpy().tolist(), out.data.asnumpy()[:, 0].tolist()


def test_a_sparse_sum_costs_only_its_rows(job):
    assert job.all(summed_rows) == [([5, 6, 10**9 - 2], [job.size - 1, 0, 1])] * job.size


def open_counter():
    STORES.append(mx.kv.create("dist_async"))
    STORES[-1].init(["dense", "rows"], [nd.zeros((2, 1)), nd.zeros((2, 1)).tostype("row_sparse")])
    STORES[-1].set_optimizer(mx.optimizer.SGD(learning_rate=-1))


def count(times):
    out = nd.zeros((2, 1))
    for _ in range(times):
        STORES[-1].push(["dense", "rows"], [nd.ones((2, 1)), nd.ones((2, 1)).tostype("row_sparse")])
    return {STORES[-1].pull(key, out=out) or out[0].asscalar() for key in ["dense", "rows"]}


def close_counter():
    STORES[-1]._barrier()
    total = count(0)
    STORES.pop()
    return total


def test_an_asynchronous_store_waits_for_nobody_and_applies_each_push_once(job):
    job.all(open_counter)
    assert job.workers[1](count, 5) == {5}
    os.kill(job.workers[1].pid, signal.SIGSTOP)
    try:
        assert job.workers[0](count, 5) == {10}
    finally:
        os.kill(job.workers[1].pid, signal.SIGCONT)
    job.all(count, 100)
    assert job.all(close_counter) == [{10 + 100 * job.size}] * job.size


def push_without_optimizer():
    store = mx.kv.create("dist_async")
    store.init(0, nd.zeros(1))
    store.push(0, nd.ones(1))
    return error_of(nd.waitall)


def test_an_asynchronous_store_needs_an_optimizer(job):
    assert all("call set_optimizer" in error for error in job.all(push_without_optimizer))


def pushes_after_a_failed_one(kind, storage):
    store, out = mx.kv.create(kind), nd.zeros((1, 1))
    store.set_optimizer(mx.optimizer.SGD(learning_rate=-1))
    store.init(0, out)
    for step in range(4):
        term = nd.full((1, 1), 10**step).tostype(storage)
        if step == 0 and store.rank == 1:
            failed = nd.random.normal(0, -1, shape=(1, 1))
            term = failed if storage == "default" else nd.sparse.elemwise_mul(term, failed)
        error_of(store.push, 0, term)
        if kind == "dist_sync":
            error_of(nd.waitall)
    store._barrier()
    error_of(nd.waitall)
    store.pull(0, out=out)
    return out.asscalar()


@pytest.mark.parametrize("storage", ["default", "row_sparse"])
@pytest.mark.parametrize("kind", ["dist_sync", "dist_async"])
def test_a_failed_push_costs_no_other(job, kind, storage):
    first_step = 0 if kind == "dist_sync" else job.size - 1
    assert job.all(pushes_after_a_failed_one, kind, storage) == [first_step + 1110 * job.size] * job.size


def sums_after_failed_pushes(times):
    store, out, sums = mx.kv.create("dist_sync"), nd.zeros((1, 1)), []
    store.init(0, out)
    for _ in range(times):
        doomed = nd.ones((1, 1)).tostype("row_sparse")
        if store.rank == 1:
            doomed = nd.sparse.elemwise_mul(doomed, nd.random.normal(0, -1, shape=(1, 1)))
        # The second push queues behind the first, so it starts on another thread than the third.
        store.push(0, nd.zeros((1, 1)))
        error_of(store.push, 0, doomed)
        error_of(nd.waitall)
        store.pushpull(0, nd.full((1, 1), 10), out=out)
        sums.append(error_of(out.wait_to_read) or out.asnumpy().item())
    return set(sums)


def test_no_push_overtakes_a_failed_one(job):
    assert job.all(sums_after_failed_pushes, 500) == [{10 * job.size}] * job.size


def with_own_rates():
    store, out = mx.kv.create("dist_sync"), nd.zeros(3)
    store.set_optimizer(mx.optimizer.SGD(learning_rate=-1 - store.rank))
    store.init(0, out)
    for gradient in [1, 1, 1, 0]:
        store.pushpull(0, nd.full(3, gradient), out=out)
    return out.asnumpy()


def test_workers_with_different_optimizers_do_not_drift_apart(job):
    weights = job.all(with_own_rates)
    assert_all_equal(weights, weights[0] if job.servers else 3 * job.size)


def learn_a_scalar(kind):
    with mx.np_shape():
        store, out = mx.kv.create(kind), nd.zeros(())
        store.set_optimizer(mx.optimizer.SGD(learning_rate=-1, momentum=0.5))
        store.init(0, out)
        store.push(0, nd.ones(()))
        store._barrier()
        store.pull(0, out=out)
        return out.asnumpy().item()


@pytest.mark.parametrize("kind", ["dist_sync", "dist_async"])
def test_a_value_may_have_no_axes(job, kind):
    expected = job.size if kind == "dist_sync" else sum(2 - 0.5**push for push in range(job.size))
    assert job.all(learn_a_scalar, kind) == [expected] * job.size


def disagreements():
    store, out = mx.kv.create("dist_sync"), nd.zeros(2)
    is_odd = store.rank == 1
    errors = [error_of(store.init, 0, nd.ones(3 if is_odd else 2))]
    errors.append(error_of(store._barrier if is_odd else lambda: store.init(0, out)))
    store.init(0, nd.full(2, 7))
    errors.append(error_of(store.push, 0, nd.ones(3)))
    store.push(0, nd.random.normal(0, -1 if is_odd else 1, shape=2))
    errors.append(error_of(nd.waitall))
    store.pull(0, out=out)
    kept = out.asnumpy().tolist()
    store.pushpull(0, nd.ones(2), out=out)
    return errors, kept, out.asnumpy().tolist()


def test_a_disagreement_is_named_and_loses_nothing(job):
    for rank, (errors, kept, later) in enumerate(job.all(disagreements)):
        assert (
            "worker 1 initialises key 0 as float32 (3,), but worker 0 initialises key 0 as float32 (2,)"
            in errors[0]
        )
        assert "worker 1 waits at a barrier, but worker 0 wants to initialise key 0" in errors[1]
        assert "key 0 holds an array of shape (2,), not (3,)" in errors[2]
        assert (
            "scale" if rank == 1 else "the array that worker 1 gave for key 0 carries an error"
        ) in errors[3]
        assert (kept, later) == ([7, 7], [job.size] * 2)


def fork_during_a_sum():
    store, out = mx.kv.create("dist_sync"), nd.zeros(2)
    store.init(0, out)
    store.pushpull(0, nd.ones(2), out=out)
    if (child := os.fork()) == 0:
        os._exit("forked child" not in error_of(store._barrier) or (nd.ones(1) + 1).asscalar() != 2)
    return os.waitpid(child, 0)[1], out[0].asscalar()


def test_a_forked_child_computes_but_is_no_worker(job):
    assert job.all(fork_during_a_sum) == [(0, job.size)] * job.size


def profile_servers():
    store = mx.kv.create("dist_sync")
    mx.profiler.set_config(filename="trace.json", profile_all=True, profile_process="server")
    mx.profiler.set_state("run", "server")
    store.set_optimizer(mx.optimizer.SGD())
    store.init(0, nd.ones(1))
    store.push(0, nd.ones(1))
    mx.profiler.dump(profile_process="server")


def test_a_server_can_be_profiled(job):
    if job.servers:
        job.all(profile_servers)
        events = json.loads((job.folder / "rank0_trace.json").read_text())["traceEvents"]
        assert any(event["name"].endswith("sgd_update") for event in events)
    else:
        with pytest.raises(mx.MXNetError, match="no server to profile"):
            job.all(profile_servers)
