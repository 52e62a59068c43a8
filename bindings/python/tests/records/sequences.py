"""Padded sequences, attention, and the fused recurrent network."""

import mxnet as mx
import numpy as np

from harness import array, call, floats, ints, record

FLOAT32_ONLY = "the original has float32 alone"


def padded(operator, *more, **params):
    record(
        operator,
        call(floats(4, 3, 5), array([4, 1, 2]), use_sequence_length=True, **params),
        call(floats(4, 3, dtype="float16"), array([2, 4, 3], "int32"), use_sequence_length=True),
        call(ints(3, 2, 2, 2, dtype="int64"), array([1, 3], "int64"), use_sequence_length=True),
        call(floats(4, 3), array([1, 2]), use_sequence_length=True).fails("input 'sequence_length' has"),
        call(floats(4)).fails("at least 2 axes"),
        call(floats(4, 3, 2), axis=2).fails("must be 0 or 1"),
        *more,
        differentiable=[0],
    )


WHOLE = call(floats(4, 3, 5))
BATCH_FIRST = call(floats(2, 4, 3), array([3, 1]), use_sequence_length=True, axis=1)
TOO_LONG = call(floats(2, 1), array([3]), use_sequence_length=True).fails("sequence_length", deferred=True)


def reversed_batch_first(x, lengths, **_):
    return mx.nd.SequenceReverse(x.swapaxes(0, 1), lengths, use_sequence_length=True).swapaxes(0, 1)


padded(
    "SequenceMask", WHOLE, BATCH_FIRST, call(floats(2, 2), array([0, 9]), use_sequence_length=True), value=-7
)
padded(
    "SequenceLast",
    WHOLE.gradients_by_differences("the original crashes"),
    BATCH_FIRST,
    TOO_LONG,
    call(floats(0, 2)).fails("no time steps"),
)
padded(
    "SequenceReverse",
    WHOLE,
    BATCH_FIRST.like("the original has axis 0 alone", reversed_batch_first),
    TOO_LONG,
)


def attention(operator, *shapes):
    record(
        f"_contrib_interleaved_matmul_{operator}",
        call(*(floats(*shape) for shape in shapes), heads=2),
        call(*(floats(*shape, dtype="float16") for shape in shapes), heads=2).widened(FLOAT32_ONLY),
        call(*(floats(*shape) for shape in shapes), heads=5).fails("5 heads"),
        call(*(floats(*shape) for shape in shapes), heads=0).fails("heads must be positive"),
    )


attention("selfatt_qk", (5, 3, 24))
attention("selfatt_valatt", (5, 3, 24), (6, 5, 5))
attention("encdec_qk", (4, 3, 8), (5, 3, 16))
attention("encdec_valatt", (5, 3, 16), (6, 4, 5))

GATES = {"rnn_relu": 1, "rnn_tanh": 1, "gru": 3, "lstm": 4}
STEPS, BATCH, FEATURES, WIDTH = 4, 3, 5, 3


def weight_shapes(mode, num_layers, bidirectional=False, projection_size=None, **_):
    """For each layer and direction the shapes of its matrices; and then those of all biases."""
    directions, rows, output = 1 + bidirectional, GATES[mode] * WIDTH, projection_size or WIDTH
    inputs = [FEATURES] * directions + [directions * output] * (num_layers - 1) * directions
    projection = [(output, WIDTH)] if projection_size else []
    return [[(rows, size), (rows, output), *projection] for size in inputs], [(rows,)] * 2 * len(inputs)


def rnn(mode, num_layers=1, lengths=None, dtype="float32", **params):
    params |= {"mode": mode, "num_layers": num_layers, "state_size": WIDTH}
    matrices, biases = weight_shapes(**params)
    count = sum(np.prod(shape) for shapes in [*matrices, biases] for shape in shapes)
    widths = [params.get("projection_size", WIDTH), WIDTH][: 2 if mode == "lstm" else 1]
    inputs = [floats(STEPS, BATCH, FEATURES, dtype=dtype), floats(count, low=-0.6, high=0.6, dtype=dtype)]
    inputs += [floats(len(matrices), BATCH, width, dtype=dtype) for width in widths]
    if lengths:
        return call(*inputs, array(lengths, "int32"), use_sequence_length=True, **params).by_position()
    return call(*inputs, **params)


