"""Callbacks that re-enter, forks and exits at bad moments, full disks, and numbers at their limits."""

import os
import resource
import signal
import subprocess
import sys
import threading

import mxnet as mx
import numpy as np
import pytest

from libraries import OURS, Process


@pytest.fixture(scope="module")
def fresh():
    with Process(OURS) as process:
        yield process


def through_callback(compute, x):
    class Operator(mx.operator.CustomOp):
        def forward(self, is_train, req, in_data, out_data, aux):
            self.assign(out_data[0], req[0], compute(in_data[0]))

    @mx.operator.register("given_function")
    class Properties(mx.operator.CustomOpProp):
        def create_operator(self, *_):
            return Operator()

    return mx.nd.Custom(x, op_type="given_function")


def status_of_child(work):
    child = os.fork()
    if child == 0:
        try:
            signal.alarm(60)
            os._exit(0 if work() else 1)
        finally:
            os._exit(2)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def test_a_callback_may_wait_and_call_another():
    def waiting(x):
        y = through_callback(lambda x: mx.nd.array(x.asnumpy() + 1), x * 3)
        mx.nd.waitall()
        return y

    assert through_callback(waiting, mx.nd.ones(2)).asnumpy().tolist() == [4, 4]


def test_an_error_inside_a_callback_reaches_its_output():
    result = through_callback(lambda x: x + mx.nd.random.normal(0, -1, shape=2), mx.nd.ones(2))
    with pytest.raises(mx.MXNetError, match="scale must be positive"):
        result.wait_to_read()
    assert through_callback(lambda x: x * 3, mx.nd.ones(2)).asnumpy().tolist() == [3, 3]


def fork_during_a_callback():
    inside, forked, results = threading.Event(), threading.Event(), []

    def held_up(x):
        inside.set()
        forked.wait()
        return x * 3

    caller = threading.Thread(target=lambda: results.append(through_callback(held_up, mx.nd.ones(1))))
    caller.start()
    inside.wait()
    status = status_of_child(lambda: mx.nd.waitall() or mx.nd.ones(4).sum().asscalar() == 4)
    forked.set()
    caller.join()
    return status, results[0].asscalar()


def test_a_fork_does_not_wait_for_another_threads_callback(fresh):
    assert fresh(fork_during_a_callback) == (0, 3)


def save_beyond_the_limit(folder, handler):
    """How each of two saves ends, with room for 64 bytes."""

    def cut_short(save):
        signal.signal(signal.SIGXFSZ, handler)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))
        with pytest.raises(mx.MXNetError, match="too large"):
            save(str(folder / "checkpoint"))
        return True

    saves = [lambda path: mx.nd.save(path, mx.nd.ones(200_000)), mx.sym.relu(mx.sym.var("x")).save]
    return [status_of_child(lambda save=save: cut_short(save)) for save in saves]


@pytest.mark.parametrize(("handler", "status"), [(signal.SIG_IGN, 0), (signal.SIG_DFL, -signal.SIGXFSZ)])
def test_a_save_that_fails_or_is_killed_leaves_the_earlier_file(handler, status, fresh, tmp_path):
    (tmp_path / "checkpoint").write_text("earlier")
    assert fresh(save_beyond_the_limit, tmp_path, handler) == [status] * 2
    assert (tmp_path / "checkpoint").read_text() == "earlier"


def test_a_program_may_end_while_its_threads_compute():
    script = """if True:
        import threading, mxnet as mx
        shared, busy = mx.nd.eye(200), threading.Barrier(3)
        def compute():
            busy.wait()
            while True:
                mx.nd.dot(shared, shared, out=shared)
        for _ in range(2):
            threading.Thread(target=compute, daemon=True).start()
        busy.wait()
        unread = [shared + 1 for _ in range(50)]
    """
    assert subprocess.run([sys.executable, "-c", script], timeout=120, check=False).returncode == 0


def test_an_empty_input_cannot_fill_an_output():
    with pytest.raises(mx.MXNetError, match="shape"):
        mx.nd.contrib.quadratic(mx.nd.ones(3)[1:1], a=2, out=mx.nd.zeros(6))


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64"])
def test_integer_division_never_traps(dtype):
    least = np.iinfo(dtype).min
    top, bottom = (mx.nd.array(np.array(x, dtype), dtype=dtype) for x in ([8, 5, least], [2, 0, -1]))
    assert (top / bottom).asnumpy().tolist() == [4, 0, least]
    assert (top % bottom).asnumpy().tolist() == [0, 0, 0]


def test_long_float16_sums_do_not_overflow_on_the_way():
    x = mx.nd.full((2, 40_000), 4, dtype="float16")
    results = [mx.nd.L2Normalization(x), x.mean(axis=1), x.norm(axis=1), x[:, :8192].softmax()]
    for result, wanted in zip(results, [1 / 200, 4, 800, 1 / 8192]):
        np.testing.assert_allclose(result.asnumpy(), wanted, rtol=1e-3)


def test_maxima_pass_a_nan_on():
    x, zeros = mx.nd.array([1, np.nan, -1]), mx.nd.zeros(3)
    for result in [x.relu(), mx.nd.maximum(x, zeros), mx.nd.maximum(zeros, x), x.max(), x.min()]:
        assert np.isnan(result.asnumpy()).sum() == 1


def test_a_stride_far_beyond_the_window_leaves_only_bias_between():
    x, stride = mx.nd.array([[[[1, 2], [3, 4]]]]), 1500
    y = mx.nd.Deconvolution(
        x,
        mx.nd.ones((1, 1, 1, 1)),
        mx.nd.ones(1),
        kernel=(1, 1),
        stride=(stride,) * 2,
        num_filter=1,
        no_bias=False,
    )
    wanted = np.ones((1, 1, stride + 1, stride + 1))
    wanted[..., ::stride, ::stride] += x.asnumpy()
    np.testing.assert_array_equal(y.asnumpy(), wanted)


def test_slices_in_any_order_and_overlap_add_their_gradients():
    keys = [np.s_[0:2], np.s_[8:5:-1], np.s_[3:4], np.s_[7:9], np.s_[1:8:3], np.s_[9:10], np.s_[6:7]]
    x, wanted = mx.sym.var("x"), np.zeros(10)
    for key in keys:
        wanted[key] += 1
    slices = [x.slice(begin=key.start, end=key.stop, step=key.step or 1) for key in keys]
    executor = mx.sym.concat(*slices, dim=0).simple_bind(mx.cpu(), x=(10,))
    executor.backward(executor.forward(is_train=True)[0].ones_like())
    assert executor.grad_dict["x"].asnumpy().tolist() == wanted.tolist()
