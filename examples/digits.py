"""Trains a small convolutional network on scikit-learn's handwritten digits."""

from pathlib import Path

import mxnet as mx
import numpy as np
from mxnet import autograd, gluon
from mxnet.gluon import nn
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import tqdm

from library import DemoError

EPOCHS = 15
BATCH_SIZE = 32
REQUIRED_ACCURACY = 0.97


def network() -> nn.HybridSequential:
    net = nn.HybridSequential()
    for channels in (16, 32):
        net.add(nn.Conv2D(channels, 3, padding=1, use_bias=False), nn.BatchNorm(), nn.Activation("relu"))
    net.add(nn.MaxPool2D(), nn.Dropout(0.25), nn.Dense(64, activation="relu"), nn.Dense(10))
    net.hybridize()
    return net


def train(images: NDArray[np.float32], labels: NDArray[np.int64]) -> nn.HybridSequential:
    mx.random.seed(0)
    np.random.seed(0)  # The loader shuffles with NumPy.
    net, loss_of = network(), gluon.loss.SoftmaxCrossEntropyLoss()
    net.initialize(mx.init.Xavier())
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.002})
    loader = gluon.data.DataLoader(gluon.data.ArrayDataset(images, labels), BATCH_SIZE, shuffle=True)

    layout = "   {percentage:3.0f}% |{bar:30}| {n}/{total} batches in {elapsed}{postfix}"
    with tqdm(total=EPOCHS * len(loader), bar_format=layout, mininterval=0.25) as progress:
        for _ in range(EPOCHS):
            total_loss = 0.0
            for batch, targets in loader:
                with autograd.record():
                    losses = loss_of(net(batch), targets)
                losses.backward()
                trainer.step(len(batch))
                total_loss += losses.sum().asscalar()
                progress.update()
            progress.set_postfix_str(f"loss {total_loss / len(labels):.4f}", refresh=False)
    return net


def train_save_and_reload(folder: Path) -> None:
    pixels, labels = load_digits(return_X_y=True)
    images = (pixels / 16).astype(np.float32).reshape(-1, 1, 8, 8)
    known, unseen, known_labels, unseen_labels = train_test_split(
        images, labels, test_size=0.25, random_state=0, stratify=labels
    )
    net = train(known, known_labels)

    scores = net(mx.nd.array(unseen)).asnumpy()
    correct = scores.argmax(axis=1) == unseen_labels
    print(f"   {correct.mean():.1%} of held-out digits are right ({correct.sum()} of {correct.size}).")
    if correct.mean() < REQUIRED_ACCURACY:
        raise DemoError(f"the network should reach {REQUIRED_ACCURACY:.0%}.")

    checkpoint = str(folder / "digits.params")
    net.save_parameters(checkpoint)
    reloaded = network()
    reloaded.load_parameters(checkpoint)
    if not np.array_equal(reloaded(mx.nd.array(unseen)).asnumpy(), scores):
        raise DemoError("the reloaded network predicts differently.")
    print("   Saved and reloaded, the network gives the same predictions.")
