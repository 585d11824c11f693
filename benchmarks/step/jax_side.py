"""Runs jcxr's side: X-RayNet's training step, through the trainer that users run."""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.step.worker import Workload, options, product_side, resident_bytes, serve
from jcxr.data.batch import Batch
from jcxr.imaging.structures import Structures
from jcxr.models.layers import Conv, Layers
from jcxr.models.network import Network
from jcxr.models.outputs import Variables
from jcxr.training import data_parallel, optimisers, task
from jcxr.training.losses import balanced_softmax
from jcxr.training.trainer import Trainer


def product(args: argparse.Namespace) -> Workload:
    """Builds a large matrix product."""
    side = product_side(args)
    x = jax.random.normal(jax.random.key(0), (side, side), "bfloat16" if args.gpu else "float32")
    return lambda: jnp.matmul(x, x), {"flops": 2 * side**3}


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


def training(args: argparse.Namespace) -> Workload:
    """Builds the training step, on one random batch."""
    devices = data_parallel.choose_devices(args.batch)
    if args.gpu:
        devices = devices[:1]  # PyTorch's side has one GPU.
    structures = Structures(("lungs", "heart", "clavicles"))
    shape = {"width": args.width, "rectify_logits": True}
    network = Network("xraynet", shape, structures, "softmax")
    rng = np.random.default_rng(0)
    batch = Batch(
        image=rng.random((args.batch, args.size, args.size, 1), np.float32),
        masks=rng.integers(256, size=(args.batch, 3, args.size, args.size), dtype=np.uint8),
        labelled=np.ones((args.batch, 3), bool),
    )
    adam = optimisers.adam(epsilon=1e-6, weight_decay=0, clip_norm=6)
    loss = task.SegmentationTask(
        network, partial(balanced_softmax, structures=structures, weights=rng.random(4, np.float32))
    )
    trainer = Trainer(network, loss, adam, devices, batch_size=args.batch)
    variables = network.initial_variables(0, args.size)
    facts = {
        "parameters": sum(x.size for x in jax.tree.leaves(variables["params"])),
        "flops": direct_flops(network, variables, batch.image),
    }
    state = trainer.replicate(trainer.initial_state(variables))

    def step() -> dict[str, jax.Array]:
        nonlocal state
        state, metrics = trainer.step(state, batch, 3e-4)
        return metrics

    return step, facts


def main(argv: Sequence[str] | None = None) -> None:
    """Answers the benchmark's requests until standard input ends."""
    args = options(argv)
    step, facts = (product if args.product else training)(args)

    def take_steps(count: int) -> None:
        """Keeps one step ahead of the device, like the training loop."""
        latest = None
        for _ in range(count):
            before, latest = latest, step()
            jax.block_until_ready(before)
        jax.block_until_ready(latest)

    def peak_bytes() -> int:
        stats = jax.devices()[0].memory_stats()
        return stats["peak_bytes_in_use"] if args.gpu else resident_bytes()

    serve(take_steps, peak_bytes, version=f"jax {jax.__version__}", **facts)


if __name__ == "__main__":
    main()
