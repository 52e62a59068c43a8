"""Every operator's record, on the GPU and on the CPU."""

import re

import mxnet as mx
import pytest

from harness.comparing import assert_same
from harness.running import as_graph, as_list, eagerly, ndarray, observe
from harness.sampling import mostly_slow
from records import CALLS
from standin import GPU

#: One call in so many is in the quick part.
QUICK = 40
#: The two back ends have different mathematical libraries, and add in different orders.
TOLERANCES = {"float32": 3e-5, "float64": 1e-11}


def for_each(calls):
    return pytest.mark.parametrize("call", mostly_slow(calls, QUICK))


def run_on_gpu(call, inputs):
    # Without an array, an eager call is on the CPU.
    outputs = as_list((eagerly if inputs or call.out else as_graph)(call, inputs))
    assert all(output.context == GPU for output in outputs)
    return outputs


@for_each(call for call in CALLS if call.failure is None)
def test_values_and_gradients(call):
    grad_req = "write" if call.differentiable else None
    for training in [False, True] if call.is_modal else [bool(grad_req)]:
        expected = observe(call, call.arrays(), training=training, grad_req=grad_req)
        with GPU:
            observed = observe(call, call.arrays(), training=training, grad_req=grad_req, run=run_on_gpu)
        assert observed.keys() == expected.keys()
        for label, wanted in expected.items():
            if call.is_random and not label.startswith("input"):
                assert (observed[label].shape, observed[label].dtype) == (wanted.shape, wanted.dtype)
            else:
                tolerance = max(call.tolerance or 0, TOLERANCES.get(wanted.dtype.name, 0))
                assert_same({label: observed[label]}, {label: wanted}, tolerance)


@for_each(call for call in CALLS if call.failure is not None and call.failure.deferred and call.inputs)
def test_bad_data_is_a_deferred_error(call):
    with mx.np_shape(call.needs_numpy_shapes), GPU:
        output, *_ = as_list(eagerly(call, [ndarray(array) for array in call.arrays()]))
        with pytest.raises(call.failure.kind, match=re.escape(call.failure.message)):
            output.wait_to_read()
