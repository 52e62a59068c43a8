"""Models from GluonCV and GluonTS at their usual sizes, with random weights, for breadth.py to time."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from functools import partial
from typing import Any

import gluoncv
import gluonts.mx
import mxnet as mx
import numpy as np
from gluonts.dataset.common import ListDataset
from gluonts.mx.util import get_hybrid_forward_input_names
from mxnet import autograd, gluon, nd

from breadth_inputs import Array, floats
from breadth_server import Step, serve

#: The shape of each one's input.
VISION = {
    "ssd_512_mobilenet1.0_voc": (1, 3, 512, 512),
    "ssd_300_vgg16_atrous_voc": (1, 3, 300, 300),
    "yolo3_mobilenet1.0_coco": (1, 3, 416, 416),
    "yolo3_darknet53_coco": (1, 3, 320, 320),
    "center_net_resnet18_v1b_voc": (1, 3, 512, 512),
    "faster_rcnn_fpn_resnet50_v1b_coco": (1, 3, 320, 416),
    "deeplab_resnet50_ade": (1, 3, 240, 240),
    "psp_resnet50_ade": (1, 3, 240, 240),
    "icnet_resnet50_citys": (1, 3, 480, 480),
    "fastscnn_citys": (1, 3, 1024, 1024),
    "simple_pose_resnet18_v1b": (1, 3, 256, 192),
    "mobile_pose_mobilenetv3_small": (1, 3, 256, 192),
    "mobilenetv3_large": (1, 3, 224, 224),
    "se_resnext50_32x4d": (1, 3, 224, 224),
    "resnest26": (1, 3, 224, 224),
    "xception": (1, 3, 299, 299),
    "googlenet": (1, 3, 224, 224),
    "nasnet_4_1056": (1, 3, 224, 224),
    "hrnet_w18_small_v1_c": (1, 3, 224, 224),
    "cifar_wideresnet16_10": (8, 3, 32, 32),
    "r2plus1d_resnet18_kinetics400": (1, 3, 16, 112, 112),
}
#: The first two need labelled boxes to train. The original cannot train the next two.
LEFT_OUT = re.compile("(faster_rcnn|yolo|nasnet|r2plus1d).*/train")
#: Their training heads are built for one size.
CROPPED = ("deeplab", "psp", "icnet")
FORECASTERS: dict[str, dict[str, Any]] = {
    "DeepAR": {"freq": "H"},
    "SimpleFeedForward": {},
    "Transformer": {"freq": "H"},
    "MQCNN": {"freq": "H"},
    "WaveNet": {"freq": "H", "num_parallel_samples": 10},
    "NBEATS": {"freq": "H"},
    "TemporalFusionTransformer": {"freq": "H"},
}


def flattened(outputs: Any) -> list[Array]:
    if isinstance(outputs, (list, tuple)):
        return [array for item in outputs for array in flattened(item)]
    return [outputs] if isinstance(outputs, nd.NDArray) else []


def training_step(net: Any, inputs: list[Array]) -> Step:
    # A tiny rate keeps the weights, and so the work, as they are.
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 1e-9})

    def step() -> None:
        with autograd.record():
            loss = nd.add_n(*(output.mean() for output in flattened(net(*inputs))))
        loss.backward()
        trainer.step(1, ignore_stale_grad=True)

    return step


def vision_step(name: str, trains: bool) -> Step:
    mx.random.seed(0)
    options = {"crop_size": VISION[name][-1]} if name.startswith(CROPPED) else {}
    # Some print as they are built, and standard output carries the times.
    with redirect_stdout(sys.stderr):
        try:
            net = gluoncv.model_zoo.get_model(name, pretrained_base=False, **options)
        except TypeError:  # a classifier has no base
            net = gluoncv.model_zoo.get_model(name)
    net.initialize(mx.init.Uniform(0.03), force_reinit=True)
    net.hybridize(static_alloc=True)
    x = floats(*VISION[name])
    return training_step(net, [x]) if trains else lambda: net(x)


def forecaster_step(name: str, trains: bool) -> Step:
    mx.random.seed(0)
    np.random.seed(0)
    hours = np.arange(1000)
    series = [{"start": "2020-01-01", "target": np.sin(hours / (3 + k)) + 2} for k in range(32)]
    data = ListDataset(series, freq="H")
    estimator = getattr(gluonts.mx, f"{name}Estimator")(prediction_length=24, **FORECASTERS[name])
    transformation = estimator.create_transformation()
    batch = next(iter(estimator.create_training_data_loader(transformation.apply(data))))
    net = estimator.create_training_network()
    net.initialize(mx.init.Xavier())
    net.hybridize(static_alloc=True, static_shape=True)
    step = training_step(net, [batch[key] for key in get_hybrid_forward_input_names(type(net))])
    step()
    if trains:
        return step
    net.hybridize(False)
    predictor = estimator.create_predictor(transformation, net)
    return lambda: list(predictor.predict(data))


def all_cases() -> dict[str, Callable[[], Step]]:
    families: list[tuple[str, Iterable[str], Callable[[str, bool], Step]]] = [
        ("cv", VISION, vision_step),
        ("ts", FORECASTERS, forecaster_step),
    ]
    cases: dict[str, Callable[[], Step]] = {
        f"{family}:{name}/{'train' if trains else 'predict'}": partial(step, name, trains)
        for family, names, step in families
        for name in names
        for trains in (False, True)
    }
    return {name: case for name, case in cases.items() if not LEFT_OUT.search(name)}


if __name__ == "__main__":
    serve(all_cases())
