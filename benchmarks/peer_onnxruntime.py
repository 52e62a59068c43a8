"""Runs the model.onnx that peer_torch.py exported on ONNX Runtime, for speed.py.

peer_onnxruntime.py FOLDER
"""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from turns import checksum, serve


def main(folder: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
    options.log_severity_level = 3
    model = onnxruntime.InferenceSession(folder / "model.onnx", options, providers=["CPUExecutionProvider"])
    inputs = {port.name: np.load(folder / f"{port.name}.npy") for port in model.get_inputs()}

    def step() -> Any:
        return model.run(None, inputs)[0]

    serve(step, checksum=checksum(step()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
