"""Arrays made from parameters: constant, regular or random."""

from harness import call, floats, ints, record

for name in ["_zeros", "_ones"]:
    record(
        name,
        call(shape=(3, 37), dtype="float32"),
        call(shape=5, dtype="int8", ctx="cpu(0)"),
        call(shape=(2, 1, 2), dtype="float16"),
        call(dtype="float32").into(floats(2, 3)),
        call(shape=(2, -3), dtype="float32").fails("-3"),
        call(shape=(2, 3), dtype="float32").into(floats(3, 2)).fails("but must have"),
    )

record(
    "_full",
    call(shape=(3, 37), value=0.1, dtype="float32"),
    call(shape=4, value=0.1, dtype="float64"),
    call(shape=4, value=float("-inf"), dtype="float16"),
    call(shape=4, value=-7, dtype="int32"),
    call(shape=4, dtype="float32").fails("value"),
)

record(
    "_set_value",
    call(src=1.5).into(floats(3, 37)),
    call(src=-2).into(ints(4)),
    call(src=0.25).into(floats(4, dtype="float16")),
)

record(
    "_arange",
    call(start=5, dtype="float32"),
    call(start=1, stop=4, step=0.25, dtype="float64"),
    call(start=0, stop=1, step=0.1, dtype="float32"),
    call(start=9, stop=-3, step=-4, dtype="int32"),
    call(start=2, stop=5, repeat=3, dtype="int64"),
    call(start=0, stop=5, step=0, dtype="float32").fails("step must not be zero"),
    call(start=5, stop=0, dtype="float32").fails("never lead from 5 to 0"),
    call(start=5, repeat=0, dtype="float32").fails("repeat must be positive"),
)

record(
    "_eye",
    call(N=4, dtype="float32"),
    call(N=3, M=5, k=1, dtype="float64"),
    call(N=5, M=2, k=-2, dtype="int32"),
    call(N=2, k=7, dtype="float32"),
    call(N=-1, dtype="float32").fails("N"),
)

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
