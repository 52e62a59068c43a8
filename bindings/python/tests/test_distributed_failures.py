"""A job that loses a process, lacks one, or is called by strangers, gives errors and never hangs."""

import contextlib
import ctypes
import os
import re
import resource
import signal
import socket
import subprocess
import time
from pathlib import Path

import mxnet as mx
import numpy as np
import pytest
from mxnet import nd

from jobs import STORES, Job, error_of, join
from libraries import HUNG_AFTER_SECONDS, OURS, Process

SCHEDULER, SERVERS, WORKERS = 1, 2, 4


def prepare(length=4):
    STORES[0].init(0, nd.zeros(length))
    STORES[0].set_optimizer(mx.optimizer.SGD(learning_rate=-1))


def step(length=4):
    out = nd.zeros(length)
    STORES[0].pushpull(0, nd.ones(length), out=out)
    return out[-1].asscalar()


def step_until_an_error(length):
    while not (error := error_of(step, length)):
        pass
    return error


def count_lost(nodes):
    count = ctypes.c_int()
    mx.base.check_call(mx.base._LIB.MXKVStoreGetNumDeadNode(STORES[0].handle, nodes, ctypes.byref(count), 60))
    return count.value


def leave_a_child():
    """Like a DataLoader's workers, it outlives a parent that is killed."""
    if os.fork() == 0:
        signal.pause()


@pytest.mark.parametrize(
    ("victim", "name", "nodes"),
    [
        ("worker", "worker 1", WORKERS),
        pytest.param("server", "server 0", SERVERS, marks=pytest.mark.slow),
        pytest.param("scheduler", "the scheduler", SCHEDULER, marks=pytest.mark.slow),
    ],
)
def test_a_killed_process_is_an_error_in_all_the_others(victim, name, nodes):
    length = 3_000_000
    with Job() as job:
        job.launch().all(prepare, length)
        job.all(leave_a_child)
        assert job.all(step, length) == [2, 2]
        for worker in job.workers:
            worker.start(step_until_an_error, length)
        time.sleep(0.1)
        os.kill(job.workers[1].pid if victim == "worker" else job.process(victim).pid, signal.SIGKILL)
        survivor = job.workers[0]
        assert re.search(f"{name}(, at 127.0.0.1,)? is lost: its process has ended", survivor.result())
        assert (survivor(count_lost, nodes), survivor(count_lost, 7 - nodes)) == (1, 0)
        assert "is lost" in survivor(error_of, step, length)
        job.end()
        for role in {"server", "scheduler"} - {victim}:
            assert job.process(role).returncode == 1
            assert name in job.output(job.process(role))


def test_a_worker_killed_in_mid_transfer_is_named_although_mpi_notices_first():
    length = 3_000_000
    with Job() as job:
        job.launch().all(prepare, length)
        assert job.all(step, length) == [2, 2]
        server, scheduler = job.process("server"), job.process("scheduler")
        server.send_signal(signal.SIGSTOP)
        for worker in job.workers:
            worker.start(step_until_an_error, length)
        time.sleep(0.5)
        scheduler.send_signal(signal.SIGSTOP)
        # They take turns to send the sum.
        for worker in job.workers:
            os.kill(worker.pid, signal.SIGKILL)
        for process in (server, scheduler):
            time.sleep(0.3)
            process.send_signal(signal.SIGCONT)
        job.end()
        assert re.search("worker [01], at 127.0.0.1, is lost: its process has ended", job.output(server))


def push_and_go_on():
    STORES[0].push(0, nd.ones(4))


def reach_barrier():
    STORES[0]._barrier()


def free_and_vanish():
    STORES.clear()
    os._exit(0)


def test_a_worker_that_has_freed_its_store_may_end_in_any_way():
    with Job() as job:
        job.launch().all(prepare)
        job.workers[0].start(free_and_vanish)
        assert "worker 0 freed its store" in job.workers[1](error_of, step)
        job.workers[1].start(free_and_vanish)
        assert set(job.end()) == {0}


@pytest.mark.parametrize("launcher", ["scheduler", pytest.param("mpich", marks=pytest.mark.slow)])
def test_a_worker_that_exits_early_is_named(launcher):
    with Job() as job:
        job.launch(launcher).all(prepare)
        job.workers[0](push_and_go_on)
        job.workers[0].exit()
        assert "worker 0 exited, and will never reach the barrier" in job.workers[1](error_of, reach_barrier)
        assert job.workers[1](step) == 2
        with pytest.raises(mx.MXNetError, match="worker 0 exited, and will never push key 0"):
            job.workers[1](step)
        assert set(job.end()) == {0}


