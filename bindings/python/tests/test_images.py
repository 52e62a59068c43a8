"""Decoding and resizing beside the original's OpenCV, damaged files, and the random changes of colour."""

import io
import itertools
import struct

import mxnet as mx
import numpy as np
import pytest
from mxnet.gluon.data.vision import transforms
from PIL import Image, ImageOps

from image_files import FILES, picture, png, tiff

#: The original cannot open these, or mirrors what it should turn.
BEYOND_THE_ORIGINAL = [
    "tiff-tiff_adobe_deflate",
    "tiff-jpeg",
    "tiff-jpeg-YCbCr",
    "tiff-big-P",
    "tiff-turned-6",
]
#: Their greys are rounded at another stage.
GREY_WITHIN_A_LEVEL = ["jpeg-rgb", "png-RGB-16-bits", "png-RGBA-16-bits"]
#: From 180x120: by whole factors, by others, larger, and larger along one axis alone.
SIZES = [
    (90, 60),
    (60, 40),
    (45, 40),
    (77, 53),
    (179, 119),
    (360, 240),
    (301, 199),
    (250, 50),
    (7, 5),
    (1, 1),
]
NEAREST, LINEAR, CUBIC, AREA, LANCZOS = range(5)


def decode(file, **options):
    return mx.image.imdecode(file, **options).asnumpy()


def resize(pixels, size, interp):
    return mx.image.imresize(mx.nd.array(pixels, dtype=pixels.dtype), *size, interp).asnumpy()


def differences(ours, theirs):
    assert ours.shape == theirs.shape
    return np.abs(ours.astype("float64") - theirs)


@pytest.mark.parametrize("name", [name for name in FILES if name not in BEYOND_THE_ORIGINAL])
def test_a_file_gives_the_originals_pixels(name, original):
    for options in [{}, {"to_rgb": False}, {"flag": 0}]:
        allowed = "flag" in options and name in GREY_WITHIN_A_LEVEL
        if name == "jpeg-440" and "flag" not in options:
            allowed = 2
        ours = decode(FILES[name], **options)
        assert ours.dtype == "uint8"
        assert differences(ours, original(decode, FILES[name], **options)).max() <= allowed, options


@pytest.mark.parametrize("name", BEYOND_THE_ORIGINAL)
def test_a_file_gives_pillows_pixels(name):
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(FILES[name]))).convert("RGB")
    assert differences(decode(FILES[name]), np.asarray(expected)).max() <= ("YCbCr" in name)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("interp", [NEAREST, LINEAR, CUBIC, AREA, LANCZOS])
def test_resizing_gives_the_originals_pixels(interp, dtype, original):
    most, mean = (1e-3, 1e-4) if dtype == "float32" else (0, 0) if interp <= LINEAR else (1, 0.05)
    for channels, size in itertools.product([1, 3, 4], SIZES):
        pixels = picture(120, 180, channels).astype(dtype)
        gaps = differences(resize(pixels, size, interp), original(resize, pixels, size, interp))
        assert gaps.max() <= most, (channels, size)
        assert gaps.mean() <= mean or gaps.size < 1000, (channels, size)


def evaluation_input(path):
    steps = [transforms.Resize(40, keep_ratio=True), transforms.CenterCrop(32), transforms.ToTensor()]
    steps.append(transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))
    return transforms.Compose(steps)(mx.image.imread(path)).asnumpy()


def test_the_usual_pipeline_gives_the_originals_tensor(tmp_path, original):
    path = tmp_path / "été 写真.jpg"
    path.write_bytes(FILES["jpeg"])
    np.testing.assert_allclose(evaluation_input(str(path)), original(evaluation_input, str(path)), atol=1e-6)


def test_an_unreadable_file_is_named(tmp_path):
    (tmp_path / "page.jpg").write_text("<html>Not found</html>")
    (tmp_path / "empty.png").touch()
    causes = {"page.jpg": 'starts with "<html>', "empty.png": "is empty", "absent.jpg": "No such file"}
    for name, cause in causes.items():
        with pytest.raises(mx.MXNetError, match=f"{name}.*{cause}"):
            mx.image.imread(str(tmp_path / name))


def test_a_jpeg_needs_no_end_marker():
    np.testing.assert_array_equal(decode(FILES["jpeg"][:-2]), decode(FILES["jpeg"]))


