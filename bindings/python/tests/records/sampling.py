"""Random samples, and densities. `test_random.py` checks the distributions of our own draws."""

from harness import array, call, floats, ints, positive, record

OWN = "the original's numbers follow from the algorithms of its C++ library"
SINGLE = "the original's pi and digamma have single precision"


def own(*inputs, **params):
    return call(*inputs, **params).with_own_draws(OWN)


def probabilities(*shape, dtype="float32"):
    return floats(*shape, low=0.2, high=0.8, dtype=dtype)


# 64 draws fill one generator's share, and 65,536 occupy all of the generators.
SHAPES = [1, (3, 37), 70001]

record(
    "_random_uniform",
    *[call(shape=shape, dtype="float32") for shape in SHAPES],
    call(low=-0.07, high=0.07, shape=(20, 9), dtype="float32"),
    call(low=1, high=3, shape=99, dtype="float64"),
    call(shape=99, dtype="float16"),
    call(low=-1, dtype="float32").into(floats(4, 5)),
    call(shape=3, dtype="int32").fails("must be a float"),
    call(low=2, shape=3, dtype="float32").fails("low must not exceed high", deferred=True),
    random=True,
)

record(
    "_random_normal",
    *[call(shape=shape, dtype="float32") for shape in SHAPES],
    call(loc=3, scale=0.01, shape=(20, 9), dtype="float32"),
    call(loc=-1, scale=2, shape=99, dtype="float64"),
    call(shape=99, dtype="float16"),
    call(scale=2, dtype="float32").into(floats(4, 5)),
    call(scale=-1, shape=3, dtype="float32").fails("scale must be positive", deferred=True),
    random=True,
)

for name, params in [("_random_uniform_like", {"low": -1, "high": 4}), ("_random_normal_like", {"scale": 3})]:
    record(
        name,
        call(floats(3, 37)),
        call(floats(99, dtype="float64"), **params),
        call(ints(3)).fails("must be a float"),
        random=True,
    )

record(
    "_random_exponential",
    *[call(shape=shape, dtype="float32") for shape in SHAPES],
    call(lam=0.25, shape=99, dtype="float64"),
    call(lam=3, shape=99, dtype="float16"),
    call(lam=0, shape=3, dtype="float32").fails("lam must be positive", deferred=True),
    random=True,
)

record("_random_exponential_like", call(floats(3, 37), lam=2), random=True)

for name, inputs in [
    ("uniform", [floats, positive]),
    ("normal", [floats, positive]),
    ("exponential", [positive]),
]:
    record(
        f"_sample_{name}",
        call(*[make(3, 2) for make in inputs]),
        call(*[make(3) for make in inputs], shape=(5, 37)),
        call(*[make(2, dtype="float64") for make in inputs], shape=9, dtype="float64"),
        call(*[make(2, dtype="float64") for make in inputs], shape=9),
        call(*[make(2) for make in inputs], shape=9, dtype="float16"),
        call(*[ints(2, low=1) for _ in inputs], shape=9),
        call(*[make(2) for make in inputs], dtype="int32").fails("must be a float"),
        random=True,
    )

for name, valid, invalid, message in [
    ("gamma", {"alpha": 2, "beta": 0.5}, {"alpha": -1, "beta": 1}, "alpha and beta"),
    ("poisson", {"lam": 4}, {"lam": -1}, "lam is -1"),
    ("negative_binomial", {"k": 3, "p": 0.4}, {"k": 1, "p": 2}, "p is 2"),
    ("generalized_negative_binomial", {"mu": 2, "alpha": 0.3}, {"mu": -1, "alpha": 1}, "mu and alpha"),
]:
    record(
        f"_random_{name}",
        *[own(**valid, shape=(3, 37), dtype=dtype) for dtype in ["float16", "float32", "float64"]],
        own(dtype="float32").into(floats(4, 5)),
        call(**invalid, shape=3, dtype="float32").fails(message, deferred=True),
        random=True,
    )
    record(f"_random_{name}_like", own(floats(3, 37), **valid), random=True)
    record(
        f"_sample_{name}",
        own(*[probabilities(3, 2) for _ in valid]),
        own(*[probabilities(3) for _ in valid], shape=(2, 37), dtype="float64"),
        call(*[array([value]) for value in invalid.values()]).fails(message, deferred=True),
        differentiable=[],
        random=True,
    )

