"""Operators and settings that fewer programs use, but that take most of the time of those that do."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from breadth_inputs import Array, add, below, floats, image, matrices, regions, words


def add_functions() -> None:
    for name in words("arcsin arccos arctanh erfinv"):
        add(name, lambda n: [floats(n, n - 1) - 1])
    add("arccosh", lambda n: [floats(n, n - 1) + 1])
    for name in words("tan arctan sinh cosh arcsinh log2 log10 expm1 cbrt rsqrt gamma softsign hard_sigmoid"):
        add(name, matrices(1))
    for name in words("exp tanh erfinv gamma softmax sum"):
        add(f"{name}:float64", lambda n: [(floats(n, n - 1) - 0.5).astype("float64")])
    for name in words("exp softmax sum"):
        add(f"{name}:float16", lambda n: [(floats(n, n - 1) - 1).astype("float16")])
    add("sum:int32", lambda n: [below(9, n, n - 1).astype("int32")], gradient=False, axis=1)
    add("broadcast_hypot", matrices(2))
    add("smooth_l1", matrices(1), scalar=1)
    add("sort", matrices(1), gradient=False)
    for name, count in [("nag_mom_update", 3), ("rmsprop_update", 3), ("signum_update", 3)]:
        add(name, matrices(count), gradient=False, lr=1e-3)


def add_windows() -> None:
    def convolution(variant: str, data: Callable[[int], Array], *filters: int, **params: Any) -> None:
        def inputs(n: int) -> list[Array]:
            return [data(n), floats(*filters), floats(filters[0])]

        add(f"Convolution:{variant}", inputs, kernel=filters[2:], num_filter=filters[0], **params)

    def sequence(n: int) -> Array:
        return floats(n // 32, 64, n // 2)

    def volume(n: int) -> Array:
        return floats(2, 16, *[n // 40 + 4] * 3)

    convolution("1d", sequence, 64, 64, 5)
    convolution("3d", volume, 16, 16, 3, 3, 3)
    convolution("dilated", image, 32, 32, 3, 3, dilate=(2, 2))
    convolution("grouped", image, 32, 4, 3, 3, num_group=8)
    convolution("multiplier", image, 64, 1, 3, 3, num_group=32)
    convolution("one_filter", image, 1, 32, 3, 3)
    convolution("photo", lambda n: floats(4, 3, n // 4, n // 4), 32, 3, 7, 7, stride=(2, 2))
    convolution("text", lambda n: floats(n // 16, 1, 56, 300), 100, 1, 4, 300)
    add("Pooling:1d", lambda n: [sequence(n)], kernel=2, stride=2)
    add("Pooling:2x2", lambda n: [image(n)], kernel=(2, 2), stride=(2, 2))
    add("Pooling:3d", lambda n: [volume(n)], kernel=(2, 2, 2), stride=(2, 2, 2))
    add("Pooling:global_max", lambda n: [image(n)], global_pool=True)


def add_images() -> None:
    def beside(channels: int, scale: float) -> Callable[[int], list[Array]]:
        return lambda n: [x := image(n), (floats(x.shape[0], channels, *x.shape[2:]) - 1) * scale]

    add("LRN", lambda n: [image(n)], nsize=5)
    add("InstanceNorm", lambda n: [image(n), floats(32), floats(32)])
    add("GroupNorm", lambda n: [image(n), floats(4), floats(4)], num_groups=4)
    add("L2Normalization", lambda n: [image(n)], mode="channel")
    add("softmax:channels", lambda n: [image(n)], axis=1)
    add("LeakyReLU:prelu", lambda n: [image(n), floats(32)], act_type="prelu")
    add("UpSampling", lambda n: [image(n)], scale=2, sample_type="nearest")
    add("depth_to_space", lambda n: [image(n)], block_size=2)
    for mode in words("constant reflect"):
        add(f"pad:{mode}", lambda n: [image(n)], mode=mode, pad_width=(0, 0, 0, 0, 2, 2, 2, 2))
    add("BilinearSampler", beside(2, 2))
    add("ROIPooling", regions, pooled_size=(7, 7), spatial_scale=1)
    add("Correlation", beside(32, 1), max_displacement=2, pad_size=2)
    add(
        "DeformableConvolution",
        lambda n: [*beside(18, 2)(n // 2), floats(32, 32, 3, 3), floats(32)],
        kernel=(3, 3),
        pad=(1, 1),
        num_filter=32,
    )
    add("MultiBoxPrior", lambda n: [image(n)], gradient=False, sizes=(0.2, 0.5), ratios=(1, 2, 0.5))


def add_sequences() -> None:
    for name in words("SequenceLast SequenceReverse"):
        add(name, lambda n: [floats(32, n, n // 32), below(32, n) + 1], use_sequence_length=True)
    add("ctc_loss", lambda n: [floats(n // 8 + 16, 16, 64), below(63, 16, 10) + 1])
    add("scatter_nd", lambda n: [floats(n * 32), below(n, 2, n * 32)], shape=lambda n: (n, n))
    add("softmax:short_rows", lambda n: [floats(n * n // 10, 10)])
    add("softmax_cross_entropy", lambda n: [floats(n, n), below(n, n)])


def add_rarer() -> None:
    for family in (add_functions, add_windows, add_images, add_sequences):
        family()
