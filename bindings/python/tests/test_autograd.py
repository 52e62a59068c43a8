"""The tape. Each scenario also runs on the original, which must agree."""

import mxnet as mx
import numpy as np
import pytest
from mxnet import autograd


def variable(*values, grad_req="write"):
    array = mx.nd.array(values)
    array.attach_grad(grad_req)
    return array


def lists(*arrays):
    return [array.asnumpy().tolist() for array in arrays]


def shared_values():
    x = variable(1, 2)
    with autograd.record():
        square = x * x
        y = square * x + square + x
    y.backward(mx.nd.array([1, 10]))
    return lists(x.grad)


def each_request():
    written, added, unused = variable(1, 2), variable(3, 4, grad_req="add"), variable(5, 6)
    ignored = variable(7, 8, grad_req="null")
    for _ in range(2):
        with autograd.record():
            y = written * added * added * ignored
        y.backward()
    return lists(written.grad, added.grad, unused.grad), [v._fresh_grad for v in (written, added, unused)]


def views():
    x = variable([1, 2], [3, 4], [5, 6])
    with autograd.record():
        y = x[1:].reshape(4)[1:] * x[0][1]
    y.backward()
    return lists(x.grad)


def several_heads():
    x = variable(1, 2, 3, 4)
    with autograd.record():
        left, _ = mx.nd.split(x * 2, 2, axis=0)
        heads = [left, x * x]
    autograd.backward(heads, [mx.nd.array([10, 20]), None])
    return lists(x.grad)


def blocked_paths():
    x = variable(1, 2)
    with autograd.record():
        with autograd.pause():
            paused = x * 3
        y = x * paused + (x * x).detach() + mx.nd.stop_gradient(x * 5) + (x > 1)
    y.backward()
    return lists(x.grad)


def retained_graph():
    x = variable(1, 2, grad_req="add")
    with autograd.record():
        y = x * x
    y.backward(retain_graph=True)
    y.backward()
    return lists(x.grad)


def later_writes_change_gradients():
    x, factor = variable(1, 2), mx.nd.array([3, 4])
    with autograd.record():
        y = x * factor
    factor[:] = 9
    y.backward()
    return lists(x.grad)


def grad_leaves_variables_alone():
    x, w = variable(1, 2), variable(3, 4)
    with autograd.record():
        y = x * x * w
    return lists(*autograd.grad(y, [x]), x.grad, w.grad), x._fresh_grad


def third_derivative():
    x = variable(1, 2)
    with autograd.record():
        y = mx.nd.square(mx.nd.square(x))
        for _ in range(2):
            y = autograd.grad(y, [x], create_graph=True)[0]
    y.backward()
    return lists(y, x.grad)


def statistics_move_during_backward():
    x, mean, var = variable([1], [3]), mx.nd.zeros(1), mx.nd.ones(1)
    with autograd.record():
        y = mx.nd.BatchNorm(x, mx.nd.ones(1), mx.nd.zeros(1), mean, var, momentum=0.5)
    before = lists(mean)
    y.backward()
    mx.nd.waitall()
    return before, lists(mean)


def tape_as_symbol():
    x, constant = variable(1, 2), mx.nd.ones(2)
    with autograd.record():
        y = mx.nd.exp(x * constant + constant) * 2
    symbol = autograd.get_symbol(y)
    return len(symbol.list_arguments()), lists(mx.nd.CachedOp(symbol)(-constant, constant))


def constants_stay_off_the_tape():
    x, total = variable(1, 2), mx.nd.zeros(1)
    for _ in range(2):
        with autograd.record():
            mask = mx.nd.zeros(2)
            mask[1] = 1
            mask *= 3
            loss = (x * mask).sum()
            total += loss.detach()
        loss.backward()
    return lists(total, x.grad)


def a_gradient_array_is_read_before_it_is_written():
    x = variable(1)
    x.grad[:] = 5
    with autograd.record():
        y = x * x.grad + x * 2
    y.backward()
    first = lists(x.grad)
    with autograd.record():
        heads = [x * 2, x * 3]
    autograd.backward(heads, [x.grad, x.grad])
    return first, lists(x.grad)


