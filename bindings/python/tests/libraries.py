"""Which libmxnet.so a process has loaded, and running functions in a process that has another one.

Run as a script, this is such a process: it answers the pickled calls on its standard input.
"""

import importlib.util
import os
import pickle
import select
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[3]
OURS = Path(os.environ.get("MXNET_LIBRARY_PATH", REPOSITORY / "target/release/libmxnet.so")).resolve()
ORIGINAL = Path(importlib.util.find_spec("mxnet").origin).with_name("libmxnet.so").resolve()

WITHOUT_ONEDNN = {
    "MXNET_MKLDNN_ENABLED": "0",
    "MXNET_USE_MKLDNN_RNN": "0",
    "MXNET_SUBGRAPH_BACKEND": "NONE",
}
HUNG_AFTER_SECONDS = 300


def load(library):
    """Imports the frontend on `library`, and checks it: the frontend falls back to its own in silence."""
    assert library.is_file(), f"{library} does not exist; build it with `cargo build --release`"
    os.environ["MXNET_LIBRARY_PATH"] = str(library)
    import mxnet

    loaded = Path(mxnet.base._LIB._name).resolve()
    assert loaded == library, f"the frontend loaded {loaded}, not {library}"


def instruction_sets():
    """The values of `MXNET_CPU_ISA` that this processor can run."""
    needs = {
        "avx512": {"avx512f", "avx512vl", "avx512bw", "avx512dq"},
        "avx2": {"avx2", "fma", "f16c"},
        "neon": {"asimd"},
        "portable": set(),
    }
    flags = set(Path("/proc/cpuinfo").read_text().split())
    return [name for name, needed in needs.items() if needed <= flags]


class ProcessDied(Exception):
    """The other process crashed or hung."""


class RemoteTraceback(Exception):
    """Where in the other process an exception was raised."""


class Process:
    """A Python process on one library. It starts at the first call, and again after a crash.

    `process(function, *args, **kwargs)` returns what the function returns there, or raises what it raises.
    The function must be defined at the top level of a module. Arguments and results are pickled, so pass
    NumPy arrays and not MXNet's.
    """

    def __init__(self, library, **environment):
        self._library = library
        self._environment = environment
        self._child = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def __call__(self, function, /, *args, **kwargs):
        request = pickle.dumps((function, args, kwargs))
        if self._child is None:
            self._start()
        try:
            pickle.dump(request, self._child.stdin)
            self._child.stdin.flush()
            if not select.select([self._child.stdout], [], [], HUNG_AFTER_SECONDS)[0]:
                raise TimeoutError(f"no answer within {HUNG_AFTER_SECONDS} s")
            result, error, trace = pickle.load(self._child.stdout)
        except (EOFError, OSError, pickle.UnpicklingError) as cause:
            self._log.seek(0)
            output = self._log.read().decode(errors="replace")[-2000:]
            raise ProcessDied(f"{self._library} ended with status {self.close()}:\n{output}") from cause
        except BaseException:
            # An interrupted call would leave its answer for the next one.
            self.close()
            raise
        if error is not None:
            raise error from RemoteTraceback(f"on {self._library}\n{trace}")
        return result

    def close(self):
        """Ends the process, and returns its exit status."""
        child, self._child = self._child, None
        if child is None:
            return None
        child.kill()
        child.communicate()
        self._log.close()
        return child.returncode

    def _start(self):
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the process)
        self._child = subprocess.Popen(
            [sys.executable, __file__, self._library],
            env=os.environ | self._environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
        )


def serve(library):
    # Whatever the library or a function prints must stay out of the answers.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    load(library)
    while sys.stdin.buffer.peek(1):
        request = pickle.load(sys.stdin.buffer)
        try:
            function, args, kwargs = pickle.loads(request)
            answer = pickle.dumps((function(*args, **kwargs), None, None))
        except Exception as error:
            answer = pickle.dumps((None, error, traceback.format_exc()))
        answers.write(answer)
        answers.flush()


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
