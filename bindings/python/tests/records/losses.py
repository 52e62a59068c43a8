"""Loss heads, and losses that are ordinary functions."""

import numpy as np

from harness import array, call, floats, ints, positive, record

FLOAT32_ONLY = "the original has float32 alone"


def classes(*shape, count, low=0, dtype="float32"):
    return ints(*shape, low=low, high=count, dtype=dtype)


def weighted_errors(head, scores, labels):
    powers = np.exp(scores)
    return head * (powers / powers.sum(1, keepdims=True) - np.eye(scores.shape[1])[labels.astype(int)])


record(
    "SoftmaxOutput",
    call(floats(5, 37), classes(5, count=37)),
    call(floats(4, 3), floats(4, 3, low=0, high=1), grad_scale=0.5),
    call(floats(4, 2, 3), classes(4, 2, count=6)),
    call(floats(4, 3), array([0, 7, -3, 2])),
    *[
        call(*inputs, normalization=normalization, use_ignore=use_ignore, grad_scale=2, **params)
        for normalization in ["null", "batch", "valid"]
        for use_ignore in [False, True]
        for inputs, params in [
            ((floats(9, 3), classes(9, count=3, low=-1)), {"smooth_alpha": 0.25}),
            ((floats(4, 5, 3), classes(4, 5, count=3)), {"preserve_shape": True, "ignore_label": 1}),
            ((floats(2, 3, 4, 5), classes(2, 4, 5, count=3)), {"multi_output": True, "ignore_label": 0}),
        ]
    ],
    call(floats(2, 3, 2, 2), classes(2, 4, count=3), multi_output=True),
    call(floats(2, 3, 4), classes(2, 1, 4, count=3), multi_output=True),
    call(floats(2, 3), array([-1, -1]), use_ignore=True, normalization="valid"),
    call(floats(4, 3), classes(4, count=3), out_grad=True).gradients_like_numpy(
        "the original multiplies by the output, not by its gradient", weighted_errors
    ),
    call(floats(4, 3, dtype="float64"), classes(4, count=3, dtype="float64")),
    call(floats(4, 9, dtype="float16"), classes(4, count=9, dtype="float16")),
    call(floats(4, 3), classes(5, count=3)).fails("input 'label' has shape"),
    call(floats(4, 3), classes(4, count=3), smooth_alpha=2).fails("between 0 and 1"),
    differentiable=[0],
    loss=True,
)

for name in ["LinearRegressionOutput", "LogisticRegressionOutput", "MAERegressionOutput"]:
    record(
        name,
        call(floats(4, 37), floats(4, 37)),
        call(floats(4, 1), floats(4), grad_scale=3),
        call(floats(2, 3, 4), floats(2, 12)),
        call(array([1, 2]), array([1, 3])),
        call(floats(3, 2, dtype="float64"), floats(3, 2, dtype="float64")),
        call(floats(3, 2, dtype="float16"), floats(3, 2, dtype="float16")),
        call(floats(4, 3), floats(3, 4)).fails("input 'label' has shape"),
        call(floats(4, 3), floats(4, 2)).fails("number of elements"),
        differentiable=[0],
        loss=True,
    )

record(
    "SVMOutput",
    call(floats(5, 7), classes(5, count=7)),
    call(floats(5, 7), classes(5, count=7), use_linear=True, margin=0.5, regularization_coefficient=3),
    call(floats(2, 3, 4, dtype="float64"), classes(2, 3, count=4, dtype="float64"), margin=0.5),
    call(floats(5, 3, dtype="float16"), classes(5, count=3, dtype="float16")),
    call(floats(5, 7), classes(4, count=7)).fails("input 'label' has shape"),
    differentiable=[0],
    loss=True,
)

record(
    "MakeLoss",
    call(floats(3, 37)),
    call(floats(2, 3, 4), normalization="batch", grad_scale=3),
    call(floats(5), normalization="batch"),
    call(floats(4, 9), normalization="valid", valid_thresh=0.5),
    call(floats(4, dtype="float64"), normalization="valid", valid_thresh=9),
    call(floats(9, dtype="float16"), grad_scale=0.5),
    call(floats(0, 3)).like_numpy("an empty batch gives an empty result", np.copy),
    call(ints(3)).fails("must be a float"),
    loss=True,
)


