"""Traces and compiles a network's forward pass, with its test-time augmentation."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jcxr.data.film_checks import CHECKS
from jcxr.inference.batching import Batcher
from jcxr.inference.options import PredictOptions
from jcxr.inference.tta import average_augmented
from jcxr.models.network import Network, class_probabilities
from jcxr.models.outputs import IMAGE, Outputs, Variables
from jcxr.ops import platforms
from jcxr.runtime.compilation_cache import cache_compilations


def forward(
    network: Network,
    options: PredictOptions,
    variables: Variables,
    images: jax.Array,
    dtype: Any = jnp.float32,
) -> Outputs:
    """Maps preprocessed `images` (N, S, S) to probabilities (N, K, S, S), and those of any heads.

    This is the network, its activation and its test-time augmentation, as an ONNX file has them.

    Args:
        dtype: that of the activations. The results are float32.
    """
    from jcxr.models.layers import Layers  # A program that is cached needs no Flax.

    module = network.module(Layers(dtype=dtype))
    labels = {}

    def probabilities(copies: jax.Array) -> jax.Array:
        """Is called once, with all the augmented copies of `images` one after another."""
        logits: Any = module.apply(variables, copies[..., None])
        for head in network.heads:
            of_copies = class_probabilities(head, logits.labels[head.column])
            of_copies = of_copies.reshape(-1, len(images), len(head.classes))
            # A mirror image has the opposite tilt and turn, and a shifted one may be cut off.
            labels[head.column] = of_copies[0] if head in CHECKS else of_copies.mean(0)
        return network.probabilities(logits.maps if network.heads else logits)

    maps = average_augmented(probabilities, images, network.structures.names, options)
    return Outputs(maps, labels)


@platforms.without_x64()
def compile_forward(
    network: Network, options: PredictOptions, variables: Variables, size: int
) -> Batcher[Outputs]:
    """Compiles `forward` for images of `size` pixels a side. Films of all sizes share it.

    The result maps one image (S, S) to float32 maps (K, S, S) and each head's (classes,). It may be
    called from several threads. On accelerators their films go in batches, to any free device.
    """
    cache_compilations()
    devices = platforms.prediction_devices()
    plan = platforms.plan_prediction(devices[0], size)
    if network.activation == IMAGE:  # An image needs more than bfloat16's 256 levels.
        plan = plan._replace(dtype="float32")
    images = jax.ShapeDtypeStruct((plan.batch_size, size, size), np.float32)

    def export() -> bytes:
        def flat_forward(variables: Variables, images: jax.Array) -> tuple[Any, ...]:
            return tuple(forward(network, options, variables, images, jnp.dtype(plan.dtype)))

        return bytes(platforms.export(flat_forward, devices[0], variables, images).serialize())

    layout = jax.tree.map(lambda x: (x.shape, str(x.dtype)), variables)
    content = network.cached(("forward", options, size, plan, layout), export)
    function = jax.jit(jax.export.deserialize(bytearray(content)).call)
    programs = []
    for device in devices:
        placed = jax.device_put(variables, device)
        programs.append(functools.partial(_run, function.lower(placed, images).compile(), placed))
    return Batcher(programs * plan.batches_at_once, plan.batch_size)


def _run(program: jax.stages.Compiled, variables: Variables, images: np.ndarray) -> list[Outputs]:
    """Runs a batch, and returns each image's outputs, which do not keep the others' in memory."""
    maps, labels = jax.device_get(program(variables, images))
    return [
        Outputs(np.array(own, copy=len(images) > 1), {name: x[index] for name, x in labels.items()})
        for index, own in enumerate(maps)
    ]
