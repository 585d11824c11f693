"""Pretrains the compact network to imitate DINOv2's features, with no masks.

    python launch/pretrain_compact.py DATA jcxr/weights/compact.safetensors

It reads only the `train` films of the data set folder DATA. For each place in a randomly warped
film, the network learns the leading principal components of DINOv2's tokens, and the film's own
fine detail, which keeps outlines sharp in its features.
"""

import argparse
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import safetensors.numpy
from flax.traverse_util import flatten_dict
from jax.scipy.ndimage import map_coordinates
from tqdm import tqdm

import jcxr
from jcxr.data.folder import load_datasets
from jcxr.imaging.morphology import full_box
from jcxr.imaging.preprocessing import Preprocessing
from jcxr.models.compact import Compact, sharpen
from jcxr.models.encoders import dinov2_weights, imagenet
from jcxr.models.encoders.vit import Backbone, VisionTransformer
from jcxr.models.layers import Layers
from jcxr.ops.layout import space_to_depth
from jcxr.ops.resampling import resize_antialiased
from jcxr.runtime.parallel import map_films
from jcxr.training.optimisers import SCHEDULES, muon

SIZE, FOLD = 128, 4  # Those of `compact:quick`.
TEACHER_SIZE = 336
COMPONENTS = 32  # With the 16 pixels of a cell, they fill three of the network's outputs.
BATCH_SIZE, LEARNING_RATE, DETAIL_WEIGHT = 8, 0.006, 0.3
NETWORK = Compact(1 + COMPONENTS // FOLD**2, Layers(train=True))


def read_films(folder: Path, count: int) -> np.ndarray:
    """Returns the first `count` training films as DINOv2 sees them, (N, H, W, 1)."""
    preprocessing = Preprocessing(TEACHER_SIZE, clip_percent=0.5)

    def read(path: str) -> np.ndarray:
        pixels = jcxr.read(path).pixels
        return preprocessing.image(pixels, full_box(pixels.shape))[..., None]

    paths = [str(case.image) for case in load_datasets([folder]) if case.split == "train"]
    return np.stack(list(map_films(read, paths[:count], "Reading")))


def teacher_features(films: np.ndarray) -> np.ndarray:
    """Returns the principal components of DINOv2's tokens, (N, h, w, `COMPONENTS`)."""
    backbone, file = Backbone(), imagenet.find("dinov2", imagenet.IMAGENET)
    assert file
    variables = {"params": dinov2_weights.read_parameters(file, backbone)}
    transformer = VisionTransformer(Layers(), backbone)
    apply = jax.jit(functools.partial(transformer.apply, blocks=[backbone.depth]))
    tokens = np.concatenate([apply(variables, film[None])[0] for film in tqdm(films, "DINOv2")])
    tokens -= tokens.mean((1, 2), keepdims=True)  # What a whole film shares places nothing.
    sample = tokens.reshape(-1, backbone.features)[::7]
    _, directions = np.linalg.eigh(sample.T @ sample)
    components = tokens @ directions[:, -COMPONENTS:]
    return components / components.std()


def warp(planes: jax.Array, matrix: jax.Array, shift: jax.Array, side: int) -> jax.Array:
    """Resamples `planes` (H, W, C) to a square, by an affine map of coordinates from -1 to 1."""
    centres = (2 * jnp.arange(side) + 1) / side - 1
    grid = jnp.stack(jnp.meshgrid(centres, centres, indexing="ij"), -1) @ matrix + shift
    indices = list(jnp.moveaxis((grid + 1) * len(planes) / 2 - 0.5, -1, 0))
    return jax.vmap(lambda plane: map_coordinates(plane, indices, 1), 2, 2)(planes)


def augment(rng: jax.Array, film: jax.Array, features: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns a randomly warped film, and the targets for each cell of it."""
    angle, zoom, aspect, gamma, *shift = jax.random.uniform(rng, (6,), minval=-1)
    cos, sin = jnp.cos(0.25 * angle), jnp.sin(0.25 * angle)
    scales = jnp.exp(0.18 * zoom + 0.08 * aspect * jnp.array([1, -1]))
    matrix, offset = jnp.array([[cos, sin], [-sin, cos]]) * scales, 0.2 * jnp.array(shift)
    film = warp(film, matrix, offset, SIZE) ** jnp.exp(0.4 * gamma)
    return film, warp(features, matrix, offset, SIZE // FOLD)


def loss_of(params: Any, films: jax.Array, features: jax.Array) -> jax.Array:
    """Returns the squared error of the predicted features, and of the films' detail."""
    outputs = jnp.asarray(NETWORK.apply({"params": params}, films))
    detail_error = outputs[..., 0] - sharpen(films[..., 0])
    feature_error = space_to_depth(outputs[..., 1:], FOLD) - features
    return jnp.mean(feature_error**2) + DETAIL_WEIGHT * jnp.mean(detail_error**2)


def pretrain(films: np.ndarray, features: np.ndarray, steps: int) -> Any:
    """Trains the network on `films` (N, `SIZE`, `SIZE`, 1), and returns its parameters."""
    optimiser = muon(epsilon=1e-6, weight_decay=0.05, clip_norm=6.0)

    @jax.jit
    def train_step(params: Any, state: Any, batch: Any, step: int, rate: float) -> Any:
        rngs = jax.random.split(jax.random.key(step), BATCH_SIZE)
        loss, gradients = jax.value_and_grad(loss_of)(params, *jax.vmap(augment)(rngs, *batch))
        updates, state = optimiser.update(gradients, state, params)
        return optax.apply_updates(params, optax.tree.scale(rate, updates)), state, loss

    params = NETWORK.init(jax.random.key(0), films[:1])["params"]
    state, rng = optimiser.init(params), np.random.default_rng(0)
    for step in (progress := tqdm(range(steps), "Training")):
        chosen = rng.integers(len(films), size=BATCH_SIZE)
        rate = LEARNING_RATE * SCHEDULES["trapezoid"](step, steps)
        params, state, loss = train_step(
            params, state, (films[chosen], features[chosen]), step, rate
        )
        progress.set_postfix(loss=float(loss), refresh=False)
    return params


def main(argv: Sequence[str] | None = None) -> None:
    """Writes all the network's layers but its head, in float16."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--films", type=int, default=800)
    parser.add_argument("--steps", type=int, default=4000)
    args = parser.parse_args(argv)
    films = read_films(args.data, args.films)
    small = np.asarray(resize_antialiased(jnp.asarray(films), (SIZE, SIZE))).clip(0, 1)
    params = pretrain(small, teacher_features(films), args.steps)
    del params["head"]
    tensors = {k: np.asarray(v, np.float16) for k, v in flatten_dict(params, sep="/").items()}
    safetensors.numpy.save_file(tensors, args.out)


if __name__ == "__main__":
    main()