record(
    "_random_randint",
    own(low=-3, high=9, shape=(3, 37), dtype="int32"),
    own(low=0, high=9, dtype="int64").into(ints(5, dtype="int64")),
    call(low=2**53 + 1, high=2**53 + 2, shape=3, dtype="int64"),
    call(low=1, high=1, shape=3, dtype="int32").fails("less than high", deferred=True),
    call(low=0, high=2**40, shape=3, dtype="int32").fails("int32 cannot hold", deferred=True),
    call(low=0, high=2, shape=3, dtype="float32").fails("must be int32 or int64"),
    random=True,
)

record(
    "_sample_multinomial",
    own(array([0.2, 0.3, 0.5]), dtype="float32"),
    own(array([[0.2, 0.8], [0.5, 0.5]], "float64"), shape=(3, 4), get_prob=True, dtype="float64"),
    call(array([[0, 1, 0], [0, 0, 1]]), shape=5, get_prob=True, dtype="float32"),
    call(array([0.5, -0.5])).fails("a probability is -0.5", deferred=True),
    call(array([0, 0])).fails("add up to 0", deferred=True),
    call(floats(2, 0)).fails("nothing to choose from"),
    differentiable=[],
    random=True,
)

record(
    "_shuffle",
    own(floats(37)),
    own(ints(5, 2, 3)),
    call(floats(1, 4, dtype="float16")),
    differentiable=[],
    random=True,
)

record(
    "_sample_unique_zipfian",
    own(range_max=50, shape=(3, 20)),
    call(range_max=1, shape=(2, 1)),
    call(range_max=3, shape=(1, 4)).fails("range_max is 3"),
    call(range_max=3, shape=2).fails("must have 2 axes"),
    random=True,
)


def counts(*shape, dtype="float32"):
    return ints(*shape, low=0, high=6, dtype=dtype)


def negative(*shape, dtype="float32"):
    return floats(*shape, high=-0.5, dtype=dtype)


for name, samples, parameters in [
    ("uniform", probabilities, [negative, positive]),
    ("normal", floats, [floats, positive]),
    ("gamma", positive, [positive, positive]),
    ("exponential", positive, [positive]),
    ("poisson", counts, [positive]),
    ("negative_binomial", counts, [positive, probabilities]),
    ("generalized_negative_binomial", counts, [positive, positive]),
]:
    double = call(*[make(5, dtype="float64") for make in [samples, *parameters]])
    half = [make(3, dtype="float16") for make in parameters]
    record(
        f"_random_pdf_{name}",
        call(samples(3, 37), *[make(3) for make in parameters]),
        call(samples(2, 3, 4, 2), *[make(2, 3) for make in parameters], is_log=True),
        double.within(SINGLE, 2e-6) if name in ["normal", "gamma"] else double,
        call(samples(3, 4, dtype="float16"), *half).widened("the original rounds each step to float16"),
        call(samples(3, 4), *[make(4) for make in parameters]).fails("but must have"),
        call(samples(3), *[make(3, 1) for make in parameters]).fails("does not fit samples"),
        differentiable=[1, 2] if samples is counts else None,
    )

record(
    "_random_pdf_dirichlet",
    call(probabilities(2, 5, 3), positive(2, 3)),
    call(probabilities(2, 3, dtype="float64"), positive(2, 3, dtype="float64"), is_log=True).within(
        SINGLE, 2e-6
    ),
    call(probabilities(4), positive(4)),
    call(probabilities(2, 3), positive(2, 4)).fails("but must have"),
)
