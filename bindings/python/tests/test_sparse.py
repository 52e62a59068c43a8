"""Sparse arrays: storage types, values and gradients beside the original's, and what bad parts do."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import mxnet as mx
import numpy as np
import pytest
from mxnet import autograd, gluon, nd

from harness.registry import eager_function

STORAGE = {"D": "default", "R": "row_sparse", "C": "csr"}


def scattered(shape, seed, dtype="float32"):
    """Values in (-1, 1), with rows of zeros and zeros inside the other rows."""
    rng = np.random.RandomState(seed)
    values = rng.uniform(-1, 1, shape) * (rng.rand(*shape) < 0.6)
    values[rng.rand(shape[0]) < 0.4] = 0
    return values.astype(dtype)


class Case(NamedTuple):
    operator: str
    kinds: str
    params: dict = {}  # noqa: RUF012 (never changed)
    shapes: tuple = ()
    #: Inputs after those that `kinds` describes.
    extra: tuple = ()

    def __str__(self):
        return f"{self.operator}({self.kinds} {self.params} {self.shapes})".replace(" ", "")

    def inputs(self, is_empty=False):
        shapes = self.shapes or [(9, 7)] * len(self.kinds)
        arrays = [nd.array(scattered(shape, seed)) for seed, shape in enumerate(shapes)]
        stored = [
            x + 2 if kind == "D" else (x * (not is_empty)).tostype(STORAGE[kind])
            for x, kind in zip(arrays, self.kinds)
        ]
        return stored + [nd.array(values) for values in self.extra]


def cases(operators, kinds, *rest, **params):
    return [Case(name, each, params, *rest) for name in operators.split() for each in kinds.split()]


PRODUCTS = [
    *cases("dot", "CD CR DC RD CC", ((9, 7), (7, 43))),
    *cases("dot", "CD CR DC", ((7, 9), (7, 43)), transpose_a=True),
    *cases("dot", "CD DC", ((9, 7), (5, 7)), transpose_b=True),
    *cases("dot", "CD", ((7, 9), (7, 5)), transpose_a=True, forward_stype="default"),
    *cases("dot", "DC", ((9, 7), (7, 5)), forward_stype="default"),
    *cases("dot", "DD", ((9, 7), (7, 5)), forward_stype="csr"),
]
REFUSED_BY_THE_ORIGINAL = [*cases("dot", "CD", ((9, 7), (7,))), *cases("clip", "R", a_min=0.25, a_max=0.5)]
DIFFERENTIABLE = [
    *PRODUCTS,
    *REFUSED_BY_THE_ORIGINAL,
    *cases("square sin tanh negative abs relu exp _copy BlockGrad", "R C"),
    *cases("_mul_scalar _div_scalar _plus_scalar _minus_scalar", "R C", scalar=2.5),
    *cases("_plus_scalar _minus_scalar", "R C", scalar=0),
    *cases("clip", "R C", a_min=-0.25, a_max=0.5),
    *cases("elemwise_add elemwise_sub elemwise_mul", "RR CC RD DR CD DC RC"),
    *cases("elemwise_div", "RD CD"),
    *cases("broadcast_mul broadcast_div broadcast_add", "CD", ((9, 7), (1, 7))),
    *cases("broadcast_mul broadcast_sub", "CD", ((9, 7), (9, 1))),
    *cases("add_n", "RRR RDR DCD CC"),
    *cases("sum mean", "C", axis=0),
    *cases("sum mean", "C R", axis=1),
    *cases("sum", "C R"),
    *cases("_square_sum", "R", axis=0),
    *cases("_square_sum", "R", axis=1),
    *cases("_square_sum", "R", axis=1, keepdims=True),
    *cases("cast_storage", "R C", stype="default"),
    *cases("cast_storage", "D", stype="row_sparse"),
    *cases("cast_storage", "D", stype="csr"),
    *cases("slice", "C", begin=(2, 1), end=(7, -2)),
    *cases("slice", "C", begin=(1,), end=(8,), step=(2,)),
    *cases("Concat", "CCC CD", dim=0),
    *cases("transpose", "R C"),
]
CASES = [
    *DIFFERENTIABLE,
    *cases("zeros_like ones_like round", "R C"),
    *cases("_maximum _minimum _hypot", "RR CC RD"),
    *cases("_greater_scalar _lesser_scalar _equal_scalar _not_equal_scalar", "R", scalar=0),
    *cases("_greater_equal_scalar _lesser_equal_scalar _equal_scalar", "C", scalar=0.25),
    *cases("_scatter_plus_scalar _scatter_minus_scalar", "R C", scalar=2),
    *cases("_scatter_elemwise_div", "RD"),
    *cases("_contrib_quadratic", "C", a=2, b=3),
    *cases("_contrib_quadratic", "C", a=2, c=1),
    *cases("norm", "R C"),
    *cases("norm", "C", axis=0, ord=1),
    *cases("norm", "C R", axis=1),
    *cases("_contrib_getnnz", "C"),
    *cases("where", "CDD"),
    *cases("take", "C", (), ([8, 0, -3, 20, 0],)),
    *cases("take", "C", (), ([8, 0, -3, 20, 0],), mode="wrap"),
    *cases("_sparse_retain", "R", (), ([0, 3, 4, 8],)),
    *cases("LinearRegressionOutput", "DC"),
]


def described(array):
    """Everything that a user can see of an array."""
    parts = {"default": [], "row_sparse": ["indices"], "csr": ["indptr", "indices"]}[array.stype]
    return array.stype, array.dtype, array.asnumpy(), [getattr(array, name).asnumpy() for name in parts]


def assert_alike(ours, theirs, with_pattern=True):
    assert ours[:2] == theirs[:2]
    np.testing.assert_allclose(ours[2], theirs[2], rtol=2e-5, atol=2e-6)
    for our_part, their_part in zip(ours[3], theirs[3]) if with_pattern else []:
        np.testing.assert_array_equal(our_part, their_part)


def eager(case):
    return described(eager_function(case.operator)(*case.inputs(), **case.params))


def symbol_of(case):
    inputs = [mx.sym.var(f"x{i}", stype=x.stype) for i, x in enumerate(case.inputs())]
    for namespace, prefix in [
        (mx.sym.contrib, "_contrib_"),
        (mx.sym.sparse, "_sparse_"),
        (mx.sym._internal, ""),
        (mx.sym, ""),
    ]:
        if hasattr(namespace, name := case.operator.removeprefix(prefix)) and case.operator.startswith(
            prefix
        ):
            return getattr(namespace, name)(*inputs, **case.params)
    raise AssertionError(case.operator)


def gradients(case, inputs, head_kind):
    for x in inputs:
        x.attach_grad(stype="default")
    with autograd.record():
        y = eager_function(case.operator)(*inputs, **case.params)
    head = nd.array(scattered(y.shape, 9))
    y.backward(head if head_kind == "csr" and y.ndim != 2 else head.tostype(head_kind))
    return [x.grad.asnumpy() for x in inputs]


@pytest.mark.parametrize("case", [case for case in CASES if case not in REFUSED_BY_THE_ORIGINAL], ids=str)
def test_results_are_the_originals(case, original_without_onednn):
    # For these the original's columns are out of order, or it drops rows that come out as zero.
    has_own_pattern = case.kinds == "CC" or (case.kinds == "CR" and "transpose_a" in case.params)
    assert_alike(eager(case), original_without_onednn(eager, case), with_pattern=not has_own_pattern)


@pytest.mark.parametrize("case", [case for case in CASES if "_scatter" not in case.operator], ids=str)
@pytest.mark.parametrize("is_empty", [False, True])
def test_results_are_those_of_the_dense_operator(case, is_empty):
    operator, inputs = eager_function(case.operator), case.inputs(is_empty)
    result, expected = (
        operator(*arrays, **case.params) for arrays in (inputs, [x.tostype("default") for x in inputs])
    )
    np.testing.assert_allclose(result.asnumpy(), expected.asnumpy(), rtol=2e-5, atol=2e-6)
    if result.stype != "default":
        result.check_format()


@pytest.mark.parametrize("case", CASES, ids=str)
def test_graphs_agree_with_eager_calls(case):
    symbol, inputs = symbol_of(case), case.inputs()
    assert_alike(described(nd.CachedOp(symbol)(*inputs)), eager(case))
    executor = symbol.bind(mx.cpu(), inputs)
    assert executor.outputs[0].stype == eager(case)[0]
    assert_alike(described(executor.forward()[0]), eager(case))


@pytest.mark.parametrize("head_kind", STORAGE.values())
@pytest.mark.parametrize("case", DIFFERENTIABLE, ids=str)
def test_gradients_are_those_of_the_dense_operator(case, head_kind):
    dense = [x.tostype("default") for x in case.inputs()]
    for found, expected in zip(gradients(case, case.inputs(), head_kind), gradients(case, dense, "default")):
        np.testing.assert_allclose(found, expected, rtol=2e-5, atol=2e-5)


@pytest.mark.parametrize("dtype", ["float16", "float64", "int32", "int64", "uint8"])
@pytest.mark.parametrize("stype", ["row_sparse", "csr"])
def test_every_dtype_is_stored_and_added(stype, dtype):
    a, b = (np.abs(scattered((9, 7), seed) * 50).round().astype(dtype) for seed in (0, 1))
    total = nd.elemwise_add(*(nd.array(x, dtype=dtype).tostype(stype) for x in (a, b)))
    assert (total.stype, total.dtype) == (stype, np.dtype(dtype))
    np.testing.assert_array_equal(total.astype("float64").asnumpy(), a + b)


def test_products_large_enough_for_several_threads():
    lhs, rhs = scattered((700, 900), 0), scattered((900, 75), 1)
    matrix = nd.array(lhs).tostype("csr")
    np.testing.assert_allclose(nd.dot(matrix, nd.array(rhs)).asnumpy(), lhs @ rhs, atol=1e-4)
    found = nd.dot(matrix, nd.array(rhs[:700]), transpose_a=True).asnumpy()
    np.testing.assert_allclose(found, lhs.T @ rhs[:700], atol=1e-4)


def optimise(name, params, weight_kind, rows):
    optimiser = mx.optimizer.create(name, learning_rate=0.1, **params)
    weight = (nd.array(scattered((rows, 24), 0)) + 2).tostype(weight_kind)
    state = optimiser.create_state(0, weight)
    for step in range(1, 4):
        optimiser.update(0, weight, nd.array(scattered((rows, 24), step)).tostype("row_sparse"), state)
    return described(weight)


@pytest.mark.parametrize("rows", [11, 9001])
@pytest.mark.parametrize("weight_kind", ["default", "row_sparse"])
@pytest.mark.parametrize(
    ("name", "params"),
    [
        *[
            (name, {"lazy_update": lazy, "wd": 0.1, "clip_gradient": 0.5, **params})
            for name, params in [("sgd", {}), ("sgd", {"momentum": 0.9}), ("adam", {})]
            for lazy in (True, False)
        ],
        ("adagrad", {}),
        ("groupadagrad", {}),
        ("ftrl", {"lamda1": 0.001}),
        ("rmsprop", {}),
    ],
    ids=str,
)
def test_optimisers_follow_the_original(name, params, weight_kind, rows, original_without_onednn):
    theirs = original_without_onednn(optimise, name, params, weight_kind, rows)
    assert_alike(optimise(name, params, weight_kind, rows), theirs)


@pytest.mark.parametrize("rows", [range(9001), range(100, 5000), [*range(3000), *range(3001, 9001)]], ids=len)
def test_a_lazy_step_on_consecutive_rows(rows):
    rows, random = list(rows), np.random.RandomState(0)
    start, values = (random.randint(-8, 8, (count, 24)).astype("float32") for count in (9001, len(rows)))
    weight, momentum = nd.array(start), nd.ones(start.shape)
    gradient = nd.sparse.row_sparse_array((values, rows), shape=start.shape)
    nd.sparse.sgd_mom_update(weight, gradient, momentum, lr=1, momentum=0.5, lazy_update=True, out=weight)
    start[rows] += 0.5 - values
    np.testing.assert_array_equal(weight.asnumpy(), start)
    np.testing.assert_array_equal(momentum.asnumpy()[rows], 0.5 - values)


def test_a_lazy_step_on_a_huge_table_stores_only_the_rows_that_it_meets():
    shape = (10**9, 4)
    weight = nd.sparse.row_sparse_array((np.ones((1, 4), "float32"), [5]), shape=shape)
    gradient = nd.sparse.row_sparse_array((np.ones((2, 4), "float32"), [5, 10**9 - 1]), shape=shape)
    momentum = nd.sparse.zeros("row_sparse", shape)
    nd.sparse.sgd_mom_update(weight, gradient, momentum, lr=0.25, momentum=0.5, out=weight)
    assert weight.indices.asnumpy().tolist() == momentum.indices.asnumpy().tolist() == [5, 10**9 - 1]
    assert weight.data.asnumpy()[:, 0].tolist() == [0.75, -0.25]
    assert nd.norm(weight * 4 - weight * 2).asscalar() == pytest.approx(np.sqrt(10))


def test_threads_lose_no_update_while_an_array_grows():
    shape = (400, 2)
    weight, total = nd.sparse.zeros("row_sparse", shape), nd.sparse.zeros("row_sparse", shape)

    def update(row):
        gradient = nd.sparse.row_sparse_array((np.ones((1, 2), "float32"), [row]), shape=shape)
        nd.sparse.sgd_update(weight, gradient, lr=-1, out=weight)
        nd.elemwise_add(total, gradient, out=total)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(update, range(400)))
    assert weight.asnumpy().tolist() == total.asnumpy().tolist() == [[1, 1]] * 400


def factor_gradient():
    factors = (nd.array(scattered((6, 3), 0)) + 2).tostype("row_sparse")
    factors.attach_grad(stype="row_sparse")
    features = nd.sparse.csr_matrix(([1.0, 2.0], [1, 3], [0, 2]), shape=(1, 6))
    with autograd.record():
        result = nd.dot(features, nd._internal._square_sum(factors, axis=1, keepdims=True))
    result.backward()
    return described(factors.grad)


def test_a_factorisation_machines_gradient_has_only_the_batchs_rows(original):
    assert_alike(factor_gradient(), original(factor_gradient))


def train_embedding(hybridized, request):
    mx.random.seed(0)
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Embedding(20, 6, sparse_grad=True), gluon.nn.Dense(3))
    net.initialize(mx.init.Uniform(1))
    net.hybridize(hybridized)
    net[0].weight.grad_req = request
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.1})
    for words in ([[1, 7], [7, 19]], [[0, 7], [3, 3]]):
        with autograd.record():
            loss = net(nd.array(words)).square().sum()
        loss.backward()
        trainer.step(2)
    return described(net[0].weight.grad()), described(net[0].weight.data())


@pytest.mark.parametrize("hybridized", [False, True])
def test_an_embedding_has_a_row_sparse_gradient(hybridized, original):
    ours, theirs = train_embedding(hybridized, "write"), original(train_embedding, hybridized, "write")
    assert ours[0][3][0].tolist() == [0, 3, 7]
    for our_array, their_array in zip(ours, theirs):
        assert_alike(our_array, their_array)


def test_row_sparse_gradients_accumulate():
    assert train_embedding(True, "add")[0][3][0].tolist() == [0, 1, 3, 7, 19]


def bound_storage():
    data, weight = mx.sym.var("data", stype="csr"), mx.sym.var("weight", stype="row_sparse", shape=(7, 2))
    words = mx.sym.Embedding(mx.sym.var("words"), input_dim=5, output_dim=2, sparse_grad=True, name="table")
    outputs = mx.sym.Group([mx.sym.dot(data, weight), data * 2, words])
    executor = outputs.simple_bind(
        mx.cpu(), data=(3, 7), words=(3,), grad_req={"weight": "write", "table_weight": "write"}
    )
    arrays = executor.arg_arrays + executor.grad_arrays + executor.outputs
    return [array.stype for array in arrays if array is not None]


def test_simple_bind_allocates_the_originals_storage_types(original):
    assert bound_storage() == original(bound_storage)


def saved_arrays():
    dense = nd.array(scattered((6, 5), 0))
    return {
        "rows": dense.tostype("row_sparse"),
        "cube": nd.array(scattered((6, 2, 3), 1), dtype="float16").tostype("row_sparse"),
        "matrix": dense.astype("float64").tostype("csr"),
        "no rows": nd.sparse.zeros("row_sparse", (4, 3)),
        "no values": nd.sparse.zeros("csr", (4, 3)),
        "dense": dense,
    }


def save(path):
    arrays = saved_arrays()
    # The original writes the stored shape without waiting for it.
    nd.waitall()
    nd.save(path, arrays)
    return pickle.dumps(arrays)


def load(path, pickled):
    return [
        described(array) for arrays in (nd.load(path), pickle.loads(pickled)) for array in arrays.values()
    ]


def test_files_and_pickles_go_both_ways(original, tmp_path):
    ours, theirs = str(tmp_path / "ours"), str(tmp_path / "theirs")
    expected = [described(array) for array in saved_arrays().values()] * 2
    for loaded in (load(theirs, original(save, theirs)), original(load, ours, save(ours))):
        assert len(loaded) == len(expected)
        for found, wanted in zip(loaded, expected):
            assert_alike(found, wanted, with_pattern=bool(wanted[2].any()))


def test_a_file_with_a_bad_index_is_refused(tmp_path):
    path = tmp_path / "rows.params"
    nd.save(str(path), [nd.sparse.row_sparse_array(([[1.0]], [77]), shape=(99, 1))])
    path.write_bytes(path.read_bytes().replace(np.int64(77).tobytes(), np.int64(99).tobytes()))
    with pytest.raises(mx.MXNetError, match=r"rows\.params.*row index 99 is out of range"):
        nd.load(str(path))


def rows(indices, count=None):
    values = np.arange(1, (count or len(indices)) + 1, dtype="float32")[:, None]
    return nd.sparse.row_sparse_array((values, indices), shape=(4, 1))


def matrix(indices, indptr):
    values = np.arange(1, len(indices) + 1, dtype="float32")
    return nd.sparse.csr_matrix((values, indices, indptr), shape=(2, 3))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rows([0, 4]), "row index 4 is out of range"),
        (lambda: rows([-1, 2]), "row index -1 is out of range"),
        (lambda: rows([2, 2]), "repeated"),
        (lambda: rows([1], count=2), "needs data of shape"),
        (lambda: matrix([0, 3], [0, 1, 2]), "column index 3 is out of range"),
        (lambda: matrix([0, 1], [0, 2]), "indptr of length 3, not 2"),
        (lambda: matrix([0, 1], [0, 9, 2]), "must rise"),
        (lambda: matrix([0, 1], [0, 1, 1]), "must rise"),
    ],
)
def test_bad_parts_are_refused_wherever_they_are_used(make, message):
    bad = make()
    target = nd.ones(bad.shape)
    for use in (bad.check_format, bad.asnumpy, bad.sum, lambda: bad * 2, lambda: bad.copyto(target)):
        with pytest.raises(mx.MXNetError, match=message):
            use()
    assert target.asnumpy().min() == 1


def test_unsorted_indices_work_and_fail_the_format_check():
    for array, dense in [
        (rows([3, 0]), [[2], [0], [0], [1]]),
        (matrix([2, 0, 1, 1], [0, 2, 4]), [[2, 0, 1], [0, 7, 0]]),
    ]:
        given = array.indices.asnumpy().tolist()
        assert (array + array).asnumpy().tolist() == (2 * np.array(dense)).tolist()
        assert array.indices.asnumpy().tolist() == given
        array.check_format(full_check=False)
        with pytest.raises(mx.MXNetError, match="ascending"):
            array.check_format()


def test_rows_out_of_range_are_named():
    with pytest.raises(mx.MXNetError, match="row 4 is out of range"):
        nd.sparse.retain(rows([1]), nd.array([4]))
    with pytest.raises(mx.MXNetError, match="index 4 is out of range"):
        nd.Embedding(nd.array([4]), rows([1]), input_dim=4, output_dim=1)


def test_what_needs_dense_memory_says_so():
    with pytest.raises(mx.MXNetError, match="dense"):
        rows([1]).to_dlpack_for_read()


def test_copies_and_parts_do_not_share_values():
    source, gradient = rows([0, 1, 2, 3]), rows([1])
    copies = [
        source.copy(),
        source.tostype("default"),
        source.tostype("row_sparse"),
        source.data,
        nd.add_n(source),
    ]
    nd.sparse.sgd_update(source, gradient, lr=1, out=source)
    assert source.asnumpy()[:, 0].tolist() == [1, 1, 3, 4]
    assert [copy.asnumpy()[:, 0].tolist() for copy in copies] == [[1, 2, 3, 4]] * len(copies)


def test_a_deferred_error_passes_through_a_sparse_kernel():
    product = nd.dot(matrix([0], [0, 1, 1]), nd.random.normal(0, -1, (3, 2)))
    with pytest.raises(mx.MXNetError):
        product.asnumpy()


@pytest.mark.parametrize(("setting", "warnings"), [("1", 1), ("0", 0)])
def test_a_fallback_warns_once(setting, warnings, monkeypatch):
    monkeypatch.setenv("MXNET_STORAGE_FALLBACK_LOG_VERBOSE", setting)
    script = "import mxnet as mx; x = mx.nd.ones((2, 2)).tostype('csr'); x.exp(); x.exp(); x.sin()"
    log = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr
    assert log.count("Storage type fallback") == log.count("fallback: exp") == warnings


@mx.operator.register("double_stored")
class DoubleStoredProp(mx.operator.CustomOpProp):
    def __init__(self):
        super().__init__(need_top_grad=False)

    def infer_storage_type(self, in_stype):
        return in_stype, in_stype, []

    def infer_storage_type_backward(self, ograd_stype, in_stype, out_stype, igrad_stype, aux_stype):
        return [], in_stype, out_stype, in_stype, []

    def create_operator(self, ctx, shapes, dtypes):
        class DoubleStored(mx.operator.CustomOp):
            def forward(self, is_train, req, in_data, out_data, aux):
                self.assign(out_data[0], req[0], in_data[0] * 2)

            def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
                assert in_grad[0].stype == "csr"
                self.assign(in_grad[0], req[0], out_data[0])

        return DoubleStored()


def test_a_custom_operator_chooses_its_storage_types():
    x = matrix([0, 2], [0, 1, 2])
    x.attach_grad()
    with autograd.record():
        y = nd.Custom(x, op_type="double_stored")
    y.backward()
    assert y.stype == x.grad.stype == "csr"
    assert x.grad.asnumpy().tolist() == y.asnumpy().tolist() == [[2, 0, 0], [0, 0, 4]]
