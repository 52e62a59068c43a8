"""`mx.np` through its own frontend: what a record cannot describe."""

import mxnet as mx
import numpy as np
import pytest

from harness import registry


@pytest.fixture(autouse=True)
def numpy_semantics():
    with mx.np_shape(True), mx.util.np_array(True):
        yield


def array(values):
    values = np.asarray(values)
    return mx.np.array(values, dtype=values.dtype)


def assert_equal(found, wanted):
    found, wanted = (x if isinstance(x, tuple) else (x,) for x in (found, wanted))
    assert len(found) == len(wanted)
    for ours, theirs in zip(found, wanted):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_array_equal(ours.asnumpy(), theirs)


TABLE = np.random.default_rng(0).integers(-1, 2, (6, 2, 2)).astype("float32")


@pytest.mark.parametrize(
    "values", [TABLE, TABLE.ravel() > 0, TABLE[:0], 0 * TABLE], ids=lambda x: str(x.shape)
)
def test_nonzero(values):
    assert_equal(mx.npx.nonzero(array(values)), np.argwhere(values))


@pytest.mark.parametrize("axis", [None, 0, -1])
def test_unique(axis):
    values = np.concatenate([TABLE, TABLE[:2]])
    distinct, first, inverse, counts = np.unique(values, True, True, True, axis)
    # MXNet's inverse is flat, as NumPy's was before version 2.
    wanted = (distinct, first, inverse.ravel(), counts)
    assert_equal(mx.np.unique(array(values), True, True, True, axis), wanted)


def test_bincount():
    bins, weights = np.array([3, 0, 3, 1]), np.array([0.5, 1, 2, 4])
    assert_equal(mx.np.bincount(array(bins), minlength=6), np.bincount(bins, minlength=6))
    assert_equal(mx.np.bincount(array(bins), array(weights)), np.bincount(bins, weights))
    with pytest.raises(mx.MXNetError, match="negative"):
        mx.np.bincount(array(-bins))


def test_delete_ignores_positions_outside_the_axis():
    assert_equal(mx.np.delete(array(TABLE), array([4, 1, 4, 9]), 0), np.delete(TABLE, [1, 4], 0))


def test_delete_from_an_empty_array_with_a_long_axis():
    assert mx.np.delete(mx.np.ones((0, 2**30)), slice(None, None, 2), 1).shape == (0, 2**29)


def test_shared_memory():
    x = array(TABLE)
    assert [mx.np.shares_memory(x[:2], other) for other in [x[1], x[2], x.copy()]] == [True, False, False]


def test_masks_read_and_write():
    x, wanted = array(TABLE), TABLE.copy()
    x[x < 0] = -3 * x[x < 0]
    wanted[wanted < 0] = 3
    assert_equal(x, wanted)


@pytest.mark.parametrize("axes", [1, (2, 1), ([1, 2], [2, 1])])
def test_packed_tensordot(axes):
    other = TABLE[:2]
    assert_equal(mx.np.tensordot(array(TABLE), array(other), axes), np.tensordot(TABLE, other, axes))


def test_packed_zeros():
    assert_equal(mx.np.zeros(3), np.zeros(3, "float32"))
    assert_equal(mx.np.zeros((), "int32"), np.zeros((), "int32"))
    with pytest.raises(mx.MXNetError, match="tuple"):
        mx.np.zeros((2, (3,)))


@pytest.mark.parametrize("product", ["dot", "matmul"])
def test_a_weight_gets_its_shape_from_a_product(product):
    x, weight = (mx.sym.var(name).as_np_ndarray() for name in ["x", "weight"])
    result = getattr(mx.sym.np, product)(x, weight.T / 2)
    assert result.infer_shape(x=(2, 3), weight=(5, -1))[:2] == ([(2, 3), (5, 3)], [(2, 5)])


@pytest.mark.parametrize("layer", ["RNN", "GRU", "LSTM"])
def test_a_recurrent_layer_learns_its_input_size(layer):
    net = getattr(mx.gluon.rnn, layer)(4, num_layers=2, bidirectional=True)
    net.initialize()
    assert net(mx.np.ones((5, 2, 3))).shape == (5, 2, 8)
    assert net.l0_i2h_weight.shape[1] == 3


MATRICES = np.random.default_rng(1).normal(size=(2, 3, 4))
SYMMETRIC = MATRICES @ MATRICES.swapaxes(1, 2)


def test_svd_and_its_gradient():
    """Rebuilding the matrix from its factors is the identity, so the head gradient must come back."""
    a, head = array(MATRICES), array(MATRICES[::-1] ** 2)
    a.attach_grad()
    with mx.autograd.record():
        u, s, v = mx.np.linalg.svd(a)
        rebuilt = mx.np.matmul(u * mx.np.expand_dims(s, 1), v)
    rebuilt.backward(head)
    np.testing.assert_allclose(s.asnumpy(), np.linalg.svd(MATRICES)[1])
    np.testing.assert_allclose(rebuilt.asnumpy(), MATRICES)
    np.testing.assert_allclose(a.grad.asnumpy(), head.asnumpy())


