"""Arrays made from parameters: constant or regular."""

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
    call(start=1.3, stop=9, step=1.7, dtype="int32"),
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