def a_vector_weighs_a_column():
    x = variable([1], [2])
    with autograd.record():
        y = mx.nd.FullyConnected(x, mx.nd.ones((1, 1)), num_hidden=1, no_bias=True)
    y.backward(mx.nd.array([3, 4]))
    return lists(x.grad)


SCENARIOS = {
    constants_stay_off_the_tape: [[12], [0, 3]],
    a_gradient_array_is_read_before_it_is_written: ([[7]], [[35]]),
    a_vector_weighs_a_column: [[[3], [4]]],
    shared_values: [[6, 170]],
    each_request: ([[63, 128], [84, 256], [0, 0]], [1, 1, 0]),
    views: [[[0, 15], [0, 2], [2, 2]]],
    several_heads: [[22, 44, 6, 8]],
    blocked_paths: [[3, 6]],
    retained_graph: [[4, 8]],
    later_writes_change_gradients: [[9, 9]],
    grad_leaves_variables_alone: ([[6, 16], [0, 0], [0, 0]], 0),
    third_derivative: [[12, 48], [24, 48]],
    statistics_move_during_backward: ([[0]], [[1]]),
    tape_as_symbol: (2, [[2, 2]]),
}


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.__name__)
def test_scenario(scenario, original):
    assert scenario() == SCENARIOS[scenario] == original(scenario)


def test_a_linear_function_has_a_second_derivative_of_zero():
    x = variable(1, 2)
    with autograd.record():
        first = autograd.grad(x * 3, [x], create_graph=True)[0]
        second = autograd.grad(first, [x])[0]
    assert lists(first, second) == [[3, 3], [0, 0]]


def test_a_second_derivative_sees_the_same_dropout_mask():
    x = variable(*[1] * 64)
    with autograd.record():
        y = mx.nd.Dropout(x * x, p=0.5)
        first = autograd.grad(y, [x], create_graph=True)[0]
    first.backward()
    assert 0 < np.count_nonzero(y.asnumpy()) < 64
    assert lists(first, x.grad) == lists(2 * y, 2 * y)


def test_a_product_into_an_alias_of_its_factor_keeps_what_its_gradient_needs():
    x, factor = variable(1, 2), mx.nd.array([3, 4])
    with autograd.record():
        product = mx.nd.elemwise_mul(factor, x, out=factor.detach())
    product.backward()
    assert lists(factor, x.grad) == [[3, 8], [3, 4]]


def test_a_loss_head_ignores_a_gradient_of_any_shape():
    x = variable(1, 2)
    with autograd.record():
        loss = mx.nd.make_loss(x * x)
    loss.backward(mx.nd.ones(7))
    assert lists(x.grad) == [[2, 4]]


def test_misuse_is_explained_and_changes_no_gradient():
    x, unrelated = variable(1, 2), variable(3)
    with autograd.record():
        shared = x * x
        first, second = shared * 2, shared * 3
        for target in (x, shared, mx.nd.ones(2)):
            with pytest.raises(mx.MXNetError, match="already in a computational graph"):
                target += x
    with pytest.raises(mx.MXNetError, match="do not depend on it"):
        autograd.grad(first, [unrelated])
    with pytest.raises(mx.MXNetError, match=r"\(2,\) is an array of float32 \(1,\)"):
        first.backward(mx.nd.ones(1))
    first.backward()
    for off_the_tape in (first, second, x + 1):
        with pytest.raises(mx.MXNetError, match="retain_graph"):
            off_the_tape.backward()
    assert lists(x.grad) == [[4, 8]]


def test_lrn_has_a_finite_gradient_beside_a_square_that_overflows():
    x = variable(1e20, 1, 1, 1)
    with autograd.record():
        y = mx.nd.LRN(x.reshape(1, 4, 1, 1), nsize=3)
    y.backward()
    np.testing.assert_allclose(x.grad.asnumpy(), [0, 0, 2**-0.75, 2**-0.75], atol=2e-4)
