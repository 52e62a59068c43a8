"""Operators that MXNet's own machinery makes, its two oldest kinds of callback, and what executors show."""

import ctypes
import json
import re

import mxnet as mx
import numpy as np
import pytest
from mxnet import autograd, gluon, nd
from mxnet._ctypes.ndarray import _imperative_invoke
from mxnet.base import _LIB, check_call

pytestmark = pytest.mark.filterwarnings("ignore:.*has been deprecated")


def invoke(name, *inputs, out=None, **params):
    """Their Python wrappers take no arrays."""
    handle = ctypes.c_void_p()
    check_call(_LIB.NNGetOpHandle(name.encode(), ctypes.byref(handle)))
    return _imperative_invoke(handle.value, inputs, list(params), list(params.values()), out, False, False)


def scale_by_three(base):
    class Triple(base):
        def forward(self, in_data, out_data):
            out_data[0][:] = in_data[0] * 3

        def backward(self, out_grad, in_data, out_data, in_grad):
            in_grad[0][:] = out_grad[0] * out_data[0] + in_data[0]

    return Triple().get_symbol(mx.sym.var("x"))


@pytest.mark.parametrize("base", [mx.operator.NumpyOp, mx.operator.NDArrayOp])
def test_old_python_operators_run_both_passes(base):
    executor = (scale_by_three(base) + 1).simple_bind(mx.cpu(), x=(2,))
    assert executor.forward(is_train=True, x=nd.array([1, 2]))[0].asnumpy().tolist() == [4, 7]
    executor.backward(nd.array([10, 100]))
    assert executor.grad_arrays[0].asnumpy().tolist() == [31, 602]


@pytest.mark.parametrize("base", [mx.operator.NumpyOp, mx.operator.NDArrayOp])
def test_a_file_cannot_name_an_address(base):
    with pytest.raises(mx.MXNetError, match="cannot be loaded"):
        mx.sym.load_json(scale_by_three(base).tojson())


def test_what_cannot_work_says_why():
    for info in ("10", "xyz"):
        with pytest.raises(mx.MXNetError, match="not the address"):
            mx.sym._internal._Native(mx.sym.var("x"), info=info)
    with pytest.raises(mx.MXNetError, match="write it as a CustomOp"):
        invoke("_CustomFunction")


def test_small_helpers():
    x = nd.arange(6).reshape(2, 3)
    assert invoke("_CrossDeviceCopy", x).asnumpy().tolist() == x.asnumpy().tolist()
    assert invoke("_NoGradient", out=nd.ones(2)).asnumpy().tolist() == [0, 0]
    assert invoke("_broadcast_backward", x, out=nd.ones((2, 1))).asnumpy().tolist() == [[3], [12]]
    for name in ("_split_v2_backward", "_npi_hsplit_backward"):
        joined = invoke(name, x[:, :1], x[:, 1:], indices=(0, 1), axis=1)
        assert joined.asnumpy().tolist() == x.asnumpy().tolist()


def hawkes_inputs():
    floats = [
        nd.ones((1, 2)),
        nd.array([0.2, 0.3]),
        nd.array([1, 2]),
        nd.zeros((1, 2)),
        nd.array([[1, 2, 3]]),
    ]
    return [*floats, nd.array([[0, 1, 0]], dtype="int32"), nd.array([3]), nd.array([9])]


@pytest.mark.parametrize(
    ("name", "make_inputs", "params"),
    [
        ("quadratic", lambda: [nd.array([1, 2])], {"a": 2, "b": 3}),
        ("index_copy", lambda: [nd.ones((3, 2)), nd.array([1], dtype="int64"), nd.ones((1, 2))], {}),
        ("hawkesll", hawkes_inputs, {}),
    ],
)
def test_a_named_gradient_is_the_tapes(name, make_inputs, params):
    inputs = make_inputs()
    for x in inputs:
        x.attach_grad()
    with autograd.record():
        outputs = getattr(nd.contrib, name)(*inputs, **params)
    outputs = outputs if isinstance(outputs, list) else [outputs]
    heads = [nd.arange(1, y.size + 1).reshape(y.shape) for y in outputs]
    autograd.backward(outputs, heads)
    found = invoke(f"_contrib_backward_{name}", *heads, *inputs, **params)
    assert inputs[0].grad.abs().sum() > 0
    for gradient, x in zip(found if isinstance(found, list) else [found], inputs):
        np.testing.assert_allclose(gradient.asnumpy(), x.grad.asnumpy(), rtol=1e-6)


@pytest.mark.parametrize("name", ["_CachedOp", "_CachedOpThreadSafe"])
def test_a_hybridized_block_is_one_node_of_the_tapes_symbol(name):
    net, x = gluon.nn.HybridSequential(), nd.array([[1, 2]])
    net.add(gluon.nn.Dense(3, activation="tanh"), gluon.nn.Dense(2))
    net.initialize(mx.init.Uniform(1))
    net.hybridize()
    with autograd.record():
        y = net(x)
    text = autograd.get_symbol(y).tojson()
    assert [node["op"] for node in json.loads(text)["nodes"] if node["op"] != "null"] == ["_CachedOp"]
    arrays = [x, *(parameter.data() for parameter in net.collect_params().values())]
    again = mx.sym.load_json(text.replace("_CachedOp", name)).bind(mx.cpu(), arrays).forward()[0]
    np.testing.assert_allclose(again.asnumpy(), y.asnumpy(), rtol=1e-6)


