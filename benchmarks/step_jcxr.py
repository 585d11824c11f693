"""jcxr's side of `step.py`: X-RayNet's training step, through the trainer that users run."""

import jax
import numpy as np
from worker import options, serve

from jcxr.data.batch import Batch
from jcxr.imaging.structures import Structures
from jcxr.models.network import Network
from jcxr.training import devices, optimisers, task
from jcxr.training.trainer import Trainer


def main():
    args = options()
    chosen = devices.choose(args.batch)
    structures = Structures(("lungs", "heart", "clavicles"))
    network = Network(
        "xraynet", {"width": args.width, "rectify_logits": True}, structures, "softmax"
    )
    rng = np.random.default_rng(0)
    batch = Batch(
        image=rng.random((args.batch, args.size, args.size, 1), np.float32),
        masks=rng.integers(256, size=(args.batch, 3, args.size, args.size), dtype=np.uint8),
        labelled=np.ones((args.batch, 3), bool),
    )
    adam = optimisers.adam(lambda _: 3e-4, epsilon=1e-6, weight_decay=0, clip_norm=6)
    trainer = Trainer(
        network, task.segmentation(network, "balanced_softmax", [batch]), adam, chosen
    )
    variables = jax.jit(network.initial_variables, static_argnums=1)(0, args.size)
    state = trainer.place(trainer.start(variables))

    def step():
        nonlocal state
        state, _ = jax.block_until_ready(trainer.step(state, batch))

    serve(step, f"jax {jax.__version__}", sum(x.size for x in jax.tree.leaves(state.params)))


if __name__ == "__main__":
    main()
