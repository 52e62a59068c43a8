"""Models from GluonCV and GluonTS, with seeded weights, give the original's outputs and gradients.

They need more packages than the other tests, so `make test-models` runs them.
"""

import mxnet as mx
import numpy as np
import pytest
from mxnet import autograd


def flattened(outputs):
    if isinstance(outputs, (list, tuple)):
        return [array for item in outputs for array in flattened(item)]
    return [outputs] if isinstance(outputs, mx.nd.NDArray) else []


def observe(net, inputs):
    """What the network predicts, and then its outputs and gradients in training."""
    predictions = [array.asnumpy() for array in flattened(net(*inputs))]
    with autograd.record():
        outputs = flattened(net(*inputs))
        loss = mx.nd.add_n(*(output.square().mean() for output in outputs))
    loss.backward()
    learnt = [each for each in net.collect_params().values() if each.grad_req != "null"]
    gradients = np.concatenate([each.grad().asnumpy().ravel() for each in learnt])
    return predictions, [output.asnumpy() for output in outputs], gradients


def vision_model(name, side, options):
    from gluoncv import model_zoo

    mx.random.seed(0)
    np.random.seed(0)
    net = model_zoo.get_model(name, pretrained_base=False, **options)
    net.initialize(mx.init.Xavier(), force_reinit=True)
    net.hybridize()
    # Statistics of two small images would make the gradients chaotic.
    net.apply(lambda block: isinstance(block, mx.gluon.nn.BatchNorm) and freeze(block))
    return observe(net, [mx.nd.random.uniform(shape=(2, 3, side, side))])


def freeze(batch_norm):
    batch_norm._kwargs["use_global_stats"] = True


def forecaster(name):
    """The loss and the gradients of an estimator's training network, on one batch."""
    import gluonts.mx
    from gluonts.dataset.common import ListDataset
    from gluonts.mx.util import get_hybrid_forward_input_names

    mx.random.seed(0)
    np.random.seed(0)
    series = [{"start": "2020-01-01", "target": np.sin(np.arange(300) / period) + 2} for period in (3, 5)]
    estimator = getattr(gluonts.mx, name)(prediction_length=6, batch_size=4, **FORECASTERS[name])
    data = estimator.create_transformation().apply(ListDataset(series, freq="D"))
    batch = next(iter(estimator.create_training_data_loader(data)))
    net = estimator.create_training_network()
    net.initialize(mx.init.Xavier())
    net.hybridize()
    return observe(net, [batch[key] for key in get_hybrid_forward_input_names(type(net))])


VISION = {
    "ssd_300_resnet34_v1b_voc": (300, {}),
    "center_net_resnet18_v1b_voc": (96, {}),
    "fcn_resnet50_voc": (48, {"crop_size": 48}),
    "deeplab_resnet50_ade": (48, {"crop_size": 48}),
    "psp_resnet50_ade": (48, {"crop_size": 48}),
    "simple_pose_resnet18_v1b": (64, {}),
}
FORECASTERS = {
    "DeepAREstimator": {"freq": "D"},
    "SimpleFeedForwardEstimator": {},
    "TransformerEstimator": {"freq": "D"},
}


def assert_agree(ours, theirs):
    assert [len(arrays) for arrays in ours] == [len(arrays) for arrays in theirs]
    for found, expected in zip([*ours[0], *ours[1]], [*theirs[0], *theirs[1]]):
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3 * np.abs(expected).max())
    assert np.linalg.norm(ours[2] - theirs[2]) <= 1e-3 * np.linalg.norm(theirs[2])


@pytest.mark.parametrize("name", VISION)
def test_vision_model(name, original):
    assert_agree(vision_model(name, *VISION[name]), original(vision_model, name, *VISION[name]))


@pytest.mark.parametrize("name", FORECASTERS)
def test_forecaster(name, original):
    assert_agree(forecaster(name), original(forecaster, name))
