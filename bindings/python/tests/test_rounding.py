"""Formulas that a naive evaluation in float32 would spoil."""

import numpy as np
from mxnet import autograd, nd


def test_batch_norm_has_no_gradient_for_the_sum_of_its_output():
    x = nd.array(np.random.default_rng(0).normal(100, 0.1, (16, 3, 8, 8)))
    gamma, beta = nd.ones(3), nd.zeros(3)
    autograd.mark_variables([x, gamma], [nd.ones_like(x), nd.ones(3)])
    with autograd.record():
        y = nd.BatchNorm(x, gamma, beta, nd.zeros(3), nd.ones(3), fix_gamma=False)
    y.backward()
    np.testing.assert_allclose(x.grad.asnumpy(), 0, atol=1e-6)
    np.testing.assert_allclose(gamma.grad.asnumpy(), 0, atol=1e-6)
