"""A model as an ONNX file that says how to use it, and is proven equal before it is written."""

import dataclasses
import json

import jax
import numpy as np
import onnxruntime
from onnx import TensorProto, helper

from jcxr.data.phantoms.radiograph import make_phantom
from jcxr.errors import InputError
from jcxr.imaging.geometry import resize
from jcxr.inference.model_file import Model
from jcxr.inference.neural import forward
from jcxr.inference.onnx.graph import BATCH, Graph
from jcxr.inference.onnx.operators import OPSET, translate

_INPUT, _OUTPUT = "image", "probabilities"
_MOST_BYTES = 2**31  # Protocol Buffers' limit.
_INSTEAD = "Export it as .safetensors."


def to_onnx(model: Model) -> bytes:
    """Raises `InputError` if ONNX cannot hold all of `model`."""

    def network(variables: dict, images: jax.Array) -> jax.Array:
        return forward(model, variables, images[:, 0])

    if model.shapes:
        raise InputError(f"ONNX cannot hold a shape model. {_INSTEAD} Or add --no-shape-model.")
    weights, size = jax.tree.leaves(model.variables), model.preprocessing.size
    if sum(weight.nbytes for weight in weights) >= _MOST_BYTES:
        raise InputError(f"An ONNX file cannot hold 2 GB of weights. {_INSTEAD}")
    graph, images = Graph(_INPUT), jax.ShapeDtypeStruct((BATCH, 1, size, size), np.float32)
    try:
        program = jax.make_jaxpr(network)(model.variables, images)
        (result,) = translate(graph, program, [*weights, _INPUT])
    except NotImplementedError as error:
        raise InputError(f"This model cannot be written as ONNX, for {error}. {_INSTEAD}") from None
    names = model.network.structures.names
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", channels, size, size])]
        for name, channels in ((_INPUT, 1), (_OUTPUT, len(names)))
    ]
    nodes = [*graph.nodes, helper.make_node("Identity", [str(result)], [_OUTPUT])]
    file = helper.make_model_gen_version(
        helper.make_graph(nodes, model.network.name, ends[0], ends[1], graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="jcxr",
        doc_string=_instructions(model),
    )
    about = {
        "structures": names,
        "activation": model.network.activation,
        "preprocessing": dataclasses.asdict(model.preprocessing),
        "synthetic": model.synthetic,
    }
    helper.set_model_props(file, {"jcxr": json.dumps(about), "preprocessing": file.doc_string})
    content = file.SerializeToString()

    films = (make_phantom(seed, size=min(size, 256)).image for seed in (0, 1))
    sample = np.stack([resize(film, (size, size))[None] for film in films])
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    with jax.default_matmul_precision("highest"):
        ours = jax.jit(network)(model.variables, sample)
    # Rounding may break a tie in pooling another way, which moves a few pixels far.
    if not np.abs(session.run(None, {_INPUT: sample})[0] - ours).mean() < 1e-4:
        raise InputError(f"ONNX Runtime does not give this model's results. {_INSTEAD}")
    return content


def _instructions(model: Model) -> str:
    preprocessing, names = model.preprocessing, model.network.structures.names
    side, percent = preprocessing.size, preprocessing.clip_percent
    mask = "the largest, counting 1 less their sum as the background's"
    steps = [
        "Start from a grey, upright film with bone bright.",
        "Crop away any plain borders." if preprocessing.trim_borders else "",
        f"Stretch it to {side}x{side} with antialiased bilinear resampling, as Pillow's.",
        f"Scale its percentiles {percent:g} and {100 - percent:g} to 0 and 1, and clip.",
        f"Give it as {_INPUT}, float32 (batch, 1, {side}, {side}).",
        f"The channels of {_OUTPUT} are {', '.join(names)}, by the patient's sides.",
        "Resize each bilinearly to the part of the film that it came from.",
        "A mask is where its probability is",
        "above 0.5." if model.network.activation == "sigmoid" else f"{mask}.",
        "Of an organ, drop pieces under a tenth of its largest." * model.inference.remove_specks,
    ]
    return " ".join(filter(None, steps))
