"""JAX's primitives as ONNX's operators. One with no counterpart raises NotImplementedError."""

import functools
import string
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax.extend import core
from onnx import TensorProto, helper

from jcxr.model_files.onnx.graph import BATCH, Graph, Value, held

OPSET = 18

_SAME = {
    **{name: name.capitalize() for name in ("add", "sub", "mul", "div", "max", "min", "neg")},
    **{name: name.capitalize() for name in ("abs", "exp", "log", "sqrt", "tanh", "erf")},
    **{name: name.capitalize() for name in ("sin", "cos", "pow", "floor", "sign")},
    **{name: name.capitalize() for name in ("and", "or", "not")},
    **{"eq": "Equal", "gt": "Greater", "ge": "GreaterOrEqual", "lt": "Less", "le": "LessOrEqual"},
    **{"logistic": "Sigmoid", "stop_gradient": "Identity", "copy": "Identity"},
}
_REDUCTIONS = {"reduce_sum": "ReduceSum", "reduce_max": "ReduceMax", "reduce_min": "ReduceMin"}
_CALLS = ("jit", "pjit", "custom_jvp_call", "custom_vjp_call")


def translate(graph: Graph, program: core.ClosedJaxpr, inputs: Sequence[Value]) -> list[Value]:
    """Adds `program` to `graph`, and returns its outputs."""
    jaxpr = program.jaxpr
    values: dict[Any, Value] = dict(zip(jaxpr.invars, inputs, strict=True))
    values.update(zip(jaxpr.constvars, map(np.asarray, program.consts), strict=True))

    def value(var: Any) -> Value:
        dtype = held(var.aval.dtype)
        return np.asarray(var.val, dtype) if isinstance(var, core.Literal) else values[var]

    for step in jaxpr.eqns:
        name, operands = step.primitive.name, [value(var) for var in step.invars]
        outputs: Any
        if name in _CALLS:
            outputs = translate(
                graph, step.params.get("call_jaxpr") or step.params["jaxpr"], operands
            )
        elif name in _SAME:
            outputs = [graph.add(_SAME[name], *operands)]
        elif name in _REDUCTIONS:
            axes = graph.lengths(step.params["axes"])
            options = {"keepdims": 0, "noop_with_empty_axes": 1}
            outputs = [graph.add(_REDUCTIONS[name], *operands, axes, **options)]
        elif name in _RULES:
            outputs = _RULES[name](graph, step, *operands)
            outputs = outputs if step.primitive.multiple_results else [outputs]
        else:
            raise NotImplementedError(f"the operation {name}")
        values.update(zip(step.outvars, outputs, strict=True))
    return [value(var) for var in jaxpr.outvars]


def _reshape(graph: Graph, step: Any, x: Value) -> str:
    if step.params.get("dimensions") and step.primitive.name == "reshape":
        x = graph.add("Transpose", x, perm=step.params["dimensions"])
    return graph.add("Reshape", x, graph.lengths(step.outvars[0].aval.shape))


def _broadcast(graph: Graph, step: Any, x: Value) -> str:
    shape = step.params["shape"]
    new = [axis for axis in range(len(shape)) if axis not in step.params["broadcast_dimensions"]]
    x = graph.add("Unsqueeze", x, graph.lengths(new)) if new else x
    return graph.add("Expand", x, graph.lengths(shape))


def _cast(graph: Graph, step: Any, x: Value) -> str:
    return graph.add(
        "Cast", x, to=helper.np_dtype_to_tensor_dtype(held(step.outvars[0].aval.dtype))
    )


def _cut(graph: Graph, x: Value, *vectors: Sequence[Any]) -> str:
    """`vectors` are the starts, the ends, the axes and perhaps the strides."""
    return graph.add("Slice", x, *map(graph.lengths, vectors))


def _slice(graph: Graph, step: Any, x: Value) -> str:
    starts, ends = step.params["start_indices"], step.params["limit_indices"]
    strides = step.params["strides"] or [1] * len(starts)
    return _cut(graph, x, starts, ends, range(len(starts)), strides)


def _split(graph: Graph, step: Any, x: Value) -> list[str]:
    sizes, axis = step.params["sizes"], step.params["axis"]
    ends = [sum(sizes[:count]) for count in range(len(sizes) + 1)]
    return [_cut(graph, x, [ends[i]], [ends[i + 1]], [axis]) for i in range(len(sizes))]


def _reverse(graph: Graph, step: Any, x: Value) -> str:
    count = len(axes := step.params["dimensions"])
    return _cut(graph, x, [-1] * count, [-(2**62)] * count, axes, [-1] * count)


def _pad(graph: Graph, step: Any, x: Value, fill: Value) -> str:
    before, after, between = zip(*step.params["padding_config"], strict=True)
    if any(between):
        raise NotImplementedError("padding between pixels")
    x = graph.add("Pad", x, graph.lengths([max(n, 0) for n in before + after]), fill)
    starts, shape = [max(-n, 0) for n in before], step.outvars[0].aval.shape
    ends = [start + length for start, length in zip(starts, shape, strict=True)]
    return _cut(graph, x, starts, ends, range(len(shape))) if min(before + after) < 0 else x


def _select(graph: Graph, step: Any, which: Value, *cases: Value) -> str:
    if step.invars[0].aval.dtype != bool:
        raise NotImplementedError("a choice among several arrays")
    return graph.add("Where", which, cases[1], cases[0])


