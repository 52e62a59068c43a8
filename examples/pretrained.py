"""Fetches timm's ResNet-18 from Hugging Face, and renames its weights for Gluon's `resnet18_v1`."""

import json
from pathlib import Path

import mxnet as mx
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from library import DemoError

WEIGHTS = "timm/resnet18.a1_in1k"
CLASS_NAMES = "microsoft/resnet-50"

LAYERS = {"conv1": "features.0", "bn1": "features.1", "fc": "output"}
BLOCK_LAYERS = {"conv1": "body.0", "bn1": "body.1", "conv2": "body.3", "bn2": "body.4"}
BATCH_NORM_FIELDS = {"weight": "gamma", "bias": "beta"}
#: The stages follow a convolution, its normalisation, an activation and a pooling layer.
FIRST_STAGE = 4


def download(repository: str, filename: str) -> Path:
    try:
        return Path(hf_hub_download(repository, filename))
    except Exception as error:  # The hub passes on the errors of whichever HTTP client it uses.
        raise DemoError(
            f"cannot fetch {filename} of {repository} from Hugging Face. The first run needs a network "
            f"connection; later ones use the cache.\n({type(error).__name__}: {error})"
        ) from None


def gluon_name(timm_name: str) -> str:
    """For example, `layer2.0.bn1.weight` becomes `features.5.0.body.1.gamma`."""
    layer, _, field = timm_name.rpartition(".")
    if "bn" in layer or layer.endswith("downsample.1"):
        field = BATCH_NORM_FIELDS.get(field, field)
    if layer in LAYERS:
        return f"{LAYERS[layer]}.{field}"
    stage, block, inner = layer.removeprefix("layer").split(".", 2)
    return f"features.{FIRST_STAGE + int(stage) - 1}.{block}.{BLOCK_LAYERS.get(inner, inner)}.{field}"


def save_weights(checkpoint: Path) -> None:
    tensors = load_file(download(WEIGHTS, "model.safetensors"))
    learnt = {name: values for name, values in tensors.items() if not name.endswith("num_batches_tracked")}
    mx.nd.save(str(checkpoint), {gluon_name(name): mx.nd.array(values) for name, values in learnt.items()})


def class_names() -> list[str]:
    labels = json.loads(download(CLASS_NAMES, "config.json").read_text(encoding="utf-8"))["id2label"]
    return [labels[str(index)].partition(",")[0] for index in range(len(labels))]
