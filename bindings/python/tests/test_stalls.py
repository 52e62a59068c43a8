"""Waits that cannot end explain themselves, and `MXNET_ENGINE_TYPE`. Each test runs a script."""

import os
import re
import subprocess
import sys
import textwrap

from libraries import OURS

PRELUDE = """
import sys
import mxnet as mx

layer = mx.gluon.contrib.nn.SyncBatchNorm(in_channels=3, num_devices=2)
layer.initialize(ctx=[mx.cpu(0), mx.cpu(1)])

def normalised(value, device):
    with mx.autograd.train_mode():
        return layer(mx.nd.full((2, 3), value, ctx=mx.cpu(device)))

def pair():
    return [round(half.mean().asscalar()) for half in [normalised(4, 0), normalised(6, 1)]]

def refusal(call):
    try:
        call()
    except mx.MXNetError as error:
        return str(error)
"""


def start(script, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(script)],
        env=os.environ | {"MXNET_LIBRARY_PATH": str(OURS)} | environment,
        text=True,
        **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE),
    )


def outputs_of(process):
    try:
        printed, logged = process.communicate("", timeout=120)
    finally:
        process.kill()
    assert process.returncode == 0, logged
    return printed, logged


def assert_explains(report):
    assert re.search(r"waited \S+ to read the array of float32 \(2, 3\) on cpu\(0\), held by \w+,\n", report)
    assert re.search(r"over 2 contexts in SyncBatchNorm '\w+',\s+which waits for peers", report)


def test_a_timeout_is_an_error_after_which_the_layer_works():
    script = """
        print(refusal(normalised(9, 0).asnumpy))
        mx.nd.waitall()
        print(pair())
    """
    printed, _ = outputs_of(start(script, MXNET_WAIT_TIMEOUT="1"))
    assert_explains(printed)
    assert printed.endswith("[-1, 1]\n")


def test_a_long_wait_is_logged_and_goes_on():
    script = """
        import threading
        first = normalised(4, 0)
        threading.Thread(target=lambda: (sys.stdin.read(), normalised(6, 1))).start()
        print(first.asnumpy().mean().round())
    """
    process, report = start(script, MXNET_WAIT_WARNING="0.1"), ""
    while "peers" not in report and (line := process.stderr.readline()):
        report += line
    assert outputs_of(process)[0] == "-1.0\n"
    assert_explains(report)


def test_a_program_ends_though_a_peer_never_came():
    assert "waits for peers" in outputs_of(start("normalised(9, 0)"))[1]


def test_the_naive_engine_raises_at_the_call_and_still_lets_peers_meet():
    script = """
        print(refusal(lambda: mx.nd.random.normal(0, -1, shape=4)))
        mx.nd.waitall()
        print(pair())
    """
    printed, _ = outputs_of(start(script, MXNET_ENGINE_TYPE="NaiveEngine"))
    assert "scale must be positive" in printed
    assert printed.endswith("[-1, 1]\n")


def test_bad_settings_are_named_and_ignored():
    printed, logged = outputs_of(start("print(pair())", MXNET_ENGINE_TYPE="Fast", MXNET_WAIT_TIMEOUT="-1"))
    assert printed == "[-1, 1]\n"
    assert "ignoring MXNET_ENGINE_TYPE=Fast" in logged
    assert "ignoring MXNET_WAIT_TIMEOUT=-1" in logged
