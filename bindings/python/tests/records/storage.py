"""The dense definitions of operators that are meant for sparse arrays. `test_sparse.py` has the rest."""

import mxnet as mx
import numpy as np

from harness import array, call, floats, ints, nonzero, positive, record
from harness.registry import eager_function

ONLY_SPARSE = "the original takes only sparse arrays"


def on_sparse(name, *stypes):
    """The operator on sparse copies of the inputs, with a dense result."""

    def run(*arrays, **params):
        copies = [x.tostype(stype) for x, stype in zip(arrays, stypes)]
        return eager_function(name)(*copies, *arrays[len(stypes) :], **params).tostype("default")

    return ONLY_SPARSE, run


def on_a_copy(name):
    def run(weight, *rest, **params):
        weight = weight.copy()
        return eager_function(name)(weight, rest[0].tostype("row_sparse"), *rest[1:], out=weight, **params)

    return "the original takes only a sparse gradient, and only in place", run


record(
    "cast_storage",
    call(floats(3, 37), stype="default"),
    call(ints(5), stype="default"),
    call(floats(3, 4, 2), stype="csr").fails("a csr array is a matrix"),
    call(floats(3, 4), stype="coo").fails("row_sparse"),
)

record(
    "_scatter_elemwise_div", call(floats(3, 37), nonzero(3, 37)), call(floats(3), floats(4)).fails("shape")
)
for name in ["_scatter_plus_scalar", "_scatter_minus_scalar"]:
    record(name, call(floats(3, 37), scalar=2.5), call(ints(4), scalar=2))

record(
    "_square_sum",
    *[
        call(floats(4, 37), **params).like(ONLY_SPARSE, lambda x, **params: mx.nd.sum(x * x, **params))
        for params in [{}, {"axis": 0}, {"axis": 1, "keepdims": True}]
    ],
    call(floats(2, 3), axis=2).fails("axis"),
)

record(
    "_sparse_retain",
    call(floats(4, 3), array([0, 2], "int64")).like_numpy(
        ONLY_SPARSE, lambda x, _: x * np.float32([[1], [0], [1], [0]])
    ),
    call(floats(4, 3), array([4], "int64")).fails("out of", IndexError, deferred=True),
    differentiable=[0],
)

record(
    "_contrib_getnnz",
    call(ints(5, 7, low=0, high=2)).like(*on_sparse("_contrib_getnnz", "csr")),
    call(ints(5, 7, low=0, high=2), axis=1).like(*on_sparse("_contrib_getnnz", "csr")),
    call(ints(5, 7, low=0, high=2), axis=0).like_numpy(ONLY_SPARSE, lambda x: (x != 0).sum(0)),
    call(ints(5)).fails("2 axes"),
)

record(
    "_contrib_SparseEmbedding",
    call(ints(4, 6, low=0, high=9, dtype="float32"), floats(9, 37), input_dim=9, output_dim=37).like(
        ONLY_SPARSE, lambda *arrays, **params: mx.nd.Embedding(*arrays, **params)
    ),
    differentiable=[],
)

SCALED = {"lr": 0.125, "rescale_grad": 0.5, "clip_gradient": 0.75, "epsilon": 2**-10}
for name, history in [("_sparse_adagrad_update", (5, 37)), ("_contrib_group_adagrad_update", (5, 1))]:
    record(
        name,
        call(floats(5, 37), floats(5, 37), positive(*history), lr=0.125).like(*on_a_copy(name)),
        call(floats(5, 37), floats(5, 37), positive(*history), **SCALED).like(*on_a_copy(name)),
        call(floats(5, 37), floats(5, 37), positive(4, 1), lr=0.125).fails("history"),
        differentiable=[],
        eager=True,
    )

record("_contrib_backward_gradientmultiplier", call(floats(3, 37), scalar=2.5), differentiable=[])
