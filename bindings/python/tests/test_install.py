"""`make install`, and the C and C++ examples built against what it installs."""

import os
import re
import shlex
import shutil
import subprocess

import mxnet as mx
import numpy as np
import pytest
from mxnet.gluon import nn
from mxnet.gluon.data.vision import transforms
from PIL import Image

from image_files import picture
from libraries import ORIGINAL, OURS, REPOSITORY

EXAMPLES = REPOSITORY / "examples"


def run(*command, status=0, **environment):
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stderr if status else result.stdout


def make(target, *settings):
    run("make", "-C", REPOSITORY, "--assume-old=build", f"LIBRARY={OURS}", target, *settings)


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install") / "my prefix"
    make("install", f"PREFIX={folder}")
    return folder


def test_a_staged_install_is_complete_and_can_be_undone(tmp_path):
    def files():
        return {str(path.relative_to(tmp_path / "opt/mx")) for path in tmp_path.rglob("*") if path.is_file()}

    make("install", f"DESTDIR={tmp_path}", "PREFIX=/opt/mx")
    headers = {str(path.relative_to(REPOSITORY)) for path in (REPOSITORY / "include").rglob("*.h")}
    assert files() > headers | {"lib/libmxnet.so", "include/mxnet/c_predict_api.h"}
    make("uninstall", f"DESTDIR={tmp_path}", "PREFIX=/opt/mx")
    assert not files()


def export_classifier(folder):
    """Returns the percentages that it gives the photo."""
    mx.random.seed(0)
    net = nn.HybridSequential()
    net.add(nn.Conv2D(8, 5, 4), nn.BatchNorm(), nn.Activation("relu"), nn.AvgPool2D(11), nn.Dense(9))
    net.initialize(mx.init.Xavier(magnitude=6))
    net.hybridize()
    steps = [transforms.Resize(256, keep_ratio=True), transforms.CenterCrop(224), transforms.ToTensor()]
    steps.append(transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))
    scores = net(transforms.Compose(steps)(mx.image.imread(f"{folder}/photo.jpg")).expand_dims(0))
    net.export(f"{folder}/net")
    return 100 * scores.softmax()[0].asnumpy()


@needs("pkg-config")
def test_the_c_example_classifies_as_the_original_does(prefix, tmp_path, original):
    flags = run("pkg-config", "--cflags", "--libs", "mxnet", PKG_CONFIG_PATH=f"{prefix}/lib/pkgconfig")
    program, strict = tmp_path / "classify", ["-std=c99", "-Wall", "-Wextra", "-Werror"]
    run("cc", *strict, EXAMPLES / "c/classify.c", "-o", program, *shlex.split(flags), "-lm")
    Image.fromarray(picture(300, 410)).save(tmp_path / "photo.jpg")
    (tmp_path / "labels.txt").write_text("".join(f"class {index}\n" for index in range(9)))
    expected = original(export_classifier, str(tmp_path))

    files = [tmp_path / name for name in ["net-symbol.json", "net-0000.params", "photo.jpg", "labels.txt"]]
    lines = run(program, *files, LD_LIBRARY_PATH=f"{prefix}/lib")
    shares, indices, labels = np.array(re.findall(r"([\d.]+)% +(\d+)  class (\d+)", lines), float).T
    best = np.argsort(-expected)[:5]
    assert indices.tolist() == labels.tolist() == best.tolist()
    np.testing.assert_allclose(shares, expected[best], atol=0.01)

    refusal = run(program, *files[:2], files[3], status=1, LD_LIBRARY_PATH=f"{prefix}/lib")
    assert re.search("labels.txt.*not an image", refusal)


def classes_of_points(checkpoint, points):
    symbol, arguments, _ = mx.model.load_checkpoint(checkpoint, 0)
    inputs = {"data": mx.nd.array(points), "softmax_label": mx.nd.zeros(len(points))}
    return symbol.eval(**inputs, **arguments)[0].asnumpy().argmax(axis=1).tolist()


@needs("cmake")
def test_the_cpp_example_trains_as_the_original_does(prefix, tmp_path, original):
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror"]
    run("cmake", "-S", EXAMPLES / "cpp", "-B", tmp_path, *settings)
    run("cmake", "--build", tmp_path)
    assert f"{prefix}/lib/libmxnet.so" in run("ldd", tmp_path / "train")

    def progress(name, **environment):
        lines = run(tmp_path / "train", tmp_path / name, **environment)
        return np.array(re.findall(r"loss ([\d.]+)  accuracy ([\d.]+)", lines), float)

    ours, theirs = progress("ours"), progress("theirs", LD_LIBRARY_PATH=str(ORIGINAL.parent))
    assert ours[0, 1] < 0.5 < 0.98 < ours[-1, 1]
    np.testing.assert_allclose(ours[:, 0], theirs[:, 0], atol=2e-3)
    on_each_arm = [(np.cos(2 + 2.1 * arm), np.sin(2 + 2.1 * arm)) for arm in range(3)]
    assert original(classes_of_points, str(tmp_path / "ours"), on_each_arm) == [0, 1, 2]
