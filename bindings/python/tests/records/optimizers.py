"""Optimiser steps, which update their states in place."""

from harness import call, floats, ints, positive, record
from harness.registry import eager_function

# The original holds these in single precision, which matters to float64 weights, so all are exact in it.
EVERYTHING = {"rescale_grad": 0.5, "clip_gradient": 0.75}
NEEDS_OUT = "the original cannot infer its outputs without out="


def tensors(*shape, dtype, state_dtype, states):
    """A weight, its gradient, and its states."""
    return [floats(*shape, dtype=dtype)] * 2 + [floats(*shape, dtype=state_dtype)] * states


def sgd(name, *, momentum, mixed):
    states = momentum + mixed
    extra = {"momentum": 0.875} if momentum else {}
    usual = {"dtype": "float16" if mixed else "float32", "state_dtype": "float32", "states": states}
    other = usual | ({"dtype": "float32"} if mixed else {"dtype": "float64", "state_dtype": "float64"})
    record(
        name,
        call(*tensors(3, 37, **usual), lr=0.1),
        call(*tensors(20011, **usual), lr=0.1, wd=0.01, **extra, **EVERYTHING),
        call(*tensors(9, **other), lr=0.125, wd=0.25, **extra, **EVERYTHING),
        call(*tensors(3, **usual)).fails("lr"),
        call(*tensors(3, **usual)[:-1], tensors(4, **usual)[-1], lr=0.1).fails("but must have"),
        differentiable=[],
        eager=True,
    )

    def with_out(*arrays, **params):
        return eager_function(f"multi_{name}")(
            *arrays, out=[w.copy() for w in arrays[:: 2 + states]], **params
        )

    two = [*tensors(3, 37, **usual), *tensors(5, **usual)]
    record(
        f"multi_{name}",
        call(*tensors(9, **(usual if mixed else other)), lrs=(0.125,), wds=(0.25,), **extra).like(
            NEEDS_OUT, with_out
        ),
        call(*two, lrs=(0.1, 0.2), wds=(0, 0.01), num_weights=2, **extra, **EVERYTHING).like(
            NEEDS_OUT, with_out
        ),
        call(*two, lrs=(0.1,), wds=(0, 0), num_weights=2).fails("lrs has 1 entries"),
        call(*two[:-1], lrs=(0.1, 0.2), wds=(0, 0), num_weights=2).fails("inputs"),
        differentiable=[],
    )


sgd("sgd_update", momentum=False, mixed=False)
sgd("sgd_mom_update", momentum=True, mixed=False)
sgd("mp_sgd_update", momentum=False, mixed=True)
sgd("mp_sgd_mom_update", momentum=True, mixed=True)


def adam(*shape, dtype="float32", **params):
    return call(*[floats(*shape, dtype=dtype)] * 3, positive(*shape, dtype=dtype), **params)


record(
    "adam_update",
    adam(3, 37, lr=0.001),
    adam(20011, lr=0.1, beta1=0.8, beta2=0.9, epsilon=0.01, wd=0.1, **EVERYTHING),
    adam(9, dtype="float64", lr=0.125, beta1=0.5, beta2=0.75, epsilon=2**-20, wd=0.25),
    call(*[floats(3)] * 3, floats(4), lr=0.1).fails("but must have"),
    call(*[ints(3)] * 4, lr=0.1).fails("must be a float"),
    differentiable=[],
    eager=True,
)
