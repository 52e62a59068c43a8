"""Checks an installation of mxrs, and compares it with MXNet's own library."""

import argparse
import math
import sys

from . import __version__, compare, doctor


def tolerance(text: str) -> float:
    value = float(text)
    if not 0 <= value < math.inf:
        raise ValueError(text)
    return value


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m mxrs", description=__doc__)
    parser.add_argument("--version", action="version", version=f"mxrs {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("doctor", help=doctor.__doc__, description=doctor.__doc__)
    both = commands.add_parser("compare", help=compare.__doc__, description=compare.__doc__)
    both.add_argument("--rtol", type=tolerance, default=1e-3, help="relative tolerance (%(default)s)")
    both.add_argument("--atol", type=tolerance, default=1e-5, help="absolute tolerance (%(default)s)")
    both.add_argument("--ignore", metavar="REGEX", action="append", default=[], help="text to leave out")
    both.add_argument("script", help="it runs twice, and so writes its files twice")
    both.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to the script")
    given = parser.parse_args()
    if given.command == "doctor":
        return doctor.main()
    return compare.main(
        given.script, given.arguments, compare.Tolerance(given.rtol, given.atol), given.ignore
    )


if __name__ == "__main__":
    sys.exit(main())
