"""Optimiser steps, which update their states in place."""

from harness import array, call, floats, ints, positive, record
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


def arrays(shape, states, mixed=False, dtype="float32"):
    """A weight, its gradient, its states (each made by a function of a shape), and any master copy."""
    own = [floats(*shape, dtype="float16" if mixed else dtype)] * 2
    return own + [state(*shape, dtype=dtype) for state in [*states, *[floats] * mixed]]


def small(*shape, dtype):
    return floats(*shape, low=-0.5, high=0.5, dtype=dtype)


def step(name, states, required, optional, *, shared=(), mixed=False, unlike=None):
    """An optimiser for one weight, with only its required parameters and then with all."""
    calls = [
        call(*arrays((3, 37), states, mixed), *shared, **required),
        call(*arrays((2011,), states, mixed), *shared, **required, **optional),
    ]
    mismatched = arrays((3,), states, mixed)[:1] + arrays((4,), states, mixed)[1:]
    record(
        name,
        *[each.like(*unlike) if unlike else each for each in calls],
        call(*mismatched, *shared, **required).fails("but must have"),
        differentiable=[],
        eager=True,
    )


def nesterov_on_the_master(weight, grad, mom, weight32, **params):
    weight32[:] = eager_function("nag_mom_update")(weight32, grad.astype("float32"), mom, **params)
    return weight32.astype(weight.dtype)


def adamw_on_a_copy(weight, grad, *rest, **params):
    return eager_function("_adamw_update")(weight, grad.copy(), *rest, **params)


RATE, DECAYED = {"lr": 0.125}, {"wd": 0.25, **EVERYTHING}
MOMENTS, BETAS = [floats, positive], {"beta1": 0.75, "beta2": 0.875, "epsilon": 2**-10}
BOUNDS = {"lower_bound": 1, "upper_bound": 1.5}

step("signsgd_update", [], RATE, DECAYED)
step("signum_update", [floats], RATE, {"momentum": 0.75, "wd_lh": 0.5, **DECAYED})
step("rmsprop_update", [positive], RATE, {"gamma1": 0.75, "epsilon": 0.5, "clip_weights": 1, **DECAYED})
step("rmspropalex_update", [positive, small, floats], RATE, {"gamma2": 0.5, "clip_weights": 1, **DECAYED})
step("ftrl_update", [floats, positive], RATE, {"lamda1": 0.5, "beta": 2, **DECAYED})
step("ftml_update", [floats, positive, floats], {"t": 3, **RATE}, {"clip_grad": 1, "wd": 0.25, **BETAS})


def several(name, states, params, *, shared=(), mixed):
    """An optimiser for two weights."""
    two = [*arrays((3, 37), states, mixed), *arrays((5,), states, mixed), *shared]

    def with_out(*inputs, **params):
        weights = inputs[0], inputs[2 + len(states) + mixed]
        return eager_function(name)(*inputs, out=[weight.copy() for weight in weights], **params)

    record(
        name,
        call(*two, **params).like(NEEDS_OUT, with_out),
        call(*two[:-1], **params).fails("inputs"),
        differentiable=[],
    )


for mp, mixed in [("", False), ("mp_", True)]:
    unlike = ("the original's momentum decays the new weight", nesterov_on_the_master) if mixed else None
    step(f"{mp}nag_mom_update", [floats], RATE, {"momentum": 0.75, **DECAYED}, mixed=mixed, unlike=unlike)
    lamb_options = {"bias_correction": False, **BETAS, **EVERYTHING}
    step(f"{mp}lamb_update_phase1", MOMENTS, {"t": 3, "wd": 0.25}, lamb_options, mixed=mixed)
    unlike = None if mixed else ("the original overwrites the gradient", adamw_on_a_copy)
    adamw_options = {"wd": 0.25, "clip_gradient": 1, **BETAS}
    step(
        f"_{mp}adamw_update",
        MOMENTS,
        {"eta": 0.5, **RATE},
        adamw_options,
        shared=[positive(1)],
        mixed=mixed,
        unlike=unlike,
    )

    lists = {"lrs": (0.125, 0.5), "wds": (0, 0.25), "etas": (1, 0.5), "num_weights": 2}
    several(f"_multi_{mp}adamw_update", MOMENTS, lists | BETAS, shared=[positive(1)], mixed=mixed)
    lists = {"learning_rates": (0.125, 0.5), "wds": (0, 0.25), "step_count": (1, 4), "num_tensors": 2}
    several(f"_multi_{mp}lamb_update", MOMENTS, lists | BETAS | BOUNDS | EVERYTHING, mixed=mixed)
    for mom, states, extra in [("", [], {}), ("mom_", [floats], {"momentum": 0.75})]:
        params = {"num_weights": 2, **extra, **EVERYTHING}
        several(f"preloaded_multi_{mp}sgd_{mom}update", states, params, shared=[positive(2)] * 2, mixed=mixed)

record(
    "lamb_update_phase2",
    call(floats(3, 37), floats(3, 37), positive(1), positive(1), **RATE),
    call(floats(5), floats(5), array([9]), positive(1), **RATE, **BOUNDS),
    call(floats(5), floats(5), positive(1), array([0]), **RATE),
    call(floats(5), floats(5), positive(2), positive(1), **RATE).fails("but must have"),
    differentiable=[],
    eager=True,
)


def second_phase_on_the_master(weight, g, r1, r2, weight32, **params):
    return eager_function("lamb_update_phase2")(weight32, g, r1, r2, out=weight32, **params).astype("float16")


record(
    "mp_lamb_update_phase2",
    call(floats(37, dtype="float16"), floats(37), positive(1), positive(1), floats(37), **RATE).like(
        "the original never updates weight32", second_phase_on_the_master
    ),
    differentiable=[],
)

record(
    "multi_sum_sq",
    call(floats(3, 37), floats(5), num_arrays=2),
    call(floats(900, dtype="float16"), num_arrays=1),
    call(floats(3), ints(3), num_arrays=2).fails("dtype"),
    differentiable=[],
    eager=True,
)

record(
    "multi_lars",
    call(positive(3), array([0, 4, 9]), array([1, 0, 2]), positive(3), eta=0.5, eps=0.25, rescale_grad=2),
    differentiable=[],
    eager=True,
)

OVERFLOWED = [array([1, float("inf")]), array([float("nan")], "float16")]

record(
    "all_finite",
    call(floats(3, 37)),
    call(array([6e4, 6e4], "float16")),
    *map(call, OVERFLOWED),
    call(floats(3), init_output=False).fails("needs `out`"),
    call(ints(3)).fails("must be a float"),
    differentiable=[],
    eager=True,
)

record(
    "multi_all_finite",
    call(floats(3, 37), floats(2), num_arrays=2),
    call(floats(3), OVERFLOWED[0], num_arrays=2),
    differentiable=[],
    eager=True,
)
