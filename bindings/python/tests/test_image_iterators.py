"""The ImageRecord iterators beside the original. With `seed_aug`, random augmenters are comparable too."""

import re
from pathlib import Path

import mxnet as mx
import numpy as np
import pytest
from PIL import Image

from datasets import assert_same_batches, batches, encoded, picture, without_padding, write_images

SIZES = [(48, 40), (37, 61), (32, 32), (90, 45), (20, 26), (64, 64), (33, 47), (50, 24)]
COUNT = 24
MEANS = {"mean_r": 123.7, "mean_g": 116.3, "mean_b": 103.5}
DEVIATIONS = {"std_r": 58.4, "std_g": 57.1, "std_b": 57.4}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    images = [encoded(picture(i, *SIZES[i % len(SIZES)]), "JPEG" if i % 3 else "PNG") for i in range(COUNT)]
    path = write_images(tmp_path_factory.mktemp("photos") / "фото 1", images)
    return {"path_imgrec": path, "data_shape": (3, 28, 30), "batch_size": 8, "verbose": False}


def with_index(params):
    return params | {"path_imgidx": params["path_imgrec"].replace(".rec", ".idx")}


def assert_nearly_same_pixels(ours, theirs):
    """Each image on its own, so that one that is wrong cannot hide among the others."""
    assert_same_batches(ours, theirs, tolerance=255)
    gaps = np.abs(without_padding(ours).astype(float) - without_padding(theirs))
    assert gaps.mean(axis=(1, 2, 3)).max() < 0.5


def order_of(found):
    return [(batch.label.tolist(), batch.pad) for batch in found]


AUGMENTERS = [
    {},
    *({"resize": 36, "inter_method": method} for method in [0, 1, 2, 3, 4, 9, 10]),
    *({"rotate": 30, "fill_value": 9, "inter_method": method} for method in [1, 2, 3, 4, 9]),
    {"mirror": True},
    {"pad": 4, "fill_value": 127, "rand_crop": True, "rand_mirror": True},
    {"min_crop_size": 18, "max_crop_size": 18},
    {"resize": 40, "min_crop_size": 20, "max_crop_size": 39, "rand_crop": True},
    {"min_random_scale": 1.5, "max_random_scale": 1.5},
    {"min_random_scale": 0.6, "max_random_scale": 1.4, "max_aspect_ratio": 0.3},
    {"min_aspect_ratio": 1.4, "max_aspect_ratio": 1.4},
    {"max_rotate_angle": 25, "max_shear_ratio": 0.3},
    {"rotate_list": "90,180,-45"},
    {"min_img_size": 44},
    {"max_img_size": 31},
    {
        "random_resized_crop": True,
        "min_random_area": 0.08,
        "min_aspect_ratio": 0.75,
        "max_aspect_ratio": 1.33,
    },
    {"brightness": 0.4},
    {"contrast": 0.4},
    {"saturation": 0.4},
    {"brightness": 0.4, "contrast": 0.4, "saturation": 0.4, "pca_noise": 0.1},
    {"pca_noise": 0.5},
    {"random_h": 36, "random_s": 50, "random_l": 50},
    {"max_random_contrast": 0.3, "max_random_illumination": 20, "rand_mirror": True},
    {"aug_seq": "aug_default,aug_default", "resize": 34, "rand_crop": True},
    {"data_shape": (1, 28, 30), "resize": 33, "rotate": 10},
]


@pytest.mark.parametrize("augmenter", AUGMENTERS, ids=str)
def test_augmenters(original, photos, augmenter):
    params = photos | augmenter | {"seed_aug": 5}
    assert_nearly_same_pixels(
        batches("ImageRecordIter", **params), original(batches, "ImageRecordIter", **params)
    )


@pytest.mark.parametrize("indexed", [False, True])
def test_seeded_augmentation_follows_a_shuffle(original, photos, indexed):
    params = (with_index(photos) if indexed else photos) | {"shuffle": True, "rand_crop": True, "seed_aug": 1}
    ours, theirs = batches("ImageRecordIter", 2, **params), original(batches, "ImageRecordIter", 2, **params)
    assert_nearly_same_pixels(ours, theirs)


