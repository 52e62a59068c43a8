"""Trains a network, classifies a photo, and times it, all through MXNet's unchanged Python frontend."""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from typing import Optional

import mxnet as mx
import numpy as np
from mxnet.gluon.model_zoo import vision
from numpy.typing import NDArray

import digits
import photo
import pretrained
import timing
from library import ORIGINAL, DemoError, require_library

SHOWN_CLASSES = 3
SAMPLE_CLASS = "Egyptian cat"


def our_library() -> Path:
    library = Path(os.environ.get("MXNET_LIBRARY_PATH", ORIGINAL)).resolve()
    if library == ORIGINAL:
        raise DemoError("set MXNET_LIBRARY_PATH to the libmxnet.so that cargo built, or run `make demo`.")
    require_library(library)
    return library


def classify(batch: NDArray[np.float32], checkpoint: Path) -> list[tuple[str, float]]:
    """The likeliest classes, with their probabilities."""
    net, names = vision.resnet18_v1(), pretrained.class_names()
    net.load_parameters(str(checkpoint))
    net.hybridize()
    probabilities = net(mx.nd.array(batch)).softmax().asnumpy()[0]
    return [(names[index], probabilities[index]) for index in np.argsort(-probabilities)[:SHOWN_CLASSES]]


def run(image: Optional[Path], folder: Path) -> None:
    library = our_library()
    batch = photo.as_batch(photo.open_photo(image) if image else photo.sample_photo())
    print(f"MXNet {mx.__version__}'s Python frontend, on {library}")

    print("\n1. Training a small CNN on handwritten digits", flush=True)
    digits.train_save_and_reload(folder)

    print(f"\n2. Classifying {image or 'Chelsea the cat'} with ResNet-18 ({pretrained.WEIGHTS})", flush=True)
    checkpoint, batch_file = folder / "resnet18.params", folder / "batch.npy"
    pretrained.save_weights(checkpoint)
    likeliest = classify(batch, checkpoint)
    for name, probability in likeliest:
        print(f"   {probability:.2f}  {name}")
    if image is None and likeliest[0][0] != SAMPLE_CLASS:
        raise DemoError(f"the original library answers {SAMPLE_CLASS}.")

    print("\n3. Time per image, each library in a process of its own", flush=True)
    np.save(batch_file, batch)
    ours, original = timing.compare(library, checkpoint, batch_file)
    print(f"   mxrs          {ours * 1000:6.1f} ms  ({original / ours:.2f} times the original's speed)")
    print(f"   the original  {original * 1000:6.1f} ms")
    if image is None:
        print("\nTry your own photo: make demo IMAGE=path/to/photo.jpg")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?", type=Path, help="a photo to classify in place of the cat")
    image = parser.parse_args().image
    try:
        with tempfile.TemporaryDirectory() as folder:
            run(image and image.expanduser(), Path(folder))
    except DemoError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
