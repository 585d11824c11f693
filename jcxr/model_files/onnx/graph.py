"""Builds an ONNX graph in which only the batch size is unknown."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

# The batch size for which programs are traced. It is prime, and larger than any side or count of
# channels, so a multiple of it in a shape can stand only for a multiple of the true batch size.
BATCH = 100_003

# A tensor of the graph, by its name, or a constant.
Value = str | np.ndarray


def onnx_dtype(dtype: np.dtype) -> np.dtype:
    """Returns the dtype that stands for `dtype` in the graph.

    All integers become int32, since ONNX Runtime has few kernels for narrower ones.
    """
    return np.dtype(np.int32) if dtype.kind in "iu" else dtype


class Graph:
    """Collects the nodes and constants of an ONNX graph.

    Args:
        input_name: the name of the graph's input, whose first axis is the batch.

    Attributes:
        nodes: the operations, in the order in which they run.
        constants: the weights and other fixed tensors, which ONNX calls initializers.
    """

    def __init__(self, input_name: str) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._constant_names: dict[tuple[Any, ...], str] = {}
        self._batch_size = self.add("Shape", input_name, end=1)

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Adds a node with one output, and returns that output's name.

        An input is the name of a tensor, or an array or a number, which is stored as a constant.
        """
        name = f"{operator}_{len(self.nodes)}"
        inputs = tuple(x if isinstance(x, str) else self._constant(x) for x in inputs)
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def int_vector(self, values: Sequence[int]) -> Value:
        """Returns an int64 vector, such as a shape, with the true batch size for `BATCH`."""
        numbers = np.array(values, np.int64)
        batch_factors = np.where(numbers % BATCH, 0, numbers // BATCH)
        if not batch_factors.any():
            return numbers
        batch_terms = self.add("Mul", self._batch_size, batch_factors)
        return self.add("Add", batch_terms, numbers - BATCH * batch_factors)

    def _constant(self, value: Any) -> str:
        """Stores `value`, unless an equal constant is stored already, and returns its name."""
        array = np.asarray(value)
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._constant_names:
            name = f"constant_{len(self.constants)}"
            self._constant_names[key] = name
            self.constants.append(numpy_helper.from_array(array, name))
        return self._constant_names[key]
