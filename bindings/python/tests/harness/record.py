"""What a record declares: calls of one operator, and what each is compared with.

    record(
        "take",
        call(floats(4, 3), ints(2, low=0, high=4), axis=0),
        call(floats(4, 3), array([9]), mode="raise").fails("out of bounds", IndexError, deferred=True),
        differentiable=[0],
    )

A call is compared with the same call on the original, without oneDNN. Each method that departs from
that takes the reason first.
"""

from dataclasses import dataclass, field, replace
from typing import Callable, Optional

import mxnet as mx

from .inputs import Input

#: Every declared call of each operator.
RECORDS = {}


@dataclass(frozen=True)
class Failure:
    message: str
    kind: type
    deferred: bool


@dataclass(frozen=True, eq=False)
class Call:
    inputs: tuple
    params: dict = field(default_factory=dict)
    out: Optional[Input] = None
    failure: Optional[Failure] = None
    asks_for_numpy_shapes: bool = False
    skips_wrapper: bool = False

    # What it is compared with.
    reason: Optional[str] = None
    uses_onednn: bool = False
    is_widened: bool = False
    equivalent: Optional[Callable] = None
    numpy: Optional[Callable] = None
    numpy_gradients: Optional[Callable] = None
    has_original_gradients: bool = True
    tolerance: Optional[float] = None
    has_own_draws: bool = False

    # Filled in by `record`.
    operator: str = ""
    index: int = 0
    differentiable: tuple = ()
    is_random: bool = False
    is_modal: bool = False
    is_loss: bool = False
    is_eager_in_original: bool = False

    def into(self, out):
        """Passes `out=`, from which the operator learns its shape or dtype."""
        return replace(self, out=out)

    def in_numpy_shapes(self):
        """Runs under `mx.np_shape`, as calls with empty or scalar inputs always do."""
        return replace(self, asks_for_numpy_shapes=True)

    def by_position(self):
        """Hands its inputs straight to the library, when the generated wrapper would misname them."""
        return replace(self, skips_wrapper=True)

    def fails(self, message, kind=mx.MXNetError, deferred=False):
        """Is refused with `message` in the error: by the call, or if `deferred` by a wait."""
        return replace(self, failure=Failure(message, kind, deferred))

    def with_onednn(self, reason):
        """Is compared with the original on oneDNN."""
        return replace(self, reason=reason, uses_onednn=True)

    def widened(self, reason):
        """Is compared with the original in a wider float, rounded to the first input's dtype."""
        return replace(self, reason=reason, is_widened=True)

    def like(self, reason, function):
        """Is compared with `function(*ndarrays, **params)` on the original."""
        return replace(self, reason=reason, equivalent=function)

    def like_numpy(self, reason, function, gradients=None):
        """Is compared with `function(*arrays)`, dtype included.

        Gradients are compared with `gradients(*heads, *arrays)`, or else with finite differences.
        """
        changes = {"numpy": function, "numpy_gradients": gradients, "has_original_gradients": False}
        return replace(self, reason=reason, **changes)

    def gradients_like_numpy(self, reason, gradients):
        """Has its gradients compared with `gradients(*heads, *arrays)`."""
        return replace(self, reason=reason, numpy_gradients=gradients, has_original_gradients=False)

    def gradients_by_differences(self, reason):
        """Has its gradients compared with finite differences alone."""
        return replace(self, reason=reason, has_original_gradients=False)

    def within(self, reason, tolerance):
        """Agrees with the original to this relative error, and not to its dtype's usual one."""
        return replace(self, reason=reason, tolerance=tolerance)

    def with_own_draws(self, reason):
        """Has only its outputs' shapes and dtypes compared. Another test checks their distribution."""
        return replace(self, reason=reason, has_own_draws=True)

    def arrays(self):
        return [spec.draw(position) for position, spec in enumerate(self.inputs)]

    @property
    def needs_numpy_shapes(self):
        """Otherwise a length of zero, or no axes, means that the shape is unknown."""
        return self.asks_for_numpy_shapes or any(0 in spec.shape or spec.shape == () for spec in self.inputs)

    @property
    def is_smooth(self):
        """Whether the call can be repeated in float64 on slightly different inputs."""
        fixes_dtype = self.out is not None or any("dtype" in name for name in self.params)
        inputs = [self.inputs[position] for position in self.differentiable]
        is_generic = bool(inputs) and all(x.is_generic and 0 not in x.shape for x in inputs)
        return is_generic and not fixes_dtype and not self.is_loss

    def __str__(self):
        params = [f"{name}={value}".replace(" ", "") for name, value in self.params.items()]
        return f"{self.operator}#{self.index}({' '.join([*map(str, self.inputs), *params])})"

    def __reduce__(self):
        # Lambdas cannot be pickled, but the other process can read the same records.
        return _declared_call, (self.operator, self.index)


def _declared_call(operator, index):
    from records import RECORDS

    return RECORDS[operator][index]


def call(*inputs, **params):
    """A call with these inputs and parameters."""
    return Call(inputs, params)


def np_call(*inputs, **params):
    """A call of an `mx.np` operator, with NumPy's shapes. Its wrapper would refuse classic arrays."""
    return call(*inputs, **params).in_numpy_shapes().by_position()


def record(operator, *calls, differentiable=None, random=False, modal=False, loss=False, eager=False):
    """Declares the calls that test `operator`.

    `differentiable` lists the inputs that have gradients, of those that are floats; by default all have.
    A `random` operator is seeded before each call. A `modal` one behaves differently in training.
    A `loss` ignores its head gradient, so it has no second derivative to check.
    An `eager` one cannot be made into a symbol by the original.
    """
    assert operator not in RECORDS, f"{operator} has two records"
    assert any(call.failure is None for call in calls), f"{operator} has no valid call"

    def completed(index, call):
        positions = [
            position
            for position, spec in enumerate(call.inputs)
            if spec.dtype.kind == "f" and (differentiable is None or position in differentiable)
        ]
        traits = {"is_random": random, "is_modal": modal, "is_loss": loss, "is_eager_in_original": eager}
        with_gradients = () if call.out else tuple(positions)
        return replace(call, operator=operator, index=index, differentiable=with_gradients, **traits)

    RECORDS[operator] = [completed(index, call) for index, call in enumerate(calls)]