@pytest.fixture(scope="module")
def tiles(tmp_path_factory):
    """Lossless, and large enough to be cropped, so that results are exact."""
    images = [encoded(picture(i, 12 + i % 3, 11, channels=4)) for i in range(COUNT)]
    path = write_images(tmp_path_factory.mktemp("tiles") / "tiles", images)
    return {"path_imgrec": path, "data_shape": (3, 8, 10), "batch_size": 7, "verbose": False}


@pytest.mark.parametrize(
    ("kind", "params"),
    [
        ("ImageRecordIter", MEANS | DEVIATIONS | {"scale": 0.5, "mirror": True}),
        ("ImageRecordIter", {"data_shape": (4, 8, 10), "mean_a": 9, "std_a": 3, "pad": 2, "device_id": -1}),
        ("ImageRecordIter", MEANS | {"dtype": "uint8", "ctx": "cpu"}),
        ("ImageRecordIter", MEANS | DEVIATIONS | {"dtype": "int8"}),
        ("ImageRecordUInt8Iter", {"mirror": True}),
        ("ImageRecordInt8Iter", MEANS),
        ("ImageRecordIter_v1", MEANS | DEVIATIONS | {"scale": 0.5, "mirror": True, "shuffle": True}),
        ("ImageRecordUInt8Iter_v1", {"mirror": True, "pad": 2}),
    ],
    ids=str,
)
def test_kinds_and_normalization(original, tiles, kind, params):
    params = tiles | params
    assert_same_batches(batches(kind, **params), original(batches, kind, **params), tolerance=1e-5)


def test_float16_is_float32_rounded(tiles):
    wide, narrow = (
        batches("ImageRecordIter", **tiles, **MEANS, dtype=dtype) for dtype in ["float32", "float16"]
    )
    np.testing.assert_array_equal(without_padding(narrow), without_padding(wide).astype("float16"))


def test_exif_orientation(original, tmp_path):
    exif = Image.Exif()
    exif[0x112] = 6
    path = write_images(tmp_path / "turned", [encoded(picture(0, 40, 24), "JPEG", exif=exif)])
    params = {"path_imgrec": path, "data_shape": (3, 20, 20), "batch_size": 1}
    assert_nearly_same_pixels(
        batches("ImageRecordIter", **params), original(batches, "ImageRecordIter", **params)
    )


@pytest.mark.parametrize("indexed", [False, True])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"shuffle": True, "seed": 3},
        *({"num_parts": 3, "part_index": part, "shuffle": part == 1} for part in range(3)),
    ],
    ids=str,
)
def test_order_parts_and_padding(original, photos, params, indexed):
    params = (with_index(photos) if indexed else photos) | params | {"batch_size": 5}
    ours, theirs = batches("ImageRecordIter", 3, **params), original(batches, "ImageRecordIter", 3, **params)
    assert [batch.label.tolist() for batch in ours] == [batch.label.tolist() for batch in theirs]
    assert [batch.index for batch in ours] == [(batch.label + 100).tolist() for batch in ours]


def test_padding_is_counted(photos):
    def pads(round_batch):
        found = batches("ImageRecordIter", 3, **photos | {"batch_size": 10, "round_batch": round_batch})
        return [batch.pad for batch in found]

    assert pads(True) == [0, 0, 6, 0, 2, 0, 0, 8]
    assert pads(False) == [0, 0, 6] * 3


def test_chunks_are_shuffled(original, tmp_path):
    path = write_images(tmp_path / "large", [encoded(picture(0, 8, 8)) + bytes(100_000)] * 40)
    params = {"path_imgrec": path, "data_shape": (3, 8, 8), "batch_size": 4, "shuffle_chunk_size": 1}
    ours = batches("ImageRecordIter", 2, **params, shuffle_chunk_seed=2)
    assert order_of(ours) == order_of(original(batches, "ImageRecordIter", 2, **params, shuffle_chunk_seed=2))
    labels = without_padding(ours, "label").tolist()[:40]
    assert sorted(labels) == list(range(40)) != labels


def test_parts_of_several_files_hold_each_record_once(tmp_path):
    image = encoded(picture(0, 8, 8)) + b"\x0a\x23\xd7\xce\0" * 8
    paths = [write_images(tmp_path / f"f{i}", [image] * 5, range(5 * i, 5 * i + 5)) for i in range(3)]
    params = {"path_imgrec": ";".join(paths), "data_shape": (3, 8, 8), "batch_size": 2, "num_parts": 7}
    found = [batch for part in range(7) for batch in batches("ImageRecordIter", **params, part_index=part)]
    assert without_padding(found, "label").tolist() == list(range(15))


