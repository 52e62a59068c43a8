"""`mx.np`: making, reshaping, reordering, joining and splitting arrays."""

import numpy as np

from harness import array, distinct, floats, ints, record
from harness.record import np_call as call

WRONG = "the original turns the gradient the wrong way"

record("_npi_zeros", call(shape=(2, 0)), call(shape=(), dtype="bool"))
record("_npi_ones", call(shape=(2, 3), dtype="int32"))
record("_npi_identity", call(shape=(3, 3)))
record("_npi_full_like", call(floats(2), fill_value=2.5), call(ints(2), fill_value=1, dtype="bool"))
record("_npi_arange", call(start=1, stop=2, step=0.3), call(start=3, stop=1, dtype="int32"))
record("_npi_logspace", call(start=1, stop=3, num=4, endpoint=False, base=2))
record("_npi_eye", call(N=3, M=4, k=-1), call(N=-1).fails("'N'"))
record("_npi_indices", call(dimensions=(2, 3)))
for name in ["hanning", "hamming", "blackman"]:
    record(f"_npi_{name}", call(M=6), call(M=1))

record(
    "_np_reshape", call(floats(2, 3), newshape=(-1, 2)), call(floats(2, 3), newshape=(4, -1)).fails("reshape")
)
record(
    "_npx_reshape",
    call(floats(2, 1, 4, 2, 2), newshape=(-2, -3, -6, -1, 2, -5)),
    call(floats(2, 3, 2), newshape=(-4, -1), reverse=True),
    call(floats(2, 3), newshape=(-3, -4)).fails("reshape"),
)
record(
    "_np_squeeze", call(floats(1, 1)), call(floats(1, 2, 1), axis=-1), call(floats(2), axis=0).fails("length")
)
record(
    "_npi_broadcast_to", call(floats(3, 1), shape=(2, -2, 2)), call(floats(3), shape=(2,)).fails("broadcast")
)
for rank in "123":
    record(f"_np_atleast_{rank}d", call(ints(), ints(2), ints(2, 3)))

record(
    "_np_transpose",
    call(floats(2, 3, 4)),
    call(floats(2, 3, 4), axes=(1, -1, 0)),
    call(floats(2, 3), axes=(0, 0)).fails("twice", ValueError),
)
record("_np_moveaxis", call(floats(2, 3, 4, 1), source=(0, 1), destination=(-1, 0)))
record("_npi_flip", call(floats(2, 3), axis=None), call(floats(2, 3), axis=1))
record(
    "_npi_rot90",
    call(floats(2, 3), axes=(0, 1)).gradients_by_differences(WRONG),
    call(floats(2, 3, 2), k=-1, axes=(2, 1)).gradients_by_differences(WRONG),
)
record("_np_roll", call(floats(2, 3), shift=-2), call(floats(3, 4), shift=(1, 7), axis=(0, 1)))

record(
    "_npi_concatenate",
    call(floats(2, 1), floats(2, 0), floats(2, 3), axis=1),
    call(floats(2, 2), floats(3), axis=None),
    call(floats(2, 2), floats(2, 3), axis=0).fails("cannot join"),
)
record("_npi_stack", call(floats(2), floats(2), axis=-1))
record("_npi_vstack", call(floats(3), floats(2, 3)))
record("_npi_hstack", call(floats(), floats(2)), call(floats(2, 1), floats(2, 2)))
record("_npi_dstack", call(floats(2), floats(2)))
record("_npi_column_stack", call(floats(3), floats(3, 2)))
record("_npi_hsplit", call(floats(4), indices=(), sections=2), call(floats(2, 4), indices=(0, 1, 3)))
record("_npi_dsplit", call(floats(2, 1, 4), indices=(0, 3), axis=2))

record("_np_diag", call(floats(3), k=-1), call(floats(3, 4), k=2), call(floats(2, 2, 2)).fails("matrix"))
record("_np_diagflat", call(floats(2, 2), k=1))
record("_np_diagonal", call(floats(3, 2, 4), offset=1, axis1=0, axis2=2))
record("_np_trace", call(floats(3, 2, 4), offset=-1, axis1=2, axis2=0), call(floats(2, 2), offset=5))
record("_npi_tril", call(floats(2, 3, 3), k=-1), call(floats(3)))
record("_npi_diag_indices_from", call(ints(3, 3)), call(ints(2, 3)).fails("one length"))

WIDTHS = ((1, 0), (4, 2))
record(
    "_npi_pad",
    call(floats(2, 3), pad_width=WIDTHS, constant_value=2),
    *[
        call(distinct(2, 3), pad_width=WIDTHS, mode=mode).like_numpy(
            "the original has no gradient in this mode", lambda x, mode=mode: np.pad(x, WIDTHS, mode)
        )
        for mode in ["edge", "reflect", "symmetric", "maximum", "minimum"]
    ],
    call(floats(0, 3), pad_width=WIDTHS, mode="edge").fails("empty"),
)

NONE = "the original has no gradient"
record(
    "_npi_insert_scalar",
    call(floats(3, 2), floats(2, 3), int_ind=-1, axis=1).gradients_by_differences(NONE),
    call(ints(2, 2), val=7, int_ind=1),
    call(ints(2), val=7, int_ind=3).fails("out of bounds"),
)
record("_npi_insert_slice", call(ints(5), ints(3), start=4, step=-2))
record(
    "_npi_insert_tensor",
    call(ints(2, 3), ints(3), array([3, 0, -3], "int64"), axis=1),
    call(ints(2), ints(1), array([3], "int64")).fails("out of bounds", deferred=True),
)
record(
    "_npi_delete",
    call(floats(2, 5), start=-1, step=-2, axis=1).gradients_by_differences(NONE),
    call(ints(2, 2), int_ind=-1),
    call(ints(2), int_ind=2).fails("out of bounds"),
)
