"""A workload as data, so that other frameworks run the very same graph, and the work that it needs."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Shapes = list[tuple[int, ...]]


@dataclass(frozen=True)
class Graph:
    symbol: Any
    inputs: dict[str, Any]
    parameters: dict[str, Any]
    #: With labels, the workload is a step of `optimizer` on the cross-entropy.
    labels: Any = None
    optimizer: str | None = None
    #: The parameter whose gradient is the step's result; else that is the loss.
    watched: str | None = None

    def nodes(self) -> list[dict[str, Any]]:
        """Those of the symbol's JSON, each with the shapes of its outputs."""
        arrays, internals = {**self.inputs, **self.parameters}, self.symbol.get_internals()
        _, shapes, _ = internals.infer_shape(**{name: array.shape for name, array in arrays.items()})
        # Names may repeat, but both lists are in one order.
        owners = [(output.name, shape) for output, shape in zip(internals, shapes)]
        nodes: list[dict[str, Any]] = json.loads(self.symbol.tojson())["nodes"]
        for node in nodes:
            node["shapes"] = []
            while owners and owners[0][0] == node["name"]:
                node["shapes"].append(owners.pop(0)[1])
        return nodes

    def save(self, folder: Path) -> None:
        nodes = self.nodes()
        arrays = {**self.inputs, **self.parameters, "labels": self.labels}
        for name, array in arrays.items():
            if array is not None:
                np.save(folder / f"{name}.npy", array.asnumpy())
        forward = sum(
            2 * multiplications(node, [nodes[source]["shapes"][port] for source, port, _ in node["inputs"]])
            for node in nodes
        )
        description = {
            "nodes": nodes,
            "inputs": list(self.inputs),
            "optimizer": self.optimizer,
            "watched": self.watched,
            # Each product has two more in the backward pass.
            "flops": forward * (3 if self.optimizer else 1),
            "bytes": 4 * (self.elements_read(nodes[-1]) + math.prod(nodes[-1]["shapes"][0])),
        }
        (folder / "graph.json").write_text(json.dumps(description))

    def elements_read(self, last: dict[str, Any]) -> int:
        total = sum(array.size for array in {**self.inputs, **self.parameters}.values())
        return min(total, math.prod(last["shapes"][0])) if last["op"] == "take" else total


def multiplications(node: dict[str, Any], inputs: Shapes) -> int:
    """As the definition has them, although Winograd's method needs fewer."""
    results = math.prod(node["shapes"][0])
    if node["op"] in ("Convolution", "FullyConnected"):
        return results * math.prod(inputs[1][1:])
    if node["op"] in ("dot", "batch_dot"):
        return results * inputs[0][-1]
    if node["op"] == "RNN":
        return math.prod(inputs[0][:2]) * inputs[1][0]
    return 0
