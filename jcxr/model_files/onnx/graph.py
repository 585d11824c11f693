"""An ONNX graph under construction, whose only unknown length is the batch's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

# Programs are traced for a batch of this length. It is prime, and longer than any side or count of
# channels, so that a multiple of it can stand only for a multiple of the batch's true length.
BATCH = 100_003

# The name of a tensor of the graph, or else a value that is known already.
Value = str | np.ndarray


def held(dtype: np.dtype) -> np.dtype:
    """The type that stands for `dtype`. ONNX Runtime has few kernels for narrow integers."""
    return np.dtype(np.int32) if dtype.kind in "iu" else dtype


class Graph:
    """`source` names the input, whose first length is the batch's."""

    def __init__(self, source: str) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._names: dict[tuple[Any, ...], str] = {}
        self._films = self.add("Shape", source, end=1)

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Adds a node with one output, and returns that output's name."""
        name = f"{operator}_{len(self.nodes)}"
        inputs = tuple(x if isinstance(x, str) else self._constant(x) for x in inputs)
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def lengths(self, lengths: Sequence[int]) -> Value:
        """A vector of whole numbers, of which some may be multiples of `BATCH`."""
        numbers = np.array(lengths, np.int64)
        factors = np.where(numbers % BATCH, 0, numbers // BATCH)
        if not factors.any():
            return numbers
        return self.add("Add", self.add("Mul", self._films, factors), numbers - BATCH * factors)

    def _constant(self, value: Any) -> str:
        """A weight that is used twice is stored once."""
        array = np.asarray(value)
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._names:
            self._names[key] = f"constant_{len(self.constants)}"
            self.constants.append(numpy_helper.from_array(array, self._names[key]))
        return self._names[key]
