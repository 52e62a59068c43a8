"""Second derivatives of the factorisations of symmetric matrices, which records cannot perturb."""

import mxnet as mx
import numpy as np
import pytest

STEP = 1e-6


def gradient(factorise, x):
    """Of a function of the factors of `x xᵀ`, recorded so that it can be differentiated again."""
    x.attach_grad()
    with mx.autograd.record():
        loss = mx.nd.add_n(*(mx.nd.sin(factor).sum() for factor in factorise(mx.nd.linalg.syrk(x))))
        return mx.autograd.grad(loss, [x], create_graph=True)[0]


@pytest.mark.parametrize(
    "factorise", [lambda a: [mx.nd.linalg.potrf(a)], mx.nd.linalg.syevd], ids=["potrf", "syevd"]
)
def test_second_derivatives(factorise):
    x, direction = mx.nd.array(np.random.default_rng(0).uniform(-1, 1, (2, 3, 4, 6)), dtype="float64")
    ahead, behind = (gradient(factorise, x + step * direction).asnumpy() for step in [STEP, -STEP])
    gradient(factorise, x).backward(direction)
    np.testing.assert_allclose(x.grad.asnumpy(), (ahead - behind) / (2 * STEP), rtol=1e-6, atol=1e-7)
