"""The operators that split a graph: control flow, masks, callbacks and SyncBatchNorm."""

from functools import partial

import mxnet as mx
import numpy as np
import pytest
from mxnet import autograd
from numpy.testing import assert_allclose


@mx.operator.register("scaled_square")
class ScaledSquare(mx.operator.CustomOpProp):
    """`scale * x * x`, counting its calls in an auxiliary state. A negative scale fails."""

    def __init__(self, scale):
        super().__init__()
        self.scale = float(scale)

    def list_auxiliary_states(self):
        return ["calls"]

    def infer_shape(self, shapes):
        return shapes, shapes, [(1,)]

    def create_operator(self, *_):
        scale = self.scale

        class Operator(mx.operator.CustomOp):
            def forward(self, is_train, req, in_data, out_data, aux):
                assert scale > 0
                aux[0] += 1
                self.assign(out_data[0], req[0], mx.nd.array(scale * in_data[0].asnumpy() ** 2))

            def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
                self.assign(in_grad[0], req[0], 2 * scale * in_data[0] * out_grad[0])

        return Operator()


X, W, LIMIT = (mx.sym.var(name) for name in ("x", "w", "limit"))


def running_sum():
    def step(row, state):
        state = mx.sym.tanh(state * W + row)
        return state * 2, state

    return mx.sym.Group(mx.sym.contrib.foreach(step, X * 0.5, W + 1))


def nested_loops():
    def outer(row, state):
        products, total = mx.sym.contrib.foreach(lambda item, total: (item * total, total + item), row, state)
        return products.reshape(-1) * W, total

    return mx.sym.Group(mx.sym.contrib.foreach(outer, X, LIMIT * 1))


def counted_loop():
    def step(count, value):
        return value * W, [count + 1, value * 0.5 + W]

    start = [LIMIT * 1, mx.sym.sum(X, axis=0)]
    series, (_, final) = mx.sym.contrib.while_loop(lambda count, _: count < 4, step, start, 5)
    # What follows the steps that were taken is undefined in the original.
    return mx.sym.Group([mx.sym.slice_axis(series, 0, 0, 2), final])


def branch_not_taken():
    return mx.sym.contrib.cond(LIMIT > 5, lambda: mx.sym.sum(X, axis=0), lambda: W * W) + 1


def masked_rows():
    rows = mx.sym.contrib.boolean_mask(X * 2, mx.sym.sum(X, axis=1) > 0)
    return mx.sym.broadcast_mul(rows, W)


def custom_between_operators():
    return mx.sym.Custom(mx.sym.broadcast_add(X, W), op_type="scaled_square", scale=3, name="square") + X


GRAPHS = [running_sum, nested_loops, counted_loop, branch_not_taken, masked_rows, custom_between_operators]


def to_json(build):
    return build().tojson()


def run(text):
    """The outputs, and the gradients of x and w."""
    graph, rng = mx.sym.load_json(text), np.random.RandomState(0)
    values = {"x": rng.randn(4, 3), "w": rng.randn(3), "limit": [2], "square_calls": [0]}
    inputs = [mx.nd.array(values[name]) for name in graph.list_inputs()]
    trained = [array for name, array in zip(graph.list_inputs(), inputs) if name in ("x", "w")]
    for array in trained:
        array.attach_grad()
    cached = mx.nd.CachedOp(graph)
    with autograd.record():
        outputs = cached(*inputs)
    outputs = outputs if isinstance(outputs, list) else [outputs]
    autograd.backward(outputs, [mx.nd.array(rng.randn(*output.shape)) for output in outputs])
    return [array.asnumpy() for array in outputs + [array.grad for array in trained] + inputs]


@pytest.mark.parametrize("build", GRAPHS)
def test_a_graph_from_either_library_runs_alike_on_both(build, original):
    ours, theirs = to_json(build), original(to_json, build)
    expected = original(run, theirs)
    for found in (run(ours), run(theirs), original(run, ours)):
        assert [array.shape for array in found] == [array.shape for array in expected]
        for array, wanted in zip(found, expected):
            assert_allclose(array, wanted, rtol=1e-5, atol=1e-6)


def test_a_loop_that_takes_no_step_gives_zeros():
    executor = counted_loop().simple_bind(mx.cpu(), x=(4, 3), limit=(1,))
    series, final = executor.forward(x=np.ones((4, 3)), w=np.ones(3), limit=np.array([9]))
    assert (series.asnumpy().tolist(), final.asnumpy().tolist()) == ([[0] * 3] * 2, [4] * 3)