@pytest.mark.parametrize("saved", [False, True])
def test_a_graph_given_as_json_is_one_node(saved):
    a, b, x, y = map(mx.sym.var, "abxy")
    body = mx.sym.Group([a * b, a - b]).tojson()
    node = mx.sym._internal._CachedOp(x, y, subgraph=body, static_alloc=True)
    node = mx.sym.load_json(node.tojson()) if saved else node
    executor = node.simple_bind(mx.cpu(), x=(2,), y=(2,))
    outputs = executor.forward(is_train=True, x=nd.array([2, 3]), y=nd.array([5, 7]))
    executor.backward([nd.ones(2), nd.ones(2)])
    assert [output.asnumpy().tolist() for output in outputs] == [[10, 21], [-3, -4]]
    assert [gradient.asnumpy().tolist() for gradient in executor.grad_arrays] == [[6, 8], [1, 2]]


def test_damaged_json_for_a_node_is_refused():
    with pytest.raises(mx.MXNetError, match="_CachedOp: invalid symbol JSON"):
        mx.sym._internal._CachedOp(mx.sym.var("x"), subgraph="{")


def operators_after_binding(symbol):
    executor = symbol.simple_bind(mx.cpu(), a=(50,))
    outputs = [y.asnumpy() for y in executor.forward(is_train=True, a=nd.ones(50))]
    executor.backward([nd.ones(50) for _ in outputs])
    nodes = json.loads(executor.get_optimized_symbol().tojson())["nodes"]
    return len(nodes) - 1, outputs, executor.grad_arrays[0][0].asscalar()


def test_an_executor_merges_only_what_gives_the_same_result(monkeypatch):
    a = mx.sym.var("a")
    count, _, gradient = operators_after_binding(mx.sym.exp(a * 2) + mx.sym.exp(a * 2))
    assert (count, gradient) == (3, pytest.approx(4 * np.exp(2)))
    _, (first, second), _ = operators_after_binding(mx.sym.Group([mx.sym.Dropout(a), mx.sym.Dropout(a)]))
    assert (first != second).any()
    assert operators_after_binding(mx.sym.Group([mx.sym.MakeLoss(a), mx.sym.MakeLoss(a)]))[2] == 2
    monkeypatch.setenv("MXNET_ELIMINATE_COMMON_EXPR", "0")
    assert operators_after_binding(mx.sym.exp(a * 2) + mx.sym.exp(a * 2))[0] == 5


def monitored_gradients():
    layer = mx.sym.FullyConnected(mx.sym.var("x"), num_hidden=2, name="fc")
    executor, seen = mx.sym.tanh(layer, name="act").simple_bind(mx.cpu(), x=(1, 3)), {}

    def note(name, handle):
        seen[name.decode()] = nd.NDArray(ctypes.cast(handle, ctypes.c_void_p), writable=False).asnumpy()

    executor.set_monitor_callback(note)
    executor.forward(is_train=True, x=nd.array([[1, 2, 3]]))
    executor.backward(nd.array([[1, 10]]))
    nd.waitall()
    return sorted(value.tolist() for name, value in seen.items() if name.startswith("act_backward")), sorted(
        name for name in seen if name.startswith("fc_backward")
    )


def test_an_executors_monitor_sees_gradients(original_without_onednn):
    assert monitored_gradients() == original_without_onednn(monitored_gradients)


def test_debug_str_counts_what_the_gradient_keeps():
    symbol = mx.sym.exp(mx.sym.sin(mx.sym.sin(mx.sym.var("x"))))
    executors = [
        symbol.simple_bind(mx.cpu(), x=(1 << 18,), grad_req=request) for request in ("null", "write")
    ]
    assert [re.search(r"Total (\d+) MB", executor.debug_str())[1] for executor in executors] == ["1", "2"]


def test_parameters_stay_out_of_the_pool_that_buckets_share():
    pool, layer = {}, mx.sym.FullyConnected(mx.sym.var("x"), num_hidden=2, name="fc")
    layer.simple_bind(
        mx.cpu(), "null", shared_arg_names=["fc_weight", "fc_bias"], shared_buffer=pool, x=(1, 3)
    )
    assert list(pool) == ["x"]


def test_sync_batch_norm_moves_its_statistics_when_only_beta_learns():
    beta, mean = nd.zeros(1), nd.zeros(1)
    beta.attach_grad()
    with autograd.record():
        y = nd.contrib.SyncBatchNorm(
            nd.array([[1], [3]]), nd.ones(1), beta, mean, nd.ones(1), momentum=0.5, key="k"
        )
    y.backward()
    assert mean.asscalar() == 1
