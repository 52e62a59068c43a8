"""Generated data sets, and what an iterator makes of them, as plain values that either library can return."""

import io
import struct
from dataclasses import dataclass

import mxnet as mx
import numpy as np
from PIL import Image


@dataclass
class Batch:
    data: np.ndarray
    label: np.ndarray
    pad: int
    index: list
    kinds: tuple


def plain(batch):
    arrays = batch.data + batch.label
    kinds = tuple((array.stype, str(array.context), array.dtype, array.shape) for array in arrays)
    return Batch(*(array.asnumpy() for array in arrays), batch.pad, batch.index.tolist(), kinds)


def batches(kind, epochs=1, **params):
    """The batches of some whole epochs."""
    iterator, found = getattr(mx.io, kind)(**params), []
    for epoch in range(epochs):
        # The original's LibSVMIter can crash if it is freed while it reads ahead, so no reset comes last.
        if epoch > 0:
            iterator.reset()
        found += [plain(batch) for batch in iterator]
    return found


def without_padding(found, part="data"):
    return np.concatenate([getattr(batch, part)[: len(batch.data) - batch.pad] for batch in found])


def assert_same_batches(ours, theirs, tolerance=0.0):
    assert [(batch.kinds, batch.pad) for batch in ours] == [(batch.kinds, batch.pad) for batch in theirs]
    for our, their in zip(ours, theirs):
        np.testing.assert_allclose(our.label, their.label, rtol=1e-6)
        np.testing.assert_allclose(
            our.data.astype(float), their.data.astype(float), rtol=1e-6, atol=tolerance
        )


def picture(seed, width, height, channels=3):
    """Smooth colours with a little grain."""
    random = np.random.RandomState(seed)
    coarse = Image.fromarray(random.randint(0, 256, (4, 5, channels), dtype=np.uint8).squeeze())
    pixels = np.asarray(coarse.resize((width, height), Image.Resampling.BICUBIC))
    return (pixels + random.normal(0, 4, pixels.shape)).clip(0, 255).astype(np.uint8)


def encoded(pixels, form="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, form, **options)
    return file.getvalue()


def write_images(prefix, images, labels=None):
    """Writes a .rec file and its .idx. Image `i` has the id `100 + i`, and by default the label `i`."""
    writer = mx.recordio.MXIndexedRecordIO(f"{prefix}.idx", f"{prefix}.rec", "w")
    for i, image in enumerate(images):
        header = mx.recordio.IRHeader(0, i if labels is None else labels[i], 100 + i, 0)
        writer.write_idx(i, mx.recordio.pack(header, image))
    writer.close()
    return f"{prefix}.rec"


def write_idx(path, array):
    """In MNIST's format."""
    path.write_bytes(struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape) + array.tobytes())
    return str(path)