def test_an_index_reaches_beyond_four_gigabytes(tmp_path):
    path, far = write_images(tmp_path / "far", [encoded(picture(0, 8, 8))], [7]), 5 << 30
    record = Path(path).read_bytes()
    with open(path, "wb") as file:
        file.seek(far)
        file.write(record)
    (tmp_path / "far.idx").write_text(f"0\t{far}\n")
    params = with_index({"path_imgrec": path, "data_shape": (3, 8, 8), "batch_size": 1})
    assert order_of(batches("ImageRecordIter", **params)) == [([7], 0)]


def test_labels_from_records_and_from_a_list(original, tmp_path):
    path = write_images(tmp_path / "wide", [encoded(picture(0, 8, 8))] * 3, [[1, 2], [3, 4], [5, 6]])
    params = {"path_imgrec": path, "data_shape": (3, 8, 8), "batch_size": 3, "label_width": 2}
    listed = params | {"path_imglist": str(tmp_path / "l.lst")}
    clean = "102\t0.5\t7\ta, b.jpg\n100\t8\t9\tc.jpg\n101\t-1\t2.5\td 2.jpg\n"
    (tmp_path / "l.lst").write_text(clean)
    for given in [params, listed]:
        assert_same_batches(
            batches("ImageRecordIter", **given), original(batches, "ImageRecordIter", **given)
        )
    for spelling in [
        ("id\tx\ty\tpath\r\n\r\n" + clean).encode("utf-16"),
        clean.replace("\t", " ").encode("utf-8-sig"),
        clean.replace("\t", ";").replace(".5", ",5").encode(),
    ]:
        (tmp_path / "l.lst").write_bytes(spelling)
        assert order_of(batches("ImageRecordIter", **listed)) == [([[8, 9], [-1, 2.5], [0.5, 7]], 0)]
    for content, complaint in [
        (clean.replace("\t9", ""), 'l.lst, line 2: a label: "c.jpg" is not a number'),
        (clean.replace("101", "7"), "with id 101: .*l.lst has no line for this id"),
    ]:
        (tmp_path / "l.lst").write_text(content)
        with pytest.raises(mx.MXNetError, match=complaint):
            batches("ImageRecordIter", **listed)


def test_an_index_as_people_save_it(photos, tmp_path):
    clean, index = Path(with_index(photos)["path_imgidx"]).read_text(), tmp_path / "saved.idx"
    index.write_bytes(("key,offset\n" + clean.replace("\t", ",")).replace("\n", "\r\n").encode("utf-16"))
    found = batches("ImageRecordIter", **photos, path_imgidx=index)
    assert without_padding(found, "label").tolist() == list(range(COUNT))
    for line, complaint in [
        ("24\t99999996\n", "no record can start at byte 99999996"),
        ("24\tend\n", "the offset"),
    ]:
        index.write_text(clean + line)
        with pytest.raises(mx.MXNetError, match=f"saved.idx, line 25: {complaint}"):
            batches("ImageRecordIter", **photos, path_imgidx=index)


@pytest.mark.parametrize("kind", ["ImageRecordIter", "ImageRecordIter_v1"])
def test_mean_images_go_both_ways(original, tiles, tmp_path, kind):
    ours, theirs = (
        tiles | {"mean_img": str(tmp_path / "ours")},
        tiles | {"mean_img": str(tmp_path / "theirs")},
    )
    expected = original(batches, kind, **theirs)
    for found in [batches(kind, **ours), batches(kind, **theirs), original(batches, kind, **ours)]:
        assert_same_batches(found, expected, tolerance=1e-4)


def test_a_mean_image_is_of_levels_whatever_the_scale(tiles, tmp_path):
    found = batches("ImageRecordIter", **tiles, mean_img=tmp_path / "mean", scale=1 / 255)
    np.testing.assert_allclose(without_padding(found).mean(axis=0), 0, atol=1e-6)


