"""Defines the metrics that count pixels, once for both NumPy and JAX.

Reports, validation and `jcxr.metrics` all use these. NumPy arguments give float64 and need no JAX.
JAX arguments may be traced by `jax.jit` and `jax.vmap`.

`tp`, `fn` and `fp` count true positive, false negative and false positive pixels.

One rule holds for empty masks, here and in `boundary`. If both are empty, every metric is NaN,
for "not applicable". If one is, any metric that would be undefined takes its worst value.
"""

from typing import Any

import numpy as np

METRICS = ("dice", "jaccard", "precision", "recall", "specificity", "accuracy")


def count_pixels(predicted: Any, truth: Any) -> tuple[Any, Any, Any]:
    """Returns the integer scalars (tp, fn, fp) of two boolean masks of one shape."""
    xp = array_namespace(predicted, truth)
    tp = xp.count_nonzero(predicted & truth)
    fn = xp.count_nonzero(truth) - tp
    fp = xp.count_nonzero(predicted) - tp
    return tp, fn, fp


def dice(tp: Any, fn: Any, fp: Any) -> Any:
    """Returns the Dice coefficient or F1 score, 2 tp / (2 tp + fn + fp) (Dice, 1945).

    It works elementwise, and is NaN where all three counts are 0. Counts that are summed or
    averaged over films give the pooled Dice.
    """
    return _divide(2 * tp, 2 * tp + fn + fp)


def jaccard(tp: Any, fn: Any, fp: Any) -> Any:
    """Returns the Jaccard index or intersection over union, tp / (tp + fn + fp) (Jaccard, 1912).

    It takes counts as `dice` does, and is NaN where all three are 0.
    """
    return _divide(tp, tp + fn + fp)


def soft_dice(probabilities: Any, targets: Any, axis: int | tuple[int, ...] | None = None) -> Any:
    """Returns a smoothed, differentiable Dice coefficient, after Milletari et al. (2016).

        soft_dice = (2 sum(p t) + 1) / (sum(p) + sum(t) + 1)

    Unlike `dice`, it is 1 where both are empty.

    Args:
        probabilities: p, floats from 0 to 1.
        targets: t, booleans or floats from 0 to 1, of the same shape.
        axis: the axes to sum over, which the result lacks. None sums over all.
    """
    intersection = (probabilities * targets).sum(axis)
    return (2 * intersection + 1) / ((probabilities + targets).sum(axis) + 1)


def overlap(predicted: Any, truth: Any) -> dict[str, Any]:
    """Returns each of `METRICS` as a scalar, for two boolean masks of one shape.

    Beside `dice` and `jaccard`, with tn for the true negative pixels, they are:

        precision = tp / (tp + fp)
        recall = tp / (tp + fn)
        specificity = tn / (tn + fp), or 1 if `truth` has no background
        accuracy = (tp + tn) / (tp + fn + fp + tn)
    """
    xp = array_namespace(predicted, truth)
    tp, fn, fp = count_pixels(predicted, truth)
    tn = truth.size - tp - fn - fp
    values = {
        "dice": dice(tp, fn, fp),
        "jaccard": jaccard(tp, fn, fp),
        "precision": tp / xp.maximum(tp + fp, 1),
        "recall": tp / xp.maximum(tp + fn, 1),
        "specificity": xp.where(tn + fp > 0, _divide(tn, tn + fp), 1.0),
        "accuracy": (tp + tn) / truth.size,
    }
    both_empty = tp + fn + fp == 0
    return {name: xp.where(both_empty, xp.nan, value) for name, value in values.items()}


def array_namespace(*arrays: Any) -> Any:
    """Returns `jax.numpy` if any of `arrays` is a JAX array, and otherwise `numpy`."""
    for array in arrays:
        if hasattr(array, "__array_namespace__") and array.__array_namespace__() is not np:
            return array.__array_namespace__()
    return np


def _divide(numerator: Any, denominator: Any) -> Any:
    """Divides elementwise, and gives NaN without a warning where `denominator` is 0."""
    xp = array_namespace(numerator, denominator)
    return numerator / xp.where(denominator > 0, denominator, xp.nan)
