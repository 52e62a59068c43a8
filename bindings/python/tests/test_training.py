"""Whole networks follow the original: initialisation, inference, and training.

Training is chaotic, so every step starts from the original's weights and optimiser state. Its gradients,
weights and moving statistics may then differ from a reference by three times what the original's do.

One thing can break that bound without being a fault. When a ReLU's input lies within rounding of zero, two
libraries may put it on different sides, and that one unit moves the gradient a thousand times further than
all other rounding does. The original's two modes do this to each other too, in many batches. So a step
whose gradients miss the bound is repeated on another batch, which would not cure a fault. The loss and the
moving statistics have no such jumps, and must agree on every batch.
"""

from contextlib import ExitStack
from functools import cache

import numpy as np
import pytest

from harness.sampling import slow
from libraries import OURS, Process, instruction_sets
from networks import State, Task, initial_weights, predict, train_step, with_statistics

LOSS_TOLERANCE = 1e-3
GAPS_ALLOWED = 3
BATCHES_PER_STEP = 12

TRAINED = [
    Task("lenet", (16, 1, 28, 28), steps=4),
    Task("mlp", (32, 100), steps=4, optimizer="adam"),
    Task("resnet18_v1", (4, 3, 40, 40), steps=3),
]
SMALL_ZOO = [
    Task("mobilenet0.25", (4, 3, 64, 64)),
    Task("mobilenetv2_0.25", (4, 3, 64, 64)),
]
LARGE_ZOO = [
    Task("resnet50_v1", (2, 3, 33, 33)),
    Task("mobilenet1.0", (4, 3, 40, 40)),
    Task("mobilenetv2_0.5", (4, 3, 40, 40)),
    Task("resnet18_v2", (4, 3, 40, 40)),
    Task("resnet50_v2", (2, 3, 33, 33)),
]

both_modes = pytest.mark.parametrize("hybridized", [False, True], ids=["eager", "hybridized"])


@pytest.fixture(scope="module", params=TRAINED + SMALL_ZOO + LARGE_ZOO[:1] + slow(LARGE_ZOO[1:]), ids=str)
def task(request):
    return request.param


@pytest.fixture(scope="module")
def weights(task, original):
    return original(initial_weights, task)


@pytest.fixture(scope="module")
def ours_on():
    """A process on our library for each instruction set."""
    with ExitStack() as stack:
        yield {name: stack.enter_context(Process(OURS, MXNET_CPU_ISA=name)) for name in instruction_sets()}


def here(function, *args):
    return function(*args)


def distance(first, second, names):
    return np.sqrt(sum(np.square(first[name] - second[name]).sum(dtype="float64") for name in names))


def distances(step, reference):
    learnt, after, expected = reference.gradients.keys(), step.after.weights, reference.after.weights
    return {
        "gradients": distance(step.gradients, reference.gradients, learnt),
        "weights": distance(after, expected, learnt),
        "statistics": distance(after, expected, expected.keys() - learnt),
    }


@pytest.fixture(scope="module")
def assert_trains_alike(task, weights, original, original_without_onednn):
    @cache
    def start(index):
        return State(weights) if index == 0 else standard(index - 1, 0)[0].after

    def seed(index, batch):
        return index * BATCHES_PER_STEP + batch

    @cache
    def standard(index, batch):
        """The reference for a step, and how far from it the original is."""
        arguments = (train_step, task, start(index), seed(index, batch), True)
        usual = original(*arguments)
        if task in TRAINED:
            return usual, distances(original_without_onednn(*arguments), usual)
        # In deeper networks the original's error is mostly BatchNorm's, which both of its modes share.
        exact = original_without_onednn(*arguments, "float64")
        return exact, distances(usual, exact)

    def check_step(process, hybridized, index):
        misses = []
        for batch in range(BATCHES_PER_STEP):
            reference, gaps = standard(index, batch)
            step = process(train_step, task, start(index), seed(index, batch), hybridized)
            errors = distances(step, reference)
            print(f"step {index}, batch {batch}: loss {step.loss - reference.loss:.1e}", end="")
            print(*(f", {kind} {errors[kind]:.1e} (gap {gaps[kind]:.1e})" for kind in gaps), sep="")
            assert abs(step.loss - reference.loss) <= LOSS_TOLERANCE
            assert errors["statistics"] <= GAPS_ALLOWED * gaps["statistics"]
            # A later batch, on which the original itself jumps, must not widen the bound.
            gaps = {kind: min(gap, standard(index, 0)[1][kind]) for kind, gap in gaps.items()}
            if errors["gradients"] <= GAPS_ALLOWED * gaps["gradients"]:
                assert errors["weights"] <= GAPS_ALLOWED * gaps["weights"]
                return
            misses.append(errors["gradients"] / gaps["gradients"])
        pytest.fail(f"at step {index}, the gradients are this many gaps away: {misses}")

    def check(process, hybridized):
        for index in range(task.steps):
            check_step(process, hybridized, index)

    return check


@pytest.fixture(scope="module")
def assert_predicts_alike(task, weights, original):
    settled = original(with_statistics, task, weights)
    expected = original(predict, task, settled, True)

    def check(process, hybridized):
        scores = process(predict, task, settled, hybridized)
        np.testing.assert_allclose(scores, expected, rtol=0, atol=1e-4 * np.abs(expected).max())

    return check


def test_a_seed_gives_the_originals_weights(task, weights):
    ours = initial_weights(task)
    assert ours.keys() == weights.keys()
    assert [name for name in weights if not np.array_equal(ours[name], weights[name])] == []


@both_modes
def test_inference(assert_predicts_alike, hybridized):
    assert_predicts_alike(here, hybridized)


@both_modes
def test_training(assert_trains_alike, hybridized):
    assert_trains_alike(here, hybridized)


# The best one is what the other tests run on.
@pytest.mark.parametrize("instruction_set", instruction_sets()[1:])
@pytest.mark.parametrize("task", TRAINED + SMALL_ZOO, ids=str, indirect=True)
def test_lower_instruction_sets(instruction_set, ours_on, assert_predicts_alike, assert_trains_alike):
    assert_predicts_alike(ours_on[instruction_set], hybridized=True)
    assert_trains_alike(ours_on[instruction_set], hybridized=True)
