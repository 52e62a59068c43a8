"""Executors, Module and the local store, each beside the original."""

import mxnet as mx
import numpy as np
import pytest
from numpy.testing import assert_allclose

from libraries import ORIGINAL, WITHOUT_ONEDNN, Process


@pytest.fixture(scope="module")
def serial_original():
    """On its usual engine, the original's BatchNorm races inside a Module."""
    with Process(ORIGINAL, MXNET_ENGINE_TYPE="NaiveEngine", **WITHOUT_ONEDNN) as process:
        yield process


def classifier(data):
    hidden = mx.sym.FullyConnected(data, num_hidden=6, name="hidden")
    hidden = mx.sym.relu(mx.sym.BatchNorm(hidden, fix_gamma=False, name="norm"))
    scores = mx.sym.log_softmax(mx.sym.FullyConnected(hidden, num_hidden=3, name="scores"))
    return mx.sym.make_loss(-mx.sym.pick(scores, mx.sym.var("label")), name="loss")


def batch(*shape, **extra):
    rng = np.random.RandomState(len(shape) + shape[-2])
    data, label = mx.nd.array(rng.randn(*shape)), mx.nd.array(rng.randint(0, 3, shape[0]))
    layout = {"provide_data": [("data", shape)], "provide_label": [("label", shape[:1])]}
    return mx.io.DataBatch([data], [label], **layout, **extra)


def fit(module, batches):
    mx.random.seed(3)
    module.bind(batches[0].provide_data, batches[0].provide_label)
    module.init_params(mx.init.Xavier())
    module.init_optimizer(kvstore="local", optimizer="sgd", optimizer_params={"momentum": 0.9})
    for each in batches:
        module.forward_backward(each)
        module.update()
    module.forward(batches[-1], is_train=False)
    arguments, auxiliary = module.get_params()
    arrays = [array for _, array in sorted({**arguments, **auxiliary}.items())]
    return [array.asnumpy() for array in arrays + module.get_outputs()]


def module_on_two_contexts():
    contexts = [mx.cpu(0), mx.cpu(1)]
    module = mx.mod.Module(classifier(mx.sym.var("data")), label_names=["label"], context=contexts)
    return fit(module, [batch(8, 5), batch(8, 5), batch(12, 5)])


def buckets_share_their_parameters():
    def symbol(_length):
        return classifier(mx.sym.mean(mx.sym.var("data"), axis=1)), ["data"], ["label"]

    batches = [batch(6, length, 4, bucket_key=length) for length in (9, 3, 5, 9, 3)]
    return fit(mx.mod.BucketingModule(symbol, default_bucket_key=9), batches)


def trainer_on_two_contexts():
    mx.random.seed(4)
    contexts, net = [mx.cpu(0), mx.cpu(1)], mx.gluon.nn.Dense(2, in_units=5)
    net.initialize(ctx=contexts)
    trainer = mx.gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.1})
    for _ in range(3):
        with mx.autograd.record():
            losses = [net(x).square() for x in mx.gluon.utils.split_and_load(batch(8, 5).data[0], contexts)]
        mx.autograd.backward(losses)
        trainer.step(8)
    return [weight.asnumpy() for weight in net.weight.list_data()]


def requests_and_repeated_passes():
    a, b, c = (mx.sym.var(name) for name in "abc")
    executor = mx.sym.Group([a * b * c, a]).simple_bind(mx.cpu(), {"a": "add", "b": "write"}, a=(3,))
    outputs = executor.outputs
    heads = [mx.nd.array([1, 2, 3]), mx.nd.ones(3)]
    for is_train in (True, False):
        executor.forward(is_train, a=np.full(3, 2), b=np.full(3, 3), c=np.full(3, 5))
        executor.backward(heads)
    assert executor.grad_arrays[2] is None
    return [array.asnumpy() for array in outputs + executor.grad_arrays[:2]]


def reshaping_shares_memory():
    old = (mx.sym.var("x") + 1).simple_bind(mx.cpu(), x=(3,))
    old.reshape(x=(2,)).forward(x=np.array([5, 6]))
    return [old.arg_arrays[0].asnumpy(), old.outputs[0].asnumpy()[:2]]


