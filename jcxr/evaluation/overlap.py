"""Metrics that count pixels, in NumPy or under `jax.vmap`.

One rule holds for empty masks, here and in `boundary`. If both are empty, every metric is NaN,
for "not applicable". If one is, any metric that would be undefined takes its worst value.
"""

from typing import Any

METRICS = ("dice", "jaccard", "precision", "recall", "specificity", "accuracy")


def overlap(predicted: Any, truth: Any) -> dict[str, Any]:
    """`METRICS` for one pair of boolean masks."""
    xp, total = truth.__array_namespace__(), truth.size
    hits, marked, true = map(xp.count_nonzero, (predicted & truth, predicted, truth))
    either = marked + true - hits
    ratios = {
        "dice": (2 * hits, marked + true),
        "jaccard": (hits, either),
        "precision": (hits, marked),
        "recall": (hits, true),
        "specificity": (total - either + (true == total), total - true),
        "accuracy": (total - either + hits, total),
    }
    return {k: xp.where(either > 0, a / xp.maximum(b, 1), xp.nan) for k, (a, b) in ratios.items()}
