"""Computes Dice, Jaccard and the cardiothoracic ratio of masks, in NumPy or JAX.

These are the definitions behind `scores.csv` and `ctr.csv`. Each function takes one pair of (H, W)
masks and works under `jax.jit` and `jax.vmap`:

    jcxr.metrics.dice(result.masks["heart"], truth)
    jax.jit(jax.vmap(jcxr.metrics.dice))(found_batch, truth_batch)

A mask is a NumPy or JAX array, a nested list or a PIL image. Its dtype decides what is foreground:

    bool     True
    float    above 0.5, so probabilities work, and logits need a sigmoid first
    integer  above 127 if any value is, as in a 0/255 picture, and otherwise above 0

The result is a JAX scalar of JAX's default float type if either mask is a JAX array. Otherwise it
is a NumPy float64 that equals the reported score, and JAX is not imported.
"""

import os
import sys
from typing import Any

import numpy as np
from PIL import Image

from jcxr.errors import InputError
from jcxr.evaluation import overlap
from jcxr.evaluation.ctr import measure, ratio

__all__ = ["ctr", "dice", "jaccard"]


def dice(found: Any, truth: Any) -> Any:
    """Returns the Dice coefficient of two masks (Dice, 1945), which is also their F1 score.

        dice = 2 tp / (2 tp + fn + fp)

    Args:
        found: the predicted mask, (H, W).
        truth: the reference mask, (H, W).

    Returns:
        A scalar from 0 to 1. It is 0 if one mask is empty, and NaN if both are.

    Raises:
        InputError: if either is not a 2-D mask, or their shapes differ.
    """
    found, truth = _as_masks("dice", found=found, truth=truth)
    return overlap.dice(*overlap.count_pixels(found, truth))


def jaccard(found: Any, truth: Any) -> Any:
    """Returns the Jaccard index of two masks (Jaccard, 1912), or intersection over union.

        jaccard = tp / (tp + fn + fp)

    Args:
        found: the predicted mask, (H, W).
        truth: the reference mask, (H, W).

    Returns:
        A scalar from 0 to 1. It is 0 if one mask is empty, and NaN if both are.

    Raises:
        InputError: if either is not a 2-D mask, or their shapes differ.
    """
    found, truth = _as_masks("jaccard", found=found, truth=truth)
    return overlap.jaccard(*overlap.count_pixels(found, truth))


def ctr(heart: Any, lungs: Any) -> Any:
    """Returns the cardiothoracic ratio of an upright film's masks (Danzer, 1919).

        ctr = width of the heart / width of both lungs together

    A width runs from a mask's leftmost column to its rightmost, once connected components with
    under a tenth of the largest one's area are removed.

    Args:
        heart: the heart's mask, (H, W).
        lungs: one mask of both lungs, (H, W).

    Returns:
        A scalar between 0 and 1. It is NaN if either mask is empty, if the heart is no narrower
        than the chest, or if the lungs do not reach both sides of the heart's centre.

    Raises:
        InputError: if either is not a 2-D mask, or their shapes differ.
    """
    heart, lungs = _as_masks("ctr", heart=heart, lungs=lungs)
    if overlap.array_namespace(heart, lungs) is np:
        measurement = measure({"heart": heart, "lungs": lungs})
        return np.float64(measurement.ctr if measurement else np.nan)

    from jcxr.evaluation import jax_components  # It imports JAX, which NumPy masks do not need.

    heart = jax_components.remove_small_components(heart)
    lungs = jax_components.remove_small_components(lungs)
    return ratio(heart.any(0), lungs.any(0))


def _as_masks(function: str, **arguments: Any) -> list[Any]:
    """Converts the `arguments` of the public `function` to boolean (H, W) arrays of one shape."""
    arrays = {name: _as_array(name, value) for name, value in arguments.items()}
    for name, array in arrays.items():
        if array.ndim > 2:
            raise InputError(
                f"{name} has shape {array.shape}, and a mask is (H, W). For a batch, use "
                f"jax.vmap(jcxr.metrics.{function}). For channels, pick one, as in {name}[..., 0]."
            )
        if array.ndim < 2 or array.size == 0:
            raise InputError(f"{name} has shape {array.shape}. Give an (H, W) mask with pixels.")
    if len({array.shape for array in arrays.values()}) > 1:
        shapes = " and ".join(f"{name} has shape {array.shape}" for name, array in arrays.items())
        raise InputError(f"{shapes}. Resize one, so that both lie on the film's grid.")
    return [_foreground(array) for array in arrays.values()]


def _as_array(name: str, value: Any) -> Any:
    """Converts the argument `name` to a real-valued array. A JAX array stays one."""
    if isinstance(value, str | os.PathLike):
        raise InputError(f"{name} is a path. Read it first, with jcxr.io.masks.read_mask.")
    if isinstance(value, Image.Image):
        return _image_levels(value)
    refusal = InputError(
        f"{name} is not a mask (its type is {type(value).__name__}). Give an (H, W) array, nested "
        "list or PIL image of booleans, integers or floats."
    )
    try:
        array = _namespace_of_leaves(value).asarray(value)
    except (TypeError, ValueError) as error:
        raise refusal from error
    if not np.can_cast(array.dtype, np.float64, "same_kind"):
        raise refusal
    return array


def _namespace_of_leaves(value: Any) -> Any:
    """Returns `jax.numpy` if `value` holds JAX arrays, as a nested list does under `jax.jit`."""
    jax = sys.modules.get("jax")  # Until JAX is imported, nothing can be a JAX array.
    if jax and any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(value)):
        return jax.numpy
    return np


def _image_levels(image: Image.Image) -> np.ndarray:
    """Returns an image's (H, W) grey levels or palette indices, or its brightest colour channel."""
    if len(image.getbands()) == 1:
        return np.asarray(image)
    rgba = np.asarray(image.convert("RGBA"))
    alpha = rgba[..., 3]
    levels = np.minimum(rgba[..., :3].max(-1), alpha)
    is_black_on_transparent = not levels.any() and not alpha.all()
    return alpha if is_black_on_transparent else levels


def _foreground(array: Any) -> Any:
    """Thresholds an array by its dtype, as the module's docstring says."""
    if array.dtype == bool:
        return array
    if array.dtype.kind not in "iu":
        return array > 0.5
    bright = array > 127
    return overlap.array_namespace(array).where(bright.any(), bright, array > 0)
