"""An ONNX graph as it is built: named nodes and constants, and the loops that hold them."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET, IR_VERSION = 19, 9  # the first in which Equal compares strings
ML_DOMAIN, ML_OPSET = "ai.onnx.ml", 2


class Node(NamedTuple):
    operator: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]


class Body(NamedTuple):
    """A whole graph, or that of a loop. Its nodes may read any name from the graphs around it."""

    nodes: list[Node]
    inputs: list[onnx.ValueInfoProto]
    outputs: list[onnx.ValueInfoProto]


def described(name: str, dtype: Any, shape: Sequence[Any] | None = None) -> onnx.ValueInfoProto:
    """An input or an output of a graph."""
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


class Graph:
    """Equal nodes are made once, and each goes in the outermost loop that has its inputs.

    Attributes:
        scopes: The nodes of the whole graph, and then those of each loop that is still open.
        rows: The name of the number of rows in the block that is being scored.
    """

    def __init__(self, taken: Collection[str]) -> None:
        """No name of its own is one of `taken`."""
        self.scopes: list[list[Node]] = [[]]
        self.rows = ""
        self._names = (name for n in itertools.count() if (name := f"_{n}") not in taken)
        self._has_ml_nodes = False
        self._depths: dict[str, int] = {}
        self._known: dict[Any, str] = {}
        self._constants: dict[str, np.ndarray] = {}

    def new_name(self) -> str:
        """For a value of the innermost open loop."""
        name = next(self._names)
        self._depths[name] = len(self.scopes) - 1
        return name

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        """The name of the node's first output."""
        key = operator, inputs, repr(attributes)
        self._has_ml_nodes |= attributes.get("domain") == ML_DOMAIN
        if key not in self._known:
            name = self._known[key] = next(self._names)
            self._depths[name] = max(self._depths.get(each, 0) for each in inputs)
            outputs = (name, next(self._names)) if operator == "TopK" else (name,)
            self.scopes[self._depths[name]].append(Node(operator, inputs, outputs, attributes))
        return self._known[key]

    def constant(self, array: np.ndarray) -> str:
        """Weights stay float32 in the file. The runtime widens them once, as it loads."""
        if array.dtype == np.float64 and array.size > 16:
            with np.errstate(over="ignore"):
                narrow = array.astype(np.float32)
            if np.array_equal(narrow, array):
                return self.add("Cast", self.constant(narrow), to=onnx.TensorProto.DOUBLE)
        content = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
        key = array.dtype.str, array.shape, hashlib.sha256(content).digest()
        if key not in self._known:
            self._known[key] = next(self._names)
            self._constants[self._known[key]] = array
        return self._known[key]

    def integers(self, *values: int) -> str:
        """A constant list, such as that of some axes."""
        return self.constant(np.array(values, np.int64))

    def model(
        self, inputs: list[onnx.ValueInfoProto], outputs: list[onnx.ValueInfoProto]
    ) -> onnx.ModelProto:
        """Without whatever the outputs do not need."""
        needed: set[str] = set()
        graph = _written(Body(self.scopes[0], inputs, outputs), needed)
        graph.initializer.extend(
            numpy_helper.from_array(array, name)
            for name, array in self._constants.items()
            if name in needed
        )
        opsets = [helper.make_opsetid("", OPSET)]
        opsets += [helper.make_opsetid(ML_DOMAIN, ML_OPSET)] if self._has_ml_nodes else []
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)


def _written(body: Body, needed: set[str]) -> onnx.GraphProto:
    """`needed` gains every name that is read."""
    needed.update(output.name for output in body.outputs)
    nodes = []
    for operator, inputs, outputs, attributes in reversed(body.nodes):
        if needed.intersection(outputs):
            needed.update(inputs)
            if "body" in attributes:
                attributes = {"body": _written(attributes["body"], needed)}
            # Older runtimes name their fused nodes after these, and refuse two of one name.
            nodes.append(helper.make_node(operator, inputs, outputs, outputs[0], **attributes))
    return helper.make_graph(nodes[::-1], "handrail", body.inputs, body.outputs)
