"""Translates a traced JAX program, a jaxpr, into ONNX operators.

A rule translates one primitive. It takes the graph, the jaxpr's equation and the operands, adds
nodes to the graph, and returns the name of the result.
"""

import itertools
import string
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax.extend import core
from onnx import TensorProto, helper

from jcxr.model_files.onnx.graph import BATCH, Graph, Value, onnx_dtype

OPSET = 18

# Primitives that are one ONNX operator with the same operands.
_ELEMENTWISE = {
    **{name: name.capitalize() for name in ("add", "sub", "mul", "div", "max", "min", "neg")},
    **{name: name.capitalize() for name in ("abs", "exp", "log", "sqrt", "tanh", "erf")},
    **{name: name.capitalize() for name in ("sin", "cos", "pow", "floor", "sign")},
    **{name: name.capitalize() for name in ("and", "or", "not")},
    **{"eq": "Equal", "gt": "Greater", "ge": "GreaterOrEqual", "lt": "Less", "le": "LessOrEqual"},
    **{"logistic": "Sigmoid", "stop_gradient": "Identity", "copy": "Identity"},
}
_REDUCTIONS = {"reduce_sum": "ReduceSum", "reduce_max": "ReduceMax", "reduce_min": "ReduceMin"}
# Primitives that call another jaxpr, which is inlined.
_CALLS = ("jit", "pjit", "custom_jvp_call", "custom_vjp_call")
_BEFORE_FIRST = -(2**62)  # The end of a backward slice that includes index 0.


def translate(graph: Graph, program: core.ClosedJaxpr, inputs: Sequence[Value]) -> list[Value]:
    """Adds `program`, applied to `inputs`, to `graph`, and returns its outputs.

    Raises:
        NotImplementedError: if an operation has no translation. The message names it in a phrase
            that fits into a sentence.
    """
    jaxpr = program.jaxpr
    values: dict[Any, Value] = dict(zip(jaxpr.invars, inputs, strict=True))
    values.update(zip(jaxpr.constvars, map(np.asarray, program.consts), strict=True))

    def read(var: Any) -> Value:
        if isinstance(var, core.Literal):
            return np.asarray(var.val, onnx_dtype(var.aval.dtype))  # type: ignore[attr-defined]
        return values[var]

    for eqn in jaxpr.eqns:
        outputs = _translate_equation(graph, eqn, [read(var) for var in eqn.invars])
        values.update(zip(eqn.outvars, outputs, strict=True))
    return [read(var) for var in jaxpr.outvars]


def _translate_equation(graph: Graph, eqn: Any, operands: list[Value]) -> list[Value]:
    name = eqn.primitive.name
    if name in _CALLS:
        return translate(graph, eqn.params.get("call_jaxpr") or eqn.params["jaxpr"], operands)
    if name in _ELEMENTWISE:
        return [graph.add(_ELEMENTWISE[name], *operands)]
    if name in _REDUCTIONS:
        axes = graph.int_vector(eqn.params["axes"])
        return [graph.add(_REDUCTIONS[name], *operands, axes, keepdims=0, noop_with_empty_axes=1)]
    if name in _RULES:
        result = _RULES[name](graph, eqn, *operands)
        return result if eqn.primitive.multiple_results else [result]
    raise NotImplementedError(f"the operation {name}")


def _add_slice(
    graph: Graph,
    x: Value,
    starts: Sequence[int],
    ends: Sequence[int],
    axes: Sequence[int],
    steps: Sequence[int] | None = None,
) -> str:
    vectors = [starts, ends, axes] if steps is None else [starts, ends, axes, steps]
    return graph.add("Slice", x, *map(graph.int_vector, vectors))


def _onnx_pads(padding: Sequence[tuple[int, int]]) -> list[int]:
    """Reorders a (before, after) for each axis as ONNX does: all befores, then all afters."""
    return np.transpose(padding).ravel().tolist()


def _reshape(graph: Graph, eqn: Any, x: Value) -> str:
    if eqn.primitive.name == "reshape" and eqn.params.get("dimensions"):
        x = graph.add("Transpose", x, perm=eqn.params["dimensions"])
    return graph.add("Reshape", x, graph.int_vector(eqn.outvars[0].aval.shape))


def _broadcast(graph: Graph, eqn: Any, x: Value) -> str:
    shape = eqn.params["shape"]
    old_axes = eqn.params["broadcast_dimensions"]
    new_axes = [axis for axis in range(len(shape)) if axis not in old_axes]
    if new_axes:
        x = graph.add("Unsqueeze", x, graph.int_vector(new_axes))
    return graph.add("Expand", x, graph.int_vector(shape))


def _cast(graph: Graph, eqn: Any, x: Value) -> str:
    dtype = onnx_dtype(eqn.outvars[0].aval.dtype)
    return graph.add("Cast", x, to=helper.np_dtype_to_tensor_dtype(dtype))


