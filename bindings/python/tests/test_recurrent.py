"""What the fused RNN's record cannot check: its random numbers, NaN, and shapes that Gluon defers."""

import mxnet as mx
import numpy as np
import pytest


def test_dropout_between_layers_scales_what_it_keeps():
    # Two layers that pass their input on.
    parameters = mx.nd.array([1, 0, 1, 0, 0, 0, 0, 0])
    data, state = mx.nd.ones((20, 500, 1)), mx.nd.zeros((2, 500, 1))
    data.attach_grad()
    mx.random.seed(1)
    with mx.autograd.record():
        output = mx.nd.RNN(data, parameters, state, mode="rnn_relu", state_size=1, num_layers=2, p=0.75)
    output.backward()
    values = output.asnumpy()
    assert set(np.unique(values)) == {0, 4}
    assert (values == 0).mean() == pytest.approx(0.75, abs=0.02)
    np.testing.assert_array_equal(data.grad.asnumpy(), values)


@pytest.mark.parametrize(("clips_nan", "expected"), [(True, -0.5), (False, np.nan)])
def test_clipping_can_replace_nan(clips_nan, expected):
    zero = mx.nd.zeros((1, 1, 1))
    sizes = {"mode": "lstm", "state_size": 1, "num_layers": 1, "state_outputs": True}
    clip = {"lstm_state_clip_min": -0.5, "lstm_state_clip_max": 0.5, "lstm_state_clip_nan": clips_nan}
    *_, memory = mx.nd.RNN(zero, mx.nd.ones(16), zero, zero * np.nan, **sizes, **clip)
    np.testing.assert_array_equal(memory.asscalar(), expected)


def test_padding_reaches_neither_output_nor_gradient():
    parameters, state = mx.nd.ones(2 * 3 * 4) / 4, mx.nd.zeros((2, 1, 1))
    parameters.attach_grad()

    def run(padding):
        data = mx.nd.array([1, 2, padding]).reshape(3, 1, 1)
        sizes = {"mode": "gru", "state_size": 1, "num_layers": 1, "bidirectional": True}
        with mx.autograd.record():
            lengths = {"sequence_length": mx.nd.array([2]), "use_sequence_length": True}
            output = mx.nd.RNN(data, parameters, state, **sizes, **lengths)
        output.backward()
        return output.asnumpy(), parameters.grad.asnumpy()

    np.testing.assert_equal(run(np.nan), run(0))


def test_no_steps_leave_the_state():
    with mx.np_shape():
        state = mx.nd.array([[[3]]])
        sizes = {"mode": "rnn_tanh", "state_size": 1, "num_layers": 1, "state_outputs": True}
        output, last = mx.nd.RNN(mx.nd.zeros((0, 1, 2)), mx.nd.ones(5), state, **sizes)
        assert (output.shape, last.asscalar()) == ((0, 1, 1), 3)


def test_gluon_learns_the_input_width_through_the_parameter_vector():
    net = mx.gluon.nn.HybridSequential()
    net.add(mx.gluon.rnn.LSTM(3, num_layers=2, bidirectional=True))
    net.initialize()
    net.hybridize()
    assert net(mx.nd.ones((4, 2, 7))).shape == (4, 2, 6)
    assert net[0].l0_i2h_weight.shape == net[0].r0_i2h_weight.shape == (12, 7)