def step(drive, recalled, hidden, memory, mode, lstm_state_clip_min=None, lstm_state_clip_max=None, **_):
    if mode == "gru":
        drive, recalled = drive.split(3), recalled.split(3)
        reset, update = ((drive[gate] + recalled[gate]).sigmoid() for gate in range(2))
        return (1 - update) * (drive[2] + reset * recalled[2]).tanh() + update * hidden, memory
    if mode != "lstm":
        return mx.nd.Activation(drive + recalled, act_type=mode.removeprefix("rnn_")), memory
    write, forget, new, read = (drive + recalled).split(4)
    memory = forget.sigmoid() * memory + write.sigmoid() * new.tanh()
    if lstm_state_clip_min is not None:
        memory = memory.clip(lstm_state_clip_min, lstm_state_clip_max)
    return read.sigmoid() * memory.tanh(), memory


def unrolled(x, vector, *states, use_sequence_length=False, state_outputs=False, p=0, **params):
    """The network, from plain operators. It can drop all outputs of a layer, or none."""
    lengths = states[-1].astype(x.dtype) if use_sequence_length else mx.nd.full(BATCH, STEPS, dtype=x.dtype)
    states, position, finals = states[: 2 if params["mode"] == "lstm" else 1], 0, []

    def take(shape):
        nonlocal position
        position += int(np.prod(shape))
        return vector[position - int(np.prod(shape)) : position].reshape(shape)

    matrices, biases = weight_shapes(**params)
    matrices, biases = [list(map(take, shapes)) for shapes in matrices], list(map(take, biases))

    def run(x, number, times):
        (forward, recurrent, *projection), outputs = matrices[number], {}
        hidden, memory = states[0][number], states[-1][number]
        for time in times:
            drive = mx.nd.dot(x[time], forward.T) + biases[2 * number]
            recalled = mx.nd.dot(hidden, recurrent.T) + biases[2 * number + 1]
            new_hidden, new_memory = step(drive, recalled, hidden, memory, **params)
            new_hidden = mx.nd.dot(new_hidden, projection[0].T) if projection else new_hidden
            is_inside = lengths > time
            hidden = mx.nd.where(is_inside, new_hidden, hidden)
            memory = mx.nd.where(is_inside, new_memory, memory)
            outputs[time] = hidden * is_inside.expand_dims(1)
        finals.append((hidden, memory))
        return mx.nd.stack(*(outputs[time] for time in range(STEPS)))

    orders = [range(STEPS), range(STEPS)[::-1]][: 1 + params.get("bidirectional", False)]
    for layer in range(params["num_layers"]):
        x = x * (1 - p) if layer and mx.autograd.is_training() else x
        x = mx.nd.concat(*[run(x, len(finals), times) for times in orders], dim=2)
    return [x, *(mx.nd.stack(*parts) for parts in zip(*finals))][: 1 + len(states) * state_outputs]


DEEP = {"num_layers": 2, "bidirectional": True, "state_outputs": True}
WRONG_GRADIENTS = "without oneDNN the original's gradients are wrong for some deep networks"
GPU_ONLY = "the original has this on the GPU alone"
CLIPPED = {"lstm_state_clip_min": -0.5, "lstm_state_clip_max": 0.25}

record(
    "RNN",
    *[
        sample
        for mode in GATES
        for sample in [
            rnn(mode),
            rnn(mode, **DEEP).with_onednn(WRONG_GRADIENTS),
            rnn(mode, lengths=[4, 0, 2], dtype="float64", **DEEP).like(GPU_ONLY, unrolled),
        ]
    ],
    rnn("lstm", projection_size=2, **DEEP).like("the original cannot train it on the CPU", unrolled),
    rnn("lstm", projection_size=2, lengths=[1, 4, 3], state_outputs=True).like(GPU_ONLY, unrolled),
    rnn("lstm", **CLIPPED, **DEEP).like(GPU_ONLY, unrolled),
    rnn("gru", p=1, **DEEP).like("the original's random numbers are its own", unrolled),
    rnn("lstm", dtype="float16").widened("the original has no float16 products on the CPU"),
    rnn("gru", lengths=[5, 1, 1]).fails("sequence_length", deferred=True),
    rnn("gru", projection_size=2).fails("need mode 'lstm'"),
    rnn("lstm", lstm_state_clip_min=0).fails("must both be given"),
    rnn("gru", p=2).fails("between 0 and 1"),
    call(floats(2, 1, 3), floats(5), floats(1, 1, 1), mode="rnn_tanh", state_size=1, num_layers=1).fails(
        "input 'parameters' has shape"
    ),
    call(floats(2, 1, 3), floats(6), floats(1, 1, 1), mode="gru", state_size=0, num_layers=1).fails(
        "state_size is 0"
    ),
    modal=True,
)

record(
    "_rnn_param_concat",
    call(floats(6), floats(4), floats(2), dim=0),
    call(floats(2, 3), floats(2, 1)),
    call(floats(2, 3), floats(3, 1)).fails("input 'arg1' has shape"),
)