def _slice(graph: Graph, eqn: Any, x: Value) -> str:
    starts = eqn.params["start_indices"]
    ends = eqn.params["limit_indices"]
    steps = eqn.params["strides"] or [1] * len(starts)
    return _add_slice(graph, x, starts, ends, axes=range(len(starts)), steps=steps)


def _split(graph: Graph, eqn: Any, x: Value) -> list[str]:
    axes = [eqn.params["axis"]]
    bounds = itertools.accumulate(eqn.params["sizes"], initial=0)
    return [_add_slice(graph, x, [start], [end], axes) for start, end in itertools.pairwise(bounds)]


def _reverse(graph: Graph, eqn: Any, x: Value) -> str:
    axes = eqn.params["dimensions"]
    count = len(axes)
    return _add_slice(graph, x, [-1] * count, [_BEFORE_FIRST] * count, axes, steps=[-1] * count)


def _pad(graph: Graph, eqn: Any, x: Value, fill: Value) -> str:
    """Translates padding, of which the negative part becomes a slice."""
    before, after, interior = zip(*eqn.params["padding_config"], strict=True)
    if any(interior):
        raise NotImplementedError("padding between pixels")
    x = graph.add("Pad", x, graph.int_vector([max(n, 0) for n in before + after]), fill)
    if min(before + after) >= 0:
        return x
    shape = eqn.outvars[0].aval.shape
    starts = [max(-n, 0) for n in before]
    ends = [start + length for start, length in zip(starts, shape, strict=True)]
    return _add_slice(graph, x, starts, ends, axes=range(len(shape)))


def _select(graph: Graph, eqn: Any, condition: Value, *cases: Value) -> str:
    if eqn.invars[0].aval.dtype != bool:
        raise NotImplementedError("a choice among several arrays")
    if_false, if_true = cases
    return graph.add("Where", condition, if_true, if_false)


def _iota(graph: Graph, eqn: Any) -> str:
    shape = eqn.params["shape"]
    axis = eqn.params["dimension"]
    if shape[axis] % BATCH == 0:
        raise NotImplementedError("numbering the films of a batch")
    indices = np.arange(shape[axis], dtype=onnx_dtype(eqn.params["dtype"]))
    later_axes = (1,) * (len(shape) - axis - 1)
    return graph.add("Expand", indices.reshape(-1, *later_axes), graph.int_vector(shape))


def _dot(graph: Graph, eqn: Any, lhs: Value, rhs: Value) -> str:
    """Translates `dot_general` into a MatMul if it is one, or else an Einsum, which is slower."""
    (lhs_contracted, rhs_contracted), (lhs_batch, rhs_batch) = eqn.params["dimension_numbers"]
    letters = iter(string.ascii_lowercase)
    left = [next(letters) for _ in eqn.invars[0].aval.shape]
    right = [next(letters) for _ in eqn.invars[1].aval.shape]
    for i, j in zip((*lhs_contracted, *lhs_batch), (*rhs_contracted, *rhs_batch), strict=True):
        right[j] = left[i]
    batch = [left[i] for i in lhs_batch]
    free = [letter for letter in left + right if (letter in left) != (letter in right)]
    summed = [left[i] for i in lhs_contracted]
    is_of_matrices = len(free) == 2 and len(summed) == 1
    if is_of_matrices and (left, right) == ([*batch, free[0], *summed], [*batch, *summed, free[1]]):
        return graph.add("MatMul", lhs, rhs)
    equation = f"{''.join(left)},{''.join(right)}->{''.join(batch + free)}"
    return graph.add("Einsum", lhs, rhs, equation=equation)


def _convolve(graph: Graph, eqn: Any, x: Value, kernel: Value) -> str:
    """Translates a convolution in any layout into ONNX's, whose channels come first."""
    params = eqn.params
    if params["batch_group_count"] > 1:
        raise NotImplementedError("a convolution across films")
    input_axes, kernel_axes, output_axes = params["dimension_numbers"]
    x = graph.add("Transpose", x, perm=input_axes)
    shape = [eqn.invars[0].aval.shape[axis] for axis in input_axes]
    for axis, dilation in enumerate(params["lhs_dilation"], 2):
        if dilation > 1:
            x, shape = _dilate(graph, x, shape, axis, dilation)
    y = graph.add(
        "Conv",
        x,
        graph.add("Transpose", kernel, perm=kernel_axes),
        strides=params["window_strides"],
        dilations=params["rhs_dilation"],
        pads=_onnx_pads(params["padding"]),
        group=params["feature_group_count"],
    )
    return graph.add("Transpose", y, perm=np.argsort(output_axes).tolist())