def test_random_augmentation_depends_on_the_seed_alone(photos):
    def pixels(**params):
        return without_padding(
            batches("ImageRecordIter", 2, **photos, rand_crop=True, pca_noise=0.3, **params)
        )

    first = pixels(preprocess_threads=1)
    np.testing.assert_array_equal(first, pixels(preprocess_threads=4, prefetch_buffer=1))
    assert not np.array_equal(first[:COUNT], first[COUNT:])
    assert not np.array_equal(first, pixels(seed=1))


def test_a_damaged_image_fails_its_batch_alone(tmp_path):
    good = encoded(picture(0, 8, 8))
    path = write_images(tmp_path / "mixed", [good, good[:60], b"", good])
    iterator = mx.io.ImageRecordIter(path_imgrec=path, data_shape=(3, 8, 8), batch_size=1)
    assert iterator.next().label[0] == 0
    for record in [101, 102]:
        with pytest.raises(mx.MXNetError, match=rf"mixed\.rec: the record at byte \d+, with id {record}: "):
            iterator.next()
    assert [batch.label[0].asscalar() for batch in iterator] == [3]


@pytest.mark.parametrize(("cut", "complaint"), [(1, "4 does not divide its length"), (40, "but only")])
def test_a_truncated_file_is_refused_by_name(photos, tmp_path, cut, complaint):
    (tmp_path / "cut.rec").write_bytes(Path(photos["path_imgrec"]).read_bytes()[:-cut])
    with pytest.raises(mx.MXNetError, match=rf"cut\.rec: .*truncated.*{complaint}"):
        batches("ImageRecordIter", **photos | {"path_imgrec": tmp_path / "cut.rec"})


@pytest.mark.parametrize(
    ("params", "complaint"),
    [
        ({"data_shape": (2, 8, 8)}, "with 1, 3 or 4 channels"),
        ({"data_shape": (4, 8, 8)}, "the image has 3 channels, but data_shape has 4"),
        ({"data_shape": (3, 1 << 22, 1 << 22)}, "out of memory"),
        ({"batch_size": 0}, "batch_size must be at least 1"),
        ({"label_width": 2}, "it has 1 labels, but label_width is 2"),
        ({"num_parts": 2, "part_index": 2}, "part_index is 2"),
        ({"num_parts": 10**6, "part_index": 1}, "holds no examples"),
        ({"inter_method": 7}, "inter_method is 7"),
        ({"aug_seq": "sharpen"}, "aug_seq names 'sharpen'"),
        ({"aug_seq": ""}, "48 by 40, which does not fit data_shape"),
        ({"random_resized_crop": True, "rand_crop": True}, "cannot be combined"),
        ({"min_crop_size": 8, "max_crop_size": 41}, "the image is 48 by 40, but max_crop_size is 41"),
        ({"path_imgrec": "absent.rec"}, "absent.rec: No such file"),
    ],
    ids=str,
)
def test_bad_parameters_are_named(photos, params, complaint):
    with pytest.raises(mx.MXNetError, match=re.escape(complaint)):
        mx.io.ImageRecordIter(**photos | params)


def boxed(seed):
    """A black image with a red box, a green box, or both, and their label. A class is a channel."""
    pixels, label = np.zeros((60, 80 - 8 * (seed % 4), 3), np.uint8), [3, 6, seed]
    boxes = [(0.125, 0.2, 0.5, 0.7), (0.625, 0.3, 0.875, 0.9)]
    for channel in [[0], [1], [0, 1]][seed % 3]:
        left, top, right, bottom = (
            (np.array(boxes[channel]) * np.tile(pixels.shape[1::-1], 2)).round().astype(int)
        )
        pixels[top:bottom, left:right, channel] = 255
        label += [channel, *boxes[channel], 0.5]
    return encoded(pixels), label


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    path = write_images(tmp_path_factory.mktemp("scenes") / "scenes", *zip(*map(boxed, range(COUNT))))
    return {"path_imgrec": path, "data_shape": (3, 64, 72), "batch_size": 5, "verbose": False}


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"rand_mirror_prob": 1, "resize": 40, "inter_method": 2},
        {"label_pad_width": 30, "label_pad_value": -7, "shuffle": True, "seed": 4},
        MEANS | DEVIATIONS | {"scale": 2, "num_parts": 2, "part_index": 1},
        {"resize_mode": "fit"},
        {"resize_mode": "shrink"},
    ],
    ids=str,
)
def test_detection(original, scenes, params):
    params = scenes | params
    ours, theirs = (
        batches("ImageDetRecordIter", 2, **params),
        original(batches, "ImageDetRecordIter", 2, **params),
    )
    for batch in theirs:
        # The original leaves the rest uninitialised.
        for image, (height, width) in zip(batch.data, batch.label[:, 1:3].astype(int)):
            image[:, height:], image[:, :, width:] = 0, 0
    assert_nearly_same_pixels(ours, theirs)


