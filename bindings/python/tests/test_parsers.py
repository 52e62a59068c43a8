"""Each parser reads its good inputs, and survives seeded damage to them. `make fuzz` searches further."""

import os
import random
from functools import partial

import pytest

from harness.parsers import PARSERS
from harness.surviving import faults_of
from libraries import OURS, Process

MUTANTS = 600
SPLICES = [b"\0", b"\xff" * 4, b"\xff" * 7 + b"\x7f", b"\0\0\0\x80", b"-1", b"0", b"9" * 20, b"1e999", b"nan"]
SPLICES += [b"\n", b",", b":", b'"', b"[" * 300, b"()", b"None", b"4294967296", b"\xc3"]


def damaged(data, rng):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        splice = rng.choice([rng.choice(SPLICES), rng.randbytes(1), data[rng.randrange(at + 1) : at], b""])
        removed = rng.choices([len(splice), 0, 1, len(data)], weights=[8, 4, 4, 1])[0]
        data = data[:at] + splice + data[at + removed :]
    return data


def faults_in(name, folder):
    os.chdir(folder)
    parser, rng = PARSERS[name], random.Random(name)
    seeds = parser.seeds()
    inputs = seeds + [damaged(rng.choice(seeds), rng) for _ in range(MUTANTS)]
    attempts = [partial(parser.read if at < len(seeds) else parser, data) for at, data in enumerate(inputs)]
    return [f"{fault}\n    on {inputs[at]!r}" for at, fault in faults_of(attempts)]


@pytest.fixture(scope="module")
def confined():
    with Process(OURS, MXNET_CPU_MEMORY_LIMIT_MB="64") as process:
        yield process


@pytest.mark.parametrize("name", PARSERS)
def test_damaged_input_is_read_or_refused(name, confined, tmp_path):
    faults = confined(faults_in, name, tmp_path)
    assert not faults, "\n".join(faults)