def test_an_executor_runs_a_graph_whose_shapes_depend_on_the_data():
    executor = masked_rows().simple_bind(mx.cpu(), x=(4, 3), w=(3,))
    for kept in (3, 1):
        x = np.where(np.arange(4)[:, None] < kept, 1, -1) * np.ones(3)
        assert executor.forward(True, x=x, w=np.ones(3))[0].shape == (kept, 3)
        executor.backward(mx.nd.ones((kept, 3)))
        assert executor.grad_dict["w"].asnumpy().tolist() == [2 * kept] * 3


def test_a_failing_callback_is_a_deferred_error_and_the_next_one_works(capsys):
    x, calls = mx.nd.ones(2), mx.nd.zeros(1)
    failed = mx.nd.Custom(x, calls, op_type="scaled_square", scale=-1) + 1
    with pytest.raises(mx.MXNetError, match="forward pass of 'scaled_square' failed"):
        failed.wait_to_read()
    assert "AssertionError" in capsys.readouterr().out
    assert mx.nd.Custom(x, calls, op_type="scaled_square", scale=4).asnumpy().tolist() == [4, 4]
    with pytest.raises(mx.MXNetError, match="no custom operator is registered as 'missing'"):
        mx.nd.Custom(x, op_type="missing")


def test_a_function_gives_its_own_gradient():
    class Reverser(autograd.Function):
        def forward(self, x, y):
            return x * 1, y * 1

        def backward(self, dx, dy):
            mx.nd.waitall()
            return -dx, dy + 10

    x = mx.nd.array([1, 2])
    x.attach_grad()
    with autograd.record():
        first, _ = Reverser()(x * x, x)
    first.backward()
    assert x.grad.asnumpy().tolist() == [8, 6]


def test_a_callbacks_gradient_refuses_a_second_derivative():
    x = mx.nd.array([1, 2])
    x.attach_grad()
    with autograd.record():
        y = mx.nd.Custom(x, mx.nd.zeros(1), op_type="scaled_square", scale=1) + x.sin()
        slope = autograd.grad(y, [x], create_graph=True)[0]
    with pytest.raises(mx.MXNetError, match="non-differentiable"):
        slope.backward()


def test_all_finite_can_add_to_an_earlier_verdict():
    verdict = mx.nd.ones(1)
    for value, expected in [(2, 1), (np.inf, 0), (3, 0)]:
        mx.nd.multi_all_finite(mx.nd.array([value]), init_output=False, out=verdict)
        assert verdict.asscalar() == expected


def normalise(contexts, layer, hybridize):
    """Forty layers, more work than the engine usually queues, on a batch spread over the contexts."""
    rng, net = np.random.RandomState(1), mx.gluon.nn.HybridSequential()
    net.add(*(layer(in_channels=3, momentum=0.5) for _ in range(40)))
    net.initialize(ctx=contexts)
    net.hybridize(hybridize)
    batch = mx.nd.array(rng.randn(8, 3, 2) + np.arange(8).reshape(8, 1, 1))
    parts, heads = (mx.gluon.utils.split_and_load(x, contexts) for x in (batch, rng.randn(8, 3, 2)))
    for part in parts:
        part.attach_grad()
    with autograd.record():
        outputs = [net(part) for part in parts]
    autograd.backward(outputs, heads)
    joined = [np.concatenate([x.asnumpy() for x in arrays]) for arrays in (outputs, [x.grad for x in parts])]
    last, predicted = net[-1], net(batch).asnumpy()
    statistics = [
        net[0].running_mean.data(contexts[-1]).asnumpy(),
        net[0].running_var.data(contexts[0]).asnumpy(),
    ]
    return [*joined, *statistics, predicted, sum(gradient.asnumpy() for gradient in last.gamma.list_grad())]


@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize("count", [1, 2, 4])
def test_sync_batch_norm_is_batch_norm_of_the_whole_batch(count, hybridize):
    synchronised = partial(mx.gluon.contrib.nn.SyncBatchNorm, num_devices=count)
    spread = normalise([mx.cpu(index) for index in range(count)], synchronised, hybridize)
    for found, expected in zip(spread, normalise([mx.cpu()], mx.gluon.nn.BatchNorm, hybridize)):
        assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


def test_peers_of_different_shapes_get_an_error():
    def normalised(channels, context):
        arrays = [mx.nd.ones(shape, mx.cpu(context)) for shape in [(2, channels), *[channels] * 4]]
        return mx.nd.contrib.SyncBatchNorm(*arrays, ndev=2, key="mismatched")

    with autograd.train_mode():
        outputs = [normalised(3, 0), normalised(4, 1)]
    for output in outputs:
        with pytest.raises(mx.MXNetError, match="different shapes"):
            output.wait_to_read()
