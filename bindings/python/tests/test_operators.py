"""Every check that an operator's record drives."""

import re
from functools import cache, partial

import mxnet as mx
import pytest

from harness.comparing import assert_same
from harness.derivatives import curvatures, gradients_by_differences
from harness.inference import infer_dtypes, infer_shapes, listings
from harness.reference import observe_reference
from harness.running import STALE, as_graph, as_list, eagerly, ndarray, observe, only
from harness.sampling import mostly_slow
from libraries import OURS, Process, instruction_sets
from records import CALLS

VALID = [call for call in CALLS if call.failure is None]
INVALID = [call for call in CALLS if call.failure is not None]
DIFFERENTIABLE = [call for call in VALID if call.differentiable]
SYMBOLIC = [call for call in VALID if call.out is None]
SYMBOLIC_IN_BOTH = [call for call in SYMBOLIC if not (call.is_eager_in_original or call.equivalent)]

#: Central differences in float64 keep about half of the digits.
DIFFERENCES_TOLERANCE = 2e-6


def for_each(calls):
    return pytest.mark.parametrize("call", calls, ids=str)


def for_each_in_long_runs(calls):
    """For a check that depends more on the operator than on the call."""
    return pytest.mark.parametrize("call", mostly_slow(calls, quick_one_in=2))


def modes(call, usually):
    return [False, True] if call.is_modal else [usually]


def for_each_mode(calls, usually):
    cases = [
        pytest.param(call, training, id=f"{call}-{'training' if training else 'inference'}")
        for call in calls
        for training in modes(call, usually)
    ]
    return pytest.mark.parametrize(("call", "training"), cases)


def grad_req_for(call):
    return "write" if call.differentiable else None


@pytest.fixture(scope="module")
def reference(original, original_without_onednn):
    """Gives what a call should leave behind."""

    @cache
    def expected(call, training, grad_req):
        process = original if call.uses_onednn else original_without_onednn
        observed = process(observe_reference, call, training, grad_req)
        if grad_req and not only("gradient", observed):
            observed |= gradients_by_differences(call, training)
        return observed

    return expected


def assert_follows_reference(observed, reference, call, training, grad_req):
    by_differences = grad_req and not (call.has_original_gradients or call.numpy_gradients)
    tolerance = max(call.tolerance or 0, DIFFERENCES_TOLERANCE if by_differences else 0)
    compared = [observed, reference(call, training, grad_req)]
    if call.has_own_draws:
        compared = [x | {label: 0 * y for label, y in only("output", x).items()} for x in compared]
    assert_same(*compared, tolerance)


@for_each_mode(VALID, usually=False)
def test_values_and_states(call, training, reference):
    observed = observe(call, call.arrays(), training=training)
    assert_follows_reference(observed, reference, call, training, None)


@for_each_mode(DIFFERENTIABLE, usually=True)
def test_gradients(call, training, reference):
    observed = observe(call, call.arrays(), training=training, grad_req="write")
    assert_follows_reference(observed, reference, call, training, "write")


@for_each(DIFFERENTIABLE)
def test_gradients_accumulate(call):
    written, added = (observe(call, call.arrays(), training=True, grad_req=req) for req in ["write", "add"])
    sums = {label: (x + STALE).astype(x.dtype) for label, x in only("gradient", written).items()}
    assert_same(added, written | sums)


@for_each_mode([call for call in VALID if call.is_smooth], usually=True)
def test_second_derivatives(call, training):
    assert_same(*curvatures(call, training), DIFFERENCES_TOLERANCE)


@for_each_mode(SYMBOLIC, usually=False)
def test_graph_follows_eager(call, training):
    for grad_req in dict.fromkeys([None, grad_req_for(call)]):
        run = partial(observe, call, call.arrays(), training=training, grad_req=grad_req)
        assert_same(run(run=as_graph), run())


@for_each_in_long_runs(SYMBOLIC)
def test_out_receives_the_result(call):
    """Also when it is one of the inputs."""
    arrays = call.arrays()
    plain = observe(call, arrays, training=True)
    outputs = list(only("output", plain).values())

    def into(alias, call, inputs):
        out = [mx.nd.full(output.shape, STALE, dtype=output.dtype) for output in outputs]
        if alias is not None:
            out[0] = inputs[alias]
        eagerly(call, inputs, out)
        return out

    with mx.np_shape(call.needs_numpy_shapes or any(output.size == 0 for output in outputs)):
        assert_same(observe(call, arrays, training=True, run=partial(into, None)), plain)
    for position, array in enumerate(arrays):
        label = f"input {position}"
        is_state = plain[label].tobytes() != array.tobytes()
        if (array.shape, array.dtype) == (outputs[0].shape, outputs[0].dtype) and not is_state:
            aliased = observe(call, arrays, training=True, run=partial(into, position))
            assert_same(aliased, plain | {label: outputs[0]})