def _dilate(
    graph: Graph, x: Value, shape: list[int], axis: int, dilation: int
) -> tuple[str, list[int]]:
    """Puts `dilation` - 1 zeros between the entries along `axis`, and returns the new shape too."""
    new_axis = graph.int_vector([axis + 1])
    x = graph.add("Unsqueeze", x, new_axis)
    x = graph.add("Pad", x, graph.int_vector([0, dilation - 1]), np.float32(0), new_axis)
    shape = shape.copy()
    shape[axis] *= dilation
    x = graph.add("Reshape", x, graph.int_vector(shape))
    shape[axis] -= dilation - 1  # No zeros follow the last entry.
    return _add_slice(graph, x, [0], [shape[axis]], [axis]), shape


def _pool(graph: Graph, eqn: Any, x: Value) -> str:
    """Translates a maximum or a sum over windows of the middle axes of (N, H, W, C)."""
    window = eqn.params["window_dimensions"]
    strides = eqn.params["window_strides"]
    dilations = (*eqn.params["base_dilation"], *eqn.params["window_dilation"])
    if len(window) != 4 or max(window[0], window[3], strides[0], strides[3], *dilations) > 1:
        raise NotImplementedError("pooling that is not of plain windows of pixels")
    pads = _onnx_pads(eqn.params["padding"][1:3])
    attributes = {"kernel_shape": window[1:3], "strides": strides[1:3], "pads": pads}
    x = graph.add("Transpose", x, perm=(0, 3, 1, 2))
    if eqn.primitive.name == "reduce_window_max":
        x = graph.add("MaxPool", x, **attributes)
    else:
        x = graph.add("AveragePool", x, count_include_pad=1, **attributes)
        x = graph.add("Mul", x, np.float32(np.prod(window)))
    return graph.add("Transpose", x, perm=(0, 2, 3, 1))


def _gather(graph: Graph, eqn: Any, x: Value, indices: Value) -> str:
    """Translates a gather of whole slices, as indexing and nearest-neighbour resizing make."""
    numbers = eqn.params["dimension_numbers"]
    shape = eqn.invars[0].aval.shape
    indexed_axes = list(numbers.start_index_map)
    other_axes = [axis for axis in range(len(shape)) if axis not in indexed_axes]
    takes_whole_slices = all(eqn.params["slice_sizes"][axis] == shape[axis] for axis in other_axes)
    if not takes_whole_slices or sorted(indexed_axes) != list(numbers.collapsed_slice_dims):
        raise NotImplementedError("gathering parts of an axis")
    x = graph.add("Transpose", x, perm=indexed_axes + other_axes)
    x = graph.add("GatherND", x, graph.add("Cast", indices, to=TensorProto.INT64))
    output_axes = range(eqn.outvars[0].aval.ndim)
    index_axes = [axis for axis in output_axes if axis not in numbers.offset_dims]
    return graph.add("Transpose", x, perm=np.argsort([*index_axes, *numbers.offset_dims]).tolist())


def _stack(graph: Graph, eqn: Any, *arrays: Value) -> str:
    axis = eqn.params["axis"]
    expanded = [graph.add("Unsqueeze", x, graph.int_vector([axis])) for x in arrays]
    return graph.add("Concat", *expanded, axis=axis)


def _concatenate(graph: Graph, eqn: Any, *arrays: Value) -> str:
    return graph.add("Concat", *arrays, axis=eqn.params["dimension"])


def _transpose(graph: Graph, eqn: Any, x: Value) -> str:
    return graph.add("Transpose", x, perm=eqn.params["permutation"])


_RULES: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast,
    "concatenate": _concatenate,
    "conv_general_dilated": _convolve,
    "convert_element_type": _cast,
    "dot_general": _dot,
    "erfc": lambda graph, _, x: graph.add("Sub", np.float32(1), graph.add("Erf", x)),
    "expm1": lambda graph, _, x: graph.add("Sub", graph.add("Exp", x), np.float32(1)),
    "gather": _gather,
    "integer_pow": lambda graph, eqn, x: graph.add("Pow", x, np.float32(eqn.params["y"])),
    "iota": _iota,
    "log1p": lambda graph, _, x: graph.add("Log", graph.add("Add", x, np.float32(1))),
    "ne": lambda graph, _, a, b: graph.add("Not", graph.add("Equal", a, b)),
    "pad": _pad,
    "reduce_window_max": _pool,
    "reduce_window_sum": _pool,
    "reshape": _reshape,
    "rev": _reverse,
    "rsqrt": lambda graph, _, x: graph.add("Reciprocal", graph.add("Sqrt", x)),
    "select_n": _select,
    "slice": _slice,
    "split": _split,
    "square": lambda graph, _, x: graph.add("Mul", x, x),
    "squeeze": _reshape,
    "stack": _stack,
    "transpose": _transpose,
}
