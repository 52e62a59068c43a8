"""Seeded networks, and ways to run them on whichever library this process has loaded."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

import mxnet as mx
import numpy as np
from mxnet import autograd, gluon
from mxnet.gluon import nn
from mxnet.gluon.model_zoo import vision

CLASSES = 10
OPTIMIZERS = {
    "sgd": {"learning_rate": 0.01, "momentum": 0.9, "wd": 1e-4},
    "adam": {"learning_rate": 1e-3, "wd": 1e-4},
}


def lenet():
    net = nn.HybridSequential()
    net.add(nn.Conv2D(20, 5, activation="tanh"), nn.MaxPool2D())
    net.add(nn.Conv2D(50, 5, activation="tanh"), nn.MaxPool2D())
    net.add(nn.Dense(500, activation="tanh"), nn.Dense(CLASSES))
    return net


def mlp():
    net = nn.HybridSequential()
    net.add(nn.Dense(128, activation="relu"), nn.Dropout(0.3))
    net.add(nn.Dense(64, activation="relu"), nn.Dropout(0.5), nn.Dense(CLASSES))
    return net


@dataclass(frozen=True)
class Task:
    """A network from this file or from the model zoo, and how it is trained."""

    network: str
    batch_shape: tuple
    steps: int = 1
    optimizer: str = "sgd"

    def __str__(self):
        return self.network

    def untrained(self):
        # A fresh manager names the layers alike, however many networks this process has made.
        with mx.name.NameManager():
            own = {"lenet": lenet, "mlp": mlp}.get(self.network)
            return own() if own else vision.get_model(self.network, classes=CLASSES)

    def loaded(self, weights, dtype="float32"):
        net = self.untrained()
        net.cast(dtype)
        net.collect_params().load_dict({name: mx.nd.array(x, dtype=dtype) for name, x in weights.items()})
        return net

    def batch(self, seed):
        rng = np.random.default_rng(seed)
        labels = rng.integers(0, CLASSES, self.batch_shape[0])
        return mx.nd.array(rng.standard_normal(self.batch_shape)), mx.nd.array(labels)


@dataclass
class State:
    """All that a training step depends on."""

    #: Moving statistics included.
    weights: dict
    #: As `Trainer.save_states` writes it.
    optimizer: Optional[bytes] = None


@dataclass
class Step:
    loss: float
    gradients: dict
    after: State


def weights_of(net):
    # The original updates moving statistics in a race with their readers.
    mx.nd.waitall()
    return {name: parameter.data().asnumpy() for name, parameter in net.collect_params().items()}


def weaken_bottleneck(block):
    """At full strength, sixteen untrained residual branches amplify rounding until it hides real faults."""
    if isinstance(block, (vision.BottleneckV1, vision.BottleneckV2)):
        last = block.body[-1].gamma if isinstance(block, vision.BottleneckV1) else block.conv3.weight
        last.set_data(last.data() / 8)


def initial_weights(task):
    mx.random.seed(1)
    net = task.untrained()
    net.initialize(mx.init.Xavier(rnd_type="uniform" if task.network == "lenet" else "gaussian"))
    net(task.batch(0)[0][:1])
    net.apply(weaken_bottleneck)
    return weights_of(net)


def train_step(task, state, seed, hybridized, dtype="float32"):
    net = task.loaded(state.weights, dtype)
    net.hybridize(hybridized)
    parameters = net.collect_params()
    trainer = gluon.Trainer(parameters, task.optimizer, dict(OPTIMIZERS[task.optimizer]))
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "trainer.states")
        if state.optimizer:
            saved.write_bytes(state.optimizer)
            trainer.load_states(saved)

        mx.random.seed(seed)
        images, labels = (array.astype(dtype) for array in task.batch(seed))
        with autograd.record():
            losses = gluon.loss.SoftmaxCrossEntropyLoss()(net(images), labels)
        losses.backward()
        gradients = {name: p.grad().asnumpy() for name, p in parameters.items() if p.grad_req != "null"}
        trainer.step(len(labels))

        after = State(weights_of(net))
        if task.steps > 1:
            trainer.save_states(saved)
            after.optimizer = saved.read_bytes()
    return Step(losses.mean().asscalar(), gradients, after)


def predict(task, weights, hybridized):
    net = task.loaded(weights)
    net.hybridize(hybridized, static_alloc=True)
    return net(task.batch(0)[0]).asnumpy()


def with_statistics(task, weights):
    """The weights with moving statistics that fit them, as training would leave them."""
    net, rng = task.loaded(weights), np.random.default_rng(0)
    settled = dict(weights)

    def settle(layer, inputs):
        (x,) = (array.asnumpy() for array in inputs)
        scale = rng.uniform(0.5, 1.5, x.shape[1])
        fields = {"running_mean": x.mean((0, 2, 3)), "running_var": x.var((0, 2, 3)) + 0.1, "gamma": scale}
        for field, values in fields.items():
            parameter = getattr(layer, field)
            settled[parameter.name] = values.astype("float32")
            parameter.set_data(mx.nd.array(values))

    net.apply(lambda block: isinstance(block, nn.BatchNorm) and block.register_forward_pre_hook(settle))
    net(task.batch(1)[0])
    return settled
