"""What breadth.py times: the operators that real programs use most, some others, and the model zoo."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import autograd, gluon, nd

from breadth_inputs import (
    FORWARD_ONLY,
    OPERATIONS,
    RNG,
    Array,
    add,
    below,
    boxes,
    floats,
    image,
    matrices,
    regions,
    words,
)
from breadth_rarer import add_rarer
from breadth_server import Step, serve

SIZES = {"small": 32, "large": 1024}
DIFFERENTIABLE_INPUTS = {"take": slice(1), "softmax_cross_entropy": slice(1), "Embedding": slice(1, 2)}
ZOO = ["alexnet", "vgg11", "resnet18_v1", "resnet18_v2", "squeezenet1.1", "densenet121", "inceptionv3"]
ZOO += ["mobilenet1.0", "mobilenetv2_1.0"]


def add_elementwise() -> None:
    for name in words(
        "abs exp log log1p sqrt square relu sigmoid tanh gammaln erf identity softmax log_softmax"
    ):
        add(name, matrices(1))
    for name in words("floor zeros_like ones_like shape_array BlockGrad"):
        add(name, matrices(1), gradient=False)
    for name in words("plus minus mul div rdiv rminus maximum power"):
        add(f"_{name}_scalar", matrices(1), scalar=1.25)
    for name in words("equal not_equal greater greater_equal lesser lesser_equal"):
        add(f"_{name}_scalar", matrices(1), gradient=False, scalar=1.25)
    for name in words("add sub mul div"):
        add(f"elemwise_{name}", matrices(2))
    for name in words("add sub mul div mod maximum minimum equal greater lesser logical_and"):
        add(f"broadcast_{name}", lambda n: [floats(n, n - 1), floats(1, n - 1)])
    for kind in words("relu sigmoid tanh softrelu"):
        add(f"Activation:{kind}", matrices(1), act_type=kind)
    for kind in words("leaky elu gelu"):
        add(f"LeakyReLU:{kind}", matrices(1), act_type=kind)
    add("add_n", matrices(4))
    add("clip", matrices(1), a_min=0.75, a_max=1.25)
    add("where", lambda n: [below(2, n, n - 1), *matrices(2)(n)])
    add("Cast:float16", matrices(1), dtype="float16")
    add("Cast:int32", matrices(1), gradient=False, dtype="int32")
    add("elemwise_add:float64", lambda n: [x.astype("float64") for x in matrices(2)(n)])
    add("elemwise_add:int32", lambda n: [x.astype("int32") for x in matrices(2)(n)], gradient=False)
    add("Dropout", matrices(1), p=0.5, mode="always")


def add_arranging() -> None:
    for name in words("sum mean max prod nansum norm cumsum"):
        for axis in (0, 1):
            add(f"{name}:axis{axis}", matrices(1), axis=axis)
    for name in words("argmax argsort topk"):
        add(name, matrices(1), gradient=False, axis=1)
    add("transpose", matrices(1))
    add("SwapAxis", lambda n: [image(n)], dim1=1, dim2=2)
    add("Flatten", lambda n: [image(n)])
    add("reshape", matrices(1), shape=(-1,))
    add("expand_dims", matrices(1), axis=0)
    add("Concat", matrices(3), dim=1)
    add("stack", matrices(3), axis=1)
    add("split", lambda n: [floats(n, n)], num_outputs=4)
    add("slice", matrices(1), begin=(1, 2), end=(-1, -2))
    add("slice_axis", matrices(1), axis=1, begin=1, end=-1)
    add("reverse", matrices(1), axis=1)
    add("tile", matrices(1), reps=(1, 2))
    add("repeat", matrices(1), repeats=2, axis=1)
    add("broadcast_to", lambda n: [floats(1, n)], shape=lambda n: (n, n))
    add("take", lambda n: [floats(n, n), below(n, n)])
    add("pick", lambda n: [floats(n, n), below(n, n)])
    add("gather_nd", lambda n: [floats(n, n), below(n, 2, n * 32)])
    add("one_hot", lambda n: [below(n, n)], gradient=False, depth=lambda n: n)
    add("boolean_mask", lambda n: [floats(n, n), below(2, n)])
    add("_slice_assign", lambda n: [floats(n, n), floats(n - 1, n)], gradient=False, begin=(1,), end=(None,))
    add("SequenceMask", lambda n: [floats(32, n, n // 32), below(32, n) + 1], use_sequence_length=True)
    for name in words("_zeros _ones random_uniform random_normal"):
        add(name, lambda n: [], gradient=False, shape=lambda n: (n, n))
    add("_arange", lambda n: [], gradient=False, start=0, stop=lambda n: n * n)
    add("sample_normal", lambda n: [floats(n), floats(n)], gradient=False, shape=lambda n: n)
    add("sample_gamma", lambda n: [floats(n), floats(n)], gradient=False, shape=lambda n: n // 4)
    add("sample_poisson", lambda n: [floats(n)], gradient=False, shape=lambda n: n // 4)


def add_layers() -> None:
    def filtered(*shape: int) -> Callable[[int], list[Array]]:
        return lambda n: [image(n), floats(*shape), floats(32)]

    def triangles(n: int) -> Array:
        return nd.array(np.tril(RNG.random((n // 8, 24, 24))) + 24 * np.eye(24))

    add("dot", lambda n: [floats(n, n // 2), floats(n // 2, n - 1)])
    add("batch_dot", lambda n: [floats(n // 16, 63, 64), floats(n // 16, 64, 63)])
    add("FullyConnected", lambda n: [floats(n // 8, n), floats(n, n), floats(n)], num_hidden=lambda n: n)
    add("FullyConnected:one_row", lambda n: [floats(1, n), floats(n, n), floats(n)], num_hidden=lambda n: n)
    add("Embedding", lambda n: [below(n, n, 16), floats(n, 64)], input_dim=lambda n: n, output_dim=64)
    add("Convolution:3x3", filtered(32, 32, 3, 3), kernel=(3, 3), pad=(1, 1), num_filter=32)
    add("Convolution:1x1", filtered(32, 32, 1, 1), kernel=(1, 1), num_filter=32)
    add("Convolution:strided", filtered(32, 32, 3, 3), kernel=(3, 3), stride=(2, 2), num_filter=32)
    add("Convolution:depthwise", filtered(32, 1, 3, 3), kernel=(3, 3), num_filter=32, num_group=32)
    add(
        "Deconvolution",
        lambda n: [image(n), floats(32, 16, 4, 4)],
        kernel=(4, 4),
        stride=(2, 2),
        num_filter=16,
    )
    for kind in ("max", "avg"):
        add(f"Pooling:{kind}", lambda n: [image(n)], kernel=(3, 3), stride=(2, 2), pool_type=kind)
    add("Pooling:global", lambda n: [image(n)], global_pool=True, pool_type="avg")
    add("AdaptiveAvgPooling2D", lambda n: [image(n)], output_size=4)
    add(
        "BilinearResize2D:up", lambda n: [image(n)], height=lambda n: n // 10 + 8, width=lambda n: n // 10 + 8
    )
    add(
        "BilinearResize2D:down",
        lambda n: [image(n)],
        height=lambda n: n // 40 + 2,
        width=lambda n: n // 40 + 2,
    )
    add("BatchNorm", lambda n: [image(n), *[floats(32) for _ in range(4)]], fix_gamma=False)
    add("LayerNorm", lambda n: [floats(n, n), floats(n), floats(n)])
    add("SoftmaxOutput", lambda n: [floats(n, n), below(n, n)])
    add("LogisticRegressionOutput", matrices(2))
    for mode, gates in [("lstm", 4), ("gru", 3)]:

        def recurrent(n: int, gates: int = gates) -> list[Array]:
            states = [floats(1, 16, n // 4) for _ in range(gates - 2)]
            return [floats(20, 16, n // 4), floats(gates * (n // 4) * (n // 2 + 2)) / n, *states]

        add(f"RNN:{mode}", recurrent, mode=mode, state_size=lambda n: n // 4, num_layers=1)
    add("interleaved_matmul_selfatt_qk", lambda n: [floats(n // 8, 4, 3 * 256)], heads=4)
    add(
        "interleaved_matmul_selfatt_valatt",
        lambda n: [floats(n // 8, 4, 768), floats(16, n // 8, n // 8)],
        heads=4,
    )
    add("linalg_gemm2", lambda n: [triangles(n), triangles(n)])
    add("linalg_syrk", lambda n: [triangles(n)])
    add("linalg_trsm", lambda n: [triangles(n), triangles(n)])
    add("linalg_sumlogdiag", lambda n: [triangles(n)])
    add("linalg_potrf", lambda n: [nd.linalg_syrk(triangles(n))])
    add("ROIAlign", regions, pooled_size=(7, 7), spatial_scale=1)
    add("box_iou", lambda n: [boxes(n), boxes(n // 8)], gradient=False)
    add("box_nms", lambda n: [nd.concat(below(3, n, 1), floats(n, 1), boxes(n))], gradient=False)
    add("bipartite_matching", lambda n: [floats(n, n // 16)], gradient=False, threshold=0.6)
    add("to_tensor", lambda n: [below(256, n, n // 2, 3).astype("uint8")], gradient=False)
    add(
        "normalize",
        lambda n: [floats(3, n, n // 2)],
        gradient=False,
        mean=(0.4, 0.5, 0.6),
        std=(0.2, 0.3, 0.4),
    )
    add("resize", lambda n: [below(256, n, n // 2, 3).astype("uint8")], gradient=False, size=lambda n: n // 3)
    for name, count in [("sgd_update", 2), ("sgd_mom_update", 3), ("adam_update", 4), ("ftrl_update", 4)]:
        add(name, matrices(count), gradient=False, lr=1e-3)
    add("multi_sum_sq", matrices(3), gradient=False, num_arrays=3)


def add_numpy() -> None:
    def add_np(
        name: str,
        function: Callable[..., Any],
        inputs: Callable[[int], list[Array]],
        *,
        gradient: bool = True,
    ) -> None:
        OPERATIONS[f"np.{name}"] = lambda n: (function, [x.as_np_ndarray() for x in inputs(n)])
        if not gradient:
            FORWARD_ONLY.add(f"np.{name}")

    for name in words("abs exp log sqrt square tanh sin cos negative transpose"):
        add_np(name, getattr(mx.np, name), matrices(1))
    for name in words("add subtract multiply true_divide power maximum"):
        add_np(name, getattr(mx.np, name), matrices(2))
        add_np(f"{name}:scalar", partial(getattr(mx.np, name), x2=1.25), matrices(1))
    add_np("power:of_scalar", lambda x: 2**x, matrices(1))
    for name in words("equal greater"):
        add_np(name, getattr(mx.np, name), matrices(2), gradient=False)
    for name in words("sum mean max cumsum"):
        for axis in (0, 1):
            add_np(f"{name}:axis{axis}", partial(getattr(mx.np, name), axis=axis), matrices(1))
    for name in words("argmax std"):
        add_np(name, partial(getattr(mx.np, name), axis=1), matrices(1), gradient=False)
    add_np("concatenate", lambda *parts: mx.np.concatenate(parts, axis=1), matrices(3))
    add_np("stack", lambda *parts: mx.np.stack(parts, axis=1), matrices(3))
    for name in words("dot matmul"):
        add_np(name, getattr(mx.np, name), lambda n: [floats(n, n // 2), floats(n // 2, n - 1)])
    add_np("dot:float64", mx.np.dot, lambda n: [floats(n // 2, n // 2).astype("float64") for _ in range(2)])
    add_np("tensordot", partial(mx.np.tensordot, axes=(1, 1)), lambda n: matrices(2)(n // 2))
    add_np("einsum", partial(mx.np.einsum, "ij,kj->ik"), lambda n: matrices(2)(n // 4))
    add_np("reshape", lambda x: x.reshape(-1), matrices(1))
    add_np("clip", lambda x: x.clip(0.75, 1.25), matrices(1))
    add_np("tile", partial(mx.np.tile, reps=(1, 2)), matrices(1))
    add_np("where", lambda x, y: mx.np.where(x > 1, x, y), matrices(2))
    add_np("index:slice", lambda x: x[1:, ::2], matrices(1))
    add_np("index:rows", lambda x, rows: x[rows], lambda n: [floats(n, n), below(n, n)], gradient=False)
    add_np("index:mask", lambda x: x[x > 1], matrices(1), gradient=False)
    add_np("linalg.norm", mx.np.linalg.norm, matrices(1), gradient=False)
    add_np("zeros", lambda x: mx.np.zeros(x.shape), matrices(1), gradient=False)
    add_np("ones", lambda x: mx.np.ones(x.shape), matrices(1), gradient=False)
    add_np("arange", lambda x: mx.np.arange(x.size), matrices(1), gradient=False)
    for name in words("uniform normal"):
        draw = getattr(mx.np.random, name)
        add_np(f"random.{name}", lambda x, draw=draw: draw(size=x.shape), matrices(1), gradient=False)


def operator_step(name: str, size: str, with_gradient: bool) -> Step:
    function, inputs = OPERATIONS[name](SIZES[size])
    if not with_gradient:
        return lambda: function(*inputs)
    for array in inputs[DIFFERENTIABLE_INPUTS.get(name, slice(3))]:
        array.attach_grad()

    def step() -> None:
        with autograd.record():
            result = function(*inputs)
        autograd.backward(result)

    return step


def network_step(name: str, is_hybridized: bool, trains: bool) -> Step:
    net, side = gluon.model_zoo.vision.get_model(name), 299 if name.startswith("inception") else 224
    net.initialize(mx.init.Uniform(0.01))
    if is_hybridized:
        net.hybridize(static_alloc=True, static_shape=True)
    x = floats(2 if trains else 1, 3, side, side)

    def step() -> None:
        with autograd.record():
            result = net(x)
        result.backward()

    return step if trains else lambda: net(x)


def all_cases() -> dict[str, Callable[[], Step]]:
    for family in (add_elementwise, add_arranging, add_layers, add_numpy, add_rarer):
        family()
    cases: dict[str, Callable[[], Step]] = {
        f"{name}/{size}{'/gradient' * gradient}": partial(operator_step, name, size, gradient)
        for name in OPERATIONS
        for size in SIZES
        for gradient in (False, True)
        if not (gradient and name in FORWARD_ONLY)
    }
    for name in ZOO:
        for mode in ("eager", "hybridized"):
            for trains in (False, True):
                label = f"zoo:{name}/{mode}{'/gradient' * trains}"
                cases[label] = partial(network_step, name, mode == "hybridized", trains)
    return cases


if __name__ == "__main__":
    serve(all_cases())
