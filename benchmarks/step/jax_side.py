"""Runs jcxr's side: X-RayNet's training step, through the trainer that users run."""

import collections
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.parts.subjects import Subject, resident_bytes, serve
from jcxr.data.batch import Batch
from jcxr.imaging.structures import Structures
from jcxr.models.layers import Conv, Layers
from jcxr.models.network import Network
from jcxr.models.outputs import Variables
from jcxr.runtime.compilation_cache import cache_compilations
from jcxr.training import data_parallel, optimisers, task
from jcxr.training.losses import balanced_softmax
from jcxr.training.trainer import Trainer


def product(platform: str, side: int) -> Subject:
    """Builds a large matrix product."""
    x = jax.random.normal(
        jax.random.key(0), (side, side), "bfloat16" if platform == "gpu" else "f4"
    )

    def repeat(count: int) -> None:
        for _ in range(count):
            latest = jnp.matmul(x, x)
        jax.block_until_ready(latest)

    return repeat, {}


def direct_flops(network: Network, variables: Variables, films: np.ndarray) -> int:
    """Counts the FLOPs of the convolutions and both their gradients, without Winograd's savings."""
    products = []

    def count(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        if isinstance(conv := context.module, Conv):
            products.append(args[0].size * conv.size**2 * conv.features)
        return call(*args, **kwargs)

    with nn.intercept_methods(count):
        jax.eval_shape(network.module(Layers()).apply, variables, films)
    return 2 * (3 * sum(products) - products[0])


class Training:
    """Holds X-RayNet's trainer and state, and takes steps on one random batch.

    Attributes:
        facts: its numbers of parameters and of FLOPs in a step, and JAX's version.
    """

    def __init__(self, platform: str, width: int, batch_size: int, size: int) -> None:
        # PyTorch's side has one GPU.
        is_gpu = platform == "gpu"
        devices = jax.devices("gpu")[:1] if is_gpu else data_parallel.choose_devices(batch_size)
        structures = Structures(("lungs", "heart", "clavicles"))
        network = Network(
            "xraynet", {"width": width, "rectify_logits": True}, structures, "softmax"
        )
        rng = np.random.default_rng(0)
        self._batch = Batch(
            image=rng.random((batch_size, size, size, 1), np.float32),
            masks=rng.integers(256, size=(batch_size, 3, size, size), dtype=np.uint8),
            labelled=np.ones((batch_size, 3), bool),
        )
        adam = optimisers.adam(epsilon=1e-6, weight_decay=0, clip_norm=6)
        loss = partial(balanced_softmax, structures=structures, weights=rng.random(4, np.float32))
        self._trainer = Trainer(
            network, task.SegmentationTask(network, loss), adam, devices, batch_size=batch_size
        )
        variables = network.initial_variables(0, size)
        self._state = self._trainer.replicate(self._trainer.initial_state(variables))
        self.facts: dict[str, object] = {
            "parameters": sum(x.size for x in jax.tree.leaves(variables["params"])),
            "flops": direct_flops(network, variables, self._batch.image),
            "version": f"jax {jax.__version__}",
        }

    def keep_batch_on_device(self) -> None:
        """Uploads the batch once, for all later steps."""
        shards = self._trainer.data_parallel.shard(self._batch, 1)
        program = self._trainer.compile(self._state, self._batch).result()
        placed = jax.device_put(shards, program.input_shardings[0][1])
        vars(self._trainer.data_parallel)["shard"] = lambda *_: placed

    def step(self) -> dict[str, jax.Array]:
        """Dispatches one step, and returns its metrics."""
        self._state, metrics = self._trainer.step(self._state, self._batch, 3e-4)
        return metrics

    def take_steps(self, count: int, ahead: int = 1) -> None:
        """Takes steps, with the host so many `ahead` of the device. The training loop is one."""
        queued: collections.deque[dict[str, jax.Array]] = collections.deque()
        for _ in range(count):
            queued.append(self.step())
            if len(queued) > ahead:
                jax.block_until_ready(queued.popleft())
        jax.block_until_ready(list(queued))


def step(platform: str, width: int, batch_size: int, size: int) -> Subject:
    """Builds the training step."""
    training = Training(platform, width, batch_size, size)
    return training.take_steps, training.facts


def main(platform: str) -> None:
    """Answers the benchmark's requests until standard input ends."""

    def peak_bytes() -> int:
        stats = jax.devices()[0].memory_stats()
        return stats["peak_bytes_in_use"] if platform == "gpu" else resident_bytes()

    cache_compilations()
    serve({"product": partial(product, platform), "step": partial(step, platform)}, peak_bytes)


if __name__ == "__main__":
    main(*sys.argv[1:])
