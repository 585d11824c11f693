"""A model as an ONNX file that says how to use it, and is proven equal before it is written."""

import dataclasses
import functools
import json

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
from onnx import TensorProto, helper

from jcxr.data.phantoms.radiograph import make_phantom
from jcxr.errors import InputError
from jcxr.imaging.geometry import resize
from jcxr.inference.network_segmenter import forward
from jcxr.methods import stacking
from jcxr.model_files.contents import Ensemble, StoredModel, TrainedNetwork, UnsupervisedMethod
from jcxr.model_files.onnx.graph import BATCH, Graph
from jcxr.model_files.onnx.instructions import INPUT, OUTPUT, instructions
from jcxr.model_files.onnx.operators import OPSET, translate
from jcxr.models.network import Variables

_MOST_BYTES = 2**31  # Protocol Buffers' limit.
_INSTEAD = "Export it as .safetensors."


def to_onnx(model: StoredModel) -> bytes:
    """Raises `InputError` if ONNX cannot hold all of `model`."""

    if isinstance(model, UnsupervisedMethod):
        raise InputError(f"{model.name} has no network for ONNX to hold. Use it by its name.")
    first, network = _sole_view(model), functools.partial(_probabilities, model)
    members = model.members if isinstance(model, Ensemble) else ()
    variables = [each.variables for each in (*members, model)]
    if first is model and first.shapes:
        raise InputError(f"ONNX cannot hold a shape model. {_INSTEAD} Or add --no-shape-model.")
    weights, size = jax.tree.leaves(variables), first.preprocessing.size
    if sum(weight.nbytes for weight in weights) >= _MOST_BYTES:
        raise InputError(f"An ONNX file cannot hold 2 GB of weights. {_INSTEAD}")
    graph, images = Graph(INPUT), jax.ShapeDtypeStruct((BATCH, 1, size, size), np.float32)
    try:
        program = jax.make_jaxpr(network)(variables, images)
        (result,) = translate(graph, program, [*weights, INPUT])
    except NotImplementedError as error:
        raise InputError(f"This model cannot be written as ONNX, for {error}. {_INSTEAD}") from None
    names = model.structures.names
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", channels, size, size])]
        for name, channels in ((INPUT, 1), (OUTPUT, len(names)))
    ]
    nodes = [*graph.nodes, helper.make_node("Identity", [str(result)], [OUTPUT])]
    file = helper.make_model_gen_version(
        helper.make_graph(nodes, first.network.name, ends[0], ends[1], graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="jcxr",
        doc_string=instructions(model, first),
    )
    about = {
        "structures": names,
        "lesions": model.structures.lesions,
        "activation": "sigmoid" if members else first.network.activation,
        "preprocessing": dataclasses.asdict(first.preprocessing),
        "synthetic": model.synthetic,
    }
    helper.set_model_props(file, {"jcxr": json.dumps(about), "preprocessing": file.doc_string})
    content = file.SerializeToString()

    films = (make_phantom(seed, size=min(size, 256)).image for seed in (0, 1))
    sample = np.stack([resize(film, (size, size))[None] for film in films])
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    with jax.default_matmul_precision("highest"):
        ours = jax.jit(network)(variables, sample)
    # Rounding may break a tie in pooling another way, which moves a few pixels far.
    if not np.abs(session.run(None, {INPUT: sample})[0] - ours).mean() < 1e-4:
        raise InputError(f"ONNX Runtime does not give this model's results. {_INSTEAD}")
    return content


def _sole_view(model: TrainedNetwork | Ensemble) -> TrainedNetwork:
    """A member whose preprocessing all share, since the file has one input."""
    first, *others = model.members if isinstance(model, Ensemble) else [model]
    if any(
        (m.preprocessing, m.bone_model) != (first.preprocessing, first.bone_model) for m in others
    ):
        raise InputError(f"Its members see films in different ways, which ONNX cannot. {_INSTEAD}")
    return first


def _probabilities(
    model: TrainedNetwork | Ensemble, weights: list[Variables], images: jax.Array
) -> jax.Array:
    """`weights` holds those of each member, and last, the model's own."""
    if isinstance(model, TrainedNetwork):
        return forward(model, weights[-1], images[:, 0])
    answers = [
        member.network.margins(forward(member, variables, images[:, 0])) + 0.5
        for member, variables in zip(model.members, weights, strict=False)
    ]
    return stacking.combine(model.method, weights[-1], jnp.stack(answers, 1))
