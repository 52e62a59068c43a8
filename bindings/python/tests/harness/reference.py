"""What a call should leave behind, according to the original or to what its record names instead."""

import numpy as np

from .running import as_equivalent, as_list, eagerly, heads_for, labelled, observe, only


def observe_widened(call, arrays, mode):
    narrow = arrays[0].dtype
    wide = "float32" if narrow == "float16" else "float64"
    observed = observe(call, [x.astype(wide) if x.dtype == narrow else x for x in arrays], **mode)
    dtypes = [x.dtype for x in arrays]
    own_dtypes = labelled("input", dtypes) | labelled("gradient", dtypes)
    return {label: x.astype(own_dtypes.get(label, narrow)) for label, x in observed.items()}


def observe_reference(call, training, grad_req):
    """Runs in the original's process."""
    arrays = call.arrays()
    mode = {"training": training, "run": as_equivalent if call.equivalent else eagerly}
    mode["grad_req"] = grad_req if call.has_original_gradients else None
    if call.numpy:
        with np.errstate(all="ignore"):
            outputs = [np.asarray(output) for output in as_list(call.numpy(*arrays))]
        expected = labelled("output", outputs) | labelled("input", arrays)
    elif call.is_widened:
        expected = observe_widened(call, arrays, mode)
    else:
        expected = observe(call, arrays, **mode)

    if grad_req and call.numpy_gradients:
        gradients = as_list(call.numpy_gradients(*heads_for(only("output", expected).values()), *arrays))
        for position, gradient in zip(call.differentiable, gradients):
            expected[f"gradient {position}"] = np.asarray(gradient, arrays[position].dtype)
    return expected
