"""The examples, as far as they need no network."""

import huggingface_hub.constants
import mxnet as mx
import numpy as np
import pytest
from PIL import Image

import digits
import photo
import pretrained
import sparse_embedding
from libraries import ORIGINAL
from library import DemoError, require_library

EXIF_ORIENTATION = 0x0112


def test_digits_are_learnt_saved_and_reloaded(tmp_path, capsys):
    digits.train_save_and_reload(tmp_path)
    assert "gives the same predictions" in capsys.readouterr().out


def test_sparse_embeddings_are_learnt_on_two_contexts():
    errors = sparse_embedding.train([mx.cpu(0), mx.cpu(1)], epochs=3)
    assert errors[-1] < errors[0] / 2


def test_another_library_is_noticed():
    with pytest.raises(DemoError, match="MXNet loaded"):
        require_library(ORIGINAL)


@pytest.mark.parametrize(
    ("mode", "colour", "suffix", "expected"),
    [
        ("L", 100, "png", (100, 100, 100)),
        ("I;16", 100 << 8, "png", (100, 100, 100)),
        ("LA", (0, 0), "png", (255, 255, 255)),
        ("RGBA", (255, 0, 0, 128), "png", (255, 127, 127)),
        ("CMYK", (255, 0, 0, 0), "tiff", (0, 255, 255)),
    ],
)
def test_photos_become_rgb(tmp_path, mode, colour, suffix, expected):
    path = tmp_path / f"photo.{suffix}"
    Image.new(mode, (5, 3), colour).save(path)
    opened = photo.open_photo(path)
    assert opened.getpixel((2, 1)) == expected
    assert photo.as_batch(opened).shape == (1, 3, 224, 224)


def test_photos_are_turned_upright(tmp_path):
    pixels, exif = np.arange(18, dtype="uint8").reshape(2, 3, 3), Image.Exif()
    exif[EXIF_ORIENTATION] = 6
    Image.fromarray(pixels).save(tmp_path / "sideways.png", exif=exif)
    np.testing.assert_array_equal(photo.open_photo(tmp_path / "sideways.png"), np.rot90(pixels, -1))


def test_bad_photos_are_explained(tmp_path):
    (tmp_path / "notes.jpg").write_text("not a photo")
    photo.sample_photo().save(tmp_path / "whole.jpg")
    (tmp_path / "half.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:5000])
    for name, message in [
        ("absent.jpg", "No such file"),
        (".", "Is a directory"),
        ("notes.jpg", "not an image"),
        ("half.jpg", "truncated"),
    ]:
        with pytest.raises(DemoError, match=message):
            photo.open_photo(tmp_path / name)


def test_an_unreachable_hub_is_explained(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(DemoError, match="needs a network connection"):
        pretrained.class_names()