def if_accepted(process, function, *args):
    """Where the original refuses a question, it sets no standard."""
    try:
        return process(function, *args)
    except mx.MXNetError:
        return {}


@for_each_in_long_runs(SYMBOLIC_IN_BOTH)
def test_symbol_names(call, original_without_onednn):
    assert listings(call) == original_without_onednn(listings, call)
    if created := if_accepted(original_without_onednn, listings, call, 1):
        assert listings(call, 1) == created


def facts_of(call, attribute):
    return {label: getattr(array, attribute) for label, array in observe(call, call.arrays()).items()}


@for_each(SYMBOLIC)
def test_inference_from_all_inputs(call):
    for infer, attribute in [(infer_shapes, "shape"), (infer_dtypes, "dtype")]:
        truth = facts_of(call, attribute)
        assert infer(call, only("input", truth)) == truth


def partial_knowledge(truth):
    """The data alone, and everything but the data."""
    others = {label: fact for label, fact in only("input", truth).items() if label != "input 0"}
    return [{"input 0": truth["input 0"]}, others | {"output 0": truth["output 0"]}]


def by_axis(shapes):
    facts = {}
    for label, shape in shapes.items():
        if shape is not None:
            facts[label, "rank"] = len(shape)
            facts |= {(label, axis): length for axis, length in enumerate(shape)}
    return facts


def assert_infers_as_much(ours, theirs, truth, given):
    """We know whatever the original rightly knows, and guess only what it guesses."""
    for key, fact in truth.items():
        original = theirs.get(key)
        allowed = [fact] if original is not None and original == fact else [fact, original, None]
        assert any(str(ours.get(key)) == str(one) for one in allowed), (
            f"{key} from {given}: {ours}, not {theirs}"
        )


@for_each_in_long_runs(
    [call for call in SYMBOLIC_IN_BOTH if call.inputs and not (call.numpy or call.needs_numpy_shapes)]
)
def test_partial_inference(call, original_without_onednn):
    shapes, dtypes = facts_of(call, "shape"), facts_of(call, "dtype")
    unknown_batch = {"input 0": (None, *shapes["input 0"][1:])}
    for given in [*partial_knowledge(shapes), unknown_batch]:
        theirs = if_accepted(original_without_onednn, infer_shapes, call, given)
        assert_infers_as_much(by_axis(infer_shapes(call, given)), by_axis(theirs), by_axis(shapes), given)
    for given in partial_knowledge(dtypes):
        theirs = if_accepted(original_without_onednn, infer_dtypes, call, given)
        assert_infers_as_much(infer_dtypes(call, given), theirs, dtypes, given)


@for_each(INVALID)
def test_invalid_call_is_refused(call):
    refusal = pytest.raises(call.failure.kind, match=re.escape(call.failure.message))
    with mx.np_shape(call.needs_numpy_shapes):
        inputs = [ndarray(array) for array in call.arrays()]
        if call.failure.deferred:
            output, *_ = as_list(eagerly(call, inputs))
            with refusal:
                output.wait_to_read()
        else:
            with refusal:
                eagerly(call, inputs)


@pytest.mark.parametrize("instruction_set", instruction_sets()[1:])
def test_lower_instruction_sets(instruction_set, reference):
    with Process(OURS, MXNET_CPU_ISA=instruction_set) as ours:
        for call in VALID:
            grad_req = grad_req_for(call)
            for training in modes(call, usually=bool(grad_req)):
                observed = ours(observe, call, call.arrays(), training=training, grad_req=grad_req)
                try:
                    assert_follows_reference(observed, reference, call, training, grad_req)
                except AssertionError as error:
                    raise AssertionError(f"{call} differs") from error


def gradients_of_an_integer_remainder():
    leaves = [mx.nd.array([7, 9]), mx.nd.array([2, 4])]
    for leaf in leaves:
        leaf.attach_grad()
    with mx.autograd.record():
        remainder = leaves[0].astype("int32") % leaves[1].astype("int32")
    remainder.backward()
    return [leaf.grad.asnumpy().tolist() for leaf in leaves]


def test_an_integer_remainder_has_no_gradient(original):
    """Records differentiate floats alone."""
    assert gradients_of_an_integer_remainder() == original(gradients_of_an_integer_remainder)
