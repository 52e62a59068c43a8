"""Checkpoints as older versions of MXNet wrote them, through Module, Gluon and the predictor."""

import ctypes
import json
import struct
from pathlib import Path

import mxnet as mx
import numpy as np
import pytest
from mxnet.base import _LIB, check_call

SHAPE = (2, 3, 9, 9)
GPU = 2
#: How a record starts in each version.
PREAMBLES = {
    "0.8": b"",
    "0.10": struct.pack("<I", 0xF993FAC8),
    "1.0": struct.pack("<Ii", 0xF993FAC9, 0),
}


def network():
    net = mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=4, name="conv")
    net = mx.sym.BatchNorm(net, fix_gamma=False, name="norm")
    net = mx.sym.LeakyReLU(net, act_type="prelu", name="prelu")
    net = mx.sym.Pooling(net, kernel=(2, 2), stride=(2, 2), pooling_convention="full", name="pool")
    return mx.sym.softmax(mx.sym.FullyConnected(net, num_hidden=5, name="dense"), name="chances")


def old_json(version):
    """0.8 has no version and no nodes for auxiliary states, and keeps a weight's attributes on its layer."""
    graph = json.loads(network().tojson())
    is_oldest = version == "0.8"
    kept = [i for i, node in enumerate(graph["nodes"]) if not (is_oldest and "moving" in node["name"])]

    def entries(modern):
        return [
            [kept.index(node), output, 0][: 2 if is_oldest else 3]
            for node, output, _ in modern
            if node in kept
        ]

    nodes = []
    for node in (graph["nodes"][i] for i in kept):
        attrs, is_variable = node.pop("attrs", {}), node["op"] == "null"
        field = {"0.8": "param", "0.10": "attr", "1.0": "attrs"}[version]
        nodes.append(node | {field: {} if is_variable else attrs, "inputs": entries(node["inputs"])})
        if is_oldest:
            nodes[-1] |= {
                "backward_source_id": -1,
                "attr": {"weight_lr_mult": "2"} if node["name"] == "conv" else {},
            }
    variables = [i for i, node in enumerate(nodes) if node["op"] == "null"]
    stated = {} if is_oldest else {"attrs": {"mxnet_version": ["int", {"0.10": 1000, "1.0": 10000}[version]]}}
    return json.dumps({"nodes": nodes, "arg_nodes": variables, "heads": entries(graph["heads"]), **stated})


def old_params(version, arrays):
    """Saved from the second GPU."""
    file = struct.pack("<QQQ", 0x112, 0, len(arrays))
    for array in arrays.values():
        layout = f"<I{array.ndim}{'I' if version == '0.8' else 'q'}iii"
        file += (
            PREAMBLES[version] + struct.pack(layout, array.ndim, *array.shape, GPU, 1, 0) + array.tobytes()
        )
    names = b"".join(struct.pack("<Q", len(name)) + name.encode() for name in arrays)
    return file + struct.pack("<Q", len(arrays)) + names


@pytest.fixture(params=PREAMBLES)
def prefix(request, tmp_path):
    net, rng = network(), np.random.default_rng(0)
    arguments, _, states = net.infer_shape(data=SHAPE)
    arrays = {
        f"arg:{name}": rng.normal(0, 0.2, shape) for name, shape in zip(net.list_arguments(), arguments)
    }
    arrays |= {
        f"aux:{name}": rng.uniform(0.5, 2, shape) for name, shape in zip(net.list_auxiliary_states(), states)
    }
    weights = {name: np.float32(array) for name, array in arrays.items() if name != "arg:data"}
    (tmp_path / "modèle 1-symbol.json").write_text(old_json(request.param))
    (tmp_path / "modèle 1-0000.params").write_bytes(old_params(request.param, weights))
    return str(tmp_path / "modèle 1")


def images():
    return np.random.default_rng(1).normal(size=SHAPE).astype("float32")


def through_module(prefix):
    module = mx.mod.Module.load(prefix, 0, label_names=None)
    module.bind([("data", SHAPE)], for_training=False)
    return module.predict(images()).asnumpy()


def through_gluon(prefix):
    net = mx.gluon.SymbolBlock.imports(f"{prefix}-symbol.json", ["data"], f"{prefix}-0000.params")
    return net(mx.nd.array(images())).asnumpy()


def through_predictor(prefix):
    symbol, params = (Path(prefix + suffix).read_bytes() for suffix in ["-symbol.json", "-0000.params"])
    inputs = (ctypes.c_char_p * 1)(b"data"), (ctypes.c_uint * 2)(0, 4), (ctypes.c_uint * 4)(*SHAPE)
    predictor, data, chances = ctypes.c_void_p(), images(), np.empty((2, 5), "float32")
    check_call(_LIB.MXPredCreate(symbol, params, len(params), 1, 0, 1, *inputs, ctypes.byref(predictor)))
    check_call(_LIB.MXPredSetInput(predictor, b"data", data.ctypes, data.size))
    check_call(_LIB.MXPredForward(predictor))
    check_call(_LIB.MXPredGetOutput(predictor, 0, chances.ctypes, chances.size))
    check_call(_LIB.MXPredFree(predictor))
    return chances


@pytest.mark.filterwarnings("ignore:Cannot decide type")
@pytest.mark.parametrize("predict", [through_module, through_gluon, through_predictor])
def test_it_predicts_what_the_original_does(prefix, predict, original):
    np.testing.assert_allclose(predict(prefix), original(predict, prefix), rtol=1e-5)


def description(prefix):
    symbol = mx.sym.load(f"{prefix}-symbol.json")
    return symbol.list_arguments(), symbol.list_auxiliary_states(), symbol.attr_dict()


def test_it_is_upgraded_as_the_original_does_it(prefix, original):
    assert description(prefix) == original(description, prefix)


def test_saved_again_it_opens_in_the_original(prefix, original):
    mx.model.save_checkpoint(f"{prefix} again", 0, *mx.model.load_checkpoint(prefix, 0))
    np.testing.assert_array_equal(
        original(through_module, f"{prefix} again"), original(through_module, prefix)
    )


def test_the_predictor_takes_a_sparse_weight(prefix):
    expected, arrays = through_predictor(prefix), mx.nd.load(f"{prefix}-0000.params")
    arrays["arg:dense_weight"] = arrays["arg:dense_weight"].tostype("row_sparse")
    mx.nd.save(f"{prefix}-0000.params", arrays)
    np.testing.assert_array_equal(through_predictor(prefix), expected)


def test_a_symbol_that_went_through_a_windows_editor_loads(tmp_path):
    text = network().tojson()
    (tmp_path / "edited.json").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert mx.sym.load(str(tmp_path / "edited.json")).tojson() == text


def test_the_stated_limits_hold(tmp_path):
    with pytest.raises(mx.MXNetError, match="recursion limit"):
        mx.sym.load_json("[" * 128 + "]" * 128)
    path = tmp_path / "axes.params"
    path.write_bytes(struct.pack("<QQQ1026I", 0x112, 0, 1, 1025, *[1] * 1025))
    with pytest.raises(mx.MXNetError, match=r"axes\.params.*1025 axes, but the limit is 1024"):
        mx.nd.load(str(path))
