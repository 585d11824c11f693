"""Runs jcxr's side, through the layers, the trainer and the segmenter that users run."""

import sys
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from benchmarks.parts.subjects import CONVOLUTIONS, Subject, serve
from jcxr.data.batch import Batch
from jcxr.imaging.structures import Structures
from jcxr.inference.forward import compile_forward
from jcxr.inference.options import PredictOptions
from jcxr.models.layers import Layers
from jcxr.models.network import Network
from jcxr.models.outputs import Variables
from jcxr.ops.platforms import compiler_options
from jcxr.runtime import parallel
from jcxr.runtime.compilation_cache import cache_compilations
from jcxr.training import data_parallel, optimisers, task
from jcxr.training.trainer import Trainer

RNG = np.random.default_rng(0)


def repeating(once: Callable[[], object], variables: Mapping[str, Any]) -> Subject:
    """Returns a function that repeats `once`, and the number of parameters in `variables`."""

    def repeat(count: int) -> None:
        """Keeps one call ahead of the devices, like the training loop."""
        latest = None
        for _ in range(count):
            before, latest = latest, once()
            jax.block_until_ready(before)
        jax.block_until_ready(latest)

    return repeat, {"parameters": sum(x.size for x in jax.tree.leaves(variables["params"]))}


def convolution(name: str, batch_size: int) -> Subject:
    """Builds one of `CONVOLUTIONS`, with its gradients."""
    side, channels, features, size, stride, dilation = CONVOLUTIONS[name]
    layer = Layers(train=True).conv(
        features, size, stride=stride, dilation=dilation, bias=False, name="conv"
    )
    devices = data_parallel.choose_devices(batch_size)
    x = RNG.random((len(devices), batch_size // len(devices), side, side, channels), np.float32)
    variables = layer.init(jax.random.key(0), x[0])

    def gradients(variables: Variables, x: jax.Array) -> Any:
        y, backward = jax.vjp(layer.apply, variables, x)
        return backward(y)[: 1 + (channels > 1)]  # A film needs no gradient.

    program = jax.pmap(gradients, in_axes=(None, 0), devices=devices)
    copies = data_parallel.DataParallel(devices, batch_size).replicate(variables)
    placed = copies, jax.pmap(lambda x: x, devices=devices)(x)
    compiled = program.lower(*placed).compile(compiler_options(devices[0], batch_size * 256**2))
    return repeating(lambda: jax.block_until_ready(compiled(*placed)), variables)


def build(name: str, size: int) -> tuple[Network, Variables]:
    """Returns one of `NETWORKS`, with random weights."""
    options = dict(zip(("encoder", "decoder"), name.split(), strict=True))
    network = Network("encoder_decoder", options, Structures(("heart",)), "sigmoid")
    return network, network.initial_variables(0, size)


def step(name: str, batch_size: int, size: int) -> Subject:
    """Builds the training step of one of `NETWORKS`, on one random batch."""
    network, variables = build(name, size)
    films = Batch(
        image=RNG.random((batch_size, size, size, 1), np.float32),
        masks=RNG.integers(256, size=(batch_size, 1, size, size), dtype=np.uint8),
        labelled=np.ones((batch_size, 1), bool),
    )
    adam = optimisers.adam(epsilon=1e-6, weight_decay=0.05, clip_norm=6)
    trainer = Trainer(
        network,
        task.make_task(network, "dice", ()),
        adam,
        data_parallel.choose_devices(batch_size),
        batch_size=batch_size,
    )
    state = trainer.replicate(trainer.initial_state(variables))

    def once() -> dict[str, jax.Array]:
        nonlocal state
        state, metrics = trainer.step(state, films, 3e-4)
        return metrics

    return repeating(once, variables)


def prediction(name: str, films: int, size: int) -> Subject:
    """Builds one pass of each of so many `films` through one of `NETWORKS`, on threads."""
    network, variables = build(name, size)
    options = PredictOptions(average_shifts=False, remove_specks=False)
    forward = compile_forward(network, options, variables, size)
    image = RNG.random((size, size), np.float32)
    pool = ThreadPoolExecutor(parallel.threads())  # As in `jcxr predict`.
    return repeating(lambda: list(pool.map(forward, [image] * films)), variables)


if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")
    cache_compilations()
    data_parallel.choose_devices(int(sys.argv[1]))
    serve({"convolution": convolution, "step": step, "prediction": prediction})