def sparseness(moving_mean, **params):
    return call(floats(6, 5, low=0.1, high=0.9), moving_mean, **params).by_position()


record(
    "IdentityAttachKLSparseReg",
    sparseness(floats(5, low=0.1, high=0.9)),
    sparseness(array([0] * 5), sparseness_target=0.3, penalty=0.5, momentum=0.5),
    sparseness(floats(4)).fails("input 'moving_avg' has shape"),
    sparseness(floats(5), momentum=2).fails("between 0 and 1"),
    differentiable=[0],
    loss=True,
)

record(
    "smooth_l1",
    call(floats(3, 37)),
    call(floats(37), scalar=2),
    call(floats(9, dtype="float64"), scalar=0.75),
    call(floats(9, dtype="float16"), scalar=1.5),
    call(ints(9), scalar=1),
)

record(
    "softmax_cross_entropy",
    call(floats(5, 37), classes(5, count=37)),
    call(array([[0, 100]]), array([0])),
    call(floats(4, 3, dtype="float64"), classes(4, count=3, dtype="float64")),
    call(floats(4, 3, dtype="float16"), classes(4, count=3, dtype="float16")),
    call(floats(4, 3), classes(3, count=3)).fails("input 'label' has shape"),
    call(floats(1, 3), array([3])).fails("out of", IndexError, deferred=True),
    differentiable=[0],
)

LABELS = [[1, 2, 2], [3, 0, 0], [0, 0, 0]]


record(
    "CTCLoss",
    call(floats(7, 3, 4), array(LABELS)),
    call(floats(7, 3, 4), array(LABELS, "int32")),
    call(floats(7, 3, 4), array([[0, 1, 1], [2, -1, -1], [1, 0, -1]]), blank_label="last"),
    call(floats(7, 3, 4), array(LABELS), array([5, 7, 2]), use_data_lengths=True),
    call(floats(7, 2, 4), array([[1, 2, 9], [3, 3, 1]]), array([2, 3]), use_label_lengths=True).by_position(),
    call(
        floats(7, 2, 4),
        array([[0, 2, 1], [1, 1, 1]]),
        array([4, 6]),
        array([1, 3]),
        use_data_lengths=True,
        use_label_lengths=True,
        blank_label="last",
    ),
    call(floats(2, 1, 3), array([[1, 1]])).like_numpy(
        "a sequence that is too short for its labels has loss zero, and no gradient",
        lambda *_: np.zeros(1, "float32"),
    ),
    call(floats(7, 3, 4, dtype="float16"), array(LABELS)).widened(FLOAT32_ONLY),
    call(floats(7, 2, 4), array(LABELS)).fails("input 'label' has shape"),
    call(floats(2, 3, 4), array(LABELS)).fails("only 2 steps"),
    call(floats(7, 3, 3), array(LABELS)).fails("number of a class", deferred=True),
    call(floats(7, 3, 4), array(LABELS), array([8, 1, 1]), use_data_lengths=True).fails(
        "data_lengths", deferred=True
    ),
    differentiable=[0],
)


def hawkes(marks):
    processes = [positive(2, 3), floats(3, low=0.1, high=0.9), positive(3), positive(2, 3)]
    return call(
        *processes, floats(2, 4, low=0.1, high=1), array(marks, "int32"), array([4, 2]), array([5, 3])
    )


record(
    "_contrib_hawkesll",
    hawkes([[0, 2, 2, 1], [1, 1, 7, 7]]).gradients_by_differences(
        "the original's gradient ignores the final state, and reaches the first three inputs alone"
    ),
    hawkes([[0, 3, 2, 1], [1, 1, 0, 0]]).fails("number of a process", deferred=True),
    hawkes([[0], [1]]).fails("input 'marks' has shape"),
    differentiable=[0, 1, 2, 3, 4],
)
