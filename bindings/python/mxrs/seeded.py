"""Run by `compare`: runs a script with every generator seeded, so that its two runs draw the same numbers."""

import os
import random
import runpy
import sys

import numpy

from . import library, loading


def main() -> None:
    script = sys.argv[1]
    sys.argv, sys.path[0] = sys.argv[1:], os.path.dirname(os.path.realpath(script))
    if not numpy.__version__.startswith("1."):
        # The original cannot parse a shape that is printed as `(np.int64(2), 3)`.
        vars(numpy)["set_printoptions"](legacy="1.25")
    random.seed(0)
    numpy.random.seed(0)
    # The script may set variables before its own `import mxnet`.
    loading.AFTER_IMPORT.append(lambda mxnet: mxnet.random.seed(0))
    expected = library.chosen()
    runpy.run_path(script, run_name="__main__")
    if "mxnet" in sys.modules and library.chosen() != expected:
        sys.exit("error: the script sets MXNET_LIBRARY_PATH itself, so there is nothing to compare.")


if __name__ == "__main__":
    main()
