"""Writes a model as an ONNX file that says how to use it, and checks it with ONNX Runtime."""

import dataclasses
import functools
import json

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
from onnx import ModelProto, TensorProto, helper

from jcxr.data.phantoms.radiograph import make_phantom
from jcxr.errors import InputError
from jcxr.imaging.geometry import resize
from jcxr.inference.forward import forward
from jcxr.methods import stacking
from jcxr.model_files.contents import (
    Ensemble,
    StoredModel,
    TrainedNetwork,
    UnsupervisedMethod,
    suppresses_bones,
)
from jcxr.model_files.onnx.graph import BATCH, Graph
from jcxr.model_files.onnx.instructions import INPUT, OUTPUT, instructions, label_output
from jcxr.model_files.onnx.operators import OPSET, translate
from jcxr.models.outputs import Variables

_MAX_BYTES = 2**31  # Protocol Buffers' limit.
_INSTEAD = "Export it as .safetensors."


def to_onnx(model: StoredModel) -> bytes:
    """Returns the content of an ONNX file that maps images (batch, 1, S, S) to probabilities.

    Raises:
        InputError: if ONNX cannot hold all of `model`, or ONNX Runtime gives other results.
    """
    if isinstance(model, UnsupervisedMethod):
        raise InputError(f"{model.name} has no network for ONNX to hold. Use it by its name.")
    _require_exportable(model)
    file = _translate(model)
    first = _networks(model)[0]
    metadata = {
        "structures": model.structures.names,
        "lesions": model.structures.lesions,
        "heads": [dataclasses.asdict(head) for head in model.heads],
        "activation": "sigmoid" if isinstance(model, Ensemble) else first.network.activation,
        "preprocessing": dataclasses.asdict(first.preprocessing),
        "synthetic": model.synthetic,
        "model_labelled": model.model_labelled,
    }
    helper.set_model_props(file, {"jcxr": json.dumps(metadata), "preprocessing": file.doc_string})
    content = file.SerializeToString()
    _require_same_results(model, content)
    return content


def _networks(model: TrainedNetwork | Ensemble) -> tuple[TrainedNetwork, ...]:
    return model.members if isinstance(model, Ensemble) else (model,)


def _weights(model: TrainedNetwork | Ensemble) -> list[Variables]:
    """Lists the variables of each member, if there are any, and last the model's own."""
    members = model.members if isinstance(model, Ensemble) else ()
    return [each.variables for each in (*members, model)]


def _require_exportable(model: TrainedNetwork | Ensemble) -> None:
    if len({(each.preprocessing, each.bone_model) for each in _networks(model)}) > 1:
        raise InputError(f"Its members see films in different ways, which ONNX cannot. {_INSTEAD}")
    if isinstance(model, TrainedNetwork) and model.shapes:
        raise InputError(f"ONNX cannot hold a shape model. {_INSTEAD} Or add --no-shape-model.")
    if sum(weight.nbytes for weight in jax.tree.leaves(_weights(model))) >= _MAX_BYTES:
        raise InputError(f"An ONNX file cannot hold 2 GB of weights. {_INSTEAD}")


def _translate(model: TrainedNetwork | Ensemble) -> ModelProto:
    """Traces a model, and translates its operations into an ONNX graph."""
    first, weights = _networks(model)[0], _weights(model)
    size = first.preprocessing.size
    graph = Graph(INPUT)
    images = jax.ShapeDtypeStruct((BATCH, 1, size, size), np.float32)
    try:
        with jax.default_matmul_precision("highest"):  # No platform's bfloat16 products.
            program = jax.make_jaxpr(functools.partial(_probabilities, model))(weights, images)
        results = translate(graph, program, [*jax.tree.leaves(weights), INPUT])
    except NotImplementedError as error:
        raise InputError(f"This model cannot be written as ONNX, for {error}. {_INSTEAD}") from None

    channels = 1 if suppresses_bones(model) else len(model.structures.names)
    shapes = {OUTPUT: [channels, size, size]}
    shapes |= {label_output(head): [len(head.classes)] for head in model.heads}
    inputs, outputs = (
        [helper.make_tensor_value_info(k, TensorProto.FLOAT, ["batch", *v]) for k, v in own.items()]
        for own in ({INPUT: [1, size, size]}, shapes)
    )
    nodes = list(graph.nodes)
    for result, name in zip(results, shapes, strict=True):
        nodes.append(helper.make_node("Identity", [str(result)], [name]))
    return helper.make_model_gen_version(
        helper.make_graph(nodes, first.network.name, inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="jcxr",
        doc_string=instructions(model),
    )


def _require_same_results(model: TrainedNetwork | Ensemble, content: bytes) -> None:
    """Compares ONNX Runtime with JAX on two phantoms."""
    size = _networks(model)[0].preprocessing.size
    phantoms = [make_phantom(seed, size=min(size, 256)).image for seed in (0, 1)]
    images = np.stack([resize(phantom, (size, size))[None] for phantom in phantoms])
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    found = session.run(None, {INPUT: images})
    with jax.default_matmul_precision("highest"):
        expected = jax.jit(functools.partial(_probabilities, model))(_weights(model), images)
    # Rounding may break a tie in pooling another way, which moves a few pixels far.
    errors = [np.abs(theirs - ours).mean() for theirs, ours in zip(found, expected, strict=True)]
    if not np.max(errors) < 1e-4:
        raise InputError(f"ONNX Runtime does not give this model's results. {_INSTEAD}")


def _probabilities(
    model: TrainedNetwork | Ensemble, weights: list[Variables], images: jax.Array
) -> list[jax.Array]:
    """Maps `images` (N, 1, S, S) to probabilities (N, K, S, S), and then those of each head.

    Args:
        weights: from `_weights(model)`.
    """
    if isinstance(model, TrainedNetwork):
        maps, labels = forward(model.network, model.options, weights[-1], images[:, 0])
        return [maps, *(labels[head.column] for head in model.heads)]
    outputs, members_labels = [], []
    for member, variables in zip(model.members, weights[:-1], strict=True):
        maps, labels = forward(member.network, member.options, variables, images[:, 0])
        outputs.append(member.network.margins(maps) + 0.5)
        members_labels.append(labels)
    means = [
        jnp.stack([own[head.column] for own in members_labels]).mean(0) for head in model.heads
    ]
    return [stacking.combine(model.method, weights[-1], jnp.stack(outputs, 1)), *means]
