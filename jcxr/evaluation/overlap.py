"""Metrics that count pixels, under `vmap`.

One rule holds for empty masks, here and in `boundary`. If both are empty, every metric is NaN,
for "not applicable". If one is, any metric that would be undefined takes its worst value.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

METRICS = ("dice", "jaccard", "precision", "recall", "specificity", "accuracy")


def overlap(
    predicted: jax.Array, truth: jax.Array, pixels: int | None = None
) -> dict[str, jax.Array]:
    """`METRICS` for one pair of masks: boolean, or bits packed in bytes with `pixels` given."""

    def count(mask: jax.Array) -> jax.Array:
        return lax.population_count(mask.astype(jnp.uint8)).sum(dtype=jnp.int32)

    total = truth.size if pixels is None else pixels
    hits, marked, true = count(predicted & truth), count(predicted), count(truth)
    either = marked + true - hits
    ratios: dict[str, tuple[jax.Array, jax.Array | int]] = {
        "dice": (2 * hits, marked + true),
        "jaccard": (hits, either),
        "precision": (hits, marked),
        "recall": (hits, true),
        "specificity": (total - either + (true == total), total - true),
        "accuracy": (total - either + hits, total),
    }
    return {
        k: jnp.where(either > 0, a / jnp.maximum(b, 1), jnp.nan) for k, (a, b) in ratios.items()
    }


_overlaps = jax.jit(jax.vmap(overlap, in_axes=(0, 0, None)))


def overlaps(predicted: np.ndarray, truth: np.ndarray) -> dict[str, np.ndarray]:
    """`METRICS` for each of two stacks of boolean masks (K, H, W)."""
    packed = [pad_to_bucket(np.packbits(x.reshape(len(x), -1), axis=1)) for x in (predicted, truth)]
    return jax.device_get(_overlaps(*packed, truth[0].size))


def pad_to_bucket(x: np.ndarray, least: int = 4096) -> np.ndarray:
    """Pads the last axis with zeros to a power of two, so that many film sizes share a program."""
    length = max(1 << (x.shape[-1] - 1).bit_length(), least)
    return np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, length - x.shape[-1])])