@pytest.mark.slow
def test_a_worker_that_stalls_is_named_when_the_time_is_up():
    with Job(servers=0) as job:
        job.start("scheduler")
        job.start("worker", DMLC_WORKER_ID=1)
        job.meet_worker().start(join)
        job.start("worker", DMLC_WORKER_ID=0, MXNET_KVSTORE_TIMEOUT=5)
        assert (job.meet_worker()(join), job.workers[0].result()) == (0, 1)
        job.all(prepare)
        for worker in reversed(job.workers):
            with pytest.raises(mx.MXNetError, match="worker 1 did not push key 0 within 5 s"):
                worker(step)
        assert job.end() == [1, 0, 0]


@pytest.mark.slow
def test_a_stopped_process_is_slow_and_not_lost():
    with Job(MXNET_KVSTORE_LOSS_TIMEOUT=2) as job:
        job.launch().all(prepare)
        stopped = [job.workers[0].pid, job.process("server").pid, job.process("scheduler").pid]
        for pid in stopped:
            os.kill(pid, signal.SIGSTOP)
        job.workers[1].start(step)
        time.sleep(4)
        for pid in stopped:
            os.kill(pid, signal.SIGCONT)
        assert (job.workers[0](step), job.workers[1].result()) == (2, 2)
        assert set(job.end()) == {0}


def await_port(port):
    for _ in range(HUNG_AFTER_SECONDS * 10):
        with contextlib.suppress(ConnectionRefusedError):
            return socket.create_connection(("127.0.0.1", port))
        time.sleep(0.1)
    raise TimeoutError


@pytest.mark.slow
def test_a_process_that_never_starts_is_missed():
    with Job() as job:
        job.start("worker", MXNET_KVSTORE_TIMEOUT=1)
        with pytest.raises(
            mx.MXNetError, match=f"the scheduler at 127.0.0.1:{job.port} was not reached .* within 1 s"
        ):
            job.meet_worker()(join)
        scheduler = job.start("scheduler")
        await_port(job.port).close()
        job.start("worker", MXNET_KVSTORE_TIMEOUT=2)
        with pytest.raises(mx.MXNetError, match="1 of 2 workers and 1 of 1 servers did not start within 2 s"):
            job.meet_worker()(join)
        assert scheduler.wait(HUNG_AFTER_SECONDS) == 1


