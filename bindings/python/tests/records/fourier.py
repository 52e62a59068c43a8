"""Fourier transforms."""

import numpy as np

from harness import call, floats, ints, record

ON_GPU = "the original needs a GPU"


def forward(x):
    spectrum = np.fft.fft(x)
    return np.stack([spectrum.real, spectrum.imag], -1).reshape(*x.shape[:-1], -1).astype(x.dtype)


def inverse(x):
    pairs = x.astype("float64")
    return np.fft.ifft(pairs[..., ::2] + 1j * pairs[..., 1::2], norm="forward").real.astype(x.dtype)


# Each is the other's adjoint.
for name, transform, adjoint, width in [
    ("_contrib_fft", forward, inverse, 1),
    ("_contrib_ifft", inverse, forward, 2),
]:
    # One product, several, a prime length, and a prime factor.
    inputs = [floats(2, 1, 3, 7 * width), floats(2, 1000 * width), floats(3, 9 * width, dtype="float16")]
    inputs += [floats(2, length * width, dtype="float64") for length in [1, 67, 3 * 71]]
    record(
        name,
        *[call(x).like_numpy(ON_GPU, transform, lambda head, _, f=adjoint: f(head)) for x in inputs],
        call(ints(2, 4)).fails("must be a float"),
        *([call(floats(2, 5)).fails("holds pairs")] if width == 2 else []),
        eager=True,
    )
