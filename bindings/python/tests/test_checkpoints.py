"""What one library saves, the other loads."""

import json
from pathlib import Path

import numpy as np
import pytest
from mxnet import gluon

from networks import Task, initial_weights, predict, with_statistics

TASKS = [
    Task("lenet", (2, 1, 28, 28)),
    Task("mlp", (2, 100)),
    Task("resnet18_v2", (2, 3, 40, 40)),
    Task("mobilenetv2_0.25", (2, 3, 40, 40)),
]


def save(task, weights, prefix):
    net = task.loaded(weights)
    net.hybridize()
    net(task.batch(0)[0])
    net.export(prefix)
    net.save_parameters(f"{prefix}.params")


def predict_from_export(task, prefix):
    net = gluon.SymbolBlock.imports(f"{prefix}-symbol.json", ["data"], f"{prefix}-0000.params")
    return net(task.batch(0)[0]).asnumpy()


def predict_from_parameters(task, prefix):
    net = task.untrained()
    net.load_parameters(f"{prefix}.params")
    return net(task.batch(0)[0]).asnumpy()


@pytest.fixture(scope="module", params=TASKS, ids=str)
def saved(request, original, tmp_path_factory):
    """A task, what it should predict, and the prefixes under which we and the original saved it."""
    task, folder = request.param, tmp_path_factory.mktemp("checkpoints")
    weights = with_statistics(task, initial_weights(task))
    ours, theirs = str(folder / "ours"), str(folder / "theirs")
    save(task, weights, ours)
    original(save, task, weights, theirs)
    return task, original(predict, task, weights, False), ours, theirs


@pytest.mark.filterwarnings("ignore:Cannot decide type")
@pytest.mark.parametrize("load_and_predict", [predict_from_export, predict_from_parameters])
def test_each_library_runs_the_others_checkpoint(saved, load_and_predict, original):
    task, expected, ours, theirs = saved
    for scores in [load_and_predict(task, theirs), original(load_and_predict, task, ours)]:
        np.testing.assert_allclose(scores, expected, rtol=0, atol=1e-4 * np.abs(expected).max())


def test_the_files_are_the_originals(saved):
    _, _, ours, theirs = saved
    for suffix in [".params", "-0000.params"]:
        is_identical = Path(ours + suffix).read_bytes() == Path(theirs + suffix).read_bytes()
        assert is_identical, suffix
    our_graph, their_graph = (json.loads(Path(f"{p}-symbol.json").read_text()) for p in [ours, theirs])
    # With oneDNN, the original counts a hidden workspace among max pooling's outputs. No loader reads this.
    del our_graph["node_row_ptr"], their_graph["node_row_ptr"]
    assert our_graph == their_graph
