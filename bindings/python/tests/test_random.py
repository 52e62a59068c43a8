"""The distributions and the repeatability of the samplers whose numbers are not the original's."""

import itertools
import math
from collections import Counter

import mxnet as mx
import numpy as np
import pytest

from libraries import OURS, Process

DRAWS = 100_000
#: An empirical distribution function strays this far from the true one less than once in a million times.
LARGEST_GAP = math.sqrt(math.log(2e6) / (2 * DRAWS))


@pytest.fixture(autouse=True)
def _seeded():
    mx.random.seed(11)


def assert_same_distribution(drawn, expected):
    """Kolmogorov and Smirnov's test, against a much larger sample."""
    points = np.unique(drawn)
    ours, theirs = (np.searchsorted(np.sort(x), points, "right") / x.size for x in [drawn, expected])
    assert np.abs(ours - theirs).max() < LARGEST_GAP


def generalized_negative_binomial(rng, mu, alpha, size):
    return rng.negative_binomial(1 / alpha, 1 / (1 + mu * alpha), size) if alpha else rng.poisson(mu, size)


LAWS = {
    "gamma": (np.random.Generator.gamma, [(0.3, 2), (1, 1), (9, 0.5)]),
    "poisson": (np.random.Generator.poisson, [(0,), (0.7,), (250,)]),
    "negative_binomial": (np.random.Generator.negative_binomial, [(1, 1), (3, 0.4), (40, 0.1)]),
    "generalized_negative_binomial": (generalized_negative_binomial, [(4, 0), (2, 0.3), (30, 2)]),
}


@pytest.mark.parametrize("name", LAWS)
def test_samples_follow_their_law(name):
    reference, cases = LAWS[name]
    sampler = getattr(mx.nd.random, name)
    rows = sampler(*map(mx.nd.array, zip(*cases)), shape=DRAWS).asnumpy()
    for parameters, row in zip(cases, rows):
        expected = reference(np.random.default_rng(0), *parameters, 10 * DRAWS)
        assert_same_distribution(row, expected)
        assert_same_distribution(sampler(*parameters, shape=DRAWS).asnumpy(), expected)


@pytest.mark.parametrize(("low", "high", "dtype"), [(-3, 4, "int32"), (-(2**63), 2**63 - 1, "int64")])
def test_integers_are_uniform(low, high, dtype):
    drawn = mx.nd.random.randint(low, high, shape=DRAWS, dtype=dtype).asnumpy()
    assert low <= drawn.min() <= drawn.max() < high
    assert_same_distribution(drawn, np.random.default_rng(0).integers(low, high, 10 * DRAWS))


def test_choices_follow_their_probabilities():
    probabilities = np.array([[0.1, 0, 0.6, 0.3], [0, 0.5, 0.5, 0]], "float32")
    data = mx.nd.array(probabilities)
    data.attach_grad()
    with mx.autograd.record():
        chosen, logs = mx.nd.random.multinomial(data, shape=DRAWS, get_prob=True)
    logs.backward()
    chosen = chosen.asnumpy()
    counts = np.array([np.bincount(row, minlength=4) for row in chosen])
    np.testing.assert_allclose(counts / DRAWS, probabilities, atol=LARGEST_GAP)
    assert not counts[probabilities == 0].any()
    np.testing.assert_allclose(logs.asnumpy(), np.log(np.take_along_axis(probabilities, chosen, 1)), 1e-6)
    # Each element of the gradient adds up as many terms as it was drawn, one at a time, in float32.
    np.testing.assert_allclose(data.grad.asnumpy() * probabilities, counts, 1e-3)


def test_every_order_is_equally_likely():
    data = mx.nd.arange(6).reshape(3, 2)
    orders = Counter(tuple(mx.nd.random.shuffle(data).asnumpy().ravel()) for _ in range(3000))
    assert orders.keys() == {sum(rows, ()) for rows in itertools.permutations([(0, 1), (2, 3), (4, 5)])}
    # Five standard deviations.
    assert all(abs(count - 500) < 102 for count in orders.values())


def zipfian(classes, rows, columns):
    return [x.asnumpy() for x in mx.nd._internal._sample_unique_zipfian(classes, shape=(rows, columns))]


def test_zipfian_classes(original):
    assert_same_distribution(zipfian(40, DRAWS, 2)[0][:, 1], original(zipfian, 40, 10 * DRAWS, 2)[0][:, 1])
    classes, draws = zipfian(30, 4, 30)
    assert (np.sort(classes) == np.arange(30)).all()
    assert (draws > 30).all()


def draws_after(seed):
    mx.random.seed(seed)
    random, size = mx.nd.random, 20_000
    return [
        drawn.asnumpy()
        for drawn in [
            random.gamma(2, shape=size),
            random.gamma(2, shape=size),
            random.poisson(20, shape=size),
            random.randint(0, 1000, shape=size),
            random.shuffle(mx.nd.arange(size)),
            random.multinomial(mx.nd.ones((50, 8)) / 8, shape=400),
            mx.nd._internal._sample_unique_zipfian(1000, shape=(8, 100))[0],
        ]
    ]


def test_numbers_depend_on_the_seed_and_not_on_the_threads():
    with Process(OURS, OMP_NUM_THREADS="1") as one, Process(OURS, OMP_NUM_THREADS="3") as three:
        first, again, other = one(draws_after, 5), three(draws_after, 5), one(draws_after, 6)
    assert all(map(np.array_equal, first, again))
    assert not any(map(np.array_equal, first, other))
    assert not np.array_equal(first[0], first[1])