@pytest.mark.parametrize(("name", "a"), [("eigh", SYMMETRIC), ("eig", SYMMETRIC * [1, 2, 3])])
def test_eigenvectors(name, a):
    values, vectors = (x.asnumpy() for x in getattr(mx.np.linalg, name)(array(a)))
    np.testing.assert_allclose(a @ vectors, vectors * values[:, None])
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1)
    np.testing.assert_allclose(np.sort(mx.np.linalg.eigvals(array(a)).asnumpy()), np.sort(values))
    np.testing.assert_allclose(np.sort(values), np.sort(np.linalg.eigvals(a)))


SAMPLES = 20000
LAWS = {
    "uniform": (1, 3),
    "normal": (1, 3),
    "logistic": (1, 3),
    "gumbel": (1, 3),
    "gamma": (0.7, 3),
    "exponential": (3,),
    "rayleigh": (3,),
    "weibull": (3,),
    "pareto": (3,),
    "power": (3,),
}


@pytest.mark.parametrize("name", LAWS)
def test_distribution_is_numpys(name):
    mx.random.seed(0)
    ours = getattr(mx.np.random, name)(*LAWS[name], size=SAMPLES).asnumpy()
    theirs = getattr(np.random.default_rng(0), name)(*LAWS[name], size=SAMPLES)
    shares = np.linspace(0.05, 0.95, 10)
    np.testing.assert_allclose((ours < np.quantile(theirs, shares)[:, None]).mean(1), shares, atol=0.02)


def test_samples_pass_gradients_to_their_parameters():
    loc, scale = mx.np.zeros(3), mx.np.ones(3)
    loc.attach_grad()
    scale.attach_grad()
    with mx.autograd.record():
        samples = mx.np.random.normal(loc, scale, (4, 3))
    samples.backward()
    assert loc.grad.tolist() == [4, 4, 4]
    np.testing.assert_allclose(scale.grad.asnumpy(), samples.asnumpy().sum(0), atol=1e-5)


def test_discrete_distributions():
    mx.random.seed(0)
    p, random = [0.1, 0, 0.6, 0.3], mx.np.random
    firsts = [random.choice(4, 2, False, array(p))[0].item() for _ in range(2000)]
    shares = [
        np.bincount(random.choice(4, SAMPLES, p=array(p)).asnumpy()) / SAMPLES,
        np.bincount(firsts) / len(firsts),
        random.multinomial(SAMPLES, p).asnumpy() / SAMPLES,
        mx.npx.random.bernoulli(array(p), size=(SAMPLES, 4)).asnumpy().mean(0),
    ]
    np.testing.assert_allclose(shares, [p] * 4, atol=0.04)
    np.testing.assert_allclose(np.bincount(random.choice(4, SAMPLES).asnumpy()) / SAMPLES, 0.25, atol=0.02)
    assert sorted(random.choice(9, 9, replace=False).tolist()) == list(range(9))


@pytest.mark.parametrize(
    ("name", "inputs", "head", "wanted"),
    [
        ("ediff1d", [[1, 2, 4]], [1, 10], [[-1, -9, 10]]),
        ("nan_to_num", [[1, np.nan]], [2, 3], [[2, 0]]),
        ("polyval", [[3, 1], [2]], [1], [[2, 1], [3]]),
    ],
)
def test_named_gradients(name, inputs, head, wanted):
    found = registry.invoke_by_position(
        f"_npi_backward_{name}", [mx.nd.array(x) for x in [head, *inputs]], {}, None
    )
    assert [x.asnumpy().tolist() for x in (found if isinstance(found, list) else [found])] == wanted


def seeded_draws():
    with mx.util.np_shape(True), mx.util.np_array(True):
        mx.random.seed(7)
        draws = [
            mx.np.random.uniform(-1, 2, (3, 101)),
            mx.np.random.normal(1, 2, 33),
            mx.np.random.normal(size=4),
        ]
        return [draw.asnumpy() for draw in draws]


def test_seeded_uniform_and_normal_numbers_are_the_originals(original):
    for ours, theirs in zip(seeded_draws(), original(seeded_draws)):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)


def unwanted_gradient_is_kept(retain_graph):
    learning, fixed = mx.nd.ones(2), mx.nd.ones(2)
    learning.attach_grad()
    fixed.attach_grad("null")
    with mx.autograd.record():
        product = learning * fixed
    product.backward(retain_graph=retain_graph)
    return fixed.grad is not None


@pytest.mark.parametrize("retain_graph", [False, True])
def test_a_variable_without_a_gradient_loses_its_array_with_the_tape(retain_graph, original):
    assert unwanted_gradient_is_kept(retain_graph) == original(unwanted_gradient_is_kept, retain_graph)


def test_differences_of_an_empty_array_take_no_steps():
    assert mx.np.diff(mx.np.zeros((2**30, 0)), n=2**29, axis=0).shape == (2**29, 0)
