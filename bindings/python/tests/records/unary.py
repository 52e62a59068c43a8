"""Functions of each element."""

import numpy as np

from harness import array, call, floats, ints, record

HALVES = array([-2.5, -1.5, -0.5, -0.25, 0, 0.25, 0.5, 1.5, 2.5, 8388609])
SPECIAL = array([-np.inf, -100, -1, -0.0, 0, 1, 100, np.inf, np.nan])


def unary(operator, *more, low=-2.0, high=2.0, has_pi=False, loss=False):
    def inputs(*shape, dtype="float32"):
        return floats(*shape, low=low, high=high, dtype=dtype)

    double = call(inputs(2, 1, 3, dtype="float64"))
    record(
        operator,
        call(inputs(3, 37)),
        double.within("the original's pi has single precision", 1e-7) if has_pi else double,
        call(inputs(19, dtype="float16")),
        call(inputs()),
        call(inputs(0, 3)),
        call(inputs(1)),
        *more,
        loss=loss,
    )


for name in ["_copy", "BlockGrad", "zeros_like", "ones_like", "negative", "square"]:
    unary(name, call(ints(7)), call(ints(7, dtype="int64")), call(ints(7, low=0, high=200, dtype="uint8")))

for name in ["abs", "sign", "logical_not", "relu"]:
    unary(name, call(HALVES), call(SPECIAL), call(ints(11)), call(ints(11, dtype="int8")))

for name in ["floor", "ceil", "trunc", "fix", "round", "rint"]:
    unary(name, call(HALVES), call(ints(7)), low=-9, high=9)

for name in ["sigmoid", "tanh", "arctan"]:
    unary(name, call(SPECIAL), low=-3, high=3)

for name in ["sin", "cos", "arcsinh", "softsign"]:
    unary(name, low=-10, high=10)

for name in ["exp", "expm1", "sinh", "cosh"]:
    unary(name, call(floats(40, low=-40, high=40, dtype="float64")), call(array([-1e-6, 0, 1e-6])))

for name in ["sqrt", "log", "log2", "log10"]:
    unary(name, call(array([-1, 0, 1e-30, 1e30, np.inf])), low=0.1, high=9)

for name in ["rsqrt", "reciprocal"]:
    unary(name, low=0.1, high=9)

for name in ["cbrt", "rcbrt"]:
    unary(name, call(floats(9, low=-9, high=-0.1)), low=0.1, high=9)

for name in ["arcsin", "arccos", "arctanh"]:
    unary(name, low=-0.9, high=0.9)

for name in ["degrees", "radians"]:
    unary(name, low=-400, high=400, has_pi=True)

unary("erf", call(SPECIAL), has_pi=True)
unary("erfinv", low=-0.95, high=0.95, has_pi=True)
unary("make_loss", loss=True)
unary("tan", low=-1.3, high=1.3)
unary("arccosh", low=1.1, high=9)
unary("log1p", call(array([-1e-6, 0, 1e-6])), low=-0.9, high=9)

for name, high in [("gamma", 6), ("gammaln", 30)]:
    record(
        name,
        call(floats(3, 37, low=0.2, high=high)),
        call(floats(9, low=-0.9, high=-0.1)),
        call(floats(19, low=0.2, high=high, dtype="float16")),
        call(floats(5, low=0.2, high=high, dtype="float64")).gradients_by_differences(
            "the original's digamma has single precision"
        ),
    )

record(
    "clip",
    call(floats(3, 37), a_min=-1, a_max=0.5),
    call(floats(9, dtype="float64"), a_min=0, a_max=6),
    call(floats(9, dtype="float16"), a_min=-0.5, a_max=0.5),
    call(array([-1, 0, 3, 6, 7]), a_min=0, a_max=6),
    call(ints(11), a_min=-2, a_max=3),
    call(ints(11, low=0, high=256, dtype="uint8"), a_min=-1, a_max=300),
    call(floats(0, 2), a_min=0, a_max=1),
    call(floats(3), a_min=0).fails("a_max"),
    call(floats(3), a_min="low", a_max=1).fails("a_min"),
    call(floats(3), a_min=0, a_max=1, a_mid=2).fails("a_mid"),
)