def listening_addresses(pid):
    """As /proc writes them."""
    folder = f"/proc/{pid}"
    own = set()
    for descriptor in os.listdir(f"{folder}/fd"):
        with contextlib.suppress(FileNotFoundError):
            own.add(os.readlink(f"{folder}/fd/{descriptor}"))
    tables = [f"{folder}/net/{name}" for name in ["tcp", "tcp6"] if os.path.exists(f"{folder}/net/{name}")]
    rows = [line.split() for table in tables for line in Path(table).read_text().splitlines()]
    return {row[1].partition(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own}


def test_strangers_and_garbage_do_no_harm():
    loopback = {"0100007F", "00000000000000000000000001000000"}
    with Job(workers=1, MXNET_KVSTORE_SECRET="sesame") as job, contextlib.ExitStack() as idle:
        job.start("scheduler")
        for _ in range(300):
            idle.enter_context(await_port(job.port))
        noise = np.random.default_rng(0).bytes(100_000)
        for garbage in [b"GET / HTTP/1.1\r\n\r\n", noise, b"mxrsjob1" + noise, b"cmd=abort exitcode=1\n"]:
            with await_port(job.port) as stranger, contextlib.suppress(OSError):
                stranger.sendall(garbage)
        for refusal, environment in [
            ("MXNET_KVSTORE_SECRET differs", {"MXNET_KVSTORE_SECRET": ""}),
            (
                "this process has DMLC_NUM_WORKER=2 .* the scheduler has DMLC_NUM_WORKER=1",
                {"DMLC_NUM_WORKER": 2},
            ),
        ]:
            job.start("worker", **environment)
            with pytest.raises(mx.MXNetError, match=refusal):
                job.meet_worker()(join)
            job.workers.pop().exit()
        job.start("server")
        job.start("worker")
        job.join().all(prepare)
        with await_port(job.port) as stranger:
            stranger.sendall(b"\xff" * 100)
        assert job.all(step) == [1]
        addresses = set().union(*(listening_addresses(job.processes[which].pid) for which in [0, -2, -1]))
        assert set() < addresses <= loopback
        assert set(job.end()) == {0}


@pytest.mark.parametrize(
    ("environment", "advice"),
    [
        ({"MXNET_MPI_LIBRARY": "/no/such/libmpi.so"}, "pip install mpich"),
        ({"DMLC_NUM_WORKER": "2"}, "DMLC_PS_ROOT_URI is not set"),
        ({"DMLC_PS_ROOT_URI": "127.0.0.1", "DMLC_PS_ROOT_PORT": "http"}, "DMLC_PS_ROOT_PORT is 'http'"),
    ],
)
def test_a_job_that_cannot_start_says_why(environment, advice):
    with Process(OURS, **environment) as process:
        assert advice in process(error_of, join)
        assert process(error_of, nd.waitall) is None


class Network:
    """Namespaces on one bridge, with no way out. A process that waits for input holds each open."""

    def __init__(self, stack, machines):
        def hold(*command):
            holder = subprocess.Popen([*command, "sh", "-c", "echo; read x"], stdin=-1, stdout=-1)
            stack.enter_context(holder).stdout.readline()
            return ["nsenter", "--preserve-credentials", "--user", "--net", "--target", str(holder.pid)]

        self.switch = hold("unshare", "--map-root-user", "--net")
        self.machines = [hold(*self.switch, "unshare", "--net") for _ in range(machines)]
        self.ip(self.switch, "link add name bridge up type bridge")
        for number, machine in enumerate(self.machines):
            self.ip(
                self.switch,
                f"link add name port{number} up master bridge type veth peer eth netns {machine[-1]}",
            )
            self.ip(
                machine, f"address add 10.0.0.{number + 1}/24 dev eth", "link set eth up", "link set lo up"
            )

    @staticmethod
    def ip(place, *commands):
        subprocess.run([*place, "ip", "-batch", "-"], input="\n".join(commands).encode(), check=True)


@pytest.mark.slow
def test_a_job_runs_between_namespaces_until_a_link_is_cut():
    length, roles = 3_000_000, ["scheduler", "server", "worker", "worker"]
    with contextlib.ExitStack() as stack, Job() as job:
        network = Network(stack, len(roles))
        for number, (role, machine) in enumerate(zip(roles, network.machines)):
            job.start(role, machine, DMLC_PS_ROOT_URI="10.0.0.1", DMLC_WORKER_ID=number % 2)
        job.join().all(prepare, length)
        assert job.all(step, length) == [2, 2]
        counters = subprocess.check_output([*network.machines[3], "cat", "/proc/net/dev"], text=True)
        assert int(re.search(r"eth: *(\d+)", counters)[1]) > 4 * length
        for worker in job.workers:
            worker.start(step_until_an_error, length)
        network.ip(network.switch, "link set port3 nomaster")
        assert "worker 1, at 10.0.0.4, is lost: its machine does not answer" in job.workers[0].result()
        assert "the scheduler is lost: its machine does not answer" in job.workers[1].result()
        assert job.end() == [1, 1, 0, 0]


@pytest.mark.slow
def test_a_cut_link_is_noticed_under_mpirun_too():
    with contextlib.ExitStack() as stack, Job() as job:
        network = Network(stack, 2)
        job.start_mpirun(
            "mpich", network.machines, DMLC_INTERFACE="eth", FI_TCP_IFACE="eth", MPIR_CVAR_NOLOCAL=1
        )
        job.join().all(prepare)
        assert job.all(step) == [2, 2]
        network.ip(network.switch, "link set port1 nomaster")
        errors = job.all(error_of, step)
        assert "worker 1, at 10.0.0.2, is lost" in errors[0]
        assert "worker 0 is lost" in errors[1]
        job.end()


def push_without_room(length):
    store, term, limits = STORES[0], nd.full(length, 100), resource.getrlimit(resource.RLIMIT_AS)
    term.wait_to_read()
    if store.rank == 1:
        pages = int(Path("/proc/self/statm").read_text().split()[0])
        resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + term.size, limits[1]))
    # The sum needs an array of its own, where the workers run the optimizer.
    error = error_of(store.push, 0, term)
    resource.setrlimit(resource.RLIMIT_AS, limits)
    return error


def test_a_push_that_runs_out_of_memory_keeps_the_steps_matched():
    length = 32 << 20
    with Job(2, 0, MXNET_KVSTORE_TIMEOUT=30) as job:
        job.launch().all(prepare, length)
        assert "memory" in job.all(push_without_room, length)[1]
        assert "worker 1 gave for key 0 carries an error" in job.workers[0](error_of, nd.waitall)
        assert job.all(step, length) == [2, 2]
