"""Local stores: sums, sparse rows, optimisers, compression, and what a refused call leaves."""

import mxnet as mx
import numpy as np
import pytest
from mxnet import nd

SHAPE = (12, 5)
DEVICES = [mx.cpu(i) for i in range(4)]


def gradients(seed, stype):
    rng = np.random.RandomState(seed)
    arrays = rng.uniform(-1, 1, (4, *SHAPE)) * (rng.rand(4, SHAPE[0], 1) < 0.4)
    return [nd.array(values, device).tostype(stype) for values, device in zip(arrays, DEVICES)]


def pulled(store, key):
    out = nd.zeros(SHAPE)
    store.pull(key, out=out)
    return out.asnumpy()


def story(kind, key, stored, pushed, optimiser):
    store = mx.kv.create(kind)
    store.init(key, nd.ones(SHAPE).tostype(stored))
    if optimiser:
        store.set_optimizer(mx.optimizer.create(optimiser, learning_rate=0.1, wd=0.1))
    for step in range(3):
        store.push(key, gradients(step, pushed), priority=-step)
    if (stored if optimiser else pushed) == "default":
        return [pulled(store, key)]
    outs = [nd.sparse.zeros("row_sparse", SHAPE, device) for device in DEVICES[:2]]
    store.row_sparse_pull(key, out=outs, row_ids=[nd.array([[7, 0], [7, 11]]), nd.array([3], dtype="int32")])
    return [part.asnumpy() for out in outs for part in (out.indices, out.data)]


@pytest.mark.parametrize("optimiser", [None, "sgd", "adam"])
@pytest.mark.parametrize(
    ("stored", "pushed"), [("default",) * 2, ("row_sparse",) * 2, ("default", "row_sparse")]
)
@pytest.mark.parametrize(("kind", "key"), [("local", 3), ("device", "weight"), ("local_allreduce_cpu", "w")])
def test_stores_follow_the_original(kind, key, stored, pushed, optimiser, original):
    arguments = kind, key, stored, pushed, optimiser
    ours, theirs = story(*arguments), original(story, *arguments)
    assert len(ours) == len(theirs)
    for found, expected in zip(ours, theirs):
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("stype", ["default", "row_sparse"])
def test_sums_are_taken_in_the_order_given(stype):
    store, terms = mx.kv.create("local"), gradients(0, stype)
    store.init(0, terms[0])
    store.push(0, terms)
    a, b, c, d = (term.asnumpy() for term in terms)
    np.testing.assert_array_equal(pulled(store, 0), a + b + c + d)


def test_a_store_keeps_its_own_copy():
    store, value = mx.kv.create("local"), nd.ones(SHAPE)
    store.init(0, value.tostype("row_sparse"))
    store.push(0, value)
    value[:] = 7
    assert pulled(store, 0).max() == 1


def test_pull_skips_sparse_arrays_unless_told():
    store, out = mx.kv.create("local"), nd.sparse.zeros("row_sparse", SHAPE)
    store.init(0, nd.ones(SHAPE))
    store.pull(0, out=out)
    assert out.asnumpy().max() == 0
    store.pull(0, out=out, ignore_sparse=False)
    assert out.asnumpy().min() == 1


def test_rows_of_a_table_too_large_for_memory():
    shape, store = (2**31 - 1, 1000), mx.kv.create("local")
    store.init(0, nd.sparse.row_sparse_array((np.ones((1, 1000), "float32"), [2**30]), shape=shape))
    out = nd.sparse.zeros("row_sparse", shape)
    store.row_sparse_pull(0, out=out, row_ids=nd.array([2**30, 4], dtype="int64"))
    assert out.indices.asnumpy().tolist() == [4, 2**30]
    assert out.data.asnumpy().sum(1).tolist() == [0, 1000]


def test_compression_keeps_each_senders_residual():
    store, residuals = mx.kv.create("device"), np.zeros((4, *SHAPE), "float32")
    store.set_gradient_compression({"type": "2bit", "threshold": 0.75})
    store.init(0, nd.zeros(SHAPE))
    for step in range(5):
        pushed = gradients(step, "default")
        store.push(0, pushed)
        residuals += [gradient.asnumpy() for gradient in pushed]
        sent = np.float32(0.75) * np.sign(residuals) * (np.abs(residuals) >= 0.75)
        residuals -= sent
        np.testing.assert_array_equal(pulled(store, 0), sent.sum(0))


def bad_rows(indices):
    return nd.sparse.row_sparse_array((np.ones((2, 5), "float32"), indices), shape=SHAPE)


def pull_rows(store, ids, stype="row_sparse"):
    store.row_sparse_pull(0, out=nd.zeros(SHAPE, stype=stype), row_ids=nd.array(ids))


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda store: store.push([0, 9], [nd.zeros(SHAPE)] * 2), "key 9 is not initialised"),
        (lambda store: store.push("w", nd.zeros(SHAPE)), "all numbers or all names"),
        (lambda store: store.init("w", nd.zeros(SHAPE)), "all numbers or all names"),
        (lambda store: store.init([5, 0], [nd.zeros(SHAPE)] * 2), "already initialised"),
        (lambda store: store.push([0, 1], [nd.zeros(SHAPE), nd.zeros(3)]), "holds an array of shape"),
        (lambda store: store.push([0, 1], [nd.zeros(SHAPE), bad_rows([2, 12])]), "key 1: row index 12"),
        (
            lambda store: store.push([0, 1], [nd.zeros(SHAPE), bad_rows([2, 2])]),
            "key 1: row index 2 is repeated",
        ),
        (lambda store: store.push(0, nd.zeros(SHAPE, stype="csr")), "not csr"),
        (lambda store: store.pushpull(0, nd.zeros(SHAPE), out=nd.zeros(3)), "holds an array of shape"),
        (lambda store: store.broadcast(5, nd.zeros(SHAPE), out=nd.zeros(3)), "holds an array of shape"),
        (lambda store: pull_rows(store, [12]), "row 12 is out of range"),
        (lambda store: pull_rows(store, [-1]), "row -1 is out of range"),
        (lambda store: pull_rows(store, [1], "default"), "into a row_sparse array"),
        (lambda store: store.set_gradient_compression({"type": "1bit"}), "must be '2bit'"),
        (lambda store: store.set_gradient_compression({"type": "2bit", "threshold": 0}), "positive"),
    ],
)
def test_a_refused_call_changes_nothing(misuse, message):
    store = mx.kv.create("device")
    store.init([0, 1], [nd.ones(SHAPE).tostype("row_sparse")] * 2)
    with pytest.raises(mx.MXNetError, match=message):
        misuse(store)
    assert pulled(store, 0).min() == pulled(store, 1).min() == 1
    store.init(5, nd.ones(1))
