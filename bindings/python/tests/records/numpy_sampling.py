"""`mx.np.random`. `test_numpy.py` checks the distributions and their gradients."""

from harness import array, positive, record
from harness.record import np_call


def call(*inputs, **params):
    return np_call(*inputs, **params).with_own_draws("the original draws from another generator")


def sampler(name, *calls):
    record(f"_npi_{name}", *calls, differentiable=[], random=True)


def refused(message, **params):
    return call(**params).fails(message, ValueError, deferred=True)


sampler("uniform", call(low=1, high=2, size=(2, 3), dtype="float16"), call(positive(2), low=None, high=3))
sampler("uniform_n", call(positive(2), low=0, high=None, size=3))
sampler("normal", call(positive(2, 1), positive(3), loc=None, scale=None), refused("scale", loc=0, scale=-1))
sampler("normal_n", call(positive(2), loc=None, scale=1, size=(3, 1)))
for name in ["logistic", "gumbel"]:
    sampler(name, call(loc=0, scale=1), call(positive(2), loc=None, scale=1, size=3).fails("broadcast"))
sampler("gamma", call(positive(2), shape=None, scale=2, size=(3, 2)), refused("shape", shape=0, scale=1))
for name in ["exponential", "rayleigh"]:
    sampler(name, call(positive(2), scale=None), refused("scale", scale=-1))
for name in ["weibull", "pareto", "powerd"]:
    sampler(name, call(a=2, size=3), refused("a must", a=0))
sampler(
    "bernoulli",
    call(positive(3), prob=None, logit=None, is_logit=True, dtype="bool"),
    refused("prob", prob=2, logit=None, is_logit=False),
)
sampler(
    "choice",
    call(a=5, size=(2, 2)),
    call(array([0.5, 0.25, 0.25]), a=3, size=2, replace=False, weighted=True),
    call(a=2, size=3, replace=False).fails("cannot draw"),
)
sampler(
    "multinomial",
    call(n=5, pvals=(0.5, 0.5), size=3),
    call(n=5, pvals=(0.7, 0.7, 0)).fails("pvals", deferred=True),
)
