"""Trains a recommender, whose two embedding tables are row-sparse, on several CPU contexts.

    MXNET_LIBRARY_PATH=$PWD/target/release/libmxnet.so python examples/sparse_embedding.py

The tables live in a KVStore. Each context pulls the rows that its share of a batch needs, and pushes a
gradient of only those rows, so a step costs the same however large the tables are. The ratings are synthetic.
"""

from __future__ import annotations

import time
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import autograd, gluon
from mxnet.gluon.contrib.nn import SparseEmbedding

TABLE_ROWS, ACTIVE_ROWS, FACTORS = 200_000, 300, 8
RATINGS, BATCH = 40_000, 500


class Recommender(gluon.Block):  # type: ignore[misc]
    """A rating is the product of a user's row and an item's."""

    def __init__(self) -> None:
        super().__init__()
        self.users = SparseEmbedding(TABLE_ROWS, FACTORS)
        self.items = SparseEmbedding(TABLE_ROWS, FACTORS)

    def forward(self, users: Any, items: Any) -> Any:
        return (self.users(users) * self.items(items)).sum(axis=1)


def ratings() -> list[Any]:
    """Users, items, and ratings that a few hidden tastes explain."""
    rng = np.random.RandomState(0)
    ids = rng.choice(TABLE_ROWS, ACTIVE_ROWS, replace=False)
    tastes, traits = rng.normal(size=(2, ACTIVE_ROWS, 3))
    users, items = rng.randint(ACTIVE_ROWS, size=(2, RATINGS))
    scores = (tastes[users] * traits[items]).sum(axis=1)
    return [mx.nd.array(column) for column in (ids[users], ids[items], scores)]


def train(contexts: list[Any], epochs: int) -> list[float]:
    """Gives the mean squared error of each epoch."""
    mx.random.seed(0)
    net, columns, errors = Recommender(), ratings(), []
    net.initialize(mx.init.Normal(0.1), ctx=contexts)
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.05}, kvstore="local")
    for epoch in range(epochs):
        total, start = 0.0, time.perf_counter()
        for first in range(0, RATINGS, BATCH):
            shares = [
                gluon.utils.split_and_load(column[first : first + BATCH], contexts) for column in columns
            ]
            with autograd.record():
                losses = [
                    (net(users, items) - scores).square().sum() for users, items, scores in zip(*shares)
                ]
            autograd.backward(losses)
            trainer.step(BATCH)
            total += sum(loss.asscalar() for loss in losses)
        errors.append(total / RATINGS)
        print(
            f"epoch {epoch + 1}: mean squared error {errors[-1]:.3f} in {time.perf_counter() - start:.2f} s"
        )
    return errors


if __name__ == "__main__":
    train([mx.cpu(i) for i in range(4)], epochs=5)