def _iota(graph: Graph, step: Any) -> str:
    shape, axis = step.params["shape"], step.params["dimension"]
    if shape[axis] % BATCH == 0:
        raise NotImplementedError("numbering the films of a batch")
    numbers = np.arange(shape[axis], dtype=held(step.params["dtype"]))
    numbers = numbers.reshape(-1, *[1] * (len(shape) - axis - 1))
    return graph.add("Expand", numbers, graph.lengths(shape))


def _dot(graph: Graph, step: Any, a: Value, b: Value) -> str:
    (summed_a, summed_b), (batch_a, batch_b) = step.params["dimension_numbers"]
    letters = iter(string.ascii_lowercase)
    left, right = ([next(letters) for _ in var.aval.shape] for var in step.invars)
    for i, j in zip((*summed_a, *batch_a), (*summed_b, *batch_b), strict=True):
        right[j] = left[i]
    free = [letter for letter in left + right if (letter in left) != (letter in right)]
    result = "".join([left[i] for i in batch_a] + free)
    return graph.add("Einsum", a, b, equation=f"{''.join(left)},{''.join(right)}->{result}")


def _convolve(graph: Graph, step: Any, x: Value, kernel: Value) -> str:
    options = step.params
    if options["batch_group_count"] > 1:
        raise NotImplementedError("a convolution across films")
    of_input, of_kernel, of_output = options["dimension_numbers"]
    x, shape = (
        graph.add("Transpose", x, perm=of_input),
        np.take(step.invars[0].aval.shape, of_input),
    )
    for axis, gap in enumerate(options["lhs_dilation"], 2):
        x = _spread(graph, x, shape, axis, gap) if gap > 1 else x
    y = graph.add(
        "Conv",
        x,
        graph.add("Transpose", kernel, perm=of_kernel),
        strides=options["window_strides"],
        dilations=options["rhs_dilation"],
        pads=np.transpose(options["padding"]).ravel().tolist(),
        group=options["feature_group_count"],
    )
    return graph.add("Transpose", y, perm=np.argsort(of_output).tolist())


def _spread(graph: Graph, x: Value, shape: np.ndarray, axis: int, gap: int) -> str:
    """Puts zeros between the entries along `axis`, and updates `shape`."""
    x = graph.add("Unsqueeze", x, graph.lengths([axis + 1]))
    x = graph.add("Pad", x, graph.lengths([0, gap - 1]), np.float32(0), graph.lengths([axis + 1]))
    shape[axis] *= gap
    x = graph.add("Reshape", x, graph.lengths(shape.tolist()))
    shape[axis] -= gap - 1
    return _cut(graph, x, [0], [shape[axis]], [axis])


def _pool(graph: Graph, step: Any, x: Value) -> str:
    """Over the middle axes of (N, H, W, C)."""
    window, strides = step.params["window_dimensions"], step.params["window_strides"]
    dilations = (*step.params["base_dilation"], *step.params["window_dilation"])
    if len(window) != 4 or max(*window[::3], *strides[::3], *dilations) > 1:
        raise NotImplementedError("pooling that is not of plain windows of pixels")
    pads = np.transpose(step.params["padding"][1:3]).ravel().tolist()
    options = {"kernel_shape": window[1:3], "strides": strides[1:3], "pads": pads}
    x = graph.add("Transpose", x, perm=(0, 3, 1, 2))
    if step.primitive.name == "reduce_window_max":
        x = graph.add("MaxPool", x, **options)
    else:
        x = graph.add("AveragePool", x, count_include_pad=1, **options)
        x = graph.add("Mul", x, np.float32(np.prod(window)))
    return graph.add("Transpose", x, perm=(0, 2, 3, 1))


def _gather(graph: Graph, step: Any, x: Value, indices: Value) -> str:
    """Whole slices along some axes, as indexing and nearest-neighbour resizing take them."""
    numbers, shape = step.params["dimension_numbers"], step.invars[0].aval.shape
    axes, result = list(numbers.start_index_map), step.outvars[0].aval.shape
    rest = [axis for axis in range(len(shape)) if axis not in axes]
    whole = all(step.params["slice_sizes"][axis] == shape[axis] for axis in rest)
    if not whole or sorted(axes) != list(numbers.collapsed_slice_dims):
        raise NotImplementedError("gathering parts of an axis")
    x = graph.add("Transpose", x, perm=axes + rest)
    x = graph.add("GatherND", x, graph.add("Cast", indices, to=TensorProto.INT64))
    found = [axis for axis in range(len(result)) if axis not in numbers.offset_dims]
    return graph.add("Transpose", x, perm=np.argsort([*found, *numbers.offset_dims]).tolist())


def _stack(graph: Graph, step: Any, *parts: Value) -> str:
    axis = step.params["axis"]
    parts = tuple(graph.add("Unsqueeze", part, graph.lengths([axis])) for part in parts)
    return graph.add("Concat", *parts, axis=axis)


def _with(operator: str, attribute: str, key: str, graph: Graph, step: Any, *xs: Value) -> str:
    return graph.add(operator, *xs, **{attribute: step.params[key]})


_RULES: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast,
    "concatenate": functools.partial(_with, "Concat", "axis", "dimension"),
    "conv_general_dilated": _convolve,
    "convert_element_type": _cast,
    "dot_general": _dot,
    "erfc": lambda graph, _, x: graph.add("Sub", np.float32(1), graph.add("Erf", x)),
    "expm1": lambda graph, _, x: graph.add("Sub", graph.add("Exp", x), np.float32(1)),
    "gather": _gather,
    "integer_pow": lambda graph, step, x: graph.add("Pow", x, np.float32(step.params["y"])),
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
    "transpose": functools.partial(_with, "Transpose", "perm", "permutation"),
}
