"""Which of a test's many cases `make test` leaves to a longer target."""

import zlib

import pytest


def slow(cases):
    return [pytest.param(case, marks=pytest.mark.slow) for case in cases]


def mostly_slow(cases, quick_one_in):
    """A case's name decides, so that new cases do not move the others."""

    def marks(case):
        return [] if zlib.crc32(str(case).encode()) % quick_one_in == 0 else [pytest.mark.slow]

    return [pytest.param(case, id=str(case), marks=marks(case)) for case in cases]