def backward_leaves_the_outputs_alone():
    executor = mx.sym.exp(mx.sym.var("a")).simple_bind(mx.cpu(), a=(2,))
    for _ in range(2):
        executor.forward(False, a=np.array([1, 2]))
        executor.arg_arrays[0][:] = 0
        executor.backward(mx.nd.ones(2))
    return [executor.outputs[0].asnumpy(), executor.grad_arrays[0].asnumpy()]


def a_push_replaces_the_dtype_too():
    store, out = mx.kv.create("local"), mx.nd.zeros(1, dtype="float64")
    store.init(0, mx.nd.zeros(1))
    store.push(0, mx.nd.array([1 + 2**-30], dtype="float64"))
    store.pull(0, out=out)
    return [(out.asnumpy() - 1) * 2**30]


def context_groups():
    with mx.AttrScope(ctx_group="far"):
        far = mx.sym.var("a") * 2
    with mx.AttrScope(ctx_group="near"):
        product = far * mx.sym.var("b")
    executor = product.simple_bind(mx.cpu(0), group2ctx={"far": mx.cpu(2), "near": mx.cpu(1)}, a=(1,))
    return [np.array([array.context.device_id for array in executor.arg_arrays + executor.outputs])]


@pytest.mark.parametrize(
    "scenario",
    [
        module_on_two_contexts,
        buckets_share_their_parameters,
        trainer_on_two_contexts,
        requests_and_repeated_passes,
        reshaping_shares_memory,
        backward_leaves_the_outputs_alone,
        a_push_replaces_the_dtype_too,
        context_groups,
    ],
)
def test_scenario(scenario, serial_original):
    ours, theirs = scenario(), serial_original(scenario)
    assert len(ours) == len(theirs)
    for found, expected in zip(ours, theirs):
        assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def test_inference_follows_weights_that_change():
    executor = mx.sym.FullyConnected(mx.sym.var("x"), num_hidden=2, name="fc").simple_bind(mx.cpu(), x=(9, 3))
    for weight in (1, 2):
        assert executor.forward(x=np.ones((9, 3)), fc_weight=np.full((2, 3), weight))[0][0, 0] == 3 * weight


def test_backward_sees_the_dropout_mask_of_an_inference_pass():
    executor = mx.sym.Dropout(mx.sym.var("x"), mode="always").simple_bind(mx.cpu(), x=(64,))
    (output,) = executor.forward(False, x=np.ones(64))
    executor.backward(mx.nd.ones(64))
    assert executor.grad_arrays[0].asnumpy().tolist() == output.asnumpy().tolist()


def test_a_gradient_array_may_have_another_dtype():
    gradient = mx.nd.ones(1, dtype="float64")
    executor = mx.sym.var("x").square().bind(mx.cpu(), [mx.nd.array([3], dtype="float16")], [gradient], "add")
    executor.forward(True)
    executor.backward(mx.nd.ones(1))
    assert gradient.asscalar() == 7


def test_binding_names_what_is_wrong():
    total = mx.sym.elemwise_add(mx.sym.var("a"), mx.sym.var("b"), name="total")
    with pytest.raises(RuntimeError, match="variable 'a': the shape cannot be inferred"):
        total.simple_bind(mx.cpu())
    with pytest.raises(mx.MXNetError, match=r"'total' .*'rhs' has shape \(3,\), but must have \(2,\)"):
        total.bind(mx.cpu(), [mx.nd.ones(2), mx.nd.ones(3)])
    with pytest.raises(mx.MXNetError, match=r"variable 'b'.*cannot have its gradient"):
        total.bind(mx.cpu(), [mx.nd.ones(2)] * 2, [mx.nd.ones(2), mx.nd.ones(3)])


def test_a_refused_push_leaves_the_store_as_it_was():
    store, out = mx.kv.create("local"), mx.nd.zeros(2)
    store.init([1, 2], [mx.nd.ones(2), mx.nd.ones(2)])
    with pytest.raises(mx.MXNetError, match="key 3 is not initialised"):
        store.push([1, 3], [out, out])
    with pytest.raises(mx.MXNetError, match=r"key 2 holds an array of shape \(2,\), not \(5,\)"):
        store.push([1, 2], [out, mx.nd.zeros(5)])
    with pytest.raises(mx.MXNetError, match="all numbers or all names"):
        store.init("name", out)
    store.pull(1, out=out)
    assert out.asnumpy().tolist() == [1, 1]