def test_detection_labels_from_a_list(scenes, tmp_path):
    rows = ["\t".join(map(str, [100 + i, *boxed(i + 1)[1], "a.jpg"])) + "\n" for i in range(COUNT)]
    (tmp_path / "boxes.lst").write_text("".join(rows))
    found = batches("ImageDetRecordIter", **scenes, path_imglist=tmp_path / "boxes.lst")
    for i, label in enumerate(without_padding(found, "label")):
        np.testing.assert_allclose(label[4 : 4 + int(label[3])], boxed(i + 1)[1], rtol=1e-6)
    with pytest.raises(mx.MXNetError, match="label_pad_width is 10, but a label has 15 numbers"):
        batches("ImageDetRecordIter", **scenes, label_pad_width=10)


def test_an_image_without_boxes(tmp_path):
    path = write_images(tmp_path / "empty", [boxed(0)[0]] * 2, [[2, 5], [2, 5, 0, 0.1, 0.1, 0.1, 0.9]])
    params = {"data_shape": (3, 8, 8), "batch_size": 2, "rand_crop_prob": 1}
    [batch] = batches("ImageDetRecordIter", path_imgrec=path, **params)
    assert batch.label.tolist() == [[3, 8, 8, 2, 2, 5] + [-1] * 5] * 2


SAMPLERS = {
    "rand_crop_prob": 0.8,
    "num_crop_sampler": 3,
    "min_crop_scales": 0.4,
    "min_crop_aspect_ratios": 0.5,
    "max_crop_aspect_ratios": 2,
    "min_crop_overlaps": (0.1, 0.3, 0),
    "min_crop_object_coverages": (0, 0, 0.9),
    "rand_pad_prob": 0.5,
    "max_pad_scale": 2,
    "rand_mirror_prob": 0.5,
    "fill_value": 0,
}


@pytest.mark.parametrize("mode", ["center", "overlap"])
def test_boxes_follow_random_crops_and_pads(scenes, mode):
    found = batches("ImageDetRecordIter", 3, **scenes, **SAMPLERS, crop_emit_mode=mode)
    for image, label in zip(without_padding(found), without_padding(found, "label")):
        objects = label[7 : 4 + int(label[3])].reshape(-1, 6)
        assert len(objects) > 0
        for channel, *box, _ in objects:
            rows, columns = np.nonzero(image[int(channel)] > 127)
            painted = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]) / [
                72,
                64,
                72,
                64,
            ]
            np.testing.assert_allclose(painted, box, atol=0.08)


def test_random_detection_augmenters_have_the_originals_statistics(original, scenes):
    def statistics(found):
        labels, images = without_padding(found, "label"), without_padding(found)
        widths, heights = labels[:, 10] - labels[:, 8], labels[:, 11] - labels[:, 9]
        return np.column_stack([labels[:, 3], widths, heights, images.mean(axis=(2, 3))])

    params = scenes | SAMPLERS | {"max_random_hue": 30, "max_random_contrast": 0.5, "batch_size": 8}
    params |= {"max_random_saturation": 90, "max_random_illumination": 90}
    params |= {f"random_{change}_prob": 0.5 for change in ["hue", "saturation", "illumination", "contrast"]}
    ours = statistics(batches("ImageDetRecordIter", 50, **params))
    theirs = statistics(original(batches, "ImageDetRecordIter", 50, **params, preprocess_threads=1))
    error = np.sqrt((ours.var(axis=0) + theirs.var(axis=0)) / len(ours))
    np.testing.assert_array_less(np.abs(ours.mean(axis=0) - theirs.mean(axis=0)), 4 * error)
    np.testing.assert_allclose(ours.std(axis=0), theirs.std(axis=0), rtol=0.15)