def pixels_or_none(file):
    try:
        return decode(file)
    except mx.MXNetError as error:
        assert type(error) is mx.MXNetError, error  # noqa: PT017
        return None


@pytest.mark.parametrize("name", FILES)
def test_a_truncated_file_is_refused_unless_every_pixel_is_there(name):
    file, whole = FILES[name], decode(FILES[name])
    for length in [*range(1, len(file), len(file) // 60 + 1), *range(len(file) - 20, len(file))]:
        pixels = pixels_or_none(file[:length])
        assert pixels is None or np.array_equal(pixels, whole), length
    assert pixels_or_none(file[: len(file) // 2]) is None


@pytest.mark.parametrize("name", ["jpeg", "jpeg-progressive", "png-P", "bmp-P", "tiff-P", "tiff-tiff_lzw"])
def test_a_damaged_file_gives_an_image_or_an_error(name):
    rng, refusals = np.random.default_rng(0), 0
    for _ in range(150):
        file = bytearray(FILES[name])
        file[rng.integers(-150, 200)] ^= int(rng.integers(1, 256))
        pixels = pixels_or_none(bytes(file))
        refusals += pixels is None
        assert pixels is None or pixels.shape[2] == 3
    assert refusals > 0


def claiming(kind, side):
    frame = FILES["jpeg"].index(b"\xff\xc0") + 5
    return {
        "jpeg": FILES["jpeg"][:frame] + struct.pack(">HH", side, side) + FILES["jpeg"][frame + 4 :],
        "png": png(side, side, 8, 2, picture()),
        "bmp": FILES["bmp-RGB"][:18] + struct.pack("<ii", side, side) + FILES["bmp-RGB"][26:],
        "tiff": tiff(picture(), claimed_size=(side, side)),
    }[kind]


@pytest.mark.parametrize("kind", ["jpeg", "png", "bmp", "tiff"])
def test_a_header_is_not_believed(kind):
    with pytest.raises(mx.MXNetError, match="cannot hold 30000x30000 pixels"):
        decode(claiming(kind, 30000))
    with pytest.raises(mx.MXNetError, match="the limit is 1073741824"):
        decode(claiming(kind, 40000))


def test_the_deprecated_decoder_crops_and_subtracts_the_mean():
    planes = picture()[5:25, 3:33, ::-1].transpose(2, 0, 1).astype("float32")
    options = {"clip_rect": (3, 5, 33, 25), "mean": mx.nd.ones(planes.shape)}
    np.testing.assert_array_equal(mx.nd.imdecode(FILES["png-RGB"], **options).asnumpy(), planes - 1)
    batch = mx.nd.zeros((2, *planes.shape))
    mx.nd.imdecode(FILES["png-RGB"], out=batch, index=1, **options)
    np.testing.assert_array_equal(batch.asnumpy(), [0 * planes, planes - 1])


def seeded_changes(name, **params):
    mx.random.seed(5)
    image = mx.nd.array(picture(6, 8), dtype="uint8")
    return np.stack([getattr(mx.nd.image, name)(image, **params).asnumpy() for _ in range(30)])


def test_seeded_flips_and_hues_are_the_originals(original):
    flips = seeded_changes("random_flip_left_right")
    assert len(np.unique(flips, axis=0)) == 2
    np.testing.assert_array_equal(flips, original(seeded_changes, "random_flip_left_right"))
    turns = {"name": "random_hue", "min_factor": 0, "max_factor": 1}
    assert differences(seeded_changes(**turns), original(seeded_changes, **turns)).max() <= 1


def mean_levels(name, **params):
    mx.random.seed(1)
    image = mx.nd.array(picture(6, 8) // 2 + 40, dtype="uint8")
    changed = np.stack([getattr(mx.nd.image, name)(image, **params).asnumpy() for _ in range(1500)])
    return changed.mean(axis=0), changed.std(axis=0)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("random_color_jitter", {"brightness": 0.3, "contrast": 0.5, "saturation": 0, "hue": 0.2}),
        ("random_lighting", {"alpha_std": 0.3}),
    ],
)
def test_random_colours_have_the_originals_distribution(name, params, original):
    (means, spreads), (expected_means, expected_spreads) = (
        mean_levels(name, **params),
        original(mean_levels, name, **params),
    )
    np.testing.assert_allclose(spreads, expected_spreads, rtol=0.12)
    assert (np.abs(means - expected_means) < 0.15 * expected_spreads + 0.5).all()
